"""Where a classifier's training rows come from."""

from __future__ import annotations

from typing import Any

from bayes_est.classify.base import Classifier, Training
from bayes_est.errors import DataError, listing


def learn(
    classifier: Classifier, X: Any, y: Any, sample_weight: Any, classes: Any = None
) -> Training:
    return classifier._learn_batch(*separated(X, y, sample_weight), classes)


def separated(X: Any, y: Any, sample_weight: Any) -> tuple[Any, Any, Any]:
    """X without the columns that `y` and `sample_weight` name, and those columns."""
    named = [name for name in (y, sample_weight) if isinstance(name, str)]
    if not named:
        return X, y, sample_weight
    columns = list(getattr(X, "columns", ()))
    for name in named:
        if name not in columns:
            raise DataError(f"X has no column {name!r}; it has {listing(columns) or 'no names'}.")
    y, weights = (X[name] if isinstance(name, str) else name for name in (y, sample_weight))
    return X[[column for column in columns if column not in named]], y, weights
