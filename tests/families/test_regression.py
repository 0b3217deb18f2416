"""LinearRegression against NIST's certified values, statsmodels and refits."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.formula.api as smf
from scipy import stats

import bayes_est as be
from bayes_est import Prior
from reports.regression_digits import REQUIRED, digits


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "x": rng.normal(50, 10, 60),
            "colour": rng.choice(["red", "green", "blue"], 60),
            "z": rng.normal(size=60),
        }
    )
    return frame.assign(y=3 + 0.2 * frame.x - (frame.colour == "red") + rng.normal(size=60))


def assert_same(first, second):
    assert first.labels == second.labels
    for name, marginal in first.exact().items():
        np.testing.assert_allclose(
            marginal.interval(0.9), second.exact()[name].interval(0.9), 1e-10
        )


@pytest.mark.parametrize("batch", [None, 1, 7])
@pytest.mark.parametrize("name", REQUIRED)
def test_nist_digits(name, batch, certified, reference_data):
    found = digits(certified["linear_regression"][name], reference_data / "nist", batch)
    assert min(found) >= REQUIRED[name]


@pytest.mark.parametrize("name", ["Longley", "Pontius", "Wampler1", "Wampler5", "Filip"])
def test_nist_by_the_optimiser(name, certified, reference_data):
    entry = certified["linear_regression"][name]
    assert digits(entry, reference_data / "nist", optimiser=True)[0] >= REQUIRED[name]


@pytest.mark.parametrize("intercept", [True, False])
def test_intervals_are_those_of_statsmodels(table, intercept):
    fit = be.LinearRegression(intercept=intercept).fit(table, "y")
    ols = smf.ols("y ~ x + colour + z" + " - 1" * (not intercept), table).fit()
    theirs = ols.conf_int().rename(lambda name: name.replace("T.", "").lower())
    assert set(fit.labels) == set(theirs.index)
    intervals = np.transpose(fit.exact()["beta"].interval(0.95))
    np.testing.assert_allclose(intervals, theirs.loc[list(fit.labels)], rtol=1e-11)
    new = table.iloc[:5, ::-1].assign(x=[0, 20, 50, 80, 1000])
    expected = ols.get_prediction(new).conf_int(obs=True)
    np.testing.assert_allclose(np.transpose(fit.exact().predictive(new).interval(0.95)), expected)
    assert fit.mle().log_density == pytest.approx(ols.llf, abs=1e-8)
    np.testing.assert_allclose(fit.mle().predictive(X=new).mean(), ols.predict(new), rtol=1e-7)


def test_a_known_sigma_for_each_row_is_weighted_least_squares(table):
    sigma = np.linspace(0.5, 3, len(table))
    wls = smf.wls("y ~ x + z", table, weights=sigma**-2).fit(cov_type="fixed scale")
    post = be.LinearRegression(sigma=sigma).fit(table[["x", "z"]], table.y).exact()
    np.testing.assert_allclose(post["beta"].mean(), wls.params, rtol=1e-11)
    np.testing.assert_allclose(post["beta"].std(), wls.bse, rtol=1e-11)
    assert post.predictive([50, 0], sigma=100).std() == pytest.approx(100, rel=1e-4)


def test_evidence_is_a_multivariate_t(table):
    mu, kappa = np.array([1.0, 0.1, 0]), np.array([0.01, 3, 0.5])
    prior = Prior("NormalInverseGamma", mu=mu, kappa=kappa, alpha=2.5, beta=4)
    post = be.LinearRegression(prior=prior).fit(table[["x", "z"]], table.y).exact()
    design = np.c_[np.ones(60), table.x, table.z]
    marginal = stats.multivariate_t(design @ mu, 1.6 * (np.eye(60) + design / kappa @ design.T), 5)
    assert post.log_evidence == pytest.approx(marginal.logpdf(table.y), abs=1e-8)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("grouped", [False, True])
def test_levels_may_first_appear_in_a_later_batch(table, intercept, grouped):
    table = table.sort_values("colour", ascending=False).assign(size=np.resize(["s", "l"], 60))
    by = np.resize([1, 1, 2, 2], 60) if grouped else None
    estimator = be.LinearRegression(intercept=intercept)
    fit, whole = estimator.fit([], []), estimator.fit(table, "y", by=by)
    for rows in np.split(np.arange(60), [1, 9, 30, 30, 55]):
        fit = fit.update(table.iloc[rows], "y", by=by[rows] if grouped else None)
    assert_same(fit, whole)
    np.testing.assert_allclose(fit.exact().loo(), whole.exact().loo())
    np.testing.assert_allclose(fit.exact().loo(table, "y", by=by), whole.exact().loo())


def test_columns_are_matched_by_name(table):
    first, second = table[:30], table[30:].iloc[:, ::-1]
    fit = be.LinearRegression().fit(first, "y")
    assert_same(fit.update(second, "y"), be.LinearRegression().fit(table, "y"))
    with pytest.raises(be.DataError, match="columns of X differ"):
        fit.update(second.drop(columns="z"), "y")
    with pytest.raises(be.DataError, match="colour is numbers in one part"):
        fit.update(second.assign(colour=1.0), "y")


def test_containers_agree(table):
    X, y = table.drop(columns="y"), table.y
    expected = be.LinearRegression().fit(X, y)
    columns = X.to_dict("list")
    for other in (pl.DataFrame(columns), columns, X.astype({"colour": "category"})):
        assert_same(be.LinearRegression().fit(other, list(y)), expected)
    assert_same(be.LinearRegression().fit((X, y)), expected)
    post = expected.exact()
    for row in (X.iloc[3], X.iloc[3].to_dict(), list(X.iloc[3])):
        assert post.predictive(row).mean() == pytest.approx(post.predictive(X).mean()[3])


def test_a_stated_baseline(table):
    estimator = be.LinearRegression(baseline={"colour": "red"})
    assert be.parse(str(estimator)) == estimator
    fit = estimator.fit(table[["colour"]], table.y)
    assert fit.labels == ("intercept", "colour[blue]", "colour[green]")
    assert fit.exact()["beta"].mean()[0] == pytest.approx(table.y[table.colour == "red"].mean())


def test_missing_cells_leave_their_rows_and_levels_out(table):
    holes = table.copy()
    holes.loc[0, "x"], holes.loc[1, "colour"], holes.loc[2, ["colour", "y"]] = (
        None,
        None,
        ["a", None],
    )
    fit = be.LinearRegression().fit(holes, "y")
    assert (fit.n, fit.n_missing) == (57, 3)
    assert_same(fit, be.LinearRegression().fit(table[3:], "y"))
    assert_same(fit.update(table[:2].assign(colour=None), "y"), fit)


def test_bad_predictors_are_named(table):
    estimator = be.LinearRegression()
    with pytest.raises(be.DataError, match=r"row 4 .* column z is inf"):
        estimator.fit(table.assign(z=table.z.mask(table.index == 4, np.inf)), "y")
    with pytest.raises(be.DataError, match=r"row 2 .* x is 'n\.a\.'"):
        estimator.fit({"x": ["1.5", "2", "n.a.", "4"]}, [1, 2, 3, 4])
    with pytest.raises(be.DataError, match="60 values, but there are 3 rows"):
        estimator.fit(table, [1, 2, 3])
    with pytest.raises(be.ModelError, match=r"fit\(X, y\)"):
        estimator.fit(table)
    with pytest.raises(be.LimitExceeded, match="identify rows"):
        estimator.fit({"name": [f"n{i}" for i in range(100_000)]}, np.zeros(100_000))
    post = estimator.fit(table, "y").exact()
    with pytest.raises(be.DataError, match="colour is 'pink'; expected one of"):
        post.predictive(table.assign(colour="pink"))
    with pytest.raises(be.DataError, match="no column z"):
        post.predictive(table[["x", "colour"]])
    with pytest.raises(be.DataError, match="x is missing"):
        post.predictive(table.assign(x=np.nan))


@pytest.mark.parametrize(
    ("extra", "named"),
    [
        (lambda t: 1e6 * t.x - 0.1 * t.z, "x, z, w are collinear"),
        (lambda t: 7.3 + 0 * t.x, "intercept, w are collinear"),
        (lambda t: 0 * t.x, "w is all zeros"),
        (lambda t: t.colour == "blue", r"intercept, colour\[green\], colour\[red\], w are"),
    ],
)
def test_collinear_columns_are_named(table, extra, named):
    table = table.assign(w=extra(table))
    fit = be.LinearRegression().fit(table, "y")
    with pytest.raises(be.ImproperPosterior, match=named):
        fit.exact()
    with pytest.raises(be.NoOptimum, match=named):
        fit.mle()
    prior = Prior("NormalInverseGamma", mu=0, kappa=0.1, alpha=2, beta=2)
    assert np.isfinite(be.LinearRegression(prior=prior).fit(table, "y").exact().log_evidence)


def test_a_perfect_fit_is_degenerate():
    x = np.linspace(0.1, 3.3, 9)
    fit = be.LinearRegression().fit(x, 0.7 + 0.3 * x)
    post = fit.exact()
    np.testing.assert_allclose(post["beta"].interval(0.95), [[0.7, 0.3]] * 2)
    assert post["sigma"].mean() == 0
    assert post.predictive(10).mean() == pytest.approx(3.7)
    for estimate in (fit.mle(), fit.map()):
        np.testing.assert_allclose(estimate["beta"], [0.7, 0.3])
        assert estimate["sigma"] == 0 and estimate.on_boundary
    assert all(each.degenerate and "degenerate" in repr(each) for each in (post, fit.mle()))
    with pytest.raises(be.ImproperPosterior, match="fit is perfect"):
        fit.sample()
    noisy = be.LinearRegression().fit(x, 0.7 + 0.3 * x + 1e-12 * np.sin(9 * x))
    assert not noisy.exact().degenerate
    with pytest.raises(be.ImproperPosterior, match="more rows than coefficients"):
        be.LinearRegression().fit([1, 2], [3, 7]).exact()


def test_large_offsets_cost_no_digits():
    x, y = np.array([[1.0, 2, 3, 4, 6], [2.0, 1, 5, 4, 8]])
    near, far = (be.LinearRegression().fit(x + k, y + k).exact() for k in (0, 1e11))
    assert far["beta"].mean()[1] == pytest.approx(near["beta"].mean()[1], rel=1e-14)
    assert far["sigma"].mean() == pytest.approx(near["sigma"].mean(), rel=1e-14)


def test_groups_of_very_different_sizes():
    rng = np.random.default_rng(1)
    by = rng.permutation(np.repeat(np.arange(40), [5000, 1, *range(5, 43)]))
    X, y = rng.normal(size=(len(by), 2)), rng.normal(size=len(by))
    post = be.LinearRegression().fit(X, y, by=by).exact()
    assert post.improper_groups == (1,)
    for group in (0, 2, 39):
        members = by == group
        best = np.linalg.lstsq(np.c_[np.ones(members.sum()), X[members]], y[members])[0]
        np.testing.assert_allclose(post["beta"].mean()[group], best, rtol=1e-10)
    with pytest.raises(be.DataError, match="group="):
        post.predictive(X[:3])


def test_other_priors_match_posteriordb(reference_data):
    folder = reference_data / "posteriordb"
    entry = json.loads((folder / "reference.json").read_text())["posteriors"][
        "kidiq-kidscore_momiq"
    ]
    estimator = be.LinearRegression(sigma=Prior("HalfCauchy", beta=2.5))
    fit = estimator.fit(pd.read_csv(folder / entry["file"]), "kid_score")
    post = fit.posterior(seed=1)
    assert post.source == "quadrature"
    found = [*post["beta"].mean(), post["sigma"].mean()]
    for mean, truth in zip(found, entry["parameters"].values(), strict=True):
        assert abs(mean - truth["quadrature_mean"]) < 4 * truth["quadrature_sd"] / 4000**0.5
    flat = be.LinearRegression().fit(pd.read_csv(folder / entry["file"]), "kid_score").exact()
    ends = [each.predictive([80, 120]).interval(0.95) for each in (post, flat)]
    np.testing.assert_allclose(*ends, atol=0.3)


def test_the_report_notices_a_curve(tmp_path):
    rng = np.random.default_rng(2)
    x = pd.Series(rng.uniform(0, 4, 80), name="<dose>")
    fit = be.LinearRegression().fit(x, x**2 + rng.normal(0, 0.3, 80))
    page = fit.report(tmp_path / "report.html", seed=1).read_text()
    assert "Verdict: agree" in page and "<dose>" not in page
    assert "differ from normal noise in curvature" in page
    assert all(f">{title}<" in page for title in ("Coefficients", "Fit", "Residuals"))
