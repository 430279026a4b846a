"""`report --html`: one file that fetches nothing and runs nothing, to be sent round."""

import base64
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, islice, zip_longest
from pathlib import Path

from worktrial.core.errors import InputError
from worktrial.core.records import now
from worktrial.core.reference import FindReference, Reference
from worktrial.core.text import shown
from worktrial.core.units import MB
from worktrial.reports.leaderboard import Leaderboard
from worktrial.reports.tally import MAX_SYSTEMS
from worktrial.results.outputs import check_output
from worktrial.results.publishing import Publication
from worktrial.results.sources import Loaded
from worktrial.viewer.analyses import Finding, finding_of, installed
from worktrial.viewer.board import groups_of, leaderboard_page
from worktrial.viewer.catalog import Catalog, TrialRow
from worktrial.viewer.deliverables import Shown, entries_of, side_by_side
from worktrial.viewer.facets import USUAL, facets_of
from worktrial.viewer.files import first_bytes, picture_type
from worktrial.viewer.grid import grid_page
from worktrial.viewer.listing import compare_page, matching_trials
from worktrial.viewer.redaction import Redactor
from worktrial.viewer.rendering import STATIC, render
from worktrial.viewer.trial_details import TrialDetails

MAX_TRIALS, MAX_STEPS, MAX_FILES, MAX_TASKS = 30, 30, 4, 100
_PICTURE_BYTES = 6 * MB  # In all, so that the file can still be mailed.
_GROUPINGS = (*USUAL, "benchmark")
_STYLES = ("theme.css", "results.css", "trial.css")


@dataclass(frozen=True)
class Story:
    details: TrialDetails
    files: list[Shown]
    more_files: int
    reference: Reference


class _Album:
    """Puts pictures into the file, while there is room."""

    def __init__(self) -> None:
        self._room = _PICTURE_BYTES

    def fits(self, url: str) -> str | None:
        if len(url) > self._room:
            return None
        self._room -= len(url)
        return url

    def of_file(self, path: Path | None) -> str | None:
        if path is None or path.stat().st_size > self._room:
            return None
        data = first_bytes(path, self._room)
        return self.fits(f"data:{picture_type(data)};base64,{base64.b64encode(data).decode()}")


def check_report_path(path: Path) -> None:
    """Call it before slow work, so that a slip in the name costs nothing."""
    if path.suffix.lower() not in (".html", ".htm") or path.is_dir():
        raise InputError(f"--html {shown(path)}: give a file's name that ends in .html.")
    if not path.parent.is_dir():
        raise InputError(f"--html {shown(path)}: there is no folder {shown(path.parent)}.")
    check_output(path)


def report_html(
    loaded: Loaded,
    paths: Sequence[Path],
    board: Leaderboard,
    find_reference: FindReference | None = None,
    *,
    keep_keys: bool = False,
) -> str:
    """Without `find_reference` it leaves out references, and what would give them away."""
    catalog = Catalog(loaded, paths, board=board)
    redactor = Redactor(Publication(loaded, keys=keep_keys), paths)
    told = _told(catalog, with_passes=find_reference is not None) if catalog.has_trials else []
    facets = facets_of(catalog)
    groupings = [name for name in _GROUPINGS if name in facets and facets[name].n_unique() > 1]
    page = render(
        "report.html",
        **leaderboard_page(catalog, {}, systems=MAX_SYSTEMS),
        catalog=catalog,
        query={},
        in_report=True,
        made=now(),
        style="\n".join((STATIC / name).read_text() for name in _STYLES),
        groupings={name: groups_of(catalog, name) for name in filter(None, (board.by, *groupings))},
        grid=catalog.has_trials and grid_page(catalog, {"sort": "disputed"}, tasks=MAX_TASKS),
        comparison=compare_page(catalog, {}),
        findings=_findings(catalog),
        analyses=installed(),
        stories=[_story(catalog, trial, find_reference, redactor) for trial in told],
        anchors={trial.row for trial in told},
        with_references=find_reference is not None,
        max_steps=MAX_STEPS,
        album=_Album(),
    )
    return redactor.page(page)


def _findings(catalog: Catalog) -> dict[str, Finding | str]:
    """Or why there is none."""
    found: dict[str, Finding | str] = {}
    loaded = catalog.loaded
    for name, analysis in installed().items():
        if analysis.in_report is False or analysis.needs(loaded):
            continue
        try:
            if analysis.in_report is True or analysis.in_report(loaded):
                result = analysis.run(loaded, analysis.page_options(loaded))
                found[name] = finding_of(analysis, result)
        except InputError as error:
            found[name] = str(error)
    return found


def _told(catalog: Catalog, with_passes: bool) -> list[TrialRow]:
    """Failures first, first repeats first, and each system in turn. A pass shows the answer."""
    wanted = ["partial", "failed", "missing", *["passed"] * with_passes]
    trials = matching_trials(catalog, {})
    trials = trials.filter(
        trials["outcome"].is_in(wanted), trials["row"] < len(catalog.loaded.evidence)
    )
    trials = trials.sort(trials["outcome"] == "passed", "repeat", "outcome", "row")
    queues = defaultdict(list)
    for trial in catalog.trials(trials.group_by("system").head(MAX_TRIALS)["row"].to_numpy()):
        if with_passes or not _sees_solution(catalog, trial):
            queues[trial.system].append(trial)
    turns = zip_longest(*(queues[system] for system in catalog.systems))
    in_turn = sorted(filter(None, chain(*turns)), key=lambda trial: trial.outcome == "passed")
    return sorted(in_turn[:MAX_TRIALS], key=lambda t: (t.task_name, t.system, t.repeat or 0))


def _sees_solution(catalog: Catalog, trial: TrialRow) -> bool:
    if (stored := catalog.stored(trial.row)) is None:
        return catalog.label(trial.row, "harness") == "oracle" or trial.system == "oracle"
    return any(s.sees_solution and s.name == stored.record.system for s in stored.plan.systems)


def _story(
    catalog: Catalog, trial: TrialRow, find_reference: FindReference | None, redactor: Redactor
) -> Story:
    details = TrialDetails(catalog, trial)
    # Before anything is shortened, which could cut a key so that it is no longer known for one.
    details.detail = redactor.publication.without_keys(details.detail)
    folder, reference = details.detail.deliverables, details.reference(find_reference)
    names = [entry.name for entry in entries_of(folder, reference)[0]]
    fit = (name for name in names if find_reference or not redactor.is_a_reference(folder, name))
    files = [side_by_side(folder, n, reference.files.get(n)) for n in islice(fit, MAX_FILES)]
    return Story(details, files, len(names) - len(files), reference)
