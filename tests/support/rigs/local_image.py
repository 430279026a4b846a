import contextlib
from dataclasses import replace

from support.rigs import Rig, local
from support.root_archive import root_archive

from worktrial.core.environment import Image
from worktrial.sandbox.local import LocalProvider

HEAVY = True


class _AlwaysOnImage(LocalProvider):
    """In a run, the planner puts the experiment's image into each spec."""

    def boot(self, spec):
        return super().boot(replace(spec, image=spec.image or Image(archive=root_archive())))


class _ImageRig(Rig):
    def provider(self):
        return _AlwaysOnImage()


@contextlib.contextmanager
def start(folder):
    with local.start(folder):
        yield _ImageRig({"sandbox": "local", "image": str(root_archive())})
