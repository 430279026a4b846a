"""Real Chromium, on pages that the real command serves."""

import contextlib
import shutil
import signal
import sys
from pathlib import Path

from playwright.sync_api import expect, sync_playwright
from support import require

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
PATIENCE_MS = 120_000
AXE = Path(sys.prefix, "node_modules/axe-core/axe.min.js")


@contextlib.contextmanager
def chromium():
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    require(program, "needs chromium on PATH")
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        # Each launch has a new, empty profile.
        yield playwright.chromium.launch(executable_path=program, args=[*QUIET, "--disable-quic"])


@contextlib.contextmanager
def visiting(browser, address):
    """Fails if a page logs an error, or asks for anything from elsewhere."""
    with browser.new_context(base_url=address) as context:
        context.set_default_timeout(PATIENCE_MS)
        complaints, requests = [], []
        context.on("console", lambda said: complaints.append(said.text))
        context.on("weberror", lambda error: complaints.append(error.error.message))
        context.on("request", lambda request: requests.append(request.url))
        page = context.new_page()
        page.goto(address)
        yield page
    assert complaints == []
    site = address.partition("?")[0]
    assert [url for url in requests if not url.startswith((site, "data:"))] == []


def barriers_on(page):
    """What axe finds against WCAG's levels A and AA, and against its rules for keyboards."""
    require(AXE.exists(), "needs axe-core, which `make setup-real` installs")
    if not page.evaluate("'axe' in window"):
        page.evaluate(AXE.read_text())
    tags = ["wcag2a", "wcag2aa", "wcag21a", "wcag21aa", "cat.keyboard"]
    # An agent's own page, in its frame, runs no script.
    options = {"runOnly": tags, "iframes": False, "preload": False, "resultTypes": ["violations"]}
    found = page.evaluate("options => axe.run(options)", options)["violations"]
    return [
        f"{rule['id']}: {node['html'][:120]}: {node['failureSummary']}"
        for rule in found
        for node in rule["nodes"][:3]
    ]


@contextlib.contextmanager
def viewing(project, *sources, by="view"):
    viewer = project.start(by, *sources, "--port", "0")
    try:
        address = viewer.stdout.readline().strip()
        assert address.startswith("http://127.0.0.1:"), viewer.stderr.read()
        yield address
    finally:
        viewer.send_signal(signal.SIGINT)
        _, errors = viewer.communicate()
    assert "Traceback" not in errors, errors
