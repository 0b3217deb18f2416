"""Rows replaced by statistics, under priors and hierarchies that are not conjugate."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import special, stats

import bayes_est as be

RNG = np.random.default_rng(2)
N = 600
X, GROUP, DOSE = RNG.normal(size=(N, 2)), RNG.integers(4, size=N), RNG.choice([0.0, 1, 10], N)
W, Y, COUNTS = RNG.uniform(0.5, 2, N), RNG.normal(3, 2, N), RNG.poisson(3, N)


def effects():
    return pm.HalfCauchy("tau", 1) * pm.StudentT("z", 4, shape=4)


def spread(**options):
    return pm.HalfNormal("s", **options)


# For each: the model, its number of cells, and SciPy's log density of the rows.
MODELS = {
    "hierarchical means": (
        lambda: pm.Normal("y", effects()[GROUP], spread(), observed=Y),
        4,
        lambda tau, z, s: stats.norm(tau * z[GROUP], s).logpdf(Y),
    ),
    "regression": (
        lambda: pm.Normal("y", X @ pm.Laplace("b", 0, 1, shape=2) + 3, spread() * W, observed=Y),
        1,
        lambda b, s: stats.norm(X @ b + 3, s * W).logpdf(Y),
    ),
    "varying intercepts and spreads": (
        lambda: pm.Normal(
            "y", effects()[GROUP] + pm.Flat("b") * W, spread(shape=4)[GROUP], observed=Y
        ),
        4,
        lambda tau, z, b, s: stats.norm(tau * z[GROUP] + b * W, s[GROUP]).logpdf(Y),
    ),
    "logistic on few doses": (
        lambda: pm.Bernoulli("y", logit_p=effects()[GROUP] + pm.Flat("b") * DOSE, observed=Y > 3),
        12,
        lambda tau, z, b: special.log_expit(np.where(Y > 3, 1, -1) * (tau * z[GROUP] + b * DOSE)),
    ),
    "rates and exposures": (
        lambda: pm.Poisson("y", pt.exp(effects()[GROUP]) * W, observed=COUNTS),
        4,
        lambda tau, z: stats.poisson(np.exp(tau * z[GROUP]) * W).logpmf(COUNTS),
    ),
    "a clipped link": (
        lambda: pm.Normal("y", pt.clip(pm.Flat("b") * DOSE, -1, 1), 2, observed=Y),
        3,
        lambda b: stats.norm(np.clip(b * DOSE, -1, 1), 2).logpdf(Y),
    ),
    "gamma by its mean": (
        lambda: pm.Gamma("y", mu=pm.LogNormal("m"), sigma=spread(), observed=W),
        1,
        lambda m, s: stats.gamma((m / s) ** 2, scale=s**2 / m).logpdf(W),
    ),
    "log-normal regression": (
        lambda: pm.LogNormal("y", X @ pm.Cauchy("b", 0, 1, shape=2), spread(), observed=W),
        1,
        lambda b, s: stats.lognorm(s, scale=np.exp(X @ b)).logpdf(W),
    ),
}


def fit_of(declare):
    with pm.Model() as model:
        declare()
    return be.from_pymc(model)


@pytest.mark.parametrize("name", MODELS)
def test_statistics_give_the_density_of_the_rows(name):
    declare, cells, by_scipy = MODELS[name]
    fit = fit_of(declare)
    assert f"The 600 rows of y are replaced by {cells} set" in fit.route[-1]
    target, rng = fit.problem.target, np.random.default_rng(0)
    for _ in range(3):
        shapes = target.density.program.declared.shapes
        values = {key: rng.uniform(0.05, 2, shape) for key, shape in shapes.items()}
        assert target.terms(values, ())[1] == pytest.approx(by_scipy(**values).sum(), rel=1e-11)


@pytest.mark.parametrize(
    "declare",
    [
        lambda: pm.Normal("y", 3, 1 + pm.Normal("b") * DOSE, observed=Y),
        lambda: pm.Bernoulli("y", 0.5 - pm.Normal("b") * DOSE / 20, observed=np.ones(N)),
    ],
    ids=["a negative sigma", "a chance above one"],
)
def test_statistics_do_not_hide_an_impossible_value(declare):
    fit = fit_of(declare)
    assert "replaced" in fit.route[-1]
    assert fit.problem.target.terms({"b": np.array(-3.0)}, ())[1] == -np.inf


@pytest.mark.parametrize(
    "declare",
    [
        lambda: pm.Bernoulli("y", logit_p=pm.Normal("b") * W, observed=Y > 3),
        lambda: pm.Weibull("y", spread(), pm.HalfNormal("b"), observed=W),
        lambda: pm.StudentT("y", 4, mu=pm.Normal("b"), observed=Y),
    ],
)
def test_rows_without_statistics_are_kept(declare):
    assert fit_of(declare).route == []


def test_wrong_statistics_are_not_used(monkeypatch):
    right = be.Poisson.collapsed
    monkeypatch.setattr(be.Poisson, "collapsed", lambda *given: right(*given) * (1 + 1e-6))
    assert fit_of(MODELS["rates and exposures"][0]).route == []
