"""Grade the memo's three facts, a third each. Its prose is not judged."""

from __future__ import annotations

import json
import os
import re
from decimal import Decimal
from pathlib import Path

MAX_BYTES = 100_000
MAX_WORDS = 250
TOTAL = "Total to reimburse"


class UnusableError(Exception):
    """The memo cannot be graded at all, and scores 0."""


def read_memo(path: Path) -> str:
    if not path.is_file():
        raise UnusableError("is missing")
    if path.stat().st_size > MAX_BYTES:
        raise UnusableError(f"is larger than {MAX_BYTES} bytes")
    try:
        text = path.read_text(encoding="utf-8-sig")
    except (OSError, UnicodeDecodeError):
        raise UnusableError("is not readable UTF-8 text") from None
    if "\0" in text:
        raise UnusableError("is not text")
    words = sum(any(map(str.isalnum, word)) for word in text.split())
    if words == 0:
        raise UnusableError("is empty")
    if words > MAX_WORDS:
        raise UnusableError(f"has {words} words, and the most allowed is {MAX_WORDS}")
    return text


def labelled(memo: str, label: str) -> list[str]:
    """Return what follows the label on each line that starts with it, Markdown aside."""
    found = []
    for line in re.sub(r"[*_`]", "", memo).splitlines():
        head, colon, rest = line.lstrip("-+#> \t").partition(":")
        if colon and head.strip().lower() == label.lower():
            found.append(rest)
    return found


def grade_total(stated: str, expected: str) -> tuple[float, str]:
    wanted = Decimal(expected.split()[-1])
    figures = re.findall(r"-?\d+(?:[.,]\d+)*", stated)
    if len(figures) != 1 or not re.fullmatch(r"\d+\.\d\d", figures[0]):
        return 0, "needs one amount, written like 1234.50"
    if Decimal(figures[0]) != wanted:
        return 0, f"says {figures[0][:20]}, but it is {wanted}"
    return 1, "right"


def grade_claims(stated: str, expected: str) -> tuple[float, str]:
    """A claim listed wrongly costs as much as one left out, so listing them all does not pay."""
    listed, wanted = (set(re.findall(r"\bC-\d{3}\b", text.upper())) for text in (stated, expected))
    problems = [
        f"{problem} {', '.join(sorted(claims))}"
        for problem, claims in (("omits", wanted - listed), ("wrongly lists", listed - wanted))
        if claims
    ]
    return max(0, 1 - len(listed ^ wanted) / len(wanted)), " and ".join(problems) or "right"


def grade() -> tuple[float, str]:
    reference = Path("reference/memo.md").read_text(encoding="utf-8")
    try:
        memo = read_memo(Path("output/memo.md"))
    except UnusableError as error:
        return 0, f"output/memo.md {error}."
    scores, reasons = [], []
    for label in (TOTAL, "Refused", "Reduced"):
        lines = labelled(memo, label)
        if len(lines) == 1:
            judge = grade_total if label == TOTAL else grade_claims
            score, reason = judge(lines[0], labelled(reference, label)[0])
        else:
            score, reason = 0, f"needs one such line, and the memo has {len(lines)}"
        scores.append(score)
        reasons.append(f"{label}: {reason}.")
    return sum(scores) / len(scores), " ".join(reasons)


def main() -> None:
    score, reason = grade()
    Path(os.environ["WORKTRIAL_GRADE"]).write_text(json.dumps({"score": score, "reason": reason}))


if __name__ == "__main__":
    main()
