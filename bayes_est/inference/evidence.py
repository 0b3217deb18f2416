"""From the integral of prior times likelihood to the evidence."""

from collections.abc import Iterator

import numpy as np

from bayes_est.engine.density import Density
from bayes_est.engine.hills import find_hills
from bayes_est.errors import NoReference
from bayes_est.inference.sampler import Sampler
from bayes_est.inference.statement import Statement
from bayes_est.inference.surface import Surface

_EFFECTIVE = 40_000


def evidence(statement: Statement, log_total: float, error: float) -> tuple[float, float]:
    """With its error. A prior that is truncated, by a range or an order, is renormalised."""
    statement.require_evidence()
    if (prior := statement.truncated_prior()) is None:
        return log_total, error
    try:
        masses, errors = np.transpose(list(_log_masses(prior)))
    except NoReference as reason:
        raise NoReference(f"The mass of the truncated prior is not known. {reason}") from None
    return log_total - float(masses.sum()), float(np.hypot.reduce([error, *errors]))


def _log_masses(prior: Density) -> Iterator[tuple[float, float]]:
    """Of each copy. Copies with the same numbers have the same mass, and so the same error."""
    rng = np.random.default_rng(0)
    _, firsts, counts = np.unique(prior.data, axis=0, return_index=True, return_counts=True)
    for copy, count in zip(firsts, counts, strict=True):
        one = prior.only(np.array([copy]))
        hills = find_hills(one)
        try:
            surface = Surface(one, hills)
            yield count * surface.log_total, count * surface.error
        except NoReference:
            sample = Sampler(one, hills, rng).sample(rng, _EFFECTIVE)
            yield count * sample.log_total, count * sample.log_total_se
