"""`init`: writes an experiment, example tasks and a CI file around a function or a service."""

import json
import re
from dataclasses import dataclass
from pathlib import Path

from worktrial.agents.function.source import find_source
from worktrial.core.errors import InputError, SettingError
from worktrial.core.extras import requirement
from worktrial.core.places import BUNDLED
from worktrial.core.records import Record
from worktrial.core.text import shown

EXPERIMENT, WORKFLOW = "eval.yaml", ".github/workflows/worktrial.yml"
DEFAULT_FUNCTION = "support:answer"
_STARTER = BUNDLED / "starter"
_NO_SOURCE = "worktrial @ git+URL"
_FUNCTION = """\
    harness: python
    function: {function}
    # Name its model, and worktrial counts its tokens and cost, and records its steps.
    # model: openai/gpt-5.5
"""
_SERVICE = """\
    harness: http
    url: {url}
    request: {{message: "{{{{message}}}}", session: "{{{{session}}}}"}}  # The JSON body.
    # reply: data.text  # Where the reply is in the response, if that is not plain to see.
    # headers: {{Authorization: "Bearer ${{SERVICE_TOKEN}}"}}
"""


class Started(Record):
    experiment: str
    written: list[str]
    kept: list[str]  # Files that were there already.
    notes: list[str]  # What is left for the user to do.


@dataclass(frozen=True)
class _Agent:
    keys: str
    files: dict[str, str]


def start_project(folder: Path, function: str | None = None, url: str | None = None) -> Started:
    """No file is ever overwritten."""
    if function and url:
        raise InputError("give --function or --url, and not both.")
    if ":" in str(folder) and not folder.exists():
        raise InputError(f"{folder}: name a function with --function, and a service with --url.")
    if (folder / EXPERIMENT).exists():
        raise InputError(
            f"{shown(folder / EXPERIMENT)}: is there already. Edit it, or give another folder."
        )
    agent = _service(url) if url else _function(function or DEFAULT_FUNCTION, folder)
    source = requirement()
    files = {
        EXPERIMENT: _text("eval.yaml").replace("AGENT_KEYS\n", agent.keys),
        "tasks/questions.csv": _text("questions.csv"),
        **agent.files,
        WORKFLOW: _text("workflow.yml").replace("WORKTRIAL_SOURCE", source or _NO_SOURCE),
        "runs/.gitignore": "*\n",
    }
    kept = [name for name in files if (folder / name).exists()]
    for name in files.keys() - kept:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(files[name], "utf-8")
    notes = []
    if WORKFLOW not in kept and source is None:
        notes.append(f"In {WORKFLOW}, replace URL with that of your copy of worktrial.")
    if WORKFLOW not in kept and url:
        notes.append(f"In {WORKFLOW}, add a step that starts or deploys the service.")
    return Started(
        experiment=shown(folder / EXPERIMENT),
        written=[shown(folder / name) for name in files if name not in kept],
        kept=[shown(folder / name) for name in kept],
        notes=notes,
    )


def _text(name: str) -> str:
    return (_STARTER / name).read_text("utf-8")


def _service(url: str) -> _Agent:
    if not re.fullmatch(r"https?://[^\s/@]+(/\S*)?", url):
        raise InputError("--url: should look like http://127.0.0.1:8000/chat, with no password.")
    return _Agent(_SERVICE.format(url=json.dumps(url)), {})


def _function(function: str, folder: Path) -> _Agent:
    """Where there is no such module yet, an example is written under that name."""
    keys = _FUNCTION.format(function=json.dumps(function))
    try:
        find_source(function, folder.absolute())
    except SettingError as error:
        if not (new := re.fullmatch(r"([^\W\d]\w*)(?:\.py)?:([^\W\d]\w*)", function)):
            raise InputError(f"--function: {error}") from None
        example = _text("support.py").replace("def answer(", f"def {new[2]}(")
        return _Agent(keys, {f"{new[1]}.py": example})
    return _Agent(keys, {})
