"""Parameters without a conjugate prior, and ends of a support, against SciPy and quadrature."""

import decimal
import itertools

import numpy as np
import pytest
from scipy import integrate, optimize, stats

import bayes_est as be
from bayes_est import Prior


def draw(distribution, size=40, seed=0):
    return distribution.rvs(size, random_state=np.random.default_rng(seed))


TRUTHS = {
    "Gamma": lambda alpha, beta: stats.gamma(alpha, scale=1 / beta),
    "InverseGamma": lambda alpha, beta: stats.invgamma(alpha, scale=beta),
    "Weibull": lambda alpha, beta: stats.weibull_min(alpha, scale=beta),
    "NegativeBinomial": lambda n, p: stats.nbinom(n, p),
    "Laplace": lambda mu, b: stats.laplace(mu, b),
    "Pareto": lambda alpha, m: stats.pareto(alpha, scale=m),
    "Uniform": lambda lower, upper: stats.uniform(lower, upper - lower),
}
VALUES = {"NegativeBinomial": (1.5, 0.2), "Uniform": (-1.0, 3.0)}


def sample(name, **options):
    return draw(TRUTHS[name](*VALUES.get(name, (2.5, 3.0))), **options)


def log_likelihood(name, y, first, second):
    distribution = TRUTHS[name](np.asarray(first)[..., None], np.asarray(second)[..., None])
    return (distribution.logpmf if name == "NegativeBinomial" else distribution.logpdf)(y).sum(-1)


@pytest.mark.parametrize("name", ["Gamma", "InverseGamma", "Weibull", "NegativeBinomial"])
def test_mle_of_both_parameters(name):
    y = sample(name)
    mle = getattr(be, name)().fit(y).mle()
    ours = np.array(list(mle.values()))
    best = optimize.minimize(
        lambda x: -log_likelihood(name, y, *x), 0.9 * ours, method="Nelder-Mead", tol=1e-10
    )
    np.testing.assert_allclose(ours, best.x, rtol=1e-6)
    assert mle.log_density == pytest.approx(-best.fun, abs=1e-9)


@pytest.mark.parametrize("name", ["Gamma", "InverseGamma", "Weibull", "Pareto"])
@pytest.mark.parametrize("scale", [1e-9, 1e9])
def test_defaults_have_no_units(name, scale):
    y, estimator = sample(name), getattr(be, name)()
    first, second = (estimator.fit(data).map()["alpha"] for data in (y, y * scale))
    assert first == pytest.approx(second, rel=1e-6)


@pytest.mark.parametrize("name", TRUTHS)
def test_draws_match_a_grid_of_scipy_densities(name):
    y = sample(name)
    fit = getattr(be, name)().fit(y)
    run = fit.problem.run_long_enough(seed=1)
    assert not run.convergence.problems
    draws = [value.ravel() for value in run.values.values()]
    edges = [np.unique(np.quantile(each, np.linspace(0, 1, 241))) for each in draws]
    edges = [np.sort(np.r_[each, np.linspace(each[0], each[-1], 60)[1:-1]]) for each in edges]
    grid = np.meshgrid(*((each[1:] + each[:-1]) / 2 for each in edges), indexing="ij")
    logs = log_likelihood(name, y, *grid)
    for form, values in zip(run.values, grid, strict=True):
        logs -= np.log(values) if fit.estimator.priors[form].name == "ScaleFree" else 0
    mass = np.exp(logs - logs.max()) * np.outer(*map(np.diff, edges))
    for axis, each in enumerate(draws):
        cdf = np.r_[0, mass.sum(axis=1 - axis).cumsum()] / mass.sum()
        levels = np.array([0.1, 0.5, 0.9])
        reached = np.interp(np.quantile(each, levels), edges[axis], cdf)
        errors = np.sqrt(levels * (1 - levels) / run.convergence.effective)
        assert np.all(abs(reached - levels) < 4.5 * errors)


@pytest.mark.parametrize("name", TRUTHS)
def test_collapsed_form_batches_weights_and_groups(name):
    y, estimator = sample(name), getattr(be, name)()
    by, weights = np.repeat(["b", "a"], [29, 11]), np.resize([1, 3, 0, 2], 40)
    whole = estimator.fit(y, by=by, weights=weights)
    parts = estimator.fit([], by=[])
    for rows in np.split(np.arange(40), [7, 7, 33])[::-1]:
        parts = parts.update(y[rows], by=by[rows], weights=weights[rows])
    assert parts.digest.statistic.matches(whole.digest.statistic)
    alone = estimator.fit(np.repeat(y[:29], weights[:29])).mle()
    for form, value in alone.items():
        assert parts.mle()[form][1] == pytest.approx(value, rel=1e-6)
    point = {form: value[0] for form, value in whole.problem.run(5, 1, seed=1).values.items()}
    rows = whole.digest.rows
    by_scipy = (
        estimator.row_log_density(whole.problem.outcomes.at_rows(point, rows), rows) @ rows.weights
    )
    np.testing.assert_allclose(whole.problem.target.terms(point, (5,))[1].sum(axis=1), by_scipy)


