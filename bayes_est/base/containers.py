"""Lists, NumPy, pandas, Polars, Arrow and xarray objects as plain arrays."""

from collections.abc import Mapping, Set
from typing import Any

import numpy as np

from bayes_est.base.arrays import Array
from bayes_est.errors import DataError

YES = frozenset({"yes", "true", "y", "t"})
NO = frozenset({"no", "false", "n", "f"})


def as_array(values: Any, what: str) -> Array:
    """Any supported container as an array, with its missing values as NaN or None."""
    if isinstance(values, Mapping | Set | str | bytes) or values is None:
        raise DataError(f"{what} must be an array, a list or a column, not {_kind(values)}.")
    if isinstance(values, np.ma.MaskedArray):
        return np.ma.filled(values.astype(float if values.dtype.kind in "biuf" else object), np.nan)
    try:
        array = np.asarray(values)
    except ValueError:
        raise DataError(f"The rows of {what} differ in length.") from None
    if array.dtype.kind in "US" and not isinstance(values, np.ndarray):
        return np.asarray(values, dtype=object)  # NumPy would have made text of NaN and numbers
    if array.ndim == 0 and hasattr(values, "__iter__") and not hasattr(values, "shape"):
        raise DataError(f"{what} must be an array, a list or a column, not {_kind(values)}.")
    return array


def _kind(values: object) -> str:
    return "None" if values is None else f"a {type(values).__name__}"


def as_column(array: Array, what: str) -> Array:
    if array.ndim > 2 or (array.ndim == 2 and array.shape[1] != 1 and array.size):
        raise DataError(f"{what} must be one column, but its shape is {array.shape}.")
    return array.reshape(-1)


def as_exact_array(values: Any, what: str) -> Array:
    """As `as_array`, but of objects where floats would round whole numbers."""
    array = as_array(values, what)
    if (
        type(values) is np.ndarray
        or array.dtype.kind != "f"
        or not beyond_whole_numbers(array).any()
    ):
        return array
    if isinstance(values, np.ma.MaskedArray):
        return np.array(values.tolist(), dtype=object)
    if getattr(values, "dtype", None) is array.dtype:
        return array
    if hasattr(values, "iloc"):
        return values.astype(object).to_numpy()
    for method in ("to_pylist", "to_list", "rows", "tolist"):
        if hasattr(values, method):
            return np.array(getattr(values, method)(), dtype=object)
    return np.array(values, dtype=object)


def beyond_whole_numbers(floats: Array) -> Array:
    """Where floats are too far apart to tell one whole number from the next."""
    return np.isfinite(floats) & (np.abs(floats) >= 2.0 ** (np.finfo(floats.dtype).nmant + 1))


def as_pandas(table: Any) -> Any:
    """An Arrow or Polars table, whose whole numbers stay whole beside a missing one."""
    return table.to_pandas(integer_object_nulls=True)
