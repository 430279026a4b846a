"""Finds and reads files in SWE-bench's form. Nothing in a row is trusted."""

import contextlib
import json
import os
import re
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, BeforeValidator, Field, ValidationError

from worktrial.plugins.files import BadFile, RowKind, as_input_error, read_sheet
from worktrial.plugins.text import MB

_ROWS = RowKind("instances", '{"instance_id": "…", "repo": "…"}', ("instance id",))
_NAME = r"\w[\w.-]{0,99}"
_Text = Annotated[str, BeforeValidator(lambda text: str(text).encode(errors="replace").decode())]
_Tests = Annotated[
    list[_Text], BeforeValidator(lambda v: json.loads(v) if isinstance(v, str) else v)
]


class Instance(BaseModel):
    instance_id: str = Field(pattern=r"^\w[\w.-]{0,199}$", description="letters, digits and _.-")
    repo: str = Field(pattern=rf"^{_NAME}/{_NAME}$", description="OWNER/NAME")
    base_commit: str = Field(pattern="^[0-9a-f]{40}$", description="a commit's whole hash")
    problem_statement: _Text
    fail_to_pass: _Tests = Field([], description="a list of tests")
    pass_to_pass: _Tests = Field([], description="a list of tests")
    patch: _Text = ""
    test_patch: _Text = ""
    created_at: _Text = ""
    version: _Text = ""
    difficulty: _Text = ""


def files_in(path: Path, suffix: str) -> list[Path]:
    """Of a folder as Hugging Face lays it out, the split `test` if it has one."""
    if not os.path.isdir(path):
        return [path] * _holds_instances(path, suffix)
    near = sorted([*path.glob("*"), *path.glob("*/*")])
    files = [file for file in near if _holds_instances(file, file.suffix.lower())]
    return [f for f in files if re.search(r"(^|/)test\b", str(f.relative_to(path)))] or files


def _holds_instances(path: Path, suffix: str) -> bool:
    """By its start and its end alone, since every file of questions is asked about too."""
    if suffix not in (".json", ".jsonl", ".ndjson", ".parquet", ".arrow"):
        return False
    with contextlib.suppress(OSError), path.open("rb") as file:
        if suffix == ".parquet":  # Its columns are named at its end.
            file.seek(max(0, path.stat().st_size - 16_000))
        part = file.read(16_000 if suffix == ".arrow" else 2 * MB).replace(b"\0", b"")
        name = rb'"%s"\s*:' if "json" in suffix else rb"%s"
        return all(re.search(name % key, part) for key in (b"instance_id", b"base_commit"))
    return False


def read_instances(path: Path, suffix: str, where: str) -> list[Instance]:
    found: dict[str, Instance] = {}
    with as_input_error(where):
        sheet = read_sheet(path, suffix, (), _ROWS)
        for number, row in sheet.rows:
            try:
                one = Instance.model_validate({k.replace(" ", "_"): v for k, v in row.items()})
            except ValidationError as error:
                key = str(error.errors()[0]["loc"][0])
                what = Instance.model_fields[key].description or "text"
                raise BadFile(f"{sheet.place(number)}: {key} should be {what}") from None
            if found.setdefault(one.instance_id, one) is not one:
                raise BadFile(f"{sheet.place(number)}: repeats {one.instance_id}. Keep one")
    return list(found.values())
