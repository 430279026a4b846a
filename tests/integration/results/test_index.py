"""Whatever happens to a run or to its index, every figure is the one that the records give."""

import asyncio
import contextlib
import json
import os
import random
import resource
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import polars as pl
import pytest
from support import SOLVE, Project, command, write
from support.cheats import KILL
from support.viewer import WrittenRun

from worktrial import verify
from worktrial.core import revisions
from worktrial.core.errors import InputError
from worktrial.core.records import CriterionResult, FaultRecord, TryRecord, now
from worktrial.core.stopping import EarlyStop, StopWhen
from worktrial.reports.formats import json_of_trials
from worktrial.reports.leaderboard import report_from
from worktrial.results import index, index_cache
from worktrial.results.index import index_of
from worktrial.results.runs import frame_of
from worktrial.results.sources import load_sources
from worktrial.runner.experiment import RunOptions
from worktrial.runner.plan import make_plan
from worktrial.runner.progress import Progress
from worktrial.runner.run import Preview, run_experiment
from worktrial.store import stamps
from worktrial.store.labels import Label, add_labels
from worktrial.store.results import results_of
from worktrial.store.run import RunFolder, record_early_stops
from worktrial.store.trial import TrialFolder
from worktrial.viewer.source import Source

SETTLING = 0.02  # Seconds, which is several ticks of the clock that stamps files here.
RUN = Path("run")
ABOUT = {"output": "answer.txt", "criterion": "Is right"}


def scripted(name, price=3):
    return {
        "model": f"scripted/{name}",
        "script": "yes.yaml",
        "price": {"input": price, "output": 9},
    }


def state_experiment(root, price=3, judge_price=3, first="a", answer="no", **more):
    agents = [
        {"harness": "model", "name": name, **scripted(model, price)}
        for name, model in ((first, "one"), ("b", "two"))
    ]
    experiment = {"tasks": ["quiz.csv"], "agents": agents, "judge": scripted("judge", judge_price)}
    files = {
        "experiment.yaml": json.dumps(experiment | {"repeats": 2} | more),
        "quiz.csv": f"id,question,answer,tier\nq1,A?,yes,low\nq2,B?,{answer},\nq3,C?,yes,top\n",
        "yes.yaml": "conversations: [{turns: [{say: 'ANSWER: yes'}]}]",
    }
    write(root, files)


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("finished"))
    state_experiment(project.root)
    project.cli("run", "experiment.yaml", "--out", RUN)
    return project.root


@pytest.fixture
def indexed(finished, files, empty_cache, monkeypatch):
    """A real run of 12 trials in the current folder, which has an index as a large one would."""
    shutil.copytree(finished, files.root, dirs_exist_ok=True)
    monkeypatch.setattr(index, "MIN_TRIALS", 1)
    monkeypatch.setattr(stamps, "SETTLING_NS", int(SETTLING * 1e9))
    RunFolder(RUN).add_plan(preview().record)
    time.sleep(SETTLING * 1.5)
    index_of(RUN)
    return files


@pytest.fixture
def read(monkeypatch):
    """The folders of the trials whose records are read."""
    folders, state = [], TrialFolder.state
    monkeypatch.setattr(TrialFolder, "state", lambda s, d: folders.append(s.path) or state(s, d))
    return folders


def options():
    return RunOptions(Path("experiment.yaml"), out=RUN)


def preview():
    return Preview.of(asyncio.run(make_plan(options())))


def saved():
    return sorted(index_cache.index_folder().glob("*"))


def or_error(work):
    try:
        return work()
    except InputError as error:
        return str(error)


def shown():
    loaded = load_sources([RUN])
    table = loaded.frame.schema, loaded.frame.rows(), "".join(json_of_trials(loaded))
    return table, loaded.notices, report_from(loaded).model_dump_json()


def decided():
    found = preview()
    ids = [[trial.record.id for trial in each] for each in (found.to_run, found.to_grade)]
    stops = [stop.skipped for stop in found.stopping.stops]
    return ids, stops, found.done, found.spend, found.stored.spent(on_agents=True)


def from_records():
    run = RunFolder.open(RUN)
    return list(results_of(run, run.current_plan()))


@contextlib.contextmanager
def no_index():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(index_cache, "load", lambda _: None)
        patch.setattr(index_cache, "save", lambda *_: None)
        yield


