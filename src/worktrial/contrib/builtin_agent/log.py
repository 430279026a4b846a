"""One short line for each thing that happens. The trajectory has the whole of it."""

from worktrial.core.text import printable, shorten


def log(depth: int, text: str) -> None:
    print("    " * depth + shorten(printable(" ".join(text.split())), 200), flush=True)
