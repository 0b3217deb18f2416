"""Log densities of training rows under every class, each row left out, without a refit.

A row leaves its class's posterior, and also the variances and the centre from which the default
priors were set: with few rows, that matters as much. The priors' strengths stay as they are.
"""

from typing import Any

import numpy as np
from scipy import special

from bayes_est.base.arrays import Array, cholesky, diagonal, invert_factor
from bayes_est.classify.table.gaps import directions
from bayes_est.classify.table.shrinkage import Pooling, mean_weight
from bayes_est.conjugate.mvnormal import NormalInverseWishart
from bayes_est.statistics.moments import Moments

_LEAST_LEFT = 1e-9
"""Of a scatter, once a row is taken out. Less than this is rounding."""
_CELLS_IN_CACHE, _FEWEST_ROWS = 1 << 15, 128


def _pull(count: Array, weights: Array) -> Array:
    """Times a row's distance from a mean, how far it drew that mean towards itself."""
    rest = count - weights
    return weights / np.where(rest > _LEAST_LEFT * count, rest, np.inf)


def _by_column(s: Moments, x: Array, truth: Array, u: Array) -> tuple[Array, ...]:
    """Each (rows, columns): how far its class's mean moves back without the row, the scatter that
    goes with it, the share of the typical variance that is left, and whether the column varies."""
    own, total = s.take(truth), s.pooled().take(0)
    moved = _pull(own.count, u) * own.deviation(x)
    added = own.count * moved * own.deviation(x)
    pool, freedom = s.scatter.sum(axis=0), np.maximum(s.count - 1, 0).sum(axis=0)
    left = (1 - added / np.where(pool > 0, pool, np.inf)) * freedom / np.maximum(freedom - u, 1)
    left = np.where(left > _LEAST_LEFT, left, 1.0) ** (1 - 1 / np.maximum(freedom, 1))
    whole = total.count * _pull(total.count, u) * np.square(total.deviation(x))
    return moved, added, left, whole < (1 - _LEAST_LEFT) * total.scatter


def of_columns(
    s: Moments, prior: Any, within: Array, x: Array, truth: Array, weights: Array
) -> Array:
    """(rows, classes) under independent normals with a `NormalInverseGamma` prior."""
    moved, added, left, varies = _by_column(s, x, truth, weights[:, None])
    own = (truth[:, None] == np.arange(len(s.count)))[..., None]
    n = np.maximum(s.count - own * weights[:, None, None], 0.0)
    seen, means = n > _LEAST_LEFT * s.count, s.deviation(prior.mean) + own * moved[:, None]
    classes = np.maximum(seen.sum(axis=1, keepdims=True), 1)
    centre = (seen * means).sum(axis=1, keepdims=True) / classes
    gaps = seen * (means - centre)
    between = np.square(gaps).sum(axis=1, keepdims=True) / classes
    restraint = prior.beta / (prior.alpha - 1) / within
    start = restraint * mean_weight(between / (within * left[:, None]))
    kappa, scatter = start + n, np.maximum(s.scatter - own * added[:, None], 0.0)
    beta = prior.beta * left[:, None] + (scatter + start * n / kappa * np.square(gaps)) / 2
    alpha, width = prior.alpha + n / 2, 2 * beta * (kappa + 1) / kappa
    distance = np.square((x - prior.mean)[:, None] - centre - n / kappa * gaps) / width
    logs = -special.betaln(alpha, 0.5) - np.log(width) / 2 - (alpha + 0.5) * np.log1p(distance)
    return np.where(varies[:, None], logs, 0.0).sum(axis=-1)


