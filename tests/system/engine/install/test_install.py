"""worktrial as a user gets it: from a wheel or a git URL, away from the checkout."""

import ast
import contextlib
import functools
import json
import os
import subprocess
import sys
import tempfile
import tomllib
import zipfile
from pathlib import Path

import pytest
import yaml
from support import (
    FIXTURES,
    NO_DOCKER,
    ROOT,
    SOLVE,
    SUPPORT,
    Project,
    command,
    require,
    scores,
    write,
)
from support.conda_forge import from_conda_forge
from support.ordinary_user import USER, as_ordinary_user
from support.own_network import own_network
from support.peers import output_of
from support.task_data import ADDER, DATA, NO_FILES, STORED
from system.ale.helpers import DOUBLE, append, copy_tasks
from system.builtin_agent.helpers import VENDORS
from system.ray.cluster import NO_CLOUD, PATIENT

from worktrial.contrib.ale.worker.packages import PACKAGES
from worktrial.core.places import cache_folder

PIP = (sys.executable, "-m", "pip")

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
EXTRAS = sorted(PROJECT["optional-dependencies"].keys() - {"dev"})
NEWEST_PYTHON = "python=3.14"
STORES = {"s3": "s3://books", "gs": "gs://books", "hf": "hf://datasets/acme/books"}
install = pytest.mark.install


def build_wheel(folder):
    output_of(*PIP, "wheel", "--no-deps", "--wheel-dir", folder, ROOT)
    (wheel,) = folder.glob("*.whl")
    return wheel


def assert_is_the_demo(report):
    systems = {row["system"]: row for row in report["systems"]}
    assert [row["missing"] for row in systems.values()] == [0] * 4
    assert 1 == systems["oracle"]["score"] > systems["careful"]["score"] > systems["hasty"]["score"]
    assert systems["hasty"]["score"] > systems["noop"]["score"] == 0


@pytest.mark.real
def test_the_wheel_holds_the_whole_package_and_runs_the_demo(project, tmp_path):
    require((ROOT / ".git").exists(), "this is not a git checkout")
    wheel, site = build_wheel(tmp_path / "dist"), tmp_path / "site"
    listing = ("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", "worktrial")
    sources = output_of(*listing, cwd=ROOT / "src").split("\0")
    with zipfile.ZipFile(wheel) as archive:
        packed = {name for name in archive.namelist() if ".dist-info/" not in name}
    assert packed == {name for name in sources if (ROOT / "src" / name).is_file()}

    output_of(*PIP, "install", "--no-deps", "--no-compile", "--target", site, wheel)
    project.env["PYTHONPATH"] = str(site)
    ended = project.cli("demo", "--json", launcher=("-v", site / "bin/worktrial"))
    assert_is_the_demo(json.loads(ended.stdout))
    assert f"{site}/worktrial/runner/" in ended.stderr  # With -v, Python names each file it loads.
    assert f"{ROOT}/src/worktrial" not in ended.stderr


class Installation:
    """An ordinary user with a new environment. Only pip can reach anything but loopback."""

    def __init__(self, home, base, network):
        self.home, self.network, self.bin = home, network, home / "venv/bin"
        self.as_user = as_ordinary_user({base}, home / "stash")
        self.env = {"PATH": f"{self.bin}:/usr/bin:/bin", "HOME": str(home), "TMPDIR": str(home)}
        self.env["DOCKER_HOST"] = NO_DOCKER
        self.run_online(base / "bin/python3", "-m", "venv", self.bin.parent)

    def hand_over(self, folder):
        output_of("chown", "-R", f"{USER}:{USER}", folder)

    def run_online(self, *argv):
        return output_of(*self.as_user, *argv, cwd=self.home, env=pip_settings() | self.env)

    def pip_install(self, *arguments):
        self.run_online("pip", "install", "--no-compile", *arguments)
        self.run_online("pip", "check")


