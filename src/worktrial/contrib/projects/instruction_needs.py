"""What a change's tests need and nobody could guess: its new names, and its exact texts.

It reads tokens and indentation and not a grammar, so that it serves for any language.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import NamedTuple

WORD = re.compile(r"[^\W\d]\w*")
_STRING_OR_COMMENT = re.compile(
    r"""(?s:\"\"\".*?\"\"\"|'''.*?'''|(?<![^\s(,])/\*.*?\*/)|(?<!\S)(?:#|//)(?!\[).*"""
    r"""|(?P<quote>["']|(?P<long>`)|(?<=\()/)"""  # The last starts a regular expression.
    r"(?P<text>(?:\\.|(?!(?P=quote))(?(long)[^\\]|[^\\\n]))*+)(?P=quote)"
)
_KINDS = r"class|struct|enum|interface|trait|impl|module|namespace|type"
_DECLARATION = re.compile(
    rf"(?:[\w()]+ ){{0,4}}?(?:(?P<kind>{_KINDS})|def|function\*?|fn|fun|func(?: \(.*?\))?) +(\w+)"
    r"|(?:[\w<>\[\]*&:,.?]+ ){0,6}\*?(?P<method>\w+)\((?=[^;]{0,500}?\)[^;()=\n]{0,80}\s*\{)"
    r"|(?:[a-z]+ ){0,3}(?P<own>self\.|this\.|(?:module\.)?exports\.)?(?P<value>\w+)\??(?= ?[:=] )"
)
_CONTROL = {"if", "for", "while", "switch", "catch", "else", "return", "new", "function"}
_CONSTRUCTORS = ("__init__", "__new__", "constructor")
_RAISED = re.compile(r"\b(?:raise|throw new|throw) +(?:\w+\.)*([A-Z]\w+)|\b([A-Z]\w+Warning)\b")
_PLACEHOLDER = re.compile(r"[$#]?\{[^{}]*\}|%(?:\(\w+\))?[-.\d]*[sdrfvq]|\\[nt]")


class Need(NamedTuple):
    name: str  # Which the instruction has to hold.
    words: str  # How to state it.
    is_text: bool = False

    @property
    def is_declared(self) -> bool:
        return self.words.startswith("`")

    def is_stated_in(self, words: str) -> bool:
        """What is declared is always listed, for its signature and its place."""
        found = re.search(rf"(?<!\w){re.escape(self.name)}(?!\w)", " ".join(words.split()))
        return bool(found) and not self.is_declared


@dataclass(frozen=True)
class Code:
    """Some lines of source."""

    text: str
    bare: str  # As long as the text, with its comments and the insides of its strings blanked.
    strings: list[str]
    words: set[str]  # Of `bare`.

    @classmethod
    def of(cls, text: str) -> "Code":
        bare = _STRING_OR_COMMENT.sub(lambda found: re.sub(".", " ", found[0]), text)
        strings = [found["text"] for found in _STRING_OR_COMMENT.finditer(text) if found["text"]]
        strings = [re.sub(r"\\(['\"])", r"\1", string) for string in strings]
        return cls(text, bare, strings, set(WORD.findall(bare)))


def lines_of(diff: str, signs: str) -> str:
    """Those of a diff's lines that start with one of the signs."""
    hunks = re.sub(r"(?ms)^diff --git .*?(?=^@@|\Z)", "", diff).split("\n")
    return "\n".join(line[1:] for line in hunks if line and line[0] in signs)


def needs_of(files: Mapping[str, tuple[Code, Code]], added: Code, tests: Code) -> list[Need]:
    """`files` are the source before and after, and the others the lines that were added."""
    needs = [need for path, pair in files.items() for need in _names(path, *pair, tests)]
    needs += [need for path, pair in files.items() for need in _texts(path, *pair, tests)]
    raised = tests.words.intersection(map("".join, _RAISED.findall(added.bare))) - {"Error"}
    needs += [Need(name, f"the exception `{name}`") for name in sorted(raised)]
    new = (added.words & tests.words).difference(*(before.words for before, _ in files.values()))
    new -= {need.name for need in needs}
    # A key that is read and never declared, and a field or a constant that has no keyword.
    keys = set(re.findall(r"(?m)(?:[(,{.]|^)\s*(\w+) ?[:=](?!=)", tests.bare))
    keys &= set(re.findall(r"\.(\w+)", added.bare))
    fields = set(re.findall(r"(?m)^\s*(\w*[A-Z_]\w+)(?:[ (:]|,?$)", added.bare))
    fields -= set(re.findall(r"(\w+) :?= ", tests.bare))
    needs += [Need(name, f"the name `{name}`") for name in sorted(new & (keys | fields))]
    once: dict[tuple[str, str], Need] = {}  # A file of types repeats what the source declares.
    for need in needs:
        once.setdefault((need.name, need.words.partition("(")[0].partition(" in ")[0]), need)
    return list(once.values())


