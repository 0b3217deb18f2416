"""What a family declares itself with: supports, examples and a scale-free parameter."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from bayes_est.base.arrays import Array
from bayes_est.model.parameters import POSITIVE, Parameter
from bayes_est.priors.prior import Prior


def scale_free(name: str) -> Parameter:
    """A positive parameter whose default prior is ∝ 1/value."""
    return Parameter(name, POSITIVE, Prior("ScaleFree"))


@dataclass(frozen=True)
class Support:
    """The values that a column of data can take, besides being finite."""

    description: str
    allows: Callable[[Array], Array] | None = None


NUMBERS = Support("a finite number")
NON_NEGATIVE = Support("a finite number, 0 or more", lambda x: x >= 0)
POSITIVE_NUMBERS = Support("a finite number above 0", lambda x: x > 0)
COUNTS = Support(
    "a whole number, 0 or more", lambda x: (x >= 0) & (x == np.floor(x)) & (x <= 2**53)
)
POSITIVE_COUNTS = Support(
    "a whole number, 1 or more", lambda x: (x >= 1) & (x == np.floor(x)) & (x <= 2**53)
)
BINARY = Support("0 or 1 (false or true)", lambda x: (x == 0) | (x == 1))


@dataclass(frozen=True)
class Example:
    """One conjugate pair with a little data. The contract suite and the catalogue walk these."""

    prior: str
    model: str
    data: Any
    extras: Mapping[str, Any] = field(default_factory=dict)
