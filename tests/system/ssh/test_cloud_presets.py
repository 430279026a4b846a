"""The presets, as the clouds' real CLIs understand them. The clouds themselves are stand-ins."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from support.conda_forge import from_conda_forge
from system.ssh.mock_clouds import HOST_KEY, PRIVATE, PUBLIC

pytestmark = [pytest.mark.real, pytest.mark.usefixtures("bubblewrap")]


def borrow_one(prefix, home, **settings):
    """Returns the machine's name, its address, and the requests by their action."""
    script = Path(__file__).with_name("mock_clouds.py")
    offline = ["bwrap", "--dev-bind", "/", "/", "--unshare-net", "--die-with-parent"]
    ended = subprocess.run(
        [*offline, sys.executable, script, json.dumps(settings | {"boot_time": 120})],
        env={"PATH": f"{prefix}/bin:/usr/bin:/bin", "HOME": home, "WORKTRIAL_CACHE": home},
        capture_output=True,
        text=True,
        check=False,
    )
    assert ended.returncode == 0, ended.stderr
    seen = json.loads(ended.stdout)
    assert (seen["host_keys"], seen["listed"], seen["left"]) == ([HOST_KEY], [seen["name"]], [])
    return seen["name"], seen["address"], {sent["Action"]: sent for sent in seen["requests"]}


def test_aws(tmp_path):
    aws = {"region": "us-east-1", "image": "ami-01", "machine_type": "m7i.large"}
    aws |= {"security_group": "sg-01", "subnet": "subnet-01", "key_name": "my key"}
    prefix = from_conda_forge("awscli", "awscli 2.*")
    name, address, sent = borrow_one(prefix, tmp_path, aws=aws | {"address": "public"})
    launch = sent["RunInstances"]
    assert address == PUBLIC
    assert {*aws.values(), name, "worktrial-run", "pilot"} - set(launch.values()) == {"us-east-1"}
    assert launch["NetworkInterface.1.AssociatePublicIpAddress"] == "true"
    assert not [key for key in launch if key.startswith("IamInstanceProfile")]
    assert (
        sent["DescribeInstances"]["Filter.1.Value.1"] == name
    )  # The last, which chose what to end.


@pytest.mark.skipif(
    not os.environ.get("WORKTRIAL_TEST_GCLOUD"), reason="set WORKTRIAL_TEST_GCLOUD=1 to install it"
)
def test_gcloud(tmp_path):
    gcloud = {"project": "lab", "zone": "us-east1-b", "image": "agents", "subnet": "closed"}
    gcloud |= {"machine_type": "g2-standard-4", "address": "private"}
    prefix = from_conda_forge("gcloud", "google-cloud-sdk")
    name, address, sent = borrow_one(prefix, tmp_path, gcloud=gcloud, gpus=1)
    instances = "/compute/v1/projects/lab/zones/us-east1-b/instances"
    launch = sent[f"POST {instances}"]
    assert (address, launch["name"], launch["labels"]["worktrial-run"]) == (PRIVATE, name, "pilot")
    assert not launch.get("serviceAccounts")
    assert list(launch["networkInterfaces"][0]) == ["subnetwork"]
    assert launch["scheduling"]["onHostMaintenance"] == "TERMINATE"
    assert f"DELETE {instances}/{name}" in sent
