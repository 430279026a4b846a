"""Question files in the forms that benchmarks publish. Every question here is model-written."""

import asyncio
import csv
import http.server
import io
import json
import re
import shlex
import threading
from pathlib import Path

import polars as pl
import pytest
from aiohttp import web
from support import write
from support.mock_stores import Stores
from support.model_server import REAL_KEY

from worktrial.contrib.questions.file import read_questions
from worktrial.core.errors import InputError
from worktrial.tasks.discover import find_tasks, load_all
from worktrial.tasks.format import LoadOptions
from worktrial.tasks.installed import settings_from_flags


def lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def table(rows, header=True):
    text = io.StringIO()
    csv.writer(text).writerows([list(rows[0])] * header + [list(row.values()) for row in rows])
    return text.getvalue()


def parquet(rows, **options):
    pl.DataFrame(rows).write_parquet(data := io.BytesIO(), **options)
    return data.getvalue()


def tasks_of(*sources, columns=(), seed=0):
    found = find_tasks(
        [Path(source).absolute() for source in sources], settings_from_flags({"column": columns})
    )
    return asyncio.run(load_all(found, LoadOptions(seed=seed)))


def load(name, content, **options):
    write(Path(), {name: content})
    return tasks_of(name, **options)


def keys_of(tasks):
    return [(task.checks[0].name, *task.checks[0].settings.equals) for task in tasks]


def refusal(name, content, **options):
    with pytest.raises(InputError) as raised:
        load(name, content, **options)
    return str(raised.value)


# Each question, its right answer as a model would write it, and as its benchmark does.
PENS = [("Ada has 3 boxes of 6 pens", "18"), ("Bo has 5 boxes of 425 pens", "2,125")]
CONTEST = [("Find 5 squared.", "25"), ("Find 17 times 12.", "204"), ("Find 9 less 9.", "0")]
MATHS = [
    ("Halve $\\frac{4}{5}$.", "2/5", "\\frac{2}{5}"),
    ("Find the roots of $x^2-4x+3$.", "1, 3", "1,3"),
    ("Double $7!$.", "10080", "10,\\!080"),
    ("Where does $y=2x$ meet $x=1$?", "(1, 2)", "(1,2)"),
    ("What is $585 \\cdot 100$?", "58500", "58,500"),
    ("What is $2+2$?", "4", "4"),
]
# The index of each right choice is also the text of a wrong one, or its letter is.
CHOSEN = [
    ("What is 1 + 2?", ["3", "0", "1", "2"], 0),
    ("What is 9 - 9?", ["1", "0", "2", "3"], 1),
    ("Which primes end in 4?", ["2", "14", "None", "14"], 2),
    ("Which element is boron?", ["D", "C", "Be", "B"], 3),
]
RIGHT = {
    **{f"{body}\n\nHow many?": answer.replace(",", "") for body, answer in PENS},
    **dict(CONTEST),
    **{question: said for question, said, _ in MATHS},
    **{question: choices[at] for question, choices, at in CHOSEN},
    "Is 7 prime?": "Yes",
    "Name a film.": "Cats, Too",
}


def solved(key):
    return f"It is not $\\boxed{{77}}$. So it is $\\boxed{{{key}}}$."


def gpqa_row(question, choices, at):
    wrong = {f"Incorrect Answer {n}": c for n, c in enumerate(choices[:at] + choices[at + 1 :], 1)}
    return {
        "Pre-Revision Question": f"A first draft, in more words, of this: {question}",
        "Pre-Revision Correct Answer": f"about {choices[at]}",
        "Question": question,
        "Correct Answer": choices[at] + "\n",
        **wrong,
        "Explanation": f"It can be seen that it is {choices[at]}.",
        "Subdomain": "Sums",
        "Extra Revised Question": "",
        "Feedback_EV_1": f"Clearly {choices[at]}",
        "Non-Expert Validator_NEV_1": "someone",
        "Canary String": "canary",
    }


