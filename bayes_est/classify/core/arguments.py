"""A classifier's constructor arguments as plain values, for saving."""

from collections.abc import Mapping, Set
from typing import Any

import numpy as np

from bayes_est.api.estimator import Estimator
from bayes_est.families.text import parse

_ESTIMATOR = "bayes_est.Estimator"


def stored(value: Any) -> Any:
    """A constructor's argument as plain values."""
    if isinstance(value, Estimator):
        return {_ESTIMATOR: str(value)}
    if isinstance(value, np.random.RandomState | np.random.Generator):
        return None
    if hasattr(value, "iloc") and value.ndim == 2:
        value = value.to_dict("index")
    if hasattr(value, "keys"):
        return {key: stored(item) for key, item in value.items()}
    if isinstance(value, Set):
        return sorted(value)
    if isinstance(value, tuple):
        return tuple(map(stored, value))
    if isinstance(value, list | range):
        return [*map(stored, value)]
    return np.asarray(value).tolist() if hasattr(value, "__array__") else value


def restored(value: Any) -> Any:
    if isinstance(value, Mapping):
        if list(value) == [_ESTIMATOR]:
            return parse(value[_ESTIMATOR])
        return {key: restored(item) for key, item in value.items()}
    return type(value)(map(restored, value)) if isinstance(value, list | tuple) else value
