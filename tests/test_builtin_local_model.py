"""builtin on a server and a model that we did not write. It shows plumbing, not ability.

$WORKTRIAL_TEST_LLAMA_SERVER names the program, and $WORKTRIAL_TEST_GGUF SmolLM2-360M-Instruct.
"""

import os
import socket
import subprocess
import urllib.request

import pytest
from builtin_support import trajectory
from support import FIXTURES, wait_until

PROGRAM, GGUF = os.environ.get("WORKTRIAL_TEST_LLAMA_SERVER"), os.environ.get("WORKTRIAL_TEST_GGUF")

pytestmark = [
    pytest.mark.real,
    pytest.mark.skipif(not (PROGRAM and GGUF), reason="no llama-server and GGUF file are named"),
]


@pytest.fixture
def llama(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    url, log = f"http://127.0.0.1:{port}", tmp_path / "llama.log"
    argv = [PROGRAM, "--model", GGUF, "--host", "127.0.0.1", "--port", str(port), "--jinja"]
    argv += ["--threads", "1", "--parallel", "1", "--ctx-size", "4096"]
    argv += ["--chat-template-file", FIXTURES / "smollm2-tools.jinja"]

    def is_ready():
        assert process.poll() is None, log.read_text()
        try:
            with urllib.request.urlopen(f"{url}/health", timeout=5):
                return True
        except OSError:
            return False

    with log.open("w") as output, subprocess.Popen(argv, stdout=output, stderr=output) as process:
        try:
            wait_until(is_ready)
            yield url
        finally:
            process.kill()


def test_one_tool_loop(project, llama):
    instruction = 'Write the text "hello" to the file "output/answer.txt".'
    project.task(files={"instruction.md": instruction, "reference/answer.txt": "hello"})
    settings = {
        "tools": ["write_text"],
        "temperature": 0,
        "context_window": 4096,
        "max_output_tokens": 100,
        "max_steps": 4,
    }
    agent = {"harness": "builtin", "model": "openai/smollm2", "base_url": f"{llama}/v1"}
    (row,) = project.run(agent | {"settings": settings})
    assert (row["score"], row["stop"], row["scripted"]) == (1, "finished", False)
    work, last = (step for step in trajectory(project) if step["source"] == "agent")
    assert [call["name"] for call in work["tool_calls"]] == ["write_text"]
    assert "Wrote 5 bytes" in work["observations"][0]["content"]
    assert last["message"]
    assert not last["tool_calls"]
    assert last["usage"]["input"] > work["usage"]["input"] > 0