class Changes:
    """Each public method is something that can happen to a run or to its index."""

    def __init__(self, chance):
        self._chance, self._undo, self._settings = chance, [], {}

    def _any(self, pattern):
        return self._chance.choice(sorted(RUN.glob(pattern)))

    def _rewrite(self, path, text):
        """In place, and with its time put back."""
        was, times = path.read_text(), (path.stat().st_atime_ns, path.stat().st_mtime_ns)
        path.write_text(text)
        os.utime(path, ns=times)
        self._undo.append(lambda: path.write_text(was))

    def _regrade(self, change):
        path = self._any("trials/*/*/grade-*/grade.json")
        grade = json.loads(path.read_text())
        change(grade, grade["checks"][0])
        write(TrialFolder(path.parent.parent).grades.new().path, {"grade.json": json.dumps(grade)})

    def new_try(self):
        new = TrialFolder(self._any("trials/*/*")).new_try()
        if self._chance.random() < 0.5:
            fault = FaultRecord(kind="sandbox", phase="act", message="gone")
            new.finish(TryRecord(number=new.number, ended=now(), worktrial="0", fault=fault))

    def more_calls(self):
        calls = self._any("trials/*/*/try-1/calls.jsonl").read_text().replace('"one"', '"judge"')
        with (self._any("trials/*/*/*-*") / "calls.jsonl").open("a") as log:
            log.write(calls.replace('"number": 1', f'"number": {self._chance.randrange(99)}'))

    def new_grade(self):
        self._regrade(lambda grade, _: grade.update(score=self._chance.random()))

    def old_grade(self):
        self._regrade(lambda _, check: check.update(revision=1))

    def grade_for_people(self):
        def change(grade, check):
            criteria = [CriterionResult(text=ABOUT["criterion"]).model_dump()]
            check.update(type="human", score=None, output=ABOUT["output"], criteria=criteria)
            grade.update(score=None)

        self._regrade(change)

    def label(self):
        met = self._chance.choice([True, False, None])
        for path in sorted(RUN.glob("trials/*/*/grade-[2-9]/grade.json")):
            digest = json.loads(path.read_text())["submission_digest"]
            about = {"trial": path.parent.parent.suffix[1:], "submission_digest": digest, **ABOUT}
            add_labels(RunFolder(RUN), [Label(time=now(), labeller="Ada", met=met, **about)])

    def edit(self):
        path = self._any("trials/*/*/grade-*/grade.json")
        self._rewrite(path, path.read_text().replace('"score": 1.0', '"score": 0.5'))

    def damage(self):
        path = self._any(self._chance.choice(["trials/*/*/*/try.json", "plans/*"]))
        self._rewrite(path, "!" + path.read_text()[1:])

    def move_away(self):
        parts = ["trials", "trials/*", "trials/*/*", "trials/*/*/*", "trials/*/*/*/*.json*"]
        path = self._any(self._chance.choice([*parts, "plans/*", "labels", "stops"]))
        away = path.rename(f"away-{self._chance.random()}")
        self._undo.append(lambda: away.rename(path))

    def rename_folder(self):
        path = self._any("trials/*/*")
        path.rename(self._any("trials/*") / f"x{path.name}")

    def second_folder(self):
        path = self._any("trials/*/*")
        shutil.copytree(path, path.with_name(f"z{path.name}"), ignore=lambda *_: ["grade-1"])

    def restore(self):
        self._undo.pop()()

    def replace_with_copy(self):
        shutil.copytree(RUN.rename("was"), RUN)
        shutil.rmtree("was")

    def new_id(self):
        marker = RUN / "worktrial-run.json"
        marker.write_text(marker.read_text().replace('"id": "', '"id": "0'))

    def new_experiment(self):
        choices = {"price": [3, 7], "judge_price": [3, 7], "first": "ac", "repeats": [1, 2, 3]}
        choices |= {"answer": ["no", "yes"], "stop_when": [None, {"half_width": 0.4}]}
        name = self._chance.choice(list(choices))
        self._settings[name] = self._chance.choice(choices[name])
        state_experiment(Path(), **self._settings)

    def new_plan(self):
        self.new_experiment()
        RunFolder(RUN).add_plan(preview().record)

    def new_price(self):
        self._settings["price"] = self._chance.randrange(10, 99)
        self.new_plan()

    def early_stop(self):
        run = RunFolder(RUN)
        skipped = [t.id for t in run.current_plan().trials if self._chance.random() < 0.7]
        figures = dict.fromkeys(("time", "planned", "trials_used", "estimate", "saved"), 1)
        words = {"basis": "", "reason": "it is known", "systems": ["b"], "saved_usd": None}
        stop = EarlyStop(rule=StopWhen(half_width=0.1), skipped=skipped, **figures, **words)
        record_early_stops(run, [stop])

    def spoil_index(self):
        data = bytearray((path := saved()[0]).read_bytes())
        place, how = self._chance.randrange(len(data)), self._chance.randrange(3)
        data[place] ^= 1 << self._chance.randrange(8)
        path.write_bytes(data[:place] if how else data)
        if how == 2:
            path.unlink()

    def stale_index(self):
        data = (path := saved()[0]).read_bytes()
        self._undo.append(lambda: path.write_bytes(data))


