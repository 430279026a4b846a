"""A mined task's instruction, on repositories that each test makes."""

import json
import subprocess
from textwrap import dedent

import openpyxl
import pytest
from support.model_server import REAL_KEY, error

from worktrial.contrib.projects.commit import Change
from worktrial.contrib.projects.instruction import open_writer
from worktrial.plugins import Fault, InputError

pytestmark = pytest.mark.anyio

BEFORE = "def total(prices):\n    return sum(prices)\n"
AFTER = "def total(prices):\n    return round(sum(_net(p) for p in prices), 2)\n"
TEST = "from shop import total\n\ndef test_total_in_cents():\n    assert total([.1, .2]) == .3\n"
MESSAGE = "Give the total in whole cents"


@pytest.fixture
def change(tmp_path):
    def git(*words):
        command = ["git", "-c", "user.name=n", "-c", "user.email=n@example.com", *words]
        return subprocess.check_output(command, cwd=tmp_path, text=True)

    def commit(files):
        for name, text in files.items():
            (tmp_path / name).write_text(dedent(text))
        git("add", "-A")
        git("commit", "--allow-empty", "-qm", "A step")
        return git("rev-parse", "HEAD").strip()

    def make(*messages, before=None, after=None, tests=TEST):
        after = after or {"shop.py": AFTER}
        git("init", "-q")
        old = commit({"shop.py": BEFORE} if before is None else before)
        new = commit(after | {"tests": tests})
        fix, hidden = (git("diff", old, new, "--", *names) for names in (after, ["tests"]))
        told = messages or [MESSAGE]
        return Change(tmp_path, new, old, "2026-01-02", told, [*after], ["tests"], fix, hidden)

    return make


async def written(change, issues=None):
    async with open_writer(issues, None) as writer:
        instruction = await writer.write(change, ["tests::test_it"])
        assert writer.cost_usd == 0
    return instruction


async def test_a_merge_is_told_by_its_commits_without_trailers_links_or_addresses(change):
    body = "It showed 0.30000000000000004, as <ann@example.com> saw."
    one = await written(
        change(
            f"Merge pull request #7 from ann/cents\n\n{MESSAGE}",
            f"fix: {MESSAGE.lower()} (#7)\r\n\r\n{body}\r\nhttps://example.com/o/r/pull/7/files"
            "\r\n\r\nFixes #3\r\nSigned-off-by: Ann <ann@example.com>",
            "Merge branch 'main' into cents",
            "Add tests",
        )
    )
    assert one.text == f"{MESSAGE}\n\nIt showed 0.30000000000000004, as  saw."
    assert (one.title, one.doubts, one.source) == (MESSAGE, [], "messages")


async def test_an_address_that_the_tests_use_is_an_example_and_stays(change):
    message = "Count a+b@example.com in the total, with big@5.2.1"
    assert (await written(change(message, tests="total('a+b@example.com')"))).text == message


@pytest.mark.parametrize(
    "quote",
    [
        "    return round(sum(_net(p) for p in prices), 2)",
        "```python\nreturn round(sum(_net(p) for p in prices),2)\n```",
        "```diff\n-return sum(prices)\n+return round(\n```",
        "Now it is `round(sum(_net(p) for p in prices), 2)`, as it should be.",
        "It should return round(sum(_net(p) for p in\nprices), 2) instead.",
    ],
)
async def test_what_quotes_the_fix_is_removed_and_an_example_stays(change, quote):
    example = "It gave a long `total`:\n\n    total([.1, .2])"
    one = await written(change(f"{MESSAGE}\n\n{example}\n\n{quote}"))
    assert (one.text, one.doubts) == (f"{MESSAGE}\n\n{example}", [])


@pytest.mark.parametrize(
    ("messages", "doubt"),
    [
        ([f"{MESSAGE}\n\nEach price goes through _net first."], "it names _net"),
        ([f"{MESSAGE}\n\nUse rounding on the result."], 'it says how, in "Use rounding'),
        ([f"{MESSAGE}\n\n" + "The sum was never rounded. " * 7], "explains a mend at length"),
        (["Merge branch 'cents'", "wip"], "says too little"),
        (["Merge branch 'cents'"], "says too little"),
        (["Refactor the total for the next release"], "says too little"),
        (["Draw a larger logo on every page"], "no word in common"),
        ([f"{MESSAGE} for shop {n}" for n in range(11)], "joins 11 commits"),
    ],
)
async def test_a_doubtful_one_says_why(change, messages, doubt):
    one = await written(change(*messages))
    assert len(one.doubts) == 1 and doubt in one.doubts[0]
    assert one.title


