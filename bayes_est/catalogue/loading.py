"""Fits and classifiers to files, and back."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import bayes_est
from bayes_est.errors import BayesEstError, DataError, ModelError
from bayes_est.inference.from_family import EstimatorFit
from bayes_est.model.text import parse
from bayes_est.storage.netcdf import damaged
from bayes_est.storage.netcdf import read_record
from bayes_est.storage.netcdf import write_record
from bayes_est.storage.output import PathLike
from bayes_est.storage.record import Counted
from bayes_est.storage.record import History
from bayes_est.storage.record import Record
from bayes_est.model.batches import require_statistics

FIT = "Fit"
_COLUMNS, _READING, _INPUTS = "command_columns", "command_reading", "command_inputs"


def save(
    fitted: Any, path: PathLike, history: History | None = None, keep_previous: bool = False
) -> Path:
    """`history` takes the place of the one that `fitted` was loaded with."""
    record = _record(fitted)
    history = history or fitted.history
    if history != History():
        inputs = [each._asdict() for each in history.inputs]
        kept = {_COLUMNS: history.columns, _READING: history.reading, _INPUTS: inputs}
        record = replace(record, settings={**record.settings, **kept})
    return write_record(record, path, keep_previous)


def _record(fitted: Any) -> Record:
    if hasattr(fitted, "to_record"):
        record: Record = fitted.to_record()
        return record
    if not isinstance(fitted, EstimatorFit):
        raise ModelError(
            "A fit of your own PyMC model cannot be saved, as the model is code and holds its "
            "data. Keep the model's file, and save draws with fit.sample().to_netcdf(path)."
        )
    require_statistics(fitted.estimator, "be saved")
    text = str(fitted.estimator)
    parse(text)  # what could not be loaded again must not be written
    return Record(FIT, {"estimator": text}, {"data": fitted.digest})


def load(path: PathLike) -> Any:
    """The fit or classifier that `save` wrote. It holds statistics and no rows."""
    record = read_record(path)
    try:
        settings = dict(record.settings)
        inputs = tuple(Counted(**each) for each in settings.pop(_INPUTS, ()))
        history = History(dict(settings.pop(_COLUMNS, {})), settings.pop(_READING, None), inputs)
        fitted = _restored(replace(record, settings=settings))
        fitted.history = history
        return fitted
    except BayesEstError as error:
        raise DataError(f"Cannot load {path}: {error}") from None
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise damaged(path, f"{type(error).__name__}: {error}") from None


def _restored(record: Record) -> Any:
    if record.kind == FIT:
        return EstimatorFit(parse(record.settings["estimator"]), record.digests["data"])
    kind = getattr(bayes_est, record.kind) if record.kind in dir(bayes_est) else None
    if not hasattr(kind, "from_record"):
        raise DataError(f"this version of bayes_est has no {record.kind!r}. Upgrade bayes-est.")
    return kind.from_record(record)  # type: ignore[union-attr]
