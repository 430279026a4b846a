"""The analyses that estimate what systems can do."""

from typer import Typer

app = Typer()