async def test_names_and_texts_that_python_tests_need_are_stated_without_bodies(change):
    cart = '''
        LIMIT = 9
        UNTESTED = 3

        class Cart:
            """Holds what is bought. It keeps a list."""

            def __init__(
                self,
                owner,  # Or nobody.
            ):
                self.lines = []

            def add(self, item: str) -> None:
                count = len(self.lines)
                if count > LIMIT:
                    raise OverflowError(f"the cart of {self.owner.title()} is full")

            def _tidy(self):
                """Sorts the lines."""
    '''
    tests = """
        from cart import LIMIT, Cart
        def test_cart():
            count = total([1], tax=0.2)
            with raises(OverflowError, match=r"cart of Ann is full|the cart of Bo is full"):
                Cart("ann").add("tea")
            assert Cart("bo").lines == []
    """
    after = {"cart.py": cart, "shop.py": "def total(prices, *, tax=0):\n    return 1\n"}
    one = await written(change("Add a cart, and tax on the total", after=after, tests=tests))
    assert one.text.split("\n")[4:] == [
        "- the file `cart.py`",
        "- `LIMIT` in `cart.py`",
        "- `Cart` in `cart.py`: Holds what is bought.",
        "- `Cart.__init__(self, owner)` in `cart.py`",
        "- `Cart.lines` in `cart.py`",
        "- `Cart.add(self, item: str) -> None` in `cart.py`",
        "- `total(prices, *, tax=0)` in `shop.py`",
        "- the text `the cart of {…} is full`",
        "- the exception `OverflowError`",
    ]


@pytest.mark.parametrize(
    ("name", "source", "tests", "needs"),
    [
        (
            "shop.js",
            """
            const help = `two
            lines`;
            class Shop {
              /**
               * Empty the cart.
               *
               * @param {object} options
               */
              async clear(options = {}) {
                if (options.keepGifts) {
                  throw new Error(`cannot clear gifts: ${this.gifts}`);
                }
              }
            }
            """,
            "expect(() => shop.clear({ keepGifts: true })).toThrow(/^cannot clear/);",
            [
                "`Shop.clear(options = {})` in `shop.js`: Empty the cart.",
                "a text that holds `cannot clear`",
                "the name `keepGifts`",
            ],
        ),
        (
            "shop.go",
            "func (c *Cart) Clear(keep bool) error {\n\tn := 1\n\treturn nil\n}\n"
            "const (\n\tmaxItems = 9\n)\n",
            "n := cart.Clear(maxItems > 0)",
            ["`Clear(keep bool) error` in `shop.go`", "the name `maxItems`"],
        ),
        (
            "shop.rs",
            "impl Cart {\n    pub fn clear(&mut self) -> usize {\n        0\n    }\n}\n",
            "assert_eq!(cart.clear(), 0);",
            ["`Cart.clear(&mut self) -> usize` in `shop.rs`"],
        ),
        (
            "Shop.java",
            "public class Cart {\n  public int clear(boolean keep) {\n    return 0;\n  }\n}\n",
            "assertEquals(0, cart.clear(true));",
            ["`Cart.clear(boolean keep)` in `Shop.java`"],
        ),
    ],
)
async def test_other_languages_are_read_by_their_tokens(change, name, source, tests, needs):
    made = change(
        "Let a buyer clear the cart", before={name: "\n"}, after={name: source}, tests=tests
    )
    assert (await written(made)).text.split("\n- ")[1:] == needs


async def test_the_source_is_read_whatever_git_is_set_to(change, monkeypatch):
    made = change(after={"shop.py": "def total(prices, tax):\n    return 1\n"})
    monkeypatch.setenv("GIT_DIR", "elsewhere")  # As it is in a hook of another repository.
    assert "`total(prices, tax)` in `shop.py`" in (await written(made)).text


async def test_a_fix_that_is_only_its_texts_is_doubted(change):
    before, after = (
        {"fr.po": f'msgid "byte"\nmsgstr "{word}"\n'} for word in ("", "un seul octet")
    )
    made = change(
        "Say one byte in French", before=before, after=after, tests='byte("un seul octet")'
    )
    one = await written(made)
    assert "`un seul octet`" in one.text and "texts that tests need" in one.doubts[0]


