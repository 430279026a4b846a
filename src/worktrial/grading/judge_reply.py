"""The form of a judge's reply, and how to read one that slips from it."""

import contextlib
import re
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, StrictBool, TypeAdapter, ValidationError

from worktrial.core.settings import as_list

_MAX_GRADES = 20  # In one reply: drafts, and those that it quotes.
_MAX_REPAIRED = 100_000  # Characters.
_THOUGHTS = re.compile(
    r"\A.*(</(think|thinking|thought|reasoning)>|\[/THINK\])"  # Some templates open it themselves.
    r"|(<(think|thinking|thought|reasoning)>|\[THINK\]).*",
    re.DOTALL,
)
_CRITERIA = re.compile(r"""(?:["']criteria["']|[{,]\s*criteria)\s*:\s*(?=[\[{])""", re.I)
_BARE_LIST = re.compile(r"(?=\[\s*\{)")
_MET = re.compile(r"""(?<!\\)["']met["']\s*:""", re.I)
_WORDS = dict.fromkeys(["true", "yes", "met", "1"], True)
_WORDS |= dict.fromkeys(["false", "no", "not met", "unmet", "0"], False)
# It is in the judge's prompt.
EXAMPLE = '{"criteria": [{"quote": "its own words", "reason": "one sentence", "met": true}]}'


def _as_one_quote(said: object) -> str:
    return " … ".join(str(one) for one in as_list(said) if one is not None)


class Finding(BaseModel):
    met: Annotated[StrictBool, BeforeValidator(lambda said: _WORDS.get(str(said).lower(), said))]
    reason: str | None = None
    quote: Annotated[str, BeforeValidator(_as_one_quote)] = ""
    misquoted: bool = False  # Whatever a reply says here is replaced.


class _Reply(BaseModel):
    criteria: list[Finding]


_FINDINGS = TypeAdapter(list[Finding])


def schema_for(count: int) -> dict[str, Any]:
    def exactly(**properties: object) -> dict[str, Any]:
        closed = {"required": list(properties), "additionalProperties": False}
        return {"type": "object", "properties": properties, **closed}

    finding = exactly(quote={"type": "string"}, reason={"type": "string"}, met={"type": "boolean"})
    counted = {"minItems": count, "maxItems": count}
    return exactly(criteria={"type": "array", "items": finding, **counted})


def findings_in(reply: str, count: int, submission: str) -> list[Finding] | None:
    """None unless the reply holds one grade of the judge's own, with `count` findings."""
    with contextlib.suppress(ValidationError):
        findings = _Reply.model_validate_json(reply).criteria
        return findings if len(findings) == count else None
    said = _THOUGHTS.sub("", reply)
    written = _CRITERIA.split(said)[1:] or _BARE_LIST.split(said)[1:]
    if len(written) > _MAX_GRADES:
        return None
    planted = _squeezed(submission + EXAMPLE)
    own = [one for one in written if _squeezed("".join(one.partition("]")[:2])) not in planted]
    grades = [_repaired(one[:_MAX_REPAIRED], count) for one in own]
    # Beside a broken grade of the judge's, a whole one may be a loose quotation.
    if None in grades and _MET.search(submission):
        return None
    whole = [grade for grade in grades if grade]
    agreed = len({tuple(finding.met for finding in grade) for grade in whole}) == 1
    return whole[-1] if agreed else None


def _squeezed(text: str) -> str:
    return re.sub(r"""[\s\\"']""", "", text).lower()


def _tidied(entry: dict[str, Any]) -> dict[str, Any]:
    said = {key.lower(): value for key, value in entry.items()}
    return {"met": said["met"], "reason": str(said.get("reason") or ""), "quote": said.get("quote")}


def _repaired(text: str, count: int) -> list[Finding] | None:
    """`text` starts with the list, and anything may follow that."""
    import json_repair

    if len(_MET.findall(text)) > count:  # One is in a quotation, and a repair might take it.
        return None
    try:
        value: Any = json_repair.loads('{"criteria":' + text)
        first = value[0] if isinstance(value, list) else value
        if isinstance(entries := first["criteria"], dict):  # It may be numbered, as the rubric is.
            entries = [entries[str(number + 1)] for number in range(len(entries))]
        findings = _FINDINGS.validate_python([_tidied(entry) for entry in entries])
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return None
    return findings if len(findings) == count else None
