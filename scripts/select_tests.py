"""Prints the system suites that a change can break, for `make test-real ONLY=...`.

A suite is a folder of tests/system, such as `docker` or `engine/desktop`. There are two more:
`docs` is the tests that read the manual, and `all` is everything. Whatever is in doubt selects
`all`. With `--passed`, this notes that the checkout has passed, as a base for later changes.
"""

import os
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path

ALL = "all"
ALWAYS = "engine/real_model"

PROVIDERS = {"cua", "docker", "qemu", "ray", "ssh"}
HARNESSES = {"agent_clis", "builtin_agent", "services"}
FORMATS = {"ale", "harbor", "questions", "tau"}
CHECKS = {"hidden_tests", "questions"}
READERS = {"ale", "eee", "harbor", "helm", "inspect", "lm_eval", "promptfoo", "terminal_bench"}
ANALYSES = {"analyses", "bayes", "evaluators"}
AUTHORS = {"cases", "projects"}
PLUGINS = PROVIDERS | HARNESSES | FORMATS | CHECKS | READERS | ANALYSES | AUTHORS


def engine(*topics: str) -> set[str]:
    return {f"engine/{topic}" for topic in topics}


ENGINE = engine(
    "bridges",
    "browser",
    "desktop",
    "faults",
    "install",
    "limits",
    "manual",
    "office",
    "plugins",
    "python",
    "real_model",
    "sandboxes",
    "tasks",
)
SUITES = PLUGINS | ENGINE | {"docs", ALL}

# The suites that use another plugin, or its tests' helpers. A test on a provider's rig needs no
# entry: it is in that provider's suite wherever it lies.
USED_BY = {
    "agent_clis": {"projects", *engine("sandboxes")},
    "ale": engine("install"),
    "builtin_agent": {"agent_clis", "evaluators", "harbor", *engine("install")},
    "docker": {"harbor", *engine("sandboxes")},
    "evaluators": engine("python"),
    "questions": {"evaluators", *engine("python")},
    "ray": engine("install"),
    "services": {"agent_clis", *engine("install")},
}

# The tutorial, a plugin of each kind, and the notebook.
_WHOLE_ENGINE = engine("manual", "plugins", "python")
_RUNS_AGENTS = HARNESSES | FORMATS | {"cua", "evaluators", "ray"}
_GRADES = CHECKS | FORMATS | AUTHORS | {"evaluators"}
_GRADES |= engine("faults", "limits", "office", "tasks")
_REPORTS = READERS | ANALYSES | engine("browser", "faults", "install")

# What each engine package selects. Those that every trial or command passes through are left out,
# and so select everything: core, sandbox, guest, runner, store, cli and the public modules.
PACKAGES = {
    "agents": _RUNS_AGENTS | engine("bridges", "desktop", "faults", "limits", "sandboxes"),
    "api": _REPORTS | HARNESSES,  # Their tests and conformance suites call it.
    "authoring": CHECKS | FORMATS | AUTHORS | {"evaluators"} | engine("tasks"),
    "bridges": _RUNS_AGENTS | engine("bridges", "desktop", "limits"),
    "files": _GRADES | _REPORTS | {"docker"},
    "gateway": _RUNS_AGENTS | engine("faults", "limits", "sandboxes"),
    "grading": _GRADES,
    "reports": _REPORTS | {"questions"},
    "results": _REPORTS | {"questions"},
    "stats": _REPORTS,
    "tasks": _GRADES | PROVIDERS | engine("desktop", "install", "sandboxes"),
    "viewer": ANALYSES | {"projects", *engine("browser", "install")},
}

# From a file, or a folder with its closing slash, to suites. The longest match decides.
TABLE: dict[str, set[str]] = {
    **{f"src/worktrial/{name}/": suites | _WHOLE_ENGINE for name, suites in PACKAGES.items()},
    **{f"src/worktrial/contrib/{name}/": {name, *USED_BY.get(name, ())} for name in PLUGINS},
    **{f"tests/system/{name}/": {name, *USED_BY.get(name, ())} for name in PLUGINS | ENGINE},
    "src/worktrial/bundled/desk/": {"agent_clis", *engine("install")},
    "src/worktrial/bundled/suite/": engine("install", "tasks"),
    "tests/integration/cli/test_docs.py": {"docs"},
    "tests/integration/reports/test_reports.py": {"bayes"},
    "tests/integration/sandbox/test_sandbox_conformance.py": PROVIDERS | engine("sandboxes"),
    "tests/integration/api/": engine("python"),
    "tests/integration/runner/test_disturbances.py": engine("faults"),
    "examples/": {"docs", *engine("python")},
    "docs/": {"docs"},
    "README.md": {"docs"},
    "CHANGELOG.md": {"docs"},
    "CONTRIBUTING.md": {"docs"},
    # `make lint` and `make test` see to these.
    "benchmarks/": set(),
    "tests/golden/": set(),
    "tests/integration/": set(),
    "tests/unit/": set(),
}


def suites_of(path: str) -> set[str]:
    known = [key for key in TABLE if path == key or (key.endswith("/") and path.startswith(key))]
    return TABLE[max(known, key=len)] if known else {ALL}


def select(paths: Iterable[str]) -> list[str]:
    """No paths means that the change is unknown, not that there is none."""
    each = [suites_of(path) for path in paths]
    chosen = {ALWAYS}.union(*each)
    return [ALL] if ALL in chosen or not each else sorted(chosen)


def git(*arguments: str) -> str | None:
    """What it prints, or None if it fails."""
    try:
        return subprocess.check_output(["git", *arguments], text=True, stderr=subprocess.DEVNULL)
    except (OSError, subprocess.CalledProcessError):
        return None


def changed_since(base: str) -> list[str] | None:
    """Committed or not, and a moved file under both its names. None if git cannot tell."""
    tracked = git("diff", "-z", "--name-only", "--no-renames", "--end-of-options", base, "--")
    untracked = git("ls-files", "-z", "--others", "--exclude-standard")
    if tracked is None or untracked is None:
        return None
    return sorted(filter(None, (tracked + untracked).split("\0")))


def passed_file() -> Path:
    cache = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return Path(cache, "worktrial-ci", "passed")


def find_change() -> tuple[str, list[str]]:
    """A base, and the paths that differ from it. With no base to trust, there are no paths."""
    if given := os.environ.get("CI_BASE"):
        return given, changed_since(given) or []
    fork = git("merge-base", "HEAD", "origin/main") or git("merge-base", "HEAD", "main")
    if fork and (paths := changed_since(fork.strip())):
        return fork.strip(), paths
    # A fresh clone of main does not say how many of its commits are new, so HEAD~1 is a guess.
    if passed_file().is_file() and (passed := passed_file().read_text().strip()):
        return passed, changed_since(passed) or []
    return "", []


def note_passed() -> None:
    """Only a commit can be a base, so a checkout with other changes leaves no note."""
    if changed_since("HEAD") == [] and (commit := git("rev-parse", "HEAD")):
        passed_file().parent.mkdir(parents=True, exist_ok=True)
        passed_file().write_text(commit)


def main() -> None:
    if sys.argv[1:] == ["--passed"]:
        note_passed()
        return
    base, paths = find_change()
    suites = " ".join(select(paths))
    why = f"paths changed since {base}: {len(paths)}" if paths else "the change is not known"
    print(f"System tests: {suites} ({why}).", file=sys.stderr)
    print(suites)


if __name__ == "__main__":
    main()
