"""Labelled inputs are matched by label or refused, and never applied by position."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from scipy import stats

import bayes_est as be
from bayes_est import Prior

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(RNG.normal(size=(12, 2)) * [1, 10] + [0, 50], columns=["a", "b"])
SWAPPED = FRAME[["b", "a"]]
Y = RNG.normal(size=12)
COUNTS = pd.DataFrame({"a": [9, 8], "b": [1, 2]})
BY_GROUP = pd.Series({"VC": 0.0, "OJ": 100.0})


def grouped(mu):
    return be.Normal(mu=Prior("Normal", mu=mu, sigma=1), sigma=1)


@pytest.mark.parametrize("mu", [BY_GROUP, xr.DataArray(BY_GROUP), pd.Series([100.0, 0.0])])
def test_a_prior_for_each_group_survives_text_copies_and_files(mu, tmp_path):
    one = grouped(mu)
    for each in (one, be.parse(str(one)), copy.deepcopy(one), pickle.loads(pickle.dumps(one))):
        fit = each.fit([2.0, 4.0], by=["VC", "OJ"])
        assert_allclose(fit.exact()["mu"].mean(), [52, 1])
    fit.save(tmp_path / "fit.nc")
    assert_allclose(be.load(tmp_path / "fit.nc").exact()["mu"].mean(), [52, 1])
    with pytest.raises(be.ModelError):
        fit.update([1.0], by=["AA"])


@pytest.mark.parametrize("by", [["VC", "XX"], ["VC", "VC"], None])
def test_other_labels_are_refused(by):
    with pytest.raises(be.ModelError, match="to_numpy"):
        grouped(BY_GROUP).fit([2.0, 4.0], by=by)


def test_labels_that_cannot_be_matched_are_refused():
    with pytest.raises(be.ModelError, match="labelled rows"):
        Prior("Normal", mu=[BY_GROUP, BY_GROUP], sigma=1)
    with pytest.raises(be.ModelError, match="to_numpy"):
        grouped(BY_GROUP).prior_law(0)


def test_a_prior_for_each_category():
    prior = Prior("Dirichlet", a=pd.Series({"yes": 90, "no": 10}))
    mixed = Prior("Mixture", w=[0.5, 0.5], comp_dists=[prior, prior])
    for p in (prior, mixed):
        fit = be.Categorical(p=p).fit(["yes", "no"])
        assert_allclose(fit.exact().predictive().pmf("yes"), 91 / 102)
        assert_allclose(fit.update(["no"]).exact().predictive().pmf("yes"), 91 / 103)
        with pytest.raises(be.ModelError):
            fit.merge(be.Categorical(p=fit.estimator.priors["p"]).fit(["maybe", "no"]))


@pytest.mark.parametrize("cov", [FRAME.cov(), FRAME.cov().reset_index(drop=True)])
def test_a_known_covariance(cov):
    posterior = be.MvNormal(cov=cov).fit(SWAPPED).exact()
    assert_allclose(posterior["mu"].std(), SWAPPED.sem())


def test_a_prior_for_each_coefficient():
    mu = pd.Series({"b": 3.0, "a": 2.0})
    model = be.LinearRegression(beta=Prior("Normal", mu=mu, sigma=1e-9), sigma=1, intercept=False)
    assert_allclose(model.fit(FRAME, Y).exact()["beta"].mean(), [2, 3])
    batches = iter([(SWAPPED[:6], Y[:6]), (FRAME[6:], Y[6:])])
    assert_allclose(model.fit(batches).exact()["beta"].mean(), [3, 2])


def test_known_sigmas_go_by_row():
    sigma = pd.Series([1.0, 2.0], index=[7, 3])
    assert_allclose(be.Normal(sigma=sigma).fit([0.0, 5.0]).exact()["mu"].mean(), 1)


def predictives(fit, values, **conditions):
    draws = {name: np.array([value, value]) for name, value in values.items()}
    return (
        fit.problem.outcomes.plug_in(fit.problem.statement.complete(values), **conditions),
        fit.problem.outcomes.averaged(draws, np.ones(2), **conditions),
    )


def test_a_normal_predictive_reads_columns_by_name():
    mean, cov = FRAME.mean().to_numpy(), FRAME.cov().to_numpy()
    fit = be.MvNormal(cov=cov).fit(FRAME)
    every = (fit.exact().predictive(), *predictives(fit, {"mu": mean}))
    for predictive, factor in zip(every, (13 / 12, 1, 1), strict=True):
        right = stats.multivariate_normal(mean, cov * factor).logpdf(FRAME)
        assert_allclose(predictive.logpdf(SWAPPED), right)
        assert_allclose(predictive.logpdf(FRAME.to_numpy()), right)
        assert_allclose(predictive.pdf(SWAPPED.iloc[0]), np.exp(right[0]))
        with pytest.raises(be.DataError, match="columns"):
            predictive.logpdf(FRAME.rename(columns={"a": "c"}))


def test_a_multinomial_predictive_reads_columns_by_name():
    fit, swapped = be.Multinomial().fit(COUNTS), COUNTS[["b", "a"]]
    exact = fit.exact().predictive(trials=10)
    assert_allclose(exact.logpmf(swapped), stats.betabinom(10, 18, 4).logpmf([9, 8]))
    for predictive in predictives(fit, {"p": np.array([0.7, 0.3])}, trials=10):
        assert_allclose(predictive.logpmf(swapped), stats.binom(10, 0.7).logpmf([9, 8]))


def test_rows_are_not_paired_with_groups_by_their_count():
    posterior = be.LinearRegression().fit(FRAME[["a"]], Y, by=[0] * 6 + [1] * 6).exact()
    with pytest.raises(be.DataError, match="group="):
        posterior.predictive(FRAME[:2])
    line = np.polyfit(FRAME.a[:6], Y[:6], 1)
    assert_allclose(posterior.predictive(FRAME[:2], group=0).mean(), np.polyval(line, FRAME.a[:2]))
    assert posterior.predictive(FRAME[:1]).mean().shape == (2,)


@pytest.mark.parametrize(
    ("model", "data", "extras"),
    [
        (be.LinearRegression(beta=Prior("Normal", mu=[0, 1, 2], sigma=1)), FRAME, {"y": Y}),
        (be.LinearRegression(beta=[0, 1, 2]), FRAME, {"y": Y}),
        (be.MvNormal(cov=[[1, 0], [0, 100]]), FRAME, {}),
        (be.Multinomial(p=Prior("Dirichlet", a=[1, 5])), COUNTS, {}),
    ],
)
def test_arrays_need_one_order_of_columns(model, data, extras):
    fit, swapped = model.fit(data, **extras), data[["b", "a"]]
    with pytest.raises(be.DataError, match="same order"):
        fit.merge(model.fit(swapped, **extras))
    with pytest.raises(be.DataError, match="same order"):
        fit.update(swapped, **extras)
    assert fit.update(data, **extras).n == 2 * fit.n


def test_arrays_that_treat_columns_alike_take_any_order():
    fit = be.MvNormal(cov=np.eye(2)).fit(FRAME[:5]).update(SWAPPED[5:])
    assert_allclose(fit.exact()["mu"].mean(), FRAME.mean())


def test_grouped_laplace_locations_have_no_standard_error():
    estimate = be.Laplace().fit(Y[:11], by=[0] * 5 + [1] * 6).mle()
    assert np.isnan(estimate.se["mu"]).all()
    assert np.isfinite(estimate.se["b"]).all()
    assert_allclose(estimate.se["b"], estimate["b"] / np.sqrt([5, 6]), rtol=1e-3)
