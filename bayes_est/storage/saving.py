"""A record with what the commands remember of its files."""

from dataclasses import replace
from pathlib import Path
from typing import Protocol

from bayes_est.storage.netcdf import write_record
from bayes_est.storage.output import PathLike
from bayes_est.storage.record import Counted, History, Record

_COLUMNS, _READING, _INPUTS = "command_columns", "command_reading", "command_inputs"


class Saveable(Protocol):
    history: History

    def to_record(self) -> Record: ...


def save(
    fitted: Saveable, path: PathLike, history: History | None = None, keep_previous: bool = False
) -> Path:
    """`history` takes the place of the one that `fitted` was loaded with."""
    record = fitted.to_record()
    history = history or fitted.history
    if history != History():
        inputs = [each._asdict() for each in history.inputs]
        kept = {_COLUMNS: history.columns, _READING: history.reading, _INPUTS: inputs}
        record = replace(record, settings={**record.settings, **kept})
    return write_record(record, path, keep_previous)


def split_history(record: Record) -> tuple[Record, History]:
    settings = dict(record.settings)
    inputs = tuple(Counted(**each) for each in settings.pop(_INPUTS, ()))
    history = History(dict(settings.pop(_COLUMNS, {})), settings.pop(_READING, None), inputs)
    return replace(record, settings=settings), history
