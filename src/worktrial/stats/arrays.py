"""Names for arrays, and the resampling that several analyses share."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[Any]  # NumPy's own annotations lose the precision at most operations.
Ints = NDArray[np.integer]

RESAMPLES = 2000


def resampled_counts(size: int, resamples: int = RESAMPLES, seed: int = 0) -> Floats:
    """How often each of `size` things is drawn, in each of many draws with replacement."""
    counts = np.random.default_rng(seed).multinomial(size, np.full(size, 1 / size), resamples)
    return counts.astype(float)


def central_interval(draws: Floats) -> tuple[float, float]:
    """The middle 95%. Its ends are draws themselves, so infinite ones do no harm."""
    low = np.quantile(draws, 0.025, method="lower")
    high = np.quantile(draws, 0.975, method="higher")
    return float(low), float(high)


def unlinked(first: Ints, second: Ints, count: int) -> Ints:
    """Those of the first `count` things that these links leave outside their largest part."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    size = max(first.max(), second.max()) + 1
    links = coo_array((np.ones(len(first)), (first, second)), shape=(size, size))
    parts = connected_components(links, directed=False)[1][:count]
    return np.flatnonzero(parts != np.bincount(parts).argmax())
