"""Gets a named image, or a Dockerfile's, out of Docker as an archive."""

import contextlib
import json
import shutil
from pathlib import Path

from worktrial.core.environment import Image
from worktrial.core.errors import Fault
from worktrial.core.leases import labels_for
from worktrial.core.programs import ProgramFailed, output_of
from worktrial.sandbox.roots.archive import BadImage


async def export(image: Image, archive: Path, run: str) -> dict[str, str]:
    """Writes the archive, and returns the variables that the image sets."""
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
