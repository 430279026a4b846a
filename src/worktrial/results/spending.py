"""The one rule by which a cost or a count of tokens in a log or a table is known or unknown."""

import polars as pl

from worktrial.core.pricing import may_bypass_gateway
from worktrial.core.units import plural

_SPENT = ("cost_usd", "tokens", "output_tokens")
_SETUP = ("harness", "model", "isolated", "network")


def with_unknown_spending(frame: pl.DataFrame, notices: list[str]) -> pl.DataFrame:
    """Tools write 0 for what they did not record, so a 0 stands only if worktrial metered it."""
    zeros = {name: frame[name] == 0 for name in _SPENT if name in frame.columns}
    if not any(is_zero.any() for is_zero in zeros.values()):
        return frame
    metered = _metered(frame)
    unknown = {name: (is_zero & ~metered).fill_null(False) for name, is_zero in zeros.items()}
    for name, words in (("cost_usd", "a cost of 0"), ("tokens", "0 tokens")):
        if name in unknown and (count := int(unknown[name].sum())):
            notices.append(f"Took {words} as unknown, in {plural(count, 'trial')}.")
    return frame.with_columns(frame[name].set(rows, None) for name, rows in unknown.items())


def _metered(frame: pl.DataFrame) -> pl.Series:
    """Only rows that were exported from a run say whether they were isolated."""
    if not frame["isolated"].count():
        return pl.repeat(False, frame.height, eager=True)
    setups = frame.with_columns(network=frame.get_column("network", default=None)).select(_SETUP)
    distinct = setups.drop_nulls("isolated").unique()
    closed = [
        not may_bypass_gateway(harness, model, isolated=isolated, network=network)
        for harness, model, isolated, network in distinct.iter_rows()
    ]
    known = distinct.with_columns(closed=pl.Series(closed))
    joined = setups.join(known, _SETUP, how="left", nulls_equal=True, maintain_order="left")
    return (frame["isolated"].is_not_null() & (joined["closed"] | (frame["tokens"] > 0))).fill_null(
        False
    )
