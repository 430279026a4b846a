"""The JSON Schema of a `json` check."""

import json
from decimal import Decimal
from typing import Any

from worktrial.core.check import file_in
from worktrial.core.task import Hidden
from worktrial.core.text import shorten
from worktrial.files.errors import BadFile
from worktrial.files.jsontext import parse
from worktrial.grading.outputs import read_reference, reading_reference


def _whole(text: str) -> Decimal | int:
    """To JSON Schema, 3.0 is an integer."""
    return int(number) if (number := Decimal(text)) == number.to_integral_value() else number


def read_schema(name: str, hidden: Hidden) -> Any:
    from jsonschema import SchemaError, validators

    path = file_in(hidden.grader, name.removeprefix("grader/"), "schema")
    with reading_reference(path):
        parse(text := read_reference(path))
        try:
            validators.validator_for(schema := json.loads(text, parse_float=Decimal)).check_schema(
                schema
            )
        except (SchemaError, TypeError) as error:
            raise BadFile(f"is no JSON Schema: {getattr(error, 'message', error)}") from None
    return schema


def breach_of(schema: Any, text: str) -> str | None:
    from jsonschema import exceptions, validators
    from referencing import Registry

    # With an empty registry, no $ref is fetched.
    validator = validators.validator_for(schema)(schema, registry=Registry())
    try:
        # Decimals, of which 19.99 is a multiple of 0.01.
        error = exceptions.best_match(validator.iter_errors(json.loads(text, parse_float=_whole)))
    except ArithmeticError:
        return "with a number that is out of range"
    return error and f"at {shorten(error.json_path, 80)}: {shorten(error.message, 200)}"
