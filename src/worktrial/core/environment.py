"""What a task asks of its machine: an image, a network, and hardware."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field, PlainValidator

from worktrial.core.errors import SettingError
from worktrial.core.settings import PathText, Settings, as_list
from worktrial.core.text import shown
from worktrial.core.tree import Entry, Tree, digest_of
from worktrial.core.units import Size

DEFAULT_IMAGE = "python:3.12-slim"
IMAGE_VARIABLE = "WORKTRIAL_IMAGE"
_ARCHIVES = (".tar", ".tar.gz", ".tgz", ".tar.xz")


@dataclass(frozen=True)
class Start:
    """To start an image as Docker does: in its own folder, with its entry point."""

    digest: str  # Of all this as the task states it, since the variables may hold secrets.
    user: str | None = None  # The agent's. This and the next are by default the image's.
    workdir: str | None = None
    env: Mapping[str, str] = field(default_factory=dict, repr=False, hash=False)
    # For a Compose file: what it may refer to, and the service that it is laid over.
    variables: Mapping[str, str] = field(default_factory=dict, repr=False, hash=False)
    service: Mapping[str, Any] = field(default_factory=dict, hash=False)


@dataclass(frozen=True)
class Image:
    """A recipe. It starts from a name, an archive, a Dockerfile or a Compose file."""

    name: str | None = None
    archive: Path | None = None  # A root file system, as `docker export` writes one.
    context: Tree | None = None  # The folder that holds the Dockerfile or the Compose file.
    dockerfile: str | None = None  # Both relative to `context`.
    compose: str | None = None
    service: str = "main"  # The Compose service in which the agent works.
    apt: tuple[str, ...] = ()
    pip: tuple[str, ...] = ()
    # Only a provider with the ability `containers` honours these two.
    start: Start | None = None
    bases: tuple[tuple[str, "Image"], ...] = ()  # What stands in for each of these full names.

    @classmethod
    def named(cls, name: str, base: Path, key: str = "image") -> "Image":
        if name.lower().endswith(_ARCHIVES):
            if not (archive := base / Path(name).expanduser()).is_file():
                raise SettingError(key, f"there is no file {shown(archive)}.")
            return cls(archive=archive.resolve())
        if not re.fullmatch(r"[a-z0-9][\w.:/@-]*", name):
            raise SettingError(key, f"{name!r} is no image's name. Write one such as ubuntu:24.04.")
        return cls(name)

    @classmethod
    def default(cls) -> "Image":
        try:
            return cls.named(os.environ.get(IMAGE_VARIABLE) or DEFAULT_IMAGE, Path.cwd())
        except SettingError as error:
            raise SettingError("", f"${IMAGE_VARIABLE}: {error}") from None

    @property
    def has_base(self) -> bool:
        return any((self.name, self.archive, self.context))

    def on(self, base: "Image") -> "Image":
        """A recipe that names only packages is laid over another."""
        if self.has_base:
            return self
        return replace(base, apt=base.apt + self.apt, pip=base.pip + self.pip)

    @property
    def digest(self) -> str:
        """Of the recipe. What a name stood for when it was built is the provider's to say."""
        files = [self.context.digest, self.dockerfile, self.compose] if self.context else None
        archive = _archive_digest(self.archive) if self.archive else None
        recipe: list[object] = [self.name, archive, files, self.service, self.apt, self.pip]
        recipe += [self.start.digest] if self.start else []
        return digest_of(recipe + [[name, other.digest] for name, other in self.bases])

    def __str__(self) -> str:
        file = self.archive.name if self.archive else None
        if self.context:
            file = shown(self.context.root / (self.compose or self.dockerfile or ""))
        return " + ".join(filter(None, (self.name or file, *self.apt, *self.pip)))


def full_name(name: str) -> str:
    """One spelling for all that Docker takes to be the same image."""
    name = re.sub(r"^((index\.)?docker\.io/)?(library/)?", "", name)
    return name if re.search(r"[:@]", name.rpartition("/")[2]) else f"{name}:latest"


