import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import integrate, special, stats

import bayes_est as be
from bayes_est import Prior

SLEEP = np.array([1.2, 2.4, 1.3, 1.3, 0.0, 1.0, 1.8, 0.8, 4.6, 1.4])  # R's, paired differences


def jzs(y, width=0.5**0.5, potential=False):
    with pm.Model() as model:
        if potential:
            sigma = pm.HalfFlat("sigma")
            pm.Potential("scale_free", -pm.math.log(sigma))
        else:
            sigma = pm.math.exp(pm.Flat("log_sigma"))
        pm.Normal("y", pm.Cauchy("delta", 0, width) * sigma, sigma, observed=y)
    return be.from_pymc(model)


def by_noncentral_t(y, width):
    t, df = y.mean() / stats.sem(y), len(y) - 1
    density = lambda d: stats.nct.pdf(t, df, d * len(y) ** 0.5) * stats.cauchy.pdf(d, 0, width)  # noqa: E731
    return integrate.quad(density, -3, 8, points=[0])[0] / stats.t.pdf(t, df)


@pytest.mark.parametrize("potential", [False, True])
def test_the_default_t_test(potential):
    assert jzs(SLEEP, potential=potential).bayes_factor(delta=0).bf10 == pytest.approx(
        17.2589, 1e-5
    )


def test_other_widths_equal_refits():
    factor = jzs(SLEEP).bayes_factor(delta=0)
    for width in (0.25, 0.5, 2, 8):
        expected = by_noncentral_t(SLEEP, width * 0.5**0.5)
        assert np.exp(factor.by_width[width]) == pytest.approx(expected, rel=0.02)
    assert "17.3" in repr(factor) and len(factor.plot().axes) == 1


def test_a_bounded_prior_is_stretched_in_log_odds():
    factor = be.Binomial().fit([14], trials=20).bayes_factor(p=0.5)
    wide = lambda u: stats.binom.pmf(14, 20, special.expit(u)) * stats.logistic.pdf(u, 0, 2)  # noqa: E731
    expected = integrate.quad(wide, -20, 20)[0] / stats.binom.pmf(14, 20, 0.5)
    assert np.exp(factor.by_width[2]) == pytest.approx(expected, rel=0.01)


def test_widths_that_reweighting_cannot_reach_are_left_out():
    fit = be.Normal(mu=Prior("Normal", sigma=0.1), sigma=1).fit([3.0])
    curve = fit.bayes_factor(mu=0).by_width
    assert np.isnan(curve[8])
    for width, log in curve.dropna().items():
        expected = stats.norm.logpdf(3, 0, np.hypot(1, 0.1 * width)) - stats.norm.logpdf(3)
        assert log == pytest.approx(expected, abs=0.03)


@pytest.mark.parametrize(("k", "n"), [(0, 0), (9, 100), (5_010_000, 10**8)])
def test_a_rate_has_its_closed_form(k, n):
    factor = be.Binomial(p=stats.beta(2, 30)).fit([k], trials=n).bayes_factor(p=0.05)
    expected = stats.beta.logpdf(0.05, 2, 30) - stats.beta.logpdf(0.05, 2 + k, 30 + n - k)
    assert factor.log_bf10 == pytest.approx(expected, abs=1e-6)
    assert (factor.source, factor.log_bf10_se) == ("exact", 0)


def test_one_group_or_all_of_them():
    k = np.array([9, 3, 12])
    fit = be.Binomial().fit(k, trials=100, by=list("ABC"))
    each = -stats.beta.logpdf(0.05, 1 + k, 101 - k)
    assert fit.bayes_factor(p=0.05).log_bf10 == pytest.approx(each.sum())
    one = fit.bayes_factor({"p[C]": 0.05}, seed=1)
    assert one.log_bf10 == pytest.approx(each[2], abs=1e-5 + 4.5 * one.log_bf10_se)


def test_shares_are_tested_whole():
    fit = be.Multinomial().fit([[5, 9, 16]])
    expected = -np.log(special.comb(32, 2)) - stats.multinomial.logpmf([5, 9, 16], 30, [1 / 3] * 3)
    assert fit.bayes_factor(p=[1 / 3] * 3).log_bf10 == pytest.approx(expected)
    with pytest.raises(be.ModelError, match="tied together"):
        fit.bayes_factor({"p[0]": 0.3})


def test_under_a_joint_prior_the_others_keep_their_stated_factors():
    fit = be.Normal(prior=Prior("NormalInverseGamma", mu=1, kappa=0.5, alpha=3, beta=4)).fit(SLEEP)
    n, top = len(SLEEP), fit.exact().log_evidence
    at_zero = stats.multivariate_t(np.zeros(n), 4 / 3 * np.eye(n), 6).logpdf(SLEEP)
    assert fit.bayes_factor(mu=0).log_bf10 == pytest.approx(top - at_zero)
    at_two = stats.multivariate_normal(np.ones(n), 4 * (np.eye(n) + 2)).logpdf(SLEEP)
    assert fit.bayes_factor(sigma=2).log_bf10 == pytest.approx(top - at_two)


