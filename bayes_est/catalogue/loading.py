"""Saved fits and classifiers."""

from typing import Any

from bayes_est.api.fit import RECORD_KIND, Fit
from bayes_est.errors import BayesEstError, DataError
from bayes_est.families.text import parse
from bayes_est.storage.output import PathLike
from bayes_est.storage.record import Record


def load(path: PathLike) -> Any:
    """The fit or classifier that `save` wrote. It holds statistics and no rows.

    Raises DataError for a file that is damaged, or from a later release.

    >>> be.load(be.Poisson().fit([2, 5]).save("counts.nc")).update([3]).n
    3
    """
    from bayes_est.storage.netcdf import damaged, read_record
    from bayes_est.storage.saving import split_history

    record = read_record(path)
    try:
        record, history = split_history(record)
        fitted = _restored(record)
        fitted.history = history
        return fitted
    except BayesEstError as error:
        raise DataError(f"Cannot load {path}: {error}") from None
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise damaged(path, f"{type(error).__name__}: {error}") from None


def _restored(record: Record) -> Any:
    if record.kind == RECORD_KIND:
        return Fit.of(parse(record.settings["estimator"]), record.digests["data"])
    from bayes_est.classify.table.gaussian import GaussianClassifier
    from bayes_est.classify.table.naive import NaiveBayes
    from bayes_est.classify.table.stacked import StackedClassifier
    from bayes_est.classify.text.classifier import TextClassifier

    for kind in (GaussianClassifier, NaiveBayes, StackedClassifier, TextClassifier):
        if kind.__name__ == record.kind:
            return kind.from_record(record)
    raise DataError(f"this version of bayes_est has no {record.kind!r}. Upgrade bayes-est.")
