"""Unpacks conda-forge's packages for any platform. Nothing in them is run."""

import asyncio
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from worktrial.core.errors import Fault
from worktrial.core.programs import ProgramFailed, output_of

SUBDIRS = {
    ("linux", "x86_64"): "linux-64",
    ("linux", "aarch64"): "linux-aarch64",
    ("darwin", "x86_64"): "osx-64",
    ("darwin", "aarch64"): "osx-arm64",
    ("windows", "x86_64"): "win-64",
}
# What packages may ask of the system that they will run on.
_SYSTEMS = {
    "linux": {"__unix": "0", "__linux": "4.18"},
    "osx": {"__unix": "0", "__osx": "13.5"},
    "win": {"__win": "10"},
}
# Dependencies that nothing here uses. Some hold names that differ in case alone, unlike a Mac's.
_NOT_NEEDED = ("kernel-headers", "ld_impl", "ncurses", "readline", "tk", "tzdata")
_TIME_LIMIT = 1800


async def unpack(specs: Sequence[str], subdir: str, folder: Path, glibc: str = "2.28") -> None:
    """Each package, and each that it depends on, goes to a folder of its name in `folder`."""
    # In a process of its own, because rattler's threads can crash an interpreter as it exits.
    argv = [sys.executable, "-P", "-m", __name__, str(folder), subdir, glibc, *specs]
    try:
        await asyncio.wait_for(output_of(argv), _TIME_LIMIT)
    except (ProgramFailed, TimeoutError) as failure:
        why = str(failure) or "it took too long"
        message = f"cannot download {specs[0]} for {subdir} from conda-forge: {why}"
        raise Fault("sandbox", message, lasting=True) from None


async def _download(folder: str, subdir: str, glibc: str, *specs: str) -> None:
    import rattler
    from rattler.package_streaming import download_and_extract

    has = {**_SYSTEMS[subdir.partition("-")[0]], "__glibc": glibc}
    system = [
        rattler.GenericVirtualPackage(
            rattler.PackageName(name), rattler.Version(version), rattler.BuildString("0")
        )
        for name, version in has.items()
    ]
    records = await rattler.solve(
        ["conda-forge"],
        specs,
        gateway=rattler.Gateway(cache_dir=Path(folder, ".index")),
        platforms=[rattler.Subdir(subdir), "noarch"],
        virtual_packages=system,
    )
    client = rattler.Client.default_client()
    await asyncio.gather(
        *(
            download_and_extract(client, record.url, Path(folder, name), record.sha256)
            for record in records
            if not (name := record.name.normalized).startswith(_NOT_NEEDED)
        )
    )


if __name__ == "__main__":
    try:
        asyncio.run(_download(*sys.argv[1:]))
    except Exception as error:  # noqa: BLE001 - rattler's errors share no base
        print(error, file=sys.stderr, flush=True)
        os._exit(1)
    os._exit(0)
