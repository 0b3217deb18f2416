import numpy as np
import pymc as pm
import pytest
from scipy import optimize, stats

import bayes_est as be
from bayes_est import Prior
from bayes_est.engine import optimise

Y = np.array([4.1, 5.6, 3.2, 6.3, 4.9, 5.2, 2.8, 5.9])


def test_modes_come_from_find_map(monkeypatch):
    calls, real = [], pm.find_MAP
    monkeypatch.setattr(pm, "find_MAP", lambda **kw: calls.append(1) or real(**kw))
    fit = be.Normal().fit(Y)
    fit.mle(), fit.map()
    assert len(calls) == 2


def collinear_regression():
    rng = np.random.default_rng(0)
    x = 1000 + rng.normal(size=(200, 1)) + 0.01 * rng.normal(size=(200, 6))
    with pm.Model() as model:
        log_odds = pm.Normal("a", 0, 1e4) + x @ pm.Normal("b", 0, 100, shape=6)
        pm.Bernoulli("y", logit_p=log_odds, observed=rng.random(200) < 0.4)
    return be.from_pymc(model)


def far_mode():
    """The data's own start climbs to the lower mode, near 5."""
    return be.Normal(mu=Prior("StudentT", nu=3, mu=0, sigma=0.01), sigma=1).fit([5.2])


@pytest.mark.parametrize("make", [lambda: be.Gamma().fit(1e6 * Y), collinear_regression, far_mode])
def test_find_map_itself_ends_near_the_reported_mode(make, monkeypatch):
    ends, real = [], optimise._find_map
    monkeypatch.setattr(optimise, "_find_map", lambda *a: ends.append(real(*a)) or ends[-1])
    fit = make()
    mode, found = fit.map(), fit.problem.target.density.values(ends[-1][0])
    for name in mode.variables:
        assert np.all(abs(found[name][0] - mode[name]) < 0.02 * mode.se[name])


@pytest.mark.parametrize(("successes", "trials"), [(0, 10), (10, 10), (0, 10**9), (10**9, 10**9)])
def test_a_boundary_comes_back_exactly(successes, trials):
    fit = be.Binomial().fit(successes, trials=trials)
    for estimate in (fit.mle(), fit.map()):
        assert estimate["p"] == successes / trials
        assert estimate.on_boundary
        assert np.isnan(estimate.se["p"])


def test_near_a_boundary_is_not_on_it():
    mle = be.Binomial().fit(1, trials=10**12).mle()
    assert not mle.on_boundary
    assert mle["p"] == pytest.approx(1e-12, rel=1e-6)
    faint = be.Binomial(p=Prior("Beta", alpha=1.001, beta=1)).fit(0, trials=10).map()
    assert faint["p"] == pytest.approx(0.001 / 10.001, rel=1e-6)


def test_empty_cells_are_exactly_zero():
    mle = be.Categorical(categories=list("abcd")).fit(list("aaac")).mle()
    np.testing.assert_allclose(mle["p"], [0.75, 0, 0.25, 0], rtol=1e-9, atol=0)
    se = (0.75 * 0.25 / 4) ** 0.5
    np.testing.assert_allclose(mle.se["p"], [se, np.nan, se, np.nan], rtol=1e-5)
    assert be.Poisson().fit([0, 0]).mle()["mu"] == 0
    assert list(be.Categorical(categories=["a", "b"]).fit(["b"]).mle()["p"]) == [0, 1]


def test_a_prior_can_set_the_boundary():
    fit = be.Normal(mu=Prior("Uniform", lower=0, upper=3), sigma=Prior("HalfFlat")).fit(Y)
    assert fit.map()["mu"] == 3
    assert fit.map()["sigma"] == pytest.approx(np.sqrt(np.mean((Y - 3) ** 2)), rel=1e-7)
    assert fit.mle()["mu"] == pytest.approx(Y.mean())


