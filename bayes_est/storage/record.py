"""What is saved of a fit or a classifier."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from bayes_est.base.arrays import Array
from bayes_est.statistics.digest import Digest


@dataclass(frozen=True, eq=False)
class Record:
    kind: str
    """"Fit", or the public name of the class whose `from_record` reads it."""
    settings: Mapping[str, Any]
    """JSON values, and also tuples, dates, infinities and dicts whose keys are not text."""
    digests: Mapping[str, Digest] = field(default_factory=dict)
    """Saved without their rows."""
    arrays: Mapping[str, Array] = field(default_factory=dict)
    """Numbers of any shape, or strings along one axis."""


class Counted(NamedTuple):
    """A file whose rows are in a fit."""

    sha256: str
    size: int
    name: str
    sheet: str | None


@dataclass(frozen=True)
class History:
    """What the commands remember of the files behind a fit or a classifier."""

    columns: Mapping[str, Any] = field(default_factory=dict)
    """What each column of a file is for."""
    reading: Mapping[str, Any] | None = None
    """The reading options that were stated. None until a command has read a file."""
    inputs: tuple[Counted, ...] = ()

    def merge(self, other: "History") -> "History":
        reading = other.reading if self.reading is None else self.reading
        inputs = tuple(dict.fromkeys(self.inputs + other.inputs))
        return History(self.columns or other.columns, reading, inputs)
