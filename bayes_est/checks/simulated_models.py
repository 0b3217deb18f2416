"""A user's own model on data drawn from its prior, compiled once for all of them."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pymc as pm
import pytensor
from pymc.model.transform.conditioning import observe

from bayes_est.base.arrays import Values
from bayes_est.compiler.exclusive import PYTENSOR
from bayes_est.compiler.kernel import PYTHON
from bayes_est.engine.density import Density
from bayes_est.engine.program import Program
from bayes_est.errors import ImproperPrior, ModelError
from bayes_est.inference.target import Target
from bayes_est.results.layout import Layout


def model_trials(
    source: Any, data: Any, runs: int, rng: np.random.Generator
) -> Iterator[tuple[Values, Callable[[], Target]]]:
    model = source(data) if callable(source) and not isinstance(source, pm.Model) else source
    if not isinstance(model, pm.Model) or not model.observed_RVs:
        raise ModelError(
            "calibrate takes an estimator, a pm.Model with an observed variable, or a function "
            "from data to such a model."
        )
    if model.potentials:
        raise ModelError("Data cannot be simulated from a model with a Potential.")
    variables = model.free_RVs + model.observed_RVs
    try:
        with PYTENSOR:
            drawn = pm.draw(variables, draws=runs + 1, random_seed=rng, mode=PYTHON)
    except NotImplementedError:
        raise ImproperPrior("Calibration draws from the prior, which must be proper.") from None
    values = {rv.name: value for rv, value in zip(variables, drawn, strict=True)}
    slots = {
        rv.name: pytensor.shared(first := values[rv.name][0].astype(float), shape=first.shape)
        for rv in model.observed_RVs
    }
    simulated = observe(model, {rv: slots[rv.name].astype(rv.dtype) for rv in model.observed_RVs})
    program = Program(simulated, slots)
    dims = {name: own for name, own in model.named_vars_to_dims.items() if all(own)}
    layout = Layout(dims, {dim: labels for dim, labels in model.coords.items() if labels})
    for run in range(runs):
        one = {name: value[run] for name, value in values.items()}
        density = Density(program, program.data.pack(one, (1,)))
        yield one, partial(Target, density, layout)