def of_vectors(
    s: Moments,
    pooling: Pooling,
    law: NormalInverseWishart,
    shared: bool,
    x: Array,
    truth: Array,
    weights: Array,
) -> Array:
    """(rows, classes) under joint normals, whose posteriors `law` holds by class."""
    size, d = law.mean.shape
    kappas, nus = np.broadcast_to(law.kappa, size), np.broadcast_to(law.nu, size)
    zero = np.zeros((size, d))
    each = Moments(s.count[:, None] + zero, zero, s.origin, s.offset, diagonal(s.scatter))
    moved, _, left, varies = _by_column(each, x, truth, weights[:, None])
    absent, seen, logs = ~varies, varies.sum(axis=1), np.empty((len(x), size))
    within = (
        each.take(truth).deviation(x)
        * np.sqrt(s.count[truth] * _pull(s.count[truth], weights))[:, None]
    )
    added = (x - law.mean[truth]) * np.sqrt(kappas[truth] * _pull(kappas[truth], weights))[:, None]
    psis = np.broadcast_to(law.psi, (size, d, d))
    drift = (kappas - s.count)[:, None] / np.count_nonzero(s.count)
    half = np.maximum(seen, 1)[:, None] / 2
    # Classes that share a covariance lose the same from it.
    for together in [np.arange(size)] if shared else np.arange(size)[:, None]:
        k, own = together[0], truth[:, None] == together
        touched, kappa = own | shared, kappas[together] - weights[:, None] * own
        whitening = invert_factor(cholesky(psis[k]))
        distance, volume = np.empty(own.shape), np.empty((len(x), 1))
        step = max(_FEWEST_ROWS, _CELLS_IN_CACHE // (d * len(together)))
        for rows in (slice(start, start + step) for start in range(0, len(x), step)):
            vectors = np.empty((len(x[rows]), 2 + len(together), d))
            vectors[:, 0] = within[rows] * pooling.from_all[k]
            vectors[:, 1] = within[rows] * pooling.from_others[k]
            np.copyto(vectors[:, 1], added[rows], where=touched[rows, :1])
            gaps = kappas[together, None] * (x[rows, None] - law.mean[together])
            vectors[:, 2:] = (gaps - drift[together] * moved[rows, None]) / kappa[rows, :, None]
            np.copyto(vectors, 0.0, where=absent[rows, None])
            lost = np.where(absent[rows], 0.0, pooling.diagonal[k] * (1 - left[rows]))
            distance[rows], volume[rows, 0] = _without(whitening, vectors, lost, absent[rows])
        df, inflation = nus[together] - weights[:, None] * touched - d + 1, 1 + 1 / kappa
        logs[:, together] = (
            special.gammaln(half)
            - special.betaln(df / 2, half)
            - (volume + seen[:, None] * np.log(np.pi * inflation)) / 2
            - (df + seen[:, None]) / 2 * np.log1p(np.maximum(distance, 0) / inflation)
        )
    return np.where(seen[:, None] > 0, logs, 0.0)


def _without(whitening: Array, vectors: Array, lost: Array, absent: Array) -> tuple[Array, Array]:
    """For each row, the squared lengths of its later vectors and the log determinant, under a
    matrix less the squares of its first two, less `lost` on the diagonal, and less the absent
    columns."""
    d = len(whitening)
    white = (vectors.reshape(-1, d) @ whitening.T).reshape(vectors.shape)
    volume = np.full(len(white), -2 * np.log(diagonal(whitening)).sum())
    precision = np.tile(np.einsum("ij,ij->j", whitening, whitening), (len(white), 1))
    for some, basis, gained in directions(whitening, absent):
        white[some] -= white[some] @ basis @ basis.mT
        precision[some] -= np.square(basis.mT @ whitening).sum(axis=1)
        volume[some] += gained
    # Sherman and Morrison, twice: the whitened inverse gains the square of each of the pair.
    pair, gaps = white[:, :2], white[:, 2:]
    first, second = pair[:, 0], pair[:, 1]
    kept = np.maximum(1 - np.vecdot(first, first), _LEAST_LEFT)
    first /= np.sqrt(kept)[:, None]
    overlap = np.vecdot(first, second)
    then = np.maximum(1 - np.vecdot(second, second) - overlap**2, _LEAST_LEFT)
    second += overlap[:, None] * first
    second /= np.sqrt(then)[:, None]
    along = gaps @ pair.mT
    distance = np.vecdot(gaps, gaps) + np.vecdot(along, along)
    gaps += along @ pair
    squares = np.square(white.reshape(-1, d) @ whitening).reshape(white.shape)
    # Each cell of the diagonal as if it alone changed, which is right to first order.
    left = np.maximum(1 - lost * (precision + squares[:, 0] + squares[:, 1]), 0.01)
    distance += np.vecdot((lost / left)[:, None], squares[:, 2:])
    return distance, volume + np.log(kept * then) + np.log(left).sum(axis=1)
