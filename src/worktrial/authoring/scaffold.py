"""`task new`: writes a task's folder, around a good deliverable if there is one."""

import shutil
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from math import ceil
from pathlib import Path

import yaml

from worktrial.authoring.briefing import UNWRITTEN, Searchable, given_files
from worktrial.authoring.proposals import Proposal, proposals_for, with_labels
from worktrial.authoring.shortcuts import distractors_of, passing_listing
from worktrial.core import registry
from worktrial.core.errors import InputError, SettingError
from worktrial.core.places import BUNDLED, scratch_folder
from worktrial.core.task import Check, Grading, Hidden, Submission
from worktrial.core.text import shown
from worktrial.core.tree import Entry, Tree
from worktrial.files.errors import as_input_error
from worktrial.grading.document import DocumentSettings
from worktrial.grading.phrases import lacking
from worktrial.tasks.task_file import FORMAT_VERSION

_MAX_EXCLUDES = 5
_EXAMPLE = {
    "input/orders.csv": "order,customer,amount\n1,Acme,120.50\n2,Birch,75.00\n3,Acme,30.25\n",
    "reference/totals.csv": "customer,total\nAcme,150.75\nBirch,75.00\n",
    "solution/solve.sh": """\
echo customer,total > output/totals.csv
awk -F, 'NR > 1 { t[$2] += $3 } END { for (c in t) printf "%s,%.2f\\n", c, t[c] }' \\
    input/orders.csv >> output/totals.csv
""",
}
_EXAMPLE_WORK = "Add up each customer's orders in input/orders.csv."
COPYING = """\
# This only hands in the known good files. A solution that works from input/ proves more:
# that the task can be done from what the agent is given.
cp -R solution/deliverables/. output/
"""


@dataclass(frozen=True)
class Materials:
    input: Path | None = None
    deliverables: Sequence[Path] = ()
    instruction: str | None = None
    app: bool = False


async def new_task(folder: Path, materials: Materials) -> list[Proposal]:
    """The folder appears whole, or not at all."""
    _refuse_unusable(folder, materials)
    folder.parent.mkdir(parents=True, exist_ok=True)
    with scratch_folder(folder.parent) as scratch:
        (draft := scratch / "task").mkdir()
        if materials.app:
            proposals = _write_app_task(draft, folder.name)
            draft.rename(folder)
            return proposals
        if materials.input or materials.deliverables:
            _copy_in(draft, materials)
            work, deliverables = materials.instruction or f"{UNWRITTEN}.", materials.deliverables
        else:
            write_files(draft, _EXAMPLE)
            work, deliverables = _EXAMPLE_WORK, [draft / "reference/totals.csv"]
        proposals = []
        inputs = list(given_files(Tree.scan(draft / "input")))
        told = Searchable.of("", work.encode())
        for path in deliverables:
            with as_input_error(path):
                found = proposals_for(path, path.name)
            if not found:
                raise InputError(f"{shown(path)}: has no table and no figures to check.")
            proposals += [await adjusted(one, draft, path, [told, *inputs]) for one in found]
        canary = new_canary()
        files = {"task.yaml": _task_file(folder.name, canary, proposals)}
        write_files(draft, files | {"instruction.md": instruction_for(work, canary, proposals)})
        draft.rename(folder)
    return proposals


def _write_app_task(draft: Path, name: str) -> list[Proposal]:
    example = Tree.scan(BUNDLED / "app_task").files()
    files = {entry.path: entry.source.read_text("utf-8") for entry in example}
    checks = yaml.safe_load(files["task.yaml"])["checks"]
    write_files(draft, files | {"task.yaml": _heading(name, new_canary()) + files["task.yaml"]})
    return [Proposal(check, "") for check in checks]


def new_canary() -> str:
    return f"worktrial-canary-{uuid.uuid4()}"


def _refuse_unusable(folder: Path, materials: Materials) -> None:
    if materials.app and (materials.input or materials.deliverables or materials.instruction):
        raise InputError("--app: writes an example to edit, so give it no other files or text.")
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{shown(folder)}: is there already. Choose a new folder.")
    if (materials.input or materials.instruction) and not materials.deliverables:
        raise InputError("--deliverable: give a good result too, from which to propose checks.")
    given = [("--input", materials.input), *(("--deliverable", p) for p in materials.deliverables)]
    for flag, path in given:
        if path and not path.exists():
            raise InputError(f"{flag}: there is no {shown(path)}.")
        if path and folder.resolve().is_relative_to(path.resolve()):
            raise InputError(f"{flag}: {shown(folder)} would be inside it. Put the task elsewhere.")
    if len({path.name for path in materials.deliverables}) < len(materials.deliverables):
        raise InputError("--deliverable: two have the same name. Rename one.")


