"""Reading Harbor's tasks and their rewards. Nothing here needs Docker."""

import shutil

import pytest
from support import FIXTURES, by, command, write
from system.harbor.helpers import OLD, SAMPLES, SEPARATE, harbor_task, script, steps

from worktrial.contrib.docker.images import bases_in, with_bases
from worktrial.contrib.harbor.format import HarborFormat
from worktrial.contrib.harbor.rewards import NoReward, combined, read_rewards, score_of
from worktrial.contrib.harbor.settings import HarborSettings
from worktrial.contrib.harbor.variables import HostVariables
from worktrial.core.errors import Fault, InputError
from worktrial.tasks.format import LoadOptions

pytestmark = pytest.mark.anyio


async def load(folder, **settings):
    (task,) = await HarborFormat(HarborSettings(**settings)).load(folder, LoadOptions())
    return task


def test_they_are_listed_and_planned_for_docker(files):
    for name, (sample, _, _) in SAMPLES.items():
        harbor_task(files, name, base=sample)
    listed = by("task", files.json("task", "list", "tasks"))
    assert {(row["format"], row["ok"]) for row in listed.values()} == {("harbor", True)}
    assert listed["old"]["labels"] == {"difficulty": "easy", "verifier": "snapshot"}
    run = ("run", "--tasks", "tasks", "--agent", "oracle", "--dry-run")
    assert files.json(*run)["sandbox"] == "docker"
    refusal = files.cli(*run, "--sandbox", "local", status=2).stderr
    assert refusal.count("needs") == 1
    assert "Use --sandbox docker" in refusal
    assert "NAME=OTHER" in files.cli(*run, "--base-image", "ubuntu", status=2).stderr
    files.experiment(command("true", feedback="none"))
    assert "takes no `submit`" in files.cli("run", "experiment.yaml", status=2).stderr


async def test_old_and_new_spellings_mean_the_same(files):
    old = await load(harbor_task(files, "old", base=OLD))
    assert (old.instruction, old.limits.time) == ("Say who you are.", 90)
    assert (old.limits.memory, old.limits.disk) == (2**30, 10 * 2**30)
    spelt = {
        "a": 'version = "1.0"\n[environment]\nmemory = "512m"\nallow_internet = false',
        "b": 'schema_version = "1.4"\n[environment]\nmemory_mb = 512\nnetwork_mode = "no-network"',
    }
    one, other = [await load(harbor_task(files, n, {"task.toml": t})) for n, t in spelt.items()]
    assert (one.limits, one.environment.network, one.cautions) == (
        other.limits,
        other.environment.network,
        (),
    )
    assert not one.environment.network


async def test_the_agent_and_the_tests_have_networks_of_their_own(files):
    toml = 'agent = {network_mode = "allowlist", allowed_hosts = ["*.example.org"]}'
    task = await load(harbor_task(files, files={"task.toml": toml}))
    assert str(task.environment.network) == "*.example.org"
    assert task.driver.plan.steps[0].verifier.network.public


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({"task.toml": "\n[agent]\ntimeout_sec = 1,5"}, "task.toml:3: not valid TOML"),
        ({"task.toml": '\n[agent]\ntimeout_sec = "x"'}, "task.toml:3: agent.timeout_sec: should"),
        ({"task.toml": "source =\xa0'a'"}, "no-break space"),
        ({"task.toml": '[environment]\nmemory = "lots"'}, 'such as "2G"'),
        ({"task.toml": '[environment]\nos = "Windows"'}, ":2: environment.os: Windows cont"),
        ({"task.toml": 'environment.tpu = {type = "v4"}'}, "tpu: is not supported"),
        ({"task.toml": 'environment.allowed_hosts = ["10.0.0.0/8"]'}, "is no host"),
        ({"task.toml": 'environment.mcp_servers = [{name = "a"}]'}, "url: should be an address"),
        ({"task.toml": 'artifacts = ["/app/../etc"]'}, "artifacts[0].source: should be a file"),
        ({"task.toml": '[[steps]]\nname = "a"\n[[steps]]\nname = ".."'}, ":4: steps[1].name"),
        ({"task.toml": '[[steps]]\nname = "a"'}, "steps/a/instruction.md: no such file"),
        (steps("a", "A"), "two steps are called"),
        ({"task.toml": 'steps = [{name = "a"}, {name = "b", agent.user = 7}]'}, "differs between"),
        ({"environment/Dockerfile": None}, "has no docker_image"),
        ({"instruction.md": "# canary\n"}, "instruction.md: is empty"),
        ({"tests/test.sh": None}, "tests/test.sh: no such file"),
        ({"tests/.harborignore": "test.sh"}, "tests/test.sh: no such file"),
        ({"tests/test.sh": "#!/bin/bash\r\n"}, "Windows line ends"),
        ({"trajectory.json": "{}"}, "not supported"),
    ],
)
async def test_what_cannot_be_honoured_is_refused_by_name(files, changes, said):
    with pytest.raises(InputError) as caught:
        await load(harbor_task(files, files=changes))
    assert said in str(caught.value)


