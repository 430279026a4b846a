"""The short ways of naming an agent."""

from functools import partial

import pytest

from worktrial.runner.experiment import RunOptions, expand_shorthand, read_experiment


def answer(turn, word="yes"):
    return word


class Desk:
    def __call__(self, turn):
        return "no"


@pytest.mark.parametrize(
    ("short", "whole"),
    [
        ("oracle", {"harness": "oracle", "model": None}),
        ("codex:ollama/qwen:7b", {"harness": "codex", "model": "ollama/qwen:7b"}),
        ("python:support:answer", {"harness": "python", "function": "support:answer"}),
        ("http://127.0.0.1:8000/chat", {"harness": "http", "url": "http://127.0.0.1:8000/chat"}),
        ("https://a.test/chat", {"harness": "http", "url": "https://a.test/chat"}),
        ("http:https://a.test", {"harness": "http", "url": "https://a.test"}),
        ("a2a:http://127.0.0.1:9000", {"harness": "a2a", "url": "http://127.0.0.1:9000"}),
        ({"function": "a:b"}, {"harness": "python", "function": "a:b"}),
        (answer, {"harness": "python", "function": answer, "name": "answer"}),
        (
            {"name": "mine", "function": answer},
            {"harness": "python", "function": answer, "name": "mine"},
        ),
    ],
)
def test_a_shorthand(short, whole):
    assert expand_shorthand(short) == whole


def test_any_callable_has_a_name():
    agents = [partial(answer, word="no"), Desk(), lambda turn: ""]
    agents += [{"function": answer, "model": "openai/gpt-5"}]
    settings = read_experiment(RunOptions(keys={"tasks": "q.csv", "agents": agents})).settings
    assert [agent.name for agent in settings.agents] == [
        "answer",
        "Desk",
        "lambda",
        "answer:openai/gpt-5",
    ]
