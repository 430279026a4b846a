"""A container that dies under an agent again is its failure."""

from support import command, rigs, wait_until


@rigs.on("docker")
def test_on_docker(rigged, rig):
    from system.docker.rig import docker

    before = rig.leftovers()
    rigged.task()
    rigged.experiment(command("echo begun; sleep 1000"))
    with rigged.start("run", "experiment.yaml") as runner:
        try:
            for number in (1, 2):
                logs = f"try-{number}/stdout.log"
                wait_until(lambda at=logs: any(log.read_text() for log in rigged.stored(at)), 240)
                docker(rig.env, "kill", *set(rig.leftovers()) - set(before), check=False)
            runner.communicate(timeout=120)
        finally:
            runner.kill()
    assert [(row["score"], row["tries"]) for row in rigged.trials()] == [(0, 2)]
    assert rig.leftovers() == before
