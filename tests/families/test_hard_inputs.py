"""Inputs that break other tools, each with its right value."""

import subprocess
import sys
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest
from scipy import optimize, stats

import bayes_est as be
from bayes_est import Prior

NOISE = np.random.default_rng(0).standard_normal(200)
SCALED = {
    "three near 1e4": np.array([10001.0, 10002, 10003]),
    "salaries": 52_000 + 15_000 * NOISE,
    "3e-9": 3e-9 + 1e-10 * NOISE,
    "5e9": 5e9 + 1e8 * NOISE,
    "1e7 ± 0.1": 1e7 + 0.1 * NOISE,
    "1e12 ± 1": 1e12 + NOISE,
    **{f"scale 1e{k}": 10.0**k * (2 + NOISE) for k in range(-9, 13, 3)},
}


def exact_moments(values):
    rationals = [Fraction(float(value)) for value in values]
    mean = sum(rationals) / len(rationals)
    return mean, sum((value - mean) ** 2 for value in rationals)


def assert_within(estimate, name, expected):
    allowed = 1e-6 * estimate.se[name] + 2 * np.spacing(np.abs(expected))
    assert np.all(abs(estimate[name] - expected) <= allowed)


@pytest.mark.parametrize("name", SCALED)
def test_normal_modes_at_any_scale(name):
    y = SCALED[name]
    mean, scatter = map(float, exact_moments(y))
    fit, n = be.Normal().fit(y), len(y)
    for estimate, divisor in ((fit.mle(), n), (fit.map(), n + 2)):
        assert_within(estimate, "mu", mean)
        assert_within(estimate, "sigma", (scatter / divisor) ** 0.5)
    assert fit.mle().se["mu"] == pytest.approx(scatter**0.5 / n, rel=1e-4)
    assert fit.mle().se["sigma"] == pytest.approx((scatter / 2) ** 0.5 / n, rel=1e-4)


@pytest.mark.parametrize("power", range(-9, 13, 3))
def test_rates_and_covariances_at_any_scale(power):
    scale = 10.0**power
    times = scale * np.exp(NOISE)
    assert_within(be.Exponential().fit(times).mle(), "lam", 1 / times.mean())
    assert_within(be.Poisson().fit([3, 5, 9], exposure=scale).map(), "mu", 16.5 / (3 * scale))
    table = np.c_[NOISE * scale, 5 + NOISE + NOISE[::-1], 1e3 + np.roll(NOISE, 7) / scale**0.25]
    mle = be.MvNormal().fit(table).mle()
    assert_within(mle, "mu", table.mean(axis=0))
    assert_within(mle, "cov", np.cov(table.T, ddof=0))


@pytest.mark.parametrize("name", ["1e7 ± 0.1", "3e-9", "salaries", "three near 1e4"])
def test_nuts_converges_whatever_the_units(name):
    check = be.Normal().fit(SCALED[name]).crosscheck(seed=1)
    assert check.verdict == "agree", check.reason


def test_scatter_survives_a_large_offset():
    prior = Prior("NormalInverseGamma", mu=2 + 1e9, kappa=1, alpha=1, beta=1)
    fit = be.Normal(prior=prior).fit(np.array([1, 2, 3]) + 1e9)
    law = fit.exact().blocks[0].posterior
    assert (law.kappa, law.alpha, law.beta) == (4, 2.5, 2)
    assert_within(fit.map(), "variance", 0.5)


def test_values_outside_the_support_name_their_row():
    with pytest.raises(be.DataError, match=r"row 1 .* 15; expected at most its 10 trials"):
        be.Binomial().fit([3, 15], trials=10)
    with pytest.raises(be.DataError, match=r"row 0 .* 1.9; expected a whole number"):
        be.Poisson().fit([1.9, 2.9])
    with pytest.raises(be.DataError, match=r"row 2 .* inf"):
        be.Normal().fit([1, np.nan, np.inf])


def test_missing_values_are_left_out_and_counted():
    fit = be.Normal().fit([1, np.nan, 2, None, 6])
    assert (fit.n, fit.n_missing) == (3, 2)
    assert_within(fit.mle(), "sigma", np.std([1, 2, 6]))


@pytest.mark.parametrize("estimator", [be.Normal(), be.MvNormal(), be.Categorical()], ids=str)
def test_an_empty_batch_changes_nothing(estimator):
    data = [[1, 2], [2, 5], [4, 4], [0, 1]] if estimator == be.MvNormal() else [1, 2, 2, 5]
    fit = estimator.fit(data)
    for same in (fit.update([]), estimator.fit([]).update(data)):
        for name, marginal in fit.exact().items():
            np.testing.assert_array_equal(same.exact()[name].mean(), marginal.mean())


def test_map_is_the_higher_of_two_modes():
    fit = be.Normal(mu=Prior("StudentT", nu=3, mu=0, sigma=0.05), sigma=1).fit([4.6])

    def slope(mu):
        return (4.6 - mu) - 4 * mu / (3 * 0.05**2 + mu**2)

    assert_within(fit.map(), "mu", optimize.brentq(slope, 0, 0.05, xtol=1e-15))
    (other,) = fit.map().other_modes
    assert other["mu"] == pytest.approx(optimize.brentq(slope, 3, 4))
    assert other.log_ratio < 0


