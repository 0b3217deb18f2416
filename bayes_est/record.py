"""What is saved of a fit or a classifier."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from bayes_est.arrays import Array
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