_ARCHIVE_DIGESTS: dict[tuple[Path, int, int], str] = {}


def _archive_digest(path: Path) -> str:
    """Many tasks share one archive, and it may be gigabytes."""
    status = path.stat()
    if (key := (path, status.st_size, status.st_mtime_ns)) not in _ARCHIVE_DIGESTS:
        _ARCHIVE_DIGESTS[key] = Entry(path.name, path, False).sha256
    return _ARCHIVE_DIGESTS[key]


def _package(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][^\s'\"`$\\]*", name):
        raise ValueError(f"{name!r} is no package. Write a list, such as [jq, 'pandas==2.2.3'].")
    return name


_Packages = Annotated[list[Annotated[str, AfterValidator(_package)]], BeforeValidator(as_list)]


class ImageSettings(Settings):
    name: PathText | None = Field(None, min_length=1)
    dockerfile: PathText | None = None
    compose: PathText | None = None
    service: str = "main"
    apt: _Packages = Field(default_factory=list)
    pip: _Packages = Field(default_factory=list)

    def resolve(self, base: Path) -> Image:
        """`base` is the folder that paths are relative to."""
        packages: dict[str, Any] = {"apt": tuple(self.apt), "pip": tuple(self.pip)}
        if len(list(filter(None, (self.name, self.dockerfile, self.compose)))) > 1:
            raise SettingError("image", "give only one of name, dockerfile and compose.")
        if self.name:
            return replace(Image.named(self.name, base), **packages)
        if not (file := self.dockerfile or self.compose):
            return Image(**packages)
        if not (path := base / file).is_file():
            raise SettingError("image", f"there is no file {shown(path)}.")
        if base.resolve().is_relative_to(path.parent.resolve()):
            raise SettingError(
                "image",
                f"all that lies beside {file} can be copied into the image, references too. "
                f"Move it to a folder of its own, such as environment/{path.name}.",
            )
        kind: dict[str, Any] = {"dockerfile" if self.dockerfile else "compose": path.name}
        return Image(context=Tree.scan(path.parent), service=self.service, **kind, **packages)


def _as_image(value: object) -> object:
    if not isinstance(value, str):
        return value
    last = value.rpartition("/")[2]
    if "Dockerfile" in last:
        return {"dockerfile": value}
    return {"compose" if last.endswith((".yaml", ".yml")) else "name": value}


ImageSetting = Annotated[ImageSettings, BeforeValidator(_as_image)]


@dataclass(frozen=True)
class Network:
    """What a sandbox may reach, besides its model. By default, nothing."""

    public: bool = False
    hosts: tuple[str, ...] = ()  # Each a name, *.name or an address, with or without a :port.
    use_hosts_proxy: bool = False  # For https. That proxy then decides what may be reached.

    def __bool__(self) -> bool:
        return self.public or bool(self.hosts)

    def lists(self, host: str, port: int) -> bool:
        host = host.lower().removesuffix(".")
        return any(fnmatchcase(asked, h) for h in self.hosts for asked in (host, f"{host}:{port}"))

    def __str__(self) -> str:
        return "public" if self.public else ", ".join(self.hosts) or "none"


def as_network(value: object) -> Network:
    if value in ("none", "public"):
        return Network(public=value == "public")
    if not isinstance(value, list):
        raise ValueError("should be none, public, or a list of hosts such as [api.example.com].")
    for host in value:
        if not re.fullmatch(r"(\*\.)?[a-z0-9]([a-z0-9.-]*[a-z0-9])?(:\d{1,5})?", str(host).lower()):
            raise ValueError(
                f"{host!r} is no host. Write a name alone, such as api.example.com, "
                "'*.example.com' or example.com:8080."
            )
    return Network(hosts=tuple(sorted({str(host).lower() for host in value})))


NetworkSetting = Annotated[Network, PlainValidator(as_network)]


class Hardware(Settings):
    """The least that a machine must have."""

    cpus: float | None = Field(None, gt=0)
    memory: Size | None = None
    gpus: int = Field(0, ge=0)
