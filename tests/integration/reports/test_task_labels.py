"""Tasks' own labels reach every report, page and export of a real run."""

import json
from datetime import date

import pytest
from support import SOLVE, Project, by, command
from support.viewer import Viewer, WrittenRun, text_in, tool_step

import worktrial


@pytest.fixture(scope="module")
def project(tmp_path_factory, bubblewrap):
    project = Project(tmp_path_factory.mktemp("labels"))
    for n, side in enumerate(["tuning", "tuning", "held_out"]):
        labels = {"split": side, "date": date(2024 + n, 1, 1), "Sales region": "NSS"[n]}
        project.task(f"{side}-{n}", {"input/side.txt": side}, labels=labels)
    tuned = command(f"grep -q tuning input/side.txt && {SOLVE}; true", "tuned")
    project.run(tuned, command(SOLVE, "able"))
    return project


def test_report_and_compare_group_by_a_label(project):
    for label, values in (("sales region", ["N", "S"]), ("date", [f"202{n}-01-01" for n in "456"])):
        groups = project.json("report", project.out, "--by", label)["groups"]
        assert [group["value"] for group in groups] == values
    groups = project.json("compare", project.out, "able", "tuned", "--by", "split")["groups"]
    found = [(group["value"], group["tasks"], group["difference"]) for group in groups]
    assert found == [("held_out", 1, 1), ("tuning", 2, 0)]
    assert "By split" in str(worktrial.compare(project.out, "able", "tuned", by="split"))
    assert "By Sales region" in Viewer(project.out).text("/", by="Sales region")


def test_every_form_of_the_report_has_both_gaps(project):
    report = ("report", project.out, "--released", "tuned=2024-06-01")
    gaps = project.json(*report, "--html", "page.html")["gaps"]
    found = [(gap["kind"], gap["system"], gap["difference"]) for gap in gaps]
    assert found == [("held_out", "able", 0), ("held_out", "tuned", 1), ("released", "tuned", 0.5)]
    in_python = worktrial.report(project.out, released={"tuned": date(2024, 6, 1)})
    assert in_python["gaps"] == gaps
    assert in_python.to_polars("gaps").height == 3
    texts = [project.cli(*report, "--format", form).stdout for form in ("table", "markdown")]
    for text in (*texts, text_in((project.root / "page.html").read_text())):
        assert "Tuning against held" in text
        assert "simply be harder or easier" in " ".join(text.split())
    assert "Tuning against held-out tasks" in Viewer(project.out).text("/")


def test_a_trajectory_is_exported_with_its_tasks_labels(tmp_path):
    run = WrittenRun(tmp_path / "run", systems=("alpha",), tasks=("one",))
    run.finish("alpha", "one", 1, steps=[tool_step(command="ls")])
    Project(tmp_path).cli("export", run.path, "--to", "atif", "--out", "atif")
    [path] = tmp_path.glob("atif/*/*/trajectory.json")
    assert json.loads(path.read_text())["extra"]["labels"]["tier"] == "near-term"


@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_an_exported_table_gives_the_same_gaps(project, kind):
    project.cli("export", project.out, "--to", kind, "--out", f"trials.{kind}")
    sources = (project.out, project.root / f"trials.{kind}")
    run, table = (
        worktrial.report(one, released="2024-06-01", by="Sales region") for one in sources
    )
    assert by("system", table["gaps"]).keys() == {"able", "tuned"}
    assert table["gaps"] == run["gaps"]
    assert [group.value for group in table.groups] == ["N", "S"]
