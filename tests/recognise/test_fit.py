"""What any model's fit can do, conjugate or not."""

import json
import pickle

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytest
from scipy import stats

import bayes_est as be
from bayes_est.compiler.unroll import evaluate
from bayes_est.recognise import outcomes

RNG = np.random.default_rng(3)
X = RNG.uniform(0, 10, 40)
Y = 2 + 0.5 * X + RNG.standard_t(5, 40)
PAIRS = RNG.normal(size=(40, 2))


def robust_line(x=X, y=Y):
    with pm.Model(coords={"row": [f"r{i}" for i in range(len(y))]}) as model:
        mu = pm.Normal("a", 0, 10) + pm.Normal("b", 0, 10) * pm.Data("x", x, dims="row")
        pm.StudentT("y", 5, mu=mu, sigma=pm.HalfNormal("s", 3), observed=y, dims="row")
    return model


def fit_of(declare, **coords):
    with pm.Model(coords=coords) as model:
        declare()
    return be.from_pymc(model)


@pytest.fixture(scope="module")
def line():
    return be.from_pymc(robust_line())


def test_the_model_is_unchanged():
    def state():
        variables = list(model.named_vars.values())
        leaves = pytensor.graph.traversal.graph_inputs(variables)
        values = [leaf.get_value() for leaf in leaves if hasattr(leaf, "get_value")]
        maps = (model.rvs_to_transforms, model.rvs_to_initial_values, model.rvs_to_values)
        return pytensor.dprint(variables, file="str"), pickle.dumps(values), [*map(dict, maps)]

    with pm.Model() as model:
        sigma = pm.Deterministic("sigma", pm.math.sqrt(pm.InverseGamma("v", 3, 4)))
        pm.Normal("y", pm.Normal("mu", 0, 3 * sigma), sigma, observed=pm.Data("d", Y))
    before, fit = state(), be.from_pymc(model)
    assert fit.crosscheck(seed=1).verdict == "agree"
    fit.prior_predictive(5), fit.exact().draws(5, pointwise=True)
    assert fit.model is model
    assert state() == before


def test_a_fit_does_not_follow_later_changes(line):
    x, y = X.copy(), Y.copy()
    model = robust_line(x, y)
    fit = be.from_pymc(model)
    pm.set_data({"x": -X}, model=model)
    y[:] = 0
    assert dict(fit.mle()) == dict(line.mle())


def test_predictions_at_new_data(line):
    posterior, new = line.posterior(seed=1, source="importance"), np.array([0.0, 20.0])
    a, b, s = (posterior[name].draws[:, None] for name in "abs")
    expected = stats.t(5, a + b * new, s).cdf([2, 12]).mean(axis=0)
    np.testing.assert_allclose(posterior.predictive(x=new).cdf([2, 12]), expected, rtol=1e-12)
    mle = line.mle()
    np.testing.assert_allclose(mle.predictive(x=new).mean(), mle["a"] + mle["b"] * new)
    assert posterior.predictive().mean().shape == (40,)


def test_a_likelihood_that_scipy_lacks_still_predicts():
    counts = np.r_[np.zeros(10), RNG.poisson(6, 20)]
    mle = fit_of(
        lambda: pm.ZeroInflatedPoisson(
            "y", pm.Beta("psi", 1, 1), pm.HalfFlat("mu"), observed=counts
        )
    ).mle()
    predictive, psi, mu = mle.predictive(), mle["psi"], mle["mu"]
    assert predictive.pmf(0) == pytest.approx(1 - psi + psi * np.exp(-mu))
    assert abs(predictive.mean() - psi * mu) < 4 * predictive.std() / 4000**0.5


def test_pointwise_groups_and_loo_in_pieces(line, monkeypatch):
    tree = line.sample(seed=1, draws=300, pointwise=True)
    a, b, s = (tree.posterior[name].values[..., None] for name in "abs")
    np.testing.assert_allclose(tree.log_likelihood["y"], stats.t(5, a + b * X, s).logpdf(Y))
    assert list(tree.log_likelihood["y"].row[:2]) == ["r0", "r1"]
    residuals = (tree.posterior_predictive["y"].values - a - b * X) / s
    assert stats.kstest(residuals.ravel(), stats.t(5).cdf).pvalue > 1e-3
    posterior = line.problem.posterior_from({name: tree.posterior[name].values for name in "abs"})
    whole = posterior.loo()
    monkeypatch.setattr(outcomes, "_CELLS_AT_ONCE", 1200 * 7)
    np.testing.assert_allclose(posterior.loo(), whole, rtol=1e-12)


