"""The command line's entry point."""

import gc
import io
import os
import re
import sys
from copy import copy
from functools import cache
from inspect import getdoc
from typing import Annotated, Any

import typer
from typer import Option

from worktrial.cli.commands import gating, machine, results, running, sharing, tasks, viewing
from worktrial.cli.commands.analyze import analysis_commands
from worktrial.cli.flags import with_plugin_flags
from worktrial.cli.statuses import BAD_INPUT
from worktrial.core import registry
from worktrial.core.errors import InputError

_MAX_PROBLEMS = 30


@cache
def build_app(words: frozenset[str] | None = None) -> typer.Typer:
    """With the commands and the flags that plugins bring.

    Given the `words` of a command line, it builds only the commands that they name, since Typer
    is slow to read a command's parameters. The others are there to be listed.
    """
    app = typer.Typer(
        help="Find out which AI agent can do your work, how sure that is, and what it costs.",
        callback=_top,
        no_args_is_help=True,
        pretty_exceptions_enable=False,  # They would print local variables, keys among them.
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    analyses = analysis_commands(words) if words is None or "analyze" in words else typer.Typer()
    for group in (running.app, gating.app, results.app, viewing.app, sharing.app):
        app.add_typer(group)
    app.add_typer(analyses, name="analyze", help="Analyze results.", no_args_is_help=True)
    task = typer.Typer(help="Write, list and check tasks.", no_args_is_help=True)
    task.add_typer(tasks.app)
    app.add_typer(task, name="task")
    for name, brought in registry.load_all("command").items():
        if name.startswith("task."):
            task.add_typer(more := typer.Typer())
            more.command(name.removeprefix("task."))(brought)
        else:
            app.add_typer(brought, name=name)
    app.add_typer(machine.app)
    return _prepared(app, words)


def _prepared(group: typer.Typer, words: frozenset[str] | None, path: str = "") -> typer.Typer:
    """A copy, with plugins' flags on the commands that are named, and no parameters on the rest."""
    group = copy(group)
    group.registered_commands = list(map(copy, group.registered_commands))
    group.registered_groups = list(map(copy, group.registered_groups))
    for command in group.registered_commands:
        assert command.callback is not None
        name = command.name or command.callback.__name__.replace("_", "-")
        if words is None or name in words:
            command.callback = with_plugin_flags(command.callback, path + name)
        else:
            command.name, command.help = name, command.help or getdoc(command.callback)
            command.callback = lambda: None
    for inner in group.registered_groups:
        assert inner.typer_instance is not None
        named = f"{inner.name} " if isinstance(inner.name, str) else ""
        inner.typer_instance = _prepared(inner.typer_instance, words, path + named)
    return group


def _words() -> frozenset[str]:
    """A shell that asks for completions gives the command line in a variable."""
    typed = (os.environ.get(name, "") for name in ("COMP_WORDS", "_TYPER_COMPLETE_ARGS"))
    return frozenset([*sys.argv[1:], *" ".join(typed).split()])


def _print_version(asked: bool) -> None:
    if asked:
        from worktrial.core.places import own_version

        print(f"worktrial {own_version()}")
        raise typer.Exit


def _top(
    version: Annotated[
        bool, Option("--version", callback=_print_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app = build_app(_words())
        gc.freeze()  # All that was imported lives to the end, so no collection need look at it.
        sys.exit(app(prog_name="worktrial", standalone_mode=False))
    except InputError as error:
        _fail(error.problems)
    except OSError as error:
        _fail((f"{error.filename}: {error.strerror}." if error.filename else str(error),))
    except Exception as error:
        # Typer's own errors have no class that all its versions export.
        if not hasattr(error, "format_message"):
            raise
        _fail_in_usage(error)


def _fail_in_usage(error: Any) -> None:
    """In the form of our own errors."""
    message = error.format_message()
    if type(error).__name__ == "NoArgsIsHelpError":
        print(message, file=sys.stderr)
        sys.exit(BAD_INPUT)
    message = re.sub(r"Value error, |Input (?=should)", "", message).rstrip(".")
    command = error.ctx.command_path if getattr(error, "ctx", None) else "worktrial"
    _fail((f"{message[:1].lower()}{message[1:]}. See `{command} --help`.",))


def _fail(problems: tuple[str, ...]) -> None:
    from worktrial.cli.terminal import say

    for problem in problems[:_MAX_PROBLEMS]:
        say(f"error: {problem}", "red", stderr=True)
    if len(problems) > _MAX_PROBLEMS:
        say(f"and {len(problems) - _MAX_PROBLEMS:,} more.", "red", stderr=True)
    sys.exit(BAD_INPUT)