MMLU = [{"question": q, "subject": "sums", "choices": c, "answer": at} for q, c, at in CHOSEN]
GPQA = [gpqa_row(*one) for one in CHOSEN]
SVAMP = [
    {"ID": f"chal-{n}", "Body": body, "Question": "How many?", "Equation": "( 3.0 * 6.0 )"}
    | {"Answer": float(answer.replace(",", "")), "Type": "Multiplication"}
    for n, (body, answer) in enumerate(PENS)
]
BBH = [
    {
        "input": f"{question}\nOptions:" + "".join(map("\n({}) {}".format, "ABCD", choices)),
        "target": f"({'ABCD'[at]})",
    }
    for question, choices, at in CHOSEN
] + [
    {"input": "Is 7 prime?\nOptions:\n- Yes\n- No", "target": "Yes"},
    {"input": "Name a film.\nOptions:\n(A) Cats\n(B) Too", "target": "Cats, Too"},
]
PUBLISHED = {
    "gsm8k.jsonl": lines(
        {"question": f"{body}\n\nHow many?", "answer": f"Multiply: <<3*6=18>>.\n#### {answer}"}
        for body, answer in PENS
    ),
    **{
        f"math/algebra/{n}.json": json.dumps(
            {"problem": q, "level": "Level 1", "type": "Algebra", "solution": solved(key)}, indent=4
        )
        for n, (q, _, key) in enumerate(MATHS)
    },
    "math500.jsonl": lines(
        {"problem": q, "solution": solved(key), "answer": key, "unique_id": f"test/{n}.json"}
        for n, (q, _, key) in enumerate(MATHS)
    ),
    "aime.jsonl": lines({"problem": q, "question": q, "answer": a.zfill(3)} for q, a in CONTEST),
    "aime_2024.parquet": parquet(
        [
            {"ID": f"I-{a}", "Problem": q, "Solution": solved(a), "Answer": int(a)}
            for q, a in CONTEST
        ]
    ),
    "mmlu_test.csv": table(
        [{"q": q, **dict(enumerate(c)), "a": "ABCD"[at]} for q, c, at in CHOSEN], header=False
    ),
    "mmlu_numbered.csv": table(
        [
            {"question": q, **{f"choice{n}": text for n, text in enumerate(c)}, "answer": at}
            for q, c, at in CHOSEN
        ]
    ),
    "mmlu.parquet": parquet(MMLU),
    "mmlu_pro.parquet": parquet(
        [
            {
                "question_id": 70 + at,
                "question": q,
                "options": c + ["N/A"] * 6,
                "answer": "ABCD"[at],
            }
            | {"answer_index": at, "cot_content": f"So the answer is ({'ABCD'[at]}).", "src": "x"}
            for q, c, at in CHOSEN
        ]
    ),
    "gpqa.csv": table(GPQA),
    "svamp.json": json.dumps(SVAMP, indent=4),
    "bbh.json": json.dumps({"canary": "THESE ARE NOT TO BE TRAINED ON. GUID 0", "examples": BBH}),
}
SOURCES = list(dict.fromkeys(name.partition("/")[0] for name in PUBLISHED))


async def answering(request):
    """Knows the answers, and finds their letters in the prompt alone. Or always says one thing."""
    body = await request.json()
    prompt, answer = body["messages"][-1]["content"], body["model"]
    if answer == "right":
        answer = next((a for question, a in RIGHT.items() if prompt.startswith(question)), "unsure")
        listed = re.search(rf"^\(?([A-J])\) {re.escape(answer)}$", prompt, re.MULTILINE)
        answer = listed[1] if listed else answer
    message = {"role": "assistant", "content": f"Let me see.\nANSWER: {answer}"}
    choice = {"index": 0, "message": message, "finish_reason": "stop"}
    usage = {"prompt_tokens": 9, "completion_tokens": 3}
    return web.json_response({"model": body["model"], "choices": [choice], "usage": usage})


@pytest.fixture
def ask(files, server):
    files.env["TEST_KEY"] = REAL_KEY
    server.always = answering

    def run(*models, **settings):
        common = {"harness": "model", "api": "chat", "price": {"input": 1, "output": 1}}
        agents = [common | server.settings(f"openai/{m}") | {"name": m} for m in models]
        return files.run(*agents, **settings)

    return run


