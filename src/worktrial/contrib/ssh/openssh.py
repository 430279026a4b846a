"""Runs the system's OpenSSH client, with the user's config but none of its ways back in."""

import asyncio
import contextlib
import os
import re
import shlex
import shutil
import signal
import socket
import subprocess
from collections.abc import AsyncIterator, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from worktrial.plugins import Fault
from worktrial.plugins.host import start_program
from worktrial.plugins.sandboxes import RemoteMachine, Unreachable, known_hosts_of, wire
from worktrial.plugins.text import last_lines, printable

SSH_FAILED = 255  # Its own exit status, as against the remote command's.
_TIDYING = 120.0  # Seconds that the machine gets to remove a trial's files.

# The first value given wins, and the command line comes before any config.
_CLOSED = (
    *("StrictHostKeyChecking=yes", "NoHostAuthenticationForLocalhost=no", "UpdateHostKeys=no"),
    *("ForwardAgent=no", "ForwardX11=no", "ClearAllForwardings=yes", "Tunnel=no"),
    # A shared connection would bring its own forwardings, and skip the check of the host's key.
    *("ControlMaster=no", "ControlPath=none", "RemoteCommand=none"),
)
_UNATTENDED = (
    *("BatchMode=yes", "RequestTTY=no", "EscapeChar=none", "PermitLocalCommand=no"),
    *("LogLevel=ERROR", "ConnectTimeout=30", "ServerAliveInterval=15", "ServerAliveCountMax=8"),
)
# Not every client knows these, so each is given only to one that shows it.
_WHERE_KNOWN = {
    "gssapidelegatecredentials": "no",
    "forkafterauthentication": "no",
    "stdinnull": "no",
    "sessiontype": "default",
}
_CHANGED = r"Offending \S+ key in ([^\r\n]+):\d+\s.*ost key for ([\w.:\[\]-]+) has changed"
_NEEDED_BY_SSH = ("PATH", "HOME", "SSH_AUTH_SOCK")


class Session:
    """One command on the remote machine."""

    def __init__(
        self,
        reader: asyncio.StreamReader,
        writer: asyncio.StreamWriter,
        process: asyncio.subprocess.Process,
    ) -> None:
        self.reader, self.writer, self._process = reader, writer, process
        self.stderr = b""  # The end of it.
        self._listening = asyncio.create_task(self._listen())

    async def _listen(self) -> None:
        assert self._process.stderr is not None
        while data := await self._process.stderr.read(wire.CHUNK):
            self.stderr = (self.stderr + data).replace(b"\n\n", b"\n")[-8000:]

    async def status(self, patience: float) -> int | None:
        """None if it has not ended by then."""
        deadline = asyncio.get_running_loop().time() + patience
        # Not `wait`, which also waits for a ProxyCommand to let go of the pipe.
        while self._process.returncode is None and asyncio.get_running_loop().time() < deadline:
            await asyncio.sleep(0.01)
        if self._process.returncode is not None:
            await asyncio.wait([self._listening], timeout=1)
        return self._process.returncode

    @property
    def said(self) -> str:
        return printable(last_lines(self.stderr))

    async def last_words(self) -> str:
        await self.status(5)
        return f"the sandbox ended unexpectedly: {self.said or 'its guest program was killed'}"

    async def close(self, patience: float) -> None:
        self.writer.transport.abort()
        try:
            await self.status(patience)
        finally:
            if self._process.returncode is None or not self._listening.done():
                with contextlib.suppress(ProcessLookupError, PermissionError):
                    os.killpg(self._process.pid, signal.SIGKILL)
            await self.status(5)
            self._listening.cancel()


