"""A task's data comes from a real S3 server."""

import json
import os
import subprocess
import sys

import pytest
from support import scores, write
from support.conda_forge import from_conda_forge
from support.own_network import own_network
from support.task_data import ADDER, DATA, NO_FILES, STORED

PUT = """
import json, sys, time, s3fs
for _ in range(600):
    try:
        store = s3fs.S3FileSystem(skip_instance_cache=True)
        store.exists("books") or store.mkdir("books")
        for name, text in json.loads(sys.argv[1]).items():
            store.pipe(f"books/{name}", text.encode())
        break
    except Exception as error:
        failure = error
        time.sleep(0.2)
else:
    raise failure
"""


@pytest.mark.real
def test_data_from_a_real_s3_server(project, tmp_path):
    project.env["WORKTRIAL_CACHE"] = str(tmp_path / "cache")
    weed = from_conda_forge("s3", "seaweedfs=4.18") / "bin/weed"
    login = {"accessKey": "made-up-id", "secretKey": "made-up-secret"}
    users = {"identities": [{"name": "test", "credentials": [login], "actions": ["Admin"]}]}
    write(tmp_path, {"s3/users.json": json.dumps(users)})
    project.env |= {
        "HOME": str(tmp_path / "s3"),
        "AWS_ENDPOINT_URL": "http://127.0.0.1:8333",
        "AWS_ACCESS_KEY_ID": login["accessKey"],
        "AWS_SECRET_ACCESS_KEY": login["secretKey"],
        "AWS_EC2_METADATA_DISABLED": "true",
    }
    with own_network() as network, open(os.devnull, "w") as nowhere:
        flags = ["-ip=127.0.0.1", "-dir=.", "-s3", "-s3.config=users.json"]
        flags += ["-master.telemetry=false", "-master.volumeSizeLimitMB=8", "-volume.max=30"]
        network.start(weed, "server", *flags, cwd=tmp_path / "s3", stdout=nowhere, stderr=nowhere)

        def put(files):
            argv = [*network.prefix, sys.executable, "-c", PUT, json.dumps(files)]
            subprocess.run(argv, env=project.env, check=True, timeout=200)

        def run(status=0):
            arguments = ("run", "experiment.yaml", "--task-data", "s3://books")
            return project.cli(*arguments, status=status).stderr

        put(STORED)
        project.prefix = network.prefix
        project.task(files=NO_FILES, data=DATA)
        project.experiment(ADDER)
        assert run().count("Fetching s3://books/v1/") == 2
        assert scores(project.trials()) == {"agent": 1}
        assert "Fetching" not in run()
        put({"v1/key": "the-answer-is-4218\n"})
        assert run().count("Fetching") == 1
        assert scores(project.trials()) == {"agent": 0}
        project.env["AWS_SECRET_ACCESS_KEY"] = "wrong"
        assert "cannot fetch s3://books/v1/" in run(status=2)
    kept = [path.read_bytes() for path in project.out.rglob("*") if path.is_file()]
    assert not any(b"made-up" in content for content in kept)
