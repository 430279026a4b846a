"""A task.yaml, laid over the file of shared settings that it `extends`."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from worktrial.core.errors import InputError, suggest
from worktrial.core.text import shown
from worktrial.files.yamlfile import Document, Place, read_yaml

_Origins = dict[Place, tuple[Document, Place]]
_NOT_SHARED = ("id", "extends")


def read_task_file(folder: Path) -> Document:
    """Each problem that is found in it later names the file and the line that gave the value."""
    own = read_yaml(folder / "task.yaml")
    if not isinstance(own.data, dict) or not isinstance(name := own.data.get("extends"), str):
        return own
    if "\0" in name or not os.path.isfile(folder / name):
        mend = "Its path starts at the task's folder. If you moved the task, move that file too."
        raise InputError(own.problem(("extends",), f"there is no file {name!r}. {mend}"))
    shared = read_yaml(Path(os.path.realpath(folder / name)))
    if not isinstance(shared.data, dict):
        raise InputError(shared.problem((), "should be keys with values, as in a task.yaml."))
    for key in filter(shared.data.__contains__, _NOT_SHARED):
        raise InputError(shared.problem((key,), "cannot be shared. Put it in each task.yaml."))
    origins: _Origins = {(key,): (shared, (key,)) for key in shared.data.keys() - own.data.keys()}
    data = shared.data | own.data
    for key in shared.data.keys() & own.data.keys():
        under, over = shared.data[key], own.data[key]
        if key == "checks" and isinstance(under, list) and isinstance(over, list):
            data[key] = _checks(shared, own, origins)
        elif key in ("labels", "limits") and isinstance(under, dict) and isinstance(over, dict):
            data[key] = under | over
            origins |= {(key, k): (shared, (key, k)) for k in under.keys() - over.keys()}
    return replace(own, data=data, origins=origins)


def _checks(shared: Document, own: Document, origins: _Origins) -> list[Any]:
    """A check of the task's adds its keys to the shared one of that name, or else is one more."""
    checks = list(shared.data["checks"])
    origins |= {("checks", n): (shared, ("checks", n)) for n in range(len(checks))}
    named = {str(c["name"]): n for n, c in enumerate(checks) if isinstance(c, dict) and "name" in c}
    for index, check in enumerate(own.data["checks"]):
        place: Place = ("checks", index)
        name = str(check["name"]) if isinstance(check, dict) and "name" in check else None
        if name is not None and (at := named.get(name)) is not None:
            checks[at] = checks[at] | check
            origins |= {("checks", at, key): (own, (*place, key)) for key in check}
        elif name is not None and "type" not in check:
            mend = f"{suggest(name, named) if named else ''} Or give this one a `type`."
            problem = f"{shown(shared.path or Path())} has no check named '{name}'. {mend.strip()}"
            raise InputError(own.problem(place, problem))
        else:
            origins["checks", len(checks)] = own, place
            checks.append(check)
    return checks
