"""Mixtures of conjugate priors, for every family at once."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from bayes_est.conjugate.mixture import Mixture
from bayes_est.conjugate.mixture import stacked

if TYPE_CHECKING:
    from bayes_est.model.family import Estimator


def mixture_law(estimator: Estimator, width: int) -> Mixture | None:
    """The law of the estimator's priors if one is a mixture; NotConjugate if a component is not."""
    stated = estimator.priors | ({"prior": estimator.joint} if estimator.joint else {})
    key = next((key for key, prior in stated.items() if prior.mixed), None)
    if key is None:
        return None
    weights, parts = zip(*stated[key].mixed, strict=True)
    if key != "prior" and any(p.ndim < estimator.parameter(key).domain.ndim for p in parts):
        estimator.decline(key, "each of its elements has a mixture of its own")
    if not all(part.proper for part in parts):
        estimator.decline(key, "a component of its mixture is improper")
    versions = [estimator.replace(**{key: part}) for part in parts]
    laws = alone = tuple(version.prior_law(width) for version in versions)
    if not estimator.has_proper_prior:
        # The other priors scale every component alike, so any known value can stand in for them.
        others = {form: 1.0 for form in estimator.priors if form != key}
        alone = tuple(version.replace(**others).prior_law(width) for version in versions)
    return Mixture(laws, np.log(weights) - stacked(law.log_normaliser() for law in alone))
