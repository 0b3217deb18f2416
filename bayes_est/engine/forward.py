"""Draws from an estimator's prior."""

import numpy as np
import pymc as pm

from bayes_est.base.arrays import Values
from bayes_est.base.arrays import expand
from bayes_est.compiler.exclusive import PYTENSOR
from bayes_est.compiler.kernel import PYTHON
from bayes_est.engine.blueprint import Blueprint
from bayes_est.errors import ModelError

_ATTEMPTS = 50


def draw_prior(blueprint: Blueprint, draws: int, rng: np.random.Generator) -> Values:
    """A prior that reaches outside its parameter's domain counts as truncated to it."""
    estimator, model = blueprint.estimator, blueprint.user_model(None)
    names = [rv.name for rv in model.free_RVs]
    kept: list[Values] = []
    for _ in range(_ATTEMPTS):
        with PYTENSOR:
            drawn = pm.draw(model.free_RVs, draws=draws + 1, random_seed=rng, mode=PYTHON)
        values = dict(zip(names, drawn, strict=True))
        inside = np.ones(draws + 1, dtype=bool)
        if np.ndim(possible := estimator.possible(estimator.known | _aligned(values))):
            inside &= possible.reshape(draws + 1, -1).all(axis=1)
        for form in blueprint.narrowed:
            domain = estimator.parameter(form).domain
            valid = (values[form] >= domain.lower) & (values[form] <= domain.upper)
            inside &= valid.reshape(draws + 1, -1).all(axis=1)
        kept.append({name: value[inside] for name, value in values.items()})
        if sum(len(part[names[0]]) for part in kept) >= draws:
            joined = {name: np.concatenate([part[name] for part in kept])[:draws] for name in names}
            return estimator.complete(joined)
    raise ModelError(f"The prior of {estimator} lies almost wholly outside the parameter's range.")


def _aligned(values: Values) -> Values:
    """Draws of shared variables, shaped to broadcast against those by group."""
    most = max(map(np.ndim, values.values()))
    return {name: expand(value, most - np.ndim(value)) for name, value in values.items()}
