import numpy as np
import pytest
from scipy import special, stats

import bayes_est as be


def arms(successes, trials):
    return be.Binomial().fit(successes, trials=trials, by=list("ABC")[: len(successes)])


def by_finite_sum(a_a, b_a, a_b, b_b):
    """P(B > A) as a beta-binomial tail. Neighbouring terms are in an exact ratio, so it is
    summed from those and normalised, which loses no digits to log-gamma values near 1e9."""
    n = a_b + b_b - 1
    reach = int(12 * (2 * n) ** 0.5) + 10
    centre = int(n * a_a / (a_a + b_a))
    k = np.arange(max(0, centre - reach), min(n, centre + reach), dtype=float)
    logs = np.r_[0, np.cumsum(np.log((n - k) * (k + a_a) / ((k + 1) * (n - k - 1 + b_a))))]
    return special.softmax(logs)[np.r_[k, k[-1] + 1] < a_b].sum()


@pytest.mark.parametrize("trials", [10**k for k in range(1, 9)])
@pytest.mark.parametrize("rate", [0.0, 0.02, 0.5])
def test_prob_greater_from_ten_to_a_hundred_million_trials(trials, rate):
    a = int(rate * trials)
    b = a + 1 + int(2 * a**0.5)
    post = arms([a, b], trials).exact()
    expected = by_finite_sum(a + 1, trials - a + 1, b + 1, trials - b + 1)
    assert post.contrast("p", "B", "A").prob_greater == pytest.approx(expected, abs=1e-8)
    assert post.prob_best("p")["B"] == pytest.approx(expected, abs=1e-6)


def test_arms_of_very_different_sizes():
    post = arms([3, 31_000_000], [10, 10**8]).exact()
    expected = stats.beta(4, 8).cdf(0.31)
    assert post.contrast("p", "B", "A").prob_greater == pytest.approx(expected, abs=1e-6)
    assert post.contrast("p", "A", "B").prob_greater == pytest.approx(1 - expected, abs=1e-6)
    assert post.prob_best("p", lowest=True)["A"] == pytest.approx(expected, abs=1e-6)


def test_normal_means_have_known_answers():
    contrast = (
        be.Normal(sigma=2).fit([1, 2, 3, 2.5], by=list("AAAB")).exact().contrast("mu", "B", "A")
    )
    difference = stats.norm(0.5, (4 / 3 + 4) ** 0.5)
    assert contrast.source == "quadrature"
    assert contrast.interval(0.9) == pytest.approx(difference.interval(0.9), abs=1e-7)
    assert contrast.expected_loss == pytest.approx(difference.expect(lambda d: -d, ub=0), abs=1e-8)


def test_a_ratio_of_rates_is_an_f_distribution():
    post = be.Poisson().fit([0, 9], exposure=[2, 3], by=["A", "B"]).exact()
    ratio = stats.f(19, 1, scale=(9.5 / 3) / (0.5 / 2))
    assert post.contrast("mu", "B", "A").ratio_interval() == pytest.approx(ratio.interval(0.95))


def test_draws_give_the_same_contrasts():
    fit = arms([30, 38, 35], 100)
    run = fit.problem.run_long_enough(seed=1)
    sampled, exact = fit.problem.posterior_from(run.values), fit.exact()
    error = 4 * 0.5 / run.convergence.effective**0.5
    np.testing.assert_allclose(sampled.prob_best("p"), exact.prob_best("p"), atol=error)
    ours, theirs = (post.contrast("p", "B", "A") for post in (sampled, exact))
    assert ours.source == "draws"
    assert ours.prob_greater == pytest.approx(theirs.prob_greater, abs=error)
    assert ours.expected_loss == pytest.approx(theirs.expected_loss, abs=error * 0.04)


def test_an_element_of_a_vector():
    shares = be.Multinomial().fit([[3, 7], [6, 4]], by=["A", "B"]).exact()
    assert shares.contrast("p", "B", "A", label=0).prob_greater == pytest.approx(
        by_finite_sum(4, 8, 7, 5)
    )
    with pytest.raises(be.ModelError, match="label="):
        shares.contrast("p", "B", "A")


def test_groups_that_cannot_be_compared():
    post = be.Normal().fit([1, 2, 4, 7, 3, 5, 9], by=list("AAABCCC")).exact()
    with pytest.raises(be.ImproperPosterior):
        post.contrast("mu", "B", "A")
    with pytest.raises(be.DataError, match="'Z' is not among"):
        post.contrast("mu", "Z", "A")
    with pytest.raises(be.ImproperPosterior, match="group B"):
        post.prob_best("mu")
