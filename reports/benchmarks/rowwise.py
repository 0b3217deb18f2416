"""Regressions with no sufficient statistics, where every step of the sampler reads every row."""

from functools import partial

import numpy as np

from reports.benchmarks import benchmark
from reports.benchmarks.estimation import draws_agree
from reports.benchmarks.own_models import PREDICTORS, sampling_sides


def _student(pm, mean, y):
    pm.StudentT("y", pm.Gamma("nu", 2, 0.1), mu=mean, sigma=pm.HalfNormal("sigma", 5), observed=y)


LIKELIHOODS = {
    "logistic": (
        lambda rng, eta: rng.logistic(eta) > 0,
        lambda pm, eta, y: pm.Bernoulli("y", logit_p=eta, observed=y),
    ),
    "Poisson": (
        lambda rng, eta: rng.poisson(np.exp(eta)),
        lambda pm, eta, y: pm.Poisson("y", pm.math.exp(eta), observed=y),
    ),
    "Student-t": (lambda rng, mean: mean + rng.standard_t(4, len(mean)), _student),
}

for name, likelihood in LIKELIHOODS.items():
    for rows in (2000, 100_000):
        sides = partial(sampling_sides, rows, *likelihood)
        sides.__name__ = f"{name.lower().removesuffix('-t')}_{rows}"
        work = f"`from_pymc` + `sample`, {name} regression, {rows:,} rows × {PREDICTORS}"
        benchmark(work, "`pm.sample`", 5, draws_agree, repeats=1, first_target=5)(sides)
