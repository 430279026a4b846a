"""What `task mine` works out from a project's own files: its set-up, and how tests report."""

import contextlib
import json
import re
import shlex
import tomllib
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from typing import Any

from worktrial.plugins import digest_of

_MANIFEST = re.compile(
    r"(^|/)(pyproject\.toml|setup\.(py|cfg)|[\w-]*requirements[\w./-]*\.txt|package\.json|Gemfile"
    r"|Pipfile|go\.mod|Cargo\.toml|pom\.xml|build\.gradle(\.kts)?|composer\.json)$"
)
_LOCK = re.compile(r"(\.lock|-lock\.\w+|shrinkwrap\.json|(^|/)go\.sum)$")
_FOR_TESTS = ("test", "tests", "testing", "dev")  # The first that a project has is taken.
# Steps that fetch what the project needs, or clear the way for that.
_INSTALLS = re.compile(
    r"install|bootstrap|\b(ci|i|sync|download|fetch|clone|venv|curl|wget|deps|rm|clean)(?![\w/.-])"
    r"|dependency:|\byarn(\s+-\S+)*\W*$"
)
_STEP = re.compile(r"""(?:'[^']*'|"(?:\\.|[^"\\])*"|\\.|&(?!&)|[^;&\n])+(?:&&|;|\n|$)""", re.DOTALL)
_SCRIPT = re.compile(r"\s*(npm|yarn|pnpm)\s+(?:run\s+)?([\w:-]+)(\s+--(?!\S).*)?\s*")
_REPORTERS = {
    "mocha": '--no-bail --reporter xunit --reporter-option output="$WORKTRIAL_JUNIT"',
    "vitest": '--reporter=default --reporter=junit --outputFile="$WORKTRIAL_JUNIT"',
    "jest": '--json --outputFile="$WORKTRIAL_JUNIT"',
    "ava": "--tap",
}
_NODE = 'export NODE_OPTIONS="--test-reporter=junit --test-reporter-destination=$WORKTRIAL_JUNIT"'


def is_about_dependencies(path: str) -> bool:
    return bool(_MANIFEST.search(path) or _LOCK.search(path))


@dataclass(frozen=True)
class Files:
    """A project at one commit."""

    paths: Collection[str]
    read: Callable[[str], bytes]

    def keys(self, path: str, *within: str) -> dict[str, Any]:
        """Of a TOML or JSON file. One that cannot be read has none."""
        with contextlib.suppress(ValueError, LookupError, TypeError):
            text = self.read(path).decode("utf-8-sig")
            found: Any = tomllib.loads(text) if path.endswith(".toml") else json.loads(text)
            for key in within:
                found = found[key]
            return dict(found)
        return {}

    def dependencies_digest(self) -> str:
        """Commits with the same can share a set-up. Bots raise minor versions every few days."""
        return digest_of(re.sub(r"(\d+)(\.\w+)+", r"\1", str([*self._dependencies()])))

    def _dependencies(self) -> Iterator[object]:
        for path in filter(_MANIFEST.search, self.paths):
            if path.endswith("package.json"):
                yield {k: v for k, v in self.keys(path).items() if k.endswith("ependencies")}
            elif path.endswith("pyproject.toml"):
                own = self.keys(path, "project") | self.keys(path, "tool", "poetry")
                yield [v for key, v in own.items() if re.search("dependencies|group|scripts", key)]
                yield self.keys(path, "dependency-groups"), self.keys(path, "build-system")
            elif not re.search(r"doc|lint|mypy", path):
                yield path, self.read(path).decode(errors="replace")


