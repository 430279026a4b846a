"""Gives commands the flags that plugins bring, in place of their parameter `flags`."""

import inspect
from collections.abc import Callable, Sequence
from functools import wraps
from typing import Annotated, Any

from typer import Option

from worktrial.core import registry

Command = Callable[..., None]


def with_plugin_flags(command: Command, name: str) -> Command:
    """`name` is the command's, such as `task check`."""
    if "flags" not in inspect.signature(command).parameters:
        return command
    flags = {key: flag for key, flag in registry.load_all("flag").items() if name in flag.commands}
    names = {f"flag_{number}": name for number, name in enumerate(flags)}
    added = [
        inspect.Parameter(
            parameter,
            inspect.Parameter.KEYWORD_ONLY,
            default=None,
            annotation=Annotated[
                list[str] | None,
                Option(f"--{name}", metavar=flags[name].metavar, help=flags[name].help),
            ],
        )
        for parameter, name in names.items()
    ]

    @wraps(command)
    def with_flags(**given: Any) -> None:
        values = {name: given.pop(parameter) for parameter, name in names.items()}
        command(flags={name: value for name, value in values.items() if value}, **given)

    own = inspect.signature(command).parameters.values()
    return with_parameters(
        with_flags, [new for old in own for new in (added if old.name == "flags" else [old])]
    )


def with_parameters(command: Command, parameters: Sequence[inspect.Parameter]) -> Command:
    """Shows Typer these parameters in place of the command's own."""
    keywords = [each.replace(kind=each.KEYWORD_ONLY) for each in parameters]
    command.__signature__ = inspect.Signature(keywords)  # type: ignore[attr-defined]
    command.__annotations__ = {each.name: each.annotation for each in keywords}
    return command
