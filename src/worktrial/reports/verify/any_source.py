"""Verifies whatever it is given: runs, exports and cards, or a folder that holds some."""

import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np

from worktrial.core import registry
from worktrial.core.errors import InputError
from worktrial.core.places import is_run_folder, own_version
from worktrial.core.text import shown
from worktrial.reports.card.card import LAYOUT, Card, card_file, read_card
from worktrial.reports.card.entries import Entry
from worktrial.reports.card.pages import as_html, as_markdown
from worktrial.reports.leaderboard import report_of
from worktrial.reports.reruns import frame_of_lock
from worktrial.reports.standings import Standing
from worktrial.reports.verify.findings import Findings, Verification
from worktrial.reports.verify.runs import verify_run

_Verify = Callable[[Path, Findings], None]
_OF_AN_ENTRY = ("trials", "missing", "score", "score_interval")
_OF_A_STANDING = (*_OF_AN_ENTRY, "tasks_graded", "pass_rate", "pass_rate_interval", "rank_interval")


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


def verify_card(file: Path, findings: Findings) -> None:
    card = read_card(file)
    for suffix, page_of in ((".md", as_markdown), (".html", as_html)):
        if not (page := file.with_suffix(suffix)).is_file():
            continue
        if (card.worktrial, card.layout) != (own_version(), LAYOUT):
            findings.cannot_check(page, "another release of worktrial laid it out, in its own way.")
        else:
            same = page.read_text("utf-8", "replace") == page_of(card)
            findings.check("pages", same, page, f"it is not what {file.name} gives.")
    if len(card.locks) == 1 and all(entry.tool == "worktrial" for entry in card.results):
        _verify_figures(card, file, findings)
        findings.cannot_check(file, "its costs and its words rest on the run. Verify that too.")
    else:
        findings.cannot_check(file, "only the card of one of worktrial's own runs has its rows.")


def _verify_figures(card: Card, file: Path, findings: Findings) -> None:
    rows = frame_of_lock(card.locks[0].trials)
    due = {each.system: each for each in report_of(rows).systems} if rows.height else {}
    shown = {each.system for each in card.report.systems if each.trials}
    findings.check("headlines", shown == set(due), file, "its systems are not those of its lock.")
    figures: list[Standing | Entry] = [*card.report.systems]
    figures += [entry for entry in card.results if entry.benchmark is None]
    for stated in (each for each in figures if each.system in due):
        names = _OF_AN_ENTRY if isinstance(stated, Entry) else _OF_A_STANDING
        wrong = [n for n in names if not _same(getattr(stated, n), getattr(due[stated.system], n))]
        problem = f"{stated.system}: {', '.join(wrong)} is not what the trials in its lock give."
        findings.check("headlines", not wrong, file, problem)


def _same(a: float | tuple[float, float] | None, b: float | tuple[float, float] | None) -> bool:
    return a is b if a is None or b is None else bool(np.allclose(a, b))
