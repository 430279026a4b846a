"""Blind review, its stored votes, and the analyses that they feed."""

import json
import re
import shutil

import numpy as np
import pytest
from support import FIXTURES, signed
from support.viewer import Viewer, WrittenRun, text_in

import worktrial
from worktrial.core.records import now
from worktrial.store.reviews import Side, Vote, add_vote, votes_in, votes_path

pytestmark = pytest.mark.usefixtures("empty_cache")


@pytest.fixture
def run(tmp_path):
    run = WrittenRun(tmp_path / "run", systems=("sparrow", "walrus"), tasks=("one", "two", "three"))
    for system, task, _ in run.trials:
        quality = "good" if system == "walrus" else "poor"
        files = {
            f"{system}_notes.txt": f"{quality} work, by {system.upper()} on m-0",
            "page.html": f"<p>{system}</p>",
        }
        run.finish(system, task, 1, files=files)
    return run


def vote_for_good_work(viewer, pair, **form):
    text = text_in(pair.text)
    choice = "left" if text.index("good work") < text.index("poor work") else "right"
    return viewer.post(pair.url, choice=choice, **form)


def test_nothing_tells_who_made_what(run):
    client = Viewer(run.path).client
    pair = client.get("/review")
    seen = [str(pair.url), pair.text]
    for url in re.findall(r'(?:href|src)="(/review/\w+/[^"]+)"', pair.text):
        answer = client.get(url)
        seen += [str(answer.headers), answer.text]
    assert len(seen) == 2 + 2 * 6 and "good work, by [hidden] on [hidden]" in pair.text
    for telling in ("sparrow", "walrus", "m-0", *(trial.id for trial in run.trials.values())):
        assert telling not in "".join(seen).lower()


def test_the_sides_are_in_random_order(run):
    viewer = Viewer(run.path)
    texts = (viewer.text("/review") for _ in range(30))
    assert {text.index("good work") < text.index("poor work") for text in texts} == {True, False}


def test_votes_are_stored_once_and_feed_ratings(run, files):
    viewer = Viewer(run.path)
    with run.folder.writing():  # As while the run is being written.
        first = pair = viewer.client.get("/review")
        for _ in range(3):
            pair = vote_for_good_work(viewer, pair, reviewer="Ada", seconds="1e9")
        vote_for_good_work(viewer, first)
    assert "No pair is left" in pair.text
    votes = votes_in(run.folder)
    assert sorted(vote.task for vote in votes) == ["one", "three", "two"]
    assert all(vote.reviewer == "Ada" and vote.seconds < 1e6 for vote in votes)

    ratings = files.json("analyze", "ratings", run.path)
    assert [(s["system"], s["wins"]) for s in ratings["systems"]] == [("walrus", 3), ("sparrow", 0)]
    assert ratings == worktrial.analyze("ratings", run.path)
    stored = run.path / "reviews/votes.jsonl"
    lines = [json.loads(line) for line in stored.read_text().splitlines()]
    for seconds, timed in ((0.5, 0), (60, 6)):
        stored.write_text("".join(json.dumps(line | {"seconds": seconds}) + "\n" for line in lines))
        assert worktrial.analyze("value", run.path)["timed_reviews"] == timed
    assert "Review times are from blind review of 6 deliverables" in str(
        worktrial.analyze("value", run.path)["warnings"]
    )


def test_a_bad_vote_is_not_stored(run):
    viewer = Viewer(run.path)
    url = viewer.client.get("/review").url
    assert viewer.post(url, choice="walrus").status_code == 400
    assert viewer.post(url, choice="tie", reviewer="x" * 9000).status_code == 400
    assert viewer.post("/review/unknown", choice="tie").status_code == 404
    assert viewer.client.post(url, data={"choice": "tie"}).status_code == 403
    assert votes_in(run.folder) == []
    with pytest.raises(worktrial.InputError, match="nobody has voted"):
        worktrial.analyze("ratings", run.path)


def test_a_torn_line_costs_no_other_vote(run):
    votes_path(run.folder).parent.mkdir()
    votes_path(run.folder).write_text('{"version":1,"ti')
    viewer = Viewer(run.path)
    vote_for_good_work(viewer, viewer.client.get("/review"))
    assert len(votes_in(run.folder)) == 1


def test_review_times_set_the_value(run, files):
    viewer = Viewer(run.path)
    vote_for_good_work(viewer, viewer.client.get("/review"))
    path = votes_path(run.folder)
    path.write_text(json.dumps(json.loads(path.read_text()) | {"seconds": 480}))
    value = files.json("analyze", "value", run.path)
    assert (value["timed_reviews"], value["review_minutes"], value["review_share"]) == (2, 4, None)
    assert [s["minutes_saved"] for s in value["systems"]] == [26, 26]  # 30, less half of 8.
    assert worktrial.analyze("value", run.path, review="1m")["systems"][0]["minutes_saved"] == 29


