"""Sums over rows, compiled as loops, against PyMC's own log density and its gradient."""

import os

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest

from bayes_est.compiler.unroll import evaluate
from bayes_est.engine.constrained import SpreadsAndCorrelations
from bayes_est.engine.program import Program

RNG = np.random.default_rng(0)
N = 20_003  # far too many to unroll, and no whole number of vectors
X, GROUP, Y = RNG.normal(size=(N, 3)), RNG.integers(40, size=N), RNG.normal(size=N)
COUNTS = RNG.poisson(3, N)
LEVELS = 16_000  # also too many
LEVEL, CLASS = RNG.integers(LEVELS, size=N), RNG.integers(4, size=N)


def linear():
    return pm.Normal("a") + X @ pm.Normal("b", shape=3)


def two_variables():
    s = pm.HalfNormal("s")
    pm.Laplace("y", linear(), s, observed=Y)
    pm.Gamma("z", s, pm.Exponential("rate", 1), observed=abs(Y[:20]))
    pm.Normal("few", s, observed=Y[:3])


def correlated(effects):
    chol, _, _ = pm.LKJCholeskyCov("c", n=2, eta=2, sd_dist=pm.Exponential.dist(1))
    model = pm.modelcontext(None)
    model.rvs_to_transforms[model["c"]] = SpreadsAndCorrelations(3)  # the engine's coordinates
    each = effects(chol)
    pm.Bernoulli("y", logit_p=each[LEVEL, 0] + each[LEVEL, 1] * X[:, 0], observed=Y > 0)


def ordinal():
    cuts = pm.Normal("cuts", [-1, 0, 1], transform=pm.distributions.transforms.ordered)
    pm.OrderedLogistic("y", eta=2 * linear(), cutpoints=cuts, observed=CLASS, compute_p=False)


MODELS = {
    "logistic": lambda: pm.Bernoulli("y", logit_p=linear(), observed=Y > 0),
    "student": lambda: pm.StudentT(
        "y", pm.Gamma("nu", 2, 1), mu=linear(), sigma=pm.HalfNormal("s"), observed=Y
    ),
    "multilevel": lambda: pm.NegativeBinomial(
        "y",
        mu=pt.exp((pm.HalfNormal("tau") * pm.Normal("z", shape=40))[GROUP] + linear()),
        alpha=pm.HalfNormal("alpha"),
        observed=COUNTS,
    ),
    "varying slopes": lambda: pm.Normal(
        "y", (pm.Normal("b", shape=(40, 3))[pm.Data("g", GROUP)] * X).sum(axis=1), observed=Y
    ),
    "mixture": lambda: pm.NormalMixture(
        "y", [0.3, 0.7], pm.Normal("mu", shape=2), pm.HalfNormal("s"), observed=Y
    ),
    "zero-inflated": lambda: pm.ZeroInflatedPoisson(
        "y", pm.Beta("psi", 2, 2), pt.exp(linear()), observed=COUNTS
    ),
    "censored": lambda: pm.Censored(
        "y",
        pm.Weibull.dist(pm.HalfNormal("k"), pt.exp(linear())),
        lower=None,
        upper=1,
        observed=np.minimum(abs(Y), 1),
    ),
    "a table": lambda: pm.Cauchy("y", pm.Normal("m", shape=3), pm.HalfNormal("s"), observed=X),
    "vectors": lambda: pm.MvStudentT(
        "y", 4, mu=pm.Normal("m", shape=3), scale=pm.HalfNormal("s") * np.eye(3), observed=X
    ),
    "two variables": two_variables,
    "ordinal": ordinal,
    "softmax": lambda: pm.Categorical(
        "y", logit_p=X @ pm.Normal("b", shape=(3, 4)), observed=CLASS
    ),
    "beta": lambda: pm.Beta(
        "y", mu=pt.sigmoid(linear()), nu=pm.HalfNormal("nu"), observed=1 / (1 + np.exp(Y))
    ),
    "many levels": lambda: pm.Poisson(
        "y",
        pt.exp((pm.Normal("a") + pm.HalfNormal("tau") * pm.Normal("z", shape=LEVELS))[LEVEL]),
        observed=COUNTS,
    ),
    "correlated effects": lambda: correlated(lambda L: pm.Normal("z", shape=(LEVELS, 2)) @ L.T),
    "the same, transposed": lambda: correlated(lambda L: (L @ pm.Normal("z", shape=(2, LEVELS))).T),
    "forty named terms": lambda: pm.Bernoulli(
        "y", logit_p=sum(pm.Normal(f"b{i}") * np.roll(Y, i) for i in range(40)), observed=Y > 0
    ),
    "effects that sum to zero": lambda: pm.Normal(
        "y", pm.ZeroSumNormal("z", pm.HalfNormal("tau"), shape=2000)[LEVEL % 2000], observed=Y
    ),
    "probit": lambda: pm.Bernoulli("y", pm.math.invprobit(linear() / 9), observed=Y > 0),
    "hurdle": lambda: pm.HurdlePoisson("y", 0.9, pt.exp(linear() / 3), observed=COUNTS),
    "a potential": lambda: pm.Potential("y", -pt.sum(abs(Y - linear()) ** 1.5)),
}


@pytest.mark.parametrize("name", MODELS)
def test_a_loop_equals_pymc(name):
    with pm.Model() as model:
        MODELS[name]()
    program = Program(model)
    kernel = program.sampling_objective
    assert kernel.unrolled is not None
    x = np.random.default_rng(1).normal(0, 0.4, (1, program.coordinates.size))
    parts = program.coordinates.unpack(x[0])
    point = {model.rvs_to_values[rv]: parts[rv.name] for rv in model.free_RVs}
    logp, slope = evaluate([model.logp(), model.dlogp()], point)
    np.testing.assert_allclose(kernel(x, np.empty((1, 0)))[0], [logp, *slope], rtol=1e-9)


@pytest.mark.parametrize("threads", [2, 7])
def test_threads_change_no_digit(threads, monkeypatch):
    with pm.Model() as model:
        MODELS["logistic"]()
    kernel, x = Program(model).to_terms, RNG.normal(size=(500, 1, 4))
    singly = [kernel(point, np.empty((1, 0))) for point in x]
    monkeypatch.setattr(os, "cpu_count", lambda: threads)
    assert np.array_equal(kernel(x, np.empty((1, 0))), singly)


def test_one_impossible_row_makes_the_sum_impossible():
    with pm.Model() as model:
        pm.Normal("y", 0, 1 + pm.Normal("b") * np.r_[np.zeros(N - 1), 1], observed=Y)
    kernel = Program(model).to_terms
    assert kernel.unrolled is not None
    terms = kernel(np.array([[[-0.5]], [[-1.5]]]), np.empty((1, 0)))[:, 0, 1]
    assert np.isfinite(terms[0])
    assert terms[1] == -np.inf


def test_a_logit_keeps_its_digits_in_both_tails():
    with pm.Model() as model:
        pm.Bernoulli("y", logit_p=pm.Flat("b") * Y, observed=X[:, 0] > 0)
    found = Program(model).to_terms(np.array([[50.0]]), np.empty((1, 0)))[0, 1]
    assert found == pytest.approx(-np.logaddexp(0, -50 * Y * np.sign(X[:, 0])).sum(), rel=1e-12)
