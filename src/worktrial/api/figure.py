"""A Matplotlib figure that a notebook shows. It is apart because Matplotlib is slow to import."""

import io

from matplotlib.figure import Figure

from worktrial.reports.charts import own_style


class ShownFigure(Figure):
    """A plain one is shown only once pyplot is in use, and pyplot would keep each for ever."""

    def _repr_png_(self) -> bytes:
        with own_style():
            self.savefig(drawn := io.BytesIO(), format="png")
        return drawn.getvalue()
