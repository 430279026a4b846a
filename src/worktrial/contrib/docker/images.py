"""Pulls, imports and builds images. The daemon is the cache: each recipe has a tag there."""

import asyncio
import json
import re
import shutil
import subprocess
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from worktrial.contrib.docker import command_line
from worktrial.contrib.docker.command_line import build_lock
from worktrial.contrib.docker.engine import Engine
from worktrial.plugins import Fault, Tree, digest_of
from worktrial.plugins.host import scratch_folder
from worktrial.plugins.sandboxes import Image, full_name
from worktrial.plugins.text import Notify, last_lines, shown

_MAX_HOURS = 2
_APT = (
    'export DEBIAN_FRONTEND=noninteractive PATH="$PATH:/usr/sbin:/usr/bin:/sbin:/bin"; '
    "command -v apt-get >/dev/null || { echo The image has no apt-get.; exit 1; }; "
    'apt-get update && apt-get install -y --no-install-recommends -- "$@" && '
    "rm -rf /var/lib/apt/lists/*"
)
_PIP = (
    f"python3 -m pip --version >/dev/null 2>&1 || (set -- python3-pip; {_APT}) && "
    'PIP_BREAK_SYSTEM_PACKAGES=1 python3 -m pip install --no-cache-dir -- "$@"'
)
_FROM = r"\s*FROM\s+(?:--platform=(\S+)\s+)?(\S+)(?:\s+AS\s+(\S+))?\s*"
_COPY = r"\s*COPY\s(?:.*\s)?--from=(?!\d+\s)(\S+)\s.*"  # A number is a stage's.


@dataclass(frozen=True)
class Built:
    id: str
    env: Mapping[str, str]
    user: str
    architecture: str  # In Docker's words, such as amd64.
    config: Mapping[str, Any]  # How it starts, as the daemon says it.


@dataclass(frozen=True)
class Build:
    files: Tree
    dockerfile: str  # Both relative to `files`.
    folder: str = "."
    arguments: Mapping[str, str] = field(default_factory=dict)
    target: str | None = None
    platform: str | None = None


class Images:
    def __init__(self, engine: Engine, notify: Notify, recipe: Image) -> None:
        self._engine = engine
        self._notify = notify
        self._stand_ins = dict(recipe.bases)

    async def base_of(self, image: Image) -> Built:
        """Without its packages. Not for a Compose file, which has an image for each service."""
        if image.archive:
            return await self._imported(image.archive)
        if image.context and image.dockerfile:
            return await self.built(Build(image.context, image.dockerfile))
        return await self.named(str(image.name))

    async def named(self, name: str, platform: str | None = None) -> Built:
        if other := self._stand_ins.get(full_name(name)):
            if other.archive:
                return await self._imported(other.archive)
            name = str(other.name)
        pull = ["pull", *_option("platform", platform), "--", name]
        return await self._made(name, lambda: self._run("pull", name, pull))

    async def built(self, build: Build) -> Built:
        if not (dockerfile := build.files.find(build.dockerfile)):
            raise _task_fault(f"there is no file {shown(build.files.root / build.dockerfile)}.")
        text = dockerfile.source.read_text("utf-8-sig", errors="replace")
        bases, replaced = [], {}
        for base in bases_in(text, build.arguments):
            bases.append((await self.named(base.name, base.platform or build.platform)).id)
            if full_name(base.name) in self._stand_ins:
                replaced[base.written] = await self._tagged(bases[-1])
        options = [*_option("target", build.target), *_option("platform", build.platform)]
        options += [f"--build-arg={name}={value}" for name, value in build.arguments.items()]
        tag = _tag(build.files.digest, build.dockerfile, build.folder, options, bases)

        async def make() -> None:
            with scratch_folder() as scratch:
                copy = await asyncio.to_thread(copy_of, build.files, scratch)
                file = copy / build.dockerfile
                if replaced:  # The task's own may be copied into the image, so it stays.
                    (file := scratch / "Dockerfile").write_text(with_bases(text, replaced), "utf-8")
                options.extend(_option("file", str(file)))
                await self._build(shown(dockerfile.source), tag, copy / build.folder, options)

        return await self._made(tag, make)

    async def with_packages(self, base: Built, image: Image) -> Built:
        if not image.apt and not image.pip:
            return base
        tag, base_tag = _tag(base.id, image.apt, image.pip), _tag(base.id)
        lines = [f"FROM {base_tag}", "USER 0:0"]
        for script, packages in ((_APT, image.apt), (_PIP, image.pip)):
            lines += [f"RUN {json.dumps(['sh', '-c', script, 'sh', *packages])}"] * bool(packages)
        lines.append(f"USER {base.user or 0}")

        async def make() -> None:
            await self._tagged(base.id)
            foreign = base.architecture != (await self._engine.version()).get("Arch")
            options = _option("platform", f"linux/{base.architecture}" if foreign else None)
            with scratch_folder() as scratch:
                (scratch / "Dockerfile").write_text("\n".join(lines))
                await self._build(str(image), tag, scratch, options)

        return await self._made(tag, make)

    async def _tagged(self, image_id: str) -> str:
        """BuildKit does not take an id for a base."""
        repository, _, version = _tag(image_id).partition(":")
        await self._engine.call("POST", f"/images/{image_id}/tag", repo=repository, tag=version)
        return _tag(image_id)

    async def _imported(self, archive: Path) -> Built:
        tag = _tag(await asyncio.to_thread(lambda: Image(archive=archive).digest))
        importing = ["import", str(archive), tag]
        return await self._made(tag, lambda: self._run("import", shown(archive), importing))

    async def _made(self, name: str, make: Callable[[], Awaitable[None]]) -> Built:
        if built := await self._find(name):
            return built
        async with build_lock(name):
            if not await self._find(name):
                await make()
        if built := await self._find(name):
            return built
        raise Fault(
            "sandbox",
            f"{name} was built, but the daemon does not have it. Unset BUILDX_BUILDER.",
            lasting=True,
        )

    async def _find(self, name: str) -> Built | None:
        if not re.fullmatch(r"\w[\w.:/@-]*", name):
            raise _task_fault(f"{name!r} is no image's name.")
        if not (found := await self._engine.call_if_there("GET", f"/images/{name}/json")):
            return None
        config = found.get("Config") or {}
        env = dict(setting.partition("=")[::2] for setting in config.get("Env") or ())
        return Built(found["Id"], env, config.get("User") or "", found["Architecture"], config)

    async def _build(self, what: str, tag: str, folder: Path, options: Sequence[str]) -> None:
        await self._run("build", what, ["build", "--force-rm", "-t", tag, *options, str(folder)])

    async def _run(self, verb: str, what: str, arguments: Sequence[str]) -> None:
        self._notify(f"{verb.capitalize()}ing {what} with Docker, once.")
        try:
            async with asyncio.timeout(_MAX_HOURS * 3600):
                argv = [command_line.client(), *arguments]
                ended = await command_line.run(argv, stderr=subprocess.STDOUT)
        except TimeoutError:
            raise _task_fault(f"gave up {verb}ing {what} after {_MAX_HOURS} hours.") from None
        if ended.code:
            await self._engine.version(afresh=True)  # If the daemon has gone, the task is sound.
            log = re.sub(rb"\x1b\[[0-9;]*m", b"", ended.stdout)
            raise _task_fault(f"cannot {verb} {what}: {last_lines(log, 15)}")


