"""On a machine that cannot make sandboxes."""

from pathlib import Path

import pytest
from support import by


@pytest.mark.real
def test_without_bubblewrap_run_refuses_doctor_explains_and_demo_goes_on(files):
    programs = files.root / "bin"
    programs.mkdir()
    for program in Path("/usr/bin").iterdir():
        if program.name != "bwrap":
            (programs / program.name).symlink_to(program)
    files.env["PATH"] = str(programs)
    refusal = files.cli("run", "--tasks", "builtin:demo", "--agent", "noop", status=2).stderr
    assert "apt-get install bubblewrap" in refusal
    assert not (files.root / "runs").exists()
    assert "apt-get install bubblewrap" in files.cli("doctor", status=1).stdout
    demo = files.cli("demo")
    assert "goes on without isolation" in demo.stderr
    assert "Not isolated" in demo.stdout
    assert by("system", files.json("report", "runs/demo")["systems"])["oracle"]["score"] == 1
