import numpy as np
import pytest
from scipy import stats

from bayes_est.distributions.beta_binomial import beta_binomial


@pytest.mark.parametrize("n", [0, 7, 900, 20_000])
@pytest.mark.parametrize(("a", "b"), [(0.5, 0.5), (2, 3), (3, 4000), (30_000, 70_000)])
def test_against_the_sum_of_scipys_terms(n, a, b):
    ours, theirs = beta_binomial(n, a, b), stats.betabinom(n, a, b)
    cdf = np.cumsum(theirs.pmf(np.arange(n + 1)))
    levels = np.array([0.001, 0.3, 0.55, 0.975])
    k = np.searchsorted(cdf, levels)
    np.testing.assert_array_equal(ours.ppf(levels), k)
    np.testing.assert_allclose([ours.cdf(k), 1 - ours.sf(k)], [cdf[k]] * 2, atol=1e-8)
    np.testing.assert_allclose([ours.mean(), ours.var()], [theirs.mean(), theirs.var()])


def test_a_trillion_trials_are_normal():
    predictive = beta_binomial(10**12, 3e11, 7e11)
    normal = stats.norm(predictive.mean(), predictive.std())
    assert normal.cdf(predictive.interval(0.95)) == pytest.approx([0.025, 0.975], abs=1e-5)
