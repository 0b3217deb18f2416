import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayes_est as be
from bayes_est.checks.study.design import Design, Truth
from bayes_est.checks.study.methods import _RANK_DRAWS, Judge
from bayes_est.cli import main
from bayes_est.families import REGISTRY

EXAMPLES = [example for family in REGISTRY.values() for example in family.examples]
STANDARD = {"mu": 1, "sigma": 2}


def assert_near(row, measure, expected):
    assert abs(row[measure] - expected) < 4 * row[f"{measure}_se"], (measure, row, expected)


@pytest.fixture(scope="module")
def normal():
    return be.study(be.Normal(), truth=STANDARD, n=[5, 50], replicates=20_000, seed=1)


@pytest.mark.parametrize("n", [5, 50])
def test_recovers_the_textbook_results(normal, n):
    table = normal.table.loc[n]
    assert_near(table.loc["mle", "mu"], "bias", 0)
    assert_near(table.loc["mle", "mu"], "variance", 4 / n)
    assert_near(table.loc["mle", "variance"], "bias", -4 / n)
    assert_near(table.loc["mle", "variance"], "variance", 32 * (n - 1) / n**2)
    assert_near(table.loc["mle", "variance"], "mse", 16 * (2 * n - 1) / n**2)
    assert_near(table.loc["map", "variance"], "bias", 4 * (n - 1) / (n + 2) - 4)
    assert_near(table.loc["bayes", "variance"], "bias", 4 * (n - 1) / (n - 3) - 4)
    np.testing.assert_allclose(table.mse, table.bias**2 + table.variance, rtol=1e-10)


@pytest.mark.parametrize("n", [5, 50])
def test_coverage(normal, n):
    for parameter in ("mu", "sigma", "variance"):
        assert_near(normal.table.loc[n, "bayes", parameter], "coverage", 0.95)
    wald = 2 * stats.t.cdf(stats.norm.ppf(0.975) * np.sqrt((n - 1) / n), n - 1) - 1
    assert_near(normal.table.loc[n, "mle", "mu"], "coverage", wald)


def test_monte_carlo_errors_match_the_scatter_between_runs():
    rows = [
        be.study(be.Poisson(), {"mu": 3}, 8, 500, seed, methods="mle").table.iloc[0]
        for seed in range(100)
    ]
    for measure in ("bias", "variance", "mse", "coverage"):
        scatter = np.std([row[measure] for row in rows], ddof=1)
        stated = np.mean([row[f"{measure}_se"] for row in rows])
        assert abs(scatter / stated - 1) < 4 / np.sqrt(2 * 99)


def test_a_boundary_estimate_does_not_cover():
    row = be.study(be.Bernoulli(), {"p": 0.1}, 10, seed=1).table.loc[10, "mle", "p"]
    share = np.arange(11) / 10
    covers = abs(share - 0.1) <= 1.96 * np.sqrt(share * (1 - share) / 10)
    assert_near(row, "coverage", stats.binom.pmf(np.arange(11), 10, 0.1) @ covers)
    assert stats.binomtest(int(row.no_interval), 10_000, 0.9**10).pvalue > 1e-4


def test_replicates_without_an_estimate_are_counted():
    model = "Bernoulli(p=Beta(alpha=0.5, beta=0.5))"
    found = be.study(model, {"p": 0.2}, 5, seed=1)
    failed = found.table.failed.loc[5]
    assert stats.binomtest(int(failed["map", "p"]), 10_000, 0.8**5 + 0.2**5).pvalue > 1e-4
    assert failed["mle", "p"] == failed["bayes", "p"] == 0
    assert np.isnan(found.estimates[5, "map", "p"]).sum() == failed["map", "p"]
    assert "map at n = 5" in repr(found)
    nothing = be.study(be.Normal(), STANDARD, 1, 10, seed=1).table
    assert (nothing.failed == 10).all()
    assert nothing.bias.isna().all()


def test_an_infinite_variance_is_flagged(normal):
    assert "may be infinite" in " ".join(be.study("Exponential", {"lam": 1}, 2, seed=1).notes)
    assert normal.notes == ()


def design_like(example):
    """The example's model, with its own posterior mean as the truth."""
    estimator = be.parse(example.model)
    fit = estimator.fit(example.data, **example.extras)
    posterior = fit.exact()
    truth = {form: posterior[form].mean() for form in estimator.unknowns}
    conditions = estimator.conditions(fit.digest.rows)
    conditions |= {"X": example.data} if estimator.takes_predictors else {}
    return Design(Truth.of(estimator, truth, conditions.get("X")), fit.digest.n_rows, conditions)


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda example: example.model[:40])
def test_every_family_matches_fits_made_one_at_a_time(example):
    design, rng = design_like(example), np.random.default_rng(1)
    samples = design.draw(40, rng)
    fit = design.fit(samples)
    truth = fit.complete(design.truth.theta)
    judge = Judge(design, {name: np.asarray(truth[name]) for name in fit.layout.dims}, prob=0.5)
    closed, engine = judge.built_in("map", fit, samples, rng), judge._by_engine("map", samples, rng)
    means = judge.built_in("bayes", fit, samples, rng).estimates
    extras = {k: v for k, v in design.conditions.items() if k in design.estimator.extras}
    data = [example.data] * design.estimator.takes_predictors + [design.as_users_see(samples)[3]]
    single = design.estimator.fit(*data, **extras).exact()
    for name in judge.truth:
        np.testing.assert_allclose(closed.estimates[name], engine.estimates[name], 1e-5, 1e-7)
        np.testing.assert_array_equal(closed.covers[name], engine.covers[name])
        drawn = 4.5 * single[name].std() / _RANK_DRAWS**0.5 if name in single.by_draws else 0
        np.testing.assert_allclose(means[name][3], single[name].mean(), 1e-9, drawn)


