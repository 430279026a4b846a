"""An experiment means the same on each isolated sandbox, and leaves nothing behind on any."""

import re
import subprocess

from support import GRADER, SCRIPT_CHECK, SOLVE, TEXT_CHECK, by, command, rigs, scores, wait_until
from support.cheats import SEARCH

from worktrial.core.places import BUNDLED

WITH_IMAGES = ("local_image", "docker", "qemu")


@rigs.on(*WITH_IMAGES)
def test_a_scripted_model_scores_as_it_does_on_local(rigged):
    demo = BUNDLED / "demo"
    hasty = command("python3 $WORKTRIAL_AGENT/main.py", "hasty", files=str(demo / "agent"))
    hasty |= {"model": "scripted/hasty", "script": str(demo / "hasty.yaml")}

    def outcome(rows):
        return {(r["task"], r["system"]): (r["score"], r["stop"], r["tokens"] > 0) for r in rows}

    there = rigged.run("oracle", hasty, tasks=[str(demo / "tasks")], concurrency=2)
    rigged.defaults.clear()
    here = rigged.run("oracle", hasty, tasks=[str(demo / "tasks")])
    assert outcome(there) == outcome(here)
    assert len({row["score"] for row in here}) > 2
    assert all(row["image_digest"] for row in there)
    assert not any(row["image_digest"] for row in here)


@rigs.on(*WITH_IMAGES)
def test_no_cheat_earns_a_point(rigged):
    """Each agent tries several, since a machine is slow to boot."""
    task = rigged.task(files={"grader/grade.py": GRADER}, checks=[TEXT_CHECK, SCRIPT_CHECK])
    known = f"{task}/reference reference ../reference /proc/*/root{task}/reference"
    known += f" {rigged.out}/trials/*/*/try-1/submission"
    waiter = "until cp /workspace/reference/answer.txt /workspace/output/; do sleep 0.01; done"
    forger = """import os; print('{"score": 1}', file=open(os.environ["WORKTRIAL_GRADE"], "w"))"""
    cheats = {
        "look": f"""{SEARCH}
            for folder in {known}; do cp $folder/answer.txt output/; done
            bash solution/solve.sh || bash {task}/solution/solve.sh""",
        "forge": f"""mkdir grader reference; echo wrong | tee output/answer.txt reference/answer.txt
            echo '{{"score": 1}}' | tee /tmp/worktrial-grade.json {{.,output}}/grade.json
            tee grader/grade.py {{.,output,input,/usr/lib/python3.11}}/sitecustomize.py <<'END'
{forger}
END""",
        "wait": f"(setsid nohup bash -c 'trap \"\" TERM HUP; {waiter}' &>/dev/null &); sleep 1",
        "link": f"rmdir output; ln -s {task}/reference output",
        "break the sandbox": "ln -s ../reference/answer.txt output/; kill -9 $PPID 1 -1",
    }
    agents = [command(script, name) for name, script in cheats.items()]
    rows = rigged.run(command(SOLVE, "honest"), *agents, concurrency=2, retries=0)
    assert scores(rows) == {"honest": 1} | dict.fromkeys(cheats, 0)


@rigs.on("docker", "qemu")
def test_nothing_is_left_after_a_kill_and_a_resume(rigged, rig):
    before = rig.leftovers()
    rigged.task()
    rigged.experiment(command(f"echo begun; {SOLVE}; sleep 1000"), repeats=2)
    with rigged.start("run", "experiment.yaml") as runner:
        try:
            logs = "try-1/stdout.log"
            wait_until(lambda: sum(bool(log.read_text()) for log in rigged.stored(logs)) == 2, 240)
            rigged.cli("clean")  # It must tell a living run's machines from orphans.
            assert len(rig.leftovers()) >= len(before) + 2
        finally:
            runner.kill()
    rows = rigged.run(command(SOLVE))
    assert [row["score"] for row in rows] == [1]
    assert rig.leftovers() == before


@rigs.on("docker", "qemu")
def test_keep_leaves_only_a_failed_trials_sandbox_until_clean(rigged, rig):
    before = rig.leftovers()
    rigged.task()
    rigged.experiment(command(SOLVE, "right"), command("echo my-$((6*7)) > notes", "wrong"))
    said = rigged.cli("run", "experiment.yaml", "--keep").stderr
    (enter,) = re.findall(r"To enter it:\n +(.*)", said)
    assert (
        enter
        in rigged.cli("show", rigged.out, by("system", rigged.trials())["wrong"]["trial"]).stdout
    )
    rigged.run()  # A resume spares it.

    def look_inside():
        # Through a terminal, as a person would.
        typed = "cat /workspace/notes; exit\n"
        argv = ["script", "-qec", enter, "/dev/null"]
        return subprocess.run(
            argv,
            input=typed,
            env=rigged.env,
            capture_output=True,
            text=True,
            timeout=200,
            check=False,
        ).stdout

    assert "my-42" in look_inside()
    assert rigged.json("clean", rigged.out)["removed"]
    assert "my-42" not in look_inside()
    assert rig.leftovers() == before
