"""`evolve`, `proposals` and `forget`."""

import typer

app = typer.Typer()
