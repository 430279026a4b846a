"""A run's early stops. Each change adds a file, and the last one lists those that stand."""

from worktrial.core.records import Record
from worktrial.core.stopping import EarlyStop
from worktrial.store.files import numbered, read_record, write_record
from worktrial.store.run import RunFolder


class _Stops(Record):
    stops: list[EarlyStop]


def _latest(run: RunFolder) -> int:
    return max(numbered(run.path / "stops", "stops", ".json"), default=0)


def early_stops(run: RunFolder) -> list[EarlyStop]:
    record = read_record(run.path / "stops" / f"stops-{_latest(run)}.json", _Stops)
    return record.stops if record else []


def record_early_stops(run: RunFolder, stops: list[EarlyStop]) -> None:
    if _timeless(stops) != _timeless(early_stops(run)):
        (run.path / "stops").mkdir(exist_ok=True)
        write_record(run.path / "stops" / f"stops-{_latest(run) + 1}.json", _Stops(stops=stops))


def _timeless(stops: list[EarlyStop]) -> list[object]:
    """A time loses its microseconds when it is stored."""
    return [stop.model_dump(exclude={"time"}) for stop in stops]


def skipped_by(stops: list[EarlyStop]) -> set[str]:
    return {trial for stop in stops if not stop.rule.shadow for trial in stop.skipped}