def test_map_has_no_jacobian():
    fit = be.Binomial(p=Prior("Beta", alpha=2, beta=2)).fit(3, trials=4)
    assert_within(fit.map(), "p", 2 / 3)


def test_map_is_the_joint_mode():
    prior = Prior("NormalInverseGamma", mu=0, kappa=1, alpha=2, beta=5)
    fit = be.Normal(prior=prior).fit([-2, 2])
    assert (fit.exact().blocks[0].posterior.alpha, fit.exact().blocks[0].posterior.beta) == (3, 9)
    assert_within(fit.map(), "variance", 2)
    assert fit.exact().mode["variance"] == 2


def test_wishart_keeps_a_fractional_nu():
    tau = Prior("Wishart", nu=4.5, V=np.eye(2))
    fit = be.MvNormal(mu=[0, 0], tau=tau).fit([[1, 0], [0, 1]])
    assert_within(fit.map(), "tau", (6.5 - 3) * np.eye(2) / 2)


def test_normal_wishart_scale_shrinks():
    prior = Prior("NormalWishart", mu=[0], kappa=1, nu=1, V=[[1]])
    fit = be.MvNormal(prior=prior).fit([[-2], [2]])
    assert fit.exact()["tau"].mean().item() / 3 == pytest.approx(1 / 9)
    assert_within(fit.map(), "tau", 2 / 9)


def test_leave_one_out_of_a_million_rows():
    y = np.random.default_rng(1).normal(size=1_000_000)
    post = be.Normal().fit(y).exact()
    with pytest.raises(be.RowsNeeded):
        post.loo()
    with pytest.raises(be.DataError, match="not the data"):
        post.loo(y + 1e-3)
    loo = post.loo(y)
    assert loo.shape == y.shape
    assert loo[-1] == pytest.approx(be.Normal().fit(y[:-1]).exact().predictive().logpdf(y[-1]))


def test_leave_one_out_of_an_outlier():
    loo = be.Normal().fit([1, 2, 3, 1e12]).exact().loo()
    assert loo[3] == pytest.approx(stats.t(2, 2, (4 / 3) ** 0.5).logpdf(1e12), rel=1e-12)


@pytest.mark.parametrize(
    "name",
    ["PiDigits", "Lottery", "Lew", "Mavro", "Michelso", "NumAcc1", "NumAcc2", "NumAcc3", "NumAcc4"],
)
def test_nist_univariate(name, certified, reference_data):
    entry = certified["univariate"][name]
    y = np.loadtxt(reference_data / "nist" / entry["file"], skiprows=1)
    post, n = be.Normal().fit(y).exact(), len(y)
    found = post["mu"].median(), (2 * post.blocks[0].posterior.beta / (n - 1)) ** 0.5
    mean, scatter = exact_moments(y)
    best = float(mean), float(scatter / (n - 1)) ** 0.5
    for value, limit, key in zip(found, best, ("mean", "sd_ddof1"), strict=True):
        truth = float(Decimal(entry[key]))
        assert abs(value - limit) <= 4 * np.spacing(abs(limit))
        assert abs(value - truth) <= abs(limit - truth) + 4 * np.spacing(abs(truth))


def test_nist_mcmc01(certified, reference_data):
    entry = certified["mcmc"]["mcmc01"]
    y = np.loadtxt(reference_data / "nist" / entry["file"], skiprows=1)
    post = be.Normal().fit(y).exact()
    # Reading the decimals as floats moves each value by up to half a spacing.
    allowed = np.spacing(y.max())
    for name in ("mu", "sigma"):
        found = [post[name].mean(), post[name].std(), *post[name].ppf([0.025, 0.5, 0.975])]
        truth = [float(entry[name][key]) for key in ("mean", "sd", "q025", "q50", "q975")]
        np.testing.assert_allclose(found, truth, rtol=0, atol=allowed)


def test_closed_forms_import_nothing_heavy():
    code = """
import sys, bayes_est as be
assert "numpy" not in sys.modules
post = be.Normal().fit([1, 2, 4, 5]).exact()
post["mu"].interval(0.95), post.loo(), post.draws(seed=1)
assert not {"pymc", "pytensor", "arviz", "sklearn", "matplotlib"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(
    "fit",
    [
        lambda: be.Poisson().fit([3 * 10**9, 3 * 10**9 + 5]),
        lambda: be.Binomial().fit([3 * 10**11], trials=10**12),
        lambda: be.Multinomial().fit([[3 * 10**9, 10**10, 10**9]]),
        lambda: be.Categorical(p=Prior("Dirichlet", a=0.1), categories=list("abcd")).fit(
            list("aab")
        ),
    ],
)
def test_huge_counts_and_tiny_shares_pass_the_cross_check(fit):
    check = fit().crosscheck(seed=1)
    assert check.verdict == "agree", check.reason
    assert np.isfinite(check.table.observed[check.table.check == "density"].item())


@pytest.mark.parametrize("estimator", [be.Geometric(), be.NegativeBinomial(n=4)], ids=str)
def test_huge_counts_reach_the_model_whole(estimator):
    fit = estimator.fit([3 * 10**9, 10**10])
    assert fit.model.rvs_to_values[fit.model["y"]].data.tolist() == [3 * 10**9, 10**10]
    predictive = fit.exact().predictive()
    assert predictive.cdf(predictive.ppf(0.9)) == pytest.approx(0.9)
