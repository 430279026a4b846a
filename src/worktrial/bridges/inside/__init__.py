"""Programs that a sandbox's own Python runs. They need only the standard library of 3.8."""

from worktrial.core.places import source_of


def program(name: str, python: str) -> tuple[str, ...]:
    """The command line that runs one. It holds the source, so there is no file to lose."""
    return (python, "-I", "-S", "-c", source_of(f"bridges/inside/{name}.py"))
