"""Which of a project's files are its tests, their configuration and their hooks."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

_TESTS = re.compile(
    r"(^|/)([Tt]ests?|specs?|e2e|unit_?tests|test[-_]?data|(__)?(tests|snapshots|fixtures)(__)?)/"
    r"|^testing/|(^|/)(__mocks__/|tests?\.\w+$|tests?[-_][^/]*$)|[-_.](tests?|spec|test-d)\.\w+$"
    r"|\.(snap|feature|golden|t)$"
    r"|(Tests?|Spec)\.(java|kt|scala|cs|swift|php)$"
)
_CONFIGURATION = re.compile(
    r"(^|/)("
    r"conftest\.py|\.?pytest\.(ini|toml)|tox\.(ini|toml)|noxfile\.py|setup\.(cfg|py)|pyproject\.toml"
    r"|\.coveragerc|runtests\.\w+|[^/]*\.(pth|pyc)"
    r"|package\.json|\.npmrc|\.yarnrc[^/]*|\.(mocha|babel|swc|nyc|c8|tap)rc[^/]*|tsconfig[^/]*\.json"
    r"|(jest|vite|vitest|babel|ava|karma|playwright)\.(config|conf|setup|workspace)\.[^/]*"
    r"|setupTests\.\w+|(GNU)?[Mm]akefile|[Jj]ustfile|Rakefile|\.rspec|phpunit\.xml[^/]*"
    r"|pom\.xml|[^/]*\.gradle(\.kts)?|(gradle|mvn)w|Cargo\.toml|go\.(mod|work)"
    r")$"
    # Python and Node load these before any test, with no import.
    r"|(^|/)(sitecustomize|usercustomize|[^/]*\.(dist|egg)-info|node_modules|\.cargo|\.mvn)(/|\.|$)"
)


def is_test(path: str) -> bool:
    return _TESTS.search(path) is not None


@dataclass(frozen=True)
class Protected:
    """The files to which an agent's changes never reach the grading."""

    commands: str = ""  # A script that they name is protected too.
    more: Sequence[str] = ()  # Patterns, as are the exceptions.
    editable: Sequence[str] = ()
    hidden: Collection[str] = ()  # The files of the hidden tests, whatever they are called.

    def __contains__(self, path: str) -> bool:
        if path in self.hidden or self.is_added(path):
            return True
        if _matches(path, self.editable):
            return False
        if "pytest" not in self.commands and re.search(r"(^|/)test[^/]*\.py$", path):
            return True  # unittest imports every such file.
        return is_test(path) or bool(_CONFIGURATION.search(path)) or self._is_run(path)

    def is_added(self, path: str) -> bool:
        return _matches(path, self.more)

    def _is_run(self, path: str) -> bool:
        """As a program or by an interpreter. A file that a compiler is given is source."""
        start = r"(^|[;&|(]|\b(sh|bash|source|node|python[\d.]*|ruby|perl)\s)\s*(\w+=\S*\s+)*(\./)?"
        is_named = path in self.commands
        return is_named and bool(re.search(rf"{start}{re.escape(path)}(?!\S)", self.commands, re.M))


def _matches(path: str, patterns: Sequence[str]) -> bool:
    return any(fnmatchcase(path, p) or path.startswith(p.rstrip("/") + "/") for p in patterns)
