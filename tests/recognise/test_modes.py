"""The MLE and MAP of hand-written models, on data in its own units."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
import statsmodels.api as sm
from scipy import optimize, special, stats
from statsmodels.tools.numdiff import approx_hess

import bayes_est as be

RNG = np.random.default_rng(7)
NOISE, AGE, INCOME = RNG.normal(size=80), RNG.uniform(20, 70, 80), RNG.lognormal(11, 0.5, 80)
DESIGN = np.column_stack([np.ones(80), AGE, INCOME])
BOUGHT = (RNG.random(80) < special.expit(-4 + 0.04 * AGE + 3e-5 * INCOME)).astype(int)
GROUP = np.arange(80) % 8


def fit_of(declare, **options):
    with pm.Model() as model:
        declare()
    return be.from_pymc(model, **options)


def assert_matches(estimate, expected, errors):
    """Within a thousandth of a standard error, which is as far as the peers' optimisers go."""
    found, se = (
        np.hstack([each[k] for k in estimate.variables]) for each in (estimate, estimate.se)
    )
    assert np.all(abs(found - expected) < 1e-3 * se)
    np.testing.assert_allclose(se, errors, rtol=1e-4)


def polished(log_density, start):
    """SciPy's own estimate, run to convergence, and errors from statsmodels' Hessian."""
    start = np.array(start)
    best = optimize.minimize(
        lambda r: -log_density(*start * r),
        np.ones(len(start)),
        method="Nelder-Mead",
        options={"xatol": 1e-10, "fatol": 1e-13, "maxiter": 5000},
    ).x
    hessian = approx_hess(best, lambda r: log_density(*start * r))
    return start * best, abs(start) * np.sqrt(np.diag(np.linalg.inv(-hessian)))


@pytest.mark.parametrize("recognise", [True, False])
@pytest.mark.parametrize(("level", "spread"), [(52e3, 15e3), (3e-9, 1e-9), (5e9, 2e8), (1e7, 0.1)])
def test_normal(level, spread, recognise):
    y = level + spread * NOISE
    fit = fit_of(
        lambda: pm.Normal("y", pm.Uniform("mu", 0, 10), pm.HalfNormal("sigma"), observed=y),
        recognise=recognise,
    )
    mu, sigma = stats.norm.fit(y)
    assert_matches(fit.mle(), [mu, sigma], [sigma / 80**0.5, sigma / 160**0.5])


@pytest.mark.parametrize("unit", [1e-7, 3e8])
def test_gamma(unit):
    y = np.random.default_rng(1).gamma(3, unit, 80)
    fit = fit_of(lambda: pm.Gamma("y", pm.Exponential("a", 1), pm.HalfNormal("b"), observed=y))
    shape, _, scale = stats.gamma.fit(y, floc=0)
    expected = polished(
        lambda a, b: stats.gamma(a, scale=1 / b).logpdf(y).sum(), [shape, 1 / scale]
    )
    assert_matches(fit.mle(), [shape, 1 / scale], expected[1])


@pytest.mark.parametrize(("shape", "unit"), [(0.6, 1e-6), (1.7, 4e7), (40, 1e4)])
def test_weibull(shape, unit):
    y = unit * np.random.default_rng(2).weibull(shape, 80)
    fit = fit_of(lambda: pm.Weibull("y", pm.HalfNormal("a"), pm.HalfNormal("b"), observed=y))
    a, _, b = stats.weibull_min.fit(y / unit, floc=0)
    peer = polished(lambda a, b: stats.weibull_min(a, scale=b).logpdf(y).sum(), [a, b * unit])
    assert_matches(fit.mle(), *peer)


@pytest.mark.parametrize(("level", "spread"), [(52e3, 15e3), (1e7, 0.1), (3e-9, 1e-9)])
def test_student(level, spread):
    z = np.random.default_rng(3).standard_t(3, 80) + 1
    y = level + spread * z
    fit = fit_of(
        lambda: pm.StudentT(
            "y", pm.Gamma("nu", 2, 0.1), mu=pm.Normal("mu"), sigma=pm.HalfNormal("s"), observed=y
        )
    )
    best, errors = polished(lambda *theta: stats.t(*theta).logpdf(z).sum(), stats.t.fit(z))
    units = np.array([1, spread, spread])
    assert_matches(fit.mle(), best * units + [0, level, 0], errors * units)


