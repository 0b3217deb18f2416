"""Each value stays with its own row, or the data are refused."""

import numpy as np
import pandas as pd
import pytest

import bayes_est as be

dask = pytest.importorskip("dask")
dd = pytest.importorskip("dask.dataframe")

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame({"k": RNG.integers(20, size=2000), "g": RNG.integers(2, size=2000)})
FRAME["x"] = RNG.normal(size=2000)
FRAME["y"] = 10 * FRAME["g"] + 2 * FRAME["x"] + RNG.normal(size=2000)
MEANS = FRAME.groupby("g")["y"].mean().to_numpy()
KEYS = pd.DataFrame({"k": range(20), "other": 1})
SHUFFLES = {
    "sort_values": lambda frame: frame.sort_values("k"),
    "set_index": lambda frame: frame.set_index("k"),
    "shuffle": lambda frame: frame.shuffle("k"),
    "merge": lambda frame: frame.merge(dd.from_pandas(KEYS, 3), on="k", broadcast=False),
}


@pytest.fixture(params=SHUFFLES)
def shuffled(request):
    return SHUFFLES[request.param](dd.from_pandas(FRAME, npartitions=8))


def means(fit):
    return fit.exact()["mu"].mean()


def test_columns_of_a_shuffled_frame(shuffled):
    assert means(be.Normal().fit(shuffled["y"], by=shuffled["g"])) == pytest.approx(MEANS)


def test_columns_computed_from_a_shuffled_frame(shuffled):
    fit = be.Normal().fit(shuffled["y"] - shuffled["y"].mean(), by=shuffled["g"].astype(str))
    assert means(fit) == pytest.approx(MEANS - FRAME["y"].mean())


def test_predictors_and_classes_of_a_shuffled_frame(shuffled):
    line, whole = (be.LinearRegression().fit(f[["x", "g"]], f["y"]) for f in (shuffled, FRAME))
    assert line.exact()["beta"].mean() == pytest.approx(whole.exact()["beta"].mean())
    classifier = be.GaussianClassifier().fit(shuffled.drop(columns="g")[["y"]], shuffled["g"])
    assert classifier.score(FRAME[["y"]], FRAME["g"]) > 0.97


@pytest.mark.parametrize("apart", [lambda c: c.persist(), lambda c: c.to_dask_array()])
def test_columns_that_were_shuffled_apart_are_refused(shuffled, apart):
    with pytest.raises(be.DataError, match="one Dask data frame"):
        be.Normal().fit(apart(shuffled["y"]), by=apart(shuffled["g"]))


def test_a_shuffled_column_beside_one_that_is_not_is_refused(shuffled):
    with pytest.raises(be.DataError, match="one Dask data frame"):
        be.Normal().fit(shuffled["y"], by=dd.from_pandas(FRAME, npartitions=8)["g"])


def test_collections_in_their_stored_order_need_not_share_a_frame():
    y, g = (dd.from_pandas(FRAME[name], npartitions=4) for name in "yg")
    assert means(be.Normal().fit(y, by=g)) == pytest.approx(MEANS)
    assert means(be.Normal().fit(y.to_dask_array(), by=g.to_dask_array())) == pytest.approx(MEANS)


X, Y, G, MIXED = FRAME[["x"]], FRAME["y"], FRAME["g"], FRAME.sample(frac=1, random_state=0)
CALLS = {
    "response": lambda: be.LinearRegression().fit(X, MIXED["y"]),
    "pair": lambda: be.LinearRegression().fit((X, MIXED["y"])),
    "dict": lambda: be.LinearRegression().fit({"x": X["x"], "k": MIXED["k"]}, Y.to_numpy()),
    "by": lambda: be.Normal().fit(Y, by=MIXED["g"]),
    "xarray": lambda: be.Normal().fit(Y.to_xarray(), by=MIXED["g"].to_xarray()),
    "trials": lambda: be.Binomial().fit(G, trials=MIXED["k"] + 1),
    "sigma": lambda: be.Normal(sigma=MIXED["k"] + 1).fit(Y),
    "update": lambda: be.Normal().fit(Y).update(Y, weights=MIXED["k"]),
    "batch": lambda: be.LinearRegression().fit(iter([(X, MIXED["y"])])),
    "predictive": lambda: (
        be.LinearRegression().fit(X, Y, by=G).exact().predictive(X, group=MIXED["g"])
    ),
    "classes": lambda: be.NaiveBayes().fit(X, MIXED["g"]),
    "text": lambda: be.TextClassifier().fit(Y.astype(str), MIXED["g"]),
    "evaluate": lambda: be.NaiveBayes().fit(X, G).evaluate(X, MIXED["g"]),
    "score": lambda: be.NaiveBayes().fit(X, G).score(X, MIXED["g"]),
    "whitener": lambda: be.Whitener().fit(X, sample_weight=MIXED["k"]),
}


@pytest.mark.parametrize("call", CALLS)
def test_one_index_in_two_orders_is_refused(call):
    with pytest.raises(be.DataError, match=r"by label.*reindex.*by position.*to_numpy"):
        CALLS[call]()


def test_other_indexes_are_paired_by_position():
    assert means(be.Normal().fit(MIXED["y"], by=MIXED["g"])) == pytest.approx(MEANS)
    assert means(be.Normal().fit(Y, by=G.set_axis(G.index + 1))) == pytest.approx(MEANS)
    two_levels = G.set_axis(pd.MultiIndex.from_arrays([G.index, G]))
    assert means(be.Normal().fit(Y, by=two_levels)) == pytest.approx(MEANS)
