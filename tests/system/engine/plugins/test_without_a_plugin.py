"""With any one folder of contrib/ deleted, and its entry points, all else still works."""

import subprocess
import sys
from importlib.metadata import distribution
from pathlib import Path

import pytest
from support import scores, write

import worktrial

pytestmark = pytest.mark.real

SOURCE = Path(worktrial.__file__).parent
PLUGINS = sorted(path.parent.name for path in SOURCE.glob("contrib/*/__init__.py"))
LOAD_THE_REST = """
import importlib.metadata, importlib.util, sys
assert not any(importlib.util.find_spec("worktrial.contrib." + name) for name in sys.argv[1:])
[point.load() for point in importlib.metadata.distribution("worktrial").entry_points]
"""


def install_without(site, removed):
    """It comes before the real installation on Python's path."""
    (site / "worktrial/contrib").mkdir(parents=True)
    for path in (*SOURCE.iterdir(), *(SOURCE / "contrib").iterdir()):
        if path.name not in ("contrib", "__pycache__") and path.parts[-2:] not in [
            ("contrib", name) for name in removed
        ]:
            (site / "worktrial" / path.relative_to(SOURCE)).symlink_to(path)
    real, gone = distribution("worktrial"), tuple(f"worktrial.contrib.{n}." for n in removed)
    lines = real.read_text("entry_points.txt").splitlines(keepends=True)
    kept = [line for line in lines if not line.partition(" = ")[2].startswith(gone)]
    assert len(kept) < len(lines)
    files = {"METADATA": real.read_text("METADATA"), "entry_points.txt": "".join(kept)}
    write(site / f"worktrial-{real.version}.dist-info", files)


@pytest.mark.parametrize(
    "removed", [*([name] for name in PLUGINS), PLUGINS], ids=[*PLUGINS, "all of them"]
)
def test_the_demo_runs_without(project, removed):
    install_without(site := project.root / "site", removed)
    project.env["PYTHONPATH"] = str(site)
    subprocess.run([sys.executable, "-c", LOAD_THE_REST, *removed], env=project.env, check=True)
    assert [system["missing"] for system in project.json("demo")["systems"]] == [0] * 4
    project.cli("export", "runs/demo", "--to", "card", "--out", "card")
    board = scores(project.json("report", "runs/demo", "--html", "report.html")["systems"])
    assert len(set(board.values())) > 1
