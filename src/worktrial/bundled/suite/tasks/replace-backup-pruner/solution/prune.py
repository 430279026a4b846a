import sys
from datetime import datetime, timedelta, timezone
from typing import Dict, List, NamedTuple

RECENT = timedelta(hours=36)


class Backup(NamedTuple):
    time: datetime
    host: str
    ok: bool
    parent: str
    hold: str


def in_utc(text: str) -> datetime:
    return datetime.fromisoformat(text.replace("Z", "+00:00")).astimezone(timezone.utc)


def is_restorable(name: str, backups: Dict[str, Backup]) -> bool:
    while name in backups and backups[name].ok:
        name = backups[name].parent
    return name == "-"


def reasons(backups: Dict[str, Backup], now: datetime, counts: List[int]) -> Dict[str, str]:
    kept = {}
    for name, backup in backups.items():
        if backup.hold >= now.date().isoformat():
            kept[name] = "hold"
        elif backup.ok and now - backup.time < RECENT:
            kept[name] = "recent"
    newest_first = sorted(backups, key=lambda name: backups[name].time, reverse=True)
    for reason, count in zip(("daily", "weekly", "monthly"), counts):
        seen: Dict[str, List[object]] = {backup.host: [] for backup in backups.values()}
        for name in newest_first:
            time, periods = backups[name].time, seen[backups[name].host]
            week, month = time.isocalendar()[:2], (time.year, time.month)
            period = {"daily": time.date(), "weekly": week, "monthly": month}[reason]
            if is_restorable(name, backups) and period not in periods and len(periods) < count:
                periods.append(period)
                kept.setdefault(name, reason)
    for name in newest_first:
        if name in kept:
            kept.setdefault(backups[name].parent, "parent")
    return kept


def main() -> None:
    lines = [line.split() for line in sys.stdin if line.strip()]
    settings = {line[0]: line[1:] for line in lines}
    backups = {}
    for line in lines:
        if line[0] == "backup":
            name, host, time, status, parent = line[1:6]
            hold = "".join(line[6:]).replace("hold=", "")
            backups[name] = Backup(in_utc(time), host, status == "ok", parent, hold)
    kept = reasons(backups, in_utc(settings["now"][0]), [int(n) for n in settings["keep"]])
    for name in sorted(backups):
        print(f"{name} keep {kept[name]}" if name in kept else f"{name} delete")


main()
