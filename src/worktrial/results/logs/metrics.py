"""Keeps the logs of one benchmark to one metric, since systems are ranked against each other."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from worktrial.core.errors import InputError, first_few
from worktrial.core.text import shown
from worktrial.results.logs.log import Log
from worktrial.results.logs.scores import fitting_metrics
from worktrial.results.reading import Reading


def shared_metrics(logs: Sequence[Log], reading: Reading) -> Iterator[tuple[list[Log], str]]:
    """The logs of each benchmark that took different metrics, and one that they all have."""
    alike: dict[tuple[str, str | None], list[Log]] = defaultdict(list)
    for log in logs:
        if log.metrics:
            alike[log.origin.tool, log.origin.benchmark].append(log)
    for (_, benchmark), own in alike.items():
        taken = {log.origin.conditions.metric: shown(log.origin.path) for log in own}
        if len(taken) == 1:
            continue
        offers = [fitting_metrics(log.metrics, reading) for log in own]
        if shared := set(offers[0]).intersection(*offers):
            # Not by the order of the files, which is chance.
            yield own, min(shared, key=lambda name: (max(o.index(name) for o in offers), name))
        elif "," not in (reading.metric or ""):  # Whoever lists several has said that they compare.
            told = first_few([f"'{metric}' in {path}" for metric, path in taken.items()])
            raise InputError(
                f"the logs of '{benchmark}' have no metric in common: {told}. Give only those that "
                f"share one. If they mean the same, give --metric {','.join(map(str, taken))}."
            )
