"""What `label` does without a browser: a sheet goes out or comes back, and progress is told."""

import shlex
import sys
from pathlib import Path

from worktrial.core.errors import InputError, first_few
from worktrial.core.records import Record
from worktrial.core.reference import FindReference
from worktrial.core.text import shown
from worktrial.core.units import plural
from worktrial.reports.document import Document, Table
from worktrial.store.labels import add_labels
from worktrial.store.run import RunFolder
from worktrial.viewer.label_sheet import export_sheet, read_sheet
from worktrial.viewer.labelling import labellers_of, name_among, sample_of
from worktrial.viewer.site import Site
from worktrial.viewer.source import Source


class Labeller(Record):
    name: str
    trials: int  # Of the sample, on which they have answered every criterion.
    verdicts: int


class Labelling(Record):
    run: str
    sample: int  # Trials.
    criteria: int
    labelled: int  # Trials on which someone has answered every criterion.
    gaps: list[int]  # The places in the sample, from 1, of those skipped before the last labelled.
    labellers: list[Labeller]
    judged: bool  # A judge graded some of the sample.
    exported: int | None  # Rows.
    imported: int | None  # Verdicts that were new.
    notices: list[str]


def site_of(run: Path, sample: int | None, find: FindReference) -> Site:
    return Site(Source([RunFolder.open(run).path]), find, sample=sample, blind=True)


def label(
    site: Site, name: str = "", out: Path | None = None, back: Path | None = None
) -> Labelling:
    if out and back:
        raise InputError("--export and --import: give only one of them.")
    catalog, exported, imported = site.source.catalog, None, None
    run, notices = shown(catalog.paths[0]), list(catalog.loaded.notices)
    if not (items := sample_of(catalog, site.sample)):
        raise InputError(
            f"{run}: has nothing to label. No trial was graded by a `judge` check, or waits for a "
            "`human` one. A missing trial cannot be labelled until it is graded."
        )
    if out:
        name = name_among(name, labellers_of(items))
        exported = export_sheet(catalog, items, out, name, site.find_reference)
    if back:  # Its sample may have been larger.
        labels, told = read_sheet(sample_of(catalog, sys.maxsize), back, name.strip())
        add_labels(items[0].trial.run, labels)
        imported, notices = len(labels), notices + told
    people = [
        Labeller(
            name=person,
            trials=sum(item.is_done_by(person) for item in items),
            verdicts=sum(v is not None for item in items for v in item.verdicts(person).values()),
        )
        for person in labellers_of(items)
    ]
    done = {n for n, item in enumerate(items, 1) if any(map(item.is_done_by, item.answers))}
    return Labelling(
        run=run,
        sample=len(items),
        criteria=sum(len(item.questions) for item in items),
        labelled=len(done),
        gaps=[n for n in range(1, max(done, default=0)) if n not in done],
        labellers=people,
        judged=not all(check.deterministic for item in items for check in item.checks),
        exported=exported,
        imported=imported,
        notices=notices,
    )


def labelling_document(found: Labelling) -> Document:
    run = shlex.quote(found.run)
    columns = ["Labeller", f">Trials (of {found.sample:,})", f">Verdicts (of {found.criteria:,})"]
    parts = [
        found.exported is not None
        and f"Wrote {plural(found.exported, 'row')}, and their files in a folder beside the sheet. "
        f"Once it is filled: worktrial label {run} --import FILE",
        found.imported is not None and f"Added {plural(found.imported, 'verdict')}.",
        Table(columns, ([each.name, each.trials, each.verdicts] for each in found.labellers)),
    ]
    gaps = f"Skipped so far: trial {first_few(list(map(str, found.gaps)), 20)}. Fill these first."
    summary = f"Labelled: {found.labelled:,} of the sample's {plural(found.sample, 'trial')}."
    if found.labelled:
        summary += f" Next: worktrial {'analyze judge' if found.judged else 'report'} {run}"
    warnings = found.notices + [gaps] * bool(found.gaps)
    return Document([part or None for part in parts], summary, warnings)
