"""The command that installs a missing extra."""

import importlib.metadata
import json
import shlex
import sys

import pytest
from support import write

from worktrial.core.extras import how_to_install

PIP = (sys.executable, "-m", "pip")


@pytest.mark.parametrize(
    ("origin", "target"),
    [
        (None, [".[ray]"]),
        ({"url": "file:///my%20clone", "dir_info": {}}, ["/my clone[ray]"]),
        ({"url": "file:///clone", "dir_info": {"editable": True}}, ["-e", "/clone[ray]"]),
        ({"url": "file:///w.whl", "archive_info": {}}, ["worktrial[ray] @ file:///w.whl"]),
        (
            {
                "url": "ssh://git@example.com/all",
                "vcs_info": {"vcs": "git", "commit_id": "abc", "requested_revision": "main"},
                "subdirectory": "tools",
            },
            ["worktrial[ray] @ git+ssh://git@example.com/all@abc#subdirectory=tools"],
        ),
    ],
)
def test_an_extra_is_to_come_from_where_worktrial_came(tmp_path, monkeypatch, origin, target):
    record = {"METADATA": "Name: worktrial\nVersion: 1\n"}
    record |= {"direct_url.json": json.dumps(origin)} if origin else {}
    write(tmp_path / "worktrial-1.dist-info", record)
    monkeypatch.syspath_prepend(tmp_path)
    assert importlib.metadata.version("worktrial") == "1"
    sentence, line = how_to_install("ray").splitlines()
    assert shlex.split(line) == [*PIP, "install", *target]
    assert ("in a clone" in sentence) == (origin is None)
