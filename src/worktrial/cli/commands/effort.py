"""The analyses of what results cost, and what they save."""

from typer import Typer

app = Typer()
