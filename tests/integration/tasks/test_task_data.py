"""Data that lies apart from its task: in a folder, on the web, or in a bucket."""

import functools
import hashlib
import http.server
import json
import threading

import pytest
from support import scores, write
from support.task_data import ADDER, DATA, NO_FILES, STORED

KEY_DIGEST = hashlib.sha256(STORED["v1/key"].encode()).hexdigest()


@pytest.fixture
def project(project, tmp_path):
    project.env["WORKTRIAL_CACHE"] = str(tmp_path / "cache")
    return project


@pytest.fixture
def web(tmp_path):
    """Its URL, and the paths that it was asked for."""
    asked = []

    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_message(self, *_):
            asked.append(self.path)

    handler = functools.partial(Handler, directory=write(tmp_path / "site", STORED))
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,)).start()
        yield f"http://127.0.0.1:{server.server_port}", asked
        server.shutdown()


def test_the_same_data_is_the_same_trial_wherever_it_comes_from(project, web):
    project.task(files=NO_FILES, data=DATA)
    (row,) = project.run(ADDER, flags=["--task-data", "site"])
    assert row["score"] == 1
    assert project.run(flags=["--task-data", web[0]]) == [row]
    project.cli("regrade", project.out, "--all")
    assert scores(project.trials()) == {"agent": 1}


def test_data_with_a_digest_is_fetched_once_and_again_if_damaged(project, web):
    url, asked = web
    pinned = {"from": f"{url}/v1/key", "sha256": KEY_DIGEST.upper()}
    project.task(files={"reference/answer.txt": None}, data={"reference/answer.txt": pinned})
    assert project.json("task", "list", "tasks")[0]["ok"]
    assert not asked
    assert scores(project.run({"harness": "oracle"})) == {"oracle": 1}
    asked.clear()
    project.run()
    assert not asked
    assert (project.root / "cache/data").stat().st_mode & 0o077 == 0
    (project.root / f"cache/data/{KEY_DIGEST}/content").write_text("damaged")
    assert scores(project.run()) == {"oracle": 1}
    assert asked


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        ({"input/a": {"from": "URL/v1/key", "sha256": "0" * 64}}, f"has the digest {KEY_DIGEST}"),
        ({"input/a": {"from": "../../site/v1/key", "sha256": "?"}}, f"the digest {KEY_DIGEST}"),
        ({"input/a": "URL/none?signature=hush"}, "data.input/a: there is nothing at http://"),
        ({"input/a": "v1/key"}, "Say where the data is, with --task-data"),
        ({"input": "URL/v1/key"}, "that is one file. Give it a name"),
        ({"input/a": "nosuch://hush@b/c"}, "cannot fetch nosuch://b/c"),
        ({"input/../../a": "v1/key"}, "should be a path inside"),
        ({"input/a": "nosuch://me:hu/s@hush@b/c"}, "cannot fetch nosuch://b/c"),
        ({"input": "URL/v1/", "reference/a": "URL/v1/key"}, "lies within the input"),
        ({"output/a": "v1/key"}, "should be input or reference"),
        ({"input/a": {"form": "v1/key"}}, "Did you mean 'from'?"),
    ],
)
def test_data_that_cannot_be_used_is_refused_before_any_trial(project, web, data, expected):
    project.task(data=json.loads(json.dumps(data).replace("URL", web[0])))
    project.experiment(ADDER)
    said = project.cli("run", "experiment.yaml", status=2).stderr
    assert expected in " ".join(said.split())
    assert "task.yaml:" in said
    assert "hush" not in said
    assert not project.out.exists()