def test_stored_votes_of_format_1_are_read_and_newer_ones_refused(tmp_path):
    run = shutil.copytree(FIXTURES / "format-1/run", tmp_path / "run")
    shutil.copytree(FIXTURES / "reviews-1", run / "reviews")
    ratings = worktrial.analyze("ratings", run)
    assert [(s["system"], s["wins"], s["ties"]) for s in ratings["systems"]] == [
        ("oracle", 2, 1),
        ("scripted", 0, 1),
    ]
    assert "Scripted model, so no measure of ability: scripted." in ratings["warnings"]
    with (run / "reviews/votes.jsonl").open("a") as file:
        file.write('{"version": 3}\n')
    with pytest.raises(worktrial.InputError, match="Upgrade worktrial"):
        worktrial.analyze("ratings", run)


def test_stored_votes_of_format_2_follow_those_of_format_1(tmp_path):
    run = shutil.copytree(FIXTURES / "format-1/run", tmp_path / "run")
    shutil.copytree(FIXTURES / "reviews-2", run / "reviews")
    found = worktrial.analyze("ratings", run)
    assert (found.votes, found.not_blind.reasons, found.agreement.pairs) == (2, {"ratings": 1}, 1)
    assert worktrial.analyze("ratings", run, not_blind=True).votes == 3


def undo(viewer, page):
    form = dict(re.findall(r'type="hidden" name="(\w+)" value="([^"]*)"', page.text))
    return viewer.post("/review/undo", **form)


def test_undo_only_adds_goes_back_one_vote_a_time_and_keeps_the_time_of_reading(run):
    viewer = Viewer(run.path)
    first = viewer.client.get("/review")
    third = vote_for_good_work(viewer, second := vote_for_good_work(viewer, first, seconds="0.1"))
    vote_for_good_work(other := Viewer(run.path), other.client.get("/review"), reviewer="Grace")
    before = votes_path(run.folder).read_text()
    for _ in range(2):  # The second click takes back no other vote.
        again = undo(viewer, third)
        assert again.url.path == second.url.path and len(votes_in(run.folder)) == 2
    assert undo(viewer, again).url.path == first.url.path
    assert [vote.reviewer for vote in votes_in(run.folder)] == ["Grace"]
    viewer.post(first.url, choice="tie", seconds="0.1")
    assert (votes_in(run.folder)[-1].choice, votes_in(run.folder)[-1].seconds) == ("tie", 0.2)
    assert votes_path(run.folder).read_text().startswith(before)
    # The first release reads only version 1, and so refuses these and does not misread them.
    assert {json.loads(line)["version"] for line in votes_path(run.folder).open()} == {2}


def test_a_ticket_outlives_the_viewer_and_is_good_only_for_its_run_and_work(run, tmp_path):
    url = Viewer(run.path).client.get("/review").url.path
    twin = WrittenRun(tmp_path / "twin", ("sparrow", "walrus"), ("one", "two", "three"))
    forged = url[:-1] + "01"[url.endswith("0")]
    for path, address in ((twin.path, url), (run.path, forged)):
        refused = Viewer(path).post(address, choice="tie")
        assert refused.status_code == 404 and 'href="/trials"' not in refused.text
    restarted = Viewer(twin.path, run.path)
    for name in ("Ada", " ADA", "Going back with another name"):
        restarted.post(url, choice="tie", reviewer=name)
    assert "No second vote was cast" in restarted.post(url, choice="left").text
    assert [(vote.reviewer, vote.choice) for vote in votes_in(run.folder)] == [("Ada", "tie")]
    for record in run.path.glob("trials/*/*/try-1/try.json"):
        record.write_text(record.read_text().replace('"sealed"', '"other"'))
    assert "has changed" in Viewer(run.path).text(url, 404)


def test_reviewers_overlap_long_before_the_pairs_run_out(tmp_path):
    run = WrittenRun(tmp_path / "run", tasks=[f"task-{n}" for n in range(40)])
    for system, task, _ in run.trials:
        run.finish(
            system, task, 1, files={"a.txt": "good work" if system == "alpha" else "poor work"}
        )
    for name in ("Ada", ""):
        viewer = Viewer(run.path)
        pair = viewer.client.get("/review")
        for _ in range(6):
            pair = vote_for_good_work(viewer, pair, reviewer=name)
    found = worktrial.analyze("ratings", run.path)
    assert (found.votes, found.agreement.pairs, found.agreement.agreement) == (12, 2, 1)
    assert found.agreement.agreement_interval[0] < 0.5
    said = "agree 100% of the time (95% interval 16% to 100%), on 2 pairs from 2 tasks"
    assert said in viewer.text("/review/summary") and said in str(found)
    skipped = [
        pair := viewer.client.get(re.search(r"/review\?skip=\w+", pair.text)[0]) for _ in "abcde"
    ]
    assert len({re.search(r"task-\d+", page.text)[0] for page in skipped}) > 1


def cast(run, task, choice, reviewer, swapped=False, **more):
    sides = [
        Side(trial=run.trials[name, task, 1].id, system=name, submission_digest="", files=1)
        for name in ("walrus", "sparrow")[:: -1 if swapped else 1]
    ]
    about = {"left": sides[0], "right": sides[1], "seconds": 120} | more
    add_vote(run.folder, Vote(time=now(), task=task, choice=choice, reviewer=reviewer, **about))