@pytest.mark.parametrize("seed", range(4))
def test_no_change_to_a_run_or_its_index_parts_a_figure_from_the_records(indexed, seed):
    chance = random.Random(seed)
    changes, followed = Changes(chance), index_of(RUN)
    names = [name for name in vars(Changes) if name[0] != "_"] + ["restore"] * 3 + ["label"]
    if seed:  # As they are listed, a label follows a grade that waits for one.
        chance.shuffle(names)
    for step, name in enumerate(names):
        # Some cannot happen after others, as when there is nothing to restore.
        with contextlib.suppress(IndexError, OSError, InputError, ValueError):
            getattr(changes, name)()
        time.sleep(SETTLING * 1.5 * (chance.random() < 0.8))
        with no_index():
            records, *wanted = map(or_error, (from_records, decided, shown))
        assert [or_error(decided), or_error(shown)] == wanted, names[: step + 1]
        found = or_error(partial(index_of, RUN, followed))
        if isinstance(records, str):
            assert found == wanted[1] == records
            changes.restore()
        else:
            followed = found
            assert list(followed.trials.results()) == records, names[: step + 1]
            assert followed.trials.frame().equals(frame_of(records))


def test_only_what_changed_is_read_again(indexed, read):
    def reread(work=shown):
        time.sleep(SETTLING * 1.5)
        read.clear()
        work()
        return len(set(read))

    assert reread() == reread(decided) == 0
    assert reread(lambda: asyncio.run(run_experiment(options(), Progress()))) == 0
    Changes(random.Random(0)).new_grade()
    assert (reread(), reread()) == (1, 0)
    state_experiment(Path(), repeats=3)
    assert reread(decided) == 6
    RunFolder(RUN).add_plan(preview().record)
    assert (reread(), reread()) == (6, 0)
    saved()[0].write_bytes(saved()[0].read_bytes()[:-1])
    assert (reread(), reread()) == (18, 0)


def test_a_change_within_one_tick_of_a_coarse_clock_is_seen(indexed, monkeypatch):
    monkeypatch.setattr(stamps, "SETTLING_NS", 600 * 10**9)
    monkeypatch.setattr(stamps, "_stamp", lambda status: status.st_ino)  # The clock never ticks.
    before = shown()
    for path in RUN.glob("trials/*/*/grade-1/grade.json"):
        path.write_text(path.read_text().replace('"score": 1.0', '"score": 0.5'))
    assert shown() != before and list(index_of(RUN).trials.results()) == from_records()


def test_a_grade_that_comes_while_its_trial_is_read_is_seen_next_time(indexed, monkeypatch):
    def then_grade(folder, digest):
        found = state(folder, digest)
        grade = found.grade.model_copy(update={"score": 0.25})
        folder.grades.new().finish(grade)
        return found

    saved()[0].unlink()
    with monkeypatch.context() as patch:
        state = TrialFolder.state
        patch.setattr(TrialFolder, "state", then_grade)
        assert 0.25 not in index_of(RUN).rows["score"]
    assert set(index_of(RUN).rows["score"]) == {0.25}


