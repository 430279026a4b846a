"""Logs that are cut short, mistyped, too large or scrambled get a message, and no traceback."""

import copy
import json
import random
import shutil
import struct
import tracemalloc
import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.logs import (
    RECORDED,
    ale_try,
    atif,
    calling,
    harbor_job,
    harbor_trial,
    helm_run,
    inspect_log,
    load,
    sample,
    write_archive,
    write_eval,
    write_json,
)

from worktrial.contrib.inspect import archive
from worktrial.core.errors import InputError
from worktrial.core.units import MB
from worktrial.reports.account import logged_account_of
from worktrial.reports.leaderboard import report_from
from worktrial.results.logs import jsonfile, jsonstream

LOG = inspect_log([sample("a"), sample("b", "I")])
ODD = [None, True, -1, 0, 0.5, 10**30, 1e308, float("nan"), float("inf"), "", "C", "../..", "\0"]
ODD += [
    "\ud83d",
    "0001-01-01T00:00:00+14:00",
    [],
    [[]],
    [None],
    ["x"],
    {},
    {"a": {}},
    {"\ud83d": 1},
]


@pytest.mark.parametrize(
    ("damage", "problem"),
    [
        (lambda text: text[: len(text) // 2], r"log\.json: is cut short at line \d+\. Copy it"),
        (lambda text: text[:-1], "is cut short"),
        (lambda text: text + "{}", "there is more after its end"),
        (lambda text: text.replace('"epoch": 1', '"epoch" 1'), r"line \d+ is not JSON"),
        (lambda text: text.replace('"epoch": 1', '"epoch": "one"'), "sample 1: 'epoch' is 'one'"),
        (lambda text: text.replace('"model": "lab/toy"\n', '"x": 1'), "'eval.model' is missing"),
        (lambda text: text.replace('"5"', "[" * 9999 + "]" * 9999), "too deep"),
        (lambda text: text.replace('"5"', json.dumps("x" * 10**5)), "larger than the limit"),
    ],
)
def test_a_damaged_json_log(tmp_path, monkeypatch, damage, problem):
    monkeypatch.setattr(jsonfile, "MAX_BYTES", 50_000)
    (path := tmp_path / "log.json").write_text(damage(json.dumps(LOG, indent=1)))
    with pytest.raises(InputError, match=problem):
        load(path)


def test_a_damaged_archive(tmp_path):
    path = write_eval(tmp_path / "log.eval", LOG)
    whole = path.read_bytes()
    for data, problem in [
        (whole[: len(whole) // 2], "is cut short, or is no `.eval` archive"),
        (b"", "is cut short"),
        (whole[:99] + bytes(9) + whole[108:], "samples/a_epoch_1.json is damaged"),
        (write_archive(tmp_path / "other.zip", {"a.txt": b"1"}).read_bytes(), "it has no header"),
    ]:
        path.write_bytes(data)
        with pytest.raises(InputError, match=problem):
            load(path)


def peak_of(action):
    tracemalloc.start()
    try:
        action()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("method", [93, zipfile.ZIP_DEFLATED])
def test_an_archive_that_lies_about_its_size_is_not_unpacked(tmp_path, monkeypatch, method):
    path = write_archive(tmp_path / "log.eval", {"header.json": b" " * 32 * MB}, method)
    monkeypatch.setattr(archive, "MAX_UNPACKED", MB)
    with pytest.raises(InputError, match="unpacks to more than the limit"):
        load(path)
    path.write_bytes(path.read_bytes().replace(struct.pack("<I", 32 * MB), struct.pack("<I", 99)))

    def refused():
        with pytest.raises(InputError, match="is damaged"):
            load(path)

    assert peak_of(refused) < 4 * MB


def test_a_record_of_too_many_values_is_not_parsed(tmp_path):
    path = write_archive(tmp_path / "log.eval", {"header.json": b"[" + b"{}," * 6_000_000 + b"0]"})
    with pytest.raises(InputError, match="more than the limit of 10,000,000 values"):
        load(path)


@pytest.mark.parametrize("write", [write_json, write_eval])
def test_memory_does_not_grow_with_the_transcripts(tmp_path, write):
    log = inspect_log([sample(number, input="x" * (MB // 2)) for number in range(100)])
    path = write(tmp_path / "log.eval", log)
    load(RECORDED / "ale")  # What is imported on use is not the log's.
    assert peak_of(lambda: load(path)) < 25 * MB


words = st.text('a "\\,]\né\u2028😀', max_size=6)
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | words,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(words, inner, max_size=3),
    max_leaves=5,
)


@given(st.lists(values, max_size=5), st.integers(1, 9), st.booleans())
def test_a_stream_gives_what_json_does_wherever_it_is_cut(tmp_path_factory, items, piece, escaped):
    path = tmp_path_factory.getbasetemp() / "stream.json"
    path.write_text(json.dumps(items, ensure_ascii=escaped, indent=piece % 2 or None), "utf-8")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(jsonstream, "_FIRST_PIECE", piece)
        patch.setattr(jsonstream, "_PIECE", piece)
        with jsonstream.streamed(path) as stream:
            found = list(stream.items())
        assert [value for _, value in found] == items
        assert [jsonstream.value_at(path, offset) for offset, _ in found] == items


def make_harbor(folder):
    trial = harbor_trial(folder, "a__1", {"reward": 1}, "AgentTimeoutError")
    write_json(trial / "agent/trajectory.json", atif(calling({"content": [{"text": "Seen."}]})))
    planned = json.loads((trial / "config.json").read_text())
    write_json(folder / "lock.json", {"trials": [planned] * 2})
    harbor_job(folder, 2, 1)


MAKERS = {
    "inspect": lambda folder: write_json(folder / "log.json", LOG),
    "archive": lambda folder: write_eval(folder / "log.eval", LOG),
    "harbor": make_harbor,
    "ale": lambda folder: ale_try(folder, "hello", 1),
    "lm-eval": lambda folder: shutil.copytree(RECORDED / "lm-eval", folder, dirs_exist_ok=True),
    "helm": lambda folder: helm_run(folder, [1, 0, 1]),
}


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places(value[key])


def scrambled(path, data, chance):
    if path.suffix == ".eval" or chance.random() < 0.15:
        at = chance.randrange(len(data))
        return data[:at] + chance.choice([b"", chance.randbytes(1) + data[at + 1 :]])
    documents = [json.loads(d) for d in (data.splitlines() if path.suffix == ".jsonl" else [data])]
    holder, key = chance.choice(list(places(documents)))
    if chance.random() < 0.15:
        del holder[key]
    else:
        holder[key] = copy.deepcopy(chance.choice(ODD))
    return "\n".join(map(json.dumps, documents)).encode()


def fuzz(folder, kind, rounds, seed=0):
    """Returns how many of the scrambled logs were refused."""
    MAKERS[kind](folder)
    paths = sorted(p for p in folder.rglob("*") if p.suffix in (".json", ".jsonl", ".eval"))
    chance, refused = random.Random(seed), 0
    for number in range(rounds):
        path = chance.choice(paths)
        whole = path.read_bytes()
        path.write_bytes(scrambled(path, whole, chance))
        try:
            loaded = load(folder)
            assert loaded.frame["score"].drop_nulls().is_between(0, 1).all()
            results = [*loaded.headlines, *(origin.conditions for origin in loaded.from_logs)]
            results += [logged_account_of(loaded, trial) for trial in loaded.frame["trial"][:2]]
            results += [report_from(loaded)] if number % 5 == 0 else []
            json.dumps([each.model_dump(mode="json") for each in results], allow_nan=False)
        except InputError as error:
            assert folder.name in str(error)
            refused += 1
        path.write_bytes(whole)
    return refused


@pytest.mark.parametrize("kind", MAKERS)
def test_scrambled_logs(tmp_path, kind):
    assert 0 < fuzz(tmp_path, kind, 60) < 60
