"""Where a classifier's training rows come from: memory, an iterator, Dask or a file."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

from sklearn.base import clone

from bayes_est.base.labelled import require_paired
from bayes_est.classify.core.training import Training
from bayes_est.errors import DataError, listing
from bayes_est.model.batches import is_batched, reduce_batches


class Learns(Protocol):
    def _learn_batch(self, X: Any, y: Any, sample_weight: Any, classes: Any) -> Training: ...
    def _require_statistics(self, action: str) -> None: ...


@dataclass(frozen=True)
class Learner:
    """Summarises one batch. It holds no data, so it is cheap to send to a worker."""

    classifier: Learns
    classes: Any = None
    align: Callable[[Any], Any] | None = None
    """Puts a batch's columns as they were in earlier training."""

    def __call__(self, X: Any, y: Any = None, sample_weight: Any = None) -> Training:
        X, y, sample_weight = separated(X, y, sample_weight)
        X = X if self.align is None else self.align(X)
        return self.classifier._learn_batch(X, y, sample_weight, self.classes)


def learn(learner: Learner, X: Any, y: Any, sample_weight: Any) -> Training:
    if not is_batched(X):
        return learner(X, y, sample_weight)
    learner.classifier._require_statistics("take its data in batches")
    bare = Learner(clone(learner.classifier), learner.classes, learner.align)
    return reduce_batches(X, bare, Training.merge, y=y, sample_weight=sample_weight)


def separated(X: Any, y: Any, sample_weight: Any) -> tuple[Any, Any, Any]:
    """X without the columns that `y` and `sample_weight` name, and those columns."""
    require_paired({"X": X, "y": y, "sample_weight": sample_weight})
    named = [name for name in (y, sample_weight) if isinstance(name, str)]
    if not named:
        return X, y, sample_weight
    columns = list(getattr(X, "columns", ()))
    for name in named:
        if name not in columns:
            raise DataError(f"X has no column {name!r}; it has {listing(columns) or 'no names'}.")
    y, weights = (X[name] if isinstance(name, str) else name for name in (y, sample_weight))
    return X[[column for column in columns if column not in named]], y, weights
