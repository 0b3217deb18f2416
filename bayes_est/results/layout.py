"""Names, dimensions and labels of results."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import numpy as np

from bayes_est.base.arrays import Array, Values, at, count_of
from bayes_est.base.lazy import pd, xr
from bayes_est.base.text import label_text
from bayes_est.errors import DataError, listing


@dataclass(frozen=True, eq=False)
class Layout:
    dims: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """A variable that is absent has unlabelled axes."""
    coords: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    inner: Mapping[str, str] = field(default_factory=dict, kw_only=True)
    """Unknowns, each with the result that it stands behind, as z does behind sigma × z. They are
    checked like the others and can be looked up, but are not listed."""

    def dims_of(self, name: str, ndim: int) -> tuple[str, ...]:
        return self.dims.get(name) or tuple(f"{name}_dim_{axis}" for axis in range(ndim))

    def is_symmetric(self, name: str) -> bool:
        dims = self.dims.get(name, ())
        return len(dims) > 1 and dims[-1] == f"{dims[-2]}_bis"

    def elements(self, name: str, shape: tuple[int, ...]) -> Iterator[tuple[str, tuple[int, ...]]]:
        """A label such as "p[A]" and an index for each element; half of a symmetric matrix."""
        dims, symmetric = self.dims_of(name, len(shape)), self.is_symmetric(name)
        axes = [self.coords.get(dim) or range(size) for dim, size in zip(dims, shape, strict=True)]
        for index in np.ndindex(shape):
            if not (symmetric and index[-2] > index[-1]):
                labels = ", ".join(label_text(axis[i]) for axis, i in zip(axes, index, strict=True))
                yield f"{name}[{labels}]" if shape else name, index

    def locate(
        self, label: Any, shapes: Mapping[str, tuple[int, ...]]
    ) -> tuple[str, tuple[int, ...]] | None:
        """The variable and the index of the element that is printed as `label`."""
        if label in shapes:
            return label, ()
        found = [
            (name, index)
            for name, shape in shapes.items()
            if isinstance(label, str) and label.startswith(f"{name}[")
            for printed, index in self.elements(name, shape)
            if printed == label
        ]
        if len(found) > 1:
            raise DataError(f"{len(found)} elements are printed as {label}. Take one by position.")
        return found[0] if found else None

    def flatten(self, values: Values, lead: int = 0) -> Values:
        """One entry for each element. The first `lead` axes, such as chain and draw, are kept."""
        return {
            label: at(value, index)
            for name, value in values.items()
            for label, index in self.elements(name, np.shape(value)[lead:])
        }

    def first_elements(self, values: Values, most: int) -> Values:
        """Like `flatten`, but only the first few elements of each variable."""
        return {
            label: np.asarray(value)[index]
            for name, value in values.items()
            for label, index in islice(self.elements(name, np.shape(value)), most)
        }

    def dataset(self, values: Values, lead: tuple[str, ...] = ("chain", "draw")) -> Any:
        variables = {
            name: (lead + self.dims_of(name, np.ndim(value) - len(lead)), value)
            for name, value in values.items()
        }
        sizes = {
            dim: size
            for dims, value in variables.values()
            for dim, size in zip(dims, np.shape(value), strict=True)
        }
        coords = {dim: _index(self.coords.get(dim), size) for dim, size in sizes.items()}
        return xr.Dataset(variables, coords)

    def read(self, dataset: Any, names: Sequence[str]) -> Values:
        """Arrays that lead with chain and draw, with labelled axes put in this layout's order."""
        values = {}
        for name in names:
            array = dataset[name]
            if not {"chain", "draw"} <= set(array.dims):
                raise DataError(f"The draws of {name} need the dimensions chain and draw.")
            own = self.dims.get(name, ())
            array = array.transpose(
                "chain", "draw", *(own if set(own) <= set(array.dims) else ()), ...
            )
            for dim, theirs in zip(own, array.dims[2:], strict=False):
                labels = list(self.coords.get(dim) or ())
                found = list(array.indexes[theirs]) if theirs in array.indexes else []
                labels = labels if set(found) == set(labels) else list(_index(labels))
                if labels and set(found) == set(labels):
                    array = array.sel({theirs: labels})
                elif labels and found and found != list(range(len(found))):
                    raise DataError(
                        f"The draws of {name} are labelled {listing(found)}, not {listing(labels)}."
                    )
            values[name] = np.asarray(array.values, dtype=float)
        return values


def _index(labels: Sequence[Any] | None, size: int = 0) -> Array:
    """Labels that netCDF cannot hold, such as intervals or tuples, become their text."""
    if labels is None:
        return np.arange(size)
    index = pd.Index(list(labels), tupleize_cols=False).to_numpy()
    return index if index.dtype != object else np.array(list(map(str, index)), dtype=object)


def merged_chains(values: Values) -> Values:
    return {name: value.reshape(-1, *value.shape[2:]) for name, value in values.items()}


def evenly(values: Values, most: int) -> Values:
    """At most so many draws, evenly spaced along the first axis."""
    total = count_of(values)
    chosen = np.linspace(0, total - 1, min(most, total)).astype(np.intp)
    return {name: value[chosen] for name, value in values.items()}
