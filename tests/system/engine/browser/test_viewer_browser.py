"""The viewer and the report in real Chromium, served by the real command."""

import io
import re
import shutil
from urllib.parse import quote

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect
from support import Project, command, require, wait_until, write
from support.browser import barriers_on, chromium, viewing, visiting
from support.labelling import RUBRIC, SYSTEMS, deliverable, judged_run, mixed_run
from support.viewer import ATTACK, ATTACK_NAME, WrittenRun, hostile_run, tool_step

from worktrial.core.places import BUNDLED
from worktrial.store.labels import labels_in
from worktrial.store.reviews import votes_in
from worktrial.store.run import RunFolder

pytestmark = [pytest.mark.real, pytest.mark.xdist_group("browser")]


@pytest.fixture(scope="module")
def browser():
    with chromium() as started:
        yield started


@pytest.fixture(scope="module")
def demo(tmp_path_factory, bubblewrap):
    project = Project(tmp_path_factory.mktemp("demo"))
    project.cli("run", BUNDLED / "demo/experiment.yaml", "--tasks", "builtin:demo", "--repeats", 2)
    with viewing(project, "runs/demo") as address:
        yield project, address


def test_a_failed_trials_reason_is_two_clicks_from_the_leaderboard(demo, browser):
    with visiting(browser, demo[1]) as page:
        page.locator(".board").get_by_role("link", name="hasty").click()
        page.get_by_role("link", name="hasty on reconcile-invoices").first.click()
        expect(page.get_by_text("line 1: '13473.70', expected '12349.40'")).to_be_in_viewport()
        page.get_by_role("link", name="Deliverables").click()
        expect(page.locator("mark.right").first).to_have_text("12349.40")


def test_a_vote_is_cast_and_rated(demo, browser):
    project, address = demo
    with visiting(browser, address) as page:
        page.get_by_role("link", name="Review").click()
        assert not re.search("hasty|careful|oracle|noop", page.url + page.content())
        page.get_by_placeholder("Your name").fill("Ada")
        page.keyboard.press("Enter")  # It must not vote.
        page.get_by_role("button", name="Right is better").click()
        expect(page.locator("#votes")).to_have_text("1 vote")
        page.goto("/analyses/ratings")
        expect(page.get_by_text("On 1 vote")).to_be_visible()
    (vote,) = votes_in(RunFolder(project.root / "runs/demo"))
    assert (vote.choice, vote.reviewer) == ("right", "Ada") and vote.seconds > 0
    assert project.json("analyze", "ratings", "runs/demo")["systems"][0]["system"] == (
        vote.right.system
    )


def test_a_slow_analysis_fills_in_by_itself(demo, browser):
    with visiting(browser, demo[1]) as page:
        page.goto("/analyses/bayes")
        expect(page.get_by_text("The chance that careful is better than hasty")).to_be_visible()
        expect(page.get_by_role("img", name="Chart: Bayesian effects")).to_be_visible()


def test_keys_and_the_theme(demo, browser):
    def press_to_go(*keys):
        with page.expect_navigation():
            for key in keys:
                page.keyboard.press(key)

    with visiting(browser, demo[1]) as page:
        background = "getComputedStyle(document.body).backgroundColor"
        light = page.evaluate(background)
        page.keyboard.press("d")
        press_to_go("g")
        assert page.evaluate(background) != light
        press_to_go("j", "j", *["ArrowRight"] * 2, "Enter")
        expect(page.locator("h1")).to_contain_text("hasty on Plan a week's")
        press_to_go("j", "Enter")
        expect(page.locator(".why")).to_be_visible()


@pytest.fixture(scope="module")
def demo_files(demo):
    project = demo[0]
    project.cli("report", "runs/demo", "--html", "report.html", "--references")
    project.cli("export", "runs/demo", "--to", "card", "--out", "card")
    page = project.cli("analyze", "curves", "runs/demo", "--format", "html").stdout
    write(project.root, {"curves.html": page})
    return [
        (project.root / name).as_uri() for name in ("report.html", "card/card.html", "curves.html")
    ]


