"""An image's root file system, built on first use."""

import asyncio
import contextlib
import json
import platform
import re
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from worktrial.core.environment import Image
from worktrial.core.errors import Fault
from worktrial.core.leases import labels_for
from worktrial.core.places import cache_folder
from worktrial.core.programs import ProgramFailed, output_of
from worktrial.core.sandbox import RunContext
from worktrial.core.tree import digest_of
from worktrial.sandbox.roots import host, image_cache, packages
from worktrial.sandbox.roots.archive import BadImage, make_folders, remove, unpack, within

WORKSPACE = "/workspace"
MOUNTS = "/opt/worktrial"
_OWN_PYTHON = "worktrial-python"  # The name of its mount.
_DEFAULTS = {"PATH": host.SYSTEM_PATH, "LANG": "C.UTF-8", "PIP_BREAK_SYSTEM_PACKAGES": "1"}
ROOTS_VARIABLES = {"HOME": "/root", "USER": "root", "TMPDIR": "/tmp"}
_FOLDERS = ("proc", "sys", "dev", "etc", "tmp", "root", "run/host", WORKSPACE[1:], MOUNTS[1:])
_FILES = {"etc/hosts": "127.0.0.1 localhost sandbox\n", "etc/resolv.conf": ""}


@dataclass(frozen=True)
class Root:
    path: Path  # Never to be written. Beside it lies `layer`, an empty folder to mount on.
    digest: str
    size: int
    entries: int
    env: Mapping[str, str]
    python: str  # For the guest, as a path inside.
    mounts: Mapping[str, Path]  # What must be under MOUNTS, for that Python to be there.

    @property
    def guest_env(self) -> dict[str, str]:
        return {name: self.env[name] for name in ("LANG", "LD_LIBRARY_PATH") if name in self.env}


async def root_of(image: Image, context: RunContext) -> Root:
    async def build(folder: Path) -> None:
        context.notify(f"Building {image} in {cache_folder()}, once.")
        host.check_reachable(cache_folder() / "images" / "any")
        try:
            await _build(image, folder, context)
        except BadImage as why:
            raise Fault("task", f"the image {image} cannot be built: {why}", lasting=True) from None

    folder = await image_cache.built_once(
        "root", await asyncio.to_thread(lambda: image.digest), build
    )
    facts = json.loads((folder / "facts.json").read_text())
    env, python, mounts = facts["env"], facts["python"], {}
    if python is None:
        from worktrial.sandbox.runtime import portable_python

        mounts[_OWN_PYTHON] = await portable_python(platform.machine(), context.notify)
        python = f"{MOUNTS}/{_OWN_PYTHON}/bin/python3"
        env["PATH"] += f":{MOUNTS}/{_OWN_PYTHON}/bin"
    return Root(
        folder / "root", facts["digest"], facts["size"], facts["entries"], env, python, mounts
    )


async def _build(image: Image, folder: Path, context: RunContext) -> None:
    root, archive, given = folder / "root", image.archive or folder.parent / "export.tar", {}
    if image.archive is None:
        given = await _export_from_docker(image, archive, context.run)
    env = {**_DEFAULTS, **given, **ROOTS_VARIABLES}
    await host.in_thread(unpack, archive, root)
    if not within(root, "/bin/sh").is_file():
        raise BadImage("it has no /bin/sh. An archive should be as `docker export` writes one")
    _make_mount_points(root)
    if image.apt or image.pip:
        await packages.install(root, env, image.apt, image.pip, folder.parent)
        _make_mount_points(root)
    (folder / "layer").mkdir()
    facts = await host.in_thread(_facts_of, root, env)
    (folder / "facts.json").write_text(json.dumps(facts))


def _make_mount_points(root: Path) -> None:
    """Whatever is mounted on must be no link, which bubblewrap might follow out of the root."""
    for name in _FOLDERS:
        for part in (*reversed(Path(name).parents[:-1]), Path(name)):
            if (root / part).is_symlink() or not (root / part).is_dir():
                remove(root / part)
                make_folders(root / part)
    (root / "tmp").chmod(0o1777)
    files = {root / name: text for name, text in _FILES.items()}
    if (apt := within(root, "/etc/apt/apt.conf.d")).is_dir():
        # apt would download as another user, and there is none.
        files[apt / "99worktrial"] = 'APT::Sandbox::User "root";\n'
    for path, text in files.items():
        remove(path)
        path.write_text(text)
        path.chmod(0o644)
        host.give_to_sandbox_user(path)


def _facts_of(root: Path, env: dict[str, str]) -> dict[str, object]:
    sizes = [status.st_blocks * 512 for _, status in image_cache.walk(root)]
    return {
        "digest": "sha256:" + digest_of([image_cache.content_digest(root), env]),
        "size": sum(sizes),
        "entries": len(sizes),
        "env": env,
        "python": _python_in(root, f"{env['PATH']}:{host.SYSTEM_PATH}"),
    }


def _python_in(root: Path, search_path: str) -> str | None:
    """One that is new enough and whole. Debian's python3-minimal lacks what the guest imports."""
    for folder in search_path.split(":"):
        program = within(root, f"{folder}/python3")
        version = re.fullmatch(r"python3\.(\d+)", program.name)
        if version and int(version[1]) >= 8 and program.is_file():
            inside = Path("/", program.relative_to(root))
            libraries = (f"{inside.parent.parent}/{lib}/{program.name}" for lib in ("lib", "lib64"))
            if any(within(root, f"{library}/ctypes").is_dir() for library in libraries):
                return str(inside)
    return None


async def _export_from_docker(image: Image, archive: Path, run: str) -> dict[str, str]:
    """Writes a named image, or a Dockerfile's, as an archive. Returns its variables."""
    await check_docker(image)
    # Labelled, so that `clean` finds it if this process is killed. It is never started.
    labels = [f"--label={key}={value}" for key, value in labels_for(run).items()]
    try:
        name = await _pulled_or_built(image, archive.with_name("image-id"))
        variables = await _docker("image", "inspect", "--format={{json .Config.Env}}", name)
        container = await _docker("create", *labels, "--network=none", "--entrypoint=none", name)
        try:
            await _docker("export", f"--output={archive}", container)
        finally:
            with contextlib.suppress(ProgramFailed):
                await _docker("rm", "--volumes", container)
    except ProgramFailed as failure:
        raise BadImage(str(failure)) from None
    return dict(line.partition("=")[::2] for line in json.loads(variables) or ())


async def check_docker(image: Image) -> None:
    try:
        if shutil.which("docker") is None:
            raise ProgramFailed("docker is not installed")
        await _docker("version", "--format={{.Server.Version}}")
    except ProgramFailed as failure:
        raise Fault(
            "sandbox",
            f"Docker is needed once, to fetch or build {image}: {str(failure).rstrip('.')}. "
            "Install and start it, or give `image` a root file system in a .tar file, "
            "such as `docker export` writes on another machine.",
            lasting=True,
        ) from None


async def _pulled_or_built(image: Image, id_file: Path) -> str:
    if image.name:
        try:
            await _docker("image", "inspect", image.name)
        except ProgramFailed:
            await _docker("pull", "--quiet", image.name)
        return image.name
    if not (image.context and image.dockerfile):
        raise BadImage("a Compose file needs the docker sandbox")
    context = image.context.root.resolve()
    options = ["--force-rm", f"--iidfile={id_file}", f"--file={context / image.dockerfile}"]
    await _docker("build", *options, str(context))
    return id_file.read_text().strip()


async def _docker(*arguments: str) -> str:
    return (await output_of(["docker", *arguments])).strip()
