"""Default priors for normal classes: proper, free of units, and set from merged statistics.

A covariance has the prior InverseWishart(s + d + 1, s × target), whose mean is the target and
whose strength s counts like rows. The strength is averaged over a grid by marginal likelihood,
so it varies smoothly with the statistics, and any split of the data gives the same prior.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from bayes_est.base.arrays import Array, cholesky, diagonal, expand, inverse, invert_factor, outer
from bayes_est.classify.table.tails import TailMoments
from bayes_est.conjugate.mvnormal import NormalInverseWishart
from bayes_est.conjugate.normal import NormalInverseGamma
from bayes_est.statistics.moments import Moments, VectorMoments

_GRID = 25
_WEAKEST_POOLED = 0.01


def log_evidence(eigenvalues: Array, freedom: Array, strength: Array) -> Array:
    """Of a scatter matrix with these eigenvalues relative to the target, less what the strength
    does not touch."""
    d, s, f = eigenvalues.shape[-1], expand(strength, 1), expand(freedom, 1)
    shape = (s + d + 1 - np.arange(d)) / 2
    gammas = special.gammaln(shape + f / 2) - special.gammaln(shape)
    fit = (s + d + 1 + f) / 2 * np.log1p(eigenvalues / s)
    return (gammas - fit - f / 2 * np.log(s)).sum(axis=-1)


def _strength(eigenvalues: Array, freedom: Array, weakest: float = 1.0, power: float = 0) -> Array:
    """One strength for all classes, which run along the first axis. Its prior is uniform in this
    `power` of it, or for 0 in its logarithm."""
    grid = np.geomspace(weakest, 1000 * eigenvalues.shape[-1], _GRID)
    evidence = np.array(
        [log_evidence(eigenvalues, freedom, s).sum(axis=0) + power * np.log(s) for s in grid]
    )
    return np.exp(np.tensordot(np.log(grid), special.softmax(evidence, axis=0), 1))


def _freedom(count: Array) -> Array:
    return np.maximum(count - 1, 0.0)


def _safe(divisor: Array) -> Array:
    return np.where(divisor > 0, divisor, 1.0)


def _typical_variance(scatter: Array, freedom: Array, total: Array) -> Array:
    """The variance within classes, drawn towards the `total` variance by the weight of one row.
    The mean is geometric, so one distant class does not blur the others."""
    f, total = freedom.sum(axis=0), _safe(total)
    within = scatter.sum(axis=0) / _safe(f)
    return np.where(within > 0, total * (within / total) ** (f / (f + 1)), total / (f + 1))


def _restraint(scatter: Array, freedom: Array, target: Array) -> Array:
    """A factor that keeps the others' variance from swamping a class that is much tighter.
    A small class may borrow over 100 times its own variance, and one of 300 rows about 3 times."""
    rows = np.maximum(freedom, 0.25)
    doubt = 1e4 ** (1 / rows)  # few rows may lie close together by chance
    most = doubt * np.minimum(3 + (150 / rows) ** 3, 100) * scatter / _safe(freedom)
    return np.where((scatter > 0) & (freedom > 0), np.minimum(most / target, 1.0), 1.0)


def _others(values: Array) -> Array:
    """For each class, the sum over the other classes. Subtracting would lose the small ones."""
    zero = np.zeros_like(values[:1])
    before = np.concatenate([zero, np.cumsum(values[:-1], axis=0)])
    return before + np.concatenate([np.cumsum(values[:0:-1], axis=0)[::-1], zero])


def _centre_and_gaps(s: Moments) -> tuple[Array, Array]:
    """The plain mean of the class means, and each one's distance from it, scaled so that their
    squares sum to the variance between classes."""
    seen = expand(s.count > 0, s.axes)
    classes = _safe(seen.sum(axis=0))
    pooled = s.pooled().take(0)
    means = np.where(seen, s.deviation(pooled.origin), 0.0)
    centre = means.sum(axis=0) / classes
    return pooled.origin + centre, np.where(seen, means - centre, 0.0) / np.sqrt(classes)


def mean_weight(between_over_within: Array) -> Array:
    """Class means are expected to lie about as far apart as they are seen to."""
    return 1 / (0.01 + between_over_within)


def _trust(s: TailMoments) -> Array:
    """By column, what a row says about a variance, relative to a normal row. The variance of a
    sample variance grows as kurtosis − 1, here less its standard error. A class that is constant
    has ties, which are as far from normal as rows can be."""
    n, freedom = s.count, _freedom(s.count)
    each = np.where(s.scatter > 0, s.fourths * n * (n + 1), n * freedom) * (freedom > 0)
    kurtosis = each.sum(axis=0) / _safe(freedom.sum(axis=0)) - np.sqrt(24 / _safe(n.sum(axis=0)))
    # Squared, since a sample seldom shows the whole of a heavy tail.
    return np.square(2 / np.maximum(kurtosis - 1, 2.0))


def _variance_prior(
    scatter: Array, freedom: Array, trust: Array, within: Array, centre: Array, between: Array
) -> NormalInverseGamma:
    trust = trust * (scatter > 0)
    scatter, freedom = trust * scatter, trust * freedom
    restraint = _restraint(scatter, freedom, within)
    target = within * restraint
    s = _strength((scatter / target)[..., None], freedom, power=0.5)
    kappa = restraint * mean_weight(between / within)
    return NormalInverseGamma("variance", centre, kappa, s / 2 + 1, s * target / 2)


def _total_variance(s: Moments) -> Array:
    pooled = s.pooled().take(0)
    scatter = diagonal(pooled.scatter) if s.axes else pooled.scatter
    return scatter / _safe(pooled.count)


def class_scales(s: Moments) -> tuple[Array, Array, Array, Array]:
    """The centre of the classes, the typical variance within them, as much of that as each class
    may borrow, and the variance between them."""
    freedom, (centre, gaps) = _freedom(s.count), _centre_and_gaps(s)
    within = _typical_variance(s.scatter, freedom, _total_variance(s))
    own = within * _restraint(s.scatter, freedom, within)
    return centre, within, own, np.square(gaps).sum(axis=0)


def diagonal_prior(s: TailMoments) -> NormalInverseGamma:
    """For moments that lead with classes. Each column's prior depends on that column alone."""
    centre, within, _, between = class_scales(s.plain)
    return _variance_prior(s.scatter, _freedom(s.count), _trust(s), within, centre, between)