def _copy_in(draft: Path, materials: Materials) -> None:
    (draft / "input").mkdir()
    good = [path.resolve() for path in materials.deliverables]
    if materials.input:
        # A deliverable that lies among the input stays out of it.
        _copy(materials.input, draft / "input", leave_out=good)
    for path in materials.deliverables:
        for place in (draft / "reference", draft / "solution/deliverables"):
            _copy(path, place / path.name if path.is_dir() else place)
    write_files(draft, {"solution/solve.sh": COPYING})


def _copy(source: Path, folder: Path, leave_out: Sequence[Path] = ()) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    entries = Tree.scan(source).entries if source.is_dir() else [Entry(source.name, source, False)]
    for entry in entries:
        if any(entry.source.resolve().is_relative_to(path) for path in leave_out):
            continue
        if entry.is_folder:
            (folder / entry.path).mkdir()
        else:
            shutil.copy(entry.source, folder / entry.path)


async def adjusted(
    proposal: Proposal, draft: Path, deliverable: Path, given: Sequence[Searchable]
) -> Proposal:
    """To what the agent is `given`: the instruction first, and then each input."""
    stated = with_labels(proposal, "\n".join(one.text for one in given[1:]))
    return await _with_floor(await _with_excludes(stated, given, deliverable), draft, deliverable)


async def _with_excludes(proposal: Proposal, given: Sequence[Searchable], good: Path) -> Proposal:
    """Where every fact is in the input, a document that lists or pastes it all must not pass."""
    if proposal.check["type"] != "document":
        return proposal
    search = DocumentSettings(**proposal.check)
    if not await passing_listing([search], given, Tree(Path())):
        return proposal
    text = Searchable.read("", Entry(good.name, good, False, good.stat().st_size)).text
    lines = [line.strip() for one in given[1:] for line in one.text.splitlines()[:20]]
    for candidates in (
        distractors_of(search.contains, given),
        [s for s in lines if 15 < len(s) < 200],
    ):
        if unsaid := [one for one in candidates if lacking(text, [one], True)][:_MAX_EXCLUDES]:
            return Proposal(
                proposal.check | {"excludes": unsaid},
                f"{proposal.demand}. Name only what the work picks out, and copy nothing else in",
                f"{proposal.advice} Exclude only what no good answer would say.",
            )
    return proposal


async def _with_floor(proposal: Proposal, draft: Path, deliverable: Path) -> Proposal:
    """Where the work is to correct a file, handing that file back must earn nothing."""
    check_class, output = registry.load("check", proposal.check["type"]), proposal.check["output"]
    settings = check_class.settings_model(**proposal.check)
    try:
        check: Check = check_class(settings, Hidden(Tree.scan(draft / "reference"), Tree(draft)))
    except (SettingError, InputError) as error:
        why = str(error).removeprefix(f"{shown(draft / 'reference' / output)}: ")
        raise InputError(f"{shown(deliverable)}: {why}") from None
    free = 0.0
    for entry in [] if settings.asks_judge else Tree.scan(draft / "input").files()[:200]:
        if Path(entry.path).suffix.lower() == deliverable.suffix.lower():
            handed_back = Submission(Tree(draft, (replace(entry, path=output),)))
            grading = Grading(None, handed_back, None, None, draft)  # type: ignore[arg-type]
            free = max(free, (await check.judge(grading)).score)
    if free == 1:
        advice = "The input has this already, so it earns nothing, and must only be kept."
        return replace(proposal, check=proposal.check | {"weight": 0, "gate": True}, advice=advice)
    floor = {"floor": min(ceil(free * 10_000) / 10_000, 0.9999)} if free else {}
    return replace(proposal, check=proposal.check | floor)


def as_yaml(value: object, inline: bool | None) -> str:
    text: str = yaml.safe_dump(
        value, default_flow_style=inline, sort_keys=False, allow_unicode=True, width=96
    )
    return text


def _heading(name: str, canary: str) -> str:
    title = name.replace("-", " ").replace("_", " ").capitalize()
    return as_yaml({"version": FORMAT_VERSION, "title": title, "canary": canary}, False)


def _task_file(name: str, canary: str, proposals: Sequence[Proposal]) -> str:
    lines = [
        _heading(name, canary),
        "# human_minutes: 45  # How long it takes a person, for `analyze value` and `horizon`.\n",
        "limits: {time: 30m}\n",
    ]
    return "".join(lines) + checks_in_yaml(proposals)


def checks_in_yaml(proposals: Sequence[Proposal]) -> str:
    lines = ["checks:\n"]
    for proposal in proposals:
        lines += [f"  # {proposal.advice}\n"] if proposal.advice else []
        lines += [f"  {line}" for line in as_yaml([proposal.check], None).splitlines(keepends=True)]
    return "".join(lines)


def instruction_for(work: str, canary: str, proposals: Sequence[Proposal]) -> str:
    demands = [f"- `output/{one.check['output']}`: {one.demand}." for one in proposals]
    parts = [f"<!-- {canary} -->", work.strip(), "Your files are in `input/`. Hand in:"]
    return "\n\n".join([*parts, "\n".join(demands)]) + "\n"


def write_files(folder: Path, files: Mapping[str, str | bytes]) -> None:
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