def test_the_right_answer_scores_1_and_a_fixed_one_no_more_than_chance(files, ask):
    write(files.root, PUBLISHED)
    scores = {}
    for row in ask("right", "A", "77", tasks=SOURCES):
        scores.setdefault(row["system"], {}).setdefault(row["task"].partition("/")[0], [])
        scores[row["system"]][row["task"].partition("/")[0]].append(row["score"])
    counts = dict(zip(scores["right"], (2, 6, 6, 3, 3, 4, 4, 4, 4, 4, 2, 6), strict=True))
    assert list(counts) == [Path(source).stem for source in SOURCES]
    assert scores["right"] == {name: [1] * count for name, count in counts.items()}
    assert scores["77"] == {name: [0] * count for name, count in counts.items()}
    del scores["A"]["gpqa"]  # Four shuffled questions are too few. The next test has enough.
    for name, own in scores["A"].items():
        assert sum(own) == name.startswith(("mmlu", "bbh"))


def test_right_and_wrong_answers_are_shuffled_by_the_seed_alone(files):
    rows = [gpqa_row(f"Question {n}?", [f"r{n}", "x", "y", "z"], 0) for n in range(200)]
    first, other = (load("g.csv", table(rows), seed=seed) for seed in (0, 1))
    for tasks in (first, other):
        letters = [letter for _, letter in keys_of(tasks)]
        assert all(30 < letters.count(letter) < 70 for letter in "ABCD")
        assert all(f"{letters[n]}) r{n}\n" in task.question for n, task in enumerate(tasks))
    assert [task.id for task in first] == [task.id for task in other]
    assert keys_of(first) != keys_of(other)
    later = load("g.csv", table([GPQA[0], *rows]))[1:]
    assert [(t.id, t.seen_digest) for t in later] == [(t.id, t.seen_digest) for t in first]


def test_nothing_that_gives_the_answer_away_is_shown_or_becomes_a_label(files):
    own = [row | {"pick": row["choices"][row["answer"]], "n": row["answer"] + 1} for row in MMLU]
    write(files.root, PUBLISHED | {"own.jsonl": lines(own)})
    tasks = tasks_of(*SOURCES, "own.jsonl")
    assert {name for task in tasks for name in task.labels} == {
        *("file", "level", "type", "subject", "subdomain", "src", "unique_id", "question_id")
    }
    assert not [t.id for t in tasks if re.search(r"boxed|####|draft|3\.0|N/A|GUID", t.question)]


def choosing(answers, choices=("w", "x", "y", "z")):
    return [{"question": f"Q{n}", "choices": choices, "answer": a} for n, a in enumerate(answers)]


def keyed(*answers, question="Which?"):
    return lines({"question": question, "answer": answer} for answer in answers)


CLASSES = {"info": {"features": {"answer": {"names": list("ABCD"), "_type": "ClassLabel"}}}}
NUMBERED = "question,choice0,choice1,choice2,answer\n"


@pytest.mark.parametrize(
    ("name", "content", "letters"),
    [
        ("q.jsonl", lines(choosing([0, 2])), ["A", "C"]),
        ("q.jsonl", lines(choosing([4, 2])), ["D", "B"]),
        ("q.csv", "question,choices,answer\nQ,3|1|2,1", ["B"]),
        ("q.jsonl", lines(choosing([1], [3, 1, 2])), ["B"]),
        ("q.csv", NUMBERED + "Q,2,0,1,1", ["B"]),
        ("q.csv", NUMBERED + "Q,x,,z,2\nR,x,y,,2\nS,x,y,,0", ["C", "C", "A"]),
        ("q.csv", NUMBERED + "Q,x,y,x,2", ["CA"]),
        ("q.csv", "Which is read?,input,output,answer,target,A\nAnd?,B,A,,z,B", ["A", "B"]),
        ("q.csv", "Sums\n\nQ;1,5;2;3;4;D", ["D"]),
        (
            "q.pq.parquet",
            parquet(choosing([1]), metadata={"huggingface": json.dumps(CLASSES)}),
            "B",
        ),
    ],
    ids=lambda value: "" if len(value) > 12 else None,
)
def test_the_file_settles_how_its_answers_name_a_choice(files, name, content, letters):
    assert keys_of(load(name, content)) == [("choice", *each) for each in letters]


