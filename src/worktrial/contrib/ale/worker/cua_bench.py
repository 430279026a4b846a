"""A stand-in for the little of `cua_bench` that ALE's tasks use."""

import base64
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

_PIECE = 4 * 1024 * 1024
# What the real session can do besides. None of ALE's own tasks uses any of it.
_LACKING = """
apps check_status click click_element close close_all_windows computer double_click drag
execute_action execute_javascript get_accessibility_tree get_element_rect get_snapshot hotkey
install_app key launch_app launch_application launch_window move_to os_type page right_click
right_click_element screenshot scroll serve_static start step type vnc_url wait_until_ready
""".split()  # noqa: SIM905


@dataclass
class Task:
    description: str
    task_id: str | None = None
    metadata: dict[str, Any] | None = None
    computer: dict[str, Any] | None = None


def _marker(function: Any = None, *_: Any, **__: Any) -> Any:
    """Hooks are found by name, so a decorator has nothing to do, with or without arguments."""
    return function if callable(function) else lambda hook: hook


tasks_config = setup_task = evaluate_task = _marker


class DesktopSession:
    """The sandbox, reached by asking the runner."""

    def __init__(self, ask: Callable[..., Any], true_exit_codes: bool) -> None:
        self._ask, self._true_exit_codes = ask, true_exit_codes
        self.interface = self
        self.missed: str | None = None  # Kept, because a grader may swallow the error.

    def __getattr__(self, name: str) -> Any:
        if name in _LACKING:
            self.missed = name
        raise AttributeError(f"the session has no {name}")

    async def run_command(self, command: str, *, check: bool = True) -> dict[str, Any]:
        stdout, stderr, code = self._ask("run", command)
        # ALE's pinned cua_bench reports success whatever happened, and its scores rest on that.
        code = code if self._true_exit_codes else 0
        if check and code:
            raise RuntimeError(f"a command ended with status {code}: {stderr or stdout}")
        return {"success": code == 0, "stdout": stdout, "stderr": stderr, "return_code": code}

    shell_command = run_command

    async def read_bytes(self, path: str) -> bytes:
        content = bytearray()
        while True:
            piece = base64.b64decode(self._ask("read", str(path), len(content), _PIECE))
            content += piece
            if len(piece) < _PIECE:
                return bytes(content)

    async def read_file(self, path: str) -> str:
        return (await self.read_bytes(path)).decode()

    async def write_bytes(self, path: str, data: bytes) -> None:
        self._ask("write", str(path), base64.b64encode(data).decode())

    async def write_file(self, path: str, text: str) -> None:
        await self.write_bytes(path, text.encode())

    write_text = write_file

    async def file_exists(self, path: str) -> bool:
        return bool(self._ask("is_file", str(path)))

    async def directory_exists(self, path: str) -> bool:
        return bool(self._ask("is_folder", str(path)))

    async def list_dir(self, path: str) -> list[str]:
        return list(self._ask("list", str(path)))

    async def create_dir(self, path: str) -> None:
        self._ask("make_folder", str(path))

    async def delete_dir(self, path: str) -> None:
        self._ask("remove_folder", str(path))
