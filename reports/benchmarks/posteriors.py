"""`posterior()` without a closed form, beside `pm.sample`. Both sides build the model."""

from functools import partial

import numpy as np

import bayes_est as be
from reports.benchmarks import benchmark

GROUPS, ROWS = 2000, 50_000


def logistic(pm, rng):
    X = rng.normal(size=(2000, 9))
    y = rng.logistic(0.5 + X @ rng.normal(0, 0.5, 9)) > 0
    beta = pm.StudentT("beta", nu=3, sigma=2, shape=9)
    pm.Bernoulli("y", logit_p=pm.Cauchy("a", 0, 5) + X @ beta, observed=y)


def normal_effects(pm, rng):
    group, x = rng.integers(GROUPS, size=ROWS), rng.normal(size=ROWS)
    y = rng.normal(1 + 0.5 * x + rng.normal(size=GROUPS)[group])
    effects = pm.Normal("effects", 0, pm.HalfNormal("a", 2), shape=GROUPS)
    mean = pm.Normal("level", 0, 5) + pm.Normal("slope", 0, 5) * x + effects[group]
    pm.Normal("y", mean, pm.HalfNormal("sigma", 2), observed=y)


def beta_rates(pm, rng):
    group = rng.integers(GROUPS, size=ROWS)
    y = rng.binomial(1, rng.beta(3, 7, GROUPS)[group])
    rates = pm.Beta("rates", pm.HalfNormal("a", 10), pm.HalfNormal("b", 10), shape=GROUPS)
    pm.Bernoulli("y", rates[group], observed=y)


def sides(declare):
    import pymc as pm

    def build():
        with pm.Model() as model:
            declare(pm, np.random.default_rng(0))
        return model

    def ours():
        marginal = be.from_pymc(build()).posterior(seed=1)["a"]
        return marginal.mean(), marginal.std() / 4000**0.5

    def peer():
        import arviz as az

        tree = pm.sample(1000, chains=4, random_seed=1, progressbar=False, model=build())
        return tree.posterior["a"].values.mean(), az.mcse(tree.posterior["a"].values)

    return ours, peer


def means_agree(ours, theirs):
    return abs(ours[0] - theirs[0]) < 4 * np.hypot(ours[1], theirs[1])


for declare, work, target in (
    (logistic, "logistic regression, 2,000 rows, 10 unknowns", 10),
    (normal_effects, "2,000 normal effects in 50,000 rows", 50),
    (beta_rates, "2,000 beta rates in 50,000 rows", 50),
):
    both = partial(sides, declare)
    both.__name__ = f"posterior_{declare.__name__}"
    benchmark(f"`from_pymc` + `posterior`, {work}", "`pm.sample`", target, means_agree, repeats=2)(
        both
    )
