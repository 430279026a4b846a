"""Helpers that read text, tables, workbooks and settings as people save them."""

from typing import TYPE_CHECKING

from worktrial.core.lazy import imported_on_use

if TYPE_CHECKING:
    from worktrial.core.settings import PathText, as_list
    from worktrial.files.dates import date_order, iso_date, parse_date
    from worktrial.files.delimited import Table, fold, read_table, rows_of
    from worktrial.files.documents import content_of
    from worktrial.files.errors import BadFile, CannotRead, as_input_error
    from worktrial.files.jsontext import keys_with_rows, leaves, map_leaves
    from worktrial.files.layout import total_label
    from worktrial.files.numbers import Mark, decimal_mark, is_ambiguous, parse_number, read_amount
    from worktrial.files.office import Part, reading_as, refuse_larger, tag_of
    from worktrial.files.rows import (
        MAX_ROWS,
        ROW_SUFFIXES,
        Number,
        Row,
        RowKind,
        Sheet,
        parse_json,
        read_sheet,
    )
    from worktrial.files.text import decode, encoding_of, read_text, text_or_none
    from worktrial.files.units import COMMON_MEASURES
    from worktrial.files.values import Tolerance, has_float_digits
    from worktrial.files.xlsx import read_workbook
    from worktrial.files.yamlfile import MAX_BYTES, Document, Place, mend_of_pasting, read_yaml
else:
    __getattr__ = imported_on_use(__name__, __file__)
