"""What large inputs go through, against exact arithmetic and pandas; and the limits on size."""

import math

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayes_est as be
from bayes_est.base.labelled import factorise
from bayes_est.statistics import limits

RNG = np.random.default_rng(0)
NOISE = RNG.standard_normal(100_003)
SERIES = {
    "plain": 170 + 7 * NOISE,
    "offset": 1e12 + NOISE,
    "sorted": np.sort(NOISE),
    "outliers at both ends": np.r_[1e9, NOISE[2:], -1e9],
    "strided": np.repeat(NOISE, 2)[::2],
}


def scatter(values):
    shifted = values - np.median(values)
    return math.fsum((shifted - math.fsum(shifted) / len(values)) ** 2)


@pytest.mark.parametrize("name", SERIES)
def test_blocks_lose_no_digits(name):
    y = SERIES[name]
    s = be.Normal().fit(y).digest.shaped
    assert s.scatter == pytest.approx(scatter(y), rel=1e-14)
    assert abs(s.mean - math.fsum(y) / len(y)) <= 1e-13 * y.std() + np.spacing(abs(s.mean))


@pytest.mark.parametrize("name", SERIES)
def test_groups_lose_no_digits(name):
    y, by = SERIES[name], np.random.default_rng(1).integers(0, 300, len(NOISE))
    expected = [scatter(y[by == group]) for group in range(300)]
    np.testing.assert_allclose(be.Normal().fit(y, by=by).digest.shaped.scatter, expected, 1e-13)


def test_constant_data_has_no_scatter_at_all():
    y = np.full(100_003, 0.1)
    for by in (None, np.arange(len(y)) % 3):
        assert not be.Normal().fit(y, by=by).digest.statistic.scatter.any()


@pytest.mark.parametrize(
    "labels",
    [
        np.array([3, 0, 3, 5, 1, 1]),
        np.array([-128, 127] * 200, dtype=np.int8),
        np.array([2**64 - 1, 2**64 - 2, 2**64 - 1], dtype=np.uint64),
        pd.Series([2001, 2003, 2001, 2002]),
        pd.Series([4, None, 2], dtype="Int64"),
        pd.Series(pd.Categorical(["z", None, "b", "z"], categories=["z", "unused", "b"])),
        pd.Categorical([None, None], categories=["a"]),
    ],
)
def test_labels_are_sorted_whatever_their_container(labels):
    codes, found = factorise(labels, "by")
    cells = [None if pd.isna(cell) else cell for cell in labels]
    assert list(found) == sorted({cell for cell in cells if cell is not None})
    assert [found[code] if code >= 0 else None for code in codes] == cells


def test_sizes_past_the_limits_are_refused(monkeypatch):
    with pytest.raises(be.LimitExceeded, match="full covariance may have 2,000"):
        be.MvNormal().fit(np.zeros((2, 100_000)))
    with pytest.raises(be.LimitExceeded, match="2,000 coefficients"):
        be.LinearRegression().fit(np.zeros((2, 5000)), [1, 2])
    many = np.arange(100_000)
    with pytest.raises(be.LimitExceeded, match="100,000 group"):
        be.Categorical().fit(many, by=many)
    with pytest.raises(be.LimitExceeded, match="a share at a time"):
        be.Laplace().fit(NOISE, by=np.minimum(np.arange(len(NOISE)), 50_000))
    first, second = (be.Categorical().fit(part, by=part) for part in np.split(many[:200], 2))
    monkeypatch.setattr(limits, "MAX_STATISTIC_CELLS", 30_000)
    with pytest.raises(be.LimitExceeded, match="200 group"):
        first.merge(second)
    with pytest.raises(be.LimitExceeded, match="categories"):
        be.Categorical().fit(np.arange(limits.MAX_CATEGORIES + 1))


@pytest.mark.parametrize("named", [False, True])
def test_long_columns_of_groups_give_pandas_intervals(named):
    rng = np.random.default_rng(2)
    by = np.r_[rng.integers(1500, size=300_000), [1500] * 3]  # the last shows only at the end
    y, given = 1e9 + rng.normal(by % 7, 1 + by % 3), by.copy()
    if named:
        given = pd.Series(by).map("é{}".format).mask(np.arange(len(by)) % 1000 == 7)
    fit = be.Normal().fit(y, by=given)
    s = pd.Series(y - 1e9).groupby(given).agg(["count", "mean", "sem"])
    given[:] = given[0]  # the fit keeps no view of it
    assert fit.groups == tuple(s.index) and len(np.unique(fit.digest.rows.group)) > 1400
    right = stats.t(s["count"] - 1, s["mean"], s["sem"]).interval(0.9)
    np.testing.assert_allclose(np.array(fit.exact()["mu"].interval(0.9)) - 1e9, right, atol=3e-7)


def test_a_long_regression_is_least_squares():
    rng = np.random.default_rng(3)
    X, weights = rng.normal(size=(150_001, 3)), rng.integers(1, 4, 150_001)
    X[:, 2] = np.arange(len(X)) > 140_000  # constant within most parts
    y = X @ [1, 2, 3] + rng.normal(size=len(X))
    design, root = np.c_[np.ones(len(X)), X], np.sqrt(weights)
    right = np.linalg.lstsq(design * root[:, None], y * root)[0]
    found = be.LinearRegression().fit(X, y, weights=weights).exact()["beta"].mean()
    np.testing.assert_allclose(found, right, atol=1e-11)
