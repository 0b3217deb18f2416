"""Conjugate models as people write them, and models that only look conjugate."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from pymc.distributions import transforms
from scipy import special, stats

import bayes_est as be
from bayes_est.engine.distributions import PowerLaw

RNG = np.random.default_rng(4)
N = 12
X1, X2 = RNG.normal(2, 1, (2, N))
X = np.column_stack([np.ones(N), X1, X2])
Y = 1 + 2 * X1 - X2 + RNG.normal(0, 0.7, N)
W = RNG.uniform(0.5, 2, N)
TIMES, COUNTS, HITS = RNG.exponential(2, N), RNG.poisson(4, N), RNG.binomial(10, 0.4, N)
FLIPS, GROUP = np.array([1, 0, 1, 1, 1, 0, 0, 1, 1, 1, 0, 1]), np.arange(N) % 3
PAIRS, COV = np.column_stack([Y, X1]), np.array([[2.0, 0.6], [0.6, 1.0]])
COORDS = {"arm": ["a", "b", "c"], "row": range(N)}


def variance(**options):
    return pm.InverseGamma("v", 3, 4, **options)


def tau():
    return pm.Gamma("tau", 3, 4)


def mean(**options):
    return pm.Normal("mu", 1, 3, **options)


def chance(**options):
    return pm.Beta("p", 2, 3, **options)


def rate(**options):
    return pm.Gamma("lam", 3, 2, **options)


def normal(mu, *args, observed=Y, name="y", **options):
    return pm.Normal(name, mu, *args, observed=observed, **options)


def data_dims_and_deterministics():
    sigma = pm.Deterministic("sigma", pm.math.sqrt(variance()))
    mu = pm.Normal("mu", pm.Data("m", 1.0), sigma / pm.math.sqrt(pm.Data("k", 0.5)))
    normal(pm.Deterministic("centre", mu), sigma, observed=pm.Data("d", Y, dims="row"), dims="row")


def joint_by_group():
    v = variance(dims="arm")
    mu = pm.Normal("mu", [0, 1, 2], pt.sqrt(v / np.array([1, 2, 3])), dims="arm")
    normal(mu[GROUP], pt.sqrt(v)[GROUP])


def g_prior_with_a_flat_intercept():
    v, slopes = pm.HalfFlat("v"), X[:, 1:]
    beta = pm.MvNormal("beta", np.zeros(2), cov=N * v * np.linalg.inv(slopes.T @ slopes))
    normal(pm.Flat("a") + slopes @ beta, v**0.5)


def normal_wishart():
    precision = pm.Wishart("P", nu=5, V=np.eye(2) / 4)
    mu = pm.MvNormal("mu", np.zeros(2), tau=0.5 * precision)
    pm.Deterministic("S", pt.linalg.inv(precision))
    pm.MvNormal("y", mu, tau=precision, observed=PAIRS)


def same_rows_twice():
    mu = mean(dims="arm")
    normal(mu[GROUP], 2, dims="row")
    normal(mu[GROUP // 2], 1, name="z", observed=X1, dims="row")


SPELLINGS = {
    "normal mean": lambda: normal(mean(), 2),
    "prior by tau": lambda: normal(pm.Normal("mu", 1, tau=0.2), tau=0.25),
    "flat mean": lambda: normal(pm.Flat("mu"), 2),
    "known sigma by row": lambda: normal(mean(), W),
    "offset": lambda: normal(mean() + X1, 2),
    "one observation": lambda: normal(mean(), 2, observed=1.7),
    "sqrt(v)": lambda: normal(3, pm.math.sqrt(variance())),
    "v ** 0.5": lambda: normal(3, variance() ** 0.5),
    "tau": lambda: normal(3, tau=tau()),
    "1 / sqrt(tau)": lambda: normal(3, 1 / pt.sqrt(tau())),
    "tau = 1 / v": lambda: normal(3, tau=1 / variance()),
    "exponential on tau": lambda: normal(3, tau=pm.Exponential("tau", 2)),
    "weighted spread": lambda: normal(2 * X1, tau=tau() * W),
    "flat mean and sigma": lambda: normal(pm.Flat("mu"), pm.HalfFlat("sigma")),
    "normal-gamma": lambda: normal(pm.Normal("mu", 1, tau=0.5 * (t := tau())), tau=t),
    "data, dims, deterministics": data_dims_and_deterministics,
    "joint prior by group": joint_by_group,
    "means by group": lambda: normal(mean(dims="arm")[pm.Data("g", GROUP)], 2),
    "a column for each mean": lambda: normal(mean(shape=3), 2, observed=Y.reshape(4, 3)),
    "a table of means": lambda: normal(mean(shape=(3, 2))[GROUP, FLIPS], 2),
    "pooled variance": lambda: normal(pm.Flat("mu", dims="arm")[GROUP], pt.sqrt(variance())),
    "two samples": lambda: (
        normal(pm.Flat("a"), s := pm.HalfFlat("s")),
        normal(pm.Flat("b"), s, name="z", observed=X1),
    ),
    "two instruments": lambda: (normal(mu := mean(), 2), normal(mu, 1, name="z", observed=X1[:5])),
    "the same rows twice": same_rows_twice,
    "a + b * x": lambda: normal(mean() + pm.Normal("b", 0, 2) * X1, 0.7),
    "a flat intercept": lambda: normal(pm.Flat("a") - X1 * pm.Normal("b", 0, 2) / 3, W),
    "X @ beta": lambda: normal(X @ mean(shape=3), 0.7),
    "dot": lambda: normal(pm.math.dot(pm.Data("X", X), pm.Flat("b", shape=3)), pm.HalfFlat("s")),
    "sum of products": lambda: normal((X * mean(shape=3)).sum(axis=1), 0.7),
    "b[0] + b[1] * x": lambda: normal((b := mean(shape=2))[0] + b[1] * X1, 0.7),
    "stacked coefficients": lambda: normal(X[:, :2] @ pt.stack([mean(), pm.Flat("b")]), 0.7),
    "switch on data": lambda: normal(pm.math.switch(FLIPS, mean(), pm.Flat("b")), 2),
    "weighted regression": lambda: normal(
        X @ pm.Normal("b", 0, 3 * (s := variance() ** 0.5), shape=3), s * W
    ),
    "a line for each group": lambda: normal(
        pm.Normal("a", 1, 2 * (s := variance(shape=2) ** 0.5))[GROUP % 2]
        + pm.Flat("b", shape=2)[GROUP % 2] * X1,
        s[GROUP % 2],
    ),
    "g-prior": g_prior_with_a_flat_intercept,
    "log-linear": lambda: pm.LogNormal("y", mean() + pm.Flat("b") * X1, 0.8, observed=TIMES),
    "beta": lambda: pm.Bernoulli("y", chance(), observed=FLIPS),
    "uniform": lambda: pm.Binomial("y", 10, pm.Uniform("p", 0, 1), observed=HITS),
    "beta by mean": lambda: pm.Binomial("y", 30, pm.Beta("p", mu=0.3, sigma=0.1), observed=11),
    "p[idx]": lambda: pm.Binomial("y", HITS + COUNTS, chance(dims="arm")[GROUP], observed=HITS),
    "a group without rows": lambda: pm.Bernoulli("y", chance(shape=4)[GROUP], observed=FLIPS),
    "two families on p": lambda: (
        pm.Bernoulli("y", p := chance(), observed=FLIPS),
        pm.Binomial("z", 10, p, observed=HITS),
    ),
    "independent blocks": lambda: (
        pm.Bernoulli("y", chance(), observed=FLIPS),
        pm.Poisson("z", rate(), observed=COUNTS),
        normal(0, 1, name="fixed", observed=X1),
    ),
    "poisson": lambda: pm.Poisson("y", pm.Exponential("lam", 0.3), observed=COUNTS),
    "rate * exposure": lambda: pm.Poisson("y", rate(dims="arm")[GROUP] * W, observed=COUNTS),
    "exponential": lambda: pm.Exponential("y", rate(), observed=TIMES),
    "scaled exponential": lambda: pm.Exponential("y", scale=W / rate(), observed=TIMES),
    "counts and times": lambda: (
        pm.Poisson("y", 3 * (lam := rate()), observed=COUNTS),
        pm.Exponential("z", lam, observed=TIMES),
    ),
    "censored times": lambda: pm.Censored(
        "y", pm.Exponential.dist(rate()), lower=None, upper=2, observed=np.minimum(TIMES, 2)
    ),
    "weibull rate": lambda: pm.Weibull("y", 2.3, rate() ** (-1 / 2.3), observed=TIMES),
    "gamma rate": lambda: pm.Gamma("y", 2.5, rate() * W, observed=TIMES),
    "uniform end": lambda: pm.Uniform("y", 0, pm.Pareto("top", 3, 1), observed=TIMES),
    "laplace residuals": lambda: pm.Laplace("y", 2 * X1, variance(), observed=Y),
    "mixture prior": lambda: normal(pm.NormalMixture("mu", [0.3, 0.7], [2, 3], [1, 0.5]), 2),
    "mixture of betas": lambda: pm.Geometric(
        "y",
        pm.Mixture(
            "p",
            [0.5, 0.5],
            [pm.Beta.dist(2, 3), pm.Beta.dist(3, 9)],
            default_transform=transforms.logodds,
        ),
        observed=COUNTS + 1,
    ),
    "categorical": lambda: pm.Categorical("y", pm.Dirichlet("p", [2, 3, 4]), observed=GROUP),
    "multinomial by group": lambda: pm.Multinomial(
        "y", 10, pm.Dirichlet("p", [2, 3], shape=(3, 2))[GROUP], observed=np.c_[HITS, 10 - HITS]
    ),
    "vector mean": lambda: pm.MvNormal("y", mean(shape=2), chol=np.tril(COV), observed=PAIRS),
    "wishart": lambda: pm.MvNormal("y", [3, 2], tau=pm.Wishart("P", 5, COV), observed=PAIRS),
    "normal-wishart": normal_wishart,
}


def truncated_prior():
    return pm.Truncated("lam", pm.Gamma.dist(3, 2), upper=50)


NEAR_MISSES = {
    "inverse gamma as sigma": (
        lambda: normal(3, variance()),
        "v ~ InverseGamma is used as the sta",
    ),
    "gamma as variance": (lambda: normal(3, pt.sqrt(tau())), "used as the variance"),
    "cube root": (lambda: normal(3, variance() ** (1 / 3)), "wrong power"),
    "spread with a floor": (lambda: normal(3, pt.sqrt(variance() + 1e-9)), "through sqrt"),
    "independent mean and variance": (lambda: normal(mean(), variance() ** 0.5), "does not scale"),
    "mean scaled by the variance": (
        lambda: normal(pm.Normal("mu", 0, v := variance()), v**0.5),
        "known multiple",
    ),
    "crossed groups": (
        lambda: normal(pm.Flat("mu", shape=3)[GROUP], pt.sqrt(variance(shape=3))[GROUP[::-1]]),
        "different spreads",
    ),
    "truncated data": (
        lambda: pm.TruncatedNormal("y", mean(), 2, lower=-1e3, observed=Y),
        "y is truncated",
    ),
    "truncated counts": (
        lambda: pm.Truncated("y", pm.Poisson.dist(rate()), upper=500, observed=COUNTS),
        "y is truncated",
    ),
    "censored data": (
        lambda: pm.Censored("y", pm.Normal.dist(mean(), 2), lower=None, upper=1e3, observed=Y),
        "y is censored",
    ),
    "censored on the left": (
        lambda: pm.Censored(
            "y", pm.Exponential.dist(rate()), lower=1, upper=None, observed=np.maximum(TIMES, 1)
        ),
        "y is censored",
    ),
    "truncated prior": (
        lambda: pm.Poisson("y", truncated_prior(), observed=COUNTS),
        "prior of lam",
    ),
    "a distant bound": (lambda: normal(pm.Uniform("mu", -1e6, 1e6), 2), "Normal or Flat would be"),
    "half a uniform": (
        lambda: pm.Bernoulli("y", pm.Uniform("p", 0, 0.999999), observed=FLIPS),
        "Beta",
    ),
    "a transform that truncates": (
        lambda: normal(mean(transform=transforms.Interval(-1e3, None)), 2),
        "transform of mu",
    ),
    "ordered means": (
        lambda: normal(mean(shape=3, transform=transforms.ordered, initval=[0, 1, 2])[GROUP], 2),
        "transform of mu",
    ),
    "potential": (
        lambda: (normal(mu := mean(), 2), pm.Potential("wall", pt.switch(mu > 1e3, -np.inf, 0))),
        "Potential wall",
    ),
    "clip": (lambda: normal(pt.clip(mean(), -1e6, 1e6), 2), "through clip"),
    "maximum": (lambda: pm.Poisson("y", pt.maximum(rate(), 1e-9), observed=COUNTS), "maximum"),
    "abs": (lambda: normal(abs(pm.Normal("mu", 50, 1)), 2), "through abs"),
    "switch on the unknown": (
        lambda: normal(pt.switch((mu := mean()) < 1e3, mu, 0), 2),
        "through switch",
    ),
    "used twice": (lambda: normal(v := variance(), pt.sqrt(v)), "v is used twice"),
    "p squared": (lambda: pm.Bernoulli("y", (p := chance()) * p, observed=FLIPS), "wrong power"),
    "a scaled chance": (lambda: pm.Bernoulli("y", 0.999 * chance(), observed=FLIPS), "scaled"),
    "background rate": (lambda: pm.Poisson("y", rate() + 1e-12, observed=COUNTS), "shifted"),
    "a product": (lambda: normal(mean() * pm.Normal("b") * X1, 2), "a product"),
    "a logit": (lambda: pm.Bernoulli("y", logit_p=mean(), observed=FLIPS), "through sigmoid"),
    "a rate as a scale": (lambda: pm.Exponential("y", scale=rate(), observed=TIMES), "lam"),
    "shares reversed": (
        lambda: pm.Categorical("y", pm.Dirichlet("p", [2, 3, 4])[::-1], observed=GROUP),
        "another order",
    ),
    "wishart as a covariance": (
        lambda: pm.MvNormal("y", [3, 2], cov=pm.Wishart("S", 5, COV), observed=PAIRS),
        "used as the covariance",
    ),
    "another shape's rate": (
        lambda: pm.Weibull("y", 2.3, rate() ** (-1 / 1.5), observed=TIMES),
        "wrong power",
    ),
    "an unknown shape": (lambda: pm.Gamma("y", variance(), rate(), observed=TIMES), "alpha known"),
    "hyperprior": (lambda: normal(pm.Normal("m", mean(), 1), 2), "unknown argument mu"),
    "heavy tails": (lambda: pm.StudentT("y", 1e9, mu=mean(), sigma=2, observed=Y), "StudentT"),
    "unknown trials": (
        lambda: pm.Binomial("y", pm.Poisson("n", 20), chance(), observed=HITS),
        "n is discrete",
    ),
    "a second, other use": (
        lambda: (
            pm.Poisson("y", lam := rate(), observed=COUNTS),
            normal(lam, 1e6, name="z"),
        ),
        "lam ~ Gamma",
    ),
}


SAMPLED = [
    "joint prior by group",
    "a line for each group",
    "g-prior",
    "counts and times",
    "multinomial by group",
    "mixture prior",
    "normal-wishart",
]


def built(declare):
    with pm.Model(coords=COORDS) as model:
        declare()
    return model


def assert_predicts_as_its_draws_do(fit, draws):
    exact, y = fit.exact(), fit.problem.outcomes.data["y"]
    draws = {name: value[:4000] for name, value in draws.items()}
    batches = [
        fit.problem.outcomes.averaged(
            {k: v[i::20] for k, v in draws.items()}, np.ones(200), observed="y"
        )
        for i in range(20)
    ]
    means = np.array([batch.pmf(y) if hasattr(batch, "pmf") else batch.pdf(y) for batch in batches])
    predictive = exact.predictive(observed="y")
    found = predictive.pmf(y) if hasattr(predictive, "pmf") else predictive.pdf(y)
    assert np.all(abs(found - means.mean(axis=0)) < 7 * means.std(axis=0) / 20**0.5)


@pytest.mark.parametrize("name", SAMPLED)
def test_the_closed_form_agrees_with_nuts_on_the_rows(name):
    model = built(SPELLINGS[name])
    samples = be.from_pymc(model, recognise=False).sample(seed=1, draws=2500)
    check = be.from_pymc(model).crosscheck(samples=samples)
    assert check.verdict == "agree", check.reason
    assert {"density", "MAP"} <= set(check.table.check)


@pytest.mark.parametrize("name", SPELLINGS)
def test_a_spelling_gets_the_posterior_of_its_rows(name):
    model = built(SPELLINGS[name])
    fit, by_row = be.from_pymc(model), be.from_pymc(model, recognise=False)
    exact = fit.exact()  # which has passed the test against PyMC's own log density
    draws = {k: v[0] for k, v in exact.draw_values(np.random.default_rng(0), 1, 8000).items()}
    for rv in model.free_RVs:
        if not fit.layout.is_symmetric(rv.name):
            below = (draws[rv.name] < exact[rv.name].ppf(0.25)).mean(axis=0)
            assert np.all(abs(below - 0.25) < 5 * (0.25 * 0.75 / 8000) ** 0.5)

    logs = np.concatenate(list(by_row.problem.outcomes.log_likelihoods(draws)), axis=1)
    weights = np.exp(logs.min(axis=0) - logs)
    by_weighting = np.log(len(logs)) - special.logsumexp(-logs, axis=0)
    error = weights.std(axis=0) / weights.mean(axis=0) / len(logs) ** 0.5
    steady = weights.max(axis=0) / weights.sum(axis=0) < 0.01
    if name == "uniform end":  # weighting cannot reach the values that only this row rules out
        steady[TIMES.argmax()] = False
    assert len(exact.loo()) == fit.n
    assert np.all((abs(exact.loo() - by_weighting) < 5 * error + 1e-9)[steady])
    assert steady.any() or fit.n == 1
    assert_predicts_as_its_draws_do(fit, draws)


@pytest.mark.parametrize("name", NEAR_MISSES)
def test_a_near_miss_is_declined_with_its_reason(name):
    declare, reason = NEAR_MISSES[name]
    with pytest.raises(be.NotConjugate, match=reason) as declined:
        be.from_pymc(built(declare)).exact()
    assert "looks conjugate" not in str(declined.value)


def test_the_density_test_stops_a_wrong_match(monkeypatch):
    right = be.Poisson.update_law
    monkeypatch.setattr(
        be.Poisson, "update_law", lambda *given: right(given[0], right(*given), given[2])
    )
    with pytest.raises(be.NotConjugate, match="looks conjugate"):
        be.from_pymc(built(SPELLINGS["poisson"])).exact()


def test_results_carry_names_dims_and_coords():
    fit = be.from_pymc(built(SPELLINGS["p[idx]"]))
    exact, hits, misses = fit.exact(), np.bincount(GROUP, HITS), np.bincount(GROUP, COUNTS)
    np.testing.assert_allclose(exact["p"].ppf(0.1), stats.beta(2 + hits, 3 + misses).ppf(0.1))
    assert list(exact.draws(5, seed=1).posterior["p"].arm) == ["a", "b", "c"]
    assert "p[b]" in repr(exact)
    twin = be.Binomial(p=be.Prior("Beta", alpha=2, beta=3))
    twin = twin.fit(HITS, trials=HITS + COUNTS, by=np.array(list("abc"))[GROUP]).exact()
    assert exact.contrast("p", "b", "a").prob_greater == pytest.approx(
        twin.contrast("p", "b", "a").prob_greater, abs=1e-9
    )


def test_deterministics_are_exact_where_they_can_be():
    def declare():
        pm.Deterministic("sigma", sigma := pt.sqrt(v := variance()))
        pm.Deterministic("capped", pt.minimum(v, 1e3))
        normal(3, sigma)

    exact = be.from_pymc(built(declare)).exact()
    law = stats.invgamma(3 + N / 2, scale=4 + ((Y - 3) ** 2).sum() / 2)
    assert exact["sigma"].ppf(0.9) == pytest.approx(law.ppf(0.9) ** 0.5, rel=1e-12)
    assert (list(exact), exact.simulated) == (["v", "sigma"], ("capped",))
    assert abs(exact["capped"].mean() - law.mean()) < 5 * law.std() / 200_000**0.5


def test_a_regression_predicts_as_least_squares_does():
    import statsmodels.api as sm

    def declare():
        mu = pm.Flat("a") + pm.Flat("b") * pm.Data("x", X1) + 100
        normal(mu, pt.sqrt(PowerLaw("v", -1.0)) * pm.Data("w", W), observed=Y)

    exact, new = be.from_pymc(built(declare)).exact(), np.array([-3.0, 0.0, 9.0])
    theirs = sm.WLS(Y, X[:, :2], weights=W**-2).fit()
    np.testing.assert_allclose(exact["b"].interval(0.95), theirs.conf_int()[1], rtol=1e-9)
    expected = theirs.get_prediction(sm.add_constant(new), weights=np.full(3, 0.25)).conf_int(True)
    np.testing.assert_allclose(exact.predictive(x=new, w=2).interval(0.95), expected.T, rtol=1e-9)
    with pytest.raises(be.DataError, match="do not fit"):
        exact.predictive(x=new)
    with pytest.raises(be.ModelError, match="takes x=, w=, not z="):
        exact.predictive(z=new)


def test_an_improper_posterior_is_refused():
    fit = be.from_pymc(built(lambda: normal(pm.Flat("mu", shape=4)[GROUP], 2)))
    for ask in (fit.exact, fit.sample):
        with pytest.raises(be.ImproperPosterior, match="mu is improper at position 3"):
            ask()


def test_a_plain_mean_is_not_declined_as_a_regression():
    fit = be.from_pymc(built(lambda: normal(pm.Normal("mu", 0, 5), pm.HalfNormal("sigma", 5))))
    with pytest.raises(be.NotConjugate, match="standard deviation of the Normal variable"):
        fit.exact()


def test_a_number_that_is_no_category_has_no_probability():
    model = built(lambda: pm.Categorical("y", pm.Dirichlet("p", np.ones(3)), observed=[0, 2, 2]))
    predictive = be.from_pymc(model).exact().predictive()
    np.testing.assert_allclose(predictive.pmf([-1, 0, 1.5, 2, 3]), [0, 2 / 6, 0, 3 / 6, 0])
