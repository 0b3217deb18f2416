"""Any PyMC prior, on any parameter."""

import inspect

import numpy as np
import pymc as pm
import pytest
from scipy import integrate, stats

import bayes_est as be
from bayes_est import Prior
from bayes_est.compiler.kernel import PYTHON
from bayes_est.compiler.unroll import evaluate
from bayes_est.priors.convert import _READINGS
from bayes_est.priors.signatures import PYMC

SCALAR = {
    "AsymmetricLaplace": {"mu": 0.3, "b": 2, "kappa": 1.5},
    "Beta": {"alpha": 2, "beta": 3},
    "Cauchy": {"alpha": 0.2, "beta": 2},
    "ExGaussian": {"mu": 0.1, "sigma": 0.5, "nu": 2},
    "Exponential": {"lam": 2},
    "Flat": {},
    "Gamma": {"alpha": 2, "beta": 3},
    "Gumbel": {"mu": 0.2, "beta": 2},
    "HalfCauchy": {"beta": 2},
    "HalfFlat": {},
    "HalfNormal": {"sigma": 2},
    "HalfStudentT": {"nu": 3, "sigma": 2},
    "InverseGamma": {"alpha": 2, "beta": 3},
    "Kumaraswamy": {"a": 2, "b": 3},
    "Laplace": {"mu": 0.2, "b": 2},
    "Logistic": {"mu": 0.2, "s": 2},
    "LogitNormal": {"mu": 0.2, "sigma": 0.7},
    "LogNormal": {"mu": 0.2, "sigma": 2},
    "Moyal": {"mu": 0.2, "sigma": 2},
    "Normal": {"mu": 0.2, "sigma": 2},
    "Pareto": {"alpha": 2, "m": 0.3},
    "Rice": {"nu": 0.5, "sigma": 2},
    "SkewNormal": {"alpha": 3, "mu": 0.2, "sigma": 2},
    "SkewStudentT": {"a": 3, "b": 4, "mu": 0.2, "sigma": 2},
    "StudentT": {"nu": 3, "mu": 0.2, "sigma": 2},
    "Triangular": {"lower": -1, "c": 0.2, "upper": 2},
    "TruncatedNormal": {"mu": 0.2, "sigma": 2, "lower": 0.1},
    "Uniform": {"lower": 0.1, "upper": 3},
    "VonMises": {"mu": 0.2, "kappa": 2},
    "Wald": {"mu": 1.5, "lam": 2},
    "Weibull": {"alpha": 2, "beta": 3},
}
Y = np.array([0.9, 0.2, 0.7, 0.4])


def assert_matches_quadrature(prior, dist):
    grid = np.linspace(-3, 4, 70_001)
    with np.errstate(all="ignore"):
        (log_prior,) = evaluate([pm.logp(dist, grid)], {})
    density = np.nan_to_num(np.exp(log_prior + stats.norm(grid, 0.25).logpdf(Y.mean())))
    mean = integrate.trapezoid(grid * density) / integrate.trapezoid(density)
    fit = be.Normal(mu=prior, sigma=0.5).fit(Y)
    assert fit.map()["mu"] == pytest.approx(grid[density.argmax()], abs=1e-4)
    run = fit.problem.run_long_enough(seed=1)
    draws = run.values["mu"]
    assert not run.convergence.problems
    assert abs(draws.mean() - mean) < 4 * draws.std() / run.convergence.ess_bulk.item() ** 0.5


@pytest.mark.parametrize("name", SCALAR)
def test_every_scalar_prior(name):
    dist = getattr(pm, name).dist(**SCALAR[name])
    assert_matches_quadrature(Prior(name, **SCALAR[name]), dist)


@pytest.mark.parametrize("name", SCALAR)
def test_a_pymc_dist_is_converted(name):
    dist = getattr(pm, name).dist(**SCALAR[name])
    prior = be.Normal(mu=dist, sigma=1).priors["mu"]
    again = getattr(pm, prior.name).dist(**prior.arguments)
    np.testing.assert_allclose(
        *evaluate([pm.logp(d, Y[[0, 2, 3]]) for d in (dist, again)], {}), 1e-6
    )


def test_composite_priors():
    normal, t = pm.Normal.dist(0, 1), Prior("Normal", mu=0, sigma=1)
    assert_matches_quadrature(Prior("Truncated", dist=t, lower=0.6), pm.Truncated.dist(normal, 0.6))
    mixture = {"w": [0.3, 0.7], "mu": [0.0, 1.0], "sigma": [1.0, 0.5]}
    assert_matches_quadrature(Prior("NormalMixture", **mixture), pm.NormalMixture.dist(**mixture))


def test_the_table_of_priors_is_pymcs():
    assert {name for name, _ in _READINGS.values()} >= set(SCALAR)
    for name, signature in PYMC.items():
        assert set(signature.arguments) <= set(inspect.signature(getattr(pm, name).dist).parameters)


def test_a_converted_prior_is_still_conjugate():
    post = be.Poisson(mu=pm.Gamma.dist(alpha=2, beta=4)).fit([1, 2]).exact()
    assert post["mu"].mean() == pytest.approx(5 / 6)


def test_a_prior_wider_than_the_domain_is_truncated_to_it():
    fit = be.Bernoulli(p=Prior("Normal", mu=1.2, sigma=0.5)).fit([1, 1, 1])
    assert fit.map()["p"] == 1
    post = fit.posterior(seed=1)
    assert post.source == "quadrature" and post["p"].ppf(1) == 1
    assert fit.posterior(seed=1, source="mcmc")["p"].draws.max() < 1
    assert fit.prior_predictive(50, seed=1).prior["p"].max() <= 1
    assert np.isfinite(fit.model.compile_logp(mode=PYTHON)(fit.model.initial_point()))


