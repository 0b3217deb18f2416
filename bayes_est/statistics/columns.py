"""Lists, NumPy, pandas, Polars and xarray objects as columns and tables of numbers."""

from typing import Any

import numpy as np

from bayes_est.base.arrays import Array
from bayes_est.base.containers import NO, YES, as_array
from bayes_est.base.labelled import plain_label
from bayes_est.base.lazy import pd
from bayes_est.errors import DataError


def as_numbers(values: Any, what: str) -> Array:
    """Floats, with NaN for what is missing. May share memory with the input."""
    array = as_array(values, what)
    if array.dtype.kind in "biuf":
        return array.astype(float, copy=False)
    if array.dtype.kind in "cmM":
        raise DataError(f"{what} holds {array.dtype} values; convert them to real numbers first.")
    cells = np.where(pd.isna(array), np.nan, array.astype(object))
    try:
        return cells.astype(float)
    except (TypeError, ValueError, OverflowError):
        if (outcomes := _outcomes(cells)) is not None:
            return outcomes
        index, cell = next((i, c) for i, c in np.ndenumerate(cells) if not _is_number(c))
        raise DataError.at_row(index[0] if index else 0, what, repr(cell), "a number") from None


def _outcomes(cells: Array) -> Array | None:
    """Yes and no as 1 and 0, as the commands read them, if the cells hold nothing else."""
    meaning = dict.fromkeys([*YES, "1"], 1.0) | dict.fromkeys([*NO, "0"], 0.0) | {"nan": np.nan}
    try:
        return np.reshape([meaning[str(cell).strip().lower()] for cell in cells.flat], cells.shape)
    except KeyError:
        return None


def _is_number(cell: Any) -> bool:
    try:
        float(cell)
    except (TypeError, ValueError, OverflowError):
        return False
    return True


def column_labels(values: Any) -> tuple[Any, ...] | None:
    """Names of the columns of a data frame or of a two-dimensional xarray."""
    if hasattr(type(values), "column_names"):  # Arrow's `columns` holds the values
        return tuple(values.column_names)
    if hasattr(values, "columns"):
        return tuple(map(plain_label, values.columns))
    dims = list(getattr(values, "dims", ()))
    if len(dims) == 2 and dims[1] in values.coords:
        return tuple(values.coords[dims[1]].values.tolist())
    return None


def column_name(values: Any) -> str:
    names = column_labels(values)
    name = names[0] if names and len(names) == 1 else getattr(values, "name", None)
    return name if isinstance(name, str) and name else "y"


def as_table(values: Any) -> tuple[Array, tuple[Any, ...]]:
    """Rows of numbers, and a label for each column."""
    table = as_numbers(values, "the data")
    if table.shape == (0,):
        table = table.reshape(0, 0)
    if table.ndim != 2 or (len(table) and not table.shape[1]):
        raise DataError(
            f"The data must be a table with one row per observation, but its shape is "
            f"{table.shape}. Write a single row as [[a, b, c]]."
        )
    labels = column_labels(values) or tuple(range(table.shape[1]))
    if len(set(labels)) < len(labels):
        raise DataError("Two columns of the data have the same name.")
    return table, labels
