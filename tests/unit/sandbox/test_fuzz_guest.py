"""Whatever a guest says in a whole try, the host gives a clear error and stays in its folder."""

import asyncio
import contextlib
import itertools
import json
from types import SimpleNamespace

import pytest
from support.fuzzing import damaged_bytes, damaged_value, fuzz

from worktrial.core.errors import Fault
from worktrial.core.sandbox import Command, FileError, Machine, MachineSpec, SubmissionRefused
from worktrial.guest import wire
from worktrial.sandbox.client import open_sandbox

CLEAR = (Fault, FileError, SubmissionRefused)
FACTS = {"system": "linux", "processor": "x86_64", "libc": "glibc 2.36", "bash": True}
FACTS |= {"python": "/usr/bin/python3", "python_version": "3.11", "cpus": 2, "memory": 2**33}
# For each operation, the kinds and bodies of the frames that answer it.
HONEST = {
    "start": [[wire.CLOSE, FACTS]],
    "listen": [[wire.CLOSE, {"port": 8000}]],
    "run": [
        [wire.DATA, "1out"],
        [wire.DATA, "2err"],
        [wire.CLOSE, {"code": 0, "breach": "memory_limit"}],
    ],
    "read": [[wire.DATA, "text"], [wire.END, ""], [wire.CLOSE, {}]],
    "download": [
        [wire.NOTE, {"path": "a", "kind": "folder"}],
        [wire.NOTE, {"path": "a/b", "kind": "file", "size": 4, "executable": False}],
        [wire.DATA, "text"],
        [wire.NOTE, {"path": "c", "kind": "link"}],
        [wire.CLOSE, {"refused": "size", "size": 200}],
    ],
}


def frames_of(answer, stream):
    with contextlib.suppress(TypeError, ValueError, KeyError):  # Too damaged to be sent at all.
        for kind, body in answer:
            text = body if isinstance(body, str) else json.dumps(body)
            payload = text.encode(errors="surrogatepass")
            yield stream.to_bytes(4) + bytes([kind]) + len(payload).to_bytes(4) + payload


class ScriptedGuest:
    """A provider, its machine's channel and the guest in one."""

    abilities = frozenset()

    def __init__(self, answer):
        self._answer = answer
        self._hung_up = False

    @contextlib.asynccontextmanager
    async def boot(self, spec):
        async def last_words():
            return "it hung up"

        self._reader = asyncio.StreamReader()
        writer = SimpleNamespace(write=self._hear, is_closing=lambda: False)
        yield Machine(self._reader, writer, last_words, "/", {}, {})

    def _hear(self, data):
        stream, kind, _ = wire.HEADER.unpack_from(data)
        if kind == wire.OPEN and not self._hung_up:
            operation = json.loads(data[wire.HEADER.size :])["op"]
            self._reader.feed_data(said := self._answer(operation, stream))
            # Silence is met with a time-out, which would only make the test slow.
            if not _closes(said, stream):
                self._hung_up = True
                self._reader.feed_eof()


def _closes(said, stream):
    last = None
    while len(said) >= wire.HEADER.size:
        *last, length = wire.HEADER.unpack_from(said)
        if length > len(said) - wire.HEADER.size:
            return False
        said = said[wire.HEADER.size + length :]
    return not said and last == [stream, wire.CLOSE]


async def whole_try(answer, destination):
    async with open_sandbox(ScriptedGuest(answer), MachineSpec()) as sandbox:
        assert 0 < await sandbox.forward(1) < 2**16
        ended = await sandbox.run(Command(["true"]))
        assert type(ended.code) is int
        assert len(await sandbox.files.read("/file", 100)) <= 100
        with contextlib.suppress(SubmissionRefused):
            await sandbox.files.download("/output", destination, 100)


def trying(folder, answer_from):
    numbers = itertools.count()

    def read(given):
        (own := folder / str(next(numbers))).mkdir()
        try:
            asyncio.run(whole_try(answer_from(given), own / "out"))
        finally:
            assert {path.name for path in own.iterdir()} <= {"out"}
            assert sum(path.stat().st_size for path in own.rglob("*") if path.is_file()) <= 100

    return read


def test_damaged_messages(tmp_path):
    def answer_from(script):
        answers = script if isinstance(script, dict) else {}
        return lambda operation, stream: b"".join(frames_of(answers.get(operation), stream))

    fuzz(HONEST, trying(tmp_path, answer_from), 150, damaged_value, CLEAR)


def test_damaged_bytes(tmp_path):
    def damage(_, chance):
        return chance.choice(list(HONEST)), chance

    def answer_from(given):
        def answer(operation, stream):
            said = b"".join(frames_of(HONEST[operation], stream))
            return damaged_bytes(said, given[1]) if operation == given[0] else said

        return answer

    fuzz((None, None), trying(tmp_path, answer_from), 100, damage, CLEAR)


@pytest.mark.parametrize("value", [True, 2**40, 0.5, "1", None])
@pytest.mark.parametrize(("operation", "key"), [("listen", "port"), ("run", "code")])
def test_an_impossible_port_or_status_is_a_fault(tmp_path, operation, key, value):
    script = HONEST | {operation: [[wire.CLOSE, {key: value}]]}
    with pytest.raises(Fault, match="malformed"):
        asyncio.run(whole_try(lambda op, n: b"".join(frames_of(script[op], n)), tmp_path / "out"))
