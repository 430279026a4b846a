"""In Chromium: each figure is the same on every page, in the report and in `--json`."""

import random
import re
from functools import cache
from itertools import combinations
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect
from support import Project, write
from support.browser import chromium, viewing, visiting

from worktrial.core.units import format_usd
from worktrial.reports.figures import format_interval, format_score, format_share, ranks

pytestmark = [pytest.mark.real, pytest.mark.xdist_group("browser")]

# The chance of a pass on each benchmark, and the cost. Each has another best system.
SYSTEMS = {
    "oracle": (1, 1, None),
    "gpt": (0.92, 0.5, 1.3),
    "gpt-mini": (0.74, 0.9, 0.11),
    "gpt-mini-with-a-very-long-name-that-goes-on": (0.6, 0.6, 0.115),
    "other": (0.62, 0.62, 0.12),
    "tiny": (0.3, 0.2, 0.004),
    "unpriced": (0.5, 0.5, None),
    "noop": (0, 0, None),
}


def results():
    """Some systems lack some tasks, and some trials have no score."""
    chance, rows = random.Random(3), ["system,benchmark,task,repeat,score,cost_usd"]
    for system, (*rates, cost) in SYSTEMS.items():
        for benchmark, rate in zip(("code", "mail"), rates, strict=True):
            for task in range(8 * (system == "gpt-mini"), 60):
                for repeat in (1, 2):
                    score = 1 if chance.random() < rate else chance.choice([0, 0.5]) * (rate > 0)
                    score = "" if system == "other" and task % 20 == 0 else score
                    spent = f"{cost * chance.uniform(0.5, 1.5):.5f}" if cost else ""
                    # So many that the report leaves out `bayes`, which would take a minute.
                    copies = range(repeat, 23, 2)
                    rows += [f"{system},{benchmark},t{task},{n},{score},{spent}" for n in copies]
    return "\n".join(rows)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("figures"))
    about = "organization: Finance\noverview: Which agent should close our books?\n"
    write(project.root, {"results.csv": results(), "about.yaml": about})
    with chromium() as browser, viewing(project, "results.csv") as address:
        yield project, browser, address


@cache
def report_on(project, *flags):
    page = project.root / f"report{''.join(flags)}.html"
    told = ("--title", "Agents for <b>mail</b>", "--about", "about.yaml")
    project.cli("report", "results.csv", "--html", page, *told, *flags)
    return page.as_uri()


def words(locator):
    return [" ".join(text.replace("\u2013", "-").split()) for text in locator.all_inner_texts()]


def leaderboard_on(page):
    table = page.locator("table.board").first
    rows = table.locator("tr[data-row]").all()
    return {row.locator(".name").inner_text(): words(row.locator(".rank, .num")) for row in rows}


def score_of(s):
    return f"{format_score(s['score'])} {format_interval(s['score_interval'])}"


def pass_of(s):
    return (
        f"{format_share(s['pass_rate'])} {format_interval(s['pass_rate_interval'], percent=True)}"
    )


def cost_of(s):
    if s["cost_per_trial_usd"] is None:
        return "unknown"
    ends = "-".join(map(format_usd, s["cost_per_trial_interval"]))
    return f"{format_usd(s['cost_per_trial_usd'])} {ends}"


def row_of(s):
    graded = f"{s['trials'] - s['missing']:,} trials {s['tasks_graded']} tasks"
    rank = "" if s["control"] else ranks(s["agent_rank_interval"])
    return [rank, score_of(s), pass_of(s), graded, str(s["missing"]), cost_of(s)]


def facts_on(page):
    return [words(card.locator("dd")) for card in page.locator(".facts").all()]


def facts_of(s):
    graded = f"{s['trials'] - s['missing']:,} of {s['trials']:,} trials"
    return [score_of(s), pass_of(s), graded] + [cost_of(s)] * bool(s["cost_per_trial_usd"])