@pytest.mark.parametrize(("width", "theme"), [(390, "dark"), (1280, "light")])
def test_every_page_passes_axe_and_fits(demo, demo_files, browser, width, theme):
    found = {}

    def check(page):
        page.set_viewport_size({"width": width, "height": 800})
        page.emulate_media(color_scheme=theme)
        expect(page.locator("[data-waiting]")).to_have_count(0)
        page.evaluate("document.querySelectorAll('details').forEach((each) => each.open = true)")
        is_wider = page.evaluate("document.documentElement.scrollWidth") > width
        found[page.url] = barriers_on(page) + ["it is too wide"] * is_wider

    with visiting(browser, demo[1]) as page:
        page.goto("/analyses")
        paths = page.locator(".list a").evaluate_all("links => links.map((a) => a.href)")
        paths += [
            "/",
            "/?by=industry",
            "/?by=tier&value=near-term",
            "/grid",
            "/trials?system=hasty",
        ]
        paths += ["/compare", "/progress", "/review", "/review/summary", "/label", "/search?q=rota"]
        page.goto("/trials?system=hasty&task=audit-expenses")
        trial = page.locator(".whole-row").first.get_attribute("href")
        for path in (*paths, *(trial + tab for tab in ("", "/step/2", "/files", "/history"))):
            page.goto(path)
            check(page)
        page.evaluate("document.querySelector('h1').style.color = 'var(--line)'")
        assert "color-contrast" in str(barriers_on(page)), "axe must be able to fail"
    for address in demo_files:
        with visiting(browser, address) as page:
            check(page)
    barriers = [f"{url}: {barrier}" for url, own in found.items() for barrier in own]
    assert not barriers, "\n".join(barriers)


@pytest.mark.parametrize("width", [390, 1280])
def test_a_chart_keeps_its_size_and_follows_the_theme(demo, browser, width):
    with visiting(browser, demo[1]) as page:
        page.set_viewport_size({"width": width, "height": 800})
        page.goto("/analyses/value")
        chart = page.locator(".chart")
        expect(chart).to_be_visible()
        shown, own = chart.evaluate("image => [image.width, image.naturalWidth]")
        assert 0.8 * own <= shown <= width
        for _ in range(2):
            page.keyboard.press("d")
            grey = np.asarray(Image.open(io.BytesIO(chart.screenshot())).convert("L"))
            ground, is_dark = np.median(grey), page.evaluate("root.dataset.theme") == "dark"
            assert (ground < 50) == is_dark and abs(grey - ground).max() > 150


def test_a_live_run_advances(project, browser):
    for name in ("first", "second"):
        project.task(name)
    gate = project.root / "gate"
    gate.mkdir()
    waits = f"until rmdir {gate}/open; do sleep 0.05; done"  # Each opening lets one trial end.
    project.experiment(command(waits), sandbox="process", concurrency=1, budget_usd=5)
    runner = project.start("run", "experiment.yaml")
    try:
        wait_until(lambda: any(project.out.glob("trials/*/*/try-1")))
        with viewing(project, project.out) as address, visiting(browser, address) as page:
            page.get_by_role("link", name="Live").click()
            expect(page.get_by_text("of a budget of $5.00")).to_be_visible()
            page.evaluate("window.stayed = true")
            for graded in range(2):
                expect(page.locator("#graded")).to_have_text(str(graded))
                expect(page.locator(".badge.running")).to_be_visible()
                (gate / "open").mkdir()
            expect(page.locator("h1")).to_contain_text("finished")
            expect(page.locator("#graded")).to_have_text("2")
            assert page.evaluate("window.stayed") and not page.locator(".live").count()
    finally:
        runner.kill()
        runner.communicate()


def test_what_agents_wrote_runs_nothing_and_a_long_trajectory_opens(files, browser):
    run, names = hostile_run(files.root / "run")
    long = WrittenRun(files.root / "long")
    long.finish("alpha", "one", 0, steps=[tool_step(output=f"line {n}") for n in range(5000)])
    trial = run.url(ATTACK, "one")
    with viewing(files, run.path, long.path) as address, visiting(browser, address) as page:
        for url in ("/", "/grid", trial, *(f"{trial}/files?file={quote(n)}" for n in names)):
            page.goto(url)
            expect(page.locator("main")).to_contain_text(ATTACK)
            assert page.evaluate("window.hacked") is None
            if url.endswith("page.html"):
                expect(page.frame_locator("iframe").locator("h1")).to_have_text("Quarterly figures")
            if url.endswith("drawing.svg"):
                assert page.locator("img.picture").evaluate("image => image.naturalWidth") == 90
        page.goto(long.url("alpha", "one"))
        page.get_by_role("link", name="Last").first.click()
        expect(page.locator(".step").last).to_contain_text("line 4999")
        assert page.locator(".step").count() == 40

    files.cli("report", run.path, "--html", report := files.root / "report.html", "--references")
    with visiting(browser, report.as_uri()) as page:
        page.locator(".story > summary").first.click()
        expect(page.get_by_text(f"printed {ATTACK}")).to_be_visible()
        expect(page.get_by_role("heading", name=ATTACK_NAME)).to_be_visible()
        assert page.evaluate("window.hacked") is None


