"""Whole models on which compiled or unrewritten code could part from PyMC's density."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import integrate, special, stats

import bayes_est as be
from bayes_est.compiler import scalars

X = np.array([0.4, 1.0, 2.5])
Y = np.array([0.9, 0.2, 1.4])


def one_unknown(mean, centre=0.0, spread=1.0):
    with pm.Model() as model:
        pm.Normal("y", mean(pm.Normal("a", centre, spread)), 1, observed=Y)
    return be.from_pymc(model)


def moments(mean, centre=0.0, spread=1.0):
    a = centre + spread * np.linspace(-9, 9, 360_001)
    weight = stats.norm.pdf(a, centre, spread) * stats.norm.pdf(Y, mean(a[:, None])).prod(axis=1)
    total, first, second = (integrate.trapezoid(weight * a**k, a) for k in range(3))
    return first / total, np.sqrt(second / total - (first / total) ** 2)


def assert_drawn_from(run, mean, sd):
    assert abs(run.values["a"].mean() - mean) < 4 * sd / np.sqrt(run.convergence.effective)


MEANS = {
    "clip": (lambda a: pt.clip(-X, 0, a) + a / 2, lambda a: 0 * X + a / 2),
    "clip of both signs": (
        lambda a: pt.clip(X - 2, 0, a),
        lambda a: np.where(X < 2, 0, np.minimum(X - 2, a)),
    ),
    "or": (lambda a: (a > 1.5) + (a > 2), lambda a: 1.0 * (a > 1.5)),
}


@pytest.mark.parametrize("name", MEANS)
def test_the_posterior_is_that_of_pytensors_density(name):
    symbolic, numeric = MEANS[name]
    fit = one_unknown(symbolic, 0.5)
    assert_drawn_from(fit.problem.run_long_enough(0), *moments(numeric, 0.5))
    assert fit.problem.target.density.program.sampling_objective.unrolled


@pytest.fixture
def faulty(monkeypatch):
    """Its tanh is miscompiled only where the posterior lies, far from the prior's centre."""

    def wrong(t, a):
        return t("select", t("lt", a, t.constant(0.3)), t("tanh", a), a)

    monkeypatch.setitem(scalars._FORMS, "Tanh", wrong)
    fit = one_unknown(lambda a: pt.tanh(a / 100), spread=80)
    assert fit.problem.target.density.program.sampling_objective.unrolled
    return fit, moments(lambda a: np.tanh(a / 100), spread=80)


def test_a_crosscheck_catches_a_density_that_both_of_its_sides_share(faulty):
    fit, (mean, sd) = faulty
    wrong = fit.map()["a"]
    check = fit.crosscheck(seed=0)
    assert check.verdict == "agree"
    assert_drawn_from(check.run, mean, sd)
    assert fit.quadrature()["a"].mean() == pytest.approx(mean, abs=1e-4 * sd)
    assert abs(fit.map()["a"] - wrong) > 1


def test_so_does_a_crosscheck_of_supplied_draws(faulty):
    import arviz as az

    fit, (mean, sd) = faulty
    draws = fit.quadrature()["a"].rvs((4, 2000), random_state=0)
    assert fit.crosscheck(az.from_dict({"posterior": {"a": draws}})).verdict == "disagree"
    assert fit.quadrature()["a"].mean() == pytest.approx(mean, abs=1e-4 * sd)


def outlying(likelihood):
    """The last row is far on the wrong side, and the prior holds b near 3."""
    x, y = np.array([-1.0, 0.5, 1.0, 25.0]), np.array([0, 1, 1, 0])
    with pm.Model() as model:
        likelihood(pm.Normal("b", 3, 0.05) * x, y)
    return be.from_pymc(model)


TAILS = {
    "logit": (
        lambda eta, y: pm.Bernoulli("y", logit_p=eta, observed=y),
        lambda eta: special.log_expit(-eta),
    ),
    "binomial": (
        lambda eta, y: pm.Binomial("y", 2, pm.math.sigmoid(eta), observed=y),
        lambda eta: 2 * special.log_expit(-eta),
    ),
    "softmax": (
        lambda eta, y: pm.Categorical("y", logit_p=pt.stack([0 * eta, 20 * eta], -1), observed=y),
        lambda eta: special.log_expit(-20 * eta),
    ),
}


@pytest.mark.parametrize("name", TAILS)
def test_pointwise_densities_keep_their_digits_in_the_tails(name):
    likelihood, expected = TAILS[name]
    tree = outlying(likelihood).sample(draws=500, seed=0, pointwise=True)
    last = tree["log_likelihood"]["y"].values[..., -1]
    np.testing.assert_allclose(last, expected(25 * tree["posterior"]["b"].values), rtol=1e-10)


def test_so_does_the_density_that_checks_rest_on():
    fit = outlying(TAILS["logit"][0])
    _, likelihood = fit.problem.target.density.program.terms_by_pytensor({"b": np.array(3.0)})
    assert likelihood == pytest.approx(special.log_expit(3 * np.array([1, 0.5, 1, -25])).sum())
