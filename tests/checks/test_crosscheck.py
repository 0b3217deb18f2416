from dataclasses import replace

import numpy as np
import pymc as pm
import pytest
import xarray as xr
from scipy import stats

import bayes_est as be
from bayes_est import Prior
from bayes_est.compiler.kernel import PYTHON

RNG = np.random.default_rng(0)
Y = RNG.normal(170, 7, 40)
FIT = be.Normal().fit(Y)


def altered(fit, name, change, draws=1000):
    posterior = fit.exact().draws(draws, seed=1).posterior.to_dataset()
    posterior[name] = posterior[name].copy(data=change(posterior[name].values))
    return xr.DataTree.from_dict({"posterior": posterior})


def test_right_draws_agree():
    check = FIT.crosscheck(samples=FIT.exact().draws(seed=1))
    assert check.verdict == "agree"
    assert 0.05 < check.detectable_shift < 0.1


@pytest.mark.parametrize(
    ("change", "fault"),
    [
        (lambda mu: mu + 0.12 * mu.std(), "location: the draws of mu"),
        (lambda mu: mu.mean() + 1.12 * (mu - mu.mean()), "spread: the draws of mu"),
        (
            lambda mu: (
                mu.mean() + mu.std() * np.random.default_rng(1).uniform(-1.73, 1.73, mu.shape)
            ),
            "shape",
        ),
    ],
)
def test_wrong_draws_disagree_and_the_fault_is_named(change, fault):
    check = FIT.crosscheck(samples=altered(FIT, "mu", change))
    assert check.verdict == "disagree"
    assert fault in check.reason


def test_right_marginals_with_wrong_dependence_disagree():
    fit = be.MvNormal(cov=[[1, 0.3], [0.3, 1]]).fit(RNG.normal(size=(9, 2)))
    samples = altered(fit, "mu", lambda mu: np.stack([mu[..., 0], mu[:, ::-1, 1]], axis=-1))
    check = fit.crosscheck(samples=samples)
    assert check.verdict == "disagree"
    assert set(check.table.check[~check.table.passed]) <= {"dependence", "predictive"}


def test_a_mean_that_ignores_the_spread_disagrees():
    fit = be.Normal().fit(Y[:5])
    assert fit.crosscheck(samples=altered(fit, "mu", lambda mu: mu[:, ::-1])).verdict == "disagree"


def test_poor_chains_are_inconclusive():
    apart = altered(FIT, "mu", lambda mu: mu + np.array([1, -1, 1, -1])[:, None])
    for samples, why in ((apart, "R-hat"), (FIT.exact().draws(60, seed=1), "effective draws")):
        check = FIT.crosscheck(samples=samples)
        assert (check.verdict, check.converged) == ("inconclusive", False)
        assert why in check.reason


def test_impossible_draws_never_agree():
    samples = altered(FIT, "mu", lambda mu: np.where(np.arange(1000) == 3, np.nan, mu))
    assert FIT.crosscheck(samples=samples).verdict != "agree"


def test_draws_of_pymcs_own_sampler_on_the_model():
    fit = be.Poisson().fit([2, 5, 3])
    size = {"chains": 2, "cores": 1, "tune": 300, "draws": 1200, "random_seed": 1}
    how = {"nuts_sampler": "pymc", "progressbar": False, "compile_kwargs": {"mode": PYTHON}}
    tree = pm.sample(model=fit.model, **size, **how)
    assert fit.crosscheck(samples=tree).verdict == "agree"


def test_samples_may_hold_sigma_alone_in_one_chain():
    posterior = FIT.exact().draws(4000, chains=1, seed=1).posterior.to_dataset()[["mu", "sigma"]]
    assert (
        FIT.crosscheck(samples=xr.DataTree.from_dict({"posterior": posterior})).verdict == "agree"
    )
    with pytest.raises(be.DataError, match="no variance"):
        FIT.crosscheck(samples=xr.DataTree.from_dict({"posterior": posterior[["mu"]]}))


def test_labelled_samples_are_matched_by_label():
    fit = be.Poisson().fit([1, 30], by=["a", "b"])
    assert fit.crosscheck(samples=fit.exact().draws(seed=1).isel(group=[1, 0])).verdict == "agree"


@pytest.mark.parametrize(
    ("claim", "fault"),
    [
        (stats.t(5, Y[:6].mean(), stats.sem(Y[:6])), None),
        (stats.t(5, Y[:6].mean() + 1, stats.sem(Y[:6])), "location"),
        (stats.t(5, 0, stats.sem(Y[:6])), "location"),
        (stats.t(5, Y[:6].mean(), Y[:6].std()), "spread"),
        (stats.t(5, Y[:6].mean(), stats.sem(Y[:6]) / 10), "spread"),
        (stats.norm(Y[:6].mean(), stats.sem(Y[:6]) * (5 / 3) ** 0.5), "shape"),
    ],
)
def test_a_claim_is_told_what_is_off(claim, fault):
    check = be.Normal().fit(Y[:6]).crosscheck(claim={"mu": claim}, seed=1)
    assert (check.verdict, check.reference) == ("disagree" if fault else "agree", "claim")
    named = [word for word in ("location", "spread", "shape") if word in check.reason]
    assert named == [fault] * bool(fault)


def test_a_normal_claim_for_a_skewed_posterior_is_off_in_shape():
    check = be.Poisson().fit([2, 1]).crosscheck(claim={"mu": stats.norm(1.75, 0.875**0.5)}, seed=1)
    assert "shape" in check.reason


def test_a_posterior_without_moments():
    assert be.Normal().fit([1.0, 2.0]).crosscheck(seed=1).verdict != "disagree"


def test_five_unknowns_have_a_reference():
    fit = be.MvNormal(mu=Prior("Cauchy", alpha=0, beta=5)).fit(RNG.normal(size=(30, 2)))
    check = fit.crosscheck(seed=1)
    assert (check.verdict, check.reference, check.converged) == ("agree", "importance", True)


def test_the_density_test_uses_the_sample_of_a_large_fit():
    fit = be.Normal().fit(RNG.normal(1e6, 3, 300_000))
    check = fit.crosscheck(seed=1)
    assert check.verdict == "agree", check.reason
    assert "sample of 100,000 rows" in check.table.quantity[0]
    assert not fit.model.observed_RVs


def test_an_improper_group_is_passed_over():
    fit = be.Normal().fit(Y[:21], by=[0] * 10 + [1] + [2] * 10)
    check = fit.crosscheck(seed=1)
    assert check.verdict == "agree", check.reason
    assert np.isnan(check.run.values["mu"][..., 1]).all()


@pytest.mark.parametrize(
    "fit",
    [be.Geometric().fit([3e9, 1e10, 1e9]), be.NegativeBinomial(n=4).fit([3e9, 1e10])],
    ids=lambda fit: fit.title,
)
def test_rounding_in_huge_counts_is_no_disagreement(fit):
    assert fit.crosscheck(seed=1).verdict == "agree"


def test_a_model_that_rules_out_its_data_fails_the_density_test(monkeypatch):
    real = be.Exponential.observe

    def negated(self, theta, rows, **options):
        return real(self, theta, replace(rows, columns=rows.columns | {"y": -rows.y}), **options)

    monkeypatch.setattr(be.Exponential, "observe", negated)
    assert be.Exponential().fit([1, 2, 3]).crosscheck(seed=1).verdict == "disagree"
