"""What a project's set-up command installs. It is built once, and mounted in each sandbox."""

import asyncio
import contextlib
import json
import os
import re
import shutil
import stat
import sys
from collections.abc import Collection
from pathlib import Path

from worktrial.contrib.projects.git import Trees
from worktrial.contrib.projects.leaks import modules_of, source_root
from worktrial.contrib.projects.staging import NODE, call, call_into, project_in, put, use_venv
from worktrial.plugins import Command, Fault, FileError, Limits, MachineSpec, Sandbox
from worktrial.plugins.host import source_of, why_failed
from worktrial.plugins.sandboxes import (
    BadImage,
    Network,
    OpenSandbox,
    host,
    image_cache,
    packages,
    runtime,
    unpack,
)
from worktrial.plugins.text import GB, Notify

MOUNT = "dependencies"
_SEEN = "/usr/local/bin:/usr/bin"
_TIME_LIMIT = 1800.0
_LIMITS = Limits(memory=16 * GB, disk=16 * GB)
# A private index is on a private network. The proxy still refuses this host's own ports.
_ANY_HOST = Network(hosts=("*",), use_hosts_proxy=True)
_ON_THIS_HOST = re.compile(r"(?<=[/@])(?:localhost|127\.0\.0\.1):(\d{1,5})")
_NOTES = re.compile(r"(\.(json|ya?ml|lock|toml|cfg|conf|ini|log)|rc)$")
_CERTIFICATES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS")
_REGISTRIES = ("npm_config_registry", "uv_index_url", "uv_default_index", "goproxy")


def recipe_of(script: str | None, tree: str, machine: object) -> object:
    programs = [os.path.realpath(f"/usr/bin/{name}") for name in ("python3", "node")]
    ours = [source_of(f"contrib/projects/inside/{name}.py") for name in ("project", "hook")]
    return [script, tree, machine, programs, ours]


async def programs_for(paths: Collection[str], notify: Notify) -> dict[str, Path]:
    """Node, if the host's lies where no sandbox sees it, as it does under nvm."""
    if "package.json" not in paths or sys.platform != "linux":
        return {}
    if shutil.which("npm", path=_SEEN):
        return {}
    return {NODE: await runtime.ordinary(runtime.NODE, *runtime.this_host(), notify)}


async def build(
    folder: Path,
    script: str | None,
    trees: Trees,
    tree: str,
    open_sandbox: OpenSandbox,
    programs: dict[str, Path],
) -> None:
    hook, archive = source_of("contrib/projects/inside/hook.py"), folder.parent / "layer.tar"
    variables = _index_settings() if script else {}
    lent = await host.in_thread(packages.paths_to_lend, variables, folder.parent / "lent")
    mounts = {f"lent-{n}": source for n, source in enumerate(lent.values()) if source.is_dir()}
    spec = MachineSpec(
        _LIMITS, mounts=mounts | programs, network=_ANY_HOST if script else Network()
    )
    tracked = list(await asyncio.to_thread(trees.files, tree))
    try:
        async with open_sandbox(spec) as sandbox:
            await put(sandbox, trees, tree)
            on_image = not sandbox.platform.has_host_programs
            both = {"root": source_root(tracked), "hook": hook}
            await call(sandbox, "make_venv", on_image=on_image, with_pip=bool(script), **both)
            use_venv(sandbox)
            if script:
                variables = await _lend(variables, lent, sandbox)
                await _run(script, sandbox, variables)
            await sandbox.kill_all()
            given = {"tracked": tracked, "modules": modules_of(tracked), **both}
            await call_into(archive, _LIMITS.disk, sandbox, "freeze", **given)
        await host.in_thread(_unpack, archive, folder / "layer")
        await host.in_thread(_remove_addresses, folder / "layer", variables)
    except (FileError, BadImage) as error:
        raise Fault("task", f"the project cannot be set up: {error}", lasting=True) from None


async def _run(script: str, sandbox: Sandbox, env: dict[str, str]) -> None:
    argv = sandbox.platform.in_shell(script)
    ended = await sandbox.run(Command(argv, env, cwd=project_in(sandbox), timeout=_TIME_LIMIT))
    if ended.code:
        # Installers end with boilerplate, well after the cause.
        causes = re.findall(
            rb"(?m)^\s*(?:ERROR:|\w*Error:|error: (?!subprocess)|npm error (?!A comp)).*",
            ended.stderr,
        )
        why = ended.breach or why_failed(b"\n".join(causes[:4]) or ended.stderr or ended.stdout)
        if re.search(r"pip: command not found|No module named pip|PEP 668", why):
            why += " Python needs its venv module: sudo apt-get install python3-venv"
        raise Fault("task", f"the set-up `{script}` failed: {why}", lasting=True)


def _index_settings() -> dict[str, str]:
    """The host's, which say where packages come from."""
    wanted = (*map(str.lower, _CERTIFICATES), *_REGISTRIES)
    own = {name: value for name, value in os.environ.items() if name.lower() in wanted}
    return own | packages.pip_settings()


async def _lend(variables: dict[str, str], lent: dict[Path, Path], to: Sandbox) -> dict[str, str]:
    """The settings, with their certificates, folders and ports where the sandbox finds them."""
    places = {}
    for number, (path, source) in enumerate(lent.items()):
        places[path] = to.machine.mounts.get(f"lent-{number}", "")
        if not places[path]:  # Only folders can be mounted.
            places[path] = f"{to.machine.env['TMPDIR']}/lent-{number}"
            await to.files.write(places[path], source.read_bytes())
    ports = {port for text in variables.values() for port in _ON_THIS_HOST.findall(text)}
    inside = {port: f"127.0.0.1:{await to.forward(int(port))}" for port in ports}
    pointed = packages.pointed_at(variables, places).items()
    return {name: _ON_THIS_HOST.sub(lambda url: inside[url[1]], text) for name, text in pointed}


def _remove_addresses(layer: Path, variables: dict[str, str]) -> None:
    """Installers note where each package came from, and an index's address may hold a token."""
    urls = (word.rstrip("/") for text in variables.values() for word in text.split())
    parts = (re.fullmatch(r"https?://(?:(.+)@)?[^/]+(/.+)?", url) for url in urls)
    secrets = {part.encode() for url in parts if url for part in url.groups("") if len(part) > 12}
    for path, status in image_cache.walk(layer) if secrets else ():
        if stat.S_ISREG(status.st_mode) and _NOTES.search(path.name):
            old = new = path.read_bytes()
            for secret in secrets:
                new = new.replace(secret, b"/removed" if secret.startswith(b"/") else b"removed")
            if new != old:
                path.chmod(status.st_mode | 0o200)
                path.write_bytes(new)


def _unpack(archive: Path, layer: Path) -> None:
    """A provider that cannot mount follows links on the host, so none may lead out."""
    unpack(archive, layer)
    links = {}
    for path in [path for path, _ in image_cache.walk(layer) if path.is_symlink()]:
        target = Path(os.path.realpath(path))
        if path.parent.name == ".bin" or not (target.is_relative_to(layer) and target.exists()):
            links[str(path.relative_to(layer))] = os.readlink(path)
    for name in [*links, "links.json"]:
        with contextlib.suppress(FileNotFoundError):
            (layer / name).unlink()
    (layer / "links.json").write_text(json.dumps(links))
    (layer / "links.json").chmod(0o644)