def spherical_prior(s: TailMoments) -> NormalInverseGamma:
    """A mean for each column, and a `kappa` and a `beta` for each class."""
    freedom, scatter = _freedom(s.count).sum(axis=1), s.scatter.sum(axis=1)
    centre, gaps = _centre_and_gaps(s)
    within = _typical_variance(scatter, freedom, np.asarray(_total_variance(s).mean()))
    between = np.square(gaps).sum(axis=0).mean()
    return _variance_prior(scatter, freedom, np.asarray(_trust(s).mean()), within, centre, between)


def tightness(s: TailMoments, width: int) -> Array:
    """(classes, columns): the share of the typical variance that the evidence leaves each class.
    It stays near 1 under heavy tails, and in a class with few rows for a covariance's `width`."""
    law, freedom = diagonal_prior(s), _freedom(s.count)
    variance = (2 * law.beta + s.scatter) / (2 * law.alpha - 2 + freedom)
    share = np.minimum(variance / class_scales(s.plain)[1], 1.0)
    return share ** (_trust(s) ** 2 * freedom / (freedom + width))


def _eigenvalues(scatter: Array, target: Array) -> Array:
    whitening = invert_factor(cholesky(target))
    values = np.linalg.eigvalsh(whitening @ scatter @ whitening.mT)
    # What rounding leaves of a zero differs with the order of the rows.
    return np.where(values > 1e-12 * values[..., -1:], values, 0.0)


@dataclass(frozen=True, eq=False)
class Pooling:
    """A prior, and how the classes' own rows entered it: a deviation e within one class adds
    (f × e)(f × e)ᵀ to the scale matrix of each class, for that class's row f of a factor."""

    law: NormalInverseWishart
    from_all: Array
    from_others: Array
    diagonal: Array
    """(classes, columns): what the typical variances add to the diagonal."""

    def marginal(self, kept: Array) -> "Pooling":
        """Of these columns."""
        law, dropped = self.law, self.law.spread.dim - len(kept)
        psi = law.psi[..., kept[:, None], kept]
        law = replace(law, mean=law.mean[..., kept], nu=law.nu - dropped, psi=psi)
        return Pooling(law, *(a[:, kept] for a in (self.from_all, self.from_others, self.diagonal)))


def covariance_prior(
    s: VectorMoments, shared: bool, floor: Array | float = 0.0, tight: Array | float = 1.0
) -> Pooling:
    """The pooled covariance shrinks towards its diagonal, and each class's own, unless it is
    `shared`, towards the pools of the other classes and of all. `floor` is added to each column's
    scatter, and `tight` is from `tightness`."""
    d, freedom, pool = s.scatter.shape[-1], _freedom(s.count), s.scatter.sum(axis=0)
    within = np.diag(_typical_variance(diagonal(s.scatter), freedom[:, None], _total_variance(s)))
    # With exactly collinear columns the prior alone keeps the matrix from being singular.
    weakest = max(_WEAKEST_POOLED, 1e-9 * freedom.sum())
    pull = _strength(_eigenvalues(pool, within)[None], freedom.sum(keepdims=True), weakest)
    centre, gaps = _centre_and_gaps(s)
    base = pull * within + floor * np.eye(d)
    pooled = (base + pool) / (pull + freedom.sum())
    if shared or len(freedom) == 1:
        kappa = mean_weight(((gaps @ inverse(pooled)) * gaps).sum() / d)
        law = NormalInverseWishart("cov", centre, kappa, pull + d + 1, base)
        none = np.zeros((len(freedom), d))
        return Pooling(law, none, none, none + pull * diagonal(within))

    def restraint(cov: Array) -> Array:
        return _restraint(diagonal(s.scatter), freedom[:, None], diagonal(cov))

    others = (base + _others(s.scatter)) / expand(pull + _others(freedom), 2)
    of_others, of_all = np.sqrt(restraint(others)), np.sqrt(np.minimum(restraint(pooled), tight))
    others, typical = others * outer(of_others), pooled * outer(of_all)
    strength = _strength(_eigenvalues(s.scatter, others), freedom)
    # Heavy tails make correlations look more distinct than they prove to be in new rows, so the
    # pool of all classes always lends some, though no more rows than it has.
    rows = min(16 + 4 * d, freedom.sum() + 1)
    psi, precision = strength * others + rows * typical, inverse(typical)
    psi += (floor + 1e-13 * d * s.scatter) * np.eye(d)  # what rounding could take from a vast class
    widening = (diagonal(pooled) / diagonal(typical)).mean(axis=-1)
    kappa = mean_weight((precision * (gaps.T @ gaps)).sum(axis=(1, 2)) / d / widening) / widening
    law = NormalInverseWishart("cov", centre, kappa, strength + rows + d + 1, psi)
    of_all *= np.sqrt(rows / (pull + freedom.sum()))
    of_others *= np.sqrt(strength / (pull + _others(freedom)))[:, None]
    return Pooling(law, of_all, of_others, (of_all**2 + of_others**2) * pull * diagonal(within))
