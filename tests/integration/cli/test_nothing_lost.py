"""What `clean` spares, which files a command replaces, and whom the viewer answers."""

import os
import signal
import socket
from pathlib import Path

import httpx2
import polars as pl
import pytest
from matplotlib.figure import Figure
from support import FIXTURES, write
from support.sharing import exported
from support.viewer import Viewer

from worktrial.core.errors import InputError
from worktrial.results.outputs import check_output
from worktrial.viewer import guard
from worktrial.viewer.guard import user_at
from worktrial.viewer.serve import launcher_for

RUN = FIXTURES / "format-1/run"


def test_clean_removes_kept_sandboxes_only_of_the_runs_that_are_named(project):
    project.task()
    project.env["WORKTRIAL_CACHE"] = str(cache := project.root / "cache")

    def kept():
        return sorted(path.name.split("-")[1] for path in cache.glob("machines/local-*"))

    for name in ("one", "two"):
        project.cli("run", "--tasks", "tasks", "--agent", "noop", "--keep", "--out", name)
    project.cli("clean")
    assert kept() == ["one", "two"]
    project.cli("clean", "one")
    assert kept() == ["two"]
    project.cli("clean", "--kept")
    assert kept() == []


@pytest.mark.parametrize(
    ("name", "flags"),
    [
        ("t.csv", ["export", "--to", "csv", "--out", "t.csv"]),
        ("t.parquet", ["export", "--to", "parquet", "--out", "t.parquet"]),
        ("README.md", ["export", "--to", "card", "--out", "README.md"]),
        ("site/card.html", ["export", "--to", "card", "--out", "site"]),
        ("index.html", ["report", "--html", "index.html"]),
        ("logo.svg", ["report", "--plot", "logo.svg"]),
        ("logo.png", ["report", "--plot", "logo.png"]),
    ],
)
def test_a_command_replaces_only_what_it_wrote(files, name, flags):
    write(files.root, {name: "my own work", "other.csv": "system,task,score\na,t,1\n"})
    before = sorted(Path(name).parent.iterdir())
    assert f"{name}: exists" in files.cli(*flags, RUN, status=2).stderr
    assert (Path(name).read_text(), sorted(Path(name).parent.iterdir())) == ("my own work", before)
    Path(name).unlink()
    files.cli(*flags, RUN)
    first = Path(name).read_bytes()
    Path(name).chmod(0o600)
    files.env["WORKTRIAL_CACHE"] = str(files.root / "cache")  # As on another machine.
    files.cli(*flags, "other.csv")
    assert Path(name).read_bytes() != first and Path(name).stat().st_mode & 0o077 == 0
    check_output(Path(name))


def test_a_users_own_file_of_the_same_format_is_not_taken_for_an_output(tmp_path):
    table = pl.DataFrame({"system": ["a"], "task": ["t"], "repeat": [1], "score": [1]})
    table.write_csv(tmp_path / "results.csv")
    table.write_parquet(tmp_path / "results.parquet")
    for name in ("chart.png", "chart.svg"):
        (figure := Figure()).subplots().grid()
        figure.savefig(tmp_path / name, dpi=150, metadata={"Date": None})
    exported(RUN, "card", tmp_path / "README.md")
    others = {
        "README.md": (tmp_path / "README.md").read_text() + "\n## My notes\n",
        "index.html": "<!doctype html><title>What worktrial found</title>",
        "trajectory.json": '{"schema_version": "ATIF-v1.8", "steps": []}',
        "cut.parquet": "PAR1",
    }
    write(tmp_path, others)
    for path in tmp_path.iterdir():
        with pytest.raises(InputError, match="is not replaced"):
            check_output(path)


@pytest.mark.parametrize("to", ["eee", "atif"])
def test_nor_does_an_export_of_many_files(tmp_path, to):
    exported(RUN, to, tmp_path / "out")
    exported(RUN, to, tmp_path / "out")
    (file := next(tmp_path.rglob("*.json"))).write_text('{"mine": 1}')
    with pytest.raises(InputError, match="is not replaced"):
        exported(RUN, to, tmp_path / "out")
    assert file.read_text() == '{"mine": 1}'


def test_the_viewer_needs_a_token_by_default(files):
    with files.start("view", RUN, "--port", 0) as viewer:
        try:
            address = viewer.stdout.readline().strip()
            site, _, token = address.partition("?token=")
            assert len(token) >= 32, viewer.stderr.read()
            with httpx2.Client(trust_env=False) as client:
                for page in ("", "trials", "status", "?token="):
                    assert client.get(site + page).status_code == 401
                assert client.get(address).status_code == 200
                assert client.get(site + "trials").status_code == 200
                moved = client.get(address, headers={"accept": "text/html"})
                assert moved.headers["location"] == "/"
        finally:
            viewer.send_signal(signal.SIGINT)


def test_a_cookie_that_reaches_another_user_is_no_use_to_them(monkeypatch):
    client = Viewer(RUN, token="sixteen-letters-or-more").client
    monkeypatch.setattr(guard, "user_at", lambda *_: "1000")
    client.get("/?token=sixteen-letters-or-more")
    assert client.get("/status").status_code == 200
    monkeypatch.setattr(guard, "user_at", lambda *_: "1001")
    assert client.get("/status").status_code == 401


@pytest.mark.skipif(not Path("/proc/net/tcp").exists(), reason="needs Linux")
def test_the_user_behind_a_connection_is_found():
    with socket.create_server(("127.0.0.1", 0)) as server:
        with socket.create_connection(address := server.getsockname()) as client:
            assert user_at(client.getsockname(), address) == str(os.geteuid())
        assert user_at(("127.0.0.1", 1), address) is None


def test_a_browser_is_given_the_token_in_a_private_file():
    with launcher_for("http://127.0.0.1:1/?token=secret") as page:
        assert "secret" in page.read_text() and "secret" not in str(page)
        assert page.stat().st_mode & 0o077 == 0
    assert not page.exists()