def usual_setup(files: Files, command: str) -> str | None:
    """What a newcomer to the project would try."""
    if "package.json" in files.paths and not re.search(r"python|pytest", command):
        if "pnpm-lock.yaml" in files.paths:  # npm cannot follow its ways of naming packages.
            named = re.match(r"pnpm@[\d.]+", str(files.keys("package.json").get("packageManager")))
            return f"npm install -g {named[0] if named else 'pnpm@9'} && pnpm install"
        locked = "npm ci || " * ("package-lock.json" in files.paths)
        return f"{locked}npm install --legacy-peer-deps"
    others = [*_for_tests(files), *["pytest"] * ("pytest" in command)]
    project = files.keys("pyproject.toml", "project")
    extras = project.get("optional-dependencies", {})
    old_style = b"\n".join(map(files.read, ("setup.py", "setup.cfg"))).decode(errors="replace")
    extra = _first_for_tests(extras or re.findall(r"(\w+)['\"]?\s*[:=]\s*[\[(\n]", old_style))
    ways = []
    if project or "setup.py" in files.paths or files.keys("pyproject.toml", "build-system"):
        ways.append(["-e", f".[{extra}]" if extra else ".", *others])
    if not ways or (project and not files.keys("pyproject.toml", "build-system")):
        # An application is often no package, and cannot be installed.
        ways.append([*project.get("dependencies", ()), *extras.get(extra, ()), *others])
    lines = (shlex.join(["pip", "install", *map(str, way)]) if way else "true" for way in ways)
    return " || ".join(lines) if ways[0] else None


def _for_tests(files: Files) -> list[str]:
    """pip's arguments for what the tests need, and for a file of requirements."""
    groups = files.keys("pyproject.toml", "dependency-groups")
    wanted = list(groups.get(_first_for_tests(groups) or "", ()))
    for item in wanted[:100]:
        wanted += groups.get(item.get("include-group", ""), ()) if isinstance(item, dict) else ()
    for place in (["dev-dependencies"], *(["group", name, "dependencies"] for name in _FOR_TESTS)):
        wanted += files.keys("pyproject.toml", "tool", "poetry", *place)
    # A group for development also has linters and documentation, which take minutes to install.
    found = [p for p in wanted if isinstance(p, str) and p != "pytest" and not _is_tool(p)]
    forms = "requirements-{} requirements_{} requirements/{} {}-requirements {}/requirements"
    lists = (f"{form.format(name)}.txt" for name in _FOR_TESTS for form in forms.split())
    for path in ("requirements.txt", next((p for p in lists if p in files.paths), "")):
        found += ["-r", path] * (path in files.paths)
    return found


def _first_for_tests(names: Collection[str]) -> str | None:
    return next((name for name in _FOR_TESTS if name in names), None)


def _is_tool(requirement: str) -> bool:
    tools = r"ruff|mypy|pyright|black|flake8|pylint|sphinx|furo|mkdocs|hatch|twine|tox|pre-commit"
    return re.match(tools, requirement, re.IGNORECASE) is not None


def build_steps(setup: str) -> str | None:
    """Those that install nothing. What they make, such as compiled code, depends on the source."""
    steps = [step for step in _STEP.findall(setup) if not _INSTALLS.search(step)]
    if all(re.match(r"\s*(cd|export|set|source|\.)\s", step) for step in steps):
        return None
    return "".join(steps).strip().removesuffix("&&").strip("; \n")


def portable(command: str) -> str:
    """The user's own virtual environment is not in the sandbox, and ours is on the PATH."""
    return re.sub(
        r"(?<!\S)(?:/|\.?venv/|~/)\S*?(?<=/)bin/(?:(python)[\d.]*|(pytest|pip))(?!\S)",
        r"\1\2",
        command,
    )


def reporting(command: str, files: Files) -> str:
    """With the flags that make a JavaScript runner report each test."""
    if "WORKTRIAL_JUNIT" in command:
        return command
    runs, gap = command, " "
    if script := _SCRIPT.fullmatch(command):
        runs = str(files.keys("package.json", "scripts").get(script[2], ""))
        gap = " -- " if script[1] == "npm" and not script[3] else " "
    if re.search(r"\bnode\b.* --test(?!\S)", runs) and "--test-reporter" not in runs:
        return f"{_NODE}; {command}"
    words = re.split(r"[\s/]+", re.split(r"&&|;|\|", runs)[-1])
    flags = (flags for runner, flags in _REPORTERS.items() if {runner, f"{runner}.js"} & {*words})
    return next((command + gap + own for own in flags), command)
