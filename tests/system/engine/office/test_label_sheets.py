"""Sheets of labels that the real LibreOffice has saved again."""

import subprocess

import openpyxl
import pytest
from support import require
from support.labelling import mixed_run

from worktrial.files import libreoffice

pytestmark = pytest.mark.real


def saved_again(sheet, form):
    profile = f"-env:UserInstallation={(sheet.parent / 'profile').as_uri()}"
    convert = ["--headless", "--convert-to", form, "--outdir", sheet.parent / "saved", sheet]
    subprocess.run([libreoffice.program(), profile, *convert], check=True, capture_output=True)
    return sheet.parent / "saved" / f"{sheet.stem}.{form.partition(':')[0]}"


def fill(path, verdict):
    """With the rows turned round, and a column of notes put first."""
    sheet = (book := openpyxl.load_workbook(path)).active
    header, *rows = sheet.values
    for number, row in enumerate(reversed(rows), 2):
        cells = dict(zip(header, row, strict=True))
        for column, value in enumerate((cells | {"verdict": verdict(cells)}).values(), 1):
            sheet.cell(number, column).value = value
    sheet.insert_cols(1)
    sheet["A1"], sheet["A5"] = "My notes", "Ask about this"
    book.save(path)
    return path


def test_twenty_trials_go_out_and_come_back_under_two_names(project):
    def ada(row):
        is_due = "total" in row["criterion"] or (
            "comes from" in row["criterion"] and ".docx" in row["work"]
        )
        return "Yes" if is_due else False

    require(libreoffice.program(), "needs LibreOffice")
    mixed_run(project)
    project.cli("label", project.out, "--export", "ada.xlsx")
    out = saved_again(project.root / "ada.xlsx", "xlsx")
    sheet = openpyxl.load_workbook(out).active
    assert sheet.data_validations.dataValidation[0].formula1 == '"yes,no"'
    assert not [cell for row in sheet for cell in row if cell.data_type == "f"]
    for files in sheet["I"][1:]:
        for line in files.value.split("\n")[1:]:
            name, _, why = line.partition(" (not blind, as ")
            assert (project.root / "ada-files" / name).is_file()
            assert ("only a picture" in why) if name.endswith(".pdf") else not why
    blank = out.read_bytes()

    def bring_back(verdict, form, name):
        out.write_bytes(blank)
        back = saved_again(fill(out, verdict), form)
        return project.json("label", project.out, "--import", back, "--name", name)["imported"]

    assert bring_back(lambda row: "yes" if ".png" in row["work"] else ada(row), "xlsx", "Ada") == 60
    assert bring_back(ada, "xlsx", "Ada") == 4  # Her mistake, mended.
    semicolons = "csv:Text - txt - csv (StarCalc):59,34,76"
    assert [bring_back(lambda row: 1, form, "Grace") for form in (semicolons, "ods")] == [60, 0]
    for row in project.trials():
        assert row["score"] == (0.75 if row["task"] == "total-docx" else 0.5)
