"""The viewer and the report show what agents wrote as text, and nothing but the source's files."""

import re
import shutil
import socket
from html.parser import HTMLParser
from urllib.parse import quote

import pytest
from support import FIXTURES, write
from support.viewer import (
    ATTACK,
    ATTACK_NAME,
    HERE,
    Viewer,
    WrittenRun,
    hostile_run,
    picture,
    report_of,
    text_in,
    tool_step,
)

from worktrial.core.errors import InputError
from worktrial.runner.references import find_reference
from worktrial.viewer.report import check_report_path
from worktrial.viewer.sanitize import sanitized_page
from worktrial.viewer.serve import listen

TOKEN = "sixteen-letters-or-more"
SECRET = "not-part-of-the-run"

OWN_SCRIPTS = ({"src": "/static/viewer.js"}, {"src": "/static/review.js", "defer": None})


class Tags(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.found = []
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.found.append((tag, dict(attrs)))


def assert_harmless(html):
    for tag, attributes in Tags(html).found:
        assert tag != "script" or attributes in OWN_SCRIPTS
        assert not [name for name in attributes if name.startswith("on")]
        for name in {"src", "href", "action"} & set(attributes):
            assert re.match(r"/(?!/)|#|data:", attributes[name]), attributes


def test_script_tags_stay_text_in_the_viewer(tmp_path):
    run, names = hostile_run(tmp_path / "run")
    viewer, trial = Viewer(run.path), run.url(ATTACK, "one")
    pages = ["/", "/?by=tier", "/grid", "/trials", "/compare", "/progress", "/search?q=hacked"]
    pages += [trial, f"{trial}?q=script", f"{trial}/step/2", f"{trial}/history"]
    pages += [f"{trial}/files?file={quote(name)}" for name in names]
    for page in pages:
        assert_harmless(html := viewer.html(page))
        assert ATTACK in text_in(html), page
    assert f"printed {ATTACK}" in viewer.text(trial)
    assert ATTACK_NAME in viewer.text(f"{trial}/files")
    assert_harmless(viewer.html("/review"))
    assert_harmless(viewer.html("/trials", 404, system=f'">{ATTACK}'))


def test_script_tags_stay_text_in_the_report(tmp_path):
    run, _ = hostile_run(tmp_path / "run")
    assert_harmless(html := report_of(run.path))
    assert not {"script", "iframe", "form"} & {tag for tag, _ in Tags(html).found}
    assert f"{ATTACK} on one" in (text := text_in(html))
    assert f"printed {ATTACK}" in text and f"{ATTACK_NAME} {ATTACK}" in text


def test_a_deliverable_is_never_served_as_it_is(tmp_path):
    run, _ = hostile_run(tmp_path / "run")
    client, url = Viewer(run.path).client, run.url(ATTACK, "one") + "/file/"
    for name in ("page.html", "drawing.svg", quote(ATTACK_NAME)):
        headers = client.get(url + name).headers
        assert headers["content-type"] == "application/octet-stream"
        assert re.fullmatch(r'attachment; filename="[\w.-]+"', headers["content-disposition"])
    page = client.get(url + "page.html?as=page")
    assert page.headers["content-security-policy"].startswith("sandbox; default-src 'none'")
    assert "<h1>Quarterly figures</h1>" in page.text
    assert "hacked" not in page.text and "outside.invalid" not in page.text


@pytest.mark.parametrize(
    "html",
    [
        "<svg><style><img src=//outside.invalid onerror=x()></style></svg>",
        "<style><@import;/style><script>x()</script></style>",
        '<p title="&quot; onclick=&quot;x()">a</p><a href="javascript:x()">',
        "<noscript><p title='</noscript><img src=x onerror=x()>'>",
        "<![CDATA[<script>x()</script>]]><!--><script>x()</script>--><![odd[",
    ],
)
def test_rebuilt_pages_hold_nothing_active(html):
    assert_harmless(page := sanitized_page(html))
    assert "<script" not in page and "<img src" not in page


def test_a_path_that_leaves_the_trial_is_refused(tmp_path):
    outside = write(tmp_path / "outside", {"secret.txt": SECRET, "secret.png": picture()})
    run = WrittenRun(tmp_path / "run")
    named = ["../../../../../outside/secret.png", str(outside / "secret.png"), "link/secret.png"]
    attempt = run.finish("alpha", "one", 1, steps=[tool_step(images=[*named, "prompt.txt"])])
    for folder in (attempt.path, attempt.submission.path):
        (folder / "link").symlink_to(outside)
        (folder / "stdout.log").symlink_to(outside / "secret.txt")
    viewer, url = Viewer(run.path), run.url("alpha", "one")
    climbing = [name.replace(".png", ".txt") for name in named]
    climbing += ["../try.json", "../" + climbing[0], "stdout.log", "a\0b", "", "x" * 5000]
    for name in climbing:
        assert SECRET not in viewer.html(f"{url}/file/{quote(name, safe='')}", 404)
        assert SECRET not in viewer.html(f"{url}/files", 404 if name else 200, file=name)
    for name in (*named, "prompt.txt"):
        viewer.html(f"{url}/image/{quote(name, safe='')}", 404)
    viewer.html("/static/..%2Fapp.py", 404)
    assert SECRET not in viewer.html(f"{url}/history")


def test_a_run_whose_own_folders_are_links_shows_nothing_of_them(tmp_path):
    outside = write(tmp_path / "outside", {"secret.txt": SECRET})
    run = WrittenRun(tmp_path / "run")
    attempt = run.finish("alpha", "one", 1)
    shutil.rmtree(attempt.submission.path)
    attempt.submission.path.symlink_to(outside)
    attempt.prompt.unlink()
    attempt.prompt.symlink_to(outside / "secret.txt")
    viewer, url = Viewer(run.path), run.url("alpha", "one")
    assert "No deliverables" in viewer.text(f"{url}/files") and SECRET not in viewer.html(url)
    viewer.html(f"{url}/file/secret.txt", 404)


@pytest.mark.parametrize(
    ("method", "headers", "status"),
    [
        ("GET", {"host": "localhost:9000"}, 200),
        ("GET", {"host": "[::1]:7676"}, 200),
        ("GET", {"host": "rebound.invalid:7676"}, 403),
        ("GET", {"host": "127.0.0.1.invalid"}, 403),
        ("GET", {"origin": "http://other.invalid"}, 403),
        ("POST", {"origin": "http://127.0.0.1:9999"}, 403),
        ("POST", {"origin": "null"}, 403),
        ("POST", {}, 403),
        ("POST", {"origin": HERE}, 405),
    ],
)
def test_host_and_origin_are_checked(method, headers, status):
    answer = Viewer(FIXTURES / "format-1/run").client.request(method, "/status", headers=headers)
    assert answer.status_code == status
    assert "default-src 'none'" in answer.headers["content-security-policy"]


def test_a_token_is_needed_once():
    client = Viewer(FIXTURES / "format-1/run", token=TOKEN).client
    client.base_url = "http://office.invalid"
    for url in ("/", "/status", "/static/theme.css", "/?token=guess", "/?token=%C3%A9"):
        assert client.get(url).status_code == 401
    answer = client.get(f"/trials?token={TOKEN}&system=oracle")
    assert (answer.status_code, answer.url) == (200, "http://office.invalid/trials?system=oracle")
    assert TOKEN not in str(client.cookies) and client.get("/status").status_code == 200


def test_listening_elsewhere_needs_a_token():
    with pytest.raises(InputError, match="needs a token"):
        listen("0.0.0.0", 0, None)
    with pytest.raises(InputError, match="16 characters"):
        listen("127.0.0.1", 0, "short")
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(InputError, match="in use"):
        listen("127.0.0.1", taken.getsockname()[1], None)


def test_the_report_leaves_out_references_unless_asked(files):
    project = shutil.copytree(FIXTURES / "format-1", files.root / "project")
    part = (project / "tasks/sum/reference/parts.csv").read_text().splitlines()[1].split(",")
    cells = "<td>{}</td><td>{}</td>".format(*part[:2])

    files.cli("report", project / "run", "--html", "plain.html")
    plain, full = (
        (files.root / "plain.html").read_text(),
        report_of(project / "run", find_reference),
    )
    assert cells in full and 'class="reason"' in full and "oracle on sum" in full
    assert cells not in plain and 'class="reason"' not in plain and "oracle on sum" not in plain
    assert "scripted on sum" in plain and str(files.root) not in plain
    with pytest.raises(InputError, match="no folder"):
        check_report_path(files.root / "gone/a.html")