def pip_settings():
    """Where this host gets packages from, as variables that another user's pip can be given."""
    settings = {}
    for line in output_of(*PIP, "config", "list").splitlines():
        key, _, value = line.partition("=")
        section, _, name = key.partition(".")
        if section in ("global", "install") and name != "cache-dir":
            settings[f"PIP_{name.upper().replace('-', '_')}"] = ast.literal_eval(value)
    wanted = ("PIP_", "SSL_CERT_", "REQUESTS_CA_", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY")
    settings |= {key: value for key, value in os.environ.items() if key.upper().startswith(wanted)}
    return settings | {"PIP_CACHE_DIR": str(pip_cache())}


def pip_cache():
    folder = cache_folder() / "test-programs/pip-cache"
    folder.mkdir(parents=True, exist_ok=True)
    os.chown(folder, USER, USER)
    return folder


@contextlib.contextmanager
def installation(base):
    # Ray's sockets need a short path.
    with own_network() as network, tempfile.TemporaryDirectory(prefix="") as home:
        os.chown(home, USER, USER)
        yield Installation(Path(home), Path(base).resolve(), network)


class UsersProject(Project):
    def __init__(self, user):
        super().__init__(Path(tempfile.mkdtemp(dir=user.home)))
        self.user, self.env = user, dict(user.env)
        self.prefix = [*user.network.prefix, *user.as_user]

    def start(self, *arguments, launcher=None):
        self.user.hand_over(self.root)
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        argv = [*self.prefix, self.user.bin / "worktrial", *map(str, arguments)]
        return subprocess.Popen(argv, cwd=self.root, env=self.env, text=True, **pipes)

    def python(self, source):
        return output_of(*self.prefix, "python", "-c", source, cwd=self.user.home, env=self.env)

    def trials(self):
        return self.json("trials", self.out)


@pytest.fixture(scope="module")
def pinned(bubblewrap):
    """The wheel with no extra, on this Python, with the pinned dependencies."""
    with installation(sys.base_prefix) as user:
        write(user.home, {"constraints.txt": (ROOT / "constraints.txt").read_text()})
        wheel = build_wheel(user.home / "dist")
        user.hand_over(user.home)
        user.pip_install("-c", "constraints.txt", wheel)
        yield user


@pytest.fixture(scope="module")
def newest(bubblewrap):
    """The last commit with every extra, on the newest Python, with the newest dependencies."""
    # pip's partial clone of a shallow repository can make git start fetches without end.
    shallow = output_of("git", "rev-parse", "--is-shallow-repository", cwd=ROOT)
    require(shallow == "false\n", "this checkout is shallow: run `git fetch --unshallow`")
    with installation(from_conda_forge("python", NEWEST_PYTHON)) as user:
        origin = user.home / "origin.git"
        output_of("git", "clone", "--bare", "--no-hardlinks", ROOT, origin)
        user.hand_over(origin)
        user.pip_install(f"worktrial[{','.join(EXTRAS)}] @ git+{origin.as_uri()}")
        print(user.run_online("pip", "freeze"))  # Shown beside a failure.
        yield user


def scripted(project, *turns):
    write(project.root, {"script.yaml": yaml.safe_dump({"conversations": [{"turns": [*turns]}]})})
    return {"model": "scripted/any", "script": "script.yaml"}


def use_acp(project):
    project.task()
    write(project.root, {"agent/main.py": (FIXTURES / "acp-agent/main.py").read_text()})
    agent = {"harness": "acp", "command": "python3 $WORKTRIAL_AGENT/main.py lingers"}
    project.experiment(agent | {"files": "agent"} | scripted(project, {"say": SOLVE}))


def use_ale(project):
    append(copy_tasks(project), "\nimport cv2, pandas\n")
    project.experiment(command(DOUBLE))


def use_builtin(project):
    project.task()
    agent = {"harness": "builtin"} | scripted(project, {"shell": SOLVE}, {"say": "Done."})
    project.experiment(*(agent | {"name": api, "api": api} for api in VENDORS))


def use_a2a(project):
    project.task()
    project.experiment({"harness": "a2a", "url": "http://127.0.0.1:9"})


def use_ray(project):
    project.task()
    project.experiment("oracle", executor="ray", ray_address="127.0.0.1:6379")


def use_store(project, url):
    project.task(files=NO_FILES, data={key: f"{url}/{path}" for key, path in DATA.items()})
    project.experiment(ADDER)


def use_cloud(project, cloud):
    project.task()
    project.experiment(
        command("true", model=f"{cloud}/m", base_url="http://127.0.0.1:9/projects/p")
    )


USES = {"a2a": use_a2a, "acp": use_acp, "ale": use_ale, "builtin": use_builtin, "ray": use_ray}
USES |= {
    cloud: functools.partial(use_cloud, cloud=cloud) for cloud in ("azure", "bedrock", "vertex")
}
USES |= {extra: functools.partial(use_store, url=url) for extra, url in STORES.items()}


def assert_all_pass(project, count=1):
    rows = project.run()
    assert [(row["score"], row["isolated"]) for row in rows] == [(1, True)] * count


@install
@pytest.mark.parametrize("which", ["pinned", "newest"])
def test_the_first_commands(request, which):
    project = UsersProject(user := request.getfixturevalue(which))
    where = project.python("import os, worktrial; print(os.getuid(), worktrial.__file__)")
    assert where.startswith(f"{USER} {user.home}/venv/")
    assert "demo" in project.cli("--help").stdout
    assert "local" in project.cli("doctor").stdout
    assert_is_the_demo(project.json("demo"))
    assert all(row["isolated"] for row in project.json("trials", "runs/demo"))
    project.cli("report", "runs/demo", "--html", "report.html")
    assert "careful" in (project.root / "report.html").read_text()
    project.cli("export", "runs/demo", "--to", "card", "--out", "card")
    assert "careful" in (project.root / "card/card.md").read_text()
    with project.start("view", "runs/demo", "--port", 0, "--no-open") as viewer:
        try:
            address = viewer.stdout.readline().strip()
            assert address, viewer.stderr.read()
            get = f"from urllib.request import urlopen; print(urlopen({address!r}).read())"
            assert "careful" in project.python(get)
        finally:
            viewer.kill()


def refusal(user, extra):
    if extra == "llama":
        return UsersProject(user).cli("demo", "--real", status=2).stderr
    USES[extra](project := UsersProject(user))
    return project.cli("run", "experiment.yaml", status=2).stderr


@install
@pytest.mark.parametrize("extra", EXTRAS)
def test_a_missing_extra_is_named(pinned, extra):
    said = refusal(pinned, extra)
    assert f"Install the extra `{extra}`:\n" in said
    assert f" 'worktrial[{extra}] @ file://{pinned.home}/dist/" in said


@install
def test_the_command_in_the_message_installs_the_extra(pinned):
    pinned.run_online("sh", "-c", refusal(pinned, "acp").splitlines()[-1])
    try:
        use_acp(project := UsersProject(pinned))
        assert_all_pass(project)
    finally:
        pinned.run_online("pip", "uninstall", "--yes", "agent-client-protocol")


@install
@pytest.mark.parametrize(("extra", "trials"), [("acp", 1), ("ale", 1), ("builtin", len(VENDORS))])
def test_an_extra_runs_trials(newest, extra, trials):
    USES[extra](project := UsersProject(newest))
    assert_all_pass(project, trials)


@install
def test_all_that_ales_graders_import_is_there(newest):
    modules = sorted(PACKAGES.keys() - {"torch"} | {"google.genai"})
    assert (
        UsersProject(newest).python(f"import {', '.join(modules)}; print('all')").endswith("all\n")
    )


START_RAY = """
ray start --head --node-ip-address=127.0.0.1 --disable-usage-stats --include-dashboard=false \
    --num-cpus=1 --num-gpus=0 --memory=4000000000 --object-store-memory=200000000 >&2
"$@"
"""


@install
def test_trials_run_on_ray(newest):
    write(newest.home, NO_CLOUD)
    use_ray(project := UsersProject(newest))
    project.env |= {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": "made-up"}
    project.env |= {"RAY_USAGE_STATS_ENABLED": "0", **PATIENT}
    alone = project.prefix
    project.prefix = [*alone, "sh", "-ec", START_RAY, "sh"]
    project.cli("run", "experiment.yaml")
    project.prefix = alone
    assert scores(project.trials()) == {"oracle": 1}


@pytest.fixture(scope="module")
def store_settings(newest, tmp_path_factory):
    """Each library is sent to one server on loopback, and looks for credentials nowhere else."""
    folder = write(tmp_path_factory.mktemp("books"), STORED)
    script = SUPPORT / "mock_stores.py"
    server = newest.network.start(sys.executable, script, folder, stdout=subprocess.PIPE, text=True)
    with server.stdout:
        url = server.stdout.readline().strip()
    return {
        "AWS_ENDPOINT_URL": url,
        "AWS_ACCESS_KEY_ID": "made-up-id",
        "AWS_SECRET_ACCESS_KEY": "made-up-secret",
        "AWS_EC2_METADATA_DISABLED": "true",
        "STORAGE_EMULATOR_HOST": url,
        "FSSPEC_GS_TOKEN": "anon",
        "NO_GCE_CHECK": "true",
        "GCSFS_NO_TELEMETRY": "true",
        "GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT": "false",  # It would ask Google for the bucket's kind.
        "HF_ENDPOINT": url,
        "HF_HUB_DISABLE_TELEMETRY": "1",
        "HF_HUB_DISABLE_XET": "1",
    }


@install
@pytest.mark.parametrize("extra", STORES)
def test_task_data_is_fetched_from_a_store(newest, store_settings, extra):
    USES[extra](project := UsersProject(newest))
    project.env |= store_settings
    assert_all_pass(project)
    assert "Fetching" not in project.cli("run", "experiment.yaml").stderr
