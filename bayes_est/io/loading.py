"""Fits and classifiers to files, and back."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import bayes_est
from bayes_est.errors import BayesEstError, DataError, ModelError
from bayes_est.estimator_fit import EstimatorFit
from bayes_est.families.text import parse
from bayes_est.io.netcdf import damaged, read_record, write_record
from bayes_est.io.output import PathLike
from bayes_est.record import Record
from bayes_est.sources import require_statistics

FIT = "Fit"
_COLUMNS = "command_columns"


def save(fitted: Any, path: PathLike, columns: Mapping[str, Any] | None = None) -> Path:
    """`columns` tells the commands `update` and `predict` what each column of a file is for."""
    record = _record(fitted)
    if columns is not None:
        record = replace(record, settings={**record.settings, _COLUMNS: dict(columns)})
    return write_record(record, path)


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
    return load_with_columns(path)[0]


def load_with_columns(path: PathLike) -> tuple[Any, dict[str, Any]]:
    record = read_record(path)
    try:
        settings = dict(record.settings)
        columns = dict(settings.pop(_COLUMNS, {}))
        return _restored(replace(record, settings=settings)), columns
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
