"""An outside provider with every optional part of the protocol, to see what Ray passes on.

A machine is a process and a folder in the cache. Its image is a folder that it finds at $IMAGE.
"""

import contextlib
import json
import secrets
import shutil
import socket
from dataclasses import replace

from worktrial.core.errors import Fault
from worktrial.core.leases import is_orphan, labels_for
from worktrial.core.places import cache_folder
from worktrial.core.sandbox import Kept, RunContext
from worktrial.core.settings import PathText, Settings
from worktrial.sandbox.process import ProcessProvider


class ShedSettings(Settings):
    broken_on: str = ""  # A host's name.
    tool: PathText | None = None  # Found at $TOOL.


class Shed:
    settings_model = ShedSettings
    abilities = frozenset({"linux", "graders", "image"})
    default_image = None

    def __init__(self, settings=None, site=None):
        self._settings, self._site = settings or ShedSettings(), site or RunContext()

    async def preflight(self):
        if socket.gethostname() == self._settings.broken_on:
            raise Fault("sandbox", "the shed is locked", lasting=True)

    def diagnose(self, failure):
        return f"{failure}. Unlock it on {socket.gethostname()}."

    @contextlib.asynccontextmanager
    async def boot(self, spec):
        folder = cache_folder() / "sheds" / secrets.token_hex(4)
        folder.mkdir(parents=True)
        (folder / "labels").write_text(json.dumps(labels_for(self._site.run, spec.keep)))
        env = {"TOOL": str(self._site.base / (self._settings.tool or ""))}
        if image := spec.image:
            self._site.notify("Building a shed.")
            env["IMAGE"] = str(image.archive.parent if image.archive else image.context.root)

        async def discard():
            shutil.rmtree(folder)

        try:
            async with ProcessProvider().boot(spec) as machine:
                kept = Kept(f"cd {folder}", discard) if spec.keep else None
                digest = image and image.digest
                yield replace(machine, env=machine.env | env, kept=kept, image_digest=digest)
        finally:
            if not spec.keep:
                await discard()

    async def remove_orphans(self, kept_too):
        labels = cache_folder().glob("sheds/*/labels")
        run = self._site.run
        orphans = [p.parent for p in labels if is_orphan(json.loads(p.read_text()), kept_too, run)]
        for folder in orphans:
            shutil.rmtree(folder)
        return [f"shed {folder.name}" for folder in orphans]
