from itertools import product

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import optimize, stats

import bayes_est as be
from bayes_est import Prior


def assert_matches(table, draws, better):
    """Within 4.5 standard errors of brute force, and what one more or fewer draw would change."""
    draws = draws if better == "higher" else -draws
    count, short = len(draws), draws.max(axis=1, keepdims=True) - draws
    chances = table.prob_best.to_numpy()
    allowed = 4.5 * np.sqrt(chances * abs(1 - chances) / count) + 3 / count
    assert np.all(abs((short == 0).mean(axis=0) - chances) <= allowed)
    allowed = 4.5 * short.std(axis=0) / count**0.5 + 3 * draws.std(axis=0).max() / count
    assert np.all(abs(short.mean(axis=0) - table.expected_loss) <= allowed)
    assert chances.sum() == pytest.approx(1, abs=1e-5)


@pytest.mark.parametrize("better", ["higher", "lower"])
@pytest.mark.parametrize(
    ("arms", "trials"), [*product([2, 7, 50], [0, 1, 30, 10**4, 10**8]), (1000, 0), (1000, "mixed")]
)
def test_decide_matches_brute_force(arms, trials, better):
    rng = np.random.default_rng(arms)
    trials = rng.choice([0, 5, 10**3, 10**8], arms) if trials == "mixed" else np.full(arms, trials)
    successes = rng.binomial(trials, 0.05)
    post = be.Binomial().fit(successes, trials=trials, by=np.arange(arms)).exact()
    table = post.decide("p", better=better)
    assert table.attrs["source"] == "quadrature"
    size = (min(100_000, 3_000_000 // arms), arms)
    assert_matches(table, rng.beta(successes + 1, trials - successes + 1, size), better)


@pytest.mark.parametrize("better", ["higher", "lower"])
def test_rates_means_and_spreads(better):
    rng = np.random.default_rng(0)
    by = np.repeat(list("ABC"), [8, 15, 40])
    for fit, names in (
        (be.Poisson().fit(rng.poisson(0.2, 63), by=by), ["mu"]),
        (be.Normal().fit(1e6 + rng.normal(size=63), by=by), ["mu", "sigma"]),
        (be.Normal().fit(rng.normal(size=63), by=by, shared="sigma"), ["mu"]),
    ):
        draws = fit.exact().draws(50_000, 1, seed=1).posterior
        for name in names:
            assert_matches(fit.exact().decide(name, better), draws[name].values[0], better)


def test_a_loss_under_tails_that_barely_have_a_mean():
    prior = Prior("NormalInverseGamma", mu=0, kappa=1, alpha=0.05, beta=1)
    post = be.Normal(prior=prior).fit([0, 0], by=["A", "B"]).exact()
    t = post["mu[A]"]  # 1.1 degrees of freedom
    # For two alike, the loss is E[max] = 2 E[x F(x)]. Its tail is the known E[x; x > 0].
    df, scale = t.args[0], t.args[2]
    half = scale * stats.t.pdf(0, df) * df / (df - 1)
    expected = 2 * half - 4 * t.expect(lambda x: x * t.sf(x), lb=0)
    assert post.decide("mu", "higher").expected_loss.tolist() == pytest.approx([expected] * 2)
    assert post.contrast("mu", "A", "B").expected_loss == pytest.approx(expected)


def test_an_infinite_loss_is_explained():
    post = be.Normal().fit([1, 2, 3, 4, 6, 5], by=list("AABBBB")).exact()
    table = post.decide("mu", "higher")
    assert np.isinf(table.expected_loss).all() and "too heavy" in table.attrs["notes"][0]
    lower = post.decide("sigma", "lower").expected_loss
    assert np.isinf(lower["A"]) and 0 < lower["B"] < post["sigma[B]"].mean()


def test_draws_decide_as_the_closed_form_does():
    fit = be.Binomial().fit([30, 38, 35], trials=100, by=list("ABC"))
    exact = fit.exact()
    sampled = fit.problem.posterior_from(exact.draw_values(np.random.default_rng(0), 4, 25_000))
    for better in ("higher", "lower"):
        ours, theirs = (post.decide("p", better, control="A") for post in (sampled, exact))
        np.testing.assert_allclose(ours, theirs, rtol=0.015, atol=4.5 * 0.5 / 1e5**0.5)
        assert_matches(theirs, sampled["p"].draws, better)
    assert theirs.loc["A"].iloc[2:].isna().all()
    assert theirs.prob_beats_control["B"] == pytest.approx(
        exact.contrast("p", "A", "B").prob_greater
    )


def test_better_has_no_default():
    post = be.Bernoulli().fit([0, 1], by=["A", "B"]).exact()
    with pytest.raises(TypeError):
        post.decide("p")
    with pytest.raises(be.ModelError, match="'higher' or 'lower'"):
        post.decide("p", better="more")
    with pytest.raises(be.DataError, match="'Z' is not among"):
        post.decide("p", "higher", control="Z")


def test_a_contrast_is_a_whole_distribution():
    post = be.Normal(sigma=2).fit([1, 2, 3, 2.5], by=list("AAAB")).exact()
    ours, theirs = post.contrast("mu", "B", "A"), stats.norm(0.5, (4 / 3 + 4) ** 0.5)
    x, q = np.array([-np.inf, -3, 0.2, 9, np.inf]), np.array([0, 0.01, 0.6, 1])
    for method, at in (("cdf", x), ("sf", x), ("pdf", x), ("ppf", q)):
        np.testing.assert_allclose(getattr(ours, method)(at), getattr(theirs, method)(at), 1e-7)
    assert (ours.mean(), ours.std()) == pytest.approx((theirs.mean(), theirs.std()))
    assert ours.hdi(0.9) == pytest.approx(theirs.interval(0.9), abs=1e-5)
    assert stats.kstest(ours.rvs(2000, random_state=1), theirs.cdf).pvalue > 1e-3


def test_a_ratio_is_a_whole_distribution():
    post = be.Poisson().fit([12, 9], exposure=[2, 3], by=["A", "B"]).exact()
    ours, theirs = post.contrast("mu", "B", "A").ratio, stats.f(19, 25, scale=(9.5 / 3) / 6.25)
    x = np.array([-1, 0.1, 0.5, 2])
    np.testing.assert_allclose([ours.cdf(x), ours.pdf(x)], [theirs.cdf(x), theirs.pdf(x)], 1e-7)
    assert (ours.mean(), ours.std()) == pytest.approx((theirs.mean(), theirs.std()))
    assert ours.hdi() == pytest.approx(shortest(theirs), rel=1e-5)
    none = be.Poisson().fit([0, 9], by=["A", "B"]).exact()
    assert np.isnan(none.contrast("mu", "B", "A").ratio.mean())


def shortest(frozen, prob=0.95):
    def tilt(q):
        return np.subtract(*frozen.pdf(frozen.ppf([q, q + prob])))

    below = optimize.brentq(tilt, 1e-12, 1 - prob - 1e-12, xtol=1e-14)
    return tuple(frozen.ppf([below, below + prob]))


def test_highest_density_intervals():
    low, high = be.Binomial().fit([0, 2, 9], trials=9, by=list("ABC")).exact()["p"].hdi()
    assert (low[0], high[2]) == (0, 1)
    assert (high[0], low[2]) == pytest.approx((1 - 0.05**0.1, 0.05**0.1))
    assert (low[1], high[1]) == pytest.approx(shortest(stats.beta(3, 8)), rel=1e-5)
    unrecognised = be.Poisson(mu=Prior("Weibull", alpha=1, beta=1)).fit([2, 1])
    expected = shortest(stats.gamma(4, scale=1 / 3))
    assert unrecognised.quadrature()["mu"].hdi() == pytest.approx(expected, rel=1e-4)
    draws = unrecognised.quadrature().draw_values(np.random.default_rng(0), 1, 40_000)
    drawn = unrecognised.problem.posterior_from(draws)["mu"]
    assert np.diff(drawn.hdi()) == pytest.approx(np.diff(expected), rel=0.02)


def test_whole_numbers_include_their_ends():
    counts = be.Poisson(mu=3.3).fit([1]).exact().predictive()
    assert counts.prob_between(2, 4) == pytest.approx(stats.poisson(3.3).pmf([2, 3, 4]).sum())
    assert counts.hdi(0.7) == (1, 4)
    assert counts.hdi(0.97) == (0, 7)


def test_a_range_far_in_the_upper_tail_keeps_its_digits():
    mu = be.Normal(sigma=1).fit([0]).exact()["mu"]
    assert mu.prob_between(10, 11) == pytest.approx(mu.prob_between(-11, -10), rel=1e-9, abs=0)
    with pytest.raises(be.ModelError):
        mu.prob_between(1, 0)


def test_every_printed_label_is_a_key():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(30, 2)), columns=["wt", "a[0], b"])
    by = np.resize(["x", "y"], 30)
    for fit in (be.LinearRegression().fit(X, rng.normal(size=30), by=by), be.MvNormal().fit(X)):
        post = fit.exact()
        sampled = fit.problem.posterior_from(post.draw_values(rng, 2, 500))
        for each in (post, sampled):
            for label, row in each.summary().iterrows():
                assert label in each
                assert (each[label].mean(), each[label].std()) == pytest.approx(
                    (row["mean"], row.sd)
                )
    mle = fit.mle()
    assert (mle["mu[wt]"], mle.se["mu[wt]"]) == (mle["mu"][0], mle.se["mu"][0])
    assert "mu[hp]" not in post
    with pytest.raises(KeyError, match=r"elements of mu: mu\[wt\]"):
        post["mu[hp]"]


