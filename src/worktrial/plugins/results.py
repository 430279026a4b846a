"""Helpers for analyses and exporters: the results table, statistics, documents and charts."""

from typing import TYPE_CHECKING

from worktrial.core.lazy import imported_on_use

if TYPE_CHECKING:
    from worktrial.reports.analysis import Button, Page
    from worktrial.reports.card.entries import is_total, standing_of
    from worktrial.reports.charts import (
        COLOURS,
        GREY,
        MAX_ROWS,
        check_chart_path,
        footnote,
        height_for,
        left_out,
        log_axis,
        series_style,
    )
    from worktrial.reports.comparison import shared_cells, tally_of_pair
    from worktrial.reports.corrected import Correction
    from worktrial.reports.document import Style
    from worktrial.reports.figures import chance, ranks, span, tokens
    from worktrial.reports.formats import csv_of
    from worktrial.reports.graded import JUDGED, SCRIPTED, Counted, refuse_past, value_in
    from worktrial.reports.standings import BASELINES, IS_BASELINE, Standing, corrected_standings
    from worktrial.reports.tally import Tally, column_named, numbered, numbered_apart
    from worktrial.reports.verify import Findings
    from worktrial.reports.votes import (
        ReviewerAgreement,
        RunVotes,
        agreement_of_reviewers,
        votes_by_pair,
    )
    from worktrial.results.about import About, Relationship
    from worktrial.results.columns import VOTES
    from worktrial.results.documents import Rows, ToolsTable
    from worktrial.results.findings import (
        add_finding,
        current_findings,
        findings_of,
        place_in_sample,
    )
    from worktrial.results.json_out import dumped, stated
    from worktrial.results.masking import key_spans
    from worktrial.results.outputs import foreign_file
    from worktrial.results.parts import Part, parts_of
    from worktrial.results.publishing import Publication
    from worktrial.results.runs import frame_of
    from worktrial.results.sources import load_sources, plain_spelling, without_skipped
    from worktrial.stats.agreement import agreement_among
    from worktrial.stats.arrays import Floats, Ints, central_interval, resampled_counts, unlinked
    from worktrial.stats.correction import labels_to_halve, widened
    from worktrial.stats.differences import interval_of_difference, power_of_difference
    from worktrial.stats.instability import FALSE_DISCOVERY_RATE, instability
    from worktrial.stats.scores import (
        FEW_TASKS,
        Z_95,
        Interval,
        Numbers,
        bounds_over_tasks,
        design_effect,
        interval_of_amount,
        interval_over_tasks,
        on_frontier,
    )
    from worktrial.stats.stopping import compare_sequentially, in_whole_rounds, precision
    from worktrial.store.model_votes import ModelVote, share_for_left
    from worktrial.store.reviews import WHY_NOT_BLIND
else:
    __getattr__ = imported_on_use(__name__, __file__)