@pytest.mark.parametrize(
    ("content", "letters"),
    [
        (choosing([1, 3]), {"index0": "BD", "index1": "AC"}),
        (choosing([1, 2], ["2", "9", "1"]), {"index0": "BC", "index1": "AB", "answer_text": "CA"}),
    ],
)
def test_numbers_that_could_be_read_two_ways_are_refused(files, content, letters):
    assert re.findall(r"--column (\w+)=answer", refusal("q.jsonl", lines(content))) == [*letters]
    for role, expected in letters.items():
        assert [k for _, k in keys_of(tasks_of("q.jsonl", columns=[f"{role}=answer"]))] == [
            *expected
        ]


@pytest.mark.parametrize(
    ("content", "keys"),
    [
        (keyed("047", "000"), [("numeric", "47"), ("numeric", "0")]),
        (keyed("So $2=$2.\n#### 1,200", "1 #### -3"), [("numeric", "1200"), ("numeric", "-3")]),
        (keyed("1,3", "(5)", question="Solve $x^2=1$."), [("exact", "1,3"), ("exact", "(5)")]),
        (keyed("1,3", "10,\\!080"), [("exact", "1,3"), ("exact", "10,\\!080")]),
        (keyed("(1,2)", "1,5", question="$1 or $2?"), [("exact", "(1,2)"), ("numeric", "1.5")]),
        (keyed("$\\boxed{70,110}$", "$\\boxed 9$"), [("exact", "70,110"), ("numeric", "9")]),
        (
            lines([{"question": "Q", "answer": "#### 1", "grade": "pattern"}]),
            [("pattern", "#### 1")],
        ),
    ],
    ids=lambda _: "",
)
def test_the_bare_key(files, content, keys):
    assert keys_of(load("q.jsonl", content)) == keys


@pytest.mark.parametrize("filling", [[], ["N/A"] * 9], ids=len)
def test_a_published_question_with_one_option_does_not_refuse_its_file(files, filling):
    row = {"question": "Q", "options": ["x", *filling], "answer": "A", "answer_index": 0}
    assert load("q.jsonl", lines([row]))[0].question.startswith("Q\n\nA) x\n\nEnd")


def test_a_question_whose_box_is_empty_is_left_out_and_named(files):
    rows = [{"problem": f"Q{key}", "solution": solved(key)} for key in ("", "1")]
    [task] = load("q.jsonl", lines(rows))
    assert task.cautions == ("q.jsonl:1: left out, as its key is empty.",)


@pytest.mark.parametrize(
    "more",
    [
        {"context": "Bern"},
        {"Passage Text": "Bern"},
        {"instruction": "Translate"},
        {"input": "2, 3"},
        {"equation": "x+2=5"},
        {"metadata": {"context": "Bern"}},
        {"lead-in": "Tom has 3 apples."},
        {"given": "one box holds six of the pens"},
        {"given": "小明有三个苹果，小红有五个苹果。"},  # noqa: RUF001
        {"nums": [3, 5]},
        {"opa": "Oslo", "opb": "Bern"},
    ],
    ids=str,
)
def test_a_column_that_may_be_part_of_the_question_is_refused_with_flags_that_work(files, more):
    said = refusal("q.jsonl", lines([{"question": "Which?", "answer": "B", **more}]))
    flags = [shlex.split(flag)[0] for flag in re.findall(r"--column (.*)", said)]
    roles = {flag.partition("=")[0]: tasks_of("q.jsonl", columns=[flag])[0] for flag in flags}
    value = next(iter(more.get("metadata", more).values()))
    text = str(value[0] if isinstance(value, list) else value)
    assert text in roles["question"].question and "Which?" in roles["question"].question
    assert text not in roles["ignore"].question + roles["label"].question
    assert not roles["ignore"].labels
    assert roles["label"].labels or isinstance(value, list)
    assert "opa" not in more or "B) Bern" in roles["choices"].question


