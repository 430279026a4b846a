"""Which sandboxes an agent can run in, and how its packages name them."""

from worktrial.core.errors import InputError
from worktrial.core.sandbox import Platform

_NPM_SYSTEMS = {"linux": "linux", "darwin": "darwin", "windows": "win32"}
_NPM_PROCESSORS = {"x86_64": "x64", "aarch64": "arm64"}


def require(platform: Platform, harness: str, *, bash: bool = False, windows: bool = True) -> None:
    """Without bash, an agent that needs it would start, fail at every command, and score 0."""
    known = platform.system in _NPM_SYSTEMS and platform.processor in _NPM_PROCESSORS
    if not known or (platform.system == "windows" and not windows):
        raise InputError(
            f"{harness} cannot run on {platform.system} with {platform.processor} processors. "
            "Choose another harness, such as `builtin`, which works from the host."
        )
    if bash and platform.shell[0] == "sh":
        raise InputError(f"{harness} needs bash, and the sandbox has none. Add it to the image.")


def npm_platform(platform: Platform) -> tuple[str, str]:
    return _NPM_SYSTEMS[platform.system], _NPM_PROCESSORS[platform.processor]


def npm_suffix(platform: Platform, *, with_libc: bool = False) -> str:
    """How the name of a native program's package ends, such as linux-x64-musl."""
    musl = ["musl"] if with_libc and platform.libc == "musl" else []
    return "-".join([*npm_platform(platform), *musl])


def executable(platform: Platform, path: str) -> str:
    return f"{path}.exe" if platform.system == "windows" else path
