"""Has LibreOffice calculate formulas, and lay out pages.

To calculate, it is never shown a submitted file, only one written here from its values and
formulas. So there is no macro, link or saved value for it to act on. To lay one out it must open
it, and does so only in a sandbox.
"""

import contextlib
import os
import re
import resource
import shutil
import signal
import subprocess
import tempfile
import zipfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any
from xml.sax.saxutils import escape, quoteattr

from worktrial.core.units import GB, MB
from worktrial.files.errors import BadFile, CannotRead
from worktrial.files.formula_syntax import Box, Position, column_name, quoted
from worktrial.files.office import Part
from worktrial.files.xlsx_parts import Error, Formula, Layout, Package, Value

BASE_SECONDS = 60  # Of processor time. Both limits grow with the workbook.
_BASE_MEMORY = 2 * GB
_SCHEMAS = "http://schemas.openxmlformats.org"
_MAIN, _LINKS = (
    f"{_SCHEMAS}/spreadsheetml/2006/main",
    f"{_SCHEMAS}/officeDocument/2006/relationships",
)
_MEDIA_TYPE = "application/vnd.openxmlformats-officedocument.spreadsheetml"
_SETTINGS = {
    ("Office.Calc/Formula/Load", "OOXMLRecalcMode"): "0",  # Always.
    ("Office.Calc/Content/Update", "Link"): "1",  # Never.
    ("Office.Common/Security/Scripting", "DisableMacrosExecution"): "true",
    ("Office.Common/Security/Scripting", "BlockUntrustedRefererLinks"): "true",  # Linked pictures.
    ("Office.Writer/Content/Update", "Link"): "2",  # Never.
    ("Setup/L10N", "ooSetupSystemLocale"): "en-US",
}
_SYSTEM = (
    "/usr",
    "/bin",
    "/lib",
    "/lib64",
    "/etc",
    "/var/lib/libreoffice",
    "/var/cache/fontconfig",
)
# The part of LibreOffice that opens each kind of file, and what makes an empty one.
_PARTS = {
    ".doc": ("Writer", "docx", "Document"),
    ".ppt": ("Impress", "pptx", "Presentation"),
    ".xls": ("Calc", "openpyxl", "Workbook"),
}
_ERRORS = ("#DIV/0!", "#N/A", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#VALUE!")
_CONTROL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f]")

Rows = Iterable[tuple[int, dict[int, Value | Formula]]]  # Each with its cells, by column.


@dataclass(frozen=True)
class SheetToCalculate:
    name: str
    rows: Rows
    layout: Layout  # SUBTOTAL and AGGREGATE leave hidden rows out.
    wanted: set[Position]


def program() -> str | None:
    search = os.pathsep.join([*os.get_exec_path(), "/Applications/LibreOffice.app/Contents/MacOS"])
    return shutil.which("soffice", path=search)


def calculate(sheets: list[SheetToCalculate], iterate: bool) -> dict[tuple[str, Position], Value]:
    """The values of the `wanted` cells. `iterate` allows formulas that depend on themselves."""
    with tempfile.TemporaryDirectory(prefix="worktrial-calc-") as name:
        folder = Path(name).resolve()
        size = _write(folder / "book.xlsx", sheets, iterate)
        if not (result := _convert(folder, "book.xlsx", size)):
            _write(folder / "control.xlsx", [SheetToCalculate("A", [], Layout(), set())], False)
            if _convert(folder, "control.xlsx", 0):
                raise BadFile("has formulas that LibreOffice runs out of time or memory on")
            raise CannotRead("needs LibreOffice Calc, which does not start. Install it again")
        return {
            (sheet.name, position): value
            for sheet, part in zip(sheets, Package(result.read_bytes()).parts.values(), strict=True)
            for position, value in _results(part, sheet.wanted)
        }


