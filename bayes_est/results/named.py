"""A read-only mapping from parameter names, with a helpful message for a wrong one."""

from collections.abc import Iterator, Mapping
from copy import copy
from typing import Any

import numpy as np

from bayes_est.errors import BayesEstError, listing
from bayes_est.results.layout import Layout


class UnknownParameter(BayesEstError, KeyError):
    def __str__(self) -> str:
        return str(self.args[0])


def given(keywords: dict[str, Any], **optional: Any) -> dict[str, Any]:
    """The keywords, with those of the optional ones that are not None."""
    return keywords | {name: value for name, value in optional.items() if value is not None}


def unknown(name: Any, layout: Layout, shapes: Mapping[str, tuple[int, ...]]) -> UnknownParameter:
    stem = str(name).partition("[")[0]
    if shapes.get(stem):
        labels = listing(label for label, _ in layout.elements(stem, shapes[stem]))
        return UnknownParameter(f"{name!r} is not among the elements of {stem}: {labels}.")
    return UnknownParameter(f"{name!r} is not among the unknowns: {', '.join(shapes) or 'none'}.")


class ByName[T](Mapping[str, T]):
    """An element is found under the label that a summary prints for it, such as "beta[wt]"."""

    def __init__(self, items: Mapping[str, T], layout: Layout | None = None) -> None:
        self._items, self._layout = dict(items), layout or Layout()

    @property
    def _shapes(self) -> Mapping[str, tuple[int, ...]]:
        return {name: getattr(item, "shape", ()) for name, item in self._items.items()}

    def locate(self, label: str) -> tuple[str, tuple[int, ...]]:
        """A variable's name, and the index of the element if the label is that of one."""
        if (found := self._layout.locate(label, self._shapes)) is None:
            raise unknown(label, self._layout, self._shapes)
        return found

    def __getitem__(self, label: str) -> T:
        name, index = (label, ()) if label in self._items else self.locate(label)
        item: Any = self._items[name]
        if index:
            return item[index].item()
        # Results are cached, so nothing written into an array may reach them.
        return copy(item) if isinstance(item, np.ndarray) else item  # type: ignore[return-value]

    def with_inner(self) -> dict[str, T]:
        """Every item, including the unknowns that the layout does not list."""
        return {name: self[name] for name in self._items}

    def __iter__(self) -> Iterator[str]:
        return (name for name in self._items if name not in self._layout.inner)

    def __len__(self) -> int:
        return len(self._items.keys() - self._layout.inner.keys())

    def __repr__(self) -> str:
        return repr({name: self._items[name] for name in self})
