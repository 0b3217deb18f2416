"""Numbers at the ends of what floats hold, against mpmath, symmetry and brute force."""

import mpmath
import numpy as np
import pymc as pm
import pytest
from scipy import integrate, special, stats

import bayes_est as be
from bayes_est import Prior
from bayes_est.cli import main
from bayes_est.reporting.answers import Inquiry
from bayes_est.reporting.groups import groups

mpmath.mp.dps = 50


def vague(size, successes, trials=5):
    prior = Prior("Beta", alpha=size, beta=size)
    return be.Binomial(p=prior).fit(successes, trials=trials, by=["A", "B"]).exact()


@pytest.mark.parametrize("size", [0.01, 0.001])
@pytest.mark.parametrize("successes", [5, 0])
def test_equal_arms_with_their_mass_at_an_end_are_even(size, successes):
    post = vague(size, [successes] * 2)
    contrast = post.contrast("p", "B", "A")
    assert contrast.prob_greater == pytest.approx(0.5, abs=1e-7)
    np.testing.assert_allclose(post.prob_best("p"), 0.5, atol=1e-5)
    low, high = contrast.interval()
    assert low == pytest.approx(-high, rel=1e-5) and "0.5000" in repr(contrast)


def log_gamma_draws(rng, shape):
    return np.log(rng.gamma(shape + 1, size=400_000)) - rng.exponential(size=400_000) / shape


def test_unequal_arms_at_an_end_match_draws_of_their_log_odds():
    rng, post = np.random.default_rng(0), vague(0.01, [5, 500], [5, 500])
    a, b = (log_gamma_draws(rng, n + 0.01) - log_gamma_draws(rng, 0.01) for n in (5, 500))
    contrast, error = post.contrast("p", "B", "A"), 0.5 / len(a) ** 0.5
    assert abs(contrast.prob_greater - np.mean(b > a)) < 4 * error
    assert abs(post.prob_best("p")["B"] - np.mean(b > a)) < 4 * error
    gap = special.expit(-a) - special.expit(-b)
    for end, level in zip(contrast.interval(0.8), (0.1, 0.9), strict=True):
        assert abs(np.mean(gap < end) - level) < 4 * error
    loss = np.maximum(-gap, 0)
    assert abs(contrast.expected_loss - loss.mean()) < 4 * loss.std() / len(a) ** 0.5


def test_rates_whose_mass_underflows_are_compared():
    fit = be.Poisson(mu=Prior("Gamma", alpha=0.001, beta=1))
    post = fit.fit([0, 0], exposure=[1, 1e6], by=["A", "B"]).exact()
    share = (1e6 + 1) / (1e6 + 3)  # B > A is an event about a beta variable
    expected = special.betaincc(0.001, 0.001, share)
    assert post.contrast("mu", "B", "A").prob_greater == pytest.approx(expected, abs=1e-7)
    assert post.prob_best("mu")["B"] == pytest.approx(expected, abs=1e-5)


def test_no_comparison_passes_over_an_improper_group():
    times, censored = [5, 8, 12, 20, 20, 20, 20, 20], [0, 0, 0, 1, 1, 1, 1, 1]
    fit = be.Exponential().fit(times * 2, censored=censored * 2, by=list("AAAABBBBCCCCBBBB"))
    with pytest.raises(be.ImproperPosterior, match="group B"):
        fit.exact().prob_best("lam", lowest=True)
    assert fit.exact().contrast("lam", "A", "C").prob_greater == pytest.approx(0.5)
    (finding,) = groups(Inquiry(fit.problem, seed=1)).findings
    assert "not ranked" in finding.text and "group B" in finding.text


def test_shrinkage_names_a_group_without_an_estimate_of_its_own():
    spread = Prior("LogNormal", mu=Prior("Normal", mu=0, sigma=1), sigma=0.5)
    y = [1.0, 2.5, 0.3, 1.7, 4.0, 2.2, 5.1, 3.3, 2.0]
    fit = be.Normal(mu=Prior("Normal", mu=0, sigma=10), sigma=spread).fit(y, by=list("AAAABBBBC"))
    assert "alone: C." in groups(Inquiry(fit.problem, seed=1)).items[-1].caption


@pytest.mark.filterwarnings("ignore::bayes_est.errors.ConvergenceWarning")
def test_a_mean_that_does_not_exist_is_missing_everywhere(tmp_path, capsys):
    times = [5, 8, 12, 20, 7, 3, 20, 20, 20, 14, 20, 16]
    censored, by = [0, 0, 0, 1, 0, 0, 1, 1, 1, 0, 1, 0], list("AAAAAABBBBBB")
    fit = be.Weibull().fit(times, censored=censored, by=by)
    summary, post = fit.summary(seed=1), fit.posterior(seed=1)
    assert np.isnan(summary.mcmc_mean["beta[B]"]) and np.isnan(post["beta"].mean()[1])
    assert not np.isfinite(post.predictive(group="B").mean())
    assert np.isnan(post.contrast("beta", "B", "A").mean())
    rows = (",".join(map(str, row)) for row in zip(times, censored, by, strict=True))
    (tmp_path / "t.csv").write_text("\n".join(["t,c,g", *rows]))
    options = ["-c", "t", "--censored", "c", "--by", "g", "--seed", "1"]
    with pytest.raises(SystemExit):
        main(["fit", "Weibull", str(tmp_path / "t.csv"), *options])
    printed = " ".join(capsys.readouterr().out.split())
    assert "B has 2 events" in printed
    assert printed.partition("beta[B]")[2].split()[2:6:3] == ["–", "–"]


def log_choose(n, k):
    return mpmath.loggamma(n + 1) - mpmath.loggamma(k + 1) - mpmath.loggamma(n - k + 1)


