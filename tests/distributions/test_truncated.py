"""Truncated distributions against SciPy's own, and against sums over their range."""

import numpy as np
import pymc as pm
import pytest
from scipy import stats

import bayes_est as be
from bayes_est.distributions.truncated import drawn_between, truncated_normal


@pytest.mark.parametrize("ends", [(-1, 2), (0.5, np.inf), (-np.inf, -3), (45, np.inf), (-60, -59)])
def test_the_truncated_normal_is_scipys(ends):
    ours, theirs = truncated_normal(*ends, 3, 2), stats.truncnorm(*ends, 3, 2)
    x = theirs.ppf(levels := np.array([1e-6, 0.2, 0.5, 0.99, 1 - 1e-6]))
    np.testing.assert_allclose(ours.ppf(levels), x, rtol=1e-9)
    for method in ("cdf", "sf", "logpdf"):
        np.testing.assert_allclose(getattr(ours, method)(x), getattr(theirs, method)(x), rtol=1e-6)
    np.testing.assert_allclose(ours.stats("mv"), theirs.stats("mv"), rtol=1e-5)


@pytest.mark.parametrize(("lower", "upper"), [(1, np.inf), (20, np.inf), (0, 0), (9, 11)])
def test_counts_between_bounds(lower, upper):
    columns = [np.full(20_000, 3.0), np.array(lower), np.array(upper)]
    drawn = drawn_between(stats.poisson, columns, np.random.default_rng(1))
    k = np.arange(lower, min(upper, 80) + 1)
    chances = stats.poisson(3).pmf(k) / stats.poisson(3).pmf(k).sum()
    errors = np.sqrt(chances * (1 - chances) / len(drawn))
    assert np.all(abs((drawn[:, None] == k).mean(axis=0) - chances) <= 4.5 * errors + 1e-4)


def test_the_predictive_of_a_truncated_variable():
    lower = np.array([0.5, 4.0, 30.0])  # PyMC's own rejection would never reach the last
    with pm.Model() as model:
        gamma = pm.Gamma.dist(2, pm.HalfNormal("rate") * np.ones(3))
        pm.Truncated("y", gamma, lower=lower, upper=lower + 99, observed=lower + 1)
    found = be.from_pymc(model).problem.outcomes.plug_in({"rate": np.array(1.5)})
    right = stats.gamma(2, scale=1 / 1.5)
    expected = 1 - right.sf(lower + 0.6) / right.sf(lower)
    np.testing.assert_allclose(found.cdf(lower + 0.6), expected, atol=4 * 0.5 / 4000**0.5)