@pytest.mark.parametrize("spread", [3e-2, 1e-3, 1e-6])
def test_a_gamma_of_values_close_together(spread):
    y = 1e7 * (1 + spread * draw(stats.norm()))
    with decimal.localcontext(prec=50):
        exact = [decimal.Decimal(value) for value in y]
        gap = float((sum(exact) / 40).ln() - sum(value.ln() for value in exact) / 40)
    # log(alpha) − digamma(alpha) = gap, by its series in 1/alpha.
    inverse = optimize.brentq(lambda u: u / 2 + u**2 / 12 - u**4 / 120 - gap, 0, 1, xtol=1e-30)
    mle = be.Gamma().fit(y[:11]).update(y[11:]).mle()
    assert mle["alpha"] == pytest.approx(1 / inverse, rel=1e-6)
    if spread > 1e-2:  # closer together, SciPy's own terms cancel
        by_scipy = log_likelihood("Gamma", y, mle["alpha"], mle["beta"])
        assert mle.log_density == pytest.approx(by_scipy, abs=1e-8)


def test_prior_draws_of_a_uniform_keep_their_ends_in_order():
    ends = {end: Prior("Normal", mu=mu, sigma=3) for end, mu in (("lower", 0), ("upper", 1))}
    tree = be.Uniform(**ends).fit([0.2, 0.5]).prior_predictive(50, seed=1)
    assert (tree.prior["lower"] < tree.prior["upper"]).all()


def test_weibull_with_censoring():
    times = sample("Weibull")
    y, censored = np.minimum(times, 3), times > 3
    mle = be.Weibull().fit(y, censored=censored).mle()
    alpha, _, beta = stats.weibull_min.fit(stats.CensoredData.right_censored(y, censored), floc=0)
    assert (mle["alpha"], mle["beta"]) == pytest.approx((alpha, beta), rel=1e-4)


def test_a_weibull_scale_in_any_form():
    y = sample("Weibull")
    for alpha in (1.5, 2.5):  # one compiled graph must not serve both
        mle = be.Weibull(alpha=alpha, lam=Prior("Gamma", alpha=1, beta=1)).fit(y).mle()
        assert mle["beta"] == pytest.approx(np.mean(y**alpha) ** (1 / alpha))
    with pytest.raises(be.ModelError, match="needs a known alpha"):
        be.Weibull(lam=Prior("Gamma", alpha=1, beta=1))


@pytest.mark.parametrize("size", [2, 3, 4, 9, 40, 101])
@pytest.mark.parametrize(("level", "scale"), [(0, 1), (1e7, 0.1), (0, 1e-9)])
def test_the_mle_of_a_laplace_is_the_median(size, level, scale):
    y = level + scale * sample("Laplace", size=size)
    mle = be.Laplace().fit(y).mle()
    assert mle["mu"] == pytest.approx(np.median(y), rel=1e-15, abs=1e-7 * scale / size**0.5)
    assert mle["b"] == pytest.approx(abs(y - np.median(y)).mean(), rel=1e-6)


def test_a_median_has_no_standard_error_from_curvature():
    y = np.random.default_rng(1).laplace(1.5, 2, (100, 9)).round(2)
    mle = be.Laplace().fit(y.ravel(), by=np.repeat(range(100), 9)).mle()
    np.testing.assert_allclose(mle["mu"], np.median(y, axis=1), atol=1e-9)
    assert np.isnan(mle.se["mu"]).all()
    np.testing.assert_allclose(mle.se["b"], mle["b"] / 3, rtol=1e-4)


def test_ends_come_back_exactly():
    y = 0.1 + sample("Pareto") / 3
    for estimator in (
        be.Uniform(),
        be.Uniform(lower=0),
        be.Uniform(lower=-0.3),
        be.Uniform(upper=20),
    ):
        fit = estimator.fit(y)
        for estimate in (fit.mle(), fit.map()):
            assert estimate.on_boundary
            for end, value in estimate.items():
                assert value == (y.max() if end == "upper" else y.min())
                assert np.isnan(estimate.se[end])
    mle = be.Pareto().fit(y).mle()
    assert (mle["m"], mle.boundary["m"], mle.boundary["alpha"]) == (y.min(), True, False)
    assert mle["alpha"] == pytest.approx(1 / np.log(y / y.min()).mean(), rel=1e-6)
    assert be.Uniform(lower=0, upper=Prior("Pareto", alpha=2, m=50)).fit(y).map()["upper"] == 50


