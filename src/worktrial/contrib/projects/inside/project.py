"""Works on the project's files. It is sent as text, and reads its request from standard input."""

from __future__ import annotations

import contextlib
import glob
import json
import os
import shutil
import stat
import subprocess
import sys
import tarfile
from importlib.machinery import PathFinder
from typing import Any, Iterator

# What is installed into these stays in the read-only layer, and is only linked to.
_LINKED = ("site-packages", "node_modules")
_DOWNLOADS = (".cache/pip", ".cache/uv", ".cache/yarn", ".cache/pnpm", ".local/share/pnpm", ".npm")
_HOOK = "worktrial_hook"


def _walk(top: str, skip: Any = ()) -> Iterator[tuple[str, os.stat_result]]:
    """Files and links, by their paths from `top`."""
    for parent, folders, files in os.walk(top):
        for name in [*folders, *files]:
            path = os.path.join(parent, name)
            with contextlib.suppress(OSError):
                relative, status = path[len(top) + 1 :], os.lstat(path)
                if relative in skip or name == ".git":
                    folders[:] = [other for other in folders if other != name]
                elif stat.S_ISDIR(status.st_mode):
                    if status.st_mode & 0o500 != 0o500:
                        os.chmod(path, status.st_mode | 0o500)
                elif stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode):
                    yield relative, status


def _remove(path: str) -> None:
    if os.path.isdir(path) and not os.path.islink(path):
        shutil.rmtree(path)
    elif os.path.lexists(path):
        os.remove(path)


def _sites(project: str) -> list[str]:
    """Of our virtual environment, and of any that the set-up made in the project."""
    places = f"{os.path.dirname(project)}/venv", f"{project}/*", f"{project}/.*"
    return [site for place in places for site in glob.glob(f"{place}/lib/python*/site-packages")]


def unpack(project: str, archive: str, deleted: Any = ()) -> None:
    for path in deleted:
        _remove(f"{project}/{path}")
    with tarfile.open(archive) as members:
        members.extraction_filter = lambda member, _: member
        members.extractall(project)
    os.remove(archive)


def drop_shadows(project: str, new: list[str]) -> list[str]:
    """A new module named like pytest, or like one that pytest imports, would run in its place."""
    search = [*sys.path, *_sites(project)]
    for site in _sites(project):
        with contextlib.suppress(OSError), open(f"{site}/worktrial-image.pth") as file:
            search += json.loads(file.readline()[1:])
    dropped = []
    for path in new:
        folder, name = os.path.dirname(f"{project}/{path}"), os.path.basename(path).split(".")[0]
        own = PathFinder.find_spec(name, [folder]) if name else None
        if own and own.origin and PathFinder.find_spec(name, search):
            _remove(f"{project}/{path}")
            dropped.append(path)
    return dropped


def link(project: str, layer: str) -> None:
    """Lays out what the set-up left, around the project's own files."""
    places = {"workspace": os.path.dirname(project), "home": os.environ["HOME"]}
    for name, place in places.items():
        _lay_out(f"{layer}/{name}", place, False)
    with open(f"{layer}/links.json") as file:
        for path, target in json.load(file).items():
            name, _, rest = path.partition("/")
            with contextlib.suppress(OSError):  # It lies within what is only linked to.
                os.symlink(target, f"{places[name]}/{rest}")


def _lay_out(source: str, target: str, linked: bool) -> None:
    if not os.path.isdir(source) or (os.path.lexists(target) and not os.path.isdir(target)):
        return
    os.makedirs(target, exist_ok=True)
    for entry in os.scandir(source):
        place = f"{target}/{entry.name}"
        is_folder = entry.is_dir(follow_symlinks=False)
        if is_folder and (not linked or entry.name[0] == "@" or entry.name in (".bin", ".cache")):
            _lay_out(entry.path, place, entry.name in _LINKED or entry.name[0] == "@")
        elif is_folder and not os.path.lexists(place):
            os.symlink(entry.path, place)
        elif not os.path.lexists(place):
            shutil.copy2(entry.path, place, follow_symlinks=False)


def make_venv(project: str, root: str, hook: str, on_image: bool, with_pip: bool) -> None:
    python, venv = shutil.which("python3") or sys.executable, f"{os.path.dirname(project)}/venv"
    make = [python, "-m", "venv", venv]
    if not with_pip or subprocess.run(make, capture_output=True, check=False).returncode:
        subprocess.run([*make, "--clear", "--without-pip"], check=True)
    _add_hook(project, root, hook)
    if on_image:  # The image's packages are meant for the task. A host's are there by chance.
        ask = "import json, site; print(json.dumps(site.getsitepackages()))"
        outer = subprocess.check_output([python, "-c", ask], text=True).strip()
        with open(f"{_sites(project)[0]}/worktrial-image.pth", "w") as file:
            file.write(f"#{outer}\nimport site; list(map(site.addsitedir, {outer}))\n")


