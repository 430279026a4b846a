"""Small archives, and commands in `local` on top of an image."""

import io
import tarfile

from worktrial.core.environment import Image
from worktrial.core.sandbox import Command, MachineSpec
from worktrial.sandbox.client import open_sandbox
from worktrial.sandbox.local import LocalProvider

FOLDER, LINK, HARD, DEVICE = tarfile.DIRTYPE, tarfile.SYMTYPE, tarfile.LNKTYPE, tarfile.CHRTYPE


def archive(path, *members):
    """Each member is a name, a type, and what it holds or links to."""
    # These only have to look like a shell and a Python.
    programs = [file("bin/sh"), file("bin/python3.9"), ("bin/python3", LINK, "python3.9")]
    with tarfile.open(path, "w") as tar:
        for name, kind, text in [*programs, ("lib/python3.9/ctypes", FOLDER, ""), *members]:
            member = tarfile.TarInfo(name)
            member.type, member.mode = kind, 0o6755
            if kind == tarfile.REGTYPE:
                member.size = len(text)
            else:
                member.linkname = text
            tar.addfile(member, io.BytesIO(text.encode()))
    return Image(archive=path)


def file(name, text="planted"):
    return name, tarfile.REGTYPE, text


async def said(image, script, **spec):
    async with open_sandbox(LocalProvider(), MachineSpec(image=image, **spec)) as sandbox:
        ended = await sandbox.run(Command(["bash", "-ec", script], timeout=200))
    assert ended.code == 0, ended.stderr
    return ended.stdout.decode()
