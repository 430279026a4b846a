"""What the functions return: the command's JSON, which also has attributes and shows itself."""

import io
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Self, TypeAlias, TypeVar

import polars as pl
import yaml
from pydantic import BaseModel

from worktrial.api.arguments import FilePath
from worktrial.api.tables import frame_of_records, pandas_of
from worktrial.cli.terminal import print_document, printed, say
from worktrial.core.errors import InputError, suggest
from worktrial.reports.charts import FIGURE, own_style, save_chart
from worktrial.reports.document import Document
from worktrial.reports.markdown import markdown_of

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

T = TypeVar("T")

# A base class `Fields[Record]` shows an editor that record's fields. It does nothing when run.
if TYPE_CHECKING:
    Fields: TypeAlias = Annotated[T, "fields"]
else:

    class Fields:
        def __class_getitem__(cls, record: type) -> type:
            return object


class Tabular:
    def _frame(self, table: str | None) -> pl.DataFrame:
        raise NotImplementedError

    def to_polars(self, table: str | None = None) -> pl.DataFrame:
        """The main table, or the one under the key `table`. An interval is two columns."""
        return self._frame(table)

    def to_pandas(self, table: str | None = None) -> "pd.DataFrame":
        """As `to_polars`. It needs pandas, but not pyarrow."""
        return pandas_of(self._frame(table))


class Drawn:
    """What has a document: sentences, tables and perhaps a chart."""

    def _document(self) -> Document:
        raise NotImplementedError

    def __repr__(self) -> str:
        return printed(lambda: print_document(self._document()))

    def _repr_html_(self) -> str:
        from worktrial.reports.html import fragment_of

        return fragment_of(self._document(), type(self).__name__)

    def to_markdown(self) -> str:
        """As `--format markdown` writes it."""
        return markdown_of(self._document())

    def to_html(self, title: str = "") -> str:
        """A whole page, which fetches nothing and runs nothing."""
        from worktrial.reports.html import html_of

        return html_of(self._document(), title or type(self).__name__)

    def plot(self, path: FilePath | None = None) -> "Figure":
        """Its chart as a Matplotlib figure. With a path, it is also saved, as by `--plot`."""
        from worktrial.api.figure import ShownFigure

        if (chart := self._document().chart) is None:
            raise InputError("there is no chart of this. For its figures, call to_pandas().")
        if path is not None:
            save_chart(chart, Path(path))
        with own_style():
            chart(figure := ShownFigure(**FIGURE))
            figure.savefig(io.BytesIO(), format="svg")  # Ticks take their style when first drawn.
        return figure


class Result(Tabular, dict[str, Any], Fields[BaseModel]):
    """A dict, as the command's `--json` has it. Each key is also an attribute, with its type."""

    _record: Any
    _present: Callable[[Any], Any] | None

    @classmethod
    def _of(
        cls,
        record: Any,
        present: Callable[[Any], Any] | None = None,
        content: dict[str, Any] | None = None,
    ) -> Self:
        """`present` prints the record. It must be possible to pickle, as the result must."""
        made = cls.__new__(cls)
        if content is None:
            is_model = isinstance(record, BaseModel)
            content = record.model_dump(mode="json") if is_model else asdict(record)
        made.update(content)
        made._record, made._present = record, present
        return made

    if TYPE_CHECKING:  # A record has these too, and the dict's are meant.

        def __class_getitem__(cls, item: Any) -> Any: ...
        def __iter__(self) -> Any: ...
        def copy(self) -> dict[str, Any]: ...  # type: ignore[override]

    else:  # Hidden from type checkers, which would otherwise pass any misspelt name.

        def __getattr__(self, name: str) -> Any:
            if not name.startswith("_") and name in self:
                return getattr(vars(self).get("_record"), name, self[name])
            hint = f". {suggest(name, self)}" if len(self) and not name.startswith("_") else ""
            raise AttributeError(f"{type(self).__name__} has no attribute {name!r}{hint}")

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self]

    def __repr__(self) -> str:
        present = vars(self).get("_present")
        return printed(lambda: present(self._record)) if present else dict.__repr__(self)

    def _frame(self, table: str | None) -> pl.DataFrame:
        kinds = type(self._record).model_fields if isinstance(self._record, BaseModel) else {}
        tables = [name for name in kinds if name in self and _holds_records(kinds[name].annotation)]
        if table is not None and table not in tables:
            raise InputError(f"there is no table '{table}'. {suggest(table, tables)}")
        name = table or ("systems" if "systems" in tables else next(iter(tables), None))
        if name is None:
            return frame_of_records([self._record or self])
        return frame_of_records(getattr(self._record, name), kinds[name].annotation.__args__[0])  # type: ignore[union-attr]


def _holds_records(kind: Any) -> bool:
    if getattr(kind, "__origin__", None) not in (list, tuple):
        return False
    inner = kind.__args__[0]
    return isinstance(inner, type) and issubclass(inner, BaseModel)


class Finding(Drawn, Result):
    """A result whose `present` gives its document."""

    def _document(self) -> Document:
        assert self._present is not None
        document: Document = self._present(self._record)
        return document


Row = TypeVar("Row", bound=Result)


class Rows(Tabular, list[Row]):
    """A list, as the command's `--json` has it."""

    def __init__(
        self, rows: Iterable[Row] = (), present: Callable[[Sequence[Any]], Any] | None = None
    ) -> None:
        super().__init__(rows)
        self._present = present

    def __repr__(self) -> str:
        present = self._present
        records = [row._record for row in self] if present else []
        return printed(lambda: present(records)) if present else list.__repr__(self)

    def _frame(self, table: str | None) -> pl.DataFrame:
        if table is not None:
            raise InputError(f"there is no table '{table}'. This has only one, so give no name.")
        return self._whole_frame()

    def _whole_frame(self) -> pl.DataFrame:
        return frame_of_records([row._record for row in self])


# YAML knows a dict only by its exact type.
for _dumper in (yaml.SafeDumper, yaml.Dumper):
    _dumper.add_multi_representer(Result, _dumper.represent_dict)
    _dumper.add_multi_representer(Rows, _dumper.represent_list)


def say_instead(text: str, _record: object) -> None:
    """A `present` for a result whose words were made from more than its record."""
    say(text)
