"""The files that the gate writes: Markdown for a pull request, JUnit XML, and a baseline."""

import contextlib
import re
from dataclasses import replace
from pathlib import Path

import polars as pl

from worktrial.core.errors import InputError, first_few
from worktrial.core.text import printable, shown
from worktrial.core.units import plural
from worktrial.reports.document import Document
from worktrial.reports.gate.junit import junit_of
from worktrial.reports.gate.layout import MAX_TASKS, gate_document, where, worst_first
from worktrial.reports.gate.options import GateOptions
from worktrial.reports.gate.report import GateReport
from worktrial.reports.gate.sides import trials_of
from worktrial.reports.markdown import markdown_of
from worktrial.results.baseline import baseline_text, read_baseline
from worktrial.results.columns import AWAITS_PEOPLE
from worktrial.results.outputs import GATE_MARK, check_output, write_output
from worktrial.results.sources import Loaded

MAX_MARKDOWN = 60_000  # Characters. GitHub takes 65,536 in a comment.


class NotSaved(InputError):
    """What was to be saved as a baseline is not fit to be one."""


def check_gate_files(options: GateOptions) -> None:
    """Call it before slow work, so that a slip in a name costs nothing."""
    given = options.markdown, options.junit, options.save_baseline
    paths = [path for path in given if path]
    if len({path.resolve() for path in paths}) < len(paths):
        raise InputError("--markdown, --junit and --save-baseline each need a file of their own.")
    for path, kind in zip(given, ("gate.md", "gate.xml", "baseline"), strict=True):
        if path is None:
            continue
        check_output(path, kind)
        if blocking := next((folder for folder in path.parents if folder.is_file()), None):
            raise InputError(f"{shown(path)}: {shown(blocking)} is a file, and not a folder.")


def write_gate_files(
    current: Loaded, report: GateReport | None, options: GateOptions
) -> str | None:
    """Writes the Markdown, JUnit XML and baseline that are asked for.

    Returns what to tell the user of the baseline. Raises `NotSaved` if trials are missing from it.
    """
    check_gate_files(options)
    if report and options.markdown:
        write_output(options.markdown, gate_markdown(report).encode(), "gate.md")
    if report and options.junit:
        write_output(options.junit, junit_of(report), "gate.xml")
    if options.save_baseline is None:
        return None
    if report and not report.passed:
        return (
            f"{shown(options.save_baseline)} was not saved, as the gate is not passed. To accept "
            "these results all the same, save them without --baseline."
        )
    return save_baseline(current, options.save_baseline)


def save_baseline(loaded: Loaded, path: Path) -> str:
    trials = trials_of(loaded, "source")
    if missing := trials["score"].null_count():
        mend = "repeat the `worktrial run` command, or give a table's empty scores their meaning "
        mend += "with --empty zero"
        if trials.filter(AWAITS_PEOPLE).height == missing:
            mend = "they wait for people's labels, from `worktrial label RUN`"
        raise NotSaved(
            f"{shown(path)} was not saved, as {missing:,} of {plural(trials.height, 'trial')} have "
            f"no score, which would weaken every later gate. Get those first: {mend}."
        )
    stops = trials.group_by("system").agg(crashed=pl.col("stop").eq_missing("crashed").all())
    if broken := sorted(stops.filter("crashed")["system"]):
        raise NotSaved(
            f"{shown(path)} was not saved, as every trial of {first_few(broken)} crashed, so "
            "nothing could be worse. `worktrial show` says why."
        )
    dropped = _systems_in(path) - set(trials["system"])
    write_output(path, baseline_text(trials).encode(), "baseline")
    tasks = trials.select("benchmark", "task").n_unique()
    saved = f"Saved {shown(path)}: {plural(trials.height, 'trial')} of {plural(tasks, 'task')}."
    lost = f" It no longer has {first_few(sorted(dropped))}, which will not be gated."
    return saved + lost * bool(dropped)


def _systems_in(path: Path) -> set[str]:
    with contextlib.suppress(InputError):  # A damaged one is replaced all the same.
        return set(read_baseline(path)["system"])
    return set()


def gate_markdown(report: GateReport) -> str:
    """The verdict comes first. The mark lets a job find its earlier comment, to replace it."""
    document = gate_document(report, commands=False)
    blocks = [
        f"{GATE_MARK}\n## worktrial gate: {report.outcome}\n",
        markdown_of(Document([], document.summary)),
        markdown_of(replace(document, summary="")),
    ]
    text, commands = "\n".join(blocks), _commands(report)
    if len(text) > MAX_MARKDOWN:
        return text[: text.rindex("\n", 0, MAX_MARKDOWN - 100)] + "\n\nThe rest is cut.\n"
    return text + commands if len(text) + len(commands) <= MAX_MARKDOWN else text


def _commands(report: GateReport) -> str:
    """In a block of code, where they can be copied and nothing is markup."""
    lines = []
    regressions = [task for system in worst_first(report) for task in system.regressions]
    for task in regressions[:MAX_TASKS]:
        links = (("now", task.trial), ("baseline", task.baseline_trial))
        own = [("" if t.command else "# ") + f"{where(t)}  # {n}" for n, t in links if where(t)]
        lines += [f"# {task.task[:200]}", *own] if own else []
    if not lines:
        return ""
    code = "\n".join(printable(line).replace("\n", "\\n") for line in lines)
    fence = "`" * max([3, *(len(ticks) + 1 for ticks in re.findall("`+", code))])
    return f"\n### To see the trials\n\n{fence}sh\n{code}\n{fence}\n"
