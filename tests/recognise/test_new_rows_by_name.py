"""New values of a model's data are matched by name, and never wrap around."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr

import bayes_est as be

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(RNG.normal(size=(30, 2)), columns=["a", "b"])
GROUP = np.arange(30) % 3
Y = FRAME @ [5.0, 50.0] + 10 * GROUP + RNG.normal(0, 0.1, 30)


def estimate(coords, first=0):
    with pm.Model(coords=coords) as model:
        X = pm.Data("X", FRAME, dims=("i", "k"))
        level = pm.Normal("level", 0, 100, shape=3)[pm.Data("group", GROUP + first) - first]
        pm.Normal("y", X @ pm.Normal("w", 0, 100, shape=2) + level, 0.1, observed=Y)
    return be.from_pymc(model).mle()


@pytest.fixture(scope="module")
def named():
    return estimate({"i": FRAME.index, "k": FRAME.columns})


@pytest.mark.parametrize(
    "X",
    [
        pd.DataFrame({"b": [0.0], "a": [1.0]}),
        pd.DataFrame({"note": ["x"], "b": [0.0], "a": [1.0]}, index=[7]),
        pd.Series({"b": 0.0, "a": 1.0}),
        xr.DataArray([[0.0], [1.0]], {"k": ["b", "a"]}, ("k", "i")),
        [[1.0, 0.0]],
    ],
)
def test_columns_are_matched_by_name(named, X):
    expected = named["w"][0] + named["level"][0]
    assert expected == pytest.approx(5, abs=0.2)
    assert named.predictive(X=X, group=[0]).mean() == pytest.approx(expected)


def test_rows_keep_the_order_they_are_given_in(named):
    backwards = named.predictive(X=FRAME[::-1], group=GROUP[::-1]).mean()
    assert backwards == pytest.approx(named.predictive().mean()[::-1])
    with pytest.raises(be.DataError, match="different orders"):
        named.predictive(X=FRAME[::-1], group=pd.Series(GROUP))


def test_names_that_cannot_be_matched_are_refused(named):
    with pytest.raises(be.DataError, match="k has 'a', 'b'"):
        named.predictive(X=FRAME.rename(columns={"a": "c"}), group=GROUP)
    with pytest.raises(be.DataError, match="kept no names"):
        estimate({}).predictive(X=FRAME[["b", "a"]], group=GROUP)


@pytest.mark.parametrize("first", [0, 1])
def test_a_position_before_the_first_group_is_refused(first):
    with pytest.raises(be.DataError, match="group give the position -1"):
        estimate({}, first).predictive(X=[[0, 0], [0, 0]], group=[first, first - 1])