def test_short_labels_and_what_the_question_holds_already_need_no_flag(files):
    labels = {"topic": "The history of art in Europe, to 1900.", "exam": "AP Biology", "n": "7"}
    row = {"question": "Tom has 3. And?", "context": "Tom has 3.", "answer": "x", **labels}
    [task] = load(
        "q.jsonl",
        lines([row | {"year": float("nan"), "metadata": {"note": "It was set in 2020."}}]),
    )
    assert task.labels == labels | {"note": "It was set in 2020."}


@pytest.mark.parametrize(
    ("name", "content", "columns", "message"),
    [
        (
            "q.parquet",
            parquet([{"question": "Q", "answer": 1, "pic": {"bytes": b"x"}}]),
            [],
            "image",
        ),
        ("q.csv", "question,answer,see\nQ,1,charts/1.png", [], "Only text can be shown"),
        (
            "q.json",
            '{"intro": "Reply in French.", "all": [{"input": "Q", "target": 1}]}',
            [],
            "intro",
        ),
        ("q.csv", "problem,solution\nQ,Add them and get five in all.", [], "--column answer=NAME"),
        ("q.csv", "question,output\nQ,1", [], "--column answer=NAME"),
        ("q.csv", "Body,Question,Answer\na,b,1", ["question=Bdy+Question"], "Did you mean 'Body'"),
        ("q.csv", "question,answer\nQ,1", ["anser=x"], "Did you mean 'answer'"),
        ("q.csv", "question,answer\nQ,1", ["answer"], "should look like"),
        ("q.parquet", parquet(choosing([0, 1, 4])), [], "q.parquet, row 3: the answer '4' is none"),
        ("q.csv", NUMBERED + "Q,x,y,z,0\nR,x,y,z,?\nS,x,y,z,2", [], "q.csv:3: the answer '?'"),
        ("q.parquet", "version https://git-lfs", [], "cannot be read as Parquet"),
        ("q.json", '[{"question": "Q",\n}]', [], "line 2 is not JSON"),
        ("q.json", "[1]", [], "should look like"),
    ],
    ids=lambda _: "",
)
def test_a_refusal_names_the_mend(files, name, content, columns, message):
    assert message in refusal(name, content, columns=columns)


def test_a_dry_run_shows_the_first_question_with_its_key(files):
    write(files.root, PUBLISHED)
    command = ["run", "--tasks", "svamp.json", "--agent", "noop", "--dry-run", "--column"]
    command += ["question={{Body}}. {{ question }}"]
    first = files.json(*command)["first_question"]
    assert first["prompt"].startswith("Ada has 3 boxes of 6 pens. How many?\n\nEnd your reply")
    assert (first["task"], first["key"]) == ("svamp/chal-0", ["18.0"])
    assert re.search(r"6 pens\. How many\?.*Key: 18\.0", files.cli(*command).stdout, re.DOTALL)


def test_files_of_one_name_run_together_and_keep_their_ids(files, ask):
    for folder, (question, answer) in zip("ab", CONTEST, strict=False):
        write(files.root / folder, {"test.csv": f"id,question,answer\n1,{question},{answer}"})
    rows = ask("right", tasks=["a/test.csv", "b/test.csv"], flags=["--only-task", "b-test/1"])
    assert [(r["task"], r["labels"], r["score"]) for r in rows] == [
        ("b-test/1", {"file": "b/test"}, 1)
    ]
    write(files.root, {"b/test.csv": "id,question,answer\n1,Find 17 times 12.,0"})
    files.cli("regrade", files.out)
    assert {row["task"]: row["score"] for row in files.run()} == {"test/1": 1, "b-test/1": 0}


def test_a_question_that_now_reads_otherwise_holds_up_no_other_grade(files, ask):
    write(files.root, {"q.csv": "question,answer\nFind 5 squared.,0\nOld?,1"})
    ask("right", tasks=["q.csv"])
    write(files.root, {"q.csv": "question,answer,context\nFind 5 squared.,25,\nNew?,1,Bern"})
    assert "Not graded again" in files.cli("regrade", files.out).stderr
    assert [row["score"] for row in files.trials()] == [1, 0]


