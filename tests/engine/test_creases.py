"""Maxima that lie where the slope jumps in several unknowns at once, against exact programmes."""

import numpy as np
import pymc as pm
import pytest
from scipy import optimize

import bayes_est as be


def rows(count, columns):
    rng = np.random.default_rng(0)
    X = np.column_stack([np.ones(count), rng.normal(size=(count, columns - 1))])
    return X, X @ rng.normal(size=columns) + rng.standard_t(3, count)


def quantile_regression(X, y, q):
    with pm.Model() as model:
        mean = X @ pm.Normal("c", 0, 10, shape=X.shape[1])
        pm.AsymmetricLaplace("y", mu=mean, b=pm.HalfNormal("b"), q=q, observed=y)
    return be.from_pymc(model)


@pytest.mark.parametrize(("q", "shift"), [(0.5, 0), (0.9, 0), (0.25, 2000)])
def test_a_quantile_regression_is_the_linear_programmes(q, shift):
    X, y = rows(101, 5)
    X[:, 1:] += shift
    dual = optimize.linprog(-y, A_eq=X.T, b_eq=np.zeros(5), bounds=(q - 1, q))
    estimate = quantile_regression(X, y, q).mle()
    np.testing.assert_allclose(X @ estimate["c"], X @ -dual.eqlin.marginals, atol=1e-6)
    assert np.isnan(estimate.se["c"]).all()
    assert not (estimate.other_modes or estimate.on_boundary)


def test_a_normal_prior_leaves_the_mode_part_way_along_some_creases():
    X, y = rows(60, 8)
    with pm.Model() as model:
        pm.Laplace("y", X @ pm.Normal("c", 0, 0.2, shape=8), 1, observed=y)
    # Its dual is a smooth problem within a box.
    dual = optimize.minimize(
        lambda u: (0.02 * (u @ X) @ (u @ X) - u @ y, 0.04 * X @ (u @ X) - y),
        np.zeros(60),
        jac=True,
        bounds=[(-1, 1)] * 60,
        options={"ftol": 0, "gtol": 1e-12},
    )
    assert 0 < (abs(dual.x) < 1).sum() < 8
    np.testing.assert_allclose(be.from_pymc(model).map()["c"], 0.04 * dual.x @ X, atol=1e-5)


def test_collinear_predictors_are_named():
    X, y = rows(101, 4)
    X[:, 3] = X[:, 1] + 2
    with pytest.raises(be.NoOptimum, match=r"not determine c\[0\], c\[1\], c\[3\]:"):
        quantile_regression(X, y, 0.5).mle()


def test_the_median_of_an_even_group_is_not_determined():
    X = np.column_stack([np.ones(9), np.arange(9) >= 5])
    with pytest.raises(be.NoOptimum, match=r"not determine c\[1\]:"):
        quantile_regression(X, np.array([1.0, 2, 3, 5, 8, 4, 6, 9, 11]), 0.5).mle()


@pytest.mark.parametrize("seed", [5, 7])
def test_the_end_of_a_tie_is_not_given_as_the_median(seed):
    y = np.random.default_rng(seed).normal(size=10)
    with pm.Model() as model:
        pm.Laplace("y", pm.Normal("a", 0, 5), pm.HalfNormal("s", 3), observed=y)
    with pytest.raises(be.NoOptimum):
        be.from_pymc(model).mle()
    # The prior tilts the tie towards zero.
    nearest = np.clip(0, *np.sort(y)[4:6])
    assert be.from_pymc(model).map()["a"] == pytest.approx(nearest, abs=1e-5)


@pytest.mark.parametrize("y", [[0.5] * 2, [0.25] * 4])
def test_a_lasso_exactly_at_its_threshold_is_no_tie(y):
    with pm.Model() as model:
        pm.Normal("y", pm.Laplace("a", 0, 1), 1, observed=y)
    assert be.from_pymc(model).map()["a"] == pytest.approx(0, abs=1e-7)


@pytest.mark.parametrize("b", [0.01, 1.0])
def test_a_laplace_prior_on_a_difference_fuses_two_means_or_leaves_them_their_errors(b):
    with pm.Model() as model:
        first, second = pm.Flat("first"), pm.Flat("second")
        pm.Potential("fused", -abs(first - second) / b)
        pm.Normal("y", pm.math.stack([first, second]), 1, observed=[1.0, 6.0])
    estimate, pull = be.from_pymc(model).map(), min(1 / b, 2.5)
    assert (estimate["first"], estimate["second"]) == pytest.approx((1 + pull, 6 - pull), abs=1e-5)
    assert estimate.se["first"] == pytest.approx(1 if b == 1 else np.nan, nan_ok=True)


def test_a_coefficient_at_the_end_of_its_range():
    X, y = rows(61, 2)
    y = y - 3 * X[:, 1]
    with pm.Model() as model:
        mean = pm.Flat("a") + pm.Flat("c") * X[:, 1] ** 2 + pm.HalfFlat("b") * X[:, 1]
        pm.Laplace("y", mean, pm.HalfFlat("s"), observed=y)
    rest = np.column_stack([X[:, 0], X[:, 1] ** 2])
    dual = optimize.linprog(-y, A_eq=rest.T, b_eq=np.zeros(2), bounds=(-1, 1))
    estimate = be.from_pymc(model).map()
    assert (estimate["a"], estimate["c"]) == pytest.approx(-dual.eqlin.marginals, abs=1e-6)
    assert estimate["b"] == 0 and estimate.boundary["b"] and not estimate.boundary["a"]
