"""`report --html`: one file that fetches nothing and runs nothing, to be sent round."""

import base64
import html
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice, zip_longest
from pathlib import Path

from worktrial.core.errors import InputError
from worktrial.core.records import now
from worktrial.core.reference import FindReference, Reference
from worktrial.core.text import shown
from worktrial.core.tree import Entry
from worktrial.core.units import MB
from worktrial.files.diffs import ChangedFile
from worktrial.reports.leaderboard import Leaderboard
from worktrial.reports.tally import MAX_SYSTEMS
from worktrial.results.about import About
from worktrial.results.outputs import check_output
from worktrial.results.publishing import Publication, renamed
from worktrial.results.sources import Loaded
from worktrial.viewer.analyses import Finding, finding_of, installed
from worktrial.viewer.board import groups_of, leaderboard_page
from worktrial.viewer.catalog import USUAL_FACETS, Catalog, TrialRow
from worktrial.viewer.compare import compare_page
from worktrial.viewer.deliverables import Shown, entries_of, side_by_side
from worktrial.viewer.files import file_within, first_bytes, picture_type
from worktrial.viewer.grid import grid_page
from worktrial.viewer.listing import matching_trials
from worktrial.viewer.losses import losses_of
from worktrial.viewer.rendering import STATIC, render
from worktrial.viewer.trial_details import TrialDetails

MAX_TRIALS, MAX_STEPS, MAX_FILES, MAX_TASKS = 30, 30, 4, 100
_MAX_ROWS = 50
_PICTURE_BYTES = 6 * MB  # In all, so that the file can still be mailed.
_GROUPINGS = (*USUAL_FACETS, "benchmark")
_STYLES = ("theme.css", "results.css", "trial.css", "files.css")
_TEXT = re.compile(r"<style>.*?</style>|(?<=>)([^<]+)", re.DOTALL)


class Redactor:
    """Keeps keys, this machine's folders and copies of references out of the report."""

    def __init__(self, publication: Publication, paths: Sequence[Path]) -> None:
        self.publication = publication
        plans = publication.loaded.plans
        projects = [Path.cwd(), *(Path(plan.base) for plan in plans)]
        projects += [path.parent for path in paths]
        folders = {Path.home(): "~/"} | dict.fromkeys(projects, "")
        # A short one, such as /tmp, tells nothing, and the sandbox has its own.
        self._folders = {
            f"{folder}/": folders[folder]
            for folder in sorted(folders, key=lambda folder: -len(folder.parts))
            if folder.is_absolute() and len(folder.parts) > 2
        }
        listed = (files for p in plans if p.recipe for files in p.recipe.task_files.values())
        self._references = {
            digest for files in listed for name, digest in files.items() if "reference/" in name
        }

    def is_a_reference(self, folder: Path | None, name: str) -> bool:
        return Entry(name, file_within(folder, name), False).sha256 in self._references

    def without_split_keys(self, file: Shown) -> Shown:
        """In a diff or a marked text, each line is a text apart, where `page` misses a long key."""
        panes = [pane for pane in (file.left, *file.right) if pane]
        previews = [pane.preview for pane in panes if pane.preview]
        for changed in (one for each in previews if each.diff for one in each.diff.files):
            self._drop_keys_of_many_lines(changed)
        if all(self.publication.clean(each.text) == each.text for each in previews):
            return file
        left = file.left and replace(file.left, grids=())
        return Shown(file.name, left, [replace(pane, grids=()) for pane in file.right], ())

    def _drop_keys_of_many_lines(self, file: ChangedFile) -> None:
        text = "\n".join(line.text for line in file.lines)
        if self.publication.clean(text).count("\n") != text.count("\n"):
            file.lines, file.lines_left_out = [], file.lines_left_out + len(file.lines)

    def page(self, page: str) -> str:
        """The last pass, over all its text, wherever that came from."""
        return _TEXT.sub(lambda found: self._text(found[1]) if found[1] else found[0], page)

    def _text(self, escaped: str) -> str:
        text = before = html.unescape(escaped)
        for folder, short in self._folders.items():
            text = text.replace(folder, short)
        text = self.publication.clean(text)
        return escaped if text == before else html.escape(text)


@dataclass(frozen=True)
class TrialSection:
    details: TrialDetails
    files: list[Shown]
    more_files: int
    reference: Reference


