"""Partial pooling, against quadrature over the hyperparameters."""

import numpy as np
import pytest
from scipy import special, stats

import bayes_est as be
from bayes_est import Prior

# Rubin (1981).
SCHOOLS, SCHOOL_ERRORS = [28, 8, -3, 7, -1, 1, 18, 12], [15, 10, 16, 11, 9, 11, 10, 18]
# Tarone (1982), as in Gelman et al., Bayesian Data Analysis, table 5.1.
TUMOURS = np.array(
    [0] * 14 + [1] * 8 + [2] * 9 + [1, 5, 2, 5, 3, 2, 7, 7, 3, 3, 2, 9, 10] + [4] * 7
    + [10, 4, 4, 4, 5, 11, 12, 5, 5, 6, 5, 6, 6, 6, 6, 16, 15, 15, 9, 4]
)  # fmt: skip
RATS = np.array(
    [20] * 7 + [19] * 4 + [18, 18, 17] + [20] * 4 + [19, 19, 18, 18, 25, 24, 23] + [20] * 6
    + [10, 49, 19, 46, 27, 17, 49, 47, 20, 20, 13, 48, 50] + [20] * 7
    + [48, 19, 19, 19, 22, 46, 49, 20, 20, 23, 19, 22, 20, 20, 20, 52, 46, 47, 24, 14]
)  # fmt: skip
POPULATION = Prior("Normal", mu=Prior("Normal", mu=0, sigma=5), sigma=Prior("HalfCauchy", beta=5))


def assert_means(fit, expected, seed):
    run = fit.problem.run(seed=seed)
    assert not run.convergence.problems
    ess = dict(zip(run.convergence.labels, run.convergence.ess_bulk, strict=True))
    draws = fit.layout.flatten(run.values, lead=2)
    for label, mean in expected.items():
        assert abs(draws[label].mean() - mean) < 4 * draws[label].std() / ess[label] ** 0.5, label


@pytest.mark.parametrize("seed", [1, 2, 3])
@pytest.mark.parametrize("sharpness", [1, 4, 100], ids=["weak groups", "middling", "strong groups"])
def test_eight_schools(sharpness, seed):
    y, errors = np.array(SCHOOLS), np.array(SCHOOL_ERRORS) / sharpness
    mu, tau = np.meshgrid(np.linspace(-20, 30, 301), np.geomspace(1e-4, 1e3, 501))
    variances = tau[..., None] ** 2 + errors**2
    weights = stats.norm(mu[..., None], variances**0.5).pdf(y).prod(-1) * stats.norm(0, 5).pdf(mu)
    weights *= stats.halfcauchy(0, 5).pdf(tau) * tau
    first = mu + tau**2 / variances[..., 0] * (y[0] - mu)
    expected = {"mu_mu": mu, "mu_sigma": tau, "mu[0]": first}
    fit = be.Normal(mu=POPULATION, sigma=errors).fit(y, by=np.arange(8))
    assert_means(fit, {k: np.average(v, weights=weights) for k, v in expected.items()}, seed)
    if seed == 1:
        highest = np.log((weights / tau).max())
        assert fit.map().latent == ("mu",) and -1e-9 < fit.map().log_density - highest < 0.01
    np.testing.assert_allclose(fit.mle()["mu"], y)


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_rat_tumours(seed):
    a, b = np.meshgrid(np.geomspace(0.3, 60, 200), np.geomspace(1, 400, 200))
    logs = special.betaln(a[..., None] + TUMOURS, b[..., None] + RATS - TUMOURS).sum(-1)
    logs += np.log(a * b) - 71 * special.betaln(a, b) - (a + b) / 20
    weights = np.exp(logs - logs.max())
    expected = {
        "p_alpha": a,
        "p_beta": b,
        "p[0]": a / (a + b + 20),
        "p[70]": (a + 4) / (a + b + 14),
    }
    size = Prior("Exponential", lam=0.05)
    estimator = be.Binomial(p=Prior("Beta", alpha=size, beta=size))
    fit = estimator.fit(TUMOURS[:70], trials=RATS[:70], by=np.arange(70))
    fit = fit.update(TUMOURS[70:], trials=RATS[70:], by=[70])
    assert_means(fit, {k: np.average(v, weights=weights) for k, v in expected.items()}, seed)


def test_a_hierarchy_of_known_spread_has_a_map():
    y = np.array(SCHOOLS, dtype=float)
    prior = Prior("Normal", mu=Prior("Flat"), sigma=10)
    estimate = be.Normal(mu=prior, sigma=10).fit(y, by=np.arange(8)).map()
    np.testing.assert_allclose(estimate["mu"], (y + y.mean()) / 2, atol=1e-6)


def test_a_shared_sigma_is_that_of_the_analysis_of_variance():
    y = np.random.default_rng(1).normal([[1e6], [2e6], [5e6]], 1e5, (3, 9))
    fit = be.Normal().fit(y.ravel(), by=np.repeat(["a", "b", "c"], 9), shared=["sigma"])
    within = y.var(axis=1).sum() * 9
    assert fit.mle()["variance"] == pytest.approx(within / 27)
    claim = {
        "variance": stats.invgamma(12, scale=within / 2),
        "mu": stats.t(24, y.mean(axis=1), (within / 24 / 9) ** 0.5),
    }
    assert fit.crosscheck(claim=claim, seed=1).verdict == "agree"


def test_pooled_means_with_an_unknown_shared_spread():
    rng = np.random.default_rng(1)
    by = rng.integers(30, size=120)
    y = rng.normal(3, 0.5, 30)[by] + rng.normal(0, 2, 120)
    run = be.Normal(mu=POPULATION, shared="sigma").fit(y, by=by).problem.run(seed=1)
    assert not run.convergence.problems
    assert run.values["sigma"].shape == (4, 1000)
