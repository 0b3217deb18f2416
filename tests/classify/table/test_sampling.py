from functools import reduce

import numpy as np
import pytest
from scipy import stats

from bayes_est.classify.table import sampling
from bayes_est.statistics.rows import Rows

SIZE = 2000


def streamed(codes, batch):
    def sample(positions):
        kept = positions[sampling.chosen(codes[positions], SIZE)]
        rows = Rows({"y": kept}, None, codes[kept], 3)
        return sampling.sample_of((0, 1, 2), 1.0 * np.bincount(codes[positions], None, 3), rows)

    parts = np.split(np.arange(len(codes)), range(batch, len(codes), batch))
    return reduce(lambda a, b: sampling.merged(a, b, SIZE), map(sample, parts))


@pytest.mark.parametrize("batch", [37, 5000, 50_000])
@pytest.mark.parametrize("order", [np.sort, np.asarray])
def test_rare_classes_are_kept_and_each_class_is_sampled_evenly(batch, order):
    codes = order(np.random.default_rng(0).choice(3, 50_000, p=[0.98, 0.018, 0.002]))
    sample, counts = streamed(codes, batch), np.bincount(codes)
    rows, held = sample.rows, np.bincount(sample.rows.codes)
    assert SIZE - 20 <= len(set(rows.y)) == len(rows) <= SIZE
    assert (codes[rows.y] == rows.codes).all() and sample.n_rows == len(codes)
    assert held[1] >= 160 and held[2] == counts[2]
    for k in (0, 1):
        assert stats.ks_2samp(rows.y[rows.codes == k], np.flatnonzero(codes == k)).pvalue > 0.001
    even = np.bincount(sampling.in_proportion(sample).codes, minlength=3)
    assert abs(even - counts * even.sum() / counts.sum()).max() < 2 and even.sum() > 0.8 * SIZE
