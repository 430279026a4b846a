"""Blind review in real Chromium, served by the real command."""

import contextlib
import re

import pytest
from playwright.sync_api import expect
from support import require, signed, wait_until
from support.browser import chromium, viewing, visiting
from support.viewer import WrittenRun

from worktrial.files import libreoffice
from worktrial.files.documents import content_of
from worktrial.store.reviews import votes_in

pytestmark = [pytest.mark.real, pytest.mark.xdist_group("browser")]
SYSTEMS = ("claude-code", "walrus")


@pytest.fixture(scope="module")
def browser(bubblewrap):
    with chromium() as started:
        yield started


@pytest.fixture
def run(files):
    run = WrittenRun(files.root / "run", SYSTEMS, ("one", "two", "three"))
    for system, task, _ in run.trials:
        run.finish(system, task, 1, files={"a.txt": "good" if system == "walrus" else "poor"})
    return run


def choices(run):
    return [vote.choice for vote in votes_in(run.folder)]


def press_to_go(page, *keys):
    with page.expect_navigation():
        for key in keys:
            page.keyboard.press(key)


def test_no_habit_or_key_too_many_votes_or_leaves_and_a_vote_is_undone(files, run, browser):
    with viewing(files, run.path) as address, visiting(browser, address) as page:
        press_to_go(page, "r")
        first = page.url
        page.get_by_placeholder("Your name").fill("Ada")
        for key in ("Enter", "Enter", *"123gtlcapbr/u[", "ArrowLeft", "ArrowRight", "Space"):
            page.keyboard.press(key)
        expect(page.locator("#hint")).to_have_text("Press Enter to vote: Right is better.")
        assert page.url == first and choices(run) == []
        links = page.eval_on_selector_all("a", "links => links.map(a => a.pathname)")
        assert all(path.startswith("/review") for path in links)
        press_to_go(page, "Enter", "Enter")
        page.keyboard.press("Enter")
        expect(page.locator("#last-vote")).to_contain_text("Your last vote: the right.")
        page.go_back()
        expect(page.get_by_text("This pair has your vote.")).to_be_visible()
        assert choices(run) == ["right"]
        press_to_go(page, "u")
        expect(page.get_by_text("Your vote on this pair is undone.")).to_be_visible()
        assert page.url.startswith(first) and choices(run) == []
        with page.expect_navigation():
            page.get_by_role("button", name="Tie").dblclick()
    assert [(v.choice, v.reviewer, v.not_blind) for v in votes_in(run.folder)] == [
        ("tie", "Ada", ())
    ]


@contextlib.contextmanager
def killed_after(files, run, port):
    viewer = files.start("view", run.path, "--port", port)
    try:
        yield viewer.stdout.readline().strip()
    finally:
        viewer.kill()
        viewer.communicate()


@pytest.mark.parametrize("closes_the_tab", [False, True])
def test_a_vote_cast_while_the_viewer_is_down_is_not_lost(files, run, browser, closes_the_tab):
    with browser.new_context() as context:
        page = context.new_page()
        with killed_after(files, run, 0) as address:
            page.goto(address.replace("/?", "/review?"))
        page.get_by_role("button", name="Left is better").click()
        expect(page.get_by_role("alert")).to_contain_text("not stored yet. The viewer does not")
        with killed_after(files, run, re.search(r":(\d+)/", address)[1]) as new_address:
            expect(page.get_by_role("alert")).to_contain_text("Open the address that it printed")
            assert new_address != address and choices(run) == []
            if closes_the_tab:
                page.close()
            (other := context.new_page()).goto(new_address)
            if closes_the_tab:
                other.get_by_role("link", name="Trials", exact=True).click()  # After the vote.
                other.get_by_role("link", name="Review").click()
                expect(other.get_by_role("alert")).to_contain_text("is stored now")
            else:
                expect(page.locator("#votes")).to_have_text("1 vote")
            wait_until(lambda: other.evaluate("localStorage.length") == 0)
    assert [(vote.choice, vote.not_blind) for vote in votes_in(run.folder)] == [("left", ())]


def test_two_reviewers_agree_until_one_has_seen_the_ratings(files, run, browser):
    def vote(page, word):
        key = "ArrowLeft" if word in page.locator("#left pre").inner_text() else "ArrowRight"
        press_to_go(page, key, "Enter")

    with viewing(files, run.path) as address:
        with visiting(browser, address) as ada:
            ada.goto("/review?reviewer=Ada")
            for _ in range(3):
                vote(ada, "good")
            expect(ada.locator("h1")).to_contain_text("No pair is left")
        with visiting(browser, address) as grace:
            grace.goto("/review?reviewer=Grace")
            vote(grace, "good")
            vote(grace, "poor")
            grace.get_by_role("link", name="Agreement").click()
            said = grace.locator("#agreement").inner_text()
            assert re.search(r"agree 50% .*interval \d+% to \d+%.*2 pairs from 2 tasks", said)
            assert not re.search("claude|walrus", grace.content())
            grace.goto("/analyses/ratings")
            expect(grace.get_by_text(said)).to_be_visible()
            grace.goto("/review")
            expect(grace.locator("#not-blind")).to_contain_text("you had opened the ratings")
            vote(grace, "good")
            expect(grace.locator("#last-vote")).to_contain_text("stored as not blind")
    found = files.json("analyze", "ratings", run.path)
    assert (found["votes"], found["not_blind"]["reasons"]) == (5, {"ratings": 1})


def test_signed_work_shows_its_charts_and_no_name(files, browser, tmp_path):
    require(libreoffice.program(), "needs LibreOffice")
    run, work = WrittenRun(files.root / "run", SYSTEMS, ["one"]), signed.signed_files()
    run.finish("claude-code", "one", 1, files=work | {"line\nbreak.txt": signed.CREDIT + "\nEnd"})
    run.finish("walrus", "one", 1, files={})
    with viewing(files, run.path) as address, visiting(browser, address) as page:
        page.goto("/review")
        assert not re.search(
            "(?i)claude|anthropic|generated with|not blind", page.inner_text("body")
        )
        expect(page.get_by_role("img", name="Page 1")).to_be_visible()
        frame = page.get_by_title("The pages of memo.docx")
        frame.scroll_into_view_if_needed()
        expect(frame.content_frame.get_by_role("img", name="Page 1")).to_be_visible()
        links, copies = page.get_by_role("link", name="Download").all(), []
        for link in links:
            with page.expect_download() as download:
                link.click()
            copies.append(tmp_path / download.value.suggested_filename)
            download.value.save_as(copies[-1])
            assert signed.telling_in(copies[-1].read_bytes()) == [], copies[-1]
        assert len(copies) == len(work) + 1
        page.set_viewport_size({"width": 390, "height": 700})
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
        with page.expect_navigation():
            page.get_by_role("button", name="Tie").click()
    assert votes_in(run.folder)[0].not_blind == ()
    for suffix, words in {".docx": "chose Birch", ".xlsx": "42", ".pptx": "North"}.items():
        (copy,) = (path for path in copies if path.suffix == suffix)
        (folder := tmp_path / suffix[1:]).mkdir()
        text = content_of(libreoffice.as_pdf(copy, suffix, folder), "a.pdf").text
        assert words in text and "Claude" not in text
