"""Does in a sandbox, on Linux or Windows, what a hook asks of its `session`."""

import base64
import json
import secrets
from typing import Any

from worktrial.plugins import Command, Fault, FileError, Sandbox
from worktrial.plugins.text import GB, MB, last_lines

_COMMAND_TIME_LIMIT = 3300  # ALE's.
_MAX_READ = 1 * GB
# It runs in the sandbox's own Python, so that it needs no other program there.
_FILE_TOOL = """\
import json, os, shutil
def remove(path):
    if os.path.isdir(path) and not os.path.islink(path):
        for folder, _, names in os.walk(path):
            os.chmod(folder, 0o700)
            for name in names if os.name == "nt" else ():
                os.chmod(os.path.join(folder, name), 0o600)
        shutil.rmtree(path)
    elif os.path.lexists(path):
        os.remove(path)
def empty(path, *kept):
    for name in set(os.listdir(path)) - set(kept):
        inner = os.path.join(path, name)
        below = [each[len(name) + 1:] for each in kept if each.startswith(name + "/")]
        if any(os.path.lexists(os.path.join(inner, each)) for each in below):
            empty(inner, *below)
        else:
            remove(inner)
def survey(path):
    def size(top):
        files = [os.path.join(f, n) for f, _, names in os.walk(top) for n in names] or [top]
        return sum(1 + os.path.getsize(file) for file in files if os.path.isfile(file))
    return {name: size(os.path.join(path, name)) for name in os.listdir(path)}
def settle(path, *aliases):
    found = [place for place in (path, *aliases) if os.path.isdir(place)] or [path]
    os.makedirs(found[0], exist_ok=True)
    for place in {path, *aliases} - set(found):
        os.makedirs(os.path.dirname(place), exist_ok=True)
        os.symlink(found[0], place)
    return os.path.realpath(path) if os.path.islink(path) else path
tools = dict(
    is_file=os.path.isfile, is_folder=os.path.isdir, list=os.listdir, remove_folder=os.rmdir,
    exists=os.path.exists, remove=remove, empty=empty, survey=survey, settle=settle)
name, *arguments = json.loads(input())
try:
    print(json.dumps({"value": tools[name](*arguments)}))
except (OSError, ValueError) as error:
    print(json.dumps({"error": "%s: %s" % (type(error).__name__, error)}))
"""


async def perform(sandbox: Sandbox, operation: str, subject: str, *rest: Any) -> object:
    """Raises a `FileError` for what the hook should be told of."""
    if operation == "run":
        return await _run_script(sandbox, subject)
    if operation == "read":
        offset, length = rest
        data = await sandbox.files.read(subject, min(length, _MAX_READ), offset)
        return base64.b64encode(data).decode()
    if operation == "write":
        await sandbox.files.write(subject, base64.b64decode(rest[0]))
        return None
    if operation == "make_folder":
        await sandbox.files.make_folder(subject)
        return None
    return await file_tool(sandbox, operation, subject)


async def file_tool(sandbox: Sandbox, name: str, *paths: str) -> Any:
    argv = [sandbox.platform.python, "-I", "-S", "-c", "exec(input())"]
    stdin = f"exec({_FILE_TOOL!a})\n{json.dumps([name, *paths])}\n".encode()
    ended = await sandbox.run(Command(argv, stdin=stdin, max_output=64 * MB))
    try:
        answer = json.loads(ended.stdout)
    except ValueError:
        why = ended.breach or last_lines(ended.stderr) or f"exit status {ended.code}"
        raise Fault("sandbox", f"could not look at {paths[0]}: {why}") from None
    if "error" in answer:
        raise FileError(answer["error"])
    return answer["value"]


async def _run_script(sandbox: Sandbox, script: str) -> list[object]:
    """Through a file, as ALE does: some scripts are longer than an argument may be."""
    path = f"{sandbox.machine.env['TMPDIR']}/ale-command-{secrets.token_hex(6)}"
    if on_windows := sandbox.platform.system == "windows":
        path = path.replace("/", "\\") + ".bat"
        script, argv = script + "\r\n", ["cmd", "/d", "/q", "/c", path]
    else:
        argv = ["bash", "-c", 'exec 9< "$0" && rm "$0" && exec bash /dev/fd/9', path]
    await sandbox.files.write(path, script.encode(errors="replace"))
    ended = await sandbox.run(Command(argv, timeout=_COMMAND_TIME_LIMIT, max_output=32 * MB))
    if on_windows:
        await file_tool(sandbox, "remove", path)
    code = 128 - ended.code if ended.code < 0 and not on_windows else ended.code
    return [ended.stdout.decode(errors="replace"), ended.stderr.decode(errors="replace"), code]
