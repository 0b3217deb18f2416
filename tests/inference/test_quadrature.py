import numpy as np
import pymc as pm
import pytest
from scipy import integrate, stats

import bayes_est as be
from bayes_est import Prior
from bayes_est.engine import program
from bayes_est.families import REGISTRY

Y = np.array([4.1, 5.6, 3.2, 6.3, 4.9, 5.2, 2.8, 5.9])
HEAVY = be.Normal(mu=Prior("StudentT", nu=3, mu=0, sigma=10), sigma=Prior("HalfNormal", sigma=5))
CONFLICT = be.Normal(mu=Prior("StudentT", nu=3, mu=0, sigma=0.05), sigma=1).fit([5.2])
SCALAR_PAIRS = {
    f"{name}-{example.prior}": example
    for name, family in REGISTRY.items()
    for example in family.examples
    if not (family.label_dim or family.wraps)
}


@pytest.mark.parametrize("pair", SCALAR_PAIRS)
def test_quadrature_reproduces_every_closed_form(pair):
    example = SCALAR_PAIRS[pair]
    fit = be.parse(example.model).fit(example.data, **example.extras)
    exact, numeric = fit.exact(), fit.quadrature()
    assert numeric.log_evidence == pytest.approx(exact.log_evidence, abs=1e-8)
    levels = np.array([1e-4, 0.3, 0.5, 0.975])
    for name, marginal in exact.items():
        points = marginal.ppf(levels)
        np.testing.assert_allclose(numeric[name].cdf(points), levels, atol=1e-8)
        np.testing.assert_allclose(numeric[name].ppf(levels), points, rtol=1e-6)
        np.testing.assert_allclose(numeric[name].pdf(points), marginal.pdf(points), rtol=1e-5)
        assert numeric[name].mean() == pytest.approx(marginal.mean(), rel=1e-6)


@pytest.mark.parametrize(("level", "scale"), [(0, 1e-9), (1e7, 0.1), (5e9, 1e8)])
def test_any_scale(level, scale):
    fit = be.Normal().fit(level + scale * Y)
    for name in ("mu", "sigma"):
        assert fit.quadrature()[name].cdf(fit.exact()[name].ppf(0.1)) == pytest.approx(
            0.1, abs=1e-6
        )


def test_a_strongly_correlated_pair():
    fit = be.MvNormal(cov=[[1, 0.99999], [0.99999, 1]]).fit([[1, 1.001], [3, 3.002]])
    np.testing.assert_allclose(
        fit.quadrature()["mu"].interval(0.9), fit.exact()["mu"].interval(0.9)
    )


def test_moments_that_do_not_exist_are_not_invented():
    posterior = be.Normal().fit(Y[:3]).quadrature()
    assert np.isnan(posterior["variance"].mean())
    assert np.isnan(posterior["mu"].std())
    assert posterior["mu"].mean() == pytest.approx(Y[:3].mean(), abs=1e-4)


def test_evidence_predictive_and_leave_one_out_without_conjugacy():
    def evidence(rows):
        def joint(points):
            mu, sigma = points.T
            prior = stats.t(3, 0, 10).pdf(mu) * stats.halfnorm(0, 5).pdf(sigma)
            return prior * stats.norm(mu, sigma).pdf(rows[:, None]).prod(axis=0)

        return np.log(integrate.cubature(joint, [-40, 0], [50, 40], rtol=1e-9).estimate)

    fit, whole = HEAVY.fit(Y), evidence(Y)
    assert fit.posterior(seed=1).log_evidence == pytest.approx(whole, abs=1e-7)
    assert fit.quadrature().predictive().logpdf(9) == pytest.approx(evidence(np.r_[Y, 9]) - whole)
    assert fit.quadrature().loo()[0] == pytest.approx(whole - evidence(Y[1:]), abs=1e-6)


def test_a_truncated_prior_is_normalised_in_the_evidence():
    fit = be.Bernoulli(p=Prior("Normal", mu=0.9, sigma=0.5)).fit([1, 0, 1])
    prior = stats.truncnorm(-1.8, 0.2, 0.9, 0.5)
    expected = integrate.quad(lambda p: prior.pdf(p) * p * p * (1 - p), 0, 1)[0]
    assert fit.quadrature().log_evidence == pytest.approx(np.log(expected), abs=1e-8)


def test_a_corner_in_the_prior():
    fit = be.Normal(mu=Prior("Laplace", mu=4.5, b=0.2), sigma=2).fit(Y)
    halves = [
        integrate.quad(
            lambda m: stats.laplace(4.5, 0.2).pdf(m) * stats.norm(m, 2).pdf(Y).prod(), *e, epsabs=0
        )[0]
        for e in ((0, 4.5), (4.5, 9))
    ]
    assert fit.quadrature()["mu"].cdf(4.5) == pytest.approx(halves[0] / sum(halves), abs=1e-7)


