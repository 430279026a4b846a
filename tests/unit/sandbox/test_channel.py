"""The host against a guest that says whatever it likes."""

import asyncio
import contextlib
import json
import socket

import pytest
from hypothesis import given
from hypothesis import strategies as st

from worktrial.core.errors import Fault
from worktrial.core.sandbox import FileError, Machine, SubmissionRefused
from worktrial.guest import wire
from worktrial.sandbox.channel import Channel, broken
from worktrial.sandbox.files import GuestFiles


def frame(kind, body, stream=1):
    payload = body if isinstance(body, bytes) else json.dumps(body).encode()
    return wire.HEADER.pack(stream, kind, len(payload)) + payload


async def download_from(said, destination):
    async def last_words():
        return "it hung up"

    ours, theirs = socket.socketpair()
    reader, writer = await asyncio.open_connection(sock=ours)
    with theirs, contextlib.closing(writer):
        theirs.sendall(said)
        theirs.shutdown(socket.SHUT_WR)
        machine = Machine(reader, writer, last_words, "/", {}, {})
        channel = Channel(machine, lambda request, stream: broken("a connection"))
        listening = asyncio.create_task(channel.listen())
        try:
            return await GuestFiles(channel).download("/out", destination, max_bytes=100)
        finally:
            await listening


def file_note(path):
    return frame(wire.NOTE, {"path": path, "kind": "file"})


def test_an_honest_guest_is_believed(tmp_path):
    said = file_note("a") + frame(wire.DATA, b"text") + frame(wire.CLOSE, {})
    assert asyncio.run(download_from(said, tmp_path / "out")) == {}
    assert (tmp_path / "out/a").read_text() == "text"


@pytest.mark.parametrize(
    "said",
    [
        file_note("../escaped"),
        file_note("a/../../escaped"),
        file_note("/escaped"),
        file_note(7),
        file_note("a") + frame(wire.DATA, bytes(101)),
        frame(wire.NOTE, b"[" * 100_000),
        wire.HEADER.pack(1, wire.DATA, 2**31),
        frame(wire.ACK, b""),
        frame(wire.OPEN, {"host_port": 1}, stream=2),
        frame(wire.DATA, b"") * 50,
    ],
    ids=range(10),
)
def test_a_lying_guest_is_a_fault(tmp_path, said):
    with pytest.raises(Fault, match="broke the protocol"):
        asyncio.run(download_from(said + frame(wire.CLOSE, {}), tmp_path / "out"))
    assert [path.name for path in tmp_path.iterdir()] == ["out"]


values = (
    st.none()
    | st.integers()
    | st.text("./a\0\\", max_size=8)
    | st.sampled_from(["file", "folder", "link"])
)
notes = st.dictionaries(st.sampled_from(["path", "kind", "size", "error", "refused"]), values)
frames = st.builds(frame, st.integers(0, 7), notes | st.binary(max_size=20), st.integers(1, 2))


@given(st.lists(frames, max_size=6))
def test_no_frames_cause_an_unexpected_error(tmp_path_factory, said):
    folder = tmp_path_factory.mktemp("fuzz")
    with contextlib.suppress(Fault, FileError, SubmissionRefused):
        asyncio.run(download_from(b"".join(said), folder / "out"))
    assert [path.name for path in folder.iterdir()] == ["out"]