def test_a_worked_solution_is_asked_as_it_was_before_its_key_could_be_found(files):
    """The id and the digest are those of runs that are stored, whose trials must still count."""
    [task, _] = load("gsm8k.jsonl", PUBLISHED["gsm8k.jsonl"])
    assert (task.id, task.seen_digest[:16]) == ("gsm8k/40dc0191a3", "fc04cc44e21f24da")


@pytest.fixture
def hub(files):
    pytest.importorskip("huggingface_hub")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Stores) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        files.env |= {
            "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
            "HF_HOME": str(files.root / "hf"),
            "HF_HUB_DISABLE_TELEMETRY": "1",
            "HF_HUB_DISABLE_XET": "1",
            "WORKTRIAL_CACHE": str(files.root / "cache"),
        }
        yield server
        server.shutdown()


def test_a_run_reads_its_urls_the_same_way_again(files, ask, server, hub):
    shard = "test-00000-of-00001.parquet"
    rows = [{"ask": q, "choices": choices, "pick": at + 1} for q, choices, at in CHOSEN[:3]]
    hub.files = {f"a/{shard}": parquet(rows), f"b/{shard}": parquet(rows[:1])}
    hub.files["more/gpqa.csv"] = table(GPQA).encode()
    urls = [f"hf://datasets/acme/books/{name}" for name in (f"a/{shard}", f"b/{shard}", "more")]
    flags = ["--column", "index1=pick", "--seed", "5"]
    first = ask("right", tasks=urls, columns={"question": "ask"}, flags=flags)
    assert [row["score"] for row in first] == [1] * 8
    assert files.run(flags=flags) == first

    (files.root / "experiment.yaml").unlink()
    again = files.json("reproduce", files.out)
    assert not again["differences"] and len(server.requests) == 16

    hub.files[f"b/{shard}"] = parquet([rows[0] | {"pick": 2}])
    assert "Not graded again" not in files.cli("regrade", files.out, "--all").stderr
    assert [row["task"][:6] for row in files.trials() if row["score"] != 1] == ["b-test"]
    assert len(server.requests) == 16


def test_a_url_may_hold_no_secret_and_must_be_there(files, hub):
    hub.files = {}
    for url, message in {
        "hf://datasets/acme/books/q.csv": "there is nothing at hf://datasets/acme/books/q.csv",
        f"{files.env['HF_ENDPOINT']}/q.csv?token=hidden": "no password or query",
    }.items():
        said = files.cli("task", "list", url, status=2).stderr
        assert message in said and "hidden" not in said


def test_a_key_that_names_two_accepted_answers(tmp_path):
    write(tmp_path, {"aime.csv": "Question,Answer\nHow many?,080 or 081 (both were accepted)\n"})
    (question,) = read_questions(tmp_path / "aime.csv")
    assert (question.grade, question.answers) == ("numeric", ["80", "81"])


@pytest.mark.parametrize(
    "table",
    [
        "question,input,answer\nWhat does in/a.csv add up to?,in/a.csv,4",
        "instruction,input,deliverable\nAdd it up.,in\\gone 1.xlsx,out.csv",
        "question,Input files,answer\nAdd it up.,in,4",
        "input,answer\nin/a.csv; in/b.pdf,4",
    ],
)
def test_a_column_of_input_files_points_to_task_import(files, table):
    write(files.root, {"quiz.csv": table, "in/a.csv": "4"})
    ran = files.cli("run", "--tasks", "quiz.csv", "--agent", "noop", "--dry-run", status=2)
    assert "names files" in ran.stderr and "task import" in ran.stderr


def test_a_question_may_end_in_a_files_name_and_a_label_may_be_one(files):
    table = "input,source,answer\nName the program that opens a.csv,a.csv,Calc"
    write(files.root, {"quiz.csv": table, "a.csv": "4"})
    ran = files.cli("task", "list", "quiz.csv", "--json")
    assert '"source": "a.csv"' in ran.stdout and "'source' names files" in ran.stderr
