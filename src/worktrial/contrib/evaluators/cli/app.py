"""The `evaluator` group of commands, and the flag that it gives `view`."""

from typer import Typer

from worktrial.contrib.evaluators.cli import building, research, running
from worktrial.core.flag import Flag

view_flag = Flag(["view"], "DIR", "A frozen evaluator, to assess on these sources.")

app = Typer(help="Rank a new system with few tasks.", no_args_is_help=True)
for commands in (building.making, running.app, building.judging, research.app):
    app.add_typer(commands)
