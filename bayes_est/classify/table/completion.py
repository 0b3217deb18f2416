"""The moments that incomplete rows are expected to have had.

This is the EM algorithm for normal classes, with one change that lets it run on mergeable
statistics: a row is predicted from its observed cells by one linear map for the whole class,
rather than one for each pattern of gaps. Where a class has a single pattern, the two are the same.
Otherwise it is still consistent if gaps fall at random.
"""

from dataclasses import replace

import numpy as np

from bayes_est.base.arrays import Array, diagonal, expand, outer
from bayes_est.classify.table.joint import of_columns, with_added
from bayes_est.classify.table.shrinkage import class_scales
from bayes_est.statistics.moments import Moments, VectorMoments

_MOST_STEPS, _FEWEST_STEPS, _OPERATIONS = 60, 4, 2e9


def observed(whole: VectorMoments, partial: VectorMoments, owner: Array, fill: Array) -> Moments:
    """Of each feature's observed cells, as (classes, features). `owner` gives the column of
    `partial` that says when a feature is missing, or −1 if it never is."""
    m, features = partial.count[:, None], np.arange(len(owner))
    missing = np.where(owner >= 0, partial.mean[:, owner], 0.0)
    count = np.where(missing < 1 - 1e-12, m * (1 - missing), 0.0)
    centre = partial.deviation(np.append(fill, np.zeros(partial.origin.shape[1] - len(fill))))
    gap = m * centre[:, features] / np.where(count > 0, count, np.inf)
    spread = diagonal(partial.scatter)[:, features]
    scatter = spread - count * missing * gap**2
    scatter = np.where((scatter > 1e-12 * spread) & (count > 0), scatter, 0.0)
    zero = np.zeros_like(count)
    first = Moments(
        whole.count[:, None] + zero, zero, whole.origin, whole.offset, diagonal(whole.scatter)
    )
    return first.merge(Moments(count, zero, fill + zero, gap, scatter))


def completed(
    whole: VectorMoments, partial: VectorMoments, owner: Array, fill: Array
) -> VectorMoments:
    """Of all the rows. Every feature must vary."""
    d, cells = len(owner), observed(whole, partial, owner, fill)
    if (owner < 0).all():
        return whole.merge(of_columns(partial, np.arange(d)))
    centre, within, own, between = class_scales(cells)
    unit, m, n = np.sqrt(within), partial.count, whole.count + partial.count
    gaps, flags = np.flatnonzero(owner >= 0), owner[owner >= 0]
    missing = np.zeros((len(m), d))
    missing[:, gaps] = partial.mean[:, flags]
    seen = np.where(missing < 1 - 1e-12, 1 - missing, 0.0)
    together = outer(seen)  # the share of the incomplete rows that have both of two features
    together[:, gaps[:, None], gaps] += partial.scatter[:, flags[:, None], flags] / expand(
        np.where(m > 0, m, 1.0), 2
    )
    together += (seen == 0)[..., None] * np.eye(d)

    # From here on, values are measured from the start of their class's mean, in `unit`s.
    start = np.where(cells.count > 0, cells.mean, centre)
    padded = np.pad(start, ((0, 0), (0, partial.origin.shape[1] - d)))
    scale = np.append(unit, np.ones(padded.shape[1] - d))
    whole, partial = _standard(whole, start, unit), _standard(partial, padded, scale)
    fills, shape = (fill - start) / unit, outer(np.sqrt(own / within))
    total = VectorMoments(n, 0 * n, 0 * start, 0 * start, 0 * whole.scatter)
    steps = np.clip(_OPERATIONS // (len(m) * d**3), _FEWEST_STEPS, _MOST_STEPS)
    cov = shape * np.eye(d)
    for _ in range(int(steps)):
        mean = total.mean
        rows = with_added(partial, gaps, flags, (mean - fills)[:, gaps])
        rows = of_columns(rows, np.arange(d))
        linked = seen[..., None] * cov
        weights = np.linalg.solve(together * cov, linked).mT
        scatter = weights @ rows.scatter @ weights.mT + expand(m, 2) * (cov - weights @ linked)
        shift = np.matvec(weights, rows.deviation(mean))
        total = whole.merge(VectorMoments(m, 0 * m, mean, shift, (scatter + scatter.mT) / 2))
        # Each pool weighs a row for each feature, so few observed cells cannot fit exactly.
        pooled = (total.scatter.sum(axis=0) + d * np.eye(d)) / (n.sum() + d)
        cov, before = (total.scatter + d * shape * pooled) / expand(n + d, 2), cov
        if max(abs(cov - before).max(), abs(total.mean - mean).max()) < 1e-13:
            break
    # A class that never had a feature could lie anywhere among the other classes.
    doubt = (cells.count == 0) * n[:, None] * between
    varies = (cells.scatter > 0) | (cells.count < (1 - 1e-12) * n[:, None])
    scatter = total.scatter * outer(unit * varies) + doubt[..., None] * np.eye(d)
    return replace(total, origin=start, offset=total.mean * unit, scatter=scatter)


def _standard(s: VectorMoments, centre: Array, unit: Array) -> VectorMoments:
    offset = np.where(s.count[:, None] > 0, s.deviation(centre) / unit, 0.0)
    return replace(s, origin=0 * offset, offset=offset, scatter=s.scatter / outer(unit))