def test_intervals_of_a_covariance_come_from_draws():
    truth = {"mu": {"x": 0, "y": 1}, "cov": [[1, 0.6], [0.6, 2]]}
    table = be.study(be.MvNormal(), truth, 200, 1000, seed=1, methods="bayes", prob=0.8).table
    assert_near(table.loc[200, "bayes", "cov[x, y]"], "coverage", 0.8)


def test_without_a_closed_form_it_matches_the_conjugate_twin():
    """Student's t with a million degrees of freedom is a normal that nothing recognises."""
    sampled, exact = (
        be.study(be.Normal(mu=prior, sigma=2), {"mu": 1}, 4, 100, seed=1)
        for prior in (be.Prior("StudentT", nu=1e6, mu=0, sigma=1), be.Prior("Normal", sigma=1))
    )
    np.testing.assert_allclose(*(s.estimates[4, "map", "mu"] for s in (sampled, exact)), atol=1e-4)
    gaps = sampled.estimates[4, "bayes", "mu"] - exact.estimates[4, "bayes", "mu"]
    assert np.nanmax(abs(gaps)) < 4 * np.sqrt(0.5 / 100)  # at least 100 effective draws
    assert sampled.table.failed.sum() == 0


def test_replicates_do_not_share_hyperparameters():
    """mu ~ N(m, 1) with m ~ N(0, 1) is mu ~ N(0, √2), for each replicate by itself."""
    nested, flat = (
        be.study(f"Normal(mu={prior}, sigma=1)", {"mu": 5}, 2, 6, seed=1, methods="map")
        for prior in ("Normal(mu=Normal(mu=0, sigma=1), sigma=1)", f"Normal(mu=0, sigma={2**0.5})")
    )
    np.testing.assert_allclose(*(s.estimates[2, "map", "mu"] for s in (nested, flat)), rtol=1e-6)


def test_a_users_own_functions():
    def student(y):
        interval = stats.t.ppf([0.025, 0.975], 4) * y.std(ddof=1) / np.sqrt(5) + y.mean()
        return {"mu": y.mean(), "mu_interval": interval, "variance": y.var(ddof=1)}

    def fussy(y):
        y.sort()  # must not reach the other functions
        return {"mu": 1 / float(y[0] > 0)}

    functions = {"fussy": fussy, "student": student, "first": lambda y: {"mu": y[0]}}
    table = be.study(be.Normal(), STANDARD, 5, 2000, seed=1, functions=functions).table.loc[5]
    assert list(table.loc["student"].index) == ["mu", "variance"]
    assert table.coverage["student", "mu"] == table.coverage["bayes", "mu"]
    assert np.isnan(table.coverage["student", "variance"])
    assert_near(table.loc["student", "variance"], "bias", 0)
    assert_near(table.loc["first", "mu"], "bias", 0)
    chance = 1 - stats.norm.cdf(0.5) ** 5
    assert stats.binomtest(int(table.failed["fussy", "mu"]), 2000, chance).pvalue > 1e-4


def test_labels_conditions_and_a_wrong_model():
    share = {"share": lambda y: [np.mean(y == "b"), np.mean(y == "a")]}
    found = be.study(be.Categorical(), {"p": {"b": 0.3, "a": 0.7}}, 9, 200, 1, functions=share)
    np.testing.assert_allclose(*(found.estimates[9, m, "p[b]"] for m in ("share", "mle")))
    table = be.study(be.Binomial(), {"p": 0.3}, [2, 3], seed=1, trials=[10, 20, 70]).table
    assert_near(table.loc[2, "mle", "p"], "variance", 0.21 / 30)
    assert_near(table.loc[3, "mle", "p"], "variance", 0.21 / 100)
    table = be.study(be.Normal(sigma=[1, 2]), {"mu": 0}, 2, seed=1).table
    assert_near(table.loc[2, "mle", "mu"], "variance", 1 / (1 + 1 / 4))
    table = be.study(be.Normal(sigma=1), STANDARD, 4, seed=1).table
    assert_near(table.loc[4, "bayes", "mu"], "coverage", 2 * stats.norm.cdf(1.96 / 2) - 1)


