"""Labels that a float cannot tell apart stay apart, from every container and in every role."""

from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import bayes_est as be

A, B = 2**60 + 1, 2**60 + 2
IDS, Y = [A, A, A, B, B, B, None], [1.0, 2, 3, 11, 12, 13, 99]
COLUMNS = {
    "pandas array": pd.array(IDS),
    "pandas objects": pd.array(IDS, dtype=object),
    "pandas series": pd.Series(IDS, dtype="Int64"),
    "pandas frame": pd.DataFrame({"id": pd.array(IDS)}),
    "pandas index": pd.Index(IDS, dtype="Int64"),
    "pandas category": pd.Series(IDS, dtype="Int64").astype("category"),
    "polars": pl.Series(IDS),
    "polars frame": pl.DataFrame({"id": IDS}),
    "arrow": pa.chunked_array([IDS]),
    "list": [*IDS[:-1], np.nan],
    "masked": np.ma.masked_equal([*IDS[:-1], 0], 0),
    "decimal": [each and Decimal(each) for each in IDS],
}


@pytest.mark.parametrize("kind", COLUMNS)
def test_groups_categories_classes_and_levels(kind, tmp_path):
    ids = COLUMNS[kind]
    fit = be.load(be.Normal(sigma=1).fit(Y, by=ids).save(tmp_path / "f"))
    assert (fit.groups, fit.n_missing) == ((A, B), 1)
    assert fit.exact().predictive(group=[B, A]).mean() == pytest.approx([12, 2])
    assert be.Categorical().fit(ids).labels == (A, B)
    assert be.NaiveBayes().fit(np.c_[Y], ids).predict([[2], [12]]).tolist() == [A, B]
    line = be.LinearRegression(baseline={"id": A}).fit({"id": ids}, Y)
    assert line.exact()["beta"].mean() == pytest.approx([2, 10])


@pytest.mark.parametrize("table", [pl.DataFrame, pa.table])
def test_a_classifier_s_column(table):
    classifier = be.NaiveBayes({"id": be.Categorical()}).fit(table({"id": IDS}), list("aaabbba"))
    assert classifier.predict(table({"id": IDS}))[:6].tolist() == list("aaabbb")


def test_arrow_batches():
    batches = iter(pa.table({"y": Y, "id": IDS}).to_batches(4))
    assert be.Normal().fit(batches, by="id").groups == (A, B)


def test_classes_that_no_integer_type_holds():
    classes = [-1, 2**63 + 1, 2**63 + 2]
    classifier = be.NaiveBayes().fit(np.c_[[0, 1, 10, 11, 20, 21]], sorted(classes * 2))
    assert classifier.predict([[0], [10], [20]]).tolist() == classes


@pytest.mark.parametrize("ids", [pd.Series(IDS, dtype=float), np.float32([2**24 + 1] * 7)])
def test_labels_that_arrive_rounded_are_refused(ids):
    with pytest.raises(be.DataError, match="as text or as whole numbers"):
        be.Normal().fit(Y, by=ids)


def test_large_numbers_are_still_predictors():
    x = np.array([1e18, 2e18, 4e18, 5e18], dtype=object)
    assert be.LinearRegression().fit({"x": x}, [1, 2, 4, 6]).labels == ("intercept", "x")


DAYS = pd.Series(pd.date_range("2024-01-01", periods=3, tz="Europe/Paris").repeat(3))


@pytest.mark.parametrize(
    "days",
    [DAYS, DAYS.dt.date, DAYS.dt.time, DAYS.dt.tz_localize(None).dt.to_period("D"), list(DAYS)],
)
def test_dates_are_no_categories_unless_declared(days):
    with pytest.raises(be.DataError, match="convert them to real numbers"):
        be.LinearRegression().fit({"day": days}, np.arange(9.0))
    declared = be.LinearRegression().fit({"day": pd.Categorical(days)}, np.arange(9.0))
    assert len(declared.labels) == len(set(days))
