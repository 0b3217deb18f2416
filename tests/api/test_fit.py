import arviz as az
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayes_est as be
from bayes_est import Prior
from bayes_est.base.text import number
from bayes_est.engine import blueprint as models

Y = np.random.default_rng(0).normal(170, 7, 30)
HEAVY = be.Normal(mu=Prior("StudentT", nu=3, mu=170, sigma=20), sigma=Prior("HalfNormal", sigma=9))


def test_default_intervals_are_the_textbook_ones():
    post = be.Normal().fit(Y).exact()
    assert post["mu"].interval(0.95) == pytest.approx(stats.ttest_1samp(Y, 0).confidence_interval())
    assert post["mu"].interval() == post["mu"].interval(0.95)
    chi = stats.chi2(29).ppf([0.975, 0.025])
    assert post["sigma"].interval(0.95) == pytest.approx(np.sqrt(29 * Y.var(ddof=1) / chi))
    with pytest.raises(be.ImproperPrior):
        _ = post.log_evidence


def test_default_multivariate_region_is_hotellings():
    table = np.random.default_rng(1).normal(size=(12, 3))
    mean = be.MvNormal().fit(table).exact().blocks[0].posterior.student(1 / 12)
    assert mean.df == 9
    np.testing.assert_allclose(mean.shape, np.cov(table.T) * 11 / (12 * 9))


def test_off_diagonal_entries_have_moments_but_no_quantiles():
    post = be.MvNormal().fit(np.random.default_rng(1).normal(size=(12, 2))).exact()
    oracle = stats.invwishart(11, post.blocks[0].posterior.psi)
    np.testing.assert_allclose(
        [post["cov"].mean(), post["cov"].var()], [oracle.mean(), oracle.var()]
    )
    with pytest.raises(be.NotConjugate, match="off-diagonal"):
        post["cov"].interval(0.95)


@pytest.mark.parametrize(
    "estimator",
    [
        be.Normal(sigma=Prior("HalfFlat")),
        be.Normal(tau=Prior("ScaleFree")),
        be.Normal(variance=Prior("InverseGamma", mu=50, sigma=20)),
        be.Normal(mu=170),
        be.Normal(tau=0.02),
        be.Normal(mu=Prior("Normal", mu=160, tau=0.1), sigma=np.linspace(3, 9, 30)),
        be.Exponential(lam=Prior("Exponential", scale=0.01)),
        be.Exponential(lam=Prior("Gamma", mu=0.01, sigma=0.02)),
        be.Bernoulli(p=Prior("Beta", mu=0.3, sigma=0.1)),
        be.Bernoulli(p=Prior("Uniform")),
        be.MvNormal(),
        be.MvNormal(cov=Prior("Flat")),
        be.MvNormal(tau=Prior("PowerLaw", power=0.5)),
        be.MvNormal(mu=Prior("Normal", mu=170, sigma=[1, 2]), tau=np.eye(2) / 40),
        be.MvNormal(cov=Prior("InverseWishart", nu=4, psi=np.eye(2))),
    ],
    ids=lambda estimator: str(estimator)[:70],
)
def test_other_conjugate_spellings(estimator):
    data = {"Bernoulli": Y > 170, "MvNormal": Y.reshape(-1, 2)}.get(estimator.family, Y)
    check = estimator.fit(data).crosscheck(seed=1)
    assert (check.verdict, check.reference) == ("agree", "exact"), check.reason


@pytest.mark.parametrize("data", [[], [3.0], [0.1, 0.1, 0.1]])
def test_an_improper_posterior_raises_only_when_asked_for(data):
    for estimator in (be.Normal(), be.Normal(mu=Prior("Cauchy", alpha=0, beta=1))):
        fit = estimator.fit(data)
        with pytest.raises(be.ImproperPosterior, match="NormalInverseGamma"):
            fit.posterior()
    assert be.Normal().fit(data).update([1, 2]).exact()["mu"].median() == pytest.approx(
        np.mean([*data, 1, 2])
    )