@pytest.fixture
def users():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"arm": rng.choice(["B", "A"], 200), "week": rng.integers(9, 11, 200)})
    frame["y"] = rng.random(200) < 0.3
    frame.loc[3, "arm"] = None
    return frame


def test_groups_are_the_combinations_of_several_columns(users, tmp_path):
    by, sums = users[["arm", "week"]], users.groupby(["arm", "week"]).y.agg(["sum", "size"])
    fit = be.Bernoulli().fit(users.y, by=by)
    halves = [users.query("week == 10"), users.query("week == 9")]
    first = be.Bernoulli().fit(halves[0].y, by=halves[0][["arm", "week"]])
    for each in (
        fit,
        be.Bernoulli().fit(users.y, by=pl.from_pandas(by)),
        be.Bernoulli().fit(users.y, by=list(zip(users.arm, users.week, strict=True))),
        be.Bernoulli().fit(iter(halves), by=["arm", "week"]),
        be.load(first.save(tmp_path / "a.nc")).update(halves[1].y, by=halves[1][["arm", "week"]]),
    ):
        assert (each.groups, each.n_missing) == (tuple(sums.index), 1)
        np.testing.assert_allclose(each.exact()["p"].mean(), (sums["sum"] + 1) / (sums["size"] + 2))
    post = fit.exact()
    assert post.predictive(group=("B", 9)).mean() == pytest.approx(post["p[B, 9]"].mean())
    assert post.predictive(group=by[:3]).mean().shape == (3,)
    assert fit.crosscheck(seed=1).verdict == "agree"
    with pytest.raises(be.DataError, match="other columns"):
        fit.update(users.y, by=users.arm)


def test_a_control_arm_makes_one_decision_in_each_segment(users):
    table = be.Bernoulli().fit(users.y, by=users[["arm", "week"]]).exact()
    week = users.query("week == 9")
    alone = be.Bernoulli().fit(week.y, by=week.arm).exact().decide("p", "higher", "A")
    np.testing.assert_allclose(table.decide("p", "higher", "A").xs(9, level=1), alone)
    assert table.decide("p", "higher", ("A", 9)).prob_best.sum() == pytest.approx(1)