def test_logistic():
    fit = fit_of(
        lambda: pm.Bernoulli("y", logit_p=DESIGN @ pm.Normal("b", shape=3), observed=BOUGHT)
    )
    peer = sm.Logit(BOUGHT, DESIGN).fit(disp=False, tol=1e-12)
    assert_matches(fit.mle(), peer.params, peer.bse)
    assert fit.mle().log_density == pytest.approx(peer.llf)


def test_poisson_regression_on_years():
    year = np.arange(1980.0, 2020)
    counts = np.random.default_rng(4).poisson(np.exp(9 + 0.03 * (year - 2000)))
    fit = fit_of(
        lambda: pm.Poisson("y", pt.exp(pm.Flat("a") + pm.Flat("b") * year), observed=counts)
    )
    peer = sm.GLM(counts, sm.add_constant(year), sm.families.Poisson()).fit(tol=1e-13)
    assert_matches(fit.mle(), peer.params, peer.bse)


@pytest.mark.parametrize("recognise", [True, False])
def test_longley(reference_data, certified, recognise):
    table = np.loadtxt(reference_data / "nist" / "Longley.csv", delimiter=",", skiprows=1)
    design = sm.add_constant(table[:, 1:])
    fit = fit_of(
        lambda: pm.Normal(
            "y", design @ pm.Normal("b", shape=7), pm.HalfNormal("s"), observed=table[:, 0]
        ),
        recognise=recognise,
    )
    peer = sm.OLS(table[:, 0], design).fit()
    np.testing.assert_allclose(fit.mle()["b"], peer.params, rtol=1e-6)
    np.testing.assert_allclose(fit.mle().se["b"], peer.bse * (9 / 16) ** 0.5, rtol=1e-4)


def test_a_curve_and_a_log_scale():
    dose = np.geomspace(1e-9, 1e-6, 80)
    y = 4e4 * dose / (5e-8 + dose) + 900 * NOISE

    def declare():
        mean = pm.HalfNormal("top") * dose / (pm.LogNormal("half", -16, 2) + dose)
        pm.Normal("y", mean, pt.exp(pm.Normal("log_sigma")), observed=y)

    def log_density(top, half, log_sigma):
        return stats.norm(top * dose / (half + dose), np.exp(log_sigma)).logpdf(y).sum()

    assert_matches(fit_of(declare).mle(), *polished(log_density, [4e4, 5e-8, 6.8]))


def test_a_prior_does_not_clip_the_mle():
    y = 25 - 0.4 * AGE + NOISE

    def declare():
        mu = pm.Uniform("a", 0, 10) + pm.HalfNormal("b") * AGE
        pm.Normal("y", mu, pm.Uniform("s", 0, 0.5), observed=y)

    fit, peer = fit_of(declare), sm.OLS(y, DESIGN[:, :2]).fit()
    mle = fit.mle()
    np.testing.assert_allclose([mle["a"], mle["b"], mle["s"]], [*peer.params, peer.resid.std()])
    assert (fit.map()["b"], fit.map()["s"]) == (0, 0.5)


def test_one_vector_holds_a_mean_and_a_spread():
    y = -40 + 3 * NOISE
    mle = fit_of(lambda: pm.Normal("y", (t := pm.Normal("t", shape=2))[0], t[1], observed=y)).mle()
    np.testing.assert_allclose(mle["t"], [y.mean(), y.std()])


@pytest.mark.parametrize(
    ("chance", "expected"),
    [
        (lambda: pm.Uniform("p", 0.4, 0.6), 0.0),
        (lambda: pm.Normal("p", 0.5, 1), 0.0),
        (lambda: 0.1 + 0.8 * pm.Beta("p", 2, 2), 0.0),
        (lambda: 0.9 - 0.8 * pm.Uniform("p", 0, 1), 1.0),
    ],
)
def test_a_probability_stays_a_probability(chance, expected):
    mle = fit_of(lambda: pm.Binomial("y", 20, chance(), observed=0)).mle()
    assert mle["p"] == expected
    assert mle.on_boundary


def test_a_variance_component_stays_positive():
    def declare():
        pm.Normal("y", pm.Flat("mu"), pt.sqrt(pm.HalfNormal("v") + 4), observed=NOISE)

    assert fit_of(declare).mle()["v"] == 0


def test_the_data_can_set_the_boundary():
    fit = fit_of(lambda: pm.Uniform("y", 0, pm.HalfNormal("top", 10), observed=AGE))
    assert fit.mle()["top"] == fit.map()["top"] == AGE.max()


def test_least_absolute_deviations():
    y = (52e3 + 15e3 * NOISE)[:79]
    mle = fit_of(lambda: pm.Laplace("y", pm.Flat("mu"), pm.HalfFlat("b"), observed=y)).mle()
    np.testing.assert_allclose([mle["mu"], mle["b"]], stats.laplace.fit(y), rtol=1e-7)


