"""An agent that ends its sandbox again scores 0."""

from support import command, rigs
from support.cheats import KILL


@rigs.on("ssh")
def test_over_ssh(rigged):
    rigged.task()
    (row,) = rigged.run(command(KILL))
    assert (row["score"], row["tries"], row["broke_sandbox"]) == (0, 2, True)