@pytest.mark.parametrize(("dims", "rows"), [("row", 40), (None, 80)])
def test_several_observed_variables_give_one_value_a_row(dims, rows):
    def declare():
        mu = pm.Normal("mu")
        pm.Normal("u", mu, observed=PAIRS[:, 0], dims=dims)
        pm.Normal("v", mu, observed=PAIRS[:, 1], dims=dims)

    fit = fit_of(declare, row=range(40))
    loo = az.loo(fit.exact().draws(seed=1, pointwise=True))
    assert loo.n_data_points == fit.n == len(fit.problem.outcomes.table()) == rows
    np.testing.assert_allclose(loo.elpd_i, fit.exact().loo(), atol=0.03)
    with pytest.raises(be.ModelError, match="observed= takes 'u', 'v'"):
        fit.exact().predictive()


def test_missing_values_are_left_out_and_counted():
    y = np.r_[Y[:8], np.nan, np.nan]
    with pytest.warns(pm.exceptions.ImputationWarning):
        fit = fit_of(
            lambda: pm.Normal("y", pm.Flat("mu"), pm.HalfFlat("s"), observed=y, dims="row"),
            row=range(10),
        )
    assert (fit.n, fit.n_missing) == (8, 2)
    assert fit.mle()["s"] == pytest.approx(np.nanstd(y))
    assert fit.exact().draws(5, pointwise=True).log_likelihood["y"].shape == (4, 5, 8)


@pytest.mark.parametrize(
    ("declare", "message"),
    [
        (lambda p: pm.Binomial("y", 10, p, observed=[3, 15]), "row 1.*y is 15"),
        (lambda p: pm.Poisson("y", p, observed=pm.Data("d", [1.9])), "1.9; expected a whole"),
        (lambda p: pm.Poisson("y", p, observed=np.array([2**31 + 5])), "PyMC wraps"),
        (lambda p: pm.Normal("y", p, observed=[1, np.inf]), "a finite number"),
        (lambda p: pm.Weibull("y", p, 1, observed=[2, -1]), "y is -1"),
        (lambda p: pm.Uniform("y", 0, p, observed=[2.0]), "rule out every value of p"),
    ],
)
def test_impossible_data(declare, message):
    with pytest.raises(be.DataError, match=message):
        fit_of(lambda: declare(pm.Beta("p", 1, 1))).map()


def test_prior_predictive():
    fit = fit_of(lambda: pm.Normal("y", 0, pm.Normal("s", 0, 2), observed=Y))
    tree = fit.prior_predictive(400, seed=1)
    s = tree.prior["s"].values[0]
    assert stats.kstest(s, stats.halfnorm(0, 2).cdf).pvalue > 1e-3
    assert (
        stats.kstest((tree.prior_predictive["y"].values[0] / s[:, None]).ravel(), "norm").pvalue
        > 1e-3
    )
    assert tree.identical(fit.prior_predictive(400, seed=1))
    with pytest.raises(be.ImproperPrior):
        fit_of(lambda: pm.Normal("y", pm.Flat("mu"), observed=Y)).prior_predictive()


def test_what_cannot_be_done_is_said(line):
    for ask in (lambda: line.update([1]), lambda: line.merge(line), lambda: pickle.dumps(line)):
        with pytest.raises(be.ModelError, match="PyMC model"):
            ask()
    with pytest.raises(be.ModelError, match=r"takes a pm\.Model"):
        be.from_pymc("Normal")
    with pytest.raises(be.ModelError, match="nothing to estimate"):
        be.from_pymc(pm.Model())
    with pytest.raises(be.ModelError, match="n is discrete"):
        fit_of(lambda: pm.Binomial("y", pm.Poisson("n", 9), 0.5, observed=3)).sample()


