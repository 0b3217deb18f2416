import numpy as np
import pytest
from arviz_stats.base import array_stats
from scipy import signal

from bayes_est.results.mixing import by_ranks, effective_draws


@pytest.mark.parametrize(("chains", "draws"), [(4, 1000), (2, 9), (3, 101), (2, 16)])
def test_diagnostics_are_arvizs(chains, draws):
    rng = np.random.default_rng(0)
    series = [
        signal.lfilter([1], [1, -memory], rng.normal(size=(chains, draws)))
        for memory in np.linspace(-0.95, 0.999, 40)
    ]
    stuck = series[20] + np.arange(chains)[:, None]
    series += [stuck, series[25].round(), 1.0 * (series[30] > 1), np.exp(5 * series[22]), 0 * stuck]
    series = np.stack([*series, np.where(stuck > 0, np.nan, stuck)])
    axes = {"chain_axis": -2, "draw_axis": -1}
    with np.errstate(all="ignore"):
        expected = [
            array_stats.rhat(series, **axes),
            array_stats.ess(series, method="bulk", **axes),
            array_stats.ess(series, method="tail", prob=(0.05, 0.95), **axes),
        ]
        np.testing.assert_allclose(by_ranks(series), expected, rtol=1e-9)
    expected = array_stats.ess(series, method="mean", **axes)
    np.testing.assert_allclose(effective_draws(series), expected, rtol=1e-9)