def start_labelling(page, name):
    expect(page.get_by_label("Your name")).to_be_focused()
    page.keyboard.type(f"{name}\n")
    page.wait_for_selector("#rubric")
    page.wait_for_load_state()


def test_twenty_trials_are_labelled_by_keyboard_under_two_names(project, browser):
    def label(page, first, last):
        """By what is on the screen, so that a verdict on the wrong trial would show."""
        for number in range(first, last + 1):
            expect(page.locator("#work > h1")).to_contain_text(f"Trial {number} ")
            kind = page.locator("#work > h1 .dim").inner_text().removeprefix("total-")
            assert not re.search("|".join(SYSTEMS), page.url + page.content())
            if kind in ("png", "pdf", "html"):
                expect(page.locator("#work :is(img, iframe)")).to_be_visible()
            else:
                expect(page.locator("#work")).to_contain_text("4217, says [hidden]")
            page.keyboard.type("yyn\n" if len(kind) == 4 else "ynn\n")

    mixed_run(project)
    with viewing(project, project.out, by="label") as address, visiting(browser, address) as page:
        start_labelling(page, "Ada")
        label(page, 1, 8)
        page.keyboard.type("nnuu")
        page.keyboard.type("nny\n")  # A mistake, which is seen only after the restart.
        expect(page.locator("#work > h1")).to_contain_text("Trial 10 ")
    with viewing(project, project.out, by="label") as address, visiting(browser, address) as page:
        start_labelling(page, "ada")
        expect(page.locator("#done")).to_have_text("9 of 20")
        page.keyboard.type("uuu")
        expect(page.locator("#rubric [aria-pressed=true]")).to_have_count(0)
        expect(page.locator("#done")).to_have_text("8 of 20")
        label(page, 9, 20)
        expect(page.get_by_text("You have labelled them all")).to_be_visible()
        page.keyboard.type("w")
        start_labelling(page, "Grace")
        page.keyboard.type("yyyn\n" * 20)  # Far ahead of the page, with a key too many each time.
        expect(page.locator("#done")).to_have_text("20 of 20")
    for row in project.trials():
        ada = 1 if len(row["task"].removeprefix("total-")) == 4 else 0.5
        assert row["score"] == (ada + 0.5) / 2
    by_grace = [one.met for one in labels_in(RunFolder(project.out)) if one.labeller == "Grace"]
    assert by_grace == [True] * 20 * len(RUBRIC)


def test_a_labeller_sees_slides_as_a_judge_does(project, browser):
    require(shutil.which("soffice"), "needs LibreOffice")
    check = {"type": "human", "output": "deck.pptx", "rubric": "Is tidy"}
    project.task(files={"input/deck.pptx": deliverable("pptx", "Totals")}, checks=[check])
    project.run(command("cp input/deck.pptx output/"), status=1)
    with viewing(project, project.out, by="label") as address, visiting(browser, address) as page:
        start_labelling(page, "Ada")
        page.keyboard.type("p")
        expect(page.frame_locator("iframe").first.get_by_alt_text("Page 1")).to_be_visible()


def test_a_key_that_was_not_stored_says_so_and_shifts_no_other(project, browser):
    run = judged_run(project.out, tasks=1)
    with viewing(project, project.out, by="label") as address, browser.new_page() as page:
        page.goto(address)
        start_labelling(page, "Ada")
        held = []
        page.route("**/label/*", lambda route, _: route.continue_() if held else held.append(route))
        page.keyboard.type("yn")
        wait_until(lambda: page.wait_for_timeout(20) or held)
        held[0].abort()
        expect(page.get_by_role("alert")).to_contain_text("not stored")
        page.keyboard.type("jy")
        expect(page.locator("#rubric [aria-pressed=true]")).to_have_count(1)
    assert [(one.criterion, one.met) for one in labels_in(run.folder)] == [("Is short", True)]