@pytest.mark.parametrize(
    "scope", [{}, {"by": "benchmark", "value": "code"}, {"benchmark": "mail"}], ids=str
)
def test_every_figure_is_that_of_the_json(site, scope):
    project, browser, address = site
    flags = ["--benchmark", [*scope.values()][-1]] if scope else []
    board = project.json("report", "results.csv", *flags)
    systems = {s["system"]: s for s in board["systems"]}
    agents = [name for name in systems if not systems[name]["control"]]
    pair = project.json("compare", "results.csv", *agents[:2], *flags)
    answer = board["answer"]
    said = [answer["headline"], *answer["sentences"]]
    assert [s["score"] for s in pair["standings"]] == [pair["score_a"], pair["score_b"]]

    def check_leaderboard(page):
        assert leaderboard_on(page) == {name: row_of(s) for name, s in systems.items()}
        assert list(leaderboard_on(page)) == [*agents, "oracle", "noop"]
        assert words(page.locator(".the-answer :is(h2, .lead:not(.caution))")) == said
        shown = page.locator("aside .cautions li").all_text_contents()
        assert shown == [warning.replace("`", "") for warning in board["warnings"]]
        missing, trials = (sum(s[n] for s in systems.values()) for n in ("missing", "trials"))
        tiles = words(page.locator(".tile"))
        assert tiles[2:4] == [
            f"Trials graded {trials - missing:,}of {trials:,}",
            f"Missing {missing}never counted as 0",
        ]
        notes = page.locator("aside .answers").first.inner_text()
        assert f"Missing trials: {missing} of {trials:,} have no score" in notes
        assert f"{systems['oracle']['tasks']} tasks from" in notes
        bounds = re.search(r"between (\S+) and (\S+)\.$", next(w for w in shown if "lie" in w))
        assert "from {} to {}.".format(*bounds.groups()) in notes
        for key in page.locator(".key li").all():
            s = systems[key.locator("span > :first-child").inner_text()]
            spent = format_usd(s["cost_per_trial_usd"])
            assert key.locator("small").inner_text() == f"{format_score(s['score'])} at {spent}"

    def check_comparison(page):
        assert words(page.locator(".verdict .lead"))[0] in pair["summary"]
        assert facts_on(page) == [facts_of(s) for s in pair["standings"]]
        for note in words(page.locator(".note.shared")):
            assert note.startswith(f"On the {pair['tasks']} tasks")
        low, high = (f"{100 * abs(end):.1f}" for end in pair["interval"])
        assert re.search(rf"{low} .*{high} .*on {pair['tasks']} shared tasks", said[2])

    def check_grid(page):
        heads = words(page.locator(".grid thead th:not(.task, .num)"))
        assert [head.removesuffix(" control") for head in heads] == [
            "{} {} ({})".format(name, *score_of(systems[name]).split())
            for name in (*agents, "oracle", "noop")
        ]

    with visiting(browser, address) as page:
        page.goto(f"/?{urlencode(scope)}")
        check_leaderboard(page)
        # By the links, which must keep the group.
        for title, check in (("Grid", check_grid), ("Compare", check_comparison)):
            page.get_by_role("navigation", name="Pages").get_by_role("link", name=title).click()
            page.wait_for_load_state()
            check(page)
        page.locator(".contender a").first.click()
        page.wait_for_load_state()
        s = systems[agents[0]]
        tiles = [text.replace(" ", "") for text in words(page.locator(".tile"))]
        due = [
            f"Score{score_of(s)} on {s['tasks_graded']} tasks",
            f"Pass{pass_of(s)}",
            f"Rank{ranks(s['agent_rank_interval'])} of {len(agents)}",
            f"Missing{s['missing']} of {s['trials']:,} trials",
            f"Cost a trial{cost_of(s)}",
        ]
        assert tiles == [text.replace(" ", "") for text in due]
        page.locator(".filters").get_by_role("link", name="Compare").click()
        page.wait_for_load_state()
        check_comparison(page)
    with visiting(browser, report_on(project, *flags)) as page:
        for check in (check_leaderboard, check_grid, check_comparison):
            check(page)


