"""db init, check, backup and restore."""

from pathlib import Path
from typing import Annotated

import typer

from skillgraph.cli.common import Json, emit, open_graph
from skillgraph.cli.versions import Author

app = typer.Typer()

Archive = Annotated[Path, typer.Argument(metavar="FILE", help="The backup, such as skills.jsonl.gz.")]


@app.command()
def init(as_json: Json = False) -> None:
    """Allow skillgraph to use the server that NEO4J_URI names, and bring its schema up to date."""
    with open_graph() as graph:
        applied = graph.database.init()
    emit(
        {"applied": applied},
        as_json,
        f"Applied {', '.join(applied)}." if applied else "The schema is up to date.",
    )


@app.command()
def check(
    adopt: Annotated[
        bool, typer.Option("--adopt", help="Commit text changed by raw Cypher as a version.")
    ] = False,
    repair: Annotated[bool, typer.Option("--repair", help="Build damaged units again from history.")] = False,
    author: Author = None,
    as_json: Json = False,
) -> None:
    """Compare the graph with its history. Exits 1 if anything is wrong."""
    with open_graph() as graph:
        health = graph.database.check(adopt=adopt, repair=repair, author=author)
    lines = [*(f"Adopted {id}." for id in health.adopted), *(f"Repaired {id}." for id in health.repaired)]
    lines += [finding.message for finding in health.findings]
    verdict = "sound" if health.ok else f"{len(health.findings):,} finding(s)"
    lines.append(f"Version {health.version}, {health.skills:,} skills, {health.units:,} units: {verdict}.")
    emit(health, as_json, "\n".join(lines))
    if not health.ok:
        raise typer.Exit(1)


@app.command()
def backup(
    file: Archive,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the file if it exists.")] = False,
    as_json: Json = False,
) -> None:
    """Write skills, history and evidence to one file, which any server can restore."""
    with open_graph() as graph:
        saved = graph.database.backup(file, overwrite=overwrite)
    emit(saved, as_json, f"Backed up version {saved.version} ({saved.nodes:,} nodes) to {saved.path}.")


@app.command()
def restore(file: Archive, as_json: Json = False) -> None:
    """Load a backup into an empty graph."""
    with open_graph() as graph:
        saved = graph.database.restore(file)
    emit(saved, as_json, f"Restored version {saved.version} ({saved.nodes:,} nodes) from {saved.path}.")
