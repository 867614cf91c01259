"""`train renderer`."""

import typer

train_app = typer.Typer()
