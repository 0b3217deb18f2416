"""The posterior of a new row's mean, against formulas and other libraries."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
import statsmodels.formula.api as smf
from scipy import stats

import bayes_est as be

PENGUINS = pd.read_csv("models/data/penguins.csv").dropna()
X, Y = np.array([0.5, 1.0, 2.0, 2.5, 4.0, 5.0]), np.array([1, 0, 3, 2, 7, 6])


def test_a_regression_has_the_confidence_band_of_least_squares():
    columns, new = ["flipper_length_mm", "sex"], PENGUINS.iloc[[0, 100, 200]]
    post = be.LinearRegression().fit(PENGUINS[columns], PENGUINS.body_mass_g).exact()
    theirs = smf.ols("body_mass_g ~ flipper_length_mm + sex", PENGUINS).fit().get_prediction(new)
    np.testing.assert_allclose(post.expected(new[columns]).interval(0.95), theirs.conf_int().T)


def test_a_recognised_regression_has_it_too():
    with pm.Model() as model:
        mean = pm.Flat("a") + pm.Flat("b") * pm.Data("x", X)
        pm.Normal("y", mean, 2.0, observed=Y.astype(float))
    found = be.from_pymc(model).exact().expected(x=[0.0, 9.0])
    design, new = np.c_[np.ones(6), X], np.array([[1, 0], [1, 9.0]])
    np.testing.assert_allclose(found.mean(), new @ np.linalg.lstsq(design, Y)[0])
    variances = 4 * np.diag(new @ np.linalg.inv(design.T @ design) @ new.T)
    np.testing.assert_allclose(found.var(), variances)


def test_a_multiple_of_an_unknown_keeps_its_closed_form():
    post = be.Binomial().fit([3, 9], trials=20, by=["a", "b"]).exact()
    right = 50 * np.array(stats.beta([4, 10], [18, 12]).interval(0.9))
    np.testing.assert_allclose(post.expected(trials=50).interval(0.9), right)
    assert post.expected(trials=50, group="b").mean() == pytest.approx(50 * 10 / 22, rel=3e-3)


@pytest.mark.parametrize(
    ("estimator", "data"),
    [
        (be.Exponential(), [1.0, 2.5, 0.3, 4.0, 2.0, 1.1, 0.8, 3.0]),
        (be.Gamma(), PENGUINS.body_mass_g),
        (be.MvNormal(), PENGUINS[["bill_length_mm", "bill_depth_mm"]]),
        (be.Hurdle(be.Exponential()), [0, 0, 1.0, 2.5, 0.3, 4.0, 2.0, 1.1, 0.8, 3.0]),
        (be.Normal(mu=2, sigma=1), [1.0, 2.0]),
    ],
)
def test_its_mean_is_that_of_the_predictive(estimator, data):
    post = estimator.fit(data).posterior(seed=1)
    found = post.expected()
    error = found.std() / 4000**0.5
    assert np.all(abs(found.mean() - post.predictive().mean()) <= 4 * error)
    assert np.all(found.std() < post.predictive().std())


def test_a_category_has_the_probability_of_each():
    post = be.Categorical().fit(list("aabbbc")).exact()
    np.testing.assert_allclose(post.expected().mean(), post.predictive().p)


LIKELIHOODS = {
    "Poisson": (lambda mu, **k: pm.Poisson("y", mu, **k), lambda mu: mu),
    "Weibull": (lambda mu, **k: pm.Weibull("y", 2, mu, **k), lambda mu: mu * np.pi**0.5 / 2),
    "inflated": (lambda mu, **k: pm.ZeroInflatedPoisson("y", 0.7, mu, **k), lambda mu: 0.7 * mu),
    "hurdle": (
        lambda mu, **k: pm.HurdlePoisson("y", 0.7, mu, **k),
        lambda mu: 0.7 * mu / (1 - np.exp(-mu)),
    ),
    "truncated": (
        lambda mu, **k: pm.TruncatedNormal("y", mu, 2, lower=0.5, **k),
        lambda mu: stats.truncnorm((0.5 - mu) / 2, np.inf, mu, 2).mean(),
    ),
}


@pytest.mark.parametrize("name", LIKELIHOODS)
def test_a_model_of_ones_own(name):
    likelihood, mean = LIKELIHOODS[name]
    with pm.Model() as model:
        x = pm.Data("x", X)
        likelihood(pm.math.exp(pm.Normal("b") * x), observed=Y + 1, shape=x.shape)
    b, new = np.array([-0.4, 0.1, 0.5]), np.array([0.2, 3.0])
    found = be.from_pymc(model).problem.outcomes.means({"b": b}, x=new)
    np.testing.assert_allclose(found, mean(np.exp(np.outer(b, new))))


def test_a_likelihood_without_a_mean_is_refused():
    with pm.Model() as model:
        pm.Cauchy("y", pm.Normal("a"), 1, observed=X)
    with pytest.raises(be.ModelError, match="y is Cauchy, for which no mean"):
        be.from_pymc(model).posterior().expected()