def test_a_precision_matrix_over_many_rows():
    """PyMC's own shortcut for this gives a wrong number when rows and columns are equally many."""
    tau, rows = np.array([[2.0, 0.5], [0.5, 1]]), PAIRS[:2]
    with pm.Model() as model:
        pm.MvNormal("y", pm.Flat("mu", shape=2), tau=tau * pm.HalfFlat("k"), observed=rows)
    target = be.from_pymc(model, recognise=False).problem.target
    found = target.terms({"mu": np.array([0.3, -1]), "k": np.array(1.5)}, ())[1]
    expected = stats.multivariate_normal([0.3, -1], np.linalg.inv(1.5 * tau)).logpdf(rows).sum()
    assert found == pytest.approx(expected, rel=1e-12)


def test_an_lkj_prior_keeps_a_small_column():
    def log_prior(sds):
        with pm.Model() as model:
            pm.LKJCholeskyCov(
                "L", n=3, eta=2.5, sd_dist=pm.HalfNormal.dist(sds), compute_corr=False
            )
        factor = np.array([[1.0, 0, 0], [0.3, 0.8, 0], [-0.5, 0.2, 1.4]]) * sds[:, None]
        packed = factor[np.tril_indices(3)]
        ours = be.from_pymc(model).problem.target.terms({"L": packed}, ())[0]
        return ours, evaluate([pm.logp(model["L"], packed)], {})[0]

    ours, pymc = log_prior(np.ones(3))
    assert ours == pytest.approx(pymc, rel=1e-12)
    sds = np.array([1e6, 1e-6, 1.0])
    assert log_prior(sds)[0] == pytest.approx(ours - np.log(sds) @ [1, 2, 3], rel=1e-12)


def test_a_deterministic_for_every_row_is_left_out():
    x = np.linspace(0, 1, 2000)
    fit = fit_of(lambda: pm.Normal("y", pm.Deterministic("mu", pm.Flat("b") * x), observed=x))
    assert list(fit.mle()) == ["b"]
    assert "leave out mu" in fit.route[-1]


def kidiq(data):
    beta = pm.Flat("beta", shape=2)
    mu = beta[0] + beta[1] * data.mom_iq.values
    pm.Normal("y", mu, pm.HalfCauchy("sigma", 2.5), observed=data.kid_score)


def earnings(data):
    beta = pm.Flat("beta", shape=2)
    mu = beta[0] + beta[1] * data.height.values
    pm.Normal("y", mu, pm.HalfFlat("sigma"), observed=np.log(data.earn))


def eight_schools(data):
    theta = pm.Normal("mu", 0, 5) + pm.HalfCauchy("tau", 5) * pm.Normal("z", shape=8)
    pm.Normal("y", pm.Deterministic("theta", theta), data.sigma.values, observed=data.y)


def sblrc(data):
    mu = data.drop(columns="y").values @ pm.Normal("beta", 0, 10, shape=5)
    pm.Normal("y", mu, pm.HalfNormal("sigma", 10), observed=data.y)


@pytest.mark.parametrize("declare", [kidiq, earnings, eight_schools, sblrc])
def test_posteriordb(declare, reference_data):
    folder = reference_data / "posteriordb"
    posteriors = json.loads((folder / "reference.json").read_text())["posteriors"]
    (entry,) = (v for name, v in posteriors.items() if name.startswith(declare.__name__))
    fit = fit_of(lambda: declare(pd.read_csv(folder / entry["file"])))
    tree = fit.sample(seed=1, draws=2500)
    for label, reference in entry["parameters"].items():
        name, _, position = label.rstrip("]").partition("[")
        draws = tree.posterior[name].values
        draws = draws[..., int(position) - 1] if position else draws
        for moment, found in (("mean", draws.mean()), ("sd", draws.std())):
            error = az.mcse(draws, method=moment)
            assert abs(found - reference[f"quadrature_{moment}"]) < 4 * error, (label, moment)
            # Stan's draws are as many as ours, and nearly independent.
            assert abs(found - reference[moment]) < 4 * 2**0.5 * error, (label, moment)
