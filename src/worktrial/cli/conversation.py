"""Prints a trial's conversation, and what became of the app's state."""

from worktrial.cli.terminal import say
from worktrial.core.conversation import Said
from worktrial.core.text import shorten
from worktrial.core.units import plural
from worktrial.results.conversations import ShownConversation, StateTable

_MAX_SAID, _MAX_VALUE = 1000, 200  # Characters.
_MAX_EVENTS, _MAX_ROWS = 100, 30
_STYLES = {"right": "green", "ignored": "dim", "changed": ""}


def print_conversation(conversation: ShownConversation, full: bool) -> None:
    def line(lead: str, text: str, most: int, style: str = "") -> None:
        # Every line is indented, so that nobody's words can pass for another's turn.
        lines = (text if full else shorten(text, most)).strip().splitlines()
        say(f"  {lead:<7}" + "\n         ".join(lines), style)

    say("\nConversation" + ("" if full else " (--full shows all, and the agent's steps)"), "bold")
    events = conversation.events
    left_out = range(0) if full else range(_MAX_EVENTS // 2, len(events) - _MAX_EVENTS // 2)
    for position, event in enumerate(events):
        if position in left_out:
            if position == left_out.start:
                say(f"  [{len(left_out):,} more]", "dim")
        elif isinstance(event, Said):
            style = "cyan" if event.by == "user" else ""
            line(event.by.title(), event.text or "(says nothing)", _MAX_SAID, style)
        else:
            note = f" ({event.disturbance})" * bool(event.disturbed)
            line("    >", f"{event.label}{note}: {event.tool} {event.given}", 2 * _MAX_VALUE)
            result = "Error: " * event.is_error + event.result
            line("    <", result, _MAX_VALUE, "red" if event.is_error else "dim")
    if told := " ".join(filter(None, (conversation.ending, conversation.problem))):
        say(f"  {told}", "yellow" if conversation.problem else "dim")
    for table in conversation.tables():
        _print_state(table, full)


def _print_state(table: StateTable, full: bool) -> None:
    def brief(text: str) -> str:
        return (text if full else shorten(text, _MAX_VALUE)).replace("\n", " ")

    say(f"\nState{f' (check: {table.check})' if table.check else ''}", "bold")
    rows = table.rows if full else table.rows[:_MAX_ROWS]
    for row in rows:
        values = {"was": row.start, "expected": row.expected, "found": row.found}
        told = ", ".join(f"{name} {brief(text)}" for name, text in values.items() if text)
        where = brief(row.place) + ": " * bool(told)
        say(f"  {row.verdict:<9}{where}{told}", _STYLES.get(row.verdict, "yellow"))
    if more := table.more + len(table.rows) - len(rows):
        say(f"  [{plural(more, 'more change')}]", "dim")
    elif not rows:
        say("  Nothing changed" + (", as expected." if table.check else "."))