def test_improper_groups_and_rows_are_nan_and_listed():
    post = be.Normal().fit([1, 2, 4, 9, 5, 6], by=list("aaabcc")).exact()
    assert post.improper_groups == ("b",)
    np.testing.assert_allclose(post["mu"].median(), [7 / 3, np.nan, 5.5])
    with pytest.warns(be.BayesEstWarning, match="3, 4, 5"):
        assert list(np.isnan(post.loo())) == [False] * 3 + [True] * 3


def test_not_conjugate_names_the_variable_and_the_way_out():
    with pytest.raises(be.NotConjugate, match=r"for sigma.*HalfNormal.*NormalInverseGamma"):
        HEAVY.fit(Y).exact()


def test_draws_back_the_same_interface_as_the_closed_form():
    fit = be.Normal().fit(Y)
    run = fit.problem.run(draws=2500, seed=1)
    sampled, exact = fit.problem.posterior_from(run.values), fit.exact()
    error = 4 / run.convergence.effective**0.5
    for name in ("mu", "sigma"):
        assert abs(sampled[name].mean() - exact[name].mean()) < error * exact[name].std()
        ends = exact[name].cdf(sampled[name].interval(0.9))
        np.testing.assert_allclose(ends, [0.05, 0.95], atol=error * (0.05 * 0.95) ** 0.5)
    points = np.array([160.0, 170, 185])
    each = stats.norm(run.values["mu"].reshape(-1, 1), run.values["sigma"].reshape(-1, 1))
    predictive = sampled.predictive()
    np.testing.assert_allclose(predictive.pdf(points), each.pdf(points).mean(axis=0))
    np.testing.assert_allclose(predictive.ppf(each.cdf(points).mean(axis=0)), points)
    assert stats.kstest(predictive.rvs(3000, random_state=1), exact.predictive().cdf).pvalue > 1e-3
    weights = 1 / stats.norm(*each.args).pdf(Y)
    assert np.all(abs(sampled.loo() - exact.loo()) < error * weights.std(0) / weights.mean(0))
    assert sampled.mode["mu"] == pytest.approx(Y.mean())


def test_predictives_take_labels_groups_and_conditions():
    fit = be.Categorical().fit(list("xxyz") * 2, by=list("aaaabbbb"))
    assert fit.exact().predictive(group="b").pmf("x") == pytest.approx(3 / 7)
    assert fit.mle().predictive().pmf("x") == pytest.approx([0.5, 0.5])
    fit = be.Binomial().fit([3, 9], trials=10, by=["a", "b"])
    assert fit.exact().predictive(trials=12).mean() == pytest.approx([4, 10])
    sampled = fit.problem.posterior_from(fit.problem.run(seed=1).values).predictive(trials=12)
    np.testing.assert_array_equal(sampled.ppf(0.5), fit.exact().predictive(trials=12).ppf(0.5))
    with pytest.raises(be.ModelError, match="needs trials="):
        fit.exact().predictive()


def test_one_seed_gives_one_result():
    first, again, other = (HEAVY.fit(Y).sample(seed=seed).posterior["mu"] for seed in (1, 1, 2))
    assert first.shape == (4, 1000)
    assert first.equals(again)
    assert not first.equals(other)


def test_one_compilation_serves_new_data_and_new_numbers():
    other = be.Normal(mu=Prior("StudentT", nu=7, mu=0, sigma=1), sigma=Prior("HalfNormal", sigma=1))
    programs = {fit.problem.target.density.program for fit in (HEAVY.fit(Y), other.fit([1, 2, 3]))}
    assert len(programs) == 1
    assert programs <= set(models._PROGRAMS.values())


def test_poor_convergence_warns():
    with pytest.warns(be.ConvergenceWarning, match="effective draws"):
        HEAVY.fit(Y).sample(draws=20, seed=1)