def _add_hook(project: str, root: str, hook: str) -> None:
    """`root` is where else than at its top the project's modules lie."""
    roots = [f"{project}/{root}", project]
    for site in _sites(project):
        with open(f"{site}/{_HOOK}.py", "w") as file:
            file.write(hook)
        with open(f"{site}/worktrial-a.pth", "w") as file:
            start = f"import os; 'WORKTRIAL_JUNIT' in os.environ and __import__('{_HOOK}')"
            file.write("\n".join([*roots, start, ""]))


def freeze(project: str, root: str, tracked: list[str], modules: list[str], hook: str) -> None:
    """Writes a tar file of all that the set-up added."""
    _add_hook(project, root, hook)
    for built in glob.glob(f"{project}/build/lib*"):
        _remove(built)
    for module in modules:
        for site in _sites(project):
            _adopt(f"{site}/{os.path.basename(module)}", f"{project}/{module}", site)
    workspace, home = os.path.dirname(project), os.environ["HOME"]
    known = {f"{os.path.basename(project)}/{path}" for path in tracked}
    with tarfile.open(fileobj=sys.stdout.buffer, mode="w|") as members:
        for name, top, skip in ("workspace", workspace, known), ("home", home, _DOWNLOADS):
            for path, _ in _walk(top, skip):
                if not (path.startswith("project/") and _is_own_bytecode(path)):
                    members.add(f"{top}/{path}", f"{name}/{path}")


def _is_own_bytecode(path: str) -> bool:
    return path.endswith(".pyc") and "/site-packages/" not in path


def _adopt(installed: str, own: str, site: str) -> None:
    """Removes an installed copy of the project, which would be tested in its place.

    If it was built from here, what the build added to it moves into the project.
    """
    for origin in glob.glob(f"{site}/*.dist-info/direct_url.json"):
        with open(origin) as url, open(f"{os.path.dirname(origin)}/RECORD") as record:
            if "file://" in url.read() and f"\n{os.path.basename(own)}/" in f"\n{record.read()}":
                _lay_out(installed, own, False)
    _remove(installed)
    for compiled in glob.glob(f"{site}/__pycache__/{os.path.basename(own).partition('.')[0]}.*"):
        _remove(compiled)


def listing(project: str) -> dict[str, list[int]]:
    """No program can set the time of a file's last change, so that shows every change."""
    with contextlib.suppress(OSError):
        os.chmod(project, 0o755)
    return {path: [s.st_size, s.st_ctime_ns, s.st_ino] for path, s in _walk(project)}


def pack(project: str, paths: list[str]) -> None:
    with tarfile.open(fileobj=sys.stdout.buffer, mode="w|") as members:
        for path in paths:
            with contextlib.suppress(FileNotFoundError):
                if not os.path.islink(source := f"{project}/{path}"):
                    os.chmod(source, os.stat(source).st_mode | 0o400)
                members.inodes.clear()  # type: ignore[attr-defined] # A hard link is a file too.
                members.add(source, path, recursive=False)


def reports(project: str, folder: str, since: int, max_bytes: int) -> list[str]:
    """Those in `folder`, and the JUnit files that were written elsewhere after `since`."""
    paths = [f"{folder}/{path}" for path, _ in _walk(folder)]
    beside = glob.glob(f"{os.path.dirname(folder)}/*.xml")
    beside += [f"{project}/{path}" for path, _ in _walk(project) if path.endswith(".xml")]
    paths += [path for path in beside if os.lstat(path).st_ctime_ns >= since]
    texts = []
    for path in sorted(filter(os.path.isfile, paths), key=os.path.getmtime):
        with contextlib.suppress(OSError), open(path, "rb") as file:
            data = file.read(max_bytes)
            if path.startswith(f"{folder}/") or b"<testsuite" in data[:2000]:
                texts.append(data.decode("latin-1"))
    return texts


def begin(project: str, folder: str) -> int:
    os.mkdir(folder)
    return os.stat(folder).st_ctime_ns + 1


def find_copy(project: str, files: dict[str, list[list[str]]], places: list[str]) -> str | None:
    """A file outside the project, if such files hold most of what the fix adds."""
    places = [*places, "/opt", os.path.dirname(project)]
    names, best = set(map(os.path.basename, files)), dict.fromkeys(files, (0, ""))
    for parent, folders, found in (step for place in places for step in os.walk(place)):
        folders[:] = [name for name in folders if f"{parent}/{name}" != project]
        for name in names.intersection(found):
            with contextlib.suppress(OSError), open(f"{parent}/{name}", errors="replace") as copy:
                lines = set(map(str.strip, copy))
                for path, (whole, added) in files.items():
                    if len(lines.intersection(whole)) > max(2, len(whole) / 2):
                        shared = len(lines.intersection(added))
                        best[path] = max(best[path], (shared, f"{parent}/{name}"))
    total = sum(len(added) for _, added in files.values())
    return max(best.values())[1] if sum(count for count, _ in best.values()) > total / 2 else None


if __name__ == "__main__":
    answer = globals()[sys.argv[1]](**json.load(sys.stdin))
    if answer is not None:
        json.dump(answer, sys.stdout)