@pytest.mark.parametrize(
    "link", ["tests/key", "environment/key", "solution", "instruction.md", "task.toml"]
)
async def test_no_link_brings_in_a_file_of_the_host(files, link):
    task = harbor_task(files)
    outside = shutil.copytree(task, files.root / "outside")
    (outside / link).parent.joinpath("key").touch()
    shutil.rmtree(task / link) if link == "solution" else (task / link).unlink(missing_ok=True)
    (task / link).symlink_to(outside / link)
    with pytest.raises(InputError, match="a link that leaves the task"):
        await load(task)


async def test_what_is_passed_over_is_warned_of(files):
    toml = '[environment]\nskills_dir = "/skills"\n[verifier]\ntimeout_secs = 5'
    unknown, skills = (await load(harbor_task(files, files={"task.toml": toml}))).cautions
    assert unknown.endswith(
        "task.toml:4: verifier.timeout_secs: unknown key, passed over. Did you mean 'timeout_sec'?"
    )
    assert "skills_dir" in skills


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("tests/a.py", "pgrep nginx"),
        ("tests/a.py", "connect('/run/app.sock')"),
        ("tests/a.py", "open('/dev/shm/ring')"),
        ("environment/docker-compose.yaml", "services: {main: {tmpfs: [/app]}}"),
    ],
)
async def test_what_a_snapshot_lacks_is_warned_of_if_no_solution_can_show_it(files, path, text):
    assert not (await load(harbor_task(files, "solved", {path: text}))).cautions
    task = harbor_task(files, files={path: text, "solution/solve.sh": None})
    (caution,) = (await load(task)).cautions
    assert path in caution
    assert "verifier: exposed" in caution
    assert not any("snapshot" in each for each in (await load(task, verifier="exposed")).cautions)


def test_a_variable_must_be_allowed_and_set(files):
    harbor_task(files, files={"task.toml": 'verifier.env.KEY = "${JUDGE_KEY}"'})
    assert files.json("task", "list", "tasks")[0]["ok"]
    plan = ("run", "experiment.yaml", "--dry-run")
    files.experiment("noop", harbor={"allow_env": "JUDGE_KEY"})
    assert "export JUDGE_KEY=" in files.cli(*plan, status=2).stderr
    files.env["JUDGE_KEY"] = "one-made-up-key"
    trials = files.json(*plan)["trials"]
    files.env["JUDGE_KEY"] = "another-made-up-key"
    assert files.json(*plan)["trials"] == trials
    files.experiment("noop")
    assert "allow_env: [JUDGE_KEY]" in files.cli(*plan, status=2).stderr


async def test_a_variable_is_filled_inside_a_header_and_only_as_a_whole_elsewhere(
    files, monkeypatch
):
    def task(header):
        toml = (
            '[[environment.mcp_servers]]\nname = "a"\ntransport = "streamable-http"\n'
            f'url = "http://server:8000/mcp"\nheaders.Authorization = "{header}"'
        )
        return harbor_task(files, files={"task.toml": toml})

    monkeypatch.setenv("TOKEN", "made-up-token")
    allowed = await load(task("Bearer ${TOKEN}:${UNSET:-none}"), allow_env=["TOKEN"])
    assert allowed.environment.tool_servers[0].headers == {
        "Authorization": "Bearer made-up-token:none"
    }
    withheld = await load(task("Bearer ${TOKEN}"))
    assert withheld.environment.tool_servers[0].headers == {"Authorization": "Bearer "}
    assert "allow_env: [TOKEN]" in withheld.unmet[0]
    with pytest.raises(InputError, match="'Authorization' should ask with"):
        await load(task("Bearer ${TOKEN"))
    assert HostVariables(["TOKEN"]).filled({"A": "x ${TOKEN}"}) == {"A": "x ${TOKEN}"}


