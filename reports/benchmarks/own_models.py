"""PyMC models of one's own, beside `pm.sample`. Every call gets a model that is built already,
and that nothing has compiled."""

from functools import partial

import numpy as np

import bayes_est as be
from reports.benchmarks import benchmark

PREDICTORS, GROUPS, GROUPED_ROWS, CALLS = 10, 2000, 50_000, 4


def built(declare):
    import pymc as pm

    with pm.Model() as model:
        declare(pm, np.random.default_rng(0))
    return model


def sides(declare, routes):
    """Each answers with draws of the unknown `a`, or with its mean and the error of that."""
    models = iter([built(declare) for _ in range(CALLS)])

    def of_draws(tree):
        return tree.posterior["a"].values

    def sample():
        return of_draws(be.from_pymc(next(models)).sample(seed=1))

    def posterior():
        marginal = be.from_pymc(next(models)).posterior(seed=1)["a"]
        return marginal.mean(), marginal.std() / 4000**0.5

    def peer():
        import pymc as pm

        return of_draws(pm.sample(chains=4, random_seed=1, progressbar=False, model=next(models)))

    first, *others = ({"sample": sample, "posterior": posterior}[route] for route in routes)
    return first, peer, *others


def means_agree(*answers):
    """Within four Monte Carlo standard errors of their difference."""
    import arviz as az

    (ours, first), (theirs, second) = (
        each if isinstance(each, tuple) else (each.mean(), az.mcse(each)) for each in answers
    )
    return abs(ours - theirs) < 4 * np.hypot(first, second)


def compare(name, what, declare, judged_on="repeat", **targets):
    both = partial(sides, declare, list(targets))
    both.__name__ = name
    (work, target), *others = ((f"`{route}`, {what}", each) for route, each in targets.items())
    options = {"repeats": CALLS - 1, "others": dict(others)}
    benchmark(work, "`pm.sample`", target, means_agree, judged_on, **options)(both)


def regression(rows, likelihood, pm, rng):
    X = rng.normal(size=(rows, PREDICTORS))
    truth = 0.5 + X @ rng.normal(0, 0.5, PREDICTORS)
    eta = pm.Cauchy("a", 0, 5) + X @ pm.StudentT("beta", nu=3, sigma=2, shape=PREDICTORS)
    if likelihood == "logistic":
        pm.Bernoulli("y", logit_p=eta, observed=rng.logistic(truth) > 0)
    elif likelihood == "Poisson":
        pm.Poisson("y", pm.math.exp(eta), observed=rng.poisson(np.exp(truth)))
    elif likelihood == "Student-t":
        nu, y = pm.Gamma("nu", 2, 0.1), truth + rng.standard_t(4, rows)
        pm.StudentT("y", nu, mu=eta, sigma=pm.HalfNormal("sigma", 5), observed=y)
    else:
        pm.Normal("y", eta, pm.HalfNormal("sigma", 5), observed=rng.normal(truth))


def normal_effects(pm, rng):
    group, x = rng.integers(GROUPS, size=GROUPED_ROWS), rng.normal(size=GROUPED_ROWS)
    y = rng.normal(1 + 0.5 * x + rng.normal(size=GROUPS)[group])
    effects = pm.Normal("effects", 0, pm.HalfNormal("a", 2), shape=GROUPS)
    mean = pm.Normal("level", 0, 5) + pm.Normal("slope", 0, 5) * x + effects[group]
    pm.Normal("y", mean, pm.HalfNormal("sigma", 2), observed=y)


def beta_rates(pm, rng):
    group = rng.integers(GROUPS, size=GROUPED_ROWS)
    y = rng.binomial(1, rng.beta(3, 7, GROUPS)[group])
    rates = pm.Beta("rates", pm.HalfNormal("a", 10), pm.HalfNormal("b", 10), shape=GROUPS)
    pm.Bernoulli("y", rates[group], observed=y)


for likelihood in ("logistic", "Poisson", "Student-t"):
    # The peer takes minutes on the larger, so compiling hardly counts and it runs once.
    for rows, judged_on in ((2000, "repeat"), (100_000, "first")):
        compare(
            f"{likelihood.lower().removesuffix('-t')}_{rows}",
            f"{likelihood} regression, {rows:,} rows × {PREDICTORS}",
            partial(regression, rows, likelihood),
            judged_on,
            sample=5,
            posterior=15,
        )
compare(
    "own_regression",
    f"non-conjugate normal regression, 200,000 rows × {PREDICTORS}",
    partial(regression, 200_000, "normal"),
    "first",
    sample=10,
)
compare("normal_effects", "2,000 normal effects in 50,000 rows", normal_effects, posterior=50)
compare("beta_rates", "2,000 beta rates in 50,000 rows", beta_rates, "first", posterior=50)
