"""Labels: those in a column, and those that numbers came with and are put in order by."""

from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Any

import numpy as np

from bayes_est.base.arrays import Array
from bayes_est.base.containers import (
    as_array,
    as_column,
    as_exact_array,
    as_pandas,
    beyond_whole_numbers,
)
from bayes_est.base.lazy import pd
from bayes_est.base.threads import halves, in_threads, stretches
from bayes_est.errors import DataError

type Axes = tuple[tuple[Any, ...], ...]
"""The labels along each axis; none where it goes by position."""

TAG = "labelled"
_LONG = 1 << 18  # rows


class Labelled(np.ndarray[Any, Any]):
    """An array with `axes`. Arrays computed from it have none."""

    axes: Axes = ()

    def __reduce__(self) -> tuple[Any, ...]:
        return with_axes, (np.asarray(self), self.axes)

    def __deepcopy__(self, memo: Any) -> Any:
        return with_axes(np.array(self), self.axes)


def with_axes(array: Array, axes: Axes) -> Array:
    if not any(axes):
        return array
    labelled = array.view(Labelled)
    labelled.axes = axes
    return labelled


def axes_of(value: Any) -> Axes:
    """Of a pandas, xarray or Polars object. A default RangeIndex holds positions, not labels."""
    if isinstance(value, Labelled):
        return value.axes
    if hasattr(value, "iloc"):
        return tuple(map(_labels, value.axes))
    if hasattr(value, "dims") and hasattr(value, "indexes"):
        return tuple(_labels(value.indexes[d]) if d in value.indexes else () for d in value.dims)
    return ((), tuple(value.columns)) if hasattr(value, "columns") else ()


def _labels(index: Any) -> tuple[Any, ...]:
    default = getattr(index, "start", None) == 0 and getattr(index, "step", None) == 1
    return () if default else tuple(index.tolist())


def split_labels(value: Any) -> tuple[Any, Axes]:
    """The numbers and the labels of a container, or of the text form [TAG, axes, numbers]."""
    if not isinstance(value, list | tuple) or not value:
        return value, axes_of(value)
    if isinstance(value[0], str) and value[0] == TAG:
        _, axes, numbers = value
        return numbers, tuple(map(tuple, axes))
    return value, ()


def hides_labels(value: Any) -> bool:
    """Whether this is a list with labelled rows, whose labels NumPy would drop."""
    return isinstance(value, list | tuple) and any(
        not isinstance(row, float | int) and (any(axes_of(row)) or hides_labels(row))
        for row in value
    )


def order_of(given: Sequence[Any], wanted: Sequence[Any]) -> list[int] | None:
    """Where each wanted label is among those given; None unless both have the same labels."""
    where = {label: position for position, label in enumerate(given)}
    if len(given) != len(wanted) or set(where) != set(wanted):
        return None
    return [where[label] for label in wanted]


def require_paired(columns: Mapping[str, Any]) -> None:
    """Rows are paired by position, so refuse columns whose indexes would pair them otherwise."""
    indexes = [
        (name, index)
        for key, value in columns.items()
        for name, column in (value.items() if isinstance(value, Mapping) else [(key, value)])
        if (index := _row_index(column)) is not None
    ]
    distinct: list[tuple[Any, Any]] = []
    for name, index in indexes:
        if any(index.equals(seen) for _, seen in distinct):
            continue
        for other, seen in distinct:
            alike = len(index) == len(seen) and index.nlevels == seen.nlevels
            if alike and index.isin(seen).all() and seen.isin(index).all():
                raise DataError(
                    f"The rows of {other} and of {name} have the same index labels in different "
                    "orders. To pair them by label, put them in one order with .reindex() or "
                    ".sort_index(); to pair them by position, pass .to_numpy()."
                )
        distinct.append((name, index))


def _row_index(value: Any) -> Any:
    if hasattr(value, "iloc"):
        return value.index
    if isinstance(value, Labelled):
        return pd.Index(value.axes[0]) if value.axes and value.axes[0] else None
    if hasattr(value, "indexes") and hasattr(value, "dims") and np.ndim(value):
        return value.indexes.get(value.dims[0])
    return None


def factorise(values: Any, what: str, borrow: bool = False) -> tuple[Array, tuple[Any, ...]]:
    """Any column as codes, with −1 for a missing label, and its sorted labels.

    Groups, classes, levels and categories all come from here. Text stays text, so "3.1" is not
    "3.10", and a whole number keeps every digit. With `borrow`, the codes may be the column itself.
    """
    if isinstance(getattr(values, "dtype", None), pd.CategoricalDtype):
        categorical = pd.Categorical(values)
        present = np.flatnonzero(np.bincount(categorical.codes.astype(np.intp) + 1)[1:])
        order, labels = factorise(categorical.categories[present], what)
        renumbered = np.full(len(categorical.categories) + 1, -1)
        renumbered[present] = order
        return renumbered.take(categorical.codes), labels
    column = values
    if not isinstance(values, pd.Series):
        column = as_column(as_exact_array(values, what), what)
    whole = isinstance(column.dtype, np.dtype) and column.dtype.kind in "iu" and len(column)
    if whole and (dense := _factorise_dense(np.asarray(column), borrow)):
        return dense
    is_arrow_text = isinstance(column.dtype, pd.StringDtype) and column.dtype.storage == "pyarrow"
    if is_arrow_text and len(column) >= _LONG:
        return _factorise_text(column)
    try:
        codes, labels = pd.factorize(column, sort=True)
    except TypeError:
        raise DataError(f"The labels in {what} cannot be put in order.") from None
    if labels.dtype.kind in "mM":
        return codes, tuple(pd.Index(labels))
    if labels.dtype.kind in "biu" or isinstance(labels.dtype, pd.StringDtype):
        return codes, tuple(labels.tolist())
    _refuse_rounded(np.asarray(labels), what)
    return codes, tuple(map(plain_label, labels.tolist()))


