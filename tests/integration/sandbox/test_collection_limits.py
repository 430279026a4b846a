"""The limits on what is collected from a sandbox leave room for the reference."""

import asyncio
import io
import tarfile
from dataclasses import replace

import pytest
from support import by, command, write

import worktrial
from worktrial.contrib.docker import archives
from worktrial.contrib.docker.archives import unpack
from worktrial.core import driver
from worktrial.core.sandbox import SubmissionRefused
from worktrial.core.settings import Limits
from worktrial.core.tree import Entry, Tree
from worktrial.core.units import GB, MB
from worktrial.tasks.discover import find_tasks, load_tasks
from worktrial.tasks.format import LoadOptions


def loaded(folder):
    ((task,),) = asyncio.run(load_tasks(find_tasks([folder]), LoadOptions()))
    return task


@pytest.mark.parametrize("size", [10, 600 * MB, 1 * GB + 1, 7 * GB])
def test_default_sizes_hold_twice_the_reference_and_a_users_own_stand(project, size):
    task = loaded(project.task())
    reference = Tree(project.root, (Entry("big", project.root, False, size),))
    task = replace(task, contents=replace(task.contents, reference=reference))
    for name in ("output", "disk"):
        room = task.room_beyond(Limits(), name)
        assert getattr(Limits(), name) + room >= 2 * size and room % GB == 0
        assert task.room_beyond(Limits(**{name: "5MB"}), name) == 0


def test_the_number_of_files_grows_with_the_reference(project, monkeypatch):
    monkeypatch.setattr(driver, "MAX_FILES", 10)
    project.task("small")
    project.task("large", {f"reference/{n}": "" for n in range(30)})
    project.experiment(command("cd output; seq 31 | xargs touch"))
    rows = by("task", worktrial.run("experiment.yaml"))
    assert "refused: it holds more than 10 files and folders" in project.reasons(rows["small"])
    assert "refused" not in project.reasons(rows["large"])


def test_what_a_harbor_task_excludes_is_not_counted(tmp_path, monkeypatch):
    monkeypatch.setattr(archives, "MAX_FILES", 10)
    write(tmp_path / "app", {f"node_modules/{n}": "" for n in range(20)} | {"main.js": ""})
    with tarfile.open(fileobj=(file := io.BytesIO()), mode="w") as archive:
        archive.add(tmp_path / "app", "app")

    def unpacked(name, exclude):
        file.seek(0)
        (tmp_path / name).mkdir()
        unpack(file, tmp_path / name, MB, exclude)
        return [path.name for path in (tmp_path / name / "app").iterdir()]

    assert unpacked("some", ["node_modules"]) == ["main.js"]
    with pytest.raises(SubmissionRefused):
        unpacked("all", [])
