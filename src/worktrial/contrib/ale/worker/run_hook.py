"""Usage: run_hook.py REQUEST_AS_JSON

It writes one line of JSON for each thing that it asks of the sandbox, and reads one in answer.
Its last line holds the hook's result, or its error.
"""

import asyncio
import importlib.util
import inspect
import json
import logging
import os
import sys
import threading
import traceback
from collections.abc import Collection
from pathlib import Path
from types import ModuleType
from typing import Any

_STANDARD_METADATA = (
    *("domain_name", "task_name", "variant_name", "requires_task_data"),
    *("task_dir", "reference_dir"),
)


class _Runner:
    def __init__(self) -> None:
        # The task's code may print and read as it likes, without disturbing the conversation.
        self._answers, self._questions = os.fdopen(os.dup(0)), os.fdopen(os.dup(1), "w")
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)
        self._lock = threading.Lock()

    def tell(self, **message: Any) -> None:
        print(json.dumps(message, default=str), file=self._questions, flush=True)

    def ask(self, operation: str, *arguments: Any) -> Any:
        with self._lock:
            self.tell(operation=operation, arguments=arguments)
            answer = json.loads(self._answers.readline())
        if "error" in answer:
            raise RuntimeError(answer["error"])
        return answer["value"]


class _LastMessage(logging.Handler):
    """ALE's graders give no reason for a score, but most log one."""

    text = ""

    def emit(self, record: logging.LogRecord) -> None:
        self.text = self.format(record)
        print(self.text, file=sys.stderr)


class _MissedImports:
    """The last place where Python looks. A grader may catch the error, and return a plain 0."""

    def __init__(self, expected: Collection[str], code: Collection[Path]) -> None:
        self._expected, self._code = expected, code
        self.name: str | None = None

    def find_spec(self, name: str, *_: object) -> None:
        if name in self._expected:
            files = (
                frame.f_code.co_filename for frame, _ in traceback.walk_stack(sys._getframe(1))
            )
            importer = Path(next(file for file in files if "importlib" not in file))
            if any(map(importer.is_relative_to, self._code)):
                self.name = self.name or name


def _import_task(folder: Path) -> ModuleType:
    spec = importlib.util.spec_from_file_location("ale_task", folder / "main.py")
    assert spec is not None and spec.loader is not None
    sys.modules[spec.name] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _describe(module: ModuleType, root: Path) -> dict[str, Any]:
    variants = [_describe_variant(task, getattr(module, "config", None)) for task in module.load()]
    files = (getattr(loaded, "__dict__", {}).get("__file__") for loaded in [*sys.modules.values()])
    return {
        "variants": variants,
        "hooks": [name for name in ("start", "evaluate") if hasattr(module, name)],
        "modules": sorted(f for f in files if f and Path(f).is_relative_to(root / "tasks")),
    }


def _describe_variant(task: Any, config: Any) -> dict[str, Any]:
    metadata = task.metadata or {}  # The rest of it may hold answers.
    system = ((task.computer or {}).get("setup_config") or {}).get("os_type")
    return {
        "description": task.description,
        "system": system or getattr(config, "OS_TYPE", "windows"),
        "requires_task_data": getattr(config, "REQUIRES_TASK_DATA", True),
        "paths": [v for v in metadata.values() if isinstance(v, str) and os.path.isabs(v)],
        **{key: metadata[key] for key in _STANDARD_METADATA if metadata.get(key) is not None},
    }


def _score(result: Any) -> Any:
    if isinstance(result, list | tuple):
        result = result[0] if result else None
    if isinstance(result, dict):
        if result.get("error"):
            raise RuntimeError(f"evaluate() reported an error: {result['error']}")
        result = result.get("score", result.get("final_score"))
    return float(result) if hasattr(result, "__float__") else result


def _run(request: dict[str, Any], session: Any) -> dict[str, Any]:
    module = _import_task(Path(request["folder"]))
    if request["hook"] == "load":
        return _describe(module, Path(request["root"]))
    task = module.load()[request["position"]]
    log = _LastMessage()
    logging.basicConfig(level=logging.INFO, format="%(message)s", handlers=[log], force=True)
    result = getattr(module, request["hook"])(task, session)
    if inspect.iscoroutine(result):
        result = asyncio.run(result)
    return {"score": _score(result), "logged": log.text} if request["hook"] == "evaluate" else {}


def main() -> None:
    runner, request = _Runner(), json.loads(sys.argv[1])
    folder, root = Path(request["folder"]), Path(request["root"])
    sys.path.insert(0, str(Path(__file__).parent))
    session = importlib.import_module("cua_bench").DesktopSession(
        runner.ask, request["true_exit_codes"]
    )
    packages = importlib.import_module("packages").PACKAGES
    missed = _MissedImports(packages, (folder, root / "tasks"))
    del sys.modules["packages"]  # A task may have a module of that name.
    sys.meta_path.append(missed)
    sys.path[:0] = map(str, (folder, folder / "scripts", root))
    try:
        ending: dict[str, Any] = {"result": _run(request, session)}
    except BaseException as error:  # noqa: BLE001 - sys.exit() in a task is a failure too
        traceback.print_exc()
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename.endswith("/main.py")]
        ending = {"error": f"{type(error).__name__}: {error}", "line": lines[-1] if lines else None}
        # Some graders run the agent's code, from a string or from a file that they fetched.
        known: tuple[Path, ...] = (folder, root / "tasks", Path(__file__).parent)
        known += (Path(sys.prefix), Path(sys.base_prefix))
        where = [frame.filename for frame in frames if not frame.filename.startswith("<frozen")][-1]
        ending["in_other_code"] = other = not any(map(Path(where).is_relative_to, known))
        if isinstance(error, ModuleNotFoundError) and (not other or error.name in packages):
            missed.name = error.name
    runner.tell(**ending, absent=missed.name, unsupported=session.missed)
    sys.stdout.flush()
    os._exit(0)  # Threads that the task left running must not hold up the trial.


if __name__ == "__main__":
    main()