ISSUES = [
    {"number": 3, "title": "Something else", "body": "", "labels": [{"name": "bug"}]},
    {"number": 12.0, "title": "The total is too long", "body": "It has 17 digits.\r\n<!-- Tip -->"},
]


def save(path, rows):
    table = [[name.title() for name in rows[0]][:3], *([*row.values()][:3] for row in rows)]
    if path.suffix == ".xlsx":
        book = openpyxl.Workbook()
        for row in table:
            book.active.append(row)
        book.save(path)
    elif path.suffix == ".csv":
        path.write_text("\n".join(";".join(f'"{cell}"' for cell in row) for row in table))
    else:
        lines = [rows] if path.suffix == ".json" else rows
        path.write_text("\n".join(map(json.dumps, lines)))
    return path


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("issues.json", "Round, unlike in #3. Fixes #12"),
        ("issues.jsonl", "Round (issue12)"),
        ("issues.csv", "Merge pull request #40 from ann/fix/12-rounding"),
        ("issues.xlsx", "Round, for GH-12"),
    ],
)
async def test_the_cited_issue_is_the_instruction(change, tmp_path, name, message):
    one = await written(change(message), save(tmp_path / name, ISSUES))
    assert (one.text, one.source) == ("The total is too long\n\nIt has 17 digits.", "issues")


@pytest.mark.parametrize(
    "key", ["#1300", "1300.0", "1,300", "1.300", "1 300", "1\u202f300", "1'300", "1.300,00"]
)
async def test_an_issues_number_is_read_as_spreadsheets_save_it(change, tmp_path, key):
    rows = [{"number": key, "title": "The total is too long"}]
    one = await written(change("Fixes #1300"), save(tmp_path / "issues.csv", rows))
    assert one.text == "The total is too long"


@pytest.mark.parametrize("message", ["As in other/repo#12", "Merge branch 'version-12.0'", "#123"])
async def test_a_number_that_cites_no_issue_of_ours_matches_none(change, tmp_path, message):
    one = await written(change(message), save(tmp_path / "issues.json", ISSUES))
    assert one.source == "messages"


async def test_an_issue_is_matched_by_its_commit_or_its_key_and_is_checked(change, tmp_path):
    made = change("SHOP-4: round")
    for key in ({"commit": made.commit[:8]}, {"Issue key": "SHOP-4"}):
        row = key | {"Summary": MESSAGE, "Description": AFTER.split("\n")[1]}
        assert (await written(made, save(tmp_path / "issues.json", [row]))).text == MESSAGE


@pytest.mark.parametrize(
    ("name", "text", "said"),
    [
        ("issues.json", None, "no such file"),
        ("issues.json", "[{", "line 1 is not JSON"),
        ("issues.json", "[]", "from 1 to 200,000 issues"),
        ("issues.json", '[{"title": "A"}]', "no column 'number' or 'commit'"),
        ("issues.csv", "number,state\n1,open\n", "no column 'title' or 'body'"),
        ("issues.pdf", "", "should be a file of issues"),
    ],
)
async def test_a_bad_file_of_issues_is_refused_at_once(tmp_path, name, text, said):
    if text is not None:
        (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=f"{name}: .*{said}"):
        async with open_writer(tmp_path / name, None):
            pass


async def test_a_model_without_its_key_is_refused_at_once():
    with pytest.raises(InputError, match=r"--model needs an API key, and \$OPENAI_API_KEY"):
        async with open_writer(None, "openai/gpt-5.5"):
            pass


async def test_a_models_words_are_metered_and_checked_like_any(change, server, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_BASE_URL", server.url)
    monkeypatch.setenv("ANTHROPIC_API_KEY", REAL_KEY)
    made, asked = change(), []
    reply = f"# The total is too long\n\nSee _net.\n\n```\n{AFTER.splitlines()[1]}\n```"
    server.answer_with(lambda message: asked.append(message) or reply)
    async with open_writer(None, "anthropic/claude-sonnet-4-6") as writer:
        one = await writer.write(made, ["tests::test_total_in_cents"])
        assert writer.cost_usd == pytest.approx(1000 * 3e-6 + 10 * 15e-6)
        server.always = error(400, "no such model")
        with pytest.raises(Fault, match="no such model"):
            await writer.write(made, [])
    assert (asked[0]["fix"], asked[0]["messages"]) == (made.fix, MESSAGE)
    assert (one.text, one.source) == ("# The total is too long\n\nSee _net.", "model")
    assert one.title == "The total is too long" and "it names _net" in one.doubts[0]
