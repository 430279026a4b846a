"""The `evaluator` group of commands."""

from typer import Typer

from worktrial.contrib.evaluators.cli import building, research, running

app = Typer(help="Rank a new system with few tasks.", no_args_is_help=True)
for commands in (building.making, running.app, building.judging, research.app):
    app.add_typer(commands)
