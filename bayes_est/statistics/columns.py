"""Lists, NumPy, pandas, Polars and xarray objects as plain arrays."""

from collections.abc import Mapping, Set
from typing import Any

import numpy as np

from bayes_est.arrays import Array
from bayes_est.errors import DataError
from bayes_est.lazy import pd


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
        index, cell = next((i, c) for i, c in np.ndenumerate(cells) if not _is_number(c))
        raise DataError.at_row(index[0] if index else 0, what, repr(cell), "a number") from None


def _is_number(cell: Any) -> bool:
    try:
        float(cell)
    except (TypeError, ValueError, OverflowError):
        return False
    return True


def as_column(array: Array, what: str) -> Array:
    if array.ndim > 2 or (array.ndim == 2 and array.shape[1] != 1 and array.size):
        raise DataError(f"{what} must be one column, but its shape is {array.shape}.")
    return array.reshape(-1)


def factorise(values: Any, what: str) -> tuple[Array, tuple[Any, ...]]:
    """Codes, with −1 for a missing label, and the sorted labels."""
    if isinstance(getattr(values, "dtype", None), pd.CategoricalDtype):
        categorical = pd.Categorical(values)
        present = np.flatnonzero(np.bincount(categorical.codes.astype(np.intp) + 1)[1:])
        order, labels = factorise(np.asarray(categorical.categories[present]), what)
        renumbered = np.full(len(categorical.categories) + 1, -1)
        renumbered[present] = order
        return renumbered.take(categorical.codes), labels
    column = values if isinstance(values, pd.Series) else as_column(as_array(values, what), what)
    whole = isinstance(column.dtype, np.dtype) and column.dtype.kind in "iu" and len(column)
    if whole and (dense := _factorise_dense(np.asarray(column))):
        return dense
    try:
        codes, labels = pd.factorize(column, sort=True)
    except TypeError:
        raise DataError(f"The labels in {what} cannot be put in order.") from None
    if labels.dtype.kind in "mM":
        return codes, tuple(pd.Index(labels))
    if labels.dtype.kind in "biu" or isinstance(labels.dtype, pd.StringDtype):
        return codes, tuple(labels.tolist())
    return codes, tuple(map(_plain_label, labels.tolist()))


def _factorise_dense(numbers: Array) -> tuple[Array, tuple[int, ...]] | None:
    """Whole numbers in a short range need no hash table."""
    least, most = int(numbers.min()), int(numbers.max())
    if most - least > len(numbers) or most >= 2**62:
        return None
    base = 0 if 0 <= least <= most <= len(numbers) else least
    slots = numbers.astype(np.intp, copy=False)
    slots = slots - base if base else slots
    present = np.zeros(most - base + 1, dtype=bool)
    present[slots] = True
    labels = tuple((np.flatnonzero(present) + base).tolist())
    return (np.cumsum(present) - 1).take(slots), labels


def _plain_label(label: Any) -> Any:
    """One missing cell turns a column of 1, 2 into 1.0, 2.0; its labels should not change."""
    label = label.item() if isinstance(label, np.generic) else label
    return int(label) if isinstance(label, float) and label.is_integer() else label


def column_labels(values: Any) -> tuple[Any, ...] | None:
    """Names of the columns of a data frame or of a two-dimensional xarray."""
    if hasattr(values, "columns"):
        return tuple(map(_plain_label, values.columns))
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
