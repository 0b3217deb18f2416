"""Columns that a default model should not take as they stand."""

from dataclasses import replace
from typing import Any

import numpy as np

from bayes_est.base.arrays import LOG_2PI, Array, diagonal, outer
from bayes_est.classify.table.hidden import is_hidden
from bayes_est.classify.table.joint import of_columns
from bayes_est.classify.table.summary import ColumnModel
from bayes_est.errors import DataError, listing
from bayes_est.statistics.digest import Digest
from bayes_est.statistics.moments import VectorMoments

CONSTANT = "left out: it never varies"
EMPTY = "left out: it has no values"
IDENTIFIER = "left out: it looks like an identifier"
REDUNDANT = "left out: it is a combination of other columns"

_LEAST_OWN_VARIANCE = 1e-11


def informative(term: ColumnModel, digest: Digest) -> tuple[ColumnModel, Digest, dict[Any, str]]:
    """A vector without its constant and its redundant columns, and why each was left out.

    In a direction without any variance, the largest class would have the sharpest density, and
    win for no reason. Stated priors have the shape of all the columns, so they keep them all.
    """
    if term.estimator.arguments.keys() - {"shared"}:
        return term, digest, {}
    s: Any = digest.statistic
    kept = np.flatnonzero(diagonal(s.pooled().scatter[0]) > 0)
    why = dict.fromkeys(term.columns, CONSTANT)
    why |= {term.columns[j]: REDUNDANT for j in kept}
    kept = kept[independent(of_columns(s, kept), digest.n_rows)]
    names = tuple(term.columns[j] for j in kept)
    digest = replace(digest, statistic=_of_columns(s, kept), labels=names)
    left_out = {name: why[name] for name in why.keys() - set(names)}
    return replace(term, columns=names), digest, left_out


def _of_columns(s: VectorMoments, kept: Array) -> VectorMoments:
    return replace(of_columns(s, kept), log_base=-LOG_2PI / 2 * len(kept) * s.count)


def independent(s: VectorMoments, n_rows: int) -> Array:
    """The columns that are not combinations of earlier ones, within classes and between them."""
    width = s.origin.shape[1]
    # With few rows, any column is a combination of others.
    if not min(s.count.sum(), n_rows) - np.count_nonzero(s.count) >= 2 * width > 2:
        return np.arange(width)
    within, total = s.scatter.sum(axis=0), s.pooled().scatter[0]
    scale = outer(np.sqrt(np.where(diagonal(within) > 0, diagonal(within), diagonal(total))))
    # The total is scaled down, or one distant class would make all columns look alike.
    matrix = within / scale + total / scale / diagonal(total / scale).max()
    factor = np.zeros_like(matrix)
    for j in range(len(matrix)):
        rest = matrix[j:, j] - factor[j:, :j] @ factor[j, :j]
        if rest[0] > _LEAST_OWN_VARIANCE * matrix[j, j]:
            factor[j:, j] = rest / np.sqrt(rest[0])
    return np.flatnonzero(diagonal(factor) > 0)


def require_labels(term: ColumnModel, digest: Digest | None) -> None:
    """Measurements that arrived as text, often for one dirty cell, are not categories."""
    labels = [label for label in (digest and digest.labels) or () if not is_hidden(label)]
    if not term.inferred or len(labels) < 10:
        return
    values = np.array([*map(_as_number, labels)])
    words = [label for label, value in zip(labels, values, strict=True) if np.isnan(value)]
    if len(words) <= len(labels) / 10 and (words or (values % 1).any()):
        dirt = f", except for {listing(map(repr, words), 3)}" if words else " written as text"
        raise DataError(
            f"Column {term.columns[0]!r} holds numbers{dirt}. Convert it, with NaN for what is "
            f"missing; or, for labels, state columns={{{term.columns[0]!r}: Categorical()}}."
        )


def _as_number(label: Any) -> float:
    try:
        return value if np.isfinite(value := float(label)) else np.nan
    except (TypeError, ValueError, OverflowError):
        return np.nan
