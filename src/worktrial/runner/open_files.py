"""Makes room for the files and sockets of many trials at once. The usual limit holds about 100."""

import contextlib
import resource

from worktrial.core.errors import InputError

_FOR_A_TRIAL = 16  # Its channel and logs, and both ends of each call to a model or a bridge.
_AT_LEAST = 6
_FOR_THE_RUNNER = 256


def make_room_for(trials_at_once: int) -> None:
    """No more than is needed, since sandboxes inherit the limit."""
    wanted = _FOR_THE_RUNNER + _FOR_A_TRIAL * trials_at_once
    allowed, ceiling = resource.getrlimit(resource.RLIMIT_NOFILE)
    if allowed == resource.RLIM_INFINITY or allowed >= wanted:
        return
    most = wanted if ceiling == resource.RLIM_INFINITY else min(wanted, ceiling)
    with contextlib.suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, ceiling))
    if resource.getrlimit(resource.RLIMIT_NOFILE)[0] < (least := _AT_LEAST * trials_at_once):
        raise InputError(
            f"{trials_at_once:,} trials at once need {least:,} open files or more, which this "
            "machine does not allow. Give -j fewer, or raise the hard limit (`ulimit -Hn`)."
        )
