"""Task data from a folder or any fsspec URL, kept in the cache under its digest."""

import contextlib
import os
import re
import shutil
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any

from worktrial.core.cache import put_in_place
from worktrial.core.errors import InputError
from worktrial.core.extras import how_to_install
from worktrial.core.places import private_cache, remove_tree, scratch_folder
from worktrial.core.text import Notify, shorten, shown
from worktrial.core.tree import MAX_ENTRIES, Entry, Tree, digest_of
from worktrial.core.units import format_size

Listing = Mapping[str, Mapping[str, Any]]  # By path below the URL. For a single file, by "".

_EXTRAS = {"s3": "s3", "s3a": "s3", "gs": "gs", "gcs": "gs", "hf": "hf"}
# What the different stores call the thing that changes when a file does.
_VERSIONS = ("ETag", "etag", "md5Hash", "blob_id", "Content-MD5", "LastModified", "mtime")


class Absent(InputError):
    """There is nothing at that place."""


def is_url(place: str) -> bool:
    return re.match(r"[A-Za-z][\w+]+://", place) is not None


def checked_root(place: str | None) -> str | None:
    """The value of --task-data, in the form that a run records."""
    if place is None:
        return None
    if not is_url(place):
        if not Path(place).is_dir():
            raise InputError(f"--task-data: there is no folder {shown(Path(place))}.")
        return str(Path(place).resolve())
    return checked_url(place, "--task-data")


def checked_url(url: str, flag: str) -> str:
    if without_secrets(url) != url:
        raise InputError(
            f"{flag}: the URL is recorded with the run, so it may hold no password or query. "
            "Give the store's credentials in its usual variables."
        )
    return url.rstrip("/")


def located(place: str, root: str) -> str:
    """A URL or a real path, with no slash at its end. `root` is what it may be relative to."""
    if not is_url(place) and not Path(place).is_absolute():
        place = f"{root}/{place}"
    return place.rstrip("/") if is_url(place) else os.path.realpath(place)


def without_secrets(text: str) -> str:
    """A URL's password, and its query, which may be a signature."""
    # A password may hold / and @. A port is no password, and an @ after one is part of the path.
    text = re.sub(r"://(?:[^/:\s]+:(?!\d+/)\S*|[^/\s]*)@", "://", text)
    return re.sub(r"(://\S*?)\?[^\s'\"]*", r"\1", text)


def digest_of_data(path: Path) -> str:
    """A file's SHA-256, or for a folder, that of its files' names and SHA-256s."""
    if not path.is_dir():
        return Entry(path.name, path, False).sha256
    return digest_of(sorted([entry.path, entry.sha256] for entry in Tree.scan(path).files()))


def fetch(place: str, sha256: str | None = None, notify: Notify = lambda _: None) -> Path:
    """Returns a file or a folder on this host. With a digest, a cached one needs no network."""
    digest: str | None
    if is_url(place):
        path, digest = _from_url(place, sha256, notify)
    elif (path := Path(place)).exists():
        digest = digest_of_data(path) if sha256 else None
    else:
        raise Absent(f"there is nothing at {shown(path)}.")
    if sha256 and digest != sha256:
        raise InputError(
            f"{without_secrets(place)} has the digest {digest}, and not {shorten(sha256, 64)}. "
            "If it was meant to change, write that as its sha256."
        )
    return path


def as_tree(path: Path, name: str, root: Path) -> Tree:
    """The file or folder at `path`, as `name` in a tree. An empty name is the tree itself."""
    inside = PurePosixPath(name)
    folders = [Entry(str(parent), path, True) for parent in reversed(inside.parents[:-1])]
    if path.is_dir():
        folders += [Entry(name, path, True)] if name else []
        entries = Tree.scan(path).entries
        moved = [replace(e, path=str(inside / e.path)) for e in entries]
        return Tree(root, (*folders, *moved))
    if not name:
        raise InputError("that is one file. Give it a name, such as input/data.csv.")
    if path.name == "content" and path.parent.parent == private_cache("data"):
        # Checks go by a file's extension.
        with contextlib.suppress(FileExistsError):
            os.link(path, path.with_name(f"as-{inside.name}"))
        path = path.with_name(f"as-{inside.name}")
    status = path.stat()
    entry = Entry(name, path.resolve(), False, status.st_size, False, status.st_mtime_ns)
    return Tree(root, (*folders, entry))