@pytest.mark.parametrize("seed", range(6))
def test_a_search_that_starts_on_a_corner_gives_no_standard_error(seed):
    y = np.random.default_rng(seed).laplace(1.5, 2, 9).round(2)
    mle = fit_of(
        lambda: pm.CustomDist(
            "y",
            pm.Flat("mu", initval=np.median(y)),
            pm.HalfFlat("b"),
            logp=lambda value, mu, b: -abs(value - mu) / b - pt.log(b),
            observed=y,
        )
    ).mle()
    assert mle["mu"] == pytest.approx(np.median(y), abs=1e-12)
    assert np.isnan(mle.se["mu"])


def centred():
    theta = pm.Normal("theta", pm.Normal("mu", 0, 5), pm.HalfCauchy("tau", 5), shape=8)
    pm.Normal("y", theta[GROUP], 1, observed=10 * GROUP + NOISE)


def non_centred():
    theta = pm.Normal("mu", 0, 5) + pm.HalfCauchy("tau", 5) * pm.Normal("z", shape=8)
    pm.Normal("y", theta[GROUP], 1, observed=GROUP + NOISE)


def mixture(sigma):
    y = np.r_[NOISE[:50], 9 + NOISE[50:]] * 1e3
    pm.NormalMixture(
        "y", pm.Dirichlet("w", [1, 1]), pm.Normal("mu", 0, 1e4, shape=2), sigma, observed=y
    )


def labelled_mixture():
    z = pm.Bernoulli("z", 0.5, shape=len(NOISE))
    pm.Normal("y", pm.Normal("mu", shape=2)[z], pm.HalfNormal("s", shape=2)[z], observed=NOISE)


def logistic(x, y):
    pm.Bernoulli("y", logit_p=pm.Normal("a") + pm.Normal("b") * x, observed=y)


NO_MLE = {
    "separation": (lambda: logistic(AGE, AGE > 45), "a, b.*separat"),
    "separation in large units": (lambda: logistic(INCOME, INCOME > 6e4), "separat"),
    "quasi-separation": (lambda: logistic(GROUP == 0, BOUGHT | (GROUP == 0)), "as b .*separat"),
    "all successes": (lambda: pm.Binomial("y", 9, logit_p=pm.Normal("a"), observed=9), "separat"),
    "a group of zeros": (
        lambda: pm.Poisson("y", pt.exp(pm.Normal("a", shape=8)[GROUP]), observed=GROUP * BOUGHT),
        r"a\[0\]",
    ),
    "a ridge": (
        lambda: pm.Normal("y", pm.Normal("a") + pm.Normal("b"), 1, observed=AGE),
        "do not determine a, b",
    ),
    "a curved ridge": (
        lambda: pm.Poisson("y", pm.Gamma("a", 2, 1) * pm.Gamma("b", 2, 1), observed=GROUP),
        "do not determine a, b",
    ),
    "two variances that only add up": (
        lambda: pm.Normal("y", 0, pt.sqrt(pm.HalfFlat("a") + pm.HalfFlat("b")), observed=AGE),
        "do not determine a, b",
    ),
    "collinear columns": (
        lambda: pm.Normal(
            "y",
            np.c_[DESIGN, 0.3 * AGE + 7] @ pm.Normal("b", shape=4),
            pm.HalfNormal("s"),
            observed=NOISE,
        ),
        r"do not determine b\[0\], b\[1\], b\[3\]",
    ),
    "a group without rows": (
        lambda: pm.Normal("y", pm.Normal("m", shape=9)[GROUP], 1, observed=NOISE),
        r"do not determine m\[8\]",
    ),
    "constant data": (
        lambda: pm.Normal("y", pm.Normal("m"), pm.HalfNormal("s"), observed=[3.0, 3, 3]),
        "s nears the lower end",
    ),
    "a collapsing component": (lambda: mixture(pm.LogNormal("s", 7, 1, shape=2)), "collapses"),
    "a collapsing component with labels": (labelled_mixture, "collapses"),
    "a potential": (
        lambda: (
            pm.Normal("y", mu := pm.Flat("mu"), observed=NOISE),
            pm.Potential("pen", -(mu**2)),
        ),
        "Potential pen",
    ),
    "a discrete unknown": (
        lambda: pm.Binomial("y", pm.Poisson("n", 20), 0.5, observed=GROUP),
        "every unknown is latent or discrete",
    ),
}


