"""A system that nothing can digest is measured again by each run, unless that one resumes."""

import shutil
import signal

from support import FIXTURES, by, command, is_running, unique_sleep, wait_until, write

QUESTIONS = "id,question,answer\n" + "".join(f"q{n},What is {n} times 0?,0\n" for n in range(3))


def on_host(project, **more):
    """It notes each start, and does what a file outside the experiment says."""
    write(project.root, {"q.csv": QUESTIONS, "behaviour.sh": ""})
    project.defaults = {"tasks": ["q.csv"], "concurrency": 1}
    script = f"cd {project.root}; echo >> starts; . ./behaviour.sh"
    return command(script, "host", runs_in="host", **more)


def starts(project):
    return len((project.root / "starts").read_text())


def test_a_finished_run_never_answers_for_it_and_is_never_pooled_with_the_next(project):
    first = by("trial", project.run(on_host(project), "oracle"))
    told = project.cli("run", "experiment.yaml").stderr
    assert "host may have changed" in told and "no longer has" not in told
    second = by("trial", project.trials())
    assert starts(project) == 6 and len(second) == 6
    assert {second[trial]["system"] for trial in first.keys() & second.keys()} == {"oracle"}
    # A filter that leaves it out leaves its trials as they are.
    assert by("trial", project.run(flags=["--only-agent", "oracle"])).keys() == second.keys()
    project.cli("run", "experiment.yaml", "--out", "other")
    systems = project.json("report", project.out, "other")["systems"]
    assert sorted(system["trials"] for system in systems) == [3, 3, 6]
    assert not project.json("verify", project.out)["problems"]
    assert "measurement" not in project.cli("diff", project.out, "other").stdout


def test_with_a_version_it_is_measured_once_for_each(project):
    for version, expected in (("1", 3), ("1", 3), ("2", 6)):
        project.run(on_host(project, version=version))
        assert starts(project) == expected


def test_an_interrupted_run_resumes(project):
    project.experiment(on_host(project))
    sleep = unique_sleep()
    write(project.root, {"behaviour.sh": f"[ $(wc -l < starts) != 2 ] || {sleep}"})
    runner = project.start("run", "experiment.yaml")
    wait_until(lambda: is_running(sleep))
    runner.send_signal(signal.SIGKILL)
    runner.communicate()
    assert {row["status"] for row in project.run()} == {"graded"} and starts(project) == 4


def test_a_stored_run_still_answers_for_its_function_alone(project):
    shutil.copytree(FIXTURES / "measured-1", project.root, dirs_exist_ok=True)
    assert not project.json("verify", "run")["problems"]

    def next_steps():
        planned = project.json("run", "experiment.yaml", "--out", "run", "--dry-run")["trials"]
        return {trial["system"]: trial["next"] for trial in planned}

    assert next_steps() == {"function": None, "unversioned": "run"}
    write(project.root, {"prompt.txt": "ANSWER: 5"})
    assert next_steps() == {"function": "run", "unversioned": "run"}
