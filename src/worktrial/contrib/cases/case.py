"""A past case, the files that it names, and its instruction."""

import glob
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote

from worktrial.plugins import InputError, Tree, digest_of
from worktrial.plugins.files import as_input_error, content_of, fold, read_text
from worktrial.plugins.host import Entry, is_litter
from worktrial.plugins.tasks import Searchable
from worktrial.plugins.text import MB, composed, shorten, shown

MAX_DELIVERABLES = 20
_PLACEHOLDER = re.compile(r"\{\{\s*([^{}]+?)\s*\}\}|\{([^{}]+)\}")
_LOCKS = re.compile(r"~\$|\.~lock\.|\._|desktop\.ini$")  # Left beside an open document.


@dataclass
class Case:
    id: str
    instruction: str = ""
    input: dict[str, Path] = field(default_factory=dict)  # By its path in the task.
    deliverables: dict[str, Path] = field(default_factory=dict)
    labels: dict[str, str] = field(default_factory=dict)
    minutes: float | None = None
    doubts: list[str] = field(default_factory=list)
    problem: str | None = None  # Why it cannot become a task.

    @property
    def label_names(self) -> list[str]:
        return [*self.labels, *["human_minutes"] * bool(self.minutes)]

    def digests(self) -> list[str]:
        """A case that shares one of these with another repeats it."""
        given, good = (sorted(map(_digest, of.values())) for of in (self.input, self.deliverables))
        told = " ".join(self.instruction.lower().split())
        return [digest_of(pair)[:16] for pair in ([given, told], [given or told, good])]

    def take_files(
        self, given: Sequence[Path], good: Sequence[Path], not_input: Sequence[Path]
    ) -> None:
        """`not_input` is the import's own: the table, and the folder of tasks."""
        self.deliverables = _files_of(good, not_input)
        if not 0 < len(self.deliverables) <= MAX_DELIVERABLES:
            count = f"more than {MAX_DELIVERABLES} files" if self.deliverables else "no file"
            raise InputError(f"Its deliverable has {count}.")
        self.input = _files_of(given, [*not_input, *self.deliverables.values()])
        if given and not self.input:
            raise InputError("Its input has no file, or only the deliverable, which would leak.")

    def take_instruction(self, own: str, shared: str | None, cells: dict[str, str]) -> None:
        """`shared` is for cases with none of their `own`, unless it has a place for that."""
        files = {"input": self.input, "deliverable": self.deliverables}
        values = cells | {"id": self.id} | {role: ", ".join(its) for role, its in files.items()}
        values["instruction"] = own = self._filled(own, values)
        wraps = "instruction" in map(fold, placeholders_in(shared or ""))
        self.instruction = self._filled(shared, values) if shared and (wraps or not own) else own
        if not self.instruction.strip():
            raise InputError("It has no instruction. Write one, or give --instruction.")

    def _filled(self, template: str, values: dict[str, str]) -> str:
        def value_of(found: re.Match[str]) -> str:
            value = values.get(fold(found[1] or found[2]))
            if value == "":
                raise InputError(f"Its instruction needs {found[0]}, which is empty.")
            if value is None and found[1]:
                self.doubts.append(f"Its instruction keeps {found[0]}, which is no column.")
            if value and found[2] and template[: found.start()].endswith(("/", "$", "=")):
                self.doubts.append(f"{found[0]} was filled in, and may be meant as it stood.")
            return value or found[0]

        return _PLACEHOLDER.sub(value_of, template)


def _digest(path: Path) -> str:
    """Of what it says, which saving it again does not change."""
    entry = Entry(path.name, path, False, path.stat().st_size)
    read = Searchable.read("", entry)
    has_pictures = b"/media/" in read.data or b"/Image" in read.data
    if has_pictures or not read.text.strip() or entry.size > len(read.data):
        return entry.sha256
    return digest_of(read.text.strip())


def placeholders_in(template: str) -> list[str]:
    return [double for double, _ in _PLACEHOLDER.findall(template) if double]


def text_or_file(given: str, base: Path) -> str:
    """An instruction may be the name of the file that has it."""
    if not re.fullmatch(r"(?i).{1,200}\.(md|txt|docx)", given):
        return given
    if not (path := _place_of(given, base)) or not path.is_file():
        if " " in given:  # A sentence may end in a file's name.
            return given
        raise InputError(f"There is no file {given}, which should hold the instruction.")
    with as_input_error(path):
        is_word = path.suffix.lower() == ".docx"
        return (content_of(path, path.name).text if is_word else read_text(path, MB)).strip()


def paths_in(cell: str, link: str | None, base: Path, role: str) -> list[Path]:
    """One path, several, or a pattern. If the cell's text is none of them, where it links to."""
    missing = cell
    for separators in ("\0", "\n;|", "\n;|,"):
        names = list(filter(None, map(str.strip, re.split(f"[{separators}]", cell))))
        found = {name: _matches(name, base) for name in names}
        if found and all(found.values()):
            return [path for paths in found.values() for path in paths]
        if any(found.values()):
            missing = next(name for name in names if not found[name])
    if link and (paths := _matches(unquote(link), base)):
        return paths
    if not (cell or link):
        return []
    named = shorten(link or missing, 200)
    mend = "Download it first." if re.match("https?:", named) else f"Paths start at {shown(base)}."
    raise InputError(f"Its {role} '{named}' is missing. {mend}")


def _matches(name: str, base: Path) -> list[Path]:
    if place := _place_of(name, base):
        return [place]
    if "*" not in name or "\0" in name:
        return []
    return [base / one for one in sorted(glob.glob(name.replace("\\", "/"), root_dir=base))]


def _place_of(name: str, base: Path) -> Path | None:
    name = name.strip("\"' ").replace("\\", "/")
    if name.lower().startswith("file:"):
        name = unquote(re.sub(r"(?i)^file:/*", "/", name))
    if not name or os.path.exists(base / name):
        return base / name if name else None
    parts = [part for part in name.split("/") if part]
    # Another machine's path ends as ours does. A file's bare name could be any case's.
    starts = range(len(parts) - 1) if re.match(r"/|[A-Za-z]:/", name) else [0]
    return next(filter(None, (_in_any_case(base, parts[start:]) for start in starts)), None)


def _in_any_case(place: Path, parts: Sequence[str]) -> Path | None:
    """As Windows and macOS find a file."""
    for part in parts:
        there = [".", "..", *os.listdir(place)] if os.access(f"{place}/.", os.R_OK) else []
        alike = [name for name in there if composed(name).lower() == composed(part).lower()]
        if part not in there and len(alike) != 1:
            return None
        place /= part if part in there else alike[0]
    return place


def _files_of(paths: Sequence[Path], left_out: Sequence[Path]) -> dict[str, Path]:
    """One folder gives what it holds. Several things keep their names, or else their paths."""
    paths = list(dict.fromkeys(Path(os.path.abspath(path)) for path in paths))
    hidden = [path.resolve() for path in left_out]

    def is_left_out(path: Path) -> bool:
        return is_litter(path) or bool(_LOCKS.match(path.name)) or path.resolve() in hidden

    files: dict[str, Path] = {}
    clash = len({path.name for path in paths}) < len(paths)
    for path in (path for path in paths if not is_left_out(path)):
        name = os.path.relpath(path, os.path.commonpath(paths)) if clash else path.name
        if path.is_dir():
            inside = Tree.scan(path, is_left_out).by_path(f"{name}/" if paths[1:] else "")
            files |= {composed(name): entry.source for name, entry in inside.items()}
        elif path.is_file():
            files[composed(name)] = path
    return files