def test_leave_one_out_of_vast_counts():
    k, m = mpmath.mpf(10**12), mpmath.mpf(19)
    a = m * k + 0.5
    expected = log_choose(a + k - 1, k) + a * mpmath.log(m / (m + 1)) - k * mpmath.log(m + 1)
    fit = be.Poisson().fit([10**12] * 20)
    np.testing.assert_allclose(fit.exact().loo(), float(expected), atol=1e-8)
    assert float(expected) == pytest.approx(-14.760, abs=1e-3)
    plug_in = k * mpmath.log(k) - k - mpmath.loggamma(k + 1)
    assert fit.mle().predictive().logpmf(10**12) == pytest.approx(float(plug_in), abs=1e-6)


def test_other_predictives_of_vast_counts():
    k, n = mpmath.mpf(3 * 10**11), mpmath.mpf(10**12)
    a, b = 4 * k + 1, 4 * (n - k) + 1
    expected = float(
        log_choose(n, k) + mpmath.log(mpmath.beta(a + k, b + n - k) / mpmath.beta(a, b))
    )
    binomial = be.Binomial().fit([int(k)] * 5, trials=int(n))
    multinomial = be.Multinomial().fit([[int(k), int(n - k)]] * 5)
    for fit in (binomial, multinomial):
        np.testing.assert_allclose(fit.exact().loo(), expected, atol=1e-8)


def test_an_evidence_that_rounding_has_eaten_is_refused():
    post = be.Poisson(mu=Prior("Gamma", alpha=1, beta=1e-12)).fit([10**12] * 20).exact()
    with pytest.raises(be.LimitExceeded, match="rounding"):
        _ = post.log_evidence


@pytest.mark.parametrize("scale", [1e200, 1e-200])
def test_a_spread_is_never_squared(scale):
    fit = be.Exponential().fit(np.array([1.0, 2, 3, 4]) * scale)
    assert fit.exact()["lam"].std() * scale == pytest.approx(0.2)
    assert fit.mle().se["lam"] * scale == pytest.approx(0.2, rel=1e-5)
    assert fit.quadrature()["lam"].std() * scale == pytest.approx(0.2, rel=1e-5)
    drawn = fit.problem.posterior_from(fit.problem.run(seed=1).values)["lam"]
    assert drawn.std() * scale == pytest.approx(0.2, abs=4 * 0.2 * (3.5 / 4 / 1000) ** 0.5)


def test_the_kept_sample_stays_uniform_under_small_updates():
    fit = be.Normal().fit(np.zeros(10**6))
    for batch in range(300):
        fit = fit.update(np.full(10, batch + 1.0))
    kept, expected = fit.digest.rows.y, 100_000 * 3000 / 1_003_000
    assert abs((kept > 0).sum() - expected) < 4 * expected**0.5
    assert abs((kept > 150).sum() - expected / 2) < 4 * (expected / 2) ** 0.5


def test_thinning_gives_every_row_one_chance():
    rows = be.Normal().fit(np.arange(7.0)).digest.rows
    counts = np.bincount(np.concatenate([rows.thinned(5, s).y for s in range(2000)]).astype(int))
    assert (abs(counts - 2000 * 5 / 7) < 4 * (2000 * 10 / 49) ** 0.5).all()


@pytest.fixture(scope="module")
def three_routes():
    fit = be.Poisson(mu=Prior("Gamma", alpha=2, beta=1)).fit([2, 5, 3, 1], by=list("AABB"))
    with pm.Model() as model:
        rate = pm.Gamma("mu", 2, 1, shape=2)
        pm.Poisson("y", rate[[0, 0, 1, 1]], observed=[2, 5, 3, 1])
    own = be.from_pymc(model, recognise=False)
    return fit.exact(), own.quadrature(), own.posterior(seed=1)


@pytest.mark.parametrize(("route", "tolerance"), [(0, 1e-9), (1, 1e-4), (2, 0.12)])
def test_every_route_has_scipys_methods(three_routes, route, tolerance):
    """0.12 is four standard errors of the least certain of these, at 4,000 draws."""
    ours, theirs = three_routes[route]["mu"], stats.gamma([9, 6], scale=1 / 3)
    calls = dict.fromkeys(["pdf", "logpdf", "cdf", "logcdf", "sf", "logsf"], (2.5,))
    calls |= dict.fromkeys(["ppf", "isf", "interval"], (0.3,)) | {"moment": (3,)}
    calls |= dict.fromkeys(["mean", "var", "std", "median", "support", "stats", "entropy"], ())
    for method, arguments in calls.items():
        found, expected = (
            getattr(ours, method)(*arguments),
            getattr(theirs, method)(*arguments)
            if method != "moment"
            else [9 * 10 * 11 / 27, 6 * 7 * 8 / 27],
        )
        if method != "moment" or route:
            np.testing.assert_allclose(found, expected, rtol=tolerance, err_msg=method)
    assert ours.rvs().shape == (2,) and ours.rvs(size=(5, 2)).shape == ours.rvs(5).shape == (5, 2)
    with pytest.raises(be.ModelError, match="between 0 and 1"):
        ours.interval(95)
    predictive = three_routes[route].predictive()
    assert np.all(predictive.support()[0] == 0) and np.all(np.isinf(predictive.support()[1]))
    np.testing.assert_allclose(predictive.logcdf(3), np.log(predictive.cdf(3)))


def test_expectations_by_quadrature():
    marginal = be.Poisson(mu=Prior("HalfCauchy", beta=3)).fit([2, 5]).quadrature()["mu"]
    expected, _ = integrate.quad(lambda x: np.sqrt(x) * marginal.pdf(x), 0, 60)
    assert marginal.expect(np.sqrt) == pytest.approx(expected, rel=1e-7)
