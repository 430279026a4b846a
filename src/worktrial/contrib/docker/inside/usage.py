"""Ends with status 3 if the files changed since a time take more of the disk than a limit."""

from __future__ import annotations

import contextlib
import os
import stat
import sys


def used_since(time: float) -> int:
    device, folders, sizes = os.stat("/").st_dev, ["/"], {}
    while folders:
        with contextlib.suppress(OSError), os.scandir(folders.pop()) as listing:
            for item in listing:
                with contextlib.suppress(OSError):
                    status = item.stat(follow_symlinks=False)
                    if stat.S_ISDIR(status.st_mode):
                        folders += [item.path] * (status.st_dev == device)
                    elif status.st_ctime >= time:
                        sizes[status.st_dev, status.st_ino] = status.st_blocks * 512
    return sum(sizes.values())


if __name__ == "__main__":
    sys.exit(3 if used_since(float(sys.argv[1])) > int(sys.argv[2]) else 0)