def test_inverse_wishart_equals_scipy():
    psi, value = np.array([[2.0, 1], [1, 6]]), np.array([[1.0, -0.3], [-0.3, 2]])
    dist = be.InverseWishart.dist(nu=8.5, psi=psi)
    assert evaluate([pm.logp(dist, value)], {})[0] == pytest.approx(
        stats.invwishart(8.5, psi).logpdf(value)
    )
    draws = pm.draw(
        be.InverseWishart.dist(8.5, psi, shape=(9000, 2, 2)), random_seed=1, mode=PYTHON
    )
    assert np.all(abs(draws.mean(0) - psi / 5.5) < 4 * draws.std(0) / 9000**0.5)


def test_lkj_without_data_gives_its_known_marginals():
    lkj = Prior("LKJCholeskyCov", eta=2, sd_dist=Prior("LogNormal", mu=1, sigma=0.3))
    fit = be.MvNormal(mu=[0, 0, 0], cov=lkj).fit(np.empty((0, 3)))
    check = fit.crosscheck(claim={"sigma": stats.lognorm(0.3, scale=np.e)}, seed=1)
    assert check.verdict == "agree", check.reason
    prior = fit.prior_predictive(4000, seed=1).prior
    for cov, sigma in ((v["cov"], v["sigma"]) for v in (check.run.values, prior)):
        squared = np.asarray(cov[..., 0, 2] ** 2) / np.asarray(sigma[..., 0]) ** 2
        squared /= np.asarray(sigma[..., 2]) ** 2
        # Each correlation is 2 Beta(2.5, 2.5) − 1, of variance 1/6.
        assert abs(squared.mean() - 1 / 6) < 4 * squared.std() / 4000**0.5


def test_lkj_density_is_normalised_like_pymcs():
    lkj = Prior("LKJCholeskyCov", eta=2, sd_dist=Prior("Exponential", lam=1))
    fit = be.MvNormal(mu=[0, 0], cov=lkj).fit(np.empty((0, 2)))
    a, b, r = 1.5, 0.7, 0.4
    log_prior, _ = fit.problem.target.terms({"cov": [[a * a, r * a * b], [r * a * b, b * b]]}, ())
    by_hand = stats.beta(2, 2, -1, 2).logpdf(r) - a - b - np.log(4 * (a * b) ** 2)
    assert log_prior == pytest.approx(by_hand)


@pytest.mark.parametrize(
    "estimator",
    [
        be.MvNormal(mu=Prior("StudentT", nu=4, mu=[0, 8], sigma=10)),
        be.MvNormal(
            mu=Prior("MvStudentT", nu=4, scale=100 * np.eye(2)),
            cov=Prior("Wishart", nu=3, V=np.eye(2)),
        ),
        be.Multinomial(p=Prior("StickBreakingWeights", alpha=2)),
    ],
    ids=str,
)
def test_vector_priors_give_a_working_posterior(estimator):
    data = np.random.default_rng(1).poisson([3, 9], (40, 2))
    fit = estimator.fit(data)
    post, name = fit.posterior(seed=1), next(iter(fit.map()))
    assert np.all(abs(post[name].mean() - fit.mle()[name]) < post[name].std())
    assert np.all(abs(fit.map()[name] - fit.mle()[name]) < post[name].std())
    conditions = {"trials": data[0].sum()} if name == "p" else {}
    assert np.isfinite(post.predictive(**conditions).logpdf(data[0]))


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Prior("Normall"), "Did you mean Normal"),
        (lambda: Prior("Normal", sd=1), r"write Normal\(mu, sigma\)"),
        (lambda: Prior("Gamma", alpha=-1, beta=1), "must be positive"),
        (lambda: Prior("Normal", mu=np.nan), "must be finite"),
        (lambda: Prior("Normal", mu="a"), "must be a number"),
        (lambda: Prior("Uniform", lower=2, upper=1), "no room"),
        (lambda: Prior("Wishart", nu=1, V=np.eye(2)), "must exceed 1"),
        (lambda: Prior("InverseWishart", nu=3, psi=[[1, 2], [2, 1]]), "positive definite"),
        (lambda: be.Normal(sigma=1, tau=1), "only one of"),
        (lambda: be.Normal(sigma=-1), "positive"),
        (lambda: be.Normal(mu=0, sigma=1).fit([1]).mle(), "nothing to estimate"),
        (lambda: be.Normal(sd=1), "has no sd"),
        (lambda: be.Normal(mu=Prior("NormalGamma", mu=0, kappa=1, alpha=1, beta=1)), "prior="),
        (lambda: be.Bernoulli(p=Prior("Uniform", lower=2, upper=3)), "probability"),
        (lambda: be.Bernoulli(p=pm.Poisson.dist(1)), "continuous"),
        (lambda: be.MvNormal(mu=[0, 0, 0]).fit(np.eye(2)), r"shape \(3,\)"),
        (lambda: be.Categorical(p=Prior("Dirichlet", a=[1, 1])).fit(list("abc")).exact(), "shape"),
        (lambda: be.Normal(mu=Prior("Normal", mu=[0, 1])).fit(Y), "one number"),
    ],
)
def test_a_wrong_statement_is_explained(build, message):
    with pytest.raises(be.ModelError, match=message):
        build()