@pytest.mark.parametrize("known", [{}, {"lower": -2}, {"upper": 5}])
def test_default_uniforms_have_closed_forms(known):
    y = sample("Uniform", size=9)
    fit = be.Uniform(**known).fit(y)
    check = fit.crosscheck(seed=1)
    assert (check.verdict, check.reference) == ("agree", "exact"), check.reason
    predictive = fit.exact().predictive()
    cuts = [-np.inf, -2, y.min(), y.max(), 5, np.inf]
    for power, expected in enumerate([1, predictive.mean(), predictive.moment(2)]):
        pieces = [
            integrate.quad(lambda x, k=power: x**k * predictive.pdf(x), *ends)[0]
            for ends in itertools.pairwise(cuts)
        ]
        assert sum(pieces) == pytest.approx(expected)


def test_the_default_interval_of_an_upper_end_is_the_textbook_one():
    low, high = be.Uniform(lower=10).fit([11, 13, 18]).exact()["upper"].interval(0.9)
    assert (low, high) == pytest.approx(10 + 8 * np.array([0.95, 0.05]) ** (-1 / 3))


@pytest.mark.parametrize(
    ("estimator", "y", "message"),
    [
        (be.Geometric(), [1, 0], "1 or more"),
        (be.LogNormal(), [1, 0], "above 0"),
        (be.Pareto(m=2), [3, 1.5], "at least m = 2"),
        (be.Uniform(lower=0), [3, -1], "lower = 0"),
        (be.HalfNormal(), [3, -1], "0 or more"),
    ],
    ids=str,
)
def test_values_outside_the_support(estimator, y, message):
    with pytest.raises(be.DataError, match=f"row 1 .*{message}"):
        estimator.fit(y)


@pytest.mark.parametrize("name", [name for name in TRUTHS if name != "NegativeBinomial"])
@pytest.mark.parametrize("y", [[], [2.3], [2.3] * 5])
def test_constant_data_give_no_confident_number(name, y):
    fit = getattr(be, name)().fit(y)
    with pytest.raises(be.ImproperPosterior):
        fit.sample()
    with pytest.raises(be.NoOptimum):
        fit.mle()


@pytest.mark.parametrize(
    ("estimator", "y"),
    [
        (be.NegativeBinomial(), [0, 0, 0]),
        (be.NegativeBinomial(n=Prior("HalfFlat")), [0, 9, 2, 30]),
        (be.Weibull(beta=Prior("HalfFlat")), [1, 9, 2, 30]),
    ],
    ids=str,
)
def test_other_improper_posteriors(estimator, y):
    with pytest.raises(be.ImproperPosterior):
        estimator.fit(y).sample()


@pytest.mark.parametrize("copies", [1, 5, 200])
@pytest.mark.parametrize("counts", [[4, 5, 5, 6, 4, 5], [2, 3, 3, 4], [0, 1, 1]])
def test_counts_less_variable_than_poisson_have_no_mle(counts, copies):
    with pytest.raises(be.NoOptimum):
        be.NegativeBinomial().fit(counts * copies).mle()


def test_without_statistics_every_row_is_kept():
    assert be.Weibull(alpha=2).why_no_statistics is be.Gamma().why_no_statistics is None
    y = sample("NegativeBinomial", size=150_000)
    fit = be.NegativeBinomial().fit(y[:120_000]).update(y[120_000:])
    assert fit.digest.has_all_rows
    assert abs(fit.mle()["n"] - 1.5) < 4 * fit.mle().se["n"]
    with pytest.raises(be.NotConjugate, match="for n"):
        fit.exact()
    with pytest.raises(be.ModelError, match="no sufficient statistics"):
        be.NegativeBinomial().fit(iter([y]))


def test_lognormal_densities_are_on_the_scale_of_the_data():
    y, prior = sample("Gamma"), Prior("NormalInverseGamma", mu=0, kappa=1, alpha=2, beta=1)
    direct, logs = be.LogNormal(prior=prior).fit(y), be.Normal(prior=prior).fit(np.log(y))
    assert direct.exact().log_evidence == pytest.approx(logs.exact().log_evidence - np.log(y).sum())


@pytest.mark.parametrize(("n", "a", "b"), [(0.3, 0.6, 2), (40, 3e6, 9e7), (2.5, 900, 0.4)])
def test_negative_binomial_predictive_far_from_the_example(n, a, b):
    prior = Prior("Beta", alpha=a, beta=b)
    predictive = be.NegativeBinomial(n=n, p=prior).fit([]).exact().predictive()
    counts = np.arange(1500)
    np.testing.assert_allclose(
        predictive.cdf(counts[::50]), predictive.pmf(counts).cumsum()[::50], atol=1e-7
    )


@pytest.mark.parametrize("name", ["Weibull", "Laplace", "Pareto"])
def test_reports(name, tmp_path):
    page = getattr(be, name)().fit(sample(name)).report(tmp_path / "r.html", seed=1).read_text()
    assert f"{name} model" in page and "Verdict: disagree" not in page