def copy_of(files: Tree, scratch: Path) -> Path:
    """Exactly what its digest covers, whatever the umask: no litter, and links followed."""
    (root := scratch / "context").mkdir()
    for entry in files.entries:
        target = root / entry.path
        if entry.is_folder:
            target.mkdir()
        elif entry.source.is_file() and entry.source.stat().st_mtime_ns == entry.modified_ns:
            shutil.copyfile(entry.source, target)
        else:
            raise _task_fault(f"{shown(entry.source)} changed during the run.")
        target.chmod(0o755 if entry.is_folder or entry.executable else 0o644)
    return root


def _tag(*recipe: object) -> str:
    return f"worktrial:{digest_of(recipe)[:32]}"


def _option(name: str, value: str | None) -> list[str]:
    return [f"--{name}={value}"] if value else []


def _task_fault(message: str) -> Fault:
    return Fault("task", message, lasting=True)


class Base(NamedTuple):
    name: str
    platform: str | None
    written: str  # With its variables.


def bases_in(dockerfile: str, arguments: Mapping[str, str]) -> list[Base]:
    """The images that it starts or copies from. One that only a builder can name is left out."""
    known: dict[str, str] = {}
    stages, bases, begun = {"scratch"}, [], False

    def expand(text: str) -> str:
        return re.sub(r"\$\{(\w+)\}|\$(\w+)", lambda m: known.get(m[1] or m[2], m[0]), text)

    dockerfile = re.sub(r"\\[ \t]*\n", " ", dockerfile)
    # The lines of a here-document, such as Python's `from x import y`, are no instructions.
    dockerfile = re.sub(r"(?ms)<<-?[\"']?(\w+)[\"']?.*?^\s*\1$", "", dockerfile)
    for line in dockerfile.splitlines():
        if not begun and (found := re.fullmatch(r"(?i)\s*ARG\s+(\w+)(?:=(\S*))?\s*", line)):
            known[found[1]] = arguments.get(found[1], expand(found[2] or "").strip("\"'"))
        elif found := re.fullmatch(_FROM, line, re.IGNORECASE):
            begun, platform, name = True, expand(found[1] or ""), expand(found[2])
            if name.lower() not in stages:
                bases.append(Base(name, None if "$" in platform else platform or None, found[2]))
            stages.add((found[3] or "").lower())
        elif (found := re.fullmatch(_COPY, line, re.IGNORECASE)) and found[1].lower() not in stages:
            bases.append(Base(found[1], None, found[1]))
    return [base for base in bases if re.fullmatch(r"\w[\w.:/@-]*", base.name)]


def with_bases(dockerfile: str, replaced: Mapping[str, str]) -> str:
    """With other images in its bases' places. `replaced` is by how each is written."""
    gap = r"(?:[ \t]|\\[ \t]*\n)+"
    before = rf"(?im)(^[ \t]*FROM{gap}(?:--platform=\S+{gap})?|\s--from=)(\S+)"
    return re.sub(before, lambda found: found[1] + replaced.get(found[2], found[2]), dockerfile)