def test_a_coefficient(tmp_path):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(25, 2)), columns=["wt", "hp"])
    y = 1 + 0.6 * X.wt + rng.normal(size=25)
    estimator = be.LinearRegression(
        prior=Prior("NormalInverseGamma", mu=0, kappa=1, alpha=3, beta=4)
    )
    fit = estimator.fit(X, y)
    expected = fit.exact().log_evidence - estimator.fit(X[["hp"]], y).exact().log_evidence
    for each in (fit, be.load(fit.save(tmp_path / "a.nc"))):
        factor = each.bayes_factor({"beta[wt]": 0}, seed=1)
        assert factor.log_bf10 == pytest.approx(expected, abs=1e-5 + 4.5 * factor.log_bf10_se)
    assert fit.bayes_factor({"beta[wt]": 0}).source == "exact"


def test_shared_priors_may_be_improper_in_either_form():
    n, prior = len(SLEEP), stats.norm(0, 2)

    def relative(mu):  # the likelihood with sigma integrated out under 1/sigma
        return (((SLEEP - mu) ** 2).sum() / (SLEEP**2).sum()) ** (-n / 2)

    expected = integrate.quad(lambda mu: relative(mu) * prior.pdf(mu), -20, 20, points=[1.5])[0]
    for spread in ({}, {"sigma": Prior("ScaleFree")}, {"tau": Prior("ScaleFree")}):
        factor = be.Normal(mu=prior, **spread).fit(SLEEP).bayes_factor(mu=0)
        assert factor.bf10 == pytest.approx(expected, rel=1e-5)
    # Both closed forms, with a flat mean.
    squares, law = n * SLEEP.var(), stats.invgamma(3, scale=4)
    after = stats.invgamma(3 + (n - 1) / 2, scale=4 + squares / 2)
    factor = be.Normal(variance=law).fit(SLEEP).bayes_factor(sigma=2)
    assert factor.bf10 == pytest.approx(law.pdf(4) / after.pdf(4))


def test_a_shape_whose_null_has_statistics():
    times, censored = [5, 8, 12, 20, 7, 3, 20, 14], [0, 0, 0, 1, 0, 0, 1, 0]
    fit = be.Weibull(alpha=stats.lognorm(0.5)).fit(times, censored=censored)
    expected = stats.lognorm(0.5).pdf(1) / fit.quadrature()["alpha"].pdf(1)
    assert fit.bayes_factor(alpha=1).bf10 == pytest.approx(expected, rel=1e-4)


def test_a_truncated_prior_is_renormalised_or_refused():
    cut = be.Poisson(mu=Prior("Normal", mu=0.5, sigma=2)).fit([2, 1])
    whole = be.Poisson(mu=Prior("TruncatedNormal", mu=0.5, sigma=2, lower=0)).fit([2, 1])
    assert cut.bayes_factor(mu=1).bf10 == pytest.approx(whole.bayes_factor(mu=1).bf10, rel=1e-5)
    with pytest.raises(be.ModelError, match="Truncated"):
        be.Normal(sigma=Prior("Normal", mu=1, sigma=2)).fit(SLEEP).bayes_factor(sigma=1)


def test_a_pymc_model_with_one_unknown_and_changed_data():
    with pm.Model() as model:
        pm.Binomial("y", 10, pm.Beta("p", 1, 1), observed=pm.Data("k", [9]))
    fit = be.from_pymc(model)
    model.set_data("k", [5])
    assert fit.bayes_factor(p=0.5).bf10 == pytest.approx(1024 / 110)


def test_a_value_that_the_data_rule_out():
    fit = be.Pareto(alpha=stats.gamma(3), m=stats.uniform(0, 5)).fit([2.6, 3.4, 2.2])
    assert fit.bayes_factor(m=3).bf10 == np.inf


def test_what_cannot_be_tested_is_refused():
    fit = be.Normal().fit(SLEEP)
    with pytest.raises(be.ImproperPrior, match="prior of mu is improper"):
        fit.bayes_factor(mu=0)
    with pytest.raises(be.ImproperPrior):
        jzs(SLEEP).bayes_factor(log_sigma=0)
    with pytest.raises(be.ImproperPrior, match="Potential"), pm.Model() as model:
        x = pm.Normal("x")
        pm.Potential("tilt", 2 * x)
        pm.Normal("y", x, observed=[1.0])
        be.from_pymc(model).bayes_factor(x=0)
    with pytest.raises(KeyError, match="not among"):
        fit.bayes_factor(nu=0)
    for wrong in ({}, {"sigma": -1}, {"mu": [0, 1]}, {"mu": "zero"}, {"sigma": 1, "variance": 1}):
        with pytest.raises(be.ModelError):
            fit.bayes_factor(wrong)


def test_a_hyperparameter():
    population = Prior("Normal", mu=Prior("Normal", sigma=5), sigma=2)
    fit = be.Normal(mu=population, sigma=1).fit(SLEEP[:3], by=list("ABC"))
    free, fixed = (stats.multivariate_normal(np.zeros(3), 5 * np.eye(3) + c) for c in (25, 0))
    expected = free.logpdf(SLEEP[:3]) - fixed.logpdf(SLEEP[:3])
    for each in (fit, be.from_pymc(fit.model)):
        factor = each.bayes_factor(mu_mu=0, seed=1)
        assert factor.log_bf10 == pytest.approx(expected, abs=1e-5 + 4.5 * factor.log_bf10_se)