def as_pdf(path: Path, suffix: str, folder: Path) -> Path:
    """An Office file's pages, in `folder`. A sheet is one page, so that no chart is cut in two."""
    if not (program() and _bubblewrap()):
        raise CannotRead("needs LibreOffice and bubblewrap. Install them")
    form = "pdf"
    if suffix.startswith(".xls"):
        form += ':calc_pdf_Export:{"SinglePageSheets":{"type":"boolean","value":"true"}}'
    shutil.copyfile(path, folder / f"work{suffix}")
    with contextlib.suppress(CannotRead):  # The control tells if it hung, or the machine is busy.
        if result := _convert(folder, f"work{suffix}", path.stat().st_size, form):
            return result
    part, module, maker = _PARTS[suffix[:4]]
    getattr(import_module(module), maker)().save(str(folder / f"control{suffix[:4]}x"))
    if _convert(folder, f"control{suffix[:4]}x", 0, form):
        raise BadFile("cannot be opened by LibreOffice, within its limits of time and memory")
    raise CannotRead(f"needs LibreOffice {part}, which does not start. Install it")


def _write(path: Path, sheets: list[SheetToCalculate], iterate: bool) -> int:
    """Returns its size, which is not compressed."""
    numbers = range(1, len(sheets) + 1)
    listed = "".join(
        f'<sheet name={quoteattr(sheet.name)} sheetId="{n}" r:id="s{n}"/>'
        for n, sheet in enumerate(sheets, 1)
    )
    filters = "".join(
        f'<definedName name="_xlnm._FilterDatabase" localSheetId="{n}" hidden="1">'
        f"{escape(quoted(sheet.name))}!{_filtered(sheet.layout)}</definedName>"
        for n, sheet in enumerate(sheets)
        if sheet.layout.filtered_rows
    )
    parts = {
        "[Content_Types].xml": f'<Types xmlns="{_SCHEMAS}/package/2006/content-types">'
        f'<Default Extension="xml" ContentType="{_MEDIA_TYPE}.worksheet+xml"/>'
        f'<Override PartName="/xl/workbook.xml" ContentType="{_MEDIA_TYPE}.sheet.main+xml"/>'
        "</Types>",
        "_rels/.rels": _links("officeDocument", ["xl/workbook.xml"]),
        "xl/_rels/workbook.xml.rels": _links("worksheet", [f"{n}.xml" for n in numbers]),
        "xl/workbook.xml": f'<workbook xmlns="{_MAIN}" xmlns:r="{_LINKS}"><workbookPr/>'
        f"<sheets>{listed}</sheets><definedNames>{filters}</definedNames>"
        f'<calcPr iterate="{int(iterate)}"/></workbook>',
    }
    with zipfile.ZipFile(path, "w") as archive:
        for name, text in parts.items():
            archive.writestr(name, text)
        for number, sheet in enumerate(sheets, 1):
            with archive.open(f"xl/{number}.xml", "w") as part:
                part.writelines(text.encode() for text in _sheet_xml(sheet))
    return path.stat().st_size


def _links(kind: str, targets: list[str]) -> str:
    links = "".join(
        f'<Relationship Id="s{n}" Type="{_LINKS}/{kind}" Target="{target}"/>'
        for n, target in enumerate(targets, 1)
    )
    return f'<Relationships xmlns="{_SCHEMAS}/package/2006/relationships">{links}</Relationships>'


def _sheet_xml(sheet: SheetToCalculate) -> Iterator[str]:
    layout = sheet.layout
    hidden = layout.hidden_rows | layout.folded_rows | layout.filtered_rows
    yield f'<worksheet xmlns="{_MAIN}"><sheetData>'
    for row, cells in sheet.rows:
        written = "".join(_cell_xml(f"{column_name(n)}{row}", cells[n]) for n in sorted(cells))
        yield f'<row r="{row}" hidden="{int(row in hidden)}">{written}</row>'
    yield "</sheetData>"
    if layout.filtered_rows:  # LibreOffice takes the hidden rows under a filter as its doing.
        yield (
            f'<autoFilter ref="{_filtered(layout).replace("$", "")}"><filterColumn colId="0">'
            '<filters><filter val="0"/></filters></filterColumn></autoFilter>'
        )
    yield "</worksheet>"


def _filtered(layout: Layout) -> str:
    return f"$A${min(layout.filtered_rows) - 1 or 1}:$A${max(layout.filtered_rows)}"