async def test_what_makes_new_trials_and_what_only_new_grades(files):
    async def change(base, changes=None, **settings):
        tasks = [
            await load(harbor_task(files, "before", base=base)),
            await load(harbor_task(files, "after", changes, base), **settings),
        ]
        seen, graded = zip(
            *[((t.seen_digest, t.environment.image.digest), t.grading_digest) for t in tasks],
            strict=True,
        )
        shutil.rmtree(files.root / "tasks")
        return "trials" if seen[0] != seen[1] else "grades" if graded[0] != graded[1] else None

    mended, slower = (
        {"tests/test.sh": script("true")},
        SEPARATE["task.toml"].replace("[verifier]", "[verifier]\ntimeout_sec = 9"),
    )
    assert await change(OLD, mended) == "trials"
    assert await change(OLD, verifier="exposed") == "trials"
    assert await change(OLD, {"environment/seed.txt": "other"}) == "trials"
    assert await change(OLD, base_images={"test-base:1": "other"}) == "trials"
    assert await change(OLD, reward="speed") == "grades"
    assert await change(OLD, scale=[0, 100]) == "grades"
    assert await change(SEPARATE, mended) == "grades"
    assert await change(SEPARATE, {"task.toml": slower}) == "grades"
    assert await change(OLD, {"tests/notes.draft": "more", "README.md": ""}) is None
    assert await change(OLD, base_images={"unused": "other"}) is None


def test_a_stored_run_opens_and_is_complete(files):
    shutil.copytree(FIXTURES / "harbor-1", files.root, dirs_exist_ok=True)
    found = {row["task"]: row["rewards"] for row in files.json("trials", files.out)}
    assert found == {"separate": {"reward": 1}, "steps": {"reward": 1, "a": 0.25, "b": 0.25}}
    assert "2 already graded" in files.cli("run", "experiment.yaml").stderr


@pytest.mark.parametrize(
    ("written", "rewards"),
    [
        ({"reward.txt": " 0.5\n"}, {"reward": 0.5}),
        ({"reward.txt": "1", "reward.json": '{"a": true, "b": -2}'}, {"a": 1, "b": -2}),
        *(({"reward.txt": text}, None) for text in ("", "nan", "1e999", "0,5", "1\n0")),
        *(
            ({"reward.json": text}, None)
            for text in ("1", "[1]", "{}", '{"a": "1"}', '{"a": NaN}', "[" * 9999, '{"a": 1e999}')
        ),
        ({"rewards.json": '{"a": 1}'}, None),
    ],
)
def test_reward_files(tmp_path, written, rewards):
    write(tmp_path, written)
    if rewards:
        assert read_rewards(tmp_path) == rewards
    else:
        with pytest.raises(NoReward):
            read_rewards(tmp_path)


def test_one_score_of_many_rewards():
    each = [{"a": 1, "b": 0.5}, {"a": 0.5}]
    assert combined(each, "mean") == {"a": 0.75, "b": 0.25}
    assert combined(each, "final") == {"a": 0.5}
    assert [score_of(each[:1], "mean", name) for name in (None, "b")] == [0.75, 0.5]
    assert score_of([{"reward": 0.25, "speed": 9}], "mean", None) == 0.25
    with pytest.raises(Fault, match="Did you mean 'speed'"):
        score_of([{"speed": 1}], "mean", "sped")


@pytest.mark.parametrize(
    ("steps", "scale", "score"),
    [
        ([{"reward": 85}], [0, 100], 0.85),
        ([{"reward": -1}], [-1, 1], 0),
        ([{"a": 2, "b": 0}], [0, 2], 0.5),
        ([{"reward": 5}, {}], [1, 5], 0.5),
        ([{"reward": 2}, {"reward": 0}], [10, 0], 0.9),
    ],
)
def test_a_reward_off_the_scale_is_no_score_until_the_scale_is_given(steps, scale, score):
    with pytest.raises(Fault, match="outside the scale of 0 to 1"):
        score_of(steps, "mean", None)
    assert score_of(steps, "mean", None, scale) == pytest.approx(score)


def test_only_the_bases_of_a_dockerfile_are_replaced():
    text = "ARG V=1\nfrom \\\n a:$V as b\nCOPY --from=b x y\nCOPY --from=0 x y\n"
    text += "FROM --platform=linux/amd64 c\nCOPY --link --from=d:2 x y\nRUN echo from c"
    assert [base.name for base in bases_in(text, {})] == ["a:1", "c", "d:2"]
    replaced = with_bases(text, {"a:$V": "x", "c": "y", "d:2": "z"})
    assert [base.name for base in bases_in(replaced, {})] == ["x", "y", "z"]
    assert replaced.endswith("RUN echo from c")