def factorise_rows(values: Any, what: str, borrow: bool = False) -> tuple[Array, tuple[Any, ...]]:
    """As `factorise`, but the labels of several columns are their combinations, as tuples."""
    if hasattr(values, "to_pandas") and hasattr(values, "column_names"):
        values = as_pandas(values)
    if hasattr(values, "columns"):
        names = list(values.columns)
        columns = [
            values.iloc[:, i] if hasattr(values, "iloc") else values[name]
            for i, name in enumerate(names)
        ]
    elif isinstance(values, pd.MultiIndex):
        columns = [values.get_level_values(level) for level in range(values.nlevels)]
    elif isinstance(values, list | tuple) and values and isinstance(values[0], list | tuple):
        as_array(values, what)  # refuses rows of different lengths
        columns = [list(column) for column in zip(*values, strict=True)]
    else:
        columns = list(values.T) if getattr(values, "ndim", 1) == 2 else []
    if len(columns) < 2:
        return factorise(columns[0] if columns else values, what, borrow)
    codes, labels = zip(*(factorise(column, what) for column in columns), strict=True)
    complete = np.min(codes, axis=0, initial=0) == 0
    joint = np.zeros(np.count_nonzero(complete), dtype=np.intp)
    for own, names in zip(codes, labels, strict=True):
        joint, _ = pd.factorize(joint * len(names) + own[complete], sort=True)
    rows = np.empty(joint.max(initial=-1) + 1, dtype=np.intp)
    rows[joint] = np.flatnonzero(complete)
    combined = np.full(len(complete), -1)
    combined[complete] = joint
    parts = ([names[code] for code in own[rows]] for own, names in zip(codes, labels, strict=True))
    return combined, tuple(zip(*parts, strict=True))


def _refuse_rounded(labels: Array, what: str) -> None:
    if labels.dtype.kind != "f":
        labels = np.array([x for x in labels if isinstance(x, float | np.floating)], dtype=float)
    for label in labels[beyond_whole_numbers(labels)][:1]:
        raise DataError(
            f"{what} holds the label {label} as a float, which has too few digits to keep such "
            "labels apart. Read the column as text or as whole numbers (dtype 'Int64')."
        )


def _factorise_dense(numbers: Array, borrow: bool) -> tuple[Array, tuple[int, ...]] | None:
    """Whole numbers in a short range need no hash table."""
    least, most = int(numbers.min()), int(numbers.max())
    if most - least > len(numbers) or most >= 2**62:
        return None
    slots = numbers.astype(np.intp, copy=not (borrow or least))
    slots = slots - least if least else slots
    present = np.zeros(most - least + 1, dtype=bool)
    for part in stretches(len(slots), max(_LONG // 8, 4 * len(present))):
        present[slots[part]] = True
        if present.all():
            return slots, tuple(range(least, most + 1))
    labels = tuple((np.flatnonzero(present) + least).tolist())
    return (np.cumsum(present) - 1).take(slots, mode="wrap"), labels


def _factorise_text(column: Any) -> tuple[Array, tuple[str, ...]]:
    """As pandas does, but each half in a thread, and with one array of codes where it has three."""
    import pyarrow as pa
    import pyarrow.compute as pc

    whole, parts = pa.chunked_array(pa.array(column)), halves(len(column), _LONG)
    encoded = in_threads(lambda part: whole[part].dictionary_encode().combine_chunks(), parts)
    labels = pa.concat_arrays([each.dictionary for each in encoded]).unique().sort()
    codes = np.empty(len(column), dtype=np.intp)

    def renumber(i: int) -> None:
        places = pc.index_in(encoded[i].dictionary, labels).to_numpy()
        places, own = np.append(places, -1), encoded[i].indices.fill_null(-1).to_numpy()
        for some in stretches(len(own), _LONG):
            places.take(own[some], out=codes[parts[i]][some], mode="wrap")

    in_threads(renumber, range(len(parts)))
    return codes, tuple(labels.to_pylist())


def plain_label(label: Any) -> Any:
    """One missing cell turns a column of 1, 2 into 1.0, 2.0; its labels should not change."""
    label = label.item() if isinstance(label, np.generic) else label
    if isinstance(label, Decimal) and label.is_finite() and label == int(label):
        return int(label)
    return int(label) if isinstance(label, float) and label.is_integer() else label


def label_array(labels: Sequence[Any]) -> Array:
    """Labels as an array from which each comes back as it is."""
    array = np.array(labels)
    return array if array.tolist() == list(labels) else np.array(labels, dtype=object)
