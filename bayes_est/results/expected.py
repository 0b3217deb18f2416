"""The posterior of a new row's mean."""

from collections.abc import Callable, Mapping

import numpy as np

from bayes_est.base.arrays import Array, Frozen, Values, expand
from bayes_est.distributions.averaged import Drawn, Empirical
from bayes_est.distributions.derived import restored
from bayes_est.errors import LimitExceeded
from bayes_est.results.layout import evenly
from bayes_est.results.outcomes import MAX_POINTWISE_CELLS

_PROBES, _FEWEST_DRAWS, _CELLS = 8, 4000, 10_000_000


def mean_response(
    means: Callable[[Values], Array], draws: Values, marginals: Mapping[str, Frozen]
) -> Frozen:
    """A multiple of one of the marginals where it is one, and else from the means at draws."""
    if not draws:  # nothing is unknown
        return Empirical(np.repeat(means({"": np.zeros(1)}), 2, axis=0))
    probed = means(few := evenly(draws, _PROBES))
    for name in (name for name in marginals if name in few):
        if (factor := _factor(probed, few[name])) is not None:
            marginal = marginals[name]
            if factor.shape == few[name].shape[1:] and np.all(factor == 1):
                return marginal
            if not isinstance(marginal, Empirical):
                return restored(marginal, np.zeros(()), factor, logged=False)
    cells = max(1, probed[0].size)
    if cells * _FEWEST_DRAWS > MAX_POINTWISE_CELLS:
        raise LimitExceeded(
            f"expected() takes {MAX_POINTWISE_CELLS // _FEWEST_DRAWS:,} values at once, and these "
            f"rows have {cells:,}. Give them in parts."
        )
    drawn = means(evenly(draws, max(_FEWEST_DRAWS, _CELLS // cells)))
    # Probabilities have every moment, however long their tails look.
    return Empirical(drawn) if np.all((drawn >= 0) & (drawn <= 1)) else Drawn(drawn)


def _factor(means: Array, values: Array) -> Array | None:
    """The positive constant by which these values, of a number or of the whole batch, give them."""
    if values.ndim > 1 and values.shape != means.shape:
        return None
    with np.errstate(all="ignore"):
        ratios = means / expand(values, means.ndim - values.ndim)
    steady = np.all(ratios > 0) and np.allclose(ratios, ratios[0], rtol=1e-12, atol=0)
    varies = np.all(np.ptp(values, axis=0) > 1e-6 * abs(values[0]))
    return np.asarray(ratios[0]) if steady and varies else None