def test_more_reviewers_of_the_same_pairs_narrow_no_interval(run):
    def figures():
        value, rating = worktrial.analyze("value", run.path), worktrial.analyze("ratings", run.path)
        return [*rating.systems[0].rating_interval, value.timed_reviews, value.review_minutes]

    verdicts = {"one": "left", "two": "left", "three": "tie"}
    for task, choice in verdicts.items():
        cast(run, task, choice, "Ada")
    alone = figures()
    for number in range(9):
        for task, choice in verdicts.items():
            cast(run, task, choice.replace("left", "right"), f"R{number}", swapped=True)
    np.testing.assert_allclose(figures(), alone)
    assert worktrial.analyze("ratings", run.path).votes == 30


def test_agreement_against_a_known_answer(run, files):
    for task, choices in {"one": "left left tie", "two": "left right", "three": "left"}.items():
        for number, choice in enumerate(choices.split()):
            cast(run, task, choice, f"R{number}")
    cast(run, "three", "left", "Told", not_blind=["trial"])
    found = files.json("analyze", "ratings", run.path)["agreement"]
    by_chance = (1 / 6) ** 2 + 2 * (5 / 12) ** 2  # A sixth are ties.
    assert found["agreement"] == pytest.approx((1 / 3 + 0) / 2)
    assert found["kappa"] == pytest.approx((1 / 6 - by_chance) / (1 - by_chance))
    assert (found["pairs"], found["tasks"], found["reviewers"]) == (2, 2, 3)


@pytest.mark.parametrize(
    ("page", "before", "during"),
    [
        ("/", (), ()),
        ("/review/summary", (), ()),
        ("/trials", (), ("results",)),
        ("/analyses/ratings", (), ("ratings",)),
        ("TRIAL", ("trial",), ("trial",)),
        ("TRIAL/file/answer.txt", ("trial",), ("trial",)),
    ],
)
def test_a_look_at_who_is_who_is_stored_with_the_vote(tmp_path, page, before, during):
    run = WrittenRun(tmp_path / "run", tasks=["one"])
    for system in ("alpha", "beta"):
        run.finish(system, "one", 1)
    for is_dealt, why in ((False, before), (True, during)):
        viewer = Viewer(run.path)
        url = viewer.client.get("/review" if is_dealt else "/").url
        viewer.html(page.replace("TRIAL", run.url("beta", "one")))
        restarted = Viewer(run.path)
        restarted.client.cookies = viewer.client.cookies
        pair = restarted.client.get(url if is_dealt else "/review")
        assert ("will be stored as not blind" in pair.text) == bool(why)
        told = restarted.post(pair.url, choice="left").text
        assert votes_in(run.folder)[-1].not_blind == why
        assert ("It is stored as not blind" in told) == bool(why)


def test_votes_that_were_not_blind_are_counted_apart(run, files):
    cast(run, "one", "right", "Ada", not_blind=["ratings", "download"])
    found = worktrial.analyze("ratings", run.path)
    assert found.not_blind.rated and found.warnings[0].startswith("No vote was blind")
    cast(run, "two", "left", "Grace")
    found = files.json("analyze", "ratings", run.path)
    assert (found["votes"], found["systems"][0]["system"]) == (1, "walrus")
    reasons = {"ratings": 1, "download": 1}
    assert found["not_blind"] == {"votes": 1, "reasons": reasons, "rated": False}
    assert files.json("analyze", "ratings", run.path, "--not-blind")["votes"] == 2
    assert "downloaded a file that" in str(worktrial.analyze("ratings", run.path))


@pytest.mark.parametrize(
    ("name", "content", "asked", "why"),
    [
        ("a\nline.t\nxt", b"By Claude, at length", "", ()),
        ("a.gz", b"\x1f\x8b\0\0Claude", None, ()),
        ("a.gz", b"\x1f\x8b\0\0Claude", "", ("download",)),
        ("a.docx", b"PK\3\4\0Claude", "", ("download",)),
        ("a.pdf", signed.scan(), None, ()),
        ("a.pdf", signed.scan(), "?as=page", ("pages",)),
    ],
    ids=range(6),
)
def test_a_file_that_cannot_be_cleaned_counts_once_it_is_fetched(
    tmp_path, name, content, asked, why
):
    run = WrittenRun(tmp_path / "run", tasks=["one"])
    for system in ("alpha", "beta"):
        run.finish(system, "one", 1, files={name: content})
    viewer = Viewer(run.path)
    pair = viewer.client.get("/review")
    assert ("Download (not blind)" in pair.text) == ("\n" not in name)
    assert "data:image" not in pair.text and "<iframe" not in pair.text
    if asked is not None:
        got = viewer.client.get(f"{pair.url}/left/1{asked}")
        assert got.status_code == 200 and (why or got.text == "By [hidden], at length")
    viewer.post(pair.url, choice="tie")
    assert votes_in(run.folder)[0].not_blind == why
