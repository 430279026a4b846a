"""The words that people wrote about a change: its commits' messages, and the issues they cite."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from worktrial.contrib.projects.commit import Change
from worktrial.plugins.files import ROW_SUFFIXES, BadFile, Row, RowKind, as_input_error, read_sheet

_KEYS = ("number", "issue key", "iid", "issue id", "key", "issue", "id")
_COMMITS = ("commit", "sha")
_TITLES = ("title", "summary")
_BODIES = ("body", "description", "text", "instruction")
_ISSUES = RowKind("issues", '{"number": 12, "title": "…", "body": "…"}', _TITLES + _BODIES)
# Of a number: a spreadsheet groups its digits, and pandas adds ".0" in a column with gaps.
_DRESSING = re.compile(r"^#|[\s,.'](?=\d{3})|[.,]00?$")

_CITED = re.compile(r"(?i:(?<![\w/&])(?:#|gh-|issues?[ _:#-]*))(\d+)\b|\b([A-Z][A-Z\d]+-\d+)\b")
_MERGE = r"Merged? (?:pull request|(?:remote-tracking )?branch|tag|commit|from|in|[0-9a-f]{7,})\b.*"
_NUMBERS = r"(?:(?:issues?[ _:]*|gh-|#)+\d+[, ]*)+"
_CLOSES = r"(?:(?:fix|close|resolve|ref|see)\w*:? )"
_NOISE = re.compile(
    rf"(?im)^(?:\* )?(?:{_MERGE}|[\w-]+-(?:by|id|on|to|with): .*|(?:cc|pr-url|refs?):.*|-{{3,}}"
    r"|This reverts commit .*|\(cherry picked from .*|See merge request .*|\W*Generated with .*"
    rf"|#? ?Conflicts:(?:\n#?\t.*)*|{_CLOSES}{_NUMBERS}\.?)$"
    rf"| ?\({_CLOSES}?{_NUMBERS}\)|(?s:<!--.*?-->)"
    # Where the fix can be read.
    r"|https?://\S+(?:/(?:pulls?|commits?|compare|merge_requests|pull-requests)/|\.patch|\.diff)\S*"
    r"|\b(?:PR|pull request) ?#?\d+"
)
_ADDRESS = re.compile(r"<?(?<![\w.+-])([\w.+\[\]-]+@(?:[\w-]+\.)+[A-Za-z]{2,})\b>?")
_CHORE = re.compile(
    r"(?i)\W*(?:(?:wip|fixup|squash|bump|reformat|pre-commit\.ci|for more information"
    r"|apply suggestions?|prepare)\b.*"
    r"|add(?:ed)? (?:\S+ ){0,3}tests?\b.*"
    r"|(?:\b(?:add|added|more|fix|fixed|update|updated|address|the|a|and|for|from|unit|tests?|docs?"
    r"|typos?|lint|stubs?|changelog|readme|authors|formatting|review|comments?|news|fragment)\b\W*)*)"
)


@dataclass(frozen=True)
class Issue:
    key: str
    commit: str
    text: str


def read_issues(path: Path) -> list[Issue]:
    with as_input_error(path):
        if (suffix := path.suffix.lower()) not in ROW_SUFFIXES:
            raise BadFile(f"should be a file of issues ({', '.join(ROW_SUFFIXES)})")
        sheet = read_sheet(path, suffix, (*_KEYS, *_COMMITS, *_TITLES, *_BODIES), _ISSUES)
        if not sheet.rows:
            raise BadFile(_ISSUES.wrong_count)
        for one, other in ((_KEYS, _COMMITS), (_TITLES, _BODIES)):
            if sheet.names.keys().isdisjoint(one + other):
                raise BadFile(f"has no column '{one[0]}' or '{other[0]}'. Add one")
    return [
        Issue(
            _DRESSING.sub("", _cell(row, _KEYS)),
            _cell(row, _COMMITS).lower(),
            f"{_cell(row, _TITLES)}\n\n{_cell(row, _BODIES)}".strip(),
        )
        for _, row in sheet.rows
    ]


def _cell(row: Row, names: Sequence[str]) -> str:
    text = next((row[name] for name in names if isinstance(row.get(name), str)), "")
    return text.strip().encode(errors="replace").decode()


def issues_of(change: Change, issues: Sequence[Issue]) -> list[Issue]:
    """Those that name its commit, else those that it says it closes, else any that it cites."""
    said = "\n".join(change.messages)
    merges = " ".join(re.findall(f"(?m)^{_MERGE}", said))
    in_branches = re.findall(r"(?<=[/'_-])\d{2,}(?![.\d]|[^\W_])", merges)
    closing = " ".join(re.findall(f"(?i)(?:fix|close|resolve)\\w*:? ({_NUMBERS})", said))
    found = [one for one in issues if len(one.commit) > 6 and change.commit.startswith(one.commit)]
    for text, more in ((closing, []), (said, in_branches)):
        keys = {"".join(groups) for groups in _CITED.findall(text)}.union(more)
        found = found or [one for one in issues if one.key in keys]
    return [one for one in found if one.text]


def cleaned(text: str, tests: str) -> str:
    """An address stays if the tests have it, since then it is an example and nobody's own."""
    text = _NOISE.sub("", text.replace("\r\n", "\n"))
    text = _ADDRESS.sub(lambda found: found[0] if found[1] in tests else "", text)
    return re.sub(r"\n\s*\n", "\n\n", text).strip()


def from_messages(change: Change) -> str:
    """Each paragraph once, without the messages that tell only of chores."""
    messages = [cleaned(message, change.tests) for message in change.messages]
    telling = [one for one in messages if not is_chore(one.partition("\n")[0])]
    paragraphs: dict[str, str] = {}
    for paragraph in "\n\n".join(telling or messages).strip().split("\n\n"):
        if not (paragraphs and is_chore(paragraph)):  # A squashed merge lists its commits.
            key = re.sub(r"^(?:fix|feat)\S*: |\W", "", paragraph.lower())
            paragraphs.setdefault(key, paragraph)
    return "\n\n".join(paragraphs.values())


def is_chore(line: str) -> bool:
    return bool(_CHORE.fullmatch(line))
