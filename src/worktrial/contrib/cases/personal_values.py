"""What looks like personal data: by its form, or by the header or label that it stands under."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import NamedTuple

from worktrial.plugins.results import key_spans
from worktrial.plugins.text import composed

EMAIL, PHONE, IBAN, CARD = "email address", "phone number", "IBAN", "card number"
NATIONAL_ID, NAME, KEY = "national id", "person's name", "key or password"
Span = tuple[int, int, str]  # With its kind.


class Finding(NamedTuple):
    kind: str
    value: str


def _words(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.IGNORECASE | re.VERBOSE)


def _alone(pattern: str) -> re.Pattern[str]:
    """Not a part of a longer id or of a decimal number. pandas ends whole numbers with .0."""
    return re.compile(rf"(?<![^\W_])(?<!\w-)(?<!\d\.)(?:{pattern})(?![^\W_]|-\d|\.(?!0\b)\d)")


WORD = re.compile(r"(?:[^\W\d_][\u0300-\u036f]*)+")
_EMAIL = re.compile(r"(?<![\w.+%-])[\w.+%-]{1,64}@(?!\dx\.)(?:[\w-]{1,63}\.){1,8}[A-Za-z]{2,24}")
_IBAN = re.compile(r"(?<![^\W_])[A-Z]{2}\d\d(?:[A-Z\d]{11,30}|(?:[ \xa0][A-Z\d]{1,4}){3,8})\b")
_CARD = _alone(r"\d{15,16}|(?<!\d )\d{4}([ -])(?:\d{4}\1\d{4}\1\d{4}|\d{6}\1\d{5})")
_ID = _alone(r"\d{3}-\d\d-\d{4}|[A-Z]{2}( ?)\d\d\1\d\d\1\d\d\1[A-D]")
_PHONE = _alone(
    r"\+(?!\d{1,3}(?: \d{3})+,\d\d\b|\d{1,3}(?:\.\d{3})+\b|\d+\.\d{1,6}\b(?!\.))"  # Amounts.
    r"[1-9](?:[ \xa0().-]{0,2}\d){9,13}"
    r"|(?:\([2-9]\d\d\) ?|[2-9]\d\d[-.])[2-9]\d\d[-.]\d{4}"
    r"|(?<!\d )(?=(?:\D{0,2}\d){10})\(?0[1-9]\d{0,3}\)? \d{3,4} ?\d{3,4}|0[1-9](?: \d\d){4}"
)
_LABELLED = re.compile(
    r"(?m)(?:^|(?<=[.,;|] ))[-*# ]*([^\W\d][\w .]{1,30})[* ]*:[* \t]+([^\n,;|]+)"
)
_NUMBER = r"(\ (number|no|nr))?"
_ROLE = r"""(employee|patient|customer|client|contact|student|applicant|candidate|claimant|tenant
    |manager|owner|author|assignee|approver|reviewer|recipient|payee|person|staff|member|guest
    |(card|account|policy)\ ?holder|sales\ ?(person|rep)|mitarbeiter|kunde)"""
_HEADERS = {
    PHONE: _words(rf"(\w+\ )?(phone|telephone|tel|mobile|fax|telefon|téléphone|teléfono){_NUMBER}"),
    NATIONAL_ID: _words(
        rf"""(\w+\ )?(ssn|nino|bsn|dni|cpf|aadhaar|passport|social\ security|tax\ id
        |national\ (id|insurance)|ni(?=\ n)|nhs|driv\w+(\ s)?\ licen[cs]e){_NUMBER}"""
    ),
    KEY: _words(r"(\w+\ )?(password|passwort|api\ ?key|secret|access\ token)"),
    NAME: _words(
        rf"""(\w+\ )?((first|last|full|given|family|middle|sur|fore|vor|nach)\ ?name|prénom)
        |{_ROLE}(\ s)?\ name"""
    ),
}
# These may head things or firms too, so a value must look like a whole name.
_MAYBE_NAME = _words(rf"name|nom|nombre|{_ROLE}|\w+ed\ (by|to)")
_OF_THINGS = _words(r"sku|product|item|price|unit\ price|qty|quantity|stock|version|population")
_FORM_LABEL = _words(r"date|address|department|period|amount|e\ ?mail|title|status|subject")
_NOBODY = _words(
    r"""\b(ltd|limited|inc|llc|llp|plc|gmbh|ag|bv|corp|co|company|group|bank|team|services|total
    |subtotal|unknown|none|null|tbd|unassigned|user|admin|administrator|author|microsoft|openpyxl
    |python|anonymous|n/a)\b"""
)
_NO_NAME = _words(r"mrs?|ms|miss|dr|prof|jr|sr|van|von|de[rnl]?|la|le|and|of|the|.")
_EVERYDAY = _words(
    r"""jan|mar|march|april|may|jun|june|august|mon|sun|day|week|will|mark|bill|price|cash|page
    |grant|max|min|sum|north|south|east|west|black|white|brown|green|long|short|young|case|field
    |low|rate|post|park|street|hall|an|as|at|be|do|he|in|is|it|no|on|or|so|to"""
)


def compact(value: str) -> str:
    return re.sub(r"[\W_]", "", value).upper()


def is_valid(kind: str, value: str) -> bool:
    """By its checksum, or by the ranges that are issued. `value` is compact."""
    if kind == IBAN:
        return int("".join(str(int(one, 36)) for one in value[4:] + value[:4])) % 97 == 1
    if kind == CARD:
        doubled = "".join(str(int(digit) * (1 + n % 2)) for n, digit in enumerate(value[::-1]))
        is_issued = re.fullmatch(r"3[47]\d{13}|(4\d|5[1-5]|2[2-7]|35|6[025])\d{14}", value)
        return bool(is_issued) and sum(map(int, doubled)) % 10 == 0
    american = r"(?!000|666|9)\d{3}(?!00)\d\d(?!0000)\d{4}"
    british = r"(?!BG|GB|KN|NK|NT|TN|ZZ)[^\dDFIQUV][^\dDFIOQUV]\d{6}[A-D]"
    return bool(re.fullmatch(f"{american}|{british}", value))


def _by_form(text: str) -> Iterator[Span]:
    yield from ((*span, KEY) for span in key_spans(text))
    if "@" in text:
        yield from ((*match.span(), EMAIL) for match in _EMAIL.finditer(text))
    for match in _IBAN.finditer(text):
        value = match[0]
        while len(compact(value)) >= 15 and not is_valid(IBAN, compact(value)):
            value = value[:-1].rpartition(" ")[0]  # A word such as EUR may follow it.
        if len(compact(value)) >= 15:
            yield match.start(), match.start() + len(value), IBAN
    # One id in ten passes a card's checksum by chance, and then the ids around it do not.
    cards = [(match, is_valid(CARD, compact(match[0]))) for match in _CARD.finditer(text)]
    are_ids = 2 * sum(valid for _, valid in cards) < len(cards)
    yield from ((*one.span(), CARD) for one, valid in cards if valid and (one[1] or not are_ids))
    for match in _ID.finditer(text):
        if is_valid(NATIONAL_ID, compact(match[0])):
            yield *match.span(), NATIONAL_ID
    yield from ((*match.span(), PHONE) for match in _PHONE.finditer(text))


def _apart(spans: Iterable[Span]) -> list[Span]:
    """Of those that overlap, the first and longest."""
    kept: list[Span] = []
    for span in sorted(spans, key=lambda span: (span[0], -span[1])):
        if not kept or span[0] >= kept[-1][1]:
            kept.append(span)
    return kept


def in_text(text: str) -> Iterator[Finding]:
    yield from (Finding(kind, text[start:end]) for start, end, kind in _apart(_by_form(text)))
    for label, value in _LABELLED.findall(text):
        yield from labelled(label, value.partition(". ")[0].rstrip(". "))


def _plainly(label: str) -> str:
    return re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z])", " ", label[:60]).strip()


def _kind_under(label: str) -> str | None:
    label = _plainly(label)
    kinds = (kind for kind, header in _HEADERS.items() if header.fullmatch(label))
    return next(kinds, NAME if _MAYBE_NAME.fullmatch(label) else None)


def labelled(label: str, value: str) -> Iterator[Finding]:
    """The value, if it can be what its label says."""
    kind, value = _kind_under(label), value.strip().removesuffix(".0")
    if kind == NAME:
        people = re.split(r"[/&\n]| and |;(?= ?\S+ \S)", re.sub(r"\(.*?\)|<.*?>", "", value[:300]))
        for name in map(str.strip, [] if _NOBODY.search(value) else people):
            if _is_a_name(name, must_be_whole=bool(_MAYBE_NAME.fullmatch(_plainly(label)))):
                yield Finding(NAME, composed(name))
    elif kind == PHONE:
        numbers = re.findall(r"\+?\(?\d(?:[ \xa0()./-]{0,3}\d){6,14}", value)
        yield from (Finding(PHONE, number) for number in numbers)
    elif kind and re.fullmatch(r"\S{8,200}" if kind == KEY else r"(?=.*\d)[\w ./-]{6,24}", value):
        yield Finding(kind, value)


def _is_a_name(text: str, must_be_whole: bool) -> bool:
    words = WORD.findall(text)
    if not re.fullmatch(r"[^\d_@:=]{2,60}", text) or not 0 < len(words) <= 5 or _kind_under(text):
        return False
    is_whole = len(words) > 1 and words[0][0].isupper() and words[-1][0].isupper()
    return is_whole or not must_be_whole or text.lower() == text.upper()  # Chinese has no capitals.


def in_rows(table: Iterable[Sequence[str]]) -> Iterator[Finding]:
    """A table may have titles above it, or be a form with each label to the left of its value."""
    rows = list(table)
    headers: dict[int, str] = {}
    for number, row in enumerate(rows):
        if not headers or not any(rows[number - 1]):
            labels = {n: cell for n, cell in enumerate(row) if cell and _kind_under(cell)}
            if any(_OF_THINGS.fullmatch(_plainly(cell)) for cell in row):
                labels = {n: cell for n, cell in labels.items() if cell.lower() != "name"}
            near = rows[max(number - 2, 0) : number] + rows[number + 1 : number + 3]
            for n, label in list(labels.items()):
                others = [_plainly(one[n]) for one in near if len(one) > n]
                is_form = any(_FORM_LABEL.fullmatch(one) or _kind_under(one) for one in others)
                if label.endswith(":") or (is_form and sum(map(bool, row)) == 2):
                    yield from labelled(labels.pop(n), next(filter(None, row[n + 1 :]), ""))
            if labels:
                headers = labels
                continue
        for n, label in headers.items():
            yield from labelled(label, row[n] if n < len(row) else "")


class Known:
    """What was found anywhere, so as to know it where no header says what it is."""

    def __init__(self, found: Iterable[Finding]) -> None:
        self._kinds: dict[str, str] = {}
        self._written: set[str] = set()  # The words of names.
        self._kept: set[str] = set()
        shapes, keys = set(), set()
        for kind, value in found:
            if kind == NAME:
                self._written |= {w for w in WORD.findall(value) if not _NO_NAME.fullmatch(w)}
                if _EVERYDAY.fullmatch(value):  # Alone in a cell, May cannot be told from a month.
                    self._kept.add(value.lower())
            elif kind == KEY:
                keys.add(value)
            elif kind != EMAIL:
                self._kinds[compact(value)] = kind
                for form in (value, compact(value)):
                    shapes.add(re.sub(r"[^\W_]", r"\\w", re.escape(form)))
        self._shapes = [_alone(shape) for shape in shapes]
        self._keys = re.compile("|".join(map(re.escape, sorted(keys, reverse=True))) or "(?!)")
        self._names = {word.lower() for word in self._written} - self._kept

    def keeps_some_of(self, name: str) -> bool:
        return any(word.lower() in self._kept for word in WORD.findall(name))

    def spans(self, text: str) -> list[Span]:
        matches = (match for shape in self._shapes for match in shape.finditer(text))
        numbers = (
            (*one.span(), kind) for one in matches if (kind := self._kinds.get(compact(one[0])))
        )
        keys = ((*match.span(), KEY) for match in self._keys.finditer(text))
        return _apart(chain(keys, numbers, _by_form(text), self._name_spans(text)))

    def _name_spans(self, text: str) -> Iterator[Span]:
        """Word by word, so that "Smith, Ann" and "Ms Smith" stay the same person."""
        words = [one for one in WORD.finditer(text) if composed(one[0]).lower() in self._names]
        for n, word in enumerate(words):
            pairs = zip(near := words[max(n - 1, 0) : n + 2], near[1:], strict=False)
            gaps = (text[a.end() : min(b.start(), a.end() + 4)] for a, b in pairs)
            is_in_a_name = any(re.fullmatch(r"[ \xa0_.-]|, | \w ", gap) for gap in gaps)
            is_as_a_name = not word[0].islower() or composed(word[0]) in self._written
            if is_in_a_name or (is_as_a_name and not _EVERYDAY.fullmatch(word[0])):
                yield *word.span(), NAME
