"""A real agent CLI, with a scripted model, solves a mined task, and its diff is in the viewer."""

import pytest
from playwright.sync_api import expect
from support import write
from support.browser import chromium, viewing, visiting
from support.diffs import git
from support.model_server import MODELS

pytestmark = pytest.mark.real

PRICES = "def net(gross):\n    return round(gross * 0.8, 2)\n"
TESTS = """import unittest

from shop.prices import net


class Net(unittest.TestCase):
    def test_nothing(self):
        self.assertEqual(net(0), 0)
"""
NEW_TEST = "\n    def test_tax(self):\n        self.assertEqual(net(120), 100)\n"
RUN_TESTS = "python -m unittest"


def history(repository):
    """It has no .gitignore, so whatever an agent left would be in its diff."""
    files = {"shop/__init__.py": "", "shop/prices.py": PRICES, "tests/__init__.py": ""}
    git(write(repository, files | {"tests/test_prices.py": TESTS}), "init")
    git(repository, "add", ".")
    git(repository, "commit", "-m", "Work out net prices")
    fixed = PRICES.replace("gross * 0.8", "gross * 5 / 6")
    write(repository, {"shop/prices.py": fixed, "tests/test_prices.py": TESTS + NEW_TEST})
    git(repository, "commit", "-am", "Net prices are too low: with 20% tax, 120 gross is 100 net")


@pytest.mark.parametrize(("harness", "api"), [("claude-code", "messages"), ("codex", "responses")])
def test_it_solves_a_mined_task(project, server, harness, api):
    history(project.root / "shop")
    mined = project.json("task", "mine", "shop", "--test", RUN_TESTS, "--out", "tasks")
    assert (len(mined["tasks"]), mined["skipped"]) == (1, [])

    mend = r"sed -i 's|\* 0.8|/ 1.2|' shop/prices.py"
    server.follow([{"shell": mend}, {"shell": RUN_TESTS}, {"say": "Done."}])
    agent = {"harness": harness, "api": api, **server.settings(MODELS[api])}
    (row,) = project.run(agent, retries=0, limits={"time": "120s"})
    assert (row["score"], row["stop"]) == (1, "finished")
    assert b"Net prices are too low" in server.requests[0][2]
    assert b"Ran 1 test" in server.requests[-1][2]  # The hidden one is not there.
    [diff] = project.show(row)["diffs"]
    assert [file["path"] for file in diff["files"]] == ["shop/prices.py"]

    with (
        viewing(project, project.out) as url,
        chromium() as browser,
        visiting(browser, url) as page,
    ):
        page.goto(f"/trial/{row['trial']}")
        added, removed = page.locator(".is-added"), page.locator(".is-removed")
        expect(added).to_have_text("2+    return round(gross / 1.2, 2)")
        expect(removed).to_have_text("2-    return round(gross * 0.8, 2)")
        expect(added).to_be_visible()
        colour = "row => getComputedStyle(row).backgroundColor"
        assert added.evaluate(colour) != removed.evaluate(colour)
        page.get_by_role("link", name="Deliverables").click()
        expect(page.get_by_role("heading", name="changes.diff", exact=True)).to_be_visible()
        expect(added).to_be_visible()
        assert "tests.diff" not in page.content()  # It is no answer that the agent failed to leave.
