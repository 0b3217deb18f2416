"""Class labels and weights of training rows, and their mergeable counts."""

from __future__ import annotations

import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.exceptions import DataConversionWarning

from bayes_est.base.arrays import Array
from bayes_est.base.containers import as_exact_array
from bayes_est.base.labelled import factorise
from bayes_est.errors import DataError, listing
from bayes_est.model.intake import without_unused
from bayes_est.priors.prior import format_value
from bayes_est.statistics.columns import as_numbers
from bayes_est.statistics.digest import Labels, positions_in, union


@dataclass(frozen=True, eq=False)
class ClassTally:
    """How much of each class has been seen."""

    classes: Labels
    counts: Array
    """Total weight of each class."""
    n_rows: int
    n_unlabelled: int
    """Rows left out because their label is missing."""
    n_incomplete: int = 0
    """Rows left out because the model needs every column."""

    @property
    def n_seen(self) -> int:
        return self.n_rows + self.n_incomplete

    def with_classes(self, classes: Labels) -> ClassTally:
        counts = np.zeros(len(classes))
        counts[positions_in(classes, self.classes)] = self.counts
        return replace(self, classes=classes, counts=counts)

    def merge(self, other: ClassTally) -> ClassTally:
        classes = all_of(self.classes, other.classes)
        counts = self.with_classes(classes).counts + other.with_classes(classes).counts
        rows, unlabelled = self.n_rows + other.n_rows, self.n_unlabelled + other.n_unlabelled
        return ClassTally(classes, counts, rows, unlabelled, self.n_incomplete + other.n_incomplete)


@dataclass(frozen=True, eq=False)
class Targets:
    """The labels of one batch."""

    classes: Labels
    codes: Array
    """Each row's position among the classes; −1 for a row without a label or without weight."""
    weights: Array | None
    n_unlabelled: int = 0

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: Array | slice) -> Targets:
        weights = None if self.weights is None else self.weights[rows]
        return replace(self, codes=self.codes[rows], weights=weights)

    @property
    def used(self) -> Array | slice:
        """An index of the rows that count, which copies nothing when all do."""
        return slice(None) if self.codes.min(initial=0) >= 0 else np.flatnonzero(self.codes >= 0)

    def with_classes(self, classes: Labels) -> Targets:
        if classes == self.classes:
            return self
        codes = np.append(positions_in(classes, self.classes), -1)[self.codes]
        return replace(self, classes=classes, codes=codes)

    def tally(self) -> ClassTally:
        used = self[self.used]
        counts = np.bincount(used.codes, used.weights, len(self.classes)).astype(float)
        return ClassTally(self.classes, counts, len(used), self.n_unlabelled)


def all_of(first: Labels, second: Labels) -> Labels:
    """The sorted union."""
    return first if first == second or not second else union(first, second) if first else second


def read_targets(y: Any, sample_weight: Any = None, declared: Labels | None = None) -> Targets:
    if y is None:
        raise DataError("A classifier requires y to be passed, but the target y is None.")
    if not hasattr(y, "shape"):
        y = as_exact_array(y, "y")
    if isinstance(y, np.ndarray) and y.ndim == 2 and y.shape[1] == 1:
        message = "A column-vector y was passed when a 1d array was expected."
        warnings.warn(message, DataConversionWarning, stacklevel=4)
    codes, classes = factorise(y, "y")
    if any(isinstance(label, complex) for label in classes):
        raise DataError("Complex data not supported: classes are named by text or whole numbers.")
    if fractional := [label for label in classes if isinstance(label, float)]:
        raise DataError(
            f"Unknown label type: continuous. y holds {listing(fractional, 3)}, but classes are "
            "named by text or whole numbers. To predict a measurement, use LinearRegression."
        )
    weights = None if sample_weight is None else _weights(sample_weight, len(codes))
    n_unlabelled = int(np.count_nonzero(codes < 0))
    if weights is not None and not weights.all():
        n_unlabelled = int(np.count_nonzero((codes < 0) & (weights > 0)))
        codes = np.where(weights > 0, codes, -1)
        codes, classes = without_unused(codes, classes, codes[codes >= 0])
    targets = Targets(classes, codes, weights, n_unlabelled)
    if declared is None:
        return targets
    strangers = np.array([label not in declared for label in classes] + [False])
    for row in np.flatnonzero(strangers[codes])[:1]:
        expected = f"one of the classes {listing(map(repr, declared))}"
        raise DataError.at_row(row, "y", repr(classes[codes[row]]), expected)
    return targets.with_classes(declared)


def _weights(sample_weight: Any, length: int) -> Array:
    weights = as_numbers(sample_weight, "sample_weight")
    if weights.ndim == 0:
        weights = np.full(length, weights)
    if weights.shape != (length,):
        raise DataError(f"sample_weight has the shape {weights.shape}, but y has {length} rows.")
    for row in np.flatnonzero(~(np.isfinite(weights) & (weights >= 0)))[:1]:
        value = format_value(weights[row])
        raise DataError.at_row(row, "sample_weight", value, "a finite number, 0 or more")
    return weights