def test_regression(tmp_path, capsys):
    X = pd.DataFrame({"dose": np.arange(12.0), "arm": list("ab") * 6})
    truth = {"beta": {"dose": 2, "intercept": 1, "arm[b]": -1}, "sigma": 3}
    table = be.study(be.LinearRegression(), truth, [3, 8], 4000, seed=1, X=X).table
    design = np.column_stack([np.ones(8), X.dose[:8], X.arm[:8] == "b"])
    slope = table.loc[8, "mle", "beta[dose]"]
    assert_near(slope, "bias", 0)
    assert_near(slope, "variance", 9 * np.linalg.inv(design.T @ design)[1, 1])
    assert_near(table.loc[8, "mle", "variance"], "bias", -9 * 3 / 8)
    assert_near(table.loc[8, "bayes", "beta[arm[b]]"], "coverage", 0.95)
    assert (table.failed[3] == 4000).all()
    X.to_csv(tmp_path / "x.csv", index=False)
    arguments = [
        "--truth",
        "beta=[1, 2, -1], sigma=3",
        "--predictors",
        tmp_path / "x.csv",
        "--json",
    ]
    out = run(capsys, "LinearRegression", *arguments, "-n", 8, "--replicates", 4000, "--seed", 1)[1]
    assert [row["mse"] for row in json.loads(out)["table"]] == pytest.approx(list(table.mse[8]))


def test_a_large_offset_and_other_sizes_change_nothing(normal):
    far = be.study(be.Normal(), {"mu": 1e9, "sigma": 2}, 5, 20_000, seed=1).table
    np.testing.assert_allclose(far.mse, normal.table.loc[[5]].mse, rtol=1e-5)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"truth": {"mu": 0}}, "needs one value for variance"),
        ({"truth": STANDARD | {"variance": 4}}, "needs one value for variance"),
        ({"truth": STANDARD | {"nu": 4}}, "truth has nu"),
        ({"truth": {"mu": 0, "sigma": -1}}, "positive"),
        ({"truth": [0, 1]}, "must map"),
        ({"n": [5, 0]}, "whole number"),
        ({"n": []}, "whole number"),
        ({"replicates": 1}, "at least 2"),
        ({"replicates": 10**10}, "fewer replicates"),
        ({"n": 10**12}, "smaller n"),
        ({"prob": 95}, "between 0 and 1"),
        ({"methods": ["median"]}, "methods takes"),
        ({"trials": 3}, "takes no trials"),
        ({"functions": {"median": np.median}}, "must say what it estimates"),
        ({"functions": {"f": lambda y: {"mu": y}}}, "of the shape"),
        ({"functions": {"mle": np.mean}}, "built-in"),
        ({"estimator": "Binomial", "truth": {"p": 0.5}}, "needs trials"),
        ({"estimator": "Binomial", "truth": {"p": 0.5}, "trials": [3, 4]}, "too few"),
        ({"estimator": "Categorical", "truth": {"p": [0.5, 0.6]}}, "sum to 1"),
        ({"estimator": "MvNormal", "truth": {"mu": [0], "cov": np.eye(2)}}, "differ in size"),
    ],
)
def test_bad_input(changes, message):
    arguments = {"estimator": be.Normal(), "truth": STANDARD, "n": 5, "replicates": 10}
    with pytest.raises(be.BayesEstError, match=message):
        be.study(**arguments | changes)


def test_plot(normal):
    figure = normal.plot("variance")
    titles = [axes.get_title("left") for axes in figure.axes]
    assert titles == [f"{m} of variance" for m in ("Bias", "Variance", "MSE", "Coverage")]
    drawn = figure.axes[0].lines[0].get_ydata()
    assert list(drawn) == [normal.table.bias[n, "mle", "variance"] for n in (5, 50)]


def run(capsys, *arguments):
    with pytest.raises(SystemExit) as stop:
        main(["study", *map(str, arguments)])
    return stop.value.code or 0, *capsys.readouterr()


def test_command(capsys, tmp_path, normal):
    arguments = ["Normal", "--truth", "mu=1,", "--truth", "sigma = 2", "--n", "5,50", "--seed", 1]
    status, out, _ = run(capsys, *arguments, "--replicates", 20_000, "--json")
    assert status == 0
    assert [row["mse"] for row in json.loads(out)["table"]] == list(normal.table.mse)
    truth = "p={'<b>': 0.5, '$x$': 0.5}"
    status, out, _ = run(
        capsys, "Categorical", "--truth", truth, "-n", 3, "-o", tmp_path / "s.html"
    )
    assert (status, "p[<b>]" in out) == (0, True)
    assert "p[&lt;b&gt;]" in (tmp_path / "s.html").read_text()


@pytest.mark.parametrize(
    ("truth", "n"), [("mu=len('a')", "5"), ("3", "5"), ("mu=1,mu=2", "5"), ("mu=1", "1,000")]
)
def test_command_refuses(capsys, truth, n):
    status, out, err = run(capsys, "Poisson", "--truth", truth, "--n", n)
    assert (status, out) == (2, "")
    assert err.startswith("Error:")
