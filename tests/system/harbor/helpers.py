"""Tasks in Harbor's format. All are model-written, for these tests."""

import json

from support import write
from system.docker.helpers import BASE

REWARD = "/logs/verifier/reward.txt"
DOCKERFILE = f"FROM {BASE}\nWORKDIR /app\n"
FETCH = (
    "python3 -c 'import sys, urllib.request as u; print(u.urlopen(sys.argv[1]).read().decode())'"
)


def script(*lines):
    return "\n".join(["#!/bin/bash", *lines, ""])


def passes_if(condition):
    return script(f"if {condition}; then echo 1; else echo 0; fi > {REWARD}")


def listens(port):
    return f"(: </dev/tcp/127.0.0.1/{port}) 2>/dev/null"


PLAIN = {
    "task.toml": "",
    "instruction.md": "Write the code word in /app/answer.txt.\n",
    "environment/Dockerfile": DOCKERFILE,
    "tests/expected.txt": "marzipan\n",
    "tests/test.sh": passes_if("cmp -s answer.txt /tests/expected.txt"),
    "solution/solve.sh": script("echo marzipan > answer.txt"),
}


def harbor_task(project, name="plain", files=None, base=PLAIN):
    wanted = {path: text for path, text in (base | (files or {})).items() if text is not None}
    return write(project.root / "tasks" / name, wanted)


def steps(*names):
    """Each asks for a file of its own name, and gives two rewards."""
    files = {"task.toml": "".join(f'[[steps]]\nname = "{name}"\n' for name in names)}
    for name in names:
        rewards = f"'{{\"reward\": '$made', \"{name}\": 0.5}}'"
        files |= {
            f"steps/{name}/instruction.md": f"Make the file {name}.\n",
            f"steps/{name}/solution/solve.sh": script(f"touch {name}"),
            f"steps/{name}/tests/test.sh": script(
                f"[ -e {name} ] && made=1 || made=0", f"echo {rewards} > /logs/verifier/reward.json"
            ),
        }
    return files | {"environment/Dockerfile": DOCKERFILE}


# The old spellings, a prebuilt image with files beside it, users, variables and an ignore file.
OLD = {
    "task.toml": f"""\
version = "1.0"
[metadata]
difficulty = "easy"
[agent]
timeout_sec = 90.0
user = "nobody"
[verifier.env]
WANTED = "${{NOT_SET_ANYWHERE:-nobody in /tmp got given and secret}}"
[solution.env]
OWN = "secret"
[environment]
docker_image = "{BASE}"
workdir = "/tmp"
memory = "1G"
storage = "10G"
allow_internet = true
env = {{ VERB = "got" }}
""",
    "tests/.harborignore": "*.draft\n",
    "tests/deep/.harborignore": "!kept.draft\n",
    "tests/deep/kept.draft": "",
    "instruction.md": "<!-- CANARY 1234 -->\nSay who you are.\n",
    "environment/seed.txt": "given",
    "solution/solve.sh": script('echo "$(whoami) in $PWD $VERB $(cat seed.txt) and $OWN" > said'),
    "tests/notes.draft": "",
    "tests/test.sh": passes_if(
        '[ "$(cat said)/$(whoami)/$VERB" = "$WANTED/root/got" ] && '
        '[ "$(find /tests -name "*.draft" -o -name ".harb*")" = /tests/deep/kept.draft ]'
    ),
}

