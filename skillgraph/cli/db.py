"""`db start`, `db stop` and `db status`."""

from typing import TYPE_CHECKING

import typer

from skillgraph.cli.common import Json, emit, open_graph

if TYPE_CHECKING:
    from skillgraph.api.server import ServerStatus

app = typer.Typer()


@app.command()
def start(as_json: Json = False) -> None:
    """Start the private Neo4j server. Commands that need it do this themselves."""
    with open_graph() as graph:
        found = graph.server.start()
    emit(found, as_json, _describe(found))


@app.command()
def stop(as_json: Json = False) -> None:
    """Stop the private Neo4j server. Its data stays."""
    with open_graph() as graph:
        stopped = graph.server.stop()
    emit({"stopped": stopped}, as_json, f"The private server {'stopped' if stopped else 'was not running'}.")


@app.command()
def status(as_json: Json = False) -> None:
    """Say where Neo4j answers, without starting it."""
    with open_graph() as graph:
        found = graph.server.status()
    emit(found, as_json, _describe(found))


def _describe(found: "ServerStatus") -> str:
    if not found.running:
        return "The private server is not running. `skillgraph db start` starts it."
    return "\n".join(
        [
            f"The private server is running (pid {found.pid})." if found.private else "Your server answers.",
            f"uri       {found.uri}",
            f"browser   {found.browser}",
            f"username  {found.username}",
            f"password  in {found.password_file or 'NEO4J_PASSWORD'}",
        ]
    )
