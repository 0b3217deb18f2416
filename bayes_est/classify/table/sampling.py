"""The training rows that a classifier keeps: all, or a sample with enough of each rare class."""

from dataclasses import replace

import numpy as np

from bayes_est.base.arrays import Array
from bayes_est.statistics.base import Statistic
from bayes_est.statistics.digest import Digest, Labels
from bayes_est.statistics.rows import Rows

_MOST_ROWS, _MOST_CELLS = 10_000, 250_000
_OF_EACH_CLASS, _FOR_RARE_CLASSES = 300, 0.25  # rows; and the share of a sample that they may take


def sample_size(width: int) -> int:
    return int(np.clip(_MOST_CELLS // max(width, 1), 100, _MOST_ROWS))


def sample_of(classes: Labels, counts: Array, rows: Rows | None) -> Digest:
    """`counts` are of the rows of each class, from which these were taken."""
    n = round(counts.sum())
    return Digest(Statistic(counts, np.zeros(len(counts))), n, n, 0, classes, None, rows)


def chosen(codes: Array, size: int) -> Array:
    """The positions of at most so many rows."""
    if len(codes) <= size:
        return np.arange(len(codes))
    return _taken(codes, _quotas(np.bincount(codes), size), len(codes))


def merged(first: Digest, second: Digest, size: int) -> Digest:
    """Of samples with the same classes. Within a class, every row keeps an equal chance."""
    both = first.merge(second, rows_kept=None)
    if first.rows is None or second.rows is None or both.rows is None or both.n_rows <= size:
        return both
    counts = both.statistic.count
    chances = _quotas(counts, size) / np.maximum(counts, 1)
    quotas = np.r_[chances * first.statistic.count, chances * second.statistic.count]
    strata = np.r_[first.rows.codes, second.rows.codes + len(counts)]
    return replace(both, rows=both.rows[_taken(strata, quotas, both.n_rows)])


def in_proportion(sample: Digest) -> Rows | None:
    """Less what it has beyond each class's share."""
    if (rows := sample.rows) is None or sample.has_all_rows:
        return rows
    counts = sample.statistic.count
    held = np.bincount(rows.codes, minlength=len(counts))
    return rows[_taken(rows.codes, counts * ((held + 1) / np.maximum(counts, 1)).min(), 0)]


def stood_for(codes: Array, counts: Array) -> Array:
    """Weights that restore the classes' shares in a sample. Rows outside the commonest class, which
    hold most of the evidence, count once on average."""
    held = np.bincount(codes, minlength=len(counts))
    weights = (counts / np.maximum(held, 1))[codes]
    rest = weights[codes != counts.argmax()]
    return weights / (rest if len(rest) else weights).mean()


def _quotas(counts: Array, size: int) -> Array:
    assured = np.minimum(counts, min(_OF_EACH_CLASS, _FOR_RARE_CLASSES * size / len(counts)))
    more = np.maximum(counts * size / counts.sum() - assured, 0)
    return assured + more * (size - assured.sum()) / more.sum()


def _taken(strata: Array, quotas: Array, seed: int) -> Array:
    """One row from each stretch of a stratum, as `Rows.thinned` takes them from a whole table."""
    rng, sizes = np.random.default_rng(seed), np.bincount(strata, minlength=len(quotas))
    # Rounding at random keeps a stream of single rows from being rounded away every time.
    ends = np.floor(np.cumsum(np.minimum(quotas, sizes)) + rng.uniform(1e-6, 1 - 1e-6)).astype(int)
    counts = np.diff(ends, prepend=0)
    own = np.arange(len(sizes)).repeat(counts)
    rank = np.arange(len(own)) - (ends - counts)[own]
    low, high = ((rank + step) * sizes[own] // counts[own] for step in (0, 1))
    places = (rng.integers(low, high) + rng.integers(np.maximum(sizes, 1))[own]) % sizes[own]
    order = np.argsort(strata.astype(np.min_scalar_type(len(sizes))), kind="stable")
    return np.sort(order[(np.cumsum(sizes) - sizes)[own] + places])
