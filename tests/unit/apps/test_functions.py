"""Python functions as tools: what an agent is shown of them, and what they are given."""

import dataclasses
import enum
import functools
import types
from datetime import date
from decimal import Decimal
from json import dumps, loads
from typing import Annotated, Literal, Optional, TypedDict

import jsonschema
import pytest
from pydantic import BaseModel, Field

from worktrial.apps.inside.functions import Function, functions_of


class Speed(enum.Enum):
    SLOW = "slow"
    FAST = "fast"


class Item(TypedDict):
    sku: str
    count: int


def ship(
    state,
    items: list[Item],
    speed: Speed,
    note: Optional[str],  # noqa: UP045 - users write it
    to: Annotated[str, "The address."] = "home",
    box: Literal["small", "large"] = "small",
    code: int | str = 0,
    anything=None,
):
    """Send goods."""
    return [items, speed.name, note, to, box, code, anything]


RIGHT = {"items": [{"sku": "a", "count": 2.0}], "speed": "fast"}


def test_the_schema_is_one_that_json_schema_agrees_with():
    described = Function("ship", ship).described()
    schema = described["inputSchema"]
    jsonschema.Draft202012Validator.check_schema(schema)
    jsonschema.validate(RIGHT, schema)
    assert (described["description"], schema["required"]) == ("Send goods.", ["items", "speed"])
    assert schema["properties"]["to"] == {"type": "string", "description": "The address."}
    assert "state" not in schema["properties"]


def test_values_arrive_as_the_annotations_say():
    given = RIGHT | {"to": None, "code": "x", "anything": {"a": 1}}
    expected = [[{"sku": "a", "count": 2}], "FAST", None, "home", "small", "x", {"a": 1}]
    assert Function("ship", ship).call({}, given) == dumps(expected)


@pytest.mark.parametrize(
    ("wrong", "said"),
    [
        ({"items": {}}, "'items' should be a list"),
        ({"items": [{"sku": "a"}]}, "needs 'count'"),
        ({"items": [{"sku": "a", "count": 1.5}]}, "'count' should be a whole number"),
        ({"items": [{"sku": "a", "count": True}]}, "'count' should be a whole number"),
        ({"speed": "warp"}, 'one of ["slow", "fast"]'),
        ({"speed": None}, "'speed' should be a string"),
        ({"code": []}, "a whole number or a string"),
    ],
)
def test_what_the_schema_forbids_is_refused(wrong, said):
    function = Function("ship", ship)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(RIGHT | wrong, function.described()["inputSchema"])
    with pytest.raises(ValueError) as refusal:
        function.call({}, RIGHT | wrong)
    assert said in str(refusal.value)


def test_only_a_modules_own_public_functions_are_tools():
    module = types.ModuleType("tools")
    module.wraps = functools.wraps
    source = """
from os.path import join
class Order: pass
def _logged(tool):
    return wraps(tool)(lambda *given, **named: tool(*given, **named))
@_logged
def first(state, n: int): return {n}
async def second(state): state["done"] = True
"""
    exec(source, vars(module))
    found, state = functions_of(module), {}
    assert list(found) == ["first", "second"]
    assert [found["first"].call(state, {"n": 1}), found["second"].call(state, {})] == [
        "[1]",
        "Done.",
    ]
    assert state == {"done": True}


class Parcel(TypedDict):
    speed: Speed
    label: str | None


def test_enums_and_nulls_arrive_as_they_are_meant_wherever_they_stand():
    def tool(
        state,
        maybe: Speed | None,
        noted: Annotated[Speed, "How fast."],
        each: list[Speed],
        parcel: Parcel,
        label: str | None = "old",
    ):
        state.extend([maybe, noted, each, parcel, label])

    given = {"maybe": "slow", "noted": "fast", "each": ["slow"], "label": None}
    Function("tool", tool).call(state := [], given | {"parcel": {"speed": "fast", "label": None}})
    parcel = {"speed": Speed.FAST, "label": None}
    assert state == [Speed.SLOW, Speed.FAST, [Speed.SLOW], parcel, None]


@dataclasses.dataclass
class Address:
    city: str
    since: date
    earlier: "list[Address]" = dataclasses.field(default_factory=list)


class Payment(BaseModel):
    amount: Decimal = Field(gt=0, description="In euros.")


def move(
    state,
    to: Address,
    paid: Payment,
    fees: dict[str, Decimal],
    boxes: Annotated[int, Field(gt=0, description="How many.")] = 1,
    note: str = Field("none", max_length=5),
):
    assert (to.earlier[0].since.year, paid.amount + fees["van"]) == (2020, Decimal("15.3"))
    return [to, paid, boxes, note]


def test_a_teams_own_types_are_described_converted_and_held_to_their_limits():
    function, old = Function("move", move), {"city": "Graz", "since": "2020-01-02"}
    to = {"city": "Linz", "since": "2026-03-31", "earlier": [old]}
    given = {"to": to, "paid": {"amount": 15.1}, "fees": {"van": 0.2}}
    schema = function.described()["inputSchema"]
    jsonschema.validate(given, schema)
    assert schema["properties"]["paid"]["properties"]["amount"]["description"] == "In euros."
    assert schema["properties"]["boxes"] == {"type": "integer", "description": "How many."}
    back = to | {"earlier": [old | {"earlier": []}]}
    assert loads(function.call({}, given)) == [back, {"amount": 15.1}, 1, "none"]
    for wrong in ({"boxes": -5}, {"note": "far too long"}, {"paid": {"amount": 0}}, {"to": {}}):
        with pytest.raises(ValueError, match=r"greater than|at most|needs 'city'"):
            function.call({}, given | wrong)
