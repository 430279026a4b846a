"""Drives `reproduce`, and prints what it found."""

import asyncio
from pathlib import Path

from worktrial.cli.running import attend
from worktrial.cli.sharing import print_differences
from worktrial.cli.statuses import MISSING
from worktrial.cli.terminal import print_result, print_table, say
from worktrial.core.text import shown
from worktrial.core.units import plural
from worktrial.reports.document import Table
from worktrial.reports.figures import format_score
from worktrial.runner.reproduce import Rerun
from worktrial.runner.rerunning import Reproduction, Rerunning


def reproduce(rerun: Rerun, *, dry_run: bool, as_json: bool) -> int:
    """Returns the exit status."""
    again = Rerunning.of(rerun)
    if dry_run:
        found = asyncio.run(again.preview(lambda told: say(told, stderr=True)))
    else:
        found = attend(again.run, [] if rerun.out else ["--out", str(again.experiment.out)])
    if found.halted:
        say(f"Stopped early: {found.halted}", "yellow", stderr=True)
    print_result(found, as_json, print_reproduction)
    return MISSING if found.has_missing else 0


def print_reproduction(found: Reproduction) -> None:
    if found.differences:
        print_differences(found.differences, "Then", "Now")
    else:
        say("Nothing in the lock differs.")
    if found.run is None:
        say(f"It would run {plural(found.trials, 'trial')}.")
        return
    say("")
    rows = [
        (e.system, format_score(e.before), format_score(e.after), e.verdict, e.summary)
        for e in found.systems
    ]
    print_table(Table(["=System", ">Then", ">Now", "=Verdict", "Why"], rows))
    words = {
        True: "Every grade is the same"
        if {each.verdict for each in found.systems} == {"identical"}
        else "It agrees within the noise",
        False: "It does not agree",
        None: "Some trials were not graded again, so it cannot be told whether it agrees",
    }
    say(f"\n{words[found.agrees]}. The new run is in {shown(Path(found.run))}.", "bold")
