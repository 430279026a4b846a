"""Verifies whatever it is given: runs, exports and cards, or a folder that holds some."""

import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from worktrial.core import registry
from worktrial.core.errors import InputError
from worktrial.core.places import is_run_folder
from worktrial.core.text import shown
from worktrial.reports.card.card import card_file
from worktrial.reports.verify.cards import verify_card
from worktrial.reports.verify.findings import Findings, Verification
from worktrial.reports.verify.runs import verify_run

_Verify = Callable[[Path, Findings], None]


def verify(paths: Sequence[Path]) -> Verification:
    findings = Findings()
    for path in paths:
        if not path.exists():
            raise InputError(f"{shown(path)}: not found. Give a run, an export or a card.")
        if not (found := dict(_results_in(path))):
            raise InputError(
                f"{shown(path)}: is no run folder, export or card. For another tool's log, "
                "`worktrial report` sets its headline against its rows."
            )
        for place, verify_one in found.items():
            try:
                verify_one(place, findings)
            except InputError as error:
                findings.fail(place, str(error))
    return findings.result()


def _results_in(path: Path) -> Iterator[tuple[Path, _Verify]]:
    if not path.is_dir():
        yield from _result_at(path)
    for folder, inside, names in os.walk(path):
        inside[:] = sorted(name for name in inside if not name.startswith("."))
        if is_run_folder(Path(folder)):
            inside.clear()  # Agents wrote what lies there.
            yield Path(folder), verify_run
            continue
        for name in sorted(name for name in names if name.endswith((".json", ".jsonl"))):
            yield from _result_at(Path(folder, name))


def _result_at(file: Path) -> Iterator[tuple[Path, _Verify]]:
    if card := card_file(file):
        yield card, verify_card
        return
    for exporter in (kind() for kind in registry.load_all("exporter").values()):
        if record := exporter.record_at(file):
            yield record, exporter.verify
