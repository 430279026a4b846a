"""What Docker would start in a container, where the guest has taken its place as process 1."""

from collections.abc import Mapping
from typing import Any

from worktrial.core.containers import Execution, Health

READY = "worktrial: the entry point is through"
_IDLE = (["sh", "-c", "sleep infinity"], ["sleep", "infinity"], ["tail", "-f", "/dev/null"])
_HEALTH_DEFAULTS = {"Interval": 30e9, "Timeout": 30e9, "StartPeriod": 0, "Retries": 3}


def laid_over(
    image: Mapping[str, Any],
    service: Mapping[str, Any],
    workdir: str | None,
    env: Mapping[str, str],
) -> dict[str, Any]:
    """All in the daemon's words, but for `Env`: only what the image's own is to be given."""
    health = {key: value for key, value in service.get("Healthcheck", {}).items() if value}
    start = {**image, **service, "Healthcheck": (image.get("Healthcheck") or {}) | health}
    return start | {"Env": dict(env)} | ({"WorkingDir": workdir} if workdir else {})


def command_of(start: Mapping[str, Any]) -> list[str]:
    """Empty if it would only idle. Otherwise it says `READY` on coming to do so."""
    entry_point, command = start.get("Entrypoint") or [], start.get("Cmd") or []
    if command not in _IDLE:
        return [*entry_point, *command]
    return [*entry_point, "sh", "-c", f"echo {READY}; exec sleep infinity"] if entry_point else []


def health_of(start: Mapping[str, Any]) -> Health | None:
    check = _HEALTH_DEFAULTS | {key: value for key, value in start["Healthcheck"].items() if value}
    kind, *words = start["Healthcheck"].get("Test") or ["NONE"]
    if kind == "NONE":
        return None
    argv = ["sh", "-c", *words] if kind == "CMD-SHELL" else words
    interval, retries = check["Interval"] / 1e9, int(check["Retries"])
    # Docker allows it this long. Asking more often only finds it ready sooner.
    patience = check["StartPeriod"] / 1e9 + interval * retries
    return Health(Execution(argv, timeout=check["Timeout"] / 1e9), 0, 1, patience, min(interval, 1))
