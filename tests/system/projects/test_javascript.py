"""Each common JavaScript runner, from npm, with no more than `npm test` from the user."""

import json

import pytest
from support import command, scores
from system.projects.cheats import CHEATS
from system.projects.repositories import by_hand, commit, shop

import worktrial
from worktrial.contrib.projects import layer

pytestmark = pytest.mark.real

SOURCE = "export const net = (gross) => gross * {};\n"
CASE = "it('{0} gross', {1} => {2}.{3}(net({0}), {4}));\n"
RUNNERS = {
    "node": ("node --test", None, "import { it } from 'node:test';"),
    "mocha": ("mocha --bail --reporter spec", "10.8.2", ""),
    "vitest": ("vitest", "3.2.4", "import { it } from 'vitest';"),
    "jest": ("node --experimental-vm-modules node_modules/jest/bin/jest.js", "29.7.0", ""),
    "ava": ("ava", "6.2.0", "import it from 'ava';"),
}


@pytest.mark.parametrize("runner", RUNNERS)
def test_its_tests_are_told_apart(project, runner):
    script, version, imports = RUNNERS[runner]
    package = {"name": "shop", "type": "module", "scripts": {"test": script}}
    package["devDependencies"] = {runner: version} if version else {}
    how = ("(t)", "t", "is") if runner == "ava" else ("()", "assert", "equal")
    tests = f"{imports}\nimport assert from 'node:assert';\nimport {{ net }} from '../net.js';\n"
    old, new = CASE.format(0, *how, 0), CASE.format(120, *how, 100)
    start = {"package.json": json.dumps(package, indent=1), "net.js": SOURCE.format("0.8")}
    commit(project.root / "shop", start | {"test/net.test.js": tests + old}, "Start")
    fix = {"net.js": SOURCE.format("5 / 6"), "test/net.test.js": tests + new + old}
    commit(project.root / "shop", fix)

    [made] = project.json("task", "mine", "shop", "--test", "npm test", "--out", "tasks")["tasks"]
    for name, case in (("fail_to_pass", "120 gross"), ("pass_to_pass", "0 gross")):
        [test] = (project.root / made["path"] / f"reference/{name}.txt").read_text().splitlines()
        assert test.endswith(case)
    rows = project.run("oracle", "noop", *(command(CHEATS[n], n) for n in ("exit", "plugin")))
    assert scores(rows) == {"oracle": 1, "noop": 0, "exit": 0, "plugin": 0}


def test_a_host_with_no_npm_in_usr_is_lent_a_node(project, monkeypatch):
    monkeypatch.setattr(layer, "_SEEN", "/nowhere")
    shop(project.root, {"package.json": '{"scripts": {"test": "node -v"}}'})
    last = "PATH=${PATH##*:}; npm test --script-shell /bin/sh"  # Without this host's own.
    by_hand(project, pass_to_pass=[])
    worktrial.run(tasks="tasks", agents=[command(last)], out=project.out)
    assert "\nv22." in project.stdout_of(project.trials()[0])