@pytest.mark.parametrize(
    "fit",
    [
        be.Categorical(p=Prior("Dirichlet", a=0.5), categories=list("abc")).fit(list("aab")),
        be.Binomial(p=Prior("Beta", alpha=0.5, beta=0.5)).fit(0, trials=10),
        be.Binomial(p=Prior("Kumaraswamy", a=0.5, b=2)).fit(0, trials=10),
        be.Normal().fit([0.1, 0.1, 0.1]),
        be.Normal(sigma=Prior("HalfNormal", sigma=1)).fit([0.1, 0.1, 0.1]),
        be.Poisson().fit([0, 0, 0]),
    ],
    ids=lambda fit: fit.title,
)
def test_an_unbounded_density_has_no_map(fit):
    with pytest.raises(be.NoOptimum):
        fit.map()


@pytest.mark.parametrize(("b", "expected"), [(0.01, 0.0), (1.0, Y.mean() - 0.5)])
def test_the_corner_of_a_laplace_prior(b, expected):
    estimate = be.Normal(mu=Prior("Laplace", mu=0, b=b), sigma=2).fit(Y).map()
    assert estimate["mu"] == pytest.approx(expected, abs=1e-9)
    assert np.isnan(estimate.se["mu"]) == (expected == 0)
    assert not estimate.on_boundary


def test_a_corner_beside_a_smooth_unknown():
    prior = Prior("Laplace", mu=4, b=0.01)
    estimate = be.Normal(mu=prior, sigma=Prior("HalfFlat")).fit(Y).map()
    assert estimate["mu"] == pytest.approx(4, abs=1e-12)
    assert estimate["sigma"] == pytest.approx(np.sqrt(np.mean((Y - 4) ** 2)), rel=1e-7)


def test_every_component_of_a_mixture_is_searched():
    parts = [Prior("Normal", mu=mu, sigma=sigma) for mu, sigma in [(-40, 1), (7, 0.01), (30, 9)]]
    fit = be.Normal(mu=Prior("Mixture", w=[0.3, 0.4, 0.3], comp_dists=parts), sigma=4).fit(Y)
    assert fit.map()["mu"] == pytest.approx(7, abs=1e-3)
    assert fit.map().other_modes


def test_non_conjugate_map_equals_scipy():
    priors = {"mu": Prior("StudentT", nu=3, mu=0, sigma=10), "sigma": Prior("HalfNormal", sigma=5)}

    def loss(v):
        prior = stats.t(3, 0, 10).logpdf(v[0]) + stats.halfnorm(0, 5).logpdf(v[1])
        return -prior - stats.norm(*v).logpdf(Y).sum()

    best = optimize.minimize(loss, [4, 1], method="Nelder-Mead", tol=1e-12)
    estimate = be.Normal(**priors).fit(Y).map()
    np.testing.assert_allclose([estimate["mu"], estimate["sigma"]], best.x, rtol=1e-6)
    assert estimate.log_density == pytest.approx(-best.fun)
    assert not estimate.other_modes


def test_each_group_has_its_own_outcome():
    fit = be.Binomial().fit([0, 3, 5, 0], trials=[4, 4, 5, 0], by=list("abcd"))
    np.testing.assert_allclose(fit.mle()["p"], [0, 0.75, 1, np.nan], rtol=1e-9)
    assert list(fit.mle().boundary["p"]) == [True, False, True, False]
    assert list(fit.mle().undefined) == ["d"]


def test_thousands_of_groups():
    rng = np.random.default_rng(1)
    y, by = (
        rng.normal(size=30_000) * np.repeat(np.geomspace(1e-6, 1e6, 3000), 10),
        np.arange(30_000) // 10,
    )
    mle = be.Normal().fit(y, by=by).mle()
    assert np.all(abs(mle["sigma"] - y.reshape(-1, 10).std(axis=1)) < 1e-6 * mle.se["sigma"])


@pytest.mark.parametrize("count", [10**9, 10**11, 10**13])
def test_a_mode_where_huge_terms_cancel(count):
    mle = be.Poisson().fit([count, count + 5]).mle()
    assert abs(mle["mu"] - (count + 2.5)) < 1e-4 * mle.se["mu"]
    assert mle.se["mu"] == pytest.approx((count / 2) ** 0.5, rel=1e-3)


def test_sampling_where_floats_are_coarse():
    y = 1e13 + 0.1 * np.random.default_rng(0).normal(size=11)
    for seed in range(6):
        draws = be.Normal().fit(y).problem.run(draws=200, seed=seed).values["mu"]
        assert abs(np.median(draws) - np.median(y)) < 0.1
