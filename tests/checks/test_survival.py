import numpy as np
from scipy import stats

from bayes_est.checks.survival import censored_alike, hazard_shape, still_running


def test_curves_are_scipys():
    rng = np.random.default_rng(0)
    times, ended, grid = rng.integers(1, 20, 50), rng.random(50) < 0.7, np.arange(22)
    expected = stats.ecdf(stats.CensoredData.right_censored(times, ~ended)).sf.evaluate(grid)
    np.testing.assert_allclose(still_running(times[None], ended[None], grid)[0], expected)


def test_under_the_true_model_the_data_rank_evenly_among_replicates():
    rng, ranks = np.random.default_rng(0), []
    for _ in range(200):
        lives, groups = rng.weibull(1.5, (100, 80)), np.arange(80) % 2
        cut_offs = rng.uniform(0, 1 + 2 * groups)
        times, ended = np.minimum(lives[0], cut_offs), lives[0] <= cut_offs
        shapes = hazard_shape(*censored_alike(times, ended, lives[1:], groups, rng))
        ranks.append([np.mean(shapes[k] < v) for k, v in hazard_shape(times, ended).items()])
    assert np.all(abs(np.mean(ranks, axis=0) - 0.5) < 4.5 * (12 * 200) ** -0.5)
    assert np.mean(abs(np.array(ranks) - 0.5) > 0.45) < 0.1 + 4.5 * 0.3 / 400**0.5