def test_pointwise_groups_come_on_request():
    fit = HEAVY.fit(Y)
    assert "log_likelihood" not in fit.sample(seed=1).children
    tree = fit.sample(seed=1, pointwise=True)
    same_draws = fit.problem.posterior_from(fit.problem.run(seed=1).values)
    assert az.loo(tree).elpd == pytest.approx(same_draws.loo().sum(), abs=0.02)
    with pytest.raises(be.LimitExceeded):
        be.Normal().fit(np.arange(90_000.0)).exact().draws(pointwise=True)


def test_labels_carry_into_dims_and_coords():
    frame = pd.DataFrame(np.random.default_rng(1).normal(size=(40, 2)), columns=["h", "w"])
    posterior = be.MvNormal().fit(frame, by=["f", "m"] * 20).sample(seed=1).posterior
    assert posterior["cov"].dims == ("chain", "draw", "group", "feature", "feature_bis")
    assert (list(posterior["group"]), list(posterior["feature"])) == (["f", "m"], ["h", "w"])


def test_summary_has_the_four_and_goes_on_without_one():
    table = be.Normal().fit([*Y, np.nan]).summary(seed=1)
    assert list(table.index) == ["mu", "sigma", "variance"]
    assert table.loc["mu", ["mle", "map", "exact_mean"]].tolist() == pytest.approx([Y.mean()] * 3)
    assert {"exact_2.5%", "mcmc_97.5%", "r_hat"} <= set(table)
    assert (table.n_missing == 1).all()
    table = be.Poisson().fit([0, 0]).summary(seed=1)
    assert table["map"].isna().all()
    assert "no MAP" in table.note.item()


def test_a_fit_keeps_its_own_copy():
    data = Y.copy()
    fit = be.Normal().fit(data)
    data[:] = 0
    np.testing.assert_array_equal(fit.exact().loo(), be.Normal().fit(Y).exact().loo())
    with pytest.raises(AttributeError):
        HEAVY.mu = 1


def test_only_fits_of_one_estimator_merge():
    with pytest.raises(be.ModelError, match="one estimator"):
        HEAVY.fit(Y).merge(be.Normal().fit(Y))


@pytest.mark.parametrize(
    ("value", "scale", "text"),
    [(1e7 + 0.123456, 0.1, "10000000.123"), (3.14159e-9, 1e-11, "3.1416e-09"), (-1e-9, 1, "0.00")],
)
def test_numbers_show_the_digits_that_matter(value, scale, text):
    assert number(value, scale) == text


def test_draws_give_no_moments_where_the_posterior_has_none():
    fit = be.Normal().fit(Y[:3])  # the variance is InverseGamma(1, ·), and sigma its root
    post = fit.problem.posterior_from(fit.exact().draw_values(np.random.default_rng(1), 4, 25_000))
    assert np.isnan([post["variance"].mean(), post["variance"].std()]).all()
    assert np.isfinite([post["sigma"].mean(), post["variance"].pdf(30)]).all()


def test_predictive_intervals_are_95_percent_by_default():
    fit = be.Normal(sigma=2).fit([1.0, 2.0, 6.0])
    for result, variance in ((fit.exact(), 4 + 4 / 3), (fit.mle(), 4)):
        expected = stats.norm(3, variance**0.5).interval(0.95)
        assert result.predictive().interval() == pytest.approx(expected)


def test_a_posterior_has_a_labelled_summary():
    frame = pd.DataFrame({"a": Y, "b": Y[::-1] ** 2})
    table = be.Normal().fit(Y, by=["x", "y"] * 15).exact().summary(0.9)
    expected = stats.ttest_1samp(Y[1::2], 0).confidence_interval(0.9)
    assert table.loc["mu[y]", ["5%", "95%"]].tolist() == pytest.approx(list(expected))
    table = be.MvNormal().fit(frame).exact().summary()
    assert table.loc["mu[b]", "mean"] == pytest.approx(frame.b.mean())
    assert table.loc["cov[a, b]"].isna().tolist() == [False, False, True, True]
