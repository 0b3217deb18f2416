"""A read-only mapping from parameter names, with a helpful message for a wrong one."""

from collections.abc import Iterator, Mapping
from copy import copy
from typing import Any

import numpy as np

from bayes_est.errors import BayesEstError


class UnknownParameter(BayesEstError, KeyError):
    def __str__(self) -> str:
        return str(self.args[0])


def given(keywords: dict[str, Any], **optional: Any) -> dict[str, Any]:
    """The keywords, with those of the optional ones that are not None."""
    return keywords | {name: value for name, value in optional.items() if value is not None}


class ByName[T](Mapping[str, T]):
    def __init__(self, items: Mapping[str, T]) -> None:
        self._items = dict(items)

    def __getitem__(self, name: str) -> T:
        if name not in self._items:
            raise UnknownParameter(f"{name!r} is not among the unknowns: {', '.join(self._items)}.")
        item = self._items[name]
        # Results are cached, so nothing written into an array may reach them.
        return copy(item) if isinstance(item, np.ndarray) else item

    def __iter__(self) -> Iterator[str]:
        return iter(self._items)

    def __len__(self) -> int:
        return len(self._items)

    def __repr__(self) -> str:
        return repr(self._items)
