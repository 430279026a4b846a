"""Gives commands the flags that plugins bring, in place of their parameter `flags`."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from functools import wraps
from typing import Annotated, Any

from typer import Option, Typer

from worktrial.core import registry
from worktrial.core.flag import Flag

Command = Callable[..., None]


def add_plugin_flags(group: Typer, path: Sequence[str] = ()) -> None:
    for info in group.registered_groups:
        assert info.typer_instance is not None
        named = [info.name] if isinstance(info.name, str) else []
        add_plugin_flags(info.typer_instance, [*path, *named])
    for command in group.registered_commands:
        if command.callback and "flags" in inspect.signature(command.callback).parameters:
            name = " ".join([*path, command.name or command.callback.__name__])
            flags = {k: v for k, v in registry.load_all("flag").items() if name in v.commands}
            command.callback = _with_flags(command.callback, flags)


def _with_flags(command: Command, flags: Mapping[str, Flag]) -> Command:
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