@dataclass(frozen=True)
class Target:
    """How to reach one machine."""

    remote: RemoteMachine
    config: Path | None

    def for_a_person(self, remote_command: str) -> str:
        options = [*self._options(_CLOSED), "-t", "--", self.remote.address.host]
        return shlex.join(["ssh", *options, remote_command])

    def _options(self, settings: Sequence[str]) -> list[str]:
        address = self.remote.address
        options = ["-F", str(self.config)] if self.config else []
        options += ["-p", str(address.port)] if address.port else []
        options += ["-l", address.user] if address.user else []
        if self.remote.host_keys:  # By name, because clouds give one address to many machines.
            path = re.sub(r'(["\\])', r"\\\1", str(known_hosts_of(self.remote.name)))
            settings = (
                *settings,
                f'UserKnownHostsFile="{path.replace("%", "%%")}"',
                *("GlobalKnownHostsFile=/dev/null", "CheckHostIP=no"),
                f"HostKeyAlias={self.remote.name}",
            )
        return options + [f"-o{setting}" for setting in settings]

    async def _command_line(self) -> tuple[list[str], Mapping[str, str]]:
        if self.remote.host_keys:
            lines = (f"{self.remote.name} {key}\n" for key in self.remote.host_keys)
            known_hosts_of(self.remote.name).write_text("".join(lines))
        argv, host = [client(), *self._options(_CLOSED + _UNATTENDED)], self.remote.address.host
        resolved = await asyncio.to_thread(_resolve, [*argv, "-G", "--", host])
        argv += [f"-o{key}={_WHERE_KNOWN[key]}" for key, _ in resolved if key in _WHERE_KNOWN]
        # No option undoes SendEnv, but the client cannot send what it does not have.
        sent = [pattern for key, pattern in resolved if key == "sendenv"]
        env = {
            name: value
            for name, value in os.environ.items()
            if name in _NEEDED_BY_SSH or not any(fnmatchcase(name, p) for p in sent)
        }
        return [*argv, "--", host], {**env, "SSH_ASKPASS_REQUIRE": "never"}

    @contextlib.asynccontextmanager
    async def run(self, remote_command: str) -> AsyncIterator[Session]:
        """Leaving the context, or the runner's death, closes the command's input."""
        argv, env = await self._command_line()
        ours, theirs = socket.socketpair()
        with ours:
            with theirs:
                streams = {"stdin": theirs, "stdout": theirs, "stderr": subprocess.PIPE}
                process = await start_program([*argv, remote_command], "ssh", env=env, **streams)
            reader, writer = await asyncio.open_connection(sock=ours, limit=2**20)
            session = Session(reader, writer, process)
            patience = _TIDYING
            try:
                yield session
            except (asyncio.CancelledError, Unreachable):
                patience = 5  # The machine tidies up whether or not we wait.
                raise
            finally:
                await session.close(patience)

    def why_not_connected(self, session: Session) -> Fault:
        """The client has one exit status for every failure, so its words are all there is."""
        words, address = session.stderr.decode(errors="replace"), self.remote.address
        log_in = shlex.join(["ssh", *self._options(()), address.host])
        if "Host key verification failed" not in words:
            mend = f" Check that `{log_in}` asks for no password." if "denied" in words else ""
            return Unreachable(f"ssh cannot connect: {session.said.rstrip('.')}.{mend}")
        if self.remote.host_keys:
            problem = "its host key is none of those that `create` printed. Check what it prints."
        elif self.remote.disposable:
            problem = (
                "its host key is not known. Have `create` print the new machine's public host "
                "key on a line of its own, such as: ssh-ed25519 AAAAC3Nz..."
            )
        elif changed := re.search(_CHANGED, words, re.DOTALL):
            forget = printable(shlex.join(["ssh-keygen", "-f", changed[1], "-R", changed[2]]))
            problem = (
                "its host key has changed, so it may be another machine. If you know why, remove "
                f"the old key with `{forget}`, and log in once: {log_in}"
            )
        else:
            problem = (
                "its host key is not known. Log in once, and accept the key if its fingerprint "
                f"is the machine's: {log_in}"
            )
        return Fault("sandbox", problem, lasting=True)


def client() -> str:
    if not (path := shutil.which("ssh")):
        mend = "there is no ssh on the PATH. Install it: sudo apt-get install openssh-client"
        raise Fault("sandbox", mend, lasting=True)
    return path


def _resolve(argv: Sequence[str]) -> list[tuple[str, str]]:
    """The settings that the client would use. It connects to nothing."""
    try:
        shown = subprocess.run(
            argv, input=b"", capture_output=True, timeout=60, check=False, start_new_session=True
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise Fault("sandbox", f"ssh cannot read its config: {type(error).__name__}") from None
    if shown.returncode:
        raise Fault("sandbox", f"ssh refuses its config: {last_lines(shown.stderr)}", lasting=True)
    return re.findall(r"(?m)^(\w+) (.*)$", shown.stdout.decode(errors="replace"))
