"""Programs that a sandbox's own Python runs. They need only the standard library of 3.8."""

from functools import cache
from importlib.resources import files


@cache
def program(name: str, python: str = "python3") -> tuple[str, ...]:
    """The command line that runs one. It holds the source, so there is no file to lose."""
    return (python, "-I", "-S", "-c", files(__name__).joinpath(f"{name}.py").read_text("utf-8"))
