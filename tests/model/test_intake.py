import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr

import bayes_est as be

CONTAINERS = {
    "list": lambda values: values,
    "numpy": lambda values: np.array(values, dtype=float),
    "masked": lambda values: np.ma.array(
        [v or 99 for v in values], mask=[v is None for v in values]
    ),
    "pandas": lambda values: pd.Series(values, dtype="Int64"),
    "frame": lambda values: pd.DataFrame({"x": values}),
    "polars": pl.Series,
    "xarray": lambda values: xr.DataArray(np.array(values, dtype=float)),
}


@pytest.mark.parametrize("container", CONTAINERS)
def test_every_container_gives_one_result(container):
    data = CONTAINERS[container]([1, None, 2, 2, 7])
    fit = be.Normal().fit(data)
    assert (fit.n, fit.n_missing, fit.exact()["mu"].mean()) == (4, 1, 3)
    assert be.Categorical().fit(data).labels == (1, 2, 7)


@pytest.mark.parametrize("library", [pd, pl])
def test_columns_are_matched_by_name(library):
    table = {"a": [1.0, 2, 4, 3], "b": [10.0, 30, 20, 25]}
    swapped = library.DataFrame({"b": table["b"], "a": table["a"]})
    fit = be.MvNormal().fit(library.DataFrame(table)).update(swapped)
    np.testing.assert_allclose(fit.exact()["mu"].mean(), [2.5, 21.25])
    np.testing.assert_allclose(fit.exact().loo()[:4], fit.exact().loo()[4:])
    with pytest.raises(be.DataError, match="columns differ"):
        fit.update(library.DataFrame({"a": [1.0], "c": [2.0]}))


def test_an_update_brings_new_groups_and_categories():
    fit = be.Categorical().fit(["y", "z"], by=[2, 2]).update(["x", "y"], by=[1, 2])
    whole = be.Categorical().fit(["y", "z", "x", "y"], by=[2, 2, 1, 2])
    assert (fit.groups, fit.labels) == ((1, 2), ("x", "y", "z"))
    np.testing.assert_array_equal(fit.exact().loo(), whole.exact().loo())


def test_a_weight_of_zero_deletes_the_row_with_its_labels():
    fit = be.Categorical().fit(["a", "b", "c"], weights=[1, 2, 0], by=["g", "g", "h"])
    assert (fit.labels, fit.groups, fit.n, fit.n_missing) == (("a", "b"), ("g",), 3, 0)


def test_a_missing_value_in_any_column_leaves_the_row_out():
    fit = be.Binomial().fit([1, 2, 3, 4], trials=[5, None, 5, 5], by=["a", "a", None, "a"])
    assert (fit.n, fit.n_missing, fit.exact().blocks[0].posterior.alpha.item()) == (2, 2, 6)


def test_a_known_sigma_for_each_row_survives_updates():
    y, sigma = np.array([1.0, 4, 2]), np.array([1.0, 2, 0.5])
    fit = be.Normal(sigma=sigma[:2]).fit(y[:2]).update(y[2:], sigma=sigma[2:])
    assert fit.exact()["mu"].mean() == pytest.approx(np.average(y, weights=sigma**-2))
    with pytest.raises(be.ModelError, match="needs sigma="):
        fit.update([3])


def test_batches_with_a_large_offset_equal_one_fit():
    y = 1e9 + np.random.default_rng(0).normal(size=200_000)
    fit = be.Normal().fit(y[:1])
    for batch in np.split(y[1:], [1, 2, 5, 70_000]):
        fit = fit.update(batch)
    assert 2 * fit.exact().blocks[0].posterior.beta == pytest.approx(
        np.var(y - 1e9) * len(y), rel=1e-13
    )


def test_the_sample_of_rows_is_uniform():
    fit = be.Normal().fit(np.arange(150_000.0)).update(np.arange(150_000.0, 600_000))
    kept = fit.digest.rows.y
    assert len(set(kept)) == 100_000
    assert np.all(abs(np.histogram(kept, 10, (0, 600_000))[0] - 10_000) < 300)


@pytest.mark.parametrize(
    ("fit", "message"),
    [
        (lambda: be.Normal().fit([1, "two"]), "row 1 .* 'two'"),
        (lambda: be.Normal().fit(np.ones((3, 2))), "one column"),
        (lambda: be.Normal().fit({"a": 1}), "not a dict"),
        (lambda: be.Normal().fit([1j]), "complex"),
        (lambda: be.Normal().fit([1e200, -1e200]), "too large"),
        (lambda: be.Normal().fit([1, 2], weights=[1, -1]), "row 1 .* weight is -1"),
        (lambda: be.Normal().fit([1, 2], by=["a"]), "by has 1 values"),
        (lambda: be.Normal().fit([1, 2], by=["a", "b"]).update([3]), "needs by="),
        (lambda: be.Normal().fit([1], by=["1"]).update([3], by=[1]), "text in one part"),
        (lambda: be.Normal().fit([1, 2, 4], weights=[1, 0.5, 1]).exact().loo(), "whole-number"),
        (lambda: be.Bernoulli().fit([0, 2]), "0 or 1"),
        (lambda: be.Exponential().fit([-1]), "0 or more"),
        (lambda: be.Poisson().fit([1], exposure=0), "above 0"),
        (lambda: be.MvNormal().fit([1, 2]), "table"),
        (lambda: be.MvNormal().fit([[1, 2], [3]]), "differ in length"),
        (lambda: be.Multinomial().fit([[1, 0.5]]), "column 1 is 0.5"),
        (lambda: be.Categorical(categories=["a", "b"]).fit(["a", "c"]), "row 1 .* 'c'"),
    ],
)
def test_bad_data_is_explained(fit, message):
    with pytest.raises(be.DataError, match=message):
        fit()