def _cell_xml(address: str, content: Value | Formula) -> str:
    if isinstance(content, Error):
        content = Formula(content if content in _ERRORS else "#VALUE!")
    if isinstance(content, Formula):
        array = f' t="array" ref="{content.box}"' if content.box else ""
        return f'<c r="{address}"><f{array}>{escape(content.text)}</f></c>'
    if isinstance(content, bool):
        return f'<c r="{address}" t="b"><v>{int(content)}</v></c>'
    if isinstance(content, str):
        text = f'<t xml:space="preserve">{escape(_CONTROL.sub(" ", content))}</t>'
        return f'<c r="{address}" t="inlineStr"><is>{text}</is></c>'
    return f'<c r="{address}"><v>{content!r}</v></c>'


def _convert(folder: Path, name: str, size: int, form: str = "xlsx") -> Path | None:
    """None if LibreOffice fails."""
    settings = "".join(
        f'<item oor:path="/org.openoffice.{path}"><prop oor:name="{key}">'
        f"<value>{value}</value></prop></item>"
        for (path, key), value in _SETTINGS.items()
    )
    (folder / "profile/user").mkdir(parents=True, exist_ok=True)
    (folder / "profile/user/registrymodifications.xcu").write_text(
        f'<oor:items xmlns:oor="http://openoffice.org/2001/registry">{settings}</oor:items>'
    )
    seconds, memory = BASE_SECONDS + size // MB, _BASE_MEMORY + 10 * size
    if (ceiling := resource.getrlimit(resource.RLIMIT_DATA)[1]) != resource.RLIM_INFINITY:
        memory = min(memory, ceiling)
    soffice = Path(program() or "soffice").resolve()
    command = [
        *_sandbox(soffice.parent.parent, folder),
        *("sh", "-c", f'ulimit -t {seconds}; ulimit -d {memory // 1024}; exec "$@"', "sh"),
        *(str(soffice), f"-env:UserInstallation={(folder / 'profile').as_uri()}", "--headless"),
        *("--norestore", "--convert-to", form, "--outdir", "out", name),
    ]
    env = {"PATH": os.defpath, "HOME": str(folder), "TMPDIR": str(folder), "LANG": "C.UTF-8"}
    env |= {"MAX_CONCURRENCY": "1", "MALLOC_ARENA_MAX": "1"}  # Each thread reserves memory.
    quiet: Any = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
    with subprocess.Popen(command, cwd=folder, env=env, start_new_session=True, **quiet) as process:
        try:
            process.wait(10 * seconds)
        except subprocess.TimeoutExpired:
            raise CannotRead("kept LibreOffice waiting on a busy machine. Grade it again") from None
        finally:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
    result = (folder / "out" / name).with_suffix("." + form.partition(":")[0])
    is_made = result.is_file() and result.resolve() == result
    return result if is_made and not process.returncode else None


def _sandbox(installation: Path, folder: Path) -> list[str]:
    """No network, and no files but the system's and this folder."""
    if not (bwrap := _bubblewrap()):
        return []
    shown = [word for path in (*_SYSTEM, installation) for word in ("--ro-bind-try", path, path)]
    own = ["--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp"]
    lead = [bwrap, "--unshare-all", "--die-with-parent", "--cap-drop", "ALL"]
    return [*map(str, [*lead, *own, *shown, "--bind", folder, folder])]


@cache
def _bubblewrap() -> str | None:
    """A container may have it, and forbid the namespaces that it needs."""
    if not (bwrap := shutil.which("bwrap")):
        return None
    trial = [bwrap, "--unshare-all", "--ro-bind", "/", "/", "--proc", "/proc", "true"]
    return None if subprocess.run(trial, capture_output=True, check=False).returncode else bwrap


def _results(part: Part, wanted: set[Position]) -> Iterator[tuple[Position, Value]]:
    from lxml import etree  # type: ignore[import-untyped]

    if not wanted:
        return
    rows = {str(row) for row, _ in wanted}
    addresses = {str(Box.at(position)): position for position in wanted}
    with part.archive.open(part.name) as stream:
        for _, row in etree.iterparse(stream, tag="{*}row", resolve_entities=False):
            for cell in row if row.get("r") in rows else ():
                if position := addresses.get(cell.get("r")):
                    yield position, _value(cell.get("t"), cell.findtext("{*}v") or "")
            row.clear()


def _value(kind: str | None, text: str) -> Value:
    """Of a formula, whose text is kept in its cell."""
    if kind == "e":
        return Error(text)
    if kind == "b":
        return text == "1"
    return text if kind == "str" or not text else float(text)
