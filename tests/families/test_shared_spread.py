"""Groups with one spread, against the same model written as a single regression."""

import numpy as np
import pytest
from scipy import stats

import bayes_est as be
from bayes_est import Prior

RNG = np.random.default_rng(0)
BY = np.repeat(["a", "b", "c"], [5, 9, 6])
X = RNG.normal(size=20)
Y = RNG.normal(size=20) + 2 * (BY == "b") + X
INDICATORS = 1.0 * (BY[:, None] == ["a", "b", "c"])
JOINT = Prior("NormalInverseGamma", mu=1, kappa=0.5, alpha=3, beta=2)


@pytest.mark.parametrize("prior", [None, JOINT])
@pytest.mark.parametrize("slopes", [False, True])
def test_it_is_one_regression_on_indicators(prior, slopes):
    if slopes:
        fit = be.LinearRegression(prior=prior).fit(X, Y, by=BY, shared="sigma")
        design = (INDICATORS[:, :, None] * np.c_[np.ones(20), X][:, None]).reshape(20, 6)
    else:
        fit, design = be.Normal(prior=prior).fit(Y, by=BY, shared="sigma"), INDICATORS
    post = fit.exact()
    single = be.LinearRegression(prior=prior, intercept=False).fit(design, Y).exact()
    ends = np.reshape(post["beta" if slopes else "mu"].interval(0.9), (2, -1))
    np.testing.assert_allclose(ends, single["beta"].interval(0.9))
    np.testing.assert_allclose(post["sigma"].interval(0.9), single["sigma"].interval(0.9))
    np.testing.assert_allclose(post.loo(), single.loo())
    new = post.predictive(X if slopes else None, group=BY)
    np.testing.assert_allclose(new.std(), single.predictive(design).std())
    if prior:
        assert post.log_evidence == pytest.approx(single.log_evidence)
    check = fit.crosscheck(seed=1)
    assert (check.verdict, check.reference) == ("agree", "exact"), check.reason
    assert {"density", "MLE", "MAP"} <= set(check.table.check)


def test_a_contrast_is_the_pooled_t_test():
    post = be.Normal().fit(Y[:14], by=BY[:14], shared="sigma").exact()
    test = stats.ttest_ind(Y[5:14], Y[:5], alternative="less")
    assert post.contrast("mu", "b", "a").prob_greater == pytest.approx(test.pvalue, abs=0.01)


def test_a_group_of_one_row_borrows_the_spread():
    post = be.Normal().fit([1, 2, 4, 9], by=list("aaab"), shared="sigma").exact()
    assert post["mu"].interval(0.9)[1][1] == pytest.approx(stats.t(2, 9, (7 / 3) ** 0.5).ppf(0.95))