def _cached(digest: str | None) -> Path | None:
    if not digest or not re.fullmatch(r"[0-9a-f]{64}", digest):
        return None
    content = private_cache("data") / digest / "content"
    if content.exists() and digest_of_data(content) == digest:
        return content
    remove_tree(content.parent)  # If it is there, it was damaged.
    return None


def _from_url(url: str, sha256: str | None, notify: Notify) -> tuple[Path, str]:
    if sha256 and (known := _cached(sha256)):
        return known, sha256
    try:
        return _download_if_new(url, notify)
    except InputError:
        raise
    except FileNotFoundError as error:
        if error.__cause__ is None or "404" in str(error.__cause__) or not url.startswith("http"):
            raise Absent(f"there is nothing at {without_secrets(url)}.") from None
        why = str(error.__cause__)  # Over HTTP, every failure comes as a missing file.
    except ImportError as error:
        if extra := _EXTRAS.get(url.partition(":")[0]):
            problem = f"cannot fetch {without_secrets(url)} without more packages."
            raise InputError(f"{problem} {how_to_install(extra)}") from None
        why = str(error)
    except Exception as error:  # noqa: BLE001 - each store's library has errors of its own
        why = str(error) or type(error).__name__
    raise InputError(without_secrets(f"cannot fetch {url} ({shorten(why, 300)})."))


def _download_if_new(url: str, notify: Notify) -> tuple[Path, str]:
    from fsspec.core import url_to_fs

    store, top = url_to_fs(url, skip_instance_cache=True)
    listing = _list(store, top)
    versions = [[name, info.get("size"), _version(info)] for name, info in listing.items()]
    memo = private_cache("data") / f"seen-{digest_of([url, versions])}"
    can_tell = all(version for _, _, version in versions)
    if can_tell and memo.exists() and (known := _cached(digest := memo.read_text())):
        return known, digest
    size = sum(info.get("size") or 0 for info in listing.values())
    notify(f"Fetching {without_secrets(url)} ({format_size(size)}).")
    with scratch_folder(private_cache("data").parent) as scratch:
        content = scratch / "entry/content"
        for name, info in listing.items():
            (content / name).parent.mkdir(parents=True, exist_ok=True)
            _copy(store, info, content / name)
        digest = digest_of_data(content)
        if _cached(digest) is None:
            put_in_place(content.parent, private_cache("data") / digest)
    memo.write_text(digest)
    return private_cache("data") / digest / "content", digest


def _list(store: Any, top: str) -> Listing:
    is_web_folder = top.startswith("http") and top.endswith("/")  # Its page's links are its files.
    if not is_web_folder and (info := store.info(top))["type"] == "file":
        return {"": info}
    prefix, listing = top.rstrip("/") + "/", {}
    for path, info in sorted(store.find(top, detail=True).items()):
        if path.endswith("/"):  # A mark that stands for a folder.
            continue
        name = path.removeprefix(prefix)
        if {"", ".", ".."} & set(name.split("/")) or "\0" in name:
            raise InputError(f"{without_secrets(path)!r} cannot be a file's name. Rename it.")
        listing[name] = info
    if not listing:
        raise FileNotFoundError(top)
    if len(listing) > MAX_ENTRIES:
        raise InputError(f"{without_secrets(top)} holds more than {MAX_ENTRIES:,} files.")
    return listing


def _version(info: Mapping[str, Any]) -> str | None:
    return next((str(info[key]) for key in _VERSIONS if info.get(key)), None)


def _copy(store: Any, info: Mapping[str, Any], target: Path) -> None:
    if shutil.disk_usage(target.parent).free < (info.get("size") or 0):
        raise OSError("the cache's disk is too small. Set WORKTRIAL_CACHE to a larger one")
    store.get_file(info["name"], str(target))
