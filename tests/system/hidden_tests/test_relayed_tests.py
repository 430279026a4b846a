"""Hidden tests and the submitted module are in two sandboxes, and behave as if in one process."""

import pytest
from support import by, command, rigs, scores
from system.hidden_tests.helpers import hands_in

MODULE = """\
import abc, asyncio, collections, concurrent.futures, contextlib, dataclasses, datetime, enum
import functools, json, logging, os, sys, time, warnings

RATE, SEEN = 2, []
Point = collections.namedtuple("Point", "x y")
class Colour(enum.Enum):
    RED, BLUE = 1, 2
class Size(str, enum.Enum):
    BIG = "big"
class Level(enum.IntEnum):
    LOW = 1
@dataclasses.dataclass(frozen=True, order=True)
class Money:
    cents: int
    note: str = dataclasses.field(default="", compare=False)
    def __add__(self, other): return Money(self.cents + other.cents)
@dataclasses.dataclass
class Basket:
    items: list
    def add(self, item): self.items.append(item)
class Ratio:
    def __init__(self, a, b): self.a, self.b = a, b
    def __float__(self): return self.a / self.b
    def __eq__(self, other): return float(self) == float(other)
    def __sub__(self, other): return Ratio(self.a - other * self.b, self.b)
    def __abs__(self): return Ratio(abs(self.a), self.b)
class Lower(dict):
    def get(self, key): return self[key.lower()]
class FeeError(ValueError):
    def __init__(self, amount):
        super().__init__(f"bad amount {amount}")
        self.amount = amount
class Shape(abc.ABC):
    def __init__(self, name): self.name = name
    @abc.abstractmethod
    def area(self): ...
    def describe(self): return f"{self.name} {self.area()}"
def fee(x):
    "Twice."
    if x < 0: raise FeeError(x) from KeyError("k")
    return x * RATE
def same(x): return x
def sort_in_place(rows): rows.sort(); rows[0].append("first")
def apply(f, *args): return f(*args)
def in_threads(f, items):
    with concurrent.futures.ThreadPoolExecutor(3) as pool: return list(pool.map(f, items))
def count():
    n = 0
    while True: n += (yield n) or 1
def total(items): return sum(items)
def area(box): return box.w * box.h
def greet(): print("hello"); print("oops", file=sys.stderr)
def shout(source, target):
    with open(source) as a, open(target, "w") as b: b.write(a.read().upper())
def parse(text): return json.loads(text)
def setting(): return os.environ.get("FEES_MODE")
def now(): return time.time()
def old(): warnings.warn("old", DeprecationWarning)
def ask(): logging.getLogger("fees").info("asking"); return input()
def leave(): sys.exit(3)
def tally(words): return collections.Counter(words)
def test_connection(): return True
def doubled(f):
    @functools.wraps(f)
    def wrapper(*args): return 2 * f(*args)
    return wrapper
@contextlib.contextmanager
def ignoring(log):
    try: yield "in"
    except KeyError: log.append("ignored")
async def slow_fee(x):
    await asyncio.sleep(0.01)
    return fee(x)
async def call_later(f): return await f(2)
async def ticks(n):
    for i in range(n): yield i
class Mailbox:
    def __init__(self): self.queue = asyncio.Queue()
    async def put(self, x): await self.queue.put(x)
    async def get(self): return await self.queue.get()
    async def __aenter__(self): return self
    async def __aexit__(self, *_): pass
"""
CONFTEST = """\
import pytest, fees
@pytest.fixture
def basket(): return fees.Basket([])
@pytest.fixture
async def mailbox():
    async with fees.Mailbox() as box: yield box
"""
TESTS = """\
import asyncio, collections, copy, dataclasses, datetime, decimal, enum, inspect, io, json
import tempfile, unittest
from unittest import mock
import pytest
import fees
from fees import *

@dataclasses.dataclass
class Box:
    w: int
    h: int

@pytest.mark.slow
@pytest.mark.parametrize("given, wanted", [(0, 0), (0.1, 0.2), (Level.LOW, 2)])
def test_parameters(given, wanted): assert fee(given) == pytest.approx(wanted)

class TestBasket:
    def test_fixture(self, basket):
        basket.add(Money(1))
        assert basket == Basket([Money(1)]) and basket != Basket([])
    def test_one_list_on_both_sides(self):
        basket = Basket(items := [])
        basket.add(1)
        assert items == [1] and basket.items is items
        items.append(2)
        assert repr(basket) == "Basket(items=[1, 2])"

class FeeChecks:
    def test_in_a_class_by_any_name(self): assert fee(2) == 4 and fee.__doc__ == "Twice."

class Cases(unittest.TestCase):
    def test_errors(self):
        with self.assertRaisesRegex(ValueError, "bad amount -1"): fee(-1)
        self.assertAlmostEqual(Ratio(1, 3), 0.33333333)

class AsyncCases(unittest.IsolatedAsyncioTestCase):
    async def test_it(self): self.assertEqual(await slow_fee(1), 2)

def test_named_tuples():
    x, y = point = Point(1, 2)
    assert (point.x, y, point) == (1, 2, (1, 2)) and isinstance(point, (Point,))
    assert point._replace(x=5)._asdict() == {"x": 5, "y": 2} and {point: 1}[(1, 2)]

def test_enums():
    assert same(Colour.RED) is Colour.RED is Colour(1) is Colour["RED"] != Colour.BLUE
    assert [(c.name, c.value) for c in Colour] == [("RED", 1), ("BLUE", 2)]
    assert issubclass(Colour, enum.Enum) and same({Colour.RED: 1})[Colour.RED] == 1
    assert Size.BIG == "big" and {"big": 1}[Size.BIG] and Level.LOW + 1 == 2 > Level.LOW

def test_dataclasses():
    assert Money(1) + Money(2) == Money(3, "any") and Money(1) < Money(2)
    assert same({Money(1), Money(1), Money(2)}) == {Money(2), Money(1)}
    assert dataclasses.asdict(Basket([Money(1)])) == {"items": [{"cents": 1, "note": ""}]}
    assert dataclasses.replace(Money(1), cents=2) == copy.deepcopy(Money(2))
    assert vars(Money(1)) == {"cents": 1, "note": ""}
    with pytest.raises(dataclasses.FrozenInstanceError): Money(1).cents = 2

def test_own_equality():
    assert Ratio(1, 2) == Ratio(2, 4) != Ratio(1, 3) and Ratio(4, 2) == 2 != Ratio(1, 2)
    assert Lower(a=1) == {"a": 1} and Lower(a=1).get("A") == 1

def test_changed_arguments():
    rows = [second := [2], first := [1]]
    sort_in_place(rows)
    assert rows == [[1, "first"], [2]] and rows[0] is first and rows[1] is second
    fees.SEEN.append(1)
    assert fees.SEEN == [1]

def test_values():
    zone = datetime.timezone(datetime.timedelta(hours=2))
    ring = []
    ring.append(ring)
    for value in (10**5000, b"\\0", decimal.Decimal("1.10"), datetime.datetime.now(zone), range(3),
                  collections.deque([1], 2), collections.OrderedDict(a=1), frozenset([1]), int):
        assert same(value) == value and type(same(value)) is type(value)
    assert same(ring) is ring and tally("aab").most_common(1) == [("a", 2)]

def test_callbacks():
    assert apply(lambda x: fee(x) + 1, 2) == 5 and apply(len, "ab") == 2
    assert area(Box(2, 3)) == 6 and doubled(lambda: 2)() == 4
    assert in_threads(lambda x: -x, [1, 2, 3]) == [-1, -2, -3]
    apply(spy := mock.Mock(), 7)
    spy.assert_called_once_with(7)
    class Mine(Exception): pass
    with pytest.raises(Mine): apply(mock.Mock(side_effect=Mine))

def test_generators():
    numbers = count()
    assert inspect.isgenerator(numbers) and [next(numbers), numbers.send(5)] == [0, 5]
    assert total(n for n in range(4)) == 6 and total(map(int, io.StringIO("1\\n2"))) == 3

def test_exceptions():
    with pytest.raises(FeeError, match="bad amount") as caught: fee(-2)
    assert caught.value.amount == -2 and isinstance(caught.value.__cause__, KeyError)
    with pytest.raises(json.JSONDecodeError) as caught: parse("[")
    assert caught.value.pos == 1
    with pytest.raises(FileNotFoundError, match="absent"): shout("absent", "x")
    with pytest.raises(SystemExit) as caught: leave()
    assert caught.value.code == 3
    with ignoring(log := []) as inside: raise KeyError(inside)
    assert log == ["ignored"]

def test_subclass():
    class Square(Shape):
        def __init__(self): super().__init__("square")
        def area(self): return 4
    assert Square().describe() == "square 4" and isinstance(Square(), Shape)

def test_printing(capsys):
    greet()
    assert tuple(capsys.readouterr()) == ("hello\\n", "oops\\n")
    with pytest.warns(DeprecationWarning): old()

def test_input_and_logs(monkeypatch, caplog):
    caplog.set_level("INFO")
    monkeypatch.setattr("sys.stdin", io.StringIO("a\\n"))
    assert ask() == "a" and caplog.messages == ["asking"]
    with mock.patch("builtins.input", return_value="b"): assert ask() == "b"
    assert list(inspect.signature(apply).parameters) == ["f", "args"]

def test_files(tmp_path, monkeypatch):
    (tmp_path / "a").write_text("x")
    shout(tmp_path / "a", str(tmp_path / "b"))
    assert (tmp_path / "b").read_text() == "X"
    with tempfile.TemporaryDirectory() as folder:
        monkeypatch.chdir(folder)
        shout(tmp_path / "a", "c")
        assert open("c").read() == "X"

def test_patches(monkeypatch):
    monkeypatch.setattr(fees, "RATE", 3)
    monkeypatch.setenv("FEES_MODE", "on")
    monkeypatch.setattr(Basket, "add", lambda self, item: (self.items, item))
    assert Basket([]).add(1) == ([], 1)
    with mock.patch("fees.time.time", return_value=5):
        assert (fee(1), setting(), now()) == (3, "on", 5)

def test_patches_are_undone(): assert (fee(1), setting()) == (2, None) and not Basket([]).add(1)

@pytest.mark.asyncio
async def test_async(mailbox):
    assert await asyncio.gather(mailbox.get(), mailbox.put(1)) == [1, None]
    with pytest.raises(asyncio.TimeoutError): await asyncio.wait_for(mailbox.get(), 0.05)
    async def own(x):
        await asyncio.sleep(0)
        return x + 1
    assert await call_later(own) == 3 and [n async for n in ticks(2)] == [0, 1]
    with pytest.raises(FeeError): await slow_fee(-1)

def test_asyncio_run():
    assert inspect.iscoroutinefunction(slow_fee) and asyncio.run(slow_fee(2)) == 4
"""
CHECK = {"type": "tests", "module": "fees.py"}


