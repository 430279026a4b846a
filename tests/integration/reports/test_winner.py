"""`report` ends on the sentence that names the winner."""

from support import write
from support.rivals import STRONG, WEAK, table


def test_report_ends_on_it(files):
    write(files.root, {"results.csv": table({"a": STRONG, "b": WEAK})})
    summary = files.json("report", "results.csv")["summary"]
    assert "a wins" in summary and files.cli("report", "results.csv").stdout.endswith(
        summary + "\n"
    )