def test_two_modes_are_weighed_rightly():
    def joint(mu):
        return stats.t(3, 0, 0.05).pdf(mu) * stats.norm(mu, 1).pdf(5.2)

    near, far = (integrate.quad(joint, *ends, epsabs=0)[0] for ends in ((-1, 1), (1, 15)))
    assert 0.1 < near / (near + far) < 0.9
    posterior = CONFLICT.posterior(seed=1)
    assert posterior.source == "quadrature"
    assert posterior["mu"].cdf(1) == pytest.approx(near / (near + far), abs=1e-6)
    draws = posterior.draws(seed=1)
    assert CONFLICT.crosscheck(samples=draws).verdict == "agree"
    one_mode = CONFLICT.crosscheck(samples=be.Normal(sigma=1).fit([4.3]).exact().draws(seed=1))
    assert (one_mode.verdict, one_mode.reference) == ("disagree", "quadrature")


def test_chains_stuck_in_separate_modes_are_never_silent():
    parts = [Prior("Normal", mu=mu, sigma=0.1) for mu in (-9, 9)]
    fit = be.Normal(mu=Prior("Mixture", w=[0.5, 0.5], comp_dists=parts), sigma=10).fit([0.1])
    for seed in range(8):
        assert fit.problem.run(draws=200, seed=seed).convergence.r_hat.item() > 1.5


def test_quadrature_is_the_reference_without_conjugacy():
    fit = HEAVY.fit(Y)
    check = fit.crosscheck(seed=1)
    assert (check.verdict, check.reference) == ("agree", "quadrature"), check.reason
    assert {"density", "dependence", "predictive"} <= set(check.table.check)
    assert fit.crosscheck(samples=fit.quadrature().draws(2500, seed=1)).verdict == "agree"
    assert "quadrature_mean" in fit.summary(seed=1)


def test_a_missing_jacobian_in_the_sampler_is_caught(monkeypatch):
    without = property(lambda self: self.mode_objective)
    monkeypatch.setattr(program.Program, "sampling_objective", without)
    fit = be.Poisson(mu=Prior("Weibull", alpha=3, beta=2.5)).fit([1, 3])
    assert fit.crosscheck(seed=1).verdict == "disagree"


def test_more_than_two_unknowns_are_declined():
    with pytest.raises(be.NoReference, match="there are 4"):
        HEAVY.fit(Y, by=[0, 1] * 4).quadrature()


def test_a_level_summit():
    y = np.array([1.0, 2, 3, 7, 8, 12])

    def weight(mu):  # with the scale integrated out under its default prior
        return (abs(y - mu).sum() / 21) ** -6.0

    below = integrate.quad(weight, -np.inf, 1)[0] + integrate.quad(weight, 1, 4, points=[2, 3])[0]
    above = integrate.quad(weight, 4, 12, points=[7, 8])[0] + integrate.quad(weight, 12, np.inf)[0]
    found = be.Laplace().fit(y).quadrature()["mu"].cdf(4)
    assert found == pytest.approx(below / (below + above), abs=1e-4)


@pytest.mark.parametrize("largest", [9, 500])
def test_a_negative_binomial_keeps_its_digits_where_it_is_all_but_poisson(largest):
    y = np.array([0, 3, 4, largest])
    target = be.NegativeBinomial().fit(y).problem.target
    for n in (9e3, 2e4, 2.0**40):
        values = {"n": np.array(n), "p": np.array(p := n / (n + 4))}
        rising = sum(np.log(n + np.arange(k)).sum() - np.log(np.arange(1, k + 1)).sum() for k in y)
        expected = rising + len(y) * n * np.log(p) + y.sum() * np.log1p(-p)
        assert target.terms(values, ())[1] == pytest.approx(expected, abs=1e-8)


def test_a_likelihood_of_many_distinct_rows():
    y = np.random.default_rng(0).weibull(1.5, 600)
    fit, (shape, _, scale) = be.Weibull().fit(y), stats.weibull_min.fit(y, floc=0)
    assert [fit.mle()["alpha"], fit.mle()["beta"]] == pytest.approx([shape, scale], rel=1e-4)
    assert fit.crosscheck(seed=1).verdict == "agree"


@pytest.mark.parametrize("scale", [1.0, 1e6])
def test_a_sum_of_unknowns_has_the_quantiles_of_the_same_model_restated(scale):
    x, counts = np.array([3.0, 4, 5, 6, 7, 8]), np.array([0, 1, 0, 3, 2, 7])

    def posterior(centre):
        with pm.Model() as model:
            a, b = pm.Flat("a"), pm.StudentT("b", nu=4)
            pm.Deterministic("at_zero", scale * (a - b * centre) + 10)
            pm.Deterministic("product", a * b)
            pm.Poisson("y", pm.math.exp(a + b * (x - centre)), observed=counts)
        return be.from_pymc(model).quadrature()

    found, restated = posterior(5.5), posterior(0.0)
    levels = np.array([0.001, 0.025, 0.5, 0.975])
    points = scale * restated["a"].ppf(levels) + 10
    np.testing.assert_allclose(found["at_zero"].cdf(points), levels, atol=1e-5)
    product = found.draws(seed=1).posterior["product"].values
    share = (product < found["product"].median()).mean()
    assert abs(share - 0.5) < 4 * 0.5 / np.sqrt(product.size)


def test_a_sum_with_a_heavy_tail_is_given_no_sd():
    with pm.Model() as model:
        a = pm.Normal("a")
        pm.Deterministic("d", a + 0.1 * pm.StudentT("b", nu=2))
        pm.StudentT("y", nu=4, mu=a, observed=[1.0, 2.5, 2.2])
    assert np.isnan(be.from_pymc(model).quadrature()["d"].std())
