import numpy as np
import pytest
from scipy import stats

import bayes_est as be
from bayes_est import Prior

AMOUNTS = [
    "LogNormal()",
    "Gamma()",
    "Exponential()",
    "Weibull()",
    "InverseGamma()",
    "HalfNormal()",
    "Pareto(m=0.5)",
    "Uniform(lower=0)",
]


def revenue(rng, shape, p=0.3, sigma=0.6):
    return np.where(rng.random(shape) < p, rng.lognormal(1, sigma, shape), 0)


@pytest.mark.parametrize("text", AMOUNTS)
def test_any_positive_family_is_its_two_parts(text):
    amount, y = be.parse(text), revenue(np.random.default_rng(0), 120)
    fit, alone = be.Hurdle(amount).fit(y), amount.fit(y[y > 0]).mle()
    mle = fit.mle()
    assert mle["p"] == pytest.approx((y > 0).mean())
    assert {name: mle[name] for name in alone} == pytest.approx(dict(alone), rel=1e-5)
    assert mle["mean"] == pytest.approx(mle["p"] * alone.predictive().mean(), rel=1e-5)
    assert mle.log_density == pytest.approx(mle.predictive().logpdf(y).sum(), abs=1e-5)
    row_wise, _ = fit.problem.statement.graph.log_joint({k: np.array([v]) for k, v in mle.items()})
    assert row_wise.item() == pytest.approx(sum(fit.problem.target.terms(dict(mle), ())), abs=1e-5)


def test_intervals_of_the_mean_cover():
    runs, rows = 1000, 400
    y = revenue(np.random.default_rng(1), runs * rows, p=0.1, sigma=1)
    post = be.Hurdle(be.LogNormal()).fit(y, by=np.arange(len(y)) // rows).exact()
    (low, high), truth = post["mean"].interval(0.95), 0.1 * np.exp(1.5)
    assert 0.93 <= np.mean((low < truth) & (truth < high)) <= 0.97


def test_without_moments_quantiles_and_chances_hold_and_the_loss_is_refused():
    amounts, rng, count = [[3, 40, 9, 1], [12, 90, 30, 5, 2]], np.random.default_rng(0), 200_000
    y = np.concatenate([np.r_[each, np.zeros(50 - len(each))] for each in amounts])
    post = be.Hurdle(be.LogNormal()).fit(y, by=np.repeat(["A", "B"], 50)).exact()
    logs = []
    for each in map(np.log, amounts):
        variance = len(each) * each.var() / rng.chisquare(len(each) - 1, count)
        mu = rng.normal(each.mean(), np.sqrt(variance / len(each)))
        logs.append(np.log(rng.beta(len(each) + 1, 51 - len(each), count)) + mu + variance / 2)
    error = 4.5 * np.sqrt(2 / count) / 2
    table = post.decide("mean", "higher", control="A")
    assert table.prob_best["B"] == pytest.approx(np.mean(logs[1] > logs[0]), abs=error)
    assert np.mean(logs[1] - logs[0] < np.log1p(table.lift["B"])) == pytest.approx(0.5, abs=error)
    for q in (0.025, 0.5, 0.975):
        assert np.mean(logs[0] < np.log(post["mean[A]"].ppf(q))) == pytest.approx(
            q, abs=error / 2 if q != 0.5 else error
        )
    assert np.isnan(post["mean"].mean()).all() and table.expected_loss.isna().all()
    assert "tails too heavy" in table.attrs["notes"][0]


def test_a_mean_that_is_often_infinite_cannot_rank():
    y = [0, 3, 90, 0, 400, 2, 0, 50]
    post = be.Hurdle(be.Pareto(m=1)).fit(y, by=list("AAAABBBB")).exact()
    assert post["mean[A]"].ppf(0.975) == np.inf
    with pytest.raises(be.NoReference, match="infinite for more than one group"):
        post.decide("mean", "higher")


def test_an_arm_without_amounts_is_refused_by_name():
    fit = be.Hurdle(be.LogNormal()).fit([0, 2, 3, 5, 0, 0], by=list("AAAABB"))
    with pytest.raises(be.ImproperPosterior, match="group B"):
        fit.exact().decide("mean", "higher")


def test_known_parts_and_shared_ones():
    y, by = revenue(np.random.default_rng(0), 200), np.resize(["A", "B"], 200)
    known = be.Hurdle(be.Exponential(lam=0.25)).fit(y).exact()
    assert known["mean"].mean() == pytest.approx(4 * known["p"].mean(), rel=1e-3)
    assert list(be.Hurdle(be.Exponential(), p=0.3).fit(y).exact()) == ["lam", "mean"]
    shared = be.Hurdle(be.LogNormal()).fit(y, by=by, shared="sigma")
    assert be.parse(str(shared.estimator)) == shared.estimator
    post, alone = shared.posterior(seed=1), be.LogNormal(shared="sigma").fit(y[y > 0], by=by[y > 0])
    sigma = alone.exact()["sigma"]
    assert post["sigma"].mean() == pytest.approx(sigma.mean(), abs=4.5 * sigma.std() / 4000**0.5)
    assert post["mean"].mean().shape == (2,)


@pytest.mark.parametrize(
    "amount", [None, be.Normal(), be.Poisson(), be.Hurdle(be.Gamma()), stats.expon()]
)
def test_what_is_no_family_of_amounts_is_refused(amount):
    with pytest.raises(be.ModelError, match="Hurdle"):
        be.Hurdle(amount)


def test_it_is_not_compared_with_a_density_at_zero():
    y, rate = [0, 2.0, 3.0, 0, 1.0], be.Exponential(lam=Prior("Gamma", alpha=1, beta=1))
    with pytest.raises(be.DataError, match="probabilities"):
        be.compare({"hurdle": be.Hurdle(rate).fit(y), "plain": rate.fit(y)})