def test_the_groups_side_by_side_are_those_of_the_json(site):
    project, browser, address = site
    groups = project.json("report", "results.csv", "--by", "benchmark")["groups"]
    by_system = [{s["system"]: s for s in group["systems"]} for group in groups]
    for where in (f"{address}&by=benchmark", report_on(project)):
        with visiting(browser, where) as page:
            rows = page.locator("table.groups tr[data-row]").all()
            assert len(rows) == len(SYSTEMS)
            for row in rows:
                due = [score_of(own[row.locator(".name").inner_text()]) for own in by_system]
                assert [" ".join(cell.split()[:2]) for cell in words(row.locator("td"))[1:]] == due


def test_compare_says_why_the_ranks_leave_open_what_it_decides(site):
    project, browser, address = site
    systems = [s for s in project.json("report", "results.csv")["systems"] if not s["control"]]
    explained = set()
    with visiting(browser, address) as page:
        for a, b in combinations(systems, 2):
            page.goto(f"/compare?{urlencode({'a': a['system'], 'b': b['system']})}")
            overlap = a["agent_rank_interval"][1] >= b["agent_rank_interval"][0]
            is_decided = page.locator(".verdict h2").inner_text() != "Undecided"
            says = "leaves their order open: " in page.locator(".verdict").inner_text()
            assert says == (overlap and is_decided)
            explained.add(says)
    assert explained == {True, False}


def test_the_grid_takes_whole_names_and_the_leaderboard_sorts_by_cost(site):
    _, browser, address = site
    with visiting(browser, address) as page:
        for order in (["tiny", "gpt-mini"], ["gpt", "other"]):
            with page.expect_navigation():
                page.get_by_role("link", name="Cost a trial").click()
            names = list(leaderboard_on(page))
            assert names[:2] == order and names[-3:] == ["unpriced", "oracle", "noop"]
        heads = page.locator(".grid thead th:not(.task, .num) > a")
        page.goto("/grid?systems=gpt,+Tiny")
        expect(heads).to_have_text(["gpt", "tiny"])
        page.goto("/grid?systems=mini")
        page.get_by_role("link", name="*mini*").click()
        expect(heads).to_have_count(2)


@pytest.mark.parametrize("size", [(390, 664), (1280, 640)], ids=str)
def test_the_reports_first_screen_says_what_to_choose_and_how_sure_that_is(site, size):
    project, browser, _ = site
    with visiting(browser, report_on(project, "--benchmark", "mail")) as page:
        page.set_viewport_size(dict(zip(("width", "height"), size, strict=True)))
        for text in (
            "Agents for <b>mail</b>",
            "Which agent should close our books?",
            "Choose gpt-mini. It is clearly the best.",
            "its lead over every other is beyond chance",
            "Mind this.",
        ):
            expect(page.get_by_text(text).first).to_be_in_viewport(ratio=1)
        expect(page.locator(".about")).to_contain_text("Finance")


@pytest.mark.parametrize("width", [390, 800, 1280])
def test_the_cost_charts_labels_are_whole_and_apart(site, width):
    _, browser, address = site
    with visiting(browser, address) as page:
        page.set_viewport_size({"width": width, "height": 800})
        frame = page.locator(".scatter").bounding_box()
        parts = page.locator(".scatter :is(.label text, .tick):visible").all()
        boxes = [part.bounding_box() for part in parts]
        assert page.locator(".label").count() == page.locator(".key li").count() == 5

        def overlap(a, b, start, size):
            return min(a[start] + a[size], b[start] + b[size]) - max(a[start], b[start])

        for axis in (("x", "width"), ("y", "height")):
            assert all(overlap(box, frame, *axis) > box[axis[1]] - 0.5 for box in boxes)
        for a, b in combinations(boxes, 2):
            assert min(overlap(a, b, "x", "width"), overlap(a, b, "y", "height")) <= 0
