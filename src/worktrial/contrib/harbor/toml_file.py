"""Reads a TOML file, with the line of each key for messages."""

import re
import tomllib
from collections import Counter
from pathlib import Path

from worktrial.core.errors import InputError
from worktrial.core.text import shown
from worktrial.files.text import read_text
from worktrial.files.yamlfile import MAX_BYTES, Document, Place, mend_of_pasting


def read_toml(path: Path) -> Document:
    text = read_text(path, MAX_BYTES)
    try:
        return Document(tomllib.loads(text), path, _lines_of(text))
    except tomllib.TOMLDecodeError as error:
        found = re.fullmatch(r"(?s)(.*) \(at line (\d+), column \d+\)", str(error))
        what, line = found.groups() if found else (str(error), text.count("\n") + 1)
        mend = mend_of_pasting(text) or "Put text in straight quotes, and write numbers as 0.5."
        raise InputError(f"{shown(path)}:{line}: not valid TOML: {what}. {mend}") from None
    except (RecursionError, ValueError):
        raise InputError(f"{shown(path)}: nested too deeply, or a number is too long.") from None


def _lines_of(text: str) -> dict[Place, int]:
    """Of plain keys and tables. Any other is blamed on the table that holds it."""
    lines: dict[Place, int] = {}
    lengths: Counter[Place] = Counter()  # Of each array of tables, so far.
    table: Place = ()
    for number, line in enumerate(text.split("\n"), start=1):
        if header := re.match(r"\s*(\[\[?)([\w.-]+)\]", line):
            table, names = (), header[2].split(".")
            for depth, name in enumerate(names, start=1):
                table += (name,)
                lines.setdefault(table, number)
                if header[1] == "[[" and depth == len(names):
                    lengths[table] += 1
                table += (lengths[table] - 1,) if lengths[table] else ()
            lines[table] = number
        elif key := re.match(r"\s*([\w-]+)\s*=", line):
            lines.setdefault((*table, key[1]), number)
    return lines