@pytest.mark.parametrize("name", NO_MLE)
def test_where_there_is_no_mle(name):
    declare, reason = NO_MLE[name]
    with pytest.raises(be.NoOptimum, match=reason):
        fit_of(declare).mle()


def test_a_prior_gives_separated_data_a_mode():
    def loss(v):
        eta = v[0] + v[1] * AGE
        return (np.logaddexp(0, eta) - (AGE > 45) * eta).sum() + v @ v / 2

    estimate = fit_of(lambda: logistic(AGE, AGE > 45)).map()
    best = optimize.minimize(loss, [0, 0], method="Nelder-Mead", tol=1e-12).x
    np.testing.assert_allclose([estimate["a"], estimate["b"]], best, rtol=1e-5)


@pytest.mark.parametrize(
    "declare", [centred, lambda: mixture(pm.HalfNormal("s", 1e3, shape=2))], ids=["funnel", "spike"]
)
def test_a_local_mode_of_an_unbounded_density_is_no_map(declare):
    with pm.Model() as model:
        declare()
    with pytest.raises(be.NoOptimum, match="without bound"):
        be.from_pymc(model, latent=[]).map()


def test_effects_that_are_not_latent_have_no_mle():
    with pm.Model() as model:
        non_centred()
    with pytest.raises(be.NoOptimum, match="do not determine"):
        be.from_pymc(model, latent=[]).mle()


def test_a_mixture_with_one_scale_has_an_mle():
    from sklearn.mixture import GaussianMixture

    fit = fit_of(lambda: mixture(pm.HalfNormal("s")))
    peer = GaussianMixture(2, covariance_type="tied", tol=1e-12, reg_covar=0, random_state=0)
    peer.fit(fit.problem.outcomes.table().filter(like="y").to_numpy().squeeze()[:, None])
    np.testing.assert_allclose(np.sort(fit.mle()["mu"]), np.sort(peer.means_[:, 0]), rtol=1e-6)
    assert fit.mle()["s"] ** 2 == pytest.approx(peer.covariances_.item(), rel=1e-6)


def test_components_that_change_places_are_named_and_an_order_settles_them():
    y = np.random.default_rng(0).normal(np.repeat([55, 80], 60), 5)

    def mixture(**options):
        with pm.Model() as model:
            mu = pm.Normal("mu", [55, 80], 10, **options)
            pm.NormalMixture("y", [0.5, 0.5], mu, pm.HalfNormal("s", 10), observed=y)
        return be.from_pymc(model)

    with pytest.warns(be.ConvergenceWarning, match="2 modes.*in order"):
        mixture().sample(seed=1)
    ordered = mixture(transform=pm.distributions.transforms.ordered).posterior(seed=1)["mu"]
    assert (abs(ordered.mean() - y.reshape(2, -1).mean(axis=1)) < ordered.std()).all()


@pytest.mark.parametrize("copies", [1, 3, 20])
@pytest.mark.parametrize("counts", [[5, 5, 4, 6, 5, 5, 4, 6], [2, 3, 2, 1, 2]])
def test_rounding_far_along_a_ridge_is_no_maximum(counts, copies):
    with pm.Model() as model:  # less variable than a binomial, so alpha + beta has no limit
        alpha, beta = pm.HalfNormal("alpha", 5), pm.HalfNormal("beta", 5)
        pm.BetaBinomial("y", n=10, alpha=alpha, beta=beta, observed=counts * copies)
    with pytest.raises(be.NoOptimum):
        be.from_pymc(model).mle()


@pytest.mark.parametrize("seed", range(6))
def test_tails_lighter_than_a_normals_give_no_nu(seed):
    y = np.random.default_rng(seed).uniform(-1, 1, 600)
    with pm.Model() as model:
        pm.StudentT("y", nu=pm.HalfNormal("nu", 5), sigma=pm.HalfNormal("s", 5), observed=y)
    with pytest.raises(be.NoOptimum):
        be.from_pymc(model).mle()


def test_counts_barely_more_variable_than_poisson_still_have_an_mle():
    y = np.repeat([2, 3, 7, 8], [41, 159, 159, 41])  # mean 5, variance 5.025
    ways = [np.arange(k) for k in y]

    def slope(n):
        return sum((1 / (n + k)).sum() for k in ways) - len(y) * np.log1p(5 / n)

    mle = be.NegativeBinomial().fit(y).mle()
    assert abs(mle["n"] - optimize.brentq(slope, 10, 1e5)) < 1e-5 * mle.se["n"]