def _names(path: str, before: Code, after: Code, tests: Code) -> Iterator[Need]:
    old, own = dict(_declared(before)), {name for (*_, name), _ in _declared(tests)}
    module = PurePosixPath(path.removesuffix("/__init__.py")).stem
    imports = rf"(?m)^.*\b(?:import|from|require|use|include)\b.*\b{re.escape(module)}\b"
    if after.text and not before.text and re.search(imports, tests.text):
        yield Need(path, f"the file `{path}`")
    for (*owners, name), (signature, purpose) in dict(_declared(after)).items():
        called = owners[-1] if owners and name in _CONSTRUCTORS else name
        # A member is used after a dot, or as a key. A string may name anything that is patched.
        use = (
            rf"\.{name}\b|[(,{{]\s*{name} ?[:=]" if owners and called == name else rf"\b{called}\b"
        )
        is_patched = any(string.rpartition(".")[2] == name for string in tests.strings)
        if not (re.search(use, tests.bare) or is_patched) or (called in own and not owners):
            continue
        was = old.get((*owners, name))
        if was is None or _parameters(signature) - _parameters(was[0]):
            yield Need(
                called, f"`{'.'.join([*owners, name])}{signature}` in `{path}`{purpose * (not was)}"
            )


def _purpose(source: str, start: int, end: int) -> str:
    """The first sentence of a declaration's docstring, or of the comment in that role above it."""
    below = re.match(r'(?s)[^\n]*:\s*r?"""(.*?)"""', source[end : end + 10_000])
    _, opening, last = source[max(0, start - 3000) : start].rpartition("/**")
    above = re.fullmatch(r"(?s)((?:(?!\*/).)*)\*/\s*", last) if opening else None
    text = re.sub(r"(?m)^ *\*(?!\S) *", "", found[1]).strip() if (found := below or above) else ""
    sentence = " ".join(re.split(r"\.(?:\s|$)|\n\s*\n|(?m:^@)", text)[0].split())
    return f": {sentence}." if 0 < len(sentence) < 300 else ""


def _declared(code: Code) -> Iterator[tuple[tuple[str, ...], tuple[str, str]]]:
    """Each name that other code can reach, after its classes, with signature and purpose."""
    around: list[tuple[int, str | None]] = []  # By indent: a class's name, or None in a function.
    resume = 0
    for line in re.finditer(r"(?m)^([ \t]*)([\w*].*)", code.bare):
        if line.start() < resume:
            continue
        indent = len(line[1])
        around = [block for block in around if block[0] < indent]
        found = _DECLARATION.match(code.bare, line.start(2))
        if not found or (found["method"] and _CONTROL & {*WORD.findall(found[0])}):
            around.append((indent, None))
            continue
        name, owners = found[2] or found["method"] or found["value"], [o for _, o in around]
        start = found.end() - bool(found["method"])
        resume = start if found["kind"] or found["value"] else _end_of_signature(code.bare, start)
        if found["own"] or all(owners):
            signature = _STRING_OR_COMMENT.sub(
                lambda m: m[0] * bool(m["quote"]), code.text[start:resume]
            )
            tidy = re.sub(r"(?<=\() |,? (?=\))", "", " ".join(signature.split()))
            yield (*filter(None, owners), name), (tidy, _purpose(code.text, line.start(), resume))
        around.append((indent, name if found["kind"] else None))


def _end_of_signature(bare: str, start: int) -> int:
    depth = 0
    for mark in re.finditer(
        r"[()]|[{;\n=]|:(?= *(?:\n|\.\.\.|return))", bare[start : start + 2000]
    ):
        depth += (mark[0] == "(") - (mark[0] == ")")
        if depth == 0 and mark[0] != ")":
            return start + mark.start()
    return start


def _parameters(signature: str) -> set[str]:
    return set(re.findall(r"[(,{] ?[*.]*(\w+)", signature))


def _texts(path: str, before: Code, after: Code, tests: Code) -> Iterator[Need]:
    """A test may hold a whole message with its values filled in, or a pattern for a part of it."""
    expected = {re.sub(r"\\(?=\W)", "", string).strip("^$ ") for string in tests.strings}
    expected |= {word for word in tests.words if "_" in word}  # An attribute may be set by name.
    phrases = sorted(filter(_is_phrase, expected))
    for text in dict.fromkeys(after.strings):
        if after.text.count(text) <= before.text.count(text) or not re.search(r"[^\W\d]{2}", text):
            continue
        pieces = [piece.strip() for piece in _PLACEHOLDER.split(text)]
        held = [piece for piece in pieces if _is_phrase(piece) and piece in tests.text]
        if path.endswith(".po"):  # A translation may be one word.
            held += [p for p in pieces if p[1:] and any(f" {p} " in f" {e} " for e in expected)]
        if held := held or [text] * (text in expected and text not in before.strings):
            # What a placeholder computes is part of the fix.
            shown = re.sub(r"(?<=\{)[^{}]*[^\w.{}][^{}]*(?=\})", "…", text)
            yield Need(max(held, key=len), f"the text `{shown}`", is_text=True)
        else:
            parts = (phrase for phrase in phrases if phrase in text)
            yield from (Need(part, f"a text that holds `{part}`", is_text=True) for part in parts)


def _is_phrase(text: str) -> bool:
    """Capitals are keywords, which a test holds as its input."""
    return len(text) >= 8 and not text.isupper() and bool(re.search(r"[^\W\d]{2}\W* \W*\w", text))
