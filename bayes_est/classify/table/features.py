"""Rows of features in any container, with columns found by name."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np
from scipy import sparse

from bayes_est.base.arrays import Array
from bayes_est.base.containers import as_exact_array, as_pandas
from bayes_est.base.lazy import pd
from bayes_est.errors import DataError, ModelError, listing
from bayes_est.statistics.columns import as_numbers, column_labels
from bayes_est.statistics.digest import Labels, positions_in

_NUMERIC = ("floating", "integer", "mixed-integer-float", "decimal", "empty")


class CellTypeError(DataError, TypeError):
    """A cell is of a type that no column can hold."""


@dataclass(frozen=True, eq=False)
class FeatureTable:
    cells: Any
    """A two-dimensional array of numbers, or a pandas DataFrame."""
    names: Labels
    named: bool
    """False where the names are only positions."""

    @classmethod
    def of(cls, X: Any) -> FeatureTable:
        if isinstance(X, FeatureTable):
            return X
        if sparse.issparse(X):
            raise DataError(
                "Sparse input is not supported: pass X.toarray(), or give word counts to "
                "TextClassifier."
            )
        if isinstance(X, list) and X and all(isinstance(row, Mapping) for row in X):
            X = pd.DataFrame(X)
        names = column_labels(X)
        if names is not None and len(set(names)) < len(names):
            raise DataError("Two columns of X have the same name.")
        if hasattr(type(X), "schema") and hasattr(X, "to_pandas"):
            X = as_pandas(X)
        cells = X if isinstance(X, pd.DataFrame) else _matrix(X)
        if len(cells) and not cells.shape[1]:
            raise DataError(
                f"X has 0 feature(s) (shape={cells.shape}) while a minimum of 1 is required."
            )
        return cls(cells, names or tuple(range(cells.shape[1])), names is not None)

    def __len__(self) -> int:
        return len(self.cells)

    def __getitem__(self, rows: Array | slice) -> FeatureTable:
        return replace(self, cells=self.cells[rows] if self.is_matrix else self.cells.iloc[rows])

    @property
    def is_matrix(self) -> bool:
        return isinstance(self.cells, np.ndarray)

    def aligned(self, names: Labels, named: bool, needed: Labels, model: str) -> FeatureTable:
        """As training named it: by name where both have names, otherwise by position."""
        if named and self.named:
            present = set(self.names)
            if absent := [name for name in needed if name not in present]:
                raise DataError(
                    f"X lacks the column(s) {listing(map(repr, absent))}; it has "
                    f"{listing(map(repr, self.names))}. For an unknown value, give NaN."
                )
            return self
        if not len(self) and not self.names:
            return FeatureTable(np.empty((0, len(names))), names, named)
        if len(self.names) != len(names):
            raise DataError(
                f"X has {len(self.names)} features, but {model} is expecting {len(names)} "
                "features as input."
            )
        return FeatureTable(self.cells, names, named)

    def column(self, key: Any, option: str) -> Any:
        """The name of the column that an option gives by name or by position."""
        if key in self.names:
            return key
        if isinstance(key, Integral) and -len(self.names) <= int(key) < len(self.names):
            return self.names[int(key)]
        raise ModelError(f"{option} names {key!r}, but X has {listing(map(repr, self.names))}.")

    def select(self, names: Labels) -> FeatureTable:
        if names == self.names:
            return self
        where = positions_in(self.names, names)
        cells = self.cells[:, where] if self.is_matrix else self.cells.iloc[:, where]
        return FeatureTable(cells, names, self.named)

    def columns(self, names: Labels) -> list[Any]:
        where = positions_in(self.names, names)
        return [self.cells[:, i] if self.is_matrix else self.cells.iloc[:, i] for i in where]

    def holding_numbers(self) -> list[bool]:
        """For each column. True and false are categories; a column without values is numeric."""
        if self.is_matrix:
            return [self.cells.dtype.kind != "b"] * len(self.names)
        return [
            dtype.kind in "iufc" or _holds_numbers(self.cells.iloc[:, position])
            for position, dtype in enumerate(self.cells.dtypes)
        ]

    def numbers(self, names: Labels) -> Array:
        """Floats with NaN for what is missing. May share memory with the input."""
        chosen = self.select(names)
        if chosen.is_matrix:
            return chosen.cells.astype(float, copy=False)
        if all(dtype.kind in "biuf" for dtype in chosen.cells.dtypes):
            return chosen.cells.to_numpy(dtype=float, na_value=np.nan)
        return np.column_stack([*map(_numbers, chosen.columns(names), names)])

    def as_array(self) -> Array:
        """One array: of numbers if every column holds them, otherwise of objects."""
        if self.is_matrix:
            return self.cells
        plain = all(isinstance(d, np.dtype) and d.kind == "f" for d in self.cells.dtypes)
        return self.cells.to_numpy(dtype=float if plain else object)


def _matrix(X: Any) -> Any:
    array = as_exact_array(X, "X")
    if array.shape == (0,):
        array = array.reshape(0, 0)
    if array.ndim != 2:
        raise DataError(
            f"X must be a table with one row per observation, but its shape is {array.shape}. "
            "Reshape your data: [[a, b, c]] is one row, and [[a], [b], [c]] one column."
        )
    if array.dtype.kind == "c":
        raise DataError("Complex data not supported: X must hold real numbers or labels.")
    return array if array.dtype.kind in "biuf" else pd.DataFrame(array)


def _holds_numbers(column: Any) -> bool:
    if isinstance(column.dtype, pd.CategoricalDtype):
        return False
    return bool(pd.api.types.infer_dtype(column) in _NUMERIC or column.isna().all())


def _numbers(column: Any, name: Any) -> Array:
    try:
        return as_numbers(column, f"column {name!r}")
    except DataError as error:
        if error.row is not None:
            require_plain_cells(column, name)
        raise


def require_plain_cells(column: Any, name: Any) -> None:
    if column.dtype != object:
        return
    for row, cell in enumerate(column):
        if isinstance(cell, list | dict | set | np.ndarray):
            raise CellTypeError(
                f"Row {row} of column {name!r} holds a {type(cell).__name__}; each cell of the "
                "argument must be a string or a number."
            )


def require_finite(values: Array, names: Labels) -> None:
    """NaN passes: it stands for a missing value."""
    for row, column in np.argwhere(np.isinf(values))[:1]:
        what = f"column {names[column]!r}"
        raise DataError.at_row(row, what, str(values[row, column]), "a finite number")
