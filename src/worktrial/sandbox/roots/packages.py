"""Installs packages in a root, inside bubblewrap and on the host's network."""

import configparser
import contextlib
import os
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from urllib.parse import unquote

from worktrial.core.cache import make_open_folder
from worktrial.core.programs import ProgramFailed, output_of
from worktrial.sandbox import seccomp
from worktrial.sandbox.host_view import closed_to_others
from worktrial.sandbox.roots import host, image_cache
from worktrial.sandbox.roots.archive import BadImage

_APT = """\
command -v apt-get >/dev/null || { echo "it has no apt-get. Use a Dockerfile." >&2; exit 1; }
apt-get -qq update
apt-get -qq install --no-install-recommends -- "$@"
apt-get clean
rm -rf /var/lib/apt/lists/*
"""
_PIP = 'python3 -m pip install --quiet --no-cache-dir --disable-pip-version-check -- "$@"'
_PROXIES = ("http_proxy", "https_proxy", "no_proxy")
# Those that say where packages come from. The others are about the host's own Python.
_PIP_SETTINGS = (
    *("index-url", "extra-index-url", "find-links", "no-index", "trusted-host"),
    *("cert", "client-cert", "proxy", "timeout", "default-timeout"),
)
_PIP_FILES = ("/etc/xdg/pip/pip.conf", "/etc/pip.conf", "~/.pip/pip.conf", "~/.config/pip/pip.conf")
_HOST = "/run/host"  # In memory, so that nothing of the host's stays in the root.


async def install(
    root: Path, env: Mapping[str, str], apt: Sequence[str], pip: Sequence[str], scratch: Path
) -> None:
    if pip and not await _has_pip(root, env):
        apt = [*apt, "python3-pip"]
    try:
        if apt:
            await run_in(root, env, ["sh", "-ec", _APT, "sh", *apt])
        if pip:
            settings = pip_settings()
            lent = await host.in_thread(paths_to_lend, settings, scratch / "lent")
            settings = pointed_at(settings, {path: f"{_HOST}{path}" for path in lent})
            mounts = [part for p in lent for part in ("--ro-bind", str(lent[p]), f"{_HOST}{p}")]
            await run_in(root, env, ["sh", "-ec", _PIP, "sh", *pip], mounts, settings)
    except ProgramFailed as failure:
        if str(failure).startswith("bwrap:"):  # The host's trouble, not the image's.
            raise
        raise BadImage(str(failure)) from None


async def _has_pip(root: Path, env: Mapping[str, str]) -> bool:
    try:
        await run_in(root, env, ["python3", "-c", "import pip"])
    except ProgramFailed:
        return False
    return True


async def run_in(
    root: Path,
    env: Mapping[str, str],
    argv: Sequence[str],
    mounts: Sequence[str] = (),
    secret_env: Mapping[str, str] | None = None,
) -> str:
    """What may hold a password goes by the environment, which other users cannot read."""
    options = [*host.AS_LONE_ROOT, "--unshare-all", "--share-net", "--new-session"]
    options += ["--bind", str(root), "/", "--proc", "/proc", "--dev", "/dev", "--chdir", "/"]
    options += ["--tmpfs", "/tmp", "--tmpfs", _HOST, *mounts]
    for file in ("/etc/resolv.conf", "/etc/hosts"):
        options += ["--ro-bind-try", file, file]
    for name, value in {**env, "DEBIAN_FRONTEND": "noninteractive"}.items():
        options += ["--setenv", name, value]
    proxies = {name: value for name, value in os.environ.items() if name.lower() in _PROXIES}
    with seccomp.filter_pipes(lone_root=True) as filters:
        options += [part for number in filters for part in ("--seccomp", str(number))]
        return await output_of(
            [host.program("bwrap", "bubblewrap"), *options, *argv],
            env={**proxies, **(secret_env or {})},
            pass_fds=filters,
            umask=0o022,
            cwd="/",
            **host.identity(),
        )


def pip_settings() -> dict[str, str]:
    """The host's, as variables."""
    files = configparser.RawConfigParser()
    chosen = os.environ.get("PIP_CONFIG_FILE", "")
    with contextlib.suppress(configparser.Error, UnicodeError):
        files.read(map(os.path.expanduser, () if chosen == os.devnull else (*_PIP_FILES, chosen)))
    written = {
        key.replace("_", "-"): value
        for section in filter(files.has_section, ("global", "install"))
        for key, value in files.items(section)
    }
    variables = {key: "PIP_" + key.upper().replace("-", "_") for key in _PIP_SETTINGS}
    found = {name: os.environ.get(name, written.get(key)) for key, name in variables.items()}
    return {name: value for name, value in found.items() if value}


def _path_in(word: str) -> Path:
    return Path(unquote(word[7:]) if word.startswith("file://") else os.path.expanduser(word))


def paths_to_lend(settings: Mapping[str, str], copies: Path) -> dict[Path, Path]:
    """The certificates and folders that settings name, each with a source for a mount."""
    sources: dict[Path, Path] = {}
    for path in (_path_in(word) for text in settings.values() for word in text.split()):
        if not (path.is_absolute() and path.exists()):
            continue
        # The pages of a mirror's index link to files that lie beside it.
        is_index = path.name == "simple" and not Path.home().is_relative_to(path.parent)
        if (lent := path.parent if is_index else path) in sources:
            continue
        source = lent.resolve()
        if host.identity() and (closed_to_others(source) or not source.stat().st_mode & 0o004):
            make_open_folder(copies)
            source = copies / str(len(sources))
            (shutil.copytree if lent.is_dir() else shutil.copyfile)(lent, source)
            host.give_to_sandbox_user(source, *(below for below, _ in image_cache.walk(source)))
        sources[lent] = source
    return sources


def pointed_at(settings: Mapping[str, str], places: Mapping[Path, str]) -> dict[str, str]:
    """`places` says where a sandbox finds each path that was lent."""

    def inside(word: str) -> str:
        path, is_url = _path_in(word), word.startswith("file://")
        if (lent := next((one for one in (path, path.parent) if one in places), None)) is None:
            return word
        place = Path(places[lent], path.relative_to(lent))
        return place.as_uri() if is_url else str(place)

    return {name: " ".join(map(inside, text.split())) for name, text in settings.items()}