def test_another_source_of_worktrial_does_not_take_this_ones_rows(indexed, monkeypatch, request):
    request.addfinalizer(index_cache._maker.cache_clear)
    shutil.copytree(index_cache.PACKAGE / "core", "other/core")
    for package in ("store", "results"):
        Path("other", package).symlink_to(index_cache.PACKAGE / package)
    monkeypatch.setattr(index_cache, "PACKAGE", Path("other"))
    monkeypatch.setitem(revisions.REVISIONS, "answer", 99)
    index_cache._maker.cache_clear()
    assert not index_of(RUN).rows["outdated_grade"].any()  # The same source, so the same index.
    with Path("other/core/revisions.py").open("a") as source:
        source.write("REVISIONS['answer'] = 99\n")
    index_cache._maker.cache_clear()
    assert index_of(RUN).rows["outdated_grade"].all()


def forge_index():
    header, rows = index_cache.load(RUN.resolve())
    index_cache.save(RUN.resolve(), header, rows.with_columns(score=pl.lit(0.125)))
    assert set(index_of(RUN).rows["score"]) == {0.125}


def test_an_index_that_others_could_have_written_is_not_used(indexed):
    assert index_cache.index_folder().stat().st_mode & 0o777 == 0o700
    forge_index()
    index_cache.index_folder().chmod(0o777)
    assert set(index_of(RUN).rows["score"]) == {0, 1}


def test_verify_does_not_look_at_the_index(indexed, monkeypatch):
    monkeypatch.setattr(index_cache, "load", lambda _: pytest.fail("it asked for the index"))
    assert verify(RUN)["problems"] == []


def test_a_cache_that_cannot_be_written_or_is_full_changes_nothing(indexed, monkeypatch):
    wanted, limits = shown(), resource.getrlimit(resource.RLIMIT_FSIZE)
    saved()[0].unlink()
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        found = shown()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert found == wanted and saved() == []
    monkeypatch.setenv("WORKTRIAL_CACHE", "quiz.csv/cache")
    assert shown() == wanted


def test_many_readers_at_once_leave_one_whole_index_and_nothing_in_the_run(indexed, read):
    def rebuild(_):
        for path in saved():
            path.unlink(missing_ok=True)
        return list(index_of(RUN).trials.results())

    wanted, files = from_records(), {path: path.stat().st_ctime_ns for path in RUN.rglob("*")}
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(rebuild, range(12))) == [wanted] * 12
    index_of(RUN)
    read.clear()
    assert list(index_of(RUN).trials.results()) == wanted and not read and len(saved()) == 1
    assert files == {path: path.stat().st_ctime_ns for path in RUN.rglob("*")}


def test_a_small_run_has_no_index_and_a_vanished_one_loses_its_own(indexed, monkeypatch):
    (first,) = saved()
    moved = RUN.rename("moved")
    monkeypatch.setattr(index, "MIN_TRIALS", 13)
    index_of(moved)
    assert saved() == [first]
    monkeypatch.setattr(index, "MIN_TRIALS", 12)
    index_of(moved)
    assert len(saved()) == 1 and not first.exists()


def test_the_viewer_publishes_any_new_try_or_grade_of_a_scored_trial(tmp_path):
    run = WrittenRun(tmp_path / "run")
    run.finish("alpha", "one", 1)
    with run.folder.writing():
        source = Source([run.path])

        def is_noticed(change):
            before = source.catalog
            change()
            source.refresh()
            return source.catalog is not before

        assert not is_noticed(lambda: None)
        assert is_noticed(lambda: run.grade("alpha", "one", 1, reason="the same score"))
        assert is_noticed(lambda: run.begin("alpha", "one"))
        assert not is_noticed(lambda: None)


def test_a_trial_is_waiting_between_a_fault_and_its_retry(files):
    def look(notice):
        if notice.startswith("Trying"):
            seen.append(Source([RUN]).catalog.outcomes.to_list())

    seen = []
    files.task()
    files.experiment(
        command(f"mkdir {files.root}/died && {{ {KILL}; }}; {SOLVE}"), sandbox="process"
    )
    asyncio.run(run_experiment(options(), Progress(look)))
    assert seen == [["waiting"]] and Source([RUN]).catalog.outcomes.to_list() == ["passed"]


def test_a_link_in_place_of_the_lock_is_not_written_through(tmp_path):
    run = WrittenRun(tmp_path / "run")
    (run.path / ".lock").unlink()
    (run.path / ".lock").symlink_to(write(tmp_path, {"own.txt": "mine"}) / "own.txt")
    with pytest.raises(InputError, match="cannot be written"), run.folder.writing():
        pass
    assert (tmp_path / "own.txt").read_text() == "mine"
