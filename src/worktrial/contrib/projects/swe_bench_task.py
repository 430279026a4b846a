"""Writes an instance of SWE-bench as an ordinary task folder, in the cache."""

import asyncio
import os
import re
import shlex
from pathlib import Path
from typing import Any

import yaml

from worktrial.contrib.projects import recipes
from worktrial.contrib.projects.check import TESTS
from worktrial.contrib.projects.git import GitFailed, borrowing, objects_of
from worktrial.contrib.projects.protected import is_test
from worktrial.contrib.projects.swe_bench_rows import Instance
from worktrial.contrib.projects.workspace import FIX
from worktrial.plugins import (
    InputError,
    LoadOptions,
    digest_of,
)
from worktrial.plugins.host import (
    ProgramFailed,
    filled_once,
    locked,
    output_of,
    private_cache,
)
from worktrial.plugins.tasks import write_files

_CLOSING = """\
The project is in the current folder, with its dependencies installed. Make the change there. \
Hidden tests will grade it, and your changes to tests or their configuration will be left out."""
_UNITTEST = re.compile(r"(\w+) \(([\w.]+?)\.\w+(?:\.\1)?\)")  # Its second group is the module.


async def folder_of(row: Instance, recipe: dict[str, Any], options: LoadOptions) -> Path:
    if not row.fail_to_pass:
        raise InputError("its FAIL_TO_PASS is empty, so it cannot be graded. Leave it out.")
    files = await asyncio.to_thread(_files, row, recipe, await _clone_of(row, options))

    async def fill(new: Path) -> None:
        write_files(new, files)

    cache = private_cache("swe-bench")
    return await filled_once(cache / "tasks" / digest_of(files), fill, cache)


def _files(row: Instance, given: dict[str, Any], clone: Path) -> dict[str, str]:
    with borrowing(objects_of(clone), row.base_commit) as trees:
        blobs = trees.files(row.base_commit)
        project = recipes.Files(blobs, lambda path: trees.read(blobs.get(path)))
        run = _filled(given.get("test") or _usual_test(row, project), row)
        setup = given.get("setup", None if "image" in given else _usual_setup(project, run))
    # At environment_setup_commit, which is later, the set-up could leave the fix behind.
    workspace: dict[str, Any] = {
        "type": "project",
        "from": str(clone),
        "commit": row.base_commit,
    }
    workspace |= {"setup": setup and _filled(setup, row), "build": given.get("build")}
    lists = {"fail_to_pass": row.fail_to_pass, "pass_to_pass": row.pass_to_pass}
    check = {"type": "swe_bench_tests", "run": run, "editable": _test_tools(row)}
    check |= {key: f"{key}.txt" for key in lists} | {"timeout": given.get("timeout", "30m")}
    keys = {"id": row.instance_id, "image": given.get("image"), "limits": {"time": "1h"}}
    keys |= {"workspace": workspace, "checks": [check]}
    statement = row.problem_statement.replace("\0", "").strip()
    files = {
        "task.yaml": yaml.safe_dump(keys),
        "instruction.md": f"{statement}\n\n{_CLOSING}\n",
        f"reference/{TESTS}": row.test_patch,
        f"solution/{FIX}": row.patch,
    }
    for key, names in lists.items():  # Some lists hold scraps of a log, such as "[100%]".
        tests = (n.replace("::()::", "::") for n in names if not re.match(r"\[($|\s*\d+%)", n))
        files[f"reference/{key}.txt"] = "".join(f"{name}\n" for name in tests)
    return {name: text for name, text in files.items() if text or name.endswith(".txt")}


def _changed_by(diff: str) -> list[str]:
    return re.findall(r"(?m)^\+\+\+ b/([^\t\r\n]+)", diff)


def _test_tools(row: Instance) -> list[str]:
    """Source that is named like tests, such as django/test/, is known by the patch mending it."""
    paths = [path for path in _changed_by(row.patch) if is_test(path)]
    folders = {f"{os.path.dirname(path)}/" for path in paths} - {"/"}
    hidden = _changed_by(row.test_patch)
    return paths + sorted(f for f in folders if not any(path.startswith(f) for path in hidden))


def _usual_setup(project: recipes.Files, run: str) -> str | None:
    setup = recipes.usual_setup(project, run)
    if setup and any(b"setuptools_scm" in project.read(f) for f in ("pyproject.toml", "setup.py")):
        return f"SETUPTOOLS_SCM_PRETEND_VERSION={{version}} {setup}"  # No tag is there to say it.
    return setup


def _usual_test(row: Instance, project: recipes.Files) -> str:
    if not any("::" in name for name in row.fail_to_pass) and "tests/runtests.py" in project.paths:
        return "python tests/runtests.py --parallel 1 {modules}"
    if not _test_files(row):
        raise InputError(f"give the command that runs {row.repo}'s tests, with --swe-bench-repos.")
    if any(map(_UNITTEST.fullmatch, row.fail_to_pass)):
        return "python -m unittest {files}"
    return "python -m pytest {files}"


def _test_files(row: Instance) -> list[str]:
    named = [
        name.partition("::")[0] for name in row.fail_to_pass + row.pass_to_pass if ".py::" in name
    ]
    return named or [p for p in _changed_by(row.test_patch) if re.search(r"\btest[^/]*\.py$", p)]


def _filled(command: str, row: Instance) -> str:
    files = _test_files(row)
    modules = [path.removeprefix("tests/").removesuffix(".py").replace("/", ".") for path in files]
    modules += [m[2] for m in map(_UNITTEST.fullmatch, row.fail_to_pass + row.pass_to_pass) if m]
    values = {
        "files": files or _changed_by(row.test_patch),
        "modules": modules,
        "version": [row.version],
    }

    def words(found: re.Match[str]) -> str:
        return shlex.join(sorted({word for word in values[found[1]] if not word.startswith("-")}))

    return re.sub(r"(?<!\$)\{(files|modules|version)\}", words, command)


async def _clone_of(row: Instance, options: LoadOptions) -> Path:
    flat, name = row.repo.replace("/", "__"), row.repo.partition("/")[2]
    for place in (row.repo, flat, name, f"{name}.git") if options.task_data else ():
        clone = Path(options.task_data or "", place)
        if clone.is_dir() and await asyncio.to_thread(_has_commit, clone, row.base_commit):
            return clone
    cache, url = private_cache("swe-bench"), f"https://github.com/{row.repo}.git"

    async def git(*arguments: str | Path) -> None:  # With the user's own proxy and login.
        await output_of(["git", *arguments], env=os.environ | {"GIT_TERMINAL_PROMPT": "0"})

    async def fill(new: Path) -> None:
        options.notify(f"Cloning {url}, once.")
        await git("clone", "--bare", "--quiet", url, new)

    try:
        async with locked(cache / f"{flat}.lock"):
            clone = await filled_once(cache / "clones" / row.repo, fill, cache)
            if not await asyncio.to_thread(_has_commit, clone, commit := row.base_commit):
                await git("-C", clone, "fetch", "--quiet", url, f"{commit}:refs/kept/{commit}")
    except ProgramFailed as failure:
        raise InputError(
            f"cannot fetch its commit from {url} ({failure}). Put a clone that has "
            f"{row.base_commit} at DIR/{row.repo}, and give --task-data DIR."
        ) from None
    return clone


def _has_commit(clone: Path, commit: str) -> bool:
    try:
        with borrowing(objects_of(clone), commit) as trees:
            return bool(trees.of_commit(commit))
    except GitFailed:
        return False
