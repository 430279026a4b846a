"""The chart of `evaluator backtest`: agreement against cost, with a panel for each split."""

from typing import Any

import numpy as np

from worktrial.contrib.evaluators.backtest import Backtest, SplitResult
from worktrial.contrib.evaluators.stats import METHODS
from worktrial.reports.charts import GREY, footnote, log_axis, series_style


def draw_backtest(found: Backtest, figure: Any) -> None:
    in_dollars = all(point.cost_usd for split in found.splits for point in split.points)
    figure.set_size_inches(max(6.5, 1.5 + 3.6 * len(found.splits)), 4.4)
    (panels,) = figure.subplots(1, len(found.splits), sharey=True, squeeze=False)
    for axes, split in zip(panels, found.splits, strict=True):
        _draw(axes, split, in_dollars)
    panels[0].set_ylabel(f"Pairwise agreement on {found.targets} targets")
    panels[0].yaxis.set_major_formatter(lambda share, _: f"{100 * share:.4g}%")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside right upper")
    seeds = max(point.seeds for split in found.splits for point in split.points)
    footnote(figure, f"Means of {seeds:,} seeds, with 95% intervals for systems like these.")


def _draw(axes: Any, split: SplitResult, in_dollars: bool) -> None:
    for index, method in enumerate(METHODS):
        points = [
            (
                point.cost_usd if in_dollars else point.tasks,
                point.agreement,
                *point.agreement_interval,
            )
            for point in split.points
            if point.method == method
        ]
        if points:
            costs, agreements, low, high = np.transpose(sorted(points))
            style = series_style(index)
            axes.plot(costs, agreements, label=method, markersize=4, **style)
            beside = costs * (1 + 0.012 * (index - 1))  # Or lines at one cost hide each other.
            axes.vlines(beside, low, high, color=style["color"], linewidth=1, alpha=0.45)
    axes.axhline(split.ceiling, color=GREY, linestyle="--", linewidth=1, label="ceiling")
    total = split.sealed_systems + split.development_systems
    axes.set_title(f"{split.split.capitalize()} {split.sealed_systems} of {total} held out")
    axes.set(xscale="log", xlabel="Cost a system" if in_dollars else "Tasks a system")
    log_axis(axes.xaxis, "$" * in_dollars)