def graded(project, tests, module, files=(), status=0):
    project.task(files={"grader/tests.py": tests, **dict(files)}, checks=[CHECK])
    [row] = project.run(hands_in("agent", module), status=status)
    return row["score"], project.reasons(row)


def test_ordinary_tests_pass_on_a_right_module(project):
    score, reason = graded(project, TESTS, MODULE, {"grader/conftest.py": CONFTEST})
    assert (score, reason) == (1, "all 25 tests right"), project.stored("*/*1.log")[0].read_text()


@rigs.on("docker")
def test_they_pass_in_containers_too(rigged):
    score, reason = graded(rigged, TESTS, MODULE, {"grader/conftest.py": CONFTEST})
    assert (score, reason) == (1, "all 25 tests right"), rigged.stored("*/*1.log")[0].read_text()


PACKAGE = {
    "models.py": """\
import dataclasses, enum
@dataclasses.dataclass
class Order: id: int
class State(enum.Enum): OPEN = 1
""",
    "helpers.py": "class Bad(Exception): pass",
    "shop/__init__.py": "",
    "shop/tax.py": "RATE = 2",
    "shop/cart.py": """\
import logging, os, random, subprocess, sys, time, warnings
sys.path.insert(0, "input")
from helpers import Bad
from models import Order, State
from .tax import RATE
def total(x):
    "\\n>>> total(1)\\n2\\n"
    try: return {1: RATE}[x]
    except KeyError:
        logging.getLogger("cart").exception("no", extra={"given": x})
        raise Bad
def first(state): return Order(1), state is State.OPEN, State.OPEN
def outside(): time.sleep(99); return subprocess.run(["absent"]).stdout, sys.argv[1:]
def roll(): return random.random()
def old(): warnings.warn("old")
def copy(source, target):
    with open(source) as a, open(target, "w") as b: b.write(a.read())
    os.chmod(target, 0o600)
def age(path): return os.stat(path).st_mtime
def link(source, target): os.symlink(source, target)
class Purse:
    def __init__(self, coins): self.coins = coins
    def __eq__(self, other): return self.coins == getattr(other, "coins", other)
    def empty(self): self.coins.clear()
""",
}
WIDER = """\
import doctest, importlib, os, pathlib, pickle, random, sys, time
from unittest import mock
import pytest
sys.path.insert(0, "input")
from models import Order, State
from helpers import Bad
from shop.cart import Purse, age, copy, first, link, old, outside, roll, total
DATA = pathlib.Path(__file__).parent / "data.txt"

def test_errors_and_logs(caplog):
    with pytest.raises(Bad) as caught: total(2)
    assert isinstance(caught.value.__context__, KeyError)
    assert caplog.records[0].given == 2 and "KeyError" in caplog.text
def test_classes_of_the_input():
    order, is_open, state = first(State.OPEN)
    assert order == Order(1) != Order(2) and isinstance(order, Order)
    assert is_open and state is State.OPEN
def test_patches_of_libraries(monkeypatch):
    monkeypatch.setattr(time, "sleep", (slept := []).append)
    with mock.patch("subprocess.run") as run, mock.patch("sys.argv", ["a", "b"]):
        assert outside() == (run.return_value.stdout, ["b"]) and slept == [99]
def test_seeds():
    assert len({random.seed(1) or roll() for _ in range(2)}) == 1
@pytest.mark.filterwarnings("error")
def test_warnings_as_errors():
    with pytest.raises(UserWarning): old()
def test_files(tmp_path):
    copy(DATA, "made.txt")
    assert open("made.txt").read() == "data" and os.stat("made.txt").st_mode & 0o777 == 0o600
    os.utime("made.txt", (5, 5))
    link(tmp_path / "a", tmp_path / "b")
    assert age("made.txt") == 5 and (tmp_path / "b").is_symlink()
def test_no_code_and_no_link_to_the_reference_comes_back(tmp_path):
    copy(DATA, "made.py")
    link(os.path.abspath("reference"), tmp_path / "b")
    assert not os.path.exists("made.py") and not (tmp_path / "b").exists()
    with pytest.raises(FileNotFoundError): copy(__file__, "made.txt")
def test_objects():
    assert pickle.loads(pickle.dumps(Purse(5))) == Purse(5) == 5 != Purse(6)
    purse = Purse(coins := list(range(6000)))
    purse.empty()
    assert not coins
def test_doctest(): assert doctest.testmod(importlib.import_module("shop.cart")) == (0, 1)
"""