# An entry point, a health check, a side service, a volume, and a server that the agent starts.
SERVICES = {
    "task.toml": """\
[environment.healthcheck]
command = "test -e /run/up"
interval_sec = 0.2
retries = 300
[environment.env]
PAGE = "it's 5 \\"$\\" \\\\ more"
""",
    "instruction.md": "Serve the shop's page on port 8000, and keep a copy in /data.\n",
    "environment/Dockerfile": DOCKERFILE + 'COPY enter.sh /\nENTRYPOINT ["bash", "/enter.sh"]\n',
    "environment/enter.sh": script(
        "echo 127.0.0.1 own.example >> /etc/hosts", "(sleep 1; touch /run/up) &", 'exec "$@"'
    ),
    "environment/docker-compose.yaml": f"""\
services:
  main:
    init: true
    depends_on: {{shop: {{condition: service_healthy}}}}
    volumes: [data:/data]
  shop:
    image: {BASE}
    init: true
    environment: ["PAGE=${{PAGE}}"]
    command: sh -c 'echo "$$PAGE" > /tmp/page; exec python3 -m http.server -d /tmp 80'
    healthcheck: {{test: [CMD, bash, -c, ": </dev/tcp/127.0.0.1/80"], interval: 0.3s, retries: 999}}
volumes: {{data: }}
""",
    "solution/solve.sh": script(
        f"test -e /run/up && {FETCH} http://shop/page > /data/page",
        "nohup python3 -m http.server -d /data 8000 >/dev/null 2>&1 &",
        f"until {listens(8000)}; do sleep 0.1; done",
    ),
    "tests/test.sh": script(
        f'[ "$({FETCH} http://own.example:8000/page)" = "$PAGE" ] && served=1',
        '[ "$(cat /data/page)" = "$PAGE" ] && kept=1',
        f"{FETCH} http://shop/page && shop=0.25",
        """printf '{"served": %s, "kept": %s, "reward": %s}' """
        "${served:-0} ${kept:-0} ${served:-$shop} > /logs/verifier/reward.json",
    ),
}

# Shared tests under a step's own, a step's files and set-up, and a threshold.
STEPS = steps("first", "second", "third") | {
    "task.toml": """\
[[steps]]
name = "first"
[[steps]]
name = "second"
min_reward = { reward = 0.5 }
verifier = { env = { WORD = "own" } }
healthcheck = { command = "test -e ready" }
[[steps]]
name = "third"
[verifier.env]
WORD = "common"
""",
    "tests/helper.sh": "word=common\n",
    "steps/second/workdir/setup.sh": "touch ready\n",
    "steps/second/tests/helper.sh": "word=own\n",
    "steps/second/tests/test.sh": script(
        f". /tests/helper.sh; exec > {REWARD}",
        '[ -e second -a "$word" = "$WORD" ] && echo 1 || echo 0.125',
    ),
}

# A verifier with an image of its own, and artifacts from both services.
SEPARATE = {
    "task.toml": """\
artifacts = [
  { source = "/app/out", exclude = ["*.tmp"] },
  { source = "/tmp/count", service = "side" },
  "/app/never-made",
]
[verifier]
environment_mode = "separate"
[[verifier.collect]]
service = "side"
command = "ls /shared | wc -l > /tmp/count"
""",
    "instruction.md": "Leave a report in /app/out, and a note in /shared.\n",
    "environment/Dockerfile": DOCKERFILE,
    "environment/docker-compose.yaml": json.dumps(
        {
            "services": {
                "main": {"init": True, "volumes": ["shared:/shared"]},
                "side": {
                    "image": BASE,
                    "init": True,
                    "command": "sleep 1000",
                    "volumes": ["shared:/shared"],
                },
            },
            "volumes": {"shared": None},
        }
    ),
    "solution/solve.sh": script(
        "mkdir -p out/deep; touch out/deep/report out/a.tmp private /shared/note",
        "echo logged > /logs/artifacts/log",
    ),
    "tests/Dockerfile": f"FROM {BASE}\nCOPY test.sh /tests/\n",
    "tests/test.sh": passes_if(
        "[ -e /app/out/deep/report -a ! -e /app/out/a.tmp -a ! -e /app/private ] && "
        "[ $(cat /tmp/count /logs/artifacts/log | tr -d '\\n') = 1logged ]"
    ),
}

# Each with the rewards of the solution, and of doing nothing.
SAMPLES = {
    "old": (OLD, {"reward": 1}, {"reward": 0}),
    "services": (
        SERVICES,
        {"served": 1, "kept": 1, "reward": 1},
        {"served": 0, "kept": 0, "reward": 0.25},
    ),
    "steps": (
        STEPS,
        {"reward": 1, "first": 0.5 / 3, "third": 0.5 / 3},
        {"reward": 0.0625, "first": 0.25},
    ),
    "separate": (SEPARATE, {"reward": 1}, {"reward": 0}),
}
