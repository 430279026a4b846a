"""Grows chains of backups, knowing each one's ancestors and whether it can be restored."""

from __future__ import annotations

from datetime import date, datetime, timedelta, timezone
from typing import NamedTuple

from files import write_lines
from seeded import ids, rng, shuffled

PERIODS = {"daily": "%F", "weekly": "%G-%V", "monthly": "%Y-%m"}


class Backup(NamedTuple):
    name: str
    host: str
    time: datetime  # In the host's zone.
    ok: bool
    parent: str
    ancestors: list[str]
    restorable: bool
    hold: date | None


def written(time: datetime) -> str:
    return time.isoformat().replace("+00:00", "Z")


def grow(host: str, names: list[str], now: datetime, features: list[str]) -> list[Backup]:
    """Oldest first. The last three are close to the limits of OPS-55 and OPS-60."""
    ages = [*sorted(rng.sample(range(49, 1800), len(names) - 3), reverse=True), 47, 36, 35]
    backups: list[Backup] = []
    for name, age in zip(names, ages):
        zone = timezone(timedelta(hours=rng.choice([-8, 0, 5.5, 11]) if "zones" in features else 0))
        time = (now - timedelta(hours=age)).astimezone(zone)
        ok = "failures" not in features or rng.random() < 0.8
        held = "holds" in features and rng.random() < 0.25
        hold = now.date() + timedelta(rng.choice([-1, 0, 30])) if held else None
        if not backups or rng.random() < 0.35:
            backups.append(Backup(name, host, time, ok, "-", [], ok, hold))
        elif "failures" in features and rng.random() < 0.1:
            backups.append(Backup(name, host, time, ok, "b0404", [], False, hold))
        else:
            last = backups[-1]
            chain, sound = [last.name, *last.ancestors], ok and last.restorable
            backups.append(Backup(name, host, time, ok, last.name, chain, sound, hold))
    return backups


def plan(backups: list[Backup], now: datetime, counts: list[int], old: bool) -> list[str]:
    """For one host, as the old program or the new one would have it."""
    kept: dict[str, list[Backup]] = {}
    if not old:
        kept["hold"] = [b for b in backups if b.hold and b.hold >= now.date()]
        kept["recent"] = [b for b in backups if b.ok and now - b.time < timedelta(hours=36)]
    for (reason, form), count in zip(PERIODS.items(), counts):
        newest = {
            (b.time if old else b.time.astimezone(timezone.utc)).strftime(form): b
            for b in backups
            if (b.ok if old else b.restorable)
        }
        kept[reason] = [newest[period] for period in sorted(newest, reverse=True)[:count]]
    needed = {name for group in kept.values() for b in group for name in b.ancestors}
    kept["parent"] = [b for b in backups if b.name in needed]
    return [
        next((f"{b.name} keep {why}" for why in kept if b in kept[why]), f"{b.name} delete")
        for b in backups
    ]


def write_case(path: str, features: list[str], old: bool = False) -> None:
    now = datetime(2031, 1, rng.randrange(2, 20), rng.randrange(24), 30, tzinfo=timezone.utc)
    counts = [rng.randrange(2, 7), rng.randrange(5), rng.randrange(4)]
    shown = now.astimezone(timezone(timedelta(hours=-8 if "zones" in features else 0)))
    lines = [f"now {written(shown)}", "keep  {} {} {}".format(*counts), "", "# nightly export"]
    names, expected = ids("b", 48), []
    for host, own in {"db-1": names[:24], "web-2": names[24:]}.items():
        backups = grow(host, own, now, features)
        expected += plan(backups, now, counts, old)
        for b in backups:
            rest = f"{'ok' if b.ok else 'failed'} {b.parent}" + (
                f" hold={b.hold}" if b.hold else ""
            )
            lines.append(f"backup {b.name} {host:6} {written(b.time)} {rest}")
    write_lines(f"{path}.in", shuffled(lines))
    write_lines(f"{path}.out", sorted(expected))


def main() -> None:
    for index, features in enumerate([[], ["holds"], ["zones", "holds"]], 1):
        write_case(f"input/old_runs/run{index}", features, old=True)
    for mix in ("plain", "zones", "holds", "failures", "zones-holds-failures"):
        for index in range(1, 3):
            write_case(f"reference/cases/{mix}-{index}", mix.split("-"))


if __name__ == "__main__":
    main()
