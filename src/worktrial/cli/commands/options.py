"""Arguments and flags that several commands take."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from worktrial.core.errors import InputError

AsJson = Annotated[bool, Option("--json", help="Write JSON alone to standard output.")]
Run = Annotated[Path, Argument(metavar="RUN", help="A run folder.")]
Concurrency = Annotated[
    int | None, Option("-j", "--concurrency", metavar="N", min=1, help="Trials at a time (4).")
]
TaskData = Annotated[
    str | None, Option(metavar="DIR|URL", help="Where tasks' data lies, if apart from them.")
]
PluginFiles = Annotated[
    list[str] | None, Option(metavar="FILE", help="A Python file with a check or a harness.")
]
KeepKeys = Annotated[bool, Option("--keep-keys", help="Leave in what looks like a key.")]
Plot = Annotated[Path | None, Option(metavar="FILE", help="Draw a chart, as .svg or .png.")]
DocumentFormat = Annotated[
    Literal["table", "markdown", "html", "json"], Option("--format", help="What to write.")
]


def chosen_format(form: str, as_json: bool) -> str:
    if as_json and form not in ("table", "json"):
        raise InputError(f"--json: cannot go with --format {form}. Give one of them.")
    return "json" if as_json else form
