"""The mean of a PyMC distribution, as a graph of its arguments."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.moments.means import mean
from pymc.exceptions import UndefinedMomentException

from bayes_est.base.arrays import Tensor
from bayes_est.compiler.trace import Trace
from bayes_est.errors import ModelError
from bayes_est.recognise.kinds import arguments, op_name, title

_MOST_COUNTS = 10_000


def mean_of(rv: Tensor, trace: Trace) -> Tensor:
    """Of a category, the probability of each along a last axis. `trace` knows any bounds."""
    name, slots = op_name(rv), arguments(rv)
    if name == "CategoricalRV":
        return slots[0]
    if name in ("MixtureRV", "_HurdleRV") and len(slots) > 2 and not rv.owner.op.ndim_supp:
        weights, *parts = slots
        if all(op_name(part) != "CategoricalRV" for part in parts):
            return pt.add(*(weights[..., i] * mean_of(p, trace) for i, p in enumerate(parts)))
    if name == "TruncatedNormalRV":
        mu, sigma, *ends = slots
        unit, (low, high) = pm.Normal.dist(), ((end - mu) / sigma for end in ends)
        low, high, sign = _mirrored(low, high)
        log_mass = pm.math.logdiffexp(pm.logcdf(unit, high), pm.logcdf(unit, low))
        first, second = (pt.exp(pm.logp(unit, end) - log_mass) for end in (low, high))
        return mu + sign * sigma * (first - second)
    try:
        if name == "TruncatedRV" and "int" in rv.dtype and not trace.sources_of(slots[-2:]):
            return _of_truncated_counts(rv, trace)
        return mean(rv)
    except (NotImplementedError, UndefinedMomentException):
        raise ModelError(
            f"{rv.name or 'A component'} is {title(rv)}, for which no mean is known. Use "
            "predictive(), or declare what you want as a pm.Deterministic."
        ) from None


def _mirrored(low: Tensor, high: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The lower tail is where a CDF keeps its digits."""
    upper = low > 0
    return pt.where(upper, -high, low), pt.where(upper, -low, high), pt.where(upper, -1.0, 1.0)


def _of_truncated_counts(rv: Tensor, trace: Trace) -> Tensor:
    """By a finite sum: of the counts that remain, or else of those that are cut off below."""
    op, slots = rv.owner.op, arguments(rv)
    given = slots[-2 - len(op.base_rv_op.ndims_params) : -2]
    base = op.base_rv_op.make_node(pt.random.shared_rng(seed=0), None, *given).outputs[1]
    lower, upper = (trace.value(end) for end in slots[-2:])
    bounded = bool(np.all(np.isfinite(upper)))
    last = np.max(upper if bounded else lower)
    if not 0 <= last <= _MOST_COUNTS or np.any(np.isfinite(upper)) != bounded:
        raise NotImplementedError
    k: Any = np.arange(int(last) + 1).reshape(-1, *[1] * rv.ndim)
    chances = pt.exp(pm.logp(base, k, warn_rvs=False))
    if bounded:
        chances = chances * ((lower <= k) & (k <= upper))
        return (k * chances).sum(axis=0) / chances.sum(axis=0)
    chances = chances * (k < lower)
    return (mean(base) - (k * chances).sum(axis=0)) / (1 - chances.sum(axis=0))