class _PictureBudget:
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
    title: str | None = None,
    about: About | None = None,
) -> str:
    """Without `find_reference` it leaves out references, and what would give them away."""
    catalog, about = Catalog(loaded, paths, board=board), about or About()
    redactor = Redactor(Publication(loaded, keys=keep_keys), paths)
    with_references = find_reference is not None
    findings = _findings(catalog, with_references)
    cited = [row for each in findings.values() if isinstance(each, Finding) for row in each.rows]
    told = _trials_to_show(catalog, with_references, cited) if catalog.has_trials else []
    anchors = {trial.row: f"#trial-{trial.key}" for trial in told}
    facets = catalog.facets
    groupings = [name for name in _GROUPINGS if name in facets and facets[name].n_unique() > 1]
    page = render(
        "report.html",
        **leaderboard_page(catalog, {}, systems=MAX_SYSTEMS),
        catalog=catalog,
        query={},
        in_report=True,
        made=now(),
        title=title or about.name or catalog.name,
        about=about,
        about_facts=_facts_in(about),
        style="\n".join((STATIC / name).read_text("utf-8") for name in _STYLES),
        groupings={name: groups_of(catalog, name) for name in filter(None, (board.by, *groupings))},
        grid=catalog.has_trials and grid_page(catalog, {"sort": "disputed"}, tasks=MAX_TASKS),
        comparison=compare_page(catalog, {}),
        findings=findings,
        analyses=installed(),
        stories=[_section(catalog, trial, find_reference, redactor) for trial in told],
        anchors=anchors,
        anchor_of=lambda cell: anchors.get(cell.row),
        with_references=with_references,
        max_steps=MAX_STEPS,
        picture_budget=_PictureBudget(),
    )
    return redactor.page(page)


def _facts_in(about: About) -> dict[str, str]:
    told = about.model_dump(exclude_defaults=True, exclude={"version", "name"})
    choices = ("relationship", "deployment_type", "model_availability")
    return {
        name.replace("_", " ").capitalize(): text.replace("_", " ") if name in choices else text
        for name, text in told.items()
    }


def _findings(catalog: Catalog, with_references: bool) -> dict[str, Finding | str]:
    """Or why there is none."""
    found: dict[str, Finding | str] = {}
    loaded = catalog.loaded
    for name, analysis in installed().items():
        if analysis.in_report is False or analysis.needs(loaded):
            continue
        try:
            if analysis.in_report is True or analysis.in_report(loaded):
                discreet = {} if with_references else analysis.without_references
                result = analysis.run(loaded, {**analysis.page_options(loaded), **discreet})
                found[name] = finding_of(analysis, result)
        except InputError as error:
            found[name] = str(error)
    return found


def _trials_to_show(catalog: Catalog, with_passes: bool, cited: list[int]) -> list[TrialRow]:
    """The `cited` and failures first, and each system in turn. A pass shows the answer."""
    wanted = ["partial", "failed", "missing", *["passed"] * with_passes]
    trials = matching_trials(catalog, {})
    trials = trials.filter(
        trials["outcome"].is_in(wanted), trials["row"] < len(catalog.loaded.evidence)
    )
    later = ~trials["row"].is_in(cited)
    trials = trials.sort(later, trials["outcome"] == "passed", "repeat", "outcome", "row")
    queues = defaultdict(list)
    for trial in catalog.trials(trials.group_by("system").head(MAX_TRIALS)["row"].to_numpy()):
        if with_passes or not _sees_solution(catalog, trial):
            queues[trial.system].append(trial)
    turns = zip_longest(*(queues[system] for system in catalog.systems))
    in_turn = sorted(
        filter(None, chain(*turns)), key=lambda t: (t.row not in cited, t.outcome == "passed")
    )
    return sorted(in_turn[:MAX_TRIALS], key=lambda t: (t.task_name, t.system, t.repeat or 0))


def _sees_solution(catalog: Catalog, trial: TrialRow) -> bool:
    if (stored := catalog.stored(trial.row)) is None:
        return catalog.label(trial.row, "harness") == "oracle" or trial.system == "oracle"
    return any(s.sees_solution and s.name == stored.record.system for s in stored.plan.systems)


def _section(
    catalog: Catalog, trial: TrialRow, find_reference: FindReference | None, redactor: Redactor
) -> TrialSection:
    details = TrialDetails(catalog, trial)
    # Before anything is shortened, which could cut a key so that it is no longer known for one.
    details.detail = redactor.publication.without_keys(details.detail)
    if find_reference is None:
        details.detail = replace(details.detail, checks=list(map(renamed, details.detail.checks)))
    folder, reference = details.detail.deliverables, details.reference(find_reference)
    losses = losses_of(details) if find_reference else []  # Marks quote the reference.
    entries = entries_of(folder, reference, details.converses, losses)[0]
    fit = (e.name for e in entries if find_reference or not redactor.is_a_reference(folder, e.name))
    files = [side_by_side(folder, n, reference, losses, _MAX_ROWS) for n in islice(fit, MAX_FILES)]
    safe = list(map(redactor.without_split_keys, files))
    return TrialSection(details, safe, len(entries) - len(files), reference)