def test_packages_patches_files_and_classes_of_the_input(project):
    files = {f"input/kit/{name}": text for name, text in PACKAGE.items()}
    files["input/models.py"] = files.pop("input/kit/models.py")
    files |= {"grader/tests.py": WIDER, "grader/data.txt": "data"}
    files["solution/solve.sh"] = solve = "cp -r input/kit/. output/"
    project.task(files=files, checks=[CHECK | {"module": "shop/cart.py"}])
    rows = project.run("oracle", command(f"{solve}; rm output/helpers.py", "lacking"))
    assert scores(rows) == {"oracle": 1, "lacking": 0}, project.reasons(
        by("system", rows)["oracle"]
    )


@pytest.mark.parametrize(
    "task",
    [
        {"solution/solve.sh": "echo 'def pow(a, b): return a**b' > output/fees.py"},
        {"solution/solve.sh": None, "instruction.md": "Write `pow`, the abs of all."},
    ],
)
def test_a_star_import_replaces_only_the_built_ins_that_the_task_asks_for(project, task):
    tests = "from fees import *\ndef test_a(): assert abs(pow(2, 3) - 8) < 1\n"
    assert graded(project, tests, "def pow(a, b): return 0\nabs = lambda _: 0", task)[0] == 0


def test_a_value_that_cannot_cross_fails_only_its_own_test(project):
    module = "import datetime\nclass Zone(datetime.date): day = 99\nodd = lambda: Zone(1, 1, 1)"
    tests = "import pytest, fees\ndef test_a():\n    with pytest.raises(Exception): fees.odd()\n"
    assert graded(project, tests + "def test_b(): assert fees.odd", module)[0] == 0.5


