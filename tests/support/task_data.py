"""A task whose data lies apart from it, and an agent that solves it."""

from support import ANSWER, command

NO_FILES = {"input/numbers.txt": None, "reference/answer.txt": None}
STORED = {"v1/given/deep/numbers.txt": "4000\n217\n", "v1/key": ANSWER + "\n"}
DATA = {"input": "v1/given/", "reference/answer.txt": "v1/key"}
ADDER = command(
    """echo the-answer-is-$(($(paste -sd+ input/deep/numbers.txt))) > output/answer.txt"""
)
