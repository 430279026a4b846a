"""Usage: run_hook.py load|start|evaluate TASK_FOLDER ROOT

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
from pathlib import Path
from types import ModuleType
from typing import Any

_STANDARD_METADATA = ("task_dir", "domain_name", "task_name", "variant_name", "requires_task_data")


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


def _import_task(folder: Path, root: Path) -> ModuleType:
    sys.path[:0] = map(str, (Path(__file__).parent, folder, folder / "scripts", root))
    spec = importlib.util.spec_from_file_location("ale_task", folder / "main.py")
    assert spec is not None and spec.loader is not None
    sys.modules[spec.name] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _describe(module: ModuleType, task: Any, root: Path) -> dict[str, Any]:
    metadata = task.metadata or {}  # The rest of it may hold answers.
    system = ((task.computer or {}).get("setup_config") or {}).get("os_type")
    files = (getattr(loaded, "__dict__", {}).get("__file__") for loaded in [*sys.modules.values()])
    return {
        "description": task.description,
        "system": system or getattr(getattr(module, "config", None), "OS_TYPE", "windows"),
        "hooks": [name for name in ("start", "evaluate") if hasattr(module, name)],
        "modules": sorted(f for f in files if f and Path(f).is_relative_to(root / "tasks")),
        **{key: metadata[key] for key in _STANDARD_METADATA if key in metadata},
    }


def _score(result: Any) -> Any:
    if isinstance(result, list | tuple):
        result = result[0] if result else None
    if isinstance(result, dict):
        if result.get("error"):
            raise RuntimeError(f"evaluate() reported an error: {result['error']}")
        result = result.get("score", result.get("final_score"))
    return float(result) if hasattr(result, "__float__") else result


def _run(hook: str, folder: Path, root: Path, runner: _Runner) -> dict[str, Any]:
    module = _import_task(folder, root)
    task = module.load()[0]
    if hook == "load":
        return _describe(module, task, root)
    log = _LastMessage()
    logging.basicConfig(level=logging.INFO, format="%(message)s", handlers=[log], force=True)
    session = importlib.import_module("cua_bench").DesktopSession(runner.ask)
    result = getattr(module, hook)(task, session)
    if inspect.iscoroutine(result):
        result = asyncio.run(result)
    return {"score": _score(result), "logged": log.text} if hook == "evaluate" else {}


def main() -> None:
    runner = _Runner()
    try:
        result = _run(sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3]), runner)
    except BaseException as error:  # noqa: BLE001 - sys.exit() in a task is a failure too
        traceback.print_exc()
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename.endswith("/main.py")]
        absent = error.name if isinstance(error, ModuleNotFoundError) else None
        runner.tell(error=f"{type(error).__name__}: {error}", line=lines[-1:], absent=absent)
    else:
        runner.tell(result=result)
    sys.stdout.flush()
    os._exit(0)  # Threads that the task left running must not hold up the trial.


if __name__ == "__main__":
    main()
