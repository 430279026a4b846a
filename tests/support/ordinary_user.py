"""Lets a test that runs as root run a command as a user with no privileges."""

import shlex

from worktrial.sandbox.host_view import closed_to_others

USER = 4217


def opening(folders, stash):
    """A script that lets any user reach these folders, in its own mount namespace alone."""
    behind = {folder: closed for folder in folders if (closed := closed_to_others(folder))}
    places = [(str(folder), f"{stash}/{number}") for number, folder in enumerate(behind)]
    steps = [["mount", "--mkdir", "--rbind", folder, aside] for folder, aside in places]
    steps += [["mount", "-t", "tmpfs", "tmpfs", str(closed)] for closed in set(behind.values())]
    steps += [["mount", "--mkdir", "--rbind", aside, folder] for folder, aside in places]
    return "".join(shlex.join(step) + "\n" for step in steps)


def as_ordinary_user(folders, stash):
    """The start of a command that can reach these folders. Nothing that it starts outlives it."""
    script = "umask 022\n" + opening(folders, stash)
    script += f'setpriv --reuid {USER} --regid {USER} --clear-groups "$@"; exit'
    spaces = ["--mount", "--pid", "--fork", "--kill-child", "--mount-proc"]
    return ["unshare", *spaces, "sh", "-ec", script, "sh"]