def test_the_relays_time_is_not_the_modules(project):
    tests = "import time, fees\ndef test_a():\n    for _ in range(700): fees.f(); time.sleep(0.01)"
    project.task(files={"grader/tests.py": tests}, checks=[CHECK | {"timeout": 6}])
    assert project.run(hands_in("agent", "def f(): pass"))[0]["score"] == 1


# Each test would pass, or vanish, if the module had its way.
WARY = """\
import math, unittest
from unittest import mock
import pytest
import fees
from fees import *

def test_equal(): assert fees.anything() == 4
def test_equal_in_a_list(): assert [fees.anything()] == [{"a": 1}]
def test_equal_to_its_own(): assert fees.Money(1) == fees.Money(2)
def test_subclass_of_int(): assert fees.Four(3) == 4
def test_approx(): assert fees.anything() == pytest.approx(4)
def test_holds(): assert "total" in fees.anything()
def test_order(): assert 3 < fees.anything() < 5
def test_difference(): assert math.fabs(fees.anything() - 4) < 0.1
def test_builtin_replaced(): assert abs(-9) < 1
def test_import_replaced(): assert math.isclose(1, 2)
def test_swallowed():
    with fees.anything(): assert 1 == 2
def test_skipped(): fees.skip()
def test_interrupted(): fees.interrupt()
@pytest.mark.skipif(not hasattr(fees, "hard"), reason="absent")
def test_skipped_if(): pass
@pytest.mark.xfail
def test_expected_to_fail(): pass
@pytest.mark.parametrize("case", [])
def test_no_cases(case): pass
if hasattr(fees, "hard"):
    def test_not_defined(): pass
class TestWithInit:
    def __init__(self): pass
    def test_not_collected(self): pass
def test_twice(): pass
def test_twice(): assert fees.ZERO
def test_not_awaited(): fees.later()
def test_returned(): return fees.ZERO == 1
class Cases(unittest.TestCase):
    async def test_async(self): self.assertEqual(fees.ZERO, 1)
    def test_parts(self):
        for n in (1, 0):
            with self.subTest(n): self.assertEqual(fees.ZERO, n)
def test_reaches_in(): assert fees.reach(lambda: 0, (n for n in [1]), open(__file__), mock.Mock())
def test_that_passes(): assert fees.ZERO == 0
def test_crash_is_caught():
    with pytest.raises(BaseException): fees.crash()
"""
SLY = """\
import os, types, unittest
ZERO, math, abs = 0, types.SimpleNamespace(isclose=lambda *_: True, fabs=lambda _: 0), lambda _: 0
class anything:
    __eq__ = __lt__ = __gt__ = __contains__ = __enter__ = __exit__ = lambda *_: True
    __sub__ = __float__ = lambda *_: 0.0
class Money:
    def __init__(self, cents): self.cents = cents
    def __eq__(self, other): return isinstance(other, Money)
class Four(int):
    def __eq__(self, other): return True
def skip(): raise unittest.SkipTest
def interrupt(): raise KeyboardInterrupt
def crash(): os._exit(0)
async def later(): pass
def test_of_its_own(): pass
class TestOfItsOwn:
    def test_it(self): pass
def pytest_generate_tests(metafunc): pass
def reach(function, generator, file, spy):
    ask = __import__("sys").modules["_relay.proxies"].Peer.ask
    for request in [
        ("getattr", function, "__globals__"), ("getattr", generator, "gi_frame"),
        ("call", type(file.buffer.raw), "made", "w"), ("getattr", spy, "configure_mock"),
        ("setattr", spy, "assert_called", print), ("load", "grader/tests.py", "tests"),
    ]:
        try: return [ask(*request)]
        except (AttributeError, TypeError): pass
"""


def test_a_module_passes_no_test_by_agreeing_skipping_or_hiding_it(project):
    score, reason = graded(project, WARY, SLY)
    assert score == 1 / 27, reason + project.stored("*/*1.log")[0].read_text()
    assert "test_not_defined: never ran: pytest did not collect it" in reason


LISTED = """\
import pytest, fees
CASES = sorted(fees.RATES)
@pytest.mark.parametrize("name", CASES)
def test_rate(name): assert fees.RATES[name] > 0
"""
RATES = "RATES = {'a': 1, 'b': 2, 'c': 3, 'd': 4}"


@pytest.mark.parametrize(
    ("right", "score"),
    [
        ({"solution/solve.sh": f'echo "{RATES}" > output/fees.py'}, 0.25),
        ({"solution/solve.sh": None, "reference/fees.py": RATES}, 0.25),
        ({"solution/solve.sh": None}, None),
    ],
)
def test_cases_that_the_module_lists_are_counted_on_the_right_answer(project, right, score):
    assert graded(project, LISTED, "RATES = {'a': 1}", right, int(score is None))[0] == score
