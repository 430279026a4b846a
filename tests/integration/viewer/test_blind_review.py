"""Blind review, its stored votes, and the analyses that they feed."""

import json
import re
import shutil

import pytest
from support import FIXTURES
from support.viewer import Viewer, WrittenRun, text_in

import worktrial
from worktrial.store.reviews import votes_in, votes_path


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
    for url in re.findall(r'(?:href|src)="(/review/[^"]+)"', pair.text):
        answer = client.get(url)
        seen += [str(answer.headers), answer.text * url.endswith("as=page")]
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
        file.write('{"version": 2}\n')
    with pytest.raises(worktrial.InputError, match="Upgrade worktrial"):
        worktrial.analyze("ratings", run)
