"""What can be told of a checkout without running it: its domains, splits, tasks and files."""

import ast
import re
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from pydantic import TypeAdapter, ValidationError

from worktrial.plugins import InputError, Tree, digest_of
from worktrial.plugins.files import read_text
from worktrial.plugins.host import is_litter
from worktrial.plugins.text import MB, shown

MAX_LIST = 64 * MB
_SPLITS = TypeAdapter(dict[str, list[str]])


@dataclass(frozen=True)
class TauBench:
    root: Path

    name: ClassVar[str] = "tau"
    sign: ClassVar[str] = "tau_bench/envs/base.py"
    domains_folder: ClassVar[str] = "tau_bench/envs"
    lists: ClassVar[str] = "tasks_*.py"
    folders: ClassVar[tuple[str, ...]] = ("tau_bench",)
    usual_domains: ClassVar[tuple[str, ...]] = ("airline", "retail")
    usual_split: ClassVar[str] = "test"

    def domains(self) -> list[str]:
        lists = (self.root / self.domains_folder).glob(f"*/{self.lists}")
        return sorted({path.parent.name for path in lists})

    def splits(self, domain: str) -> dict[str, dict[str, str]]:
        """The tasks of each: their name in our ids, and theirs. Each split counts from 0."""
        splits = {}
        for path in sorted((self.root / self.domains_folder / domain).glob(self.lists)):
            split = path.stem.removeprefix("tasks_")
            lead = "" if split == self.usual_split else f"{split}-"
            splits[split] = {f"{lead}{n}": str(n) for n in range(_count_tasks(path))}
        return splits

    def files(self, domain: str) -> Tree:
        """All the code, and this domain's data."""
        root = self.root.resolve()
        wanted = [root / folder for folder in (*self.folders, f"{self.domains_folder}/{domain}")]

        def is_skipped(path: Path) -> bool:
            if is_litter(path) or path.name.startswith("."):
                return True
            if not any(path.is_relative_to(one) or one.is_relative_to(path) for one in wanted):
                return True
            return re.search(r"(_voice|^audio_difficulty)\.json$", path.name) is not None

        return Tree.scan(root, is_skipped)


class Tau2Bench(TauBench):
    name = "tau2"
    sign = "src/tau2/registry.py"
    domains_folder = "data/tau2/domains"
    lists = "split_tasks.json"
    folders = ("src/tau2", "data/tau2/user_simulator")
    usual_domains = ("airline", "retail", "telecom")
    usual_split = "base"

    def splits(self, domain: str) -> dict[str, dict[str, str]]:
        path = self.root / self.domains_folder / domain / self.lists
        try:
            splits = _SPLITS.validate_json(read_text(path, MAX_LIST))
        except ValidationError as error:
            raise InputError(
                f"{shown(path)}: {error.errors()[0]['msg']}. It should list the ids of each "
                'split, as in {"base": ["0", "1"]}.'
            ) from None
        return {split: {_short(one): one for one in ids} for split, ids in splits.items()}


def checkout_at(folder: Path) -> TauBench | None:
    kinds = (kind for kind in (TauBench, Tau2Bench) if (folder / kind.sign).is_file())
    return next((kind(folder) for kind in kinds), None)


def _short(their_id: str) -> str:
    """Telecom's ids list every fault of the phone, in some 200 characters that a shell reads."""
    if re.fullmatch(r"[\w-]{1,60}", their_id):
        return their_id
    return "-".join([*re.findall(r"\w{1,40}", their_id)[:1], digest_of(their_id)[:8]])


def _count_tasks(path: Path) -> int:
    try:
        body = ast.parse(read_text(path, MAX_LIST)).body
    except (SyntaxError, ValueError) as error:
        raise InputError(f"{shown(path)}: is not Python: {error}. Restore it with git.") from None
    for statement in body:
        if isinstance(listed := getattr(statement, "value", None), ast.List):
            return len(listed.elts)
    raise InputError(f"{shown(path)}: should list its tasks, as in TASKS = [Task(...)].")
