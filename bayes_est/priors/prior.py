"""A prior as an immutable value: a PyMC distribution's name and its arguments."""

from __future__ import annotations

import difflib
import math
from collections.abc import Iterator, Mapping
from types import MappingProxyType
from typing import Any

import numpy as np

from bayes_est.base.arrays import Array, is_positive_definite
from bayes_est.base.labelled import TAG, Labelled, axes_of, hides_labels, split_labels, with_axes
from bayes_est.errors import ModelError
from bayes_est.priors.from_scipy import describe_frozen, is_scipys
from bayes_est.priors.signatures import IMPROPER, JOINT, SIGNATURES, Bound, Signature

_DISTRIBUTION_ARGUMENTS = frozenset({"dist", "sd_dist", "comp_dists"})


class Prior:
    """Any continuous PyMC distribution, by PyMC's names. Arguments may be priors themselves.

    Numbers may be arrays, by element or by group. An unknown name or argument raises ModelError.

    >>> Prior("StudentT", nu=3, mu=0, sigma=10)
    StudentT(nu=3, mu=0, sigma=10)
    """

    __slots__ = ("_arguments", "_name")

    def __init__(self, name: str, /, **arguments: Any) -> None:
        if not isinstance(name, str) or name not in SIGNATURES:
            raise ModelError(unknown_name("prior", name, SIGNATURES))
        self._name = name
        given = {key: value for key, value in arguments.items() if value is not None}
        self._check_names(set(given))
        self._arguments = {
            key: self._checked(key, given[key]) for key in self.signature.arguments if key in given
        }
        self._check_together()

    @property
    def name(self) -> str:
        return self._name

    @property
    def arguments(self) -> Mapping[str, Any]:
        return MappingProxyType(self._arguments)

    @property
    def signature(self) -> Signature:
        return SIGNATURES[self.name]

    @property
    def parts(self) -> Iterator[Prior]:
        """The priors among the arguments: hyperpriors and components."""
        for value in self._arguments.values():
            if isinstance(value, Prior | tuple):
                yield from value if isinstance(value, tuple) else (value,)

    @property
    def proper(self) -> bool:
        return self.name not in IMPROPER and all(part.proper for part in self.parts)

    @property
    def hierarchical(self) -> bool:
        """Whether any argument is itself unknown."""
        return any(self.is_hyperprior(key) for key in self._arguments) or any(
            part.hierarchical for part in self.parts
        )

    @property
    def has_labels(self) -> bool:
        own = any(any(axes_of(value)) for value in self._arguments.values())
        return own or any(part.has_labels for part in self.parts)

    @property
    def ndim(self) -> int:
        if self.name == "Mixture":
            return int(max(part.ndim for part in self["comp_dists"]))
        return self.signature.ndim

    @property
    def mixed(self) -> list[tuple[Array, Prior]]:
        """The weights and components of a mixture whose arguments are all numbers; else none."""
        if self.hierarchical or self.name not in ("Mixture", "NormalMixture"):
            return []
        if self.name == "Mixture":
            pairs = zip(self["w"], self["comp_dists"], strict=True)
            return [(w * v, leaf) for w, part in pairs for v, leaf in part.mixed or [(1.0, part)]]
        spread = "tau" if "tau" in self._arguments else "sigma"
        columns = zip(*np.broadcast_arrays(self["w"], self["mu"], self[spread]), strict=True)
        return [(w, Prior("Normal", mu=mu, **{spread: value})) for w, mu, value in columns]

    def is_hyperprior(self, key: str) -> bool:
        return isinstance(self._arguments[key], Prior) and key not in _DISTRIBUTION_ARGUMENTS

    def __getitem__(self, key: str) -> Any:
        return self._arguments[key]

    def get(self, key: str, default: Any = None) -> Any:
        return self._arguments.get(key, default)

    def support(self) -> tuple[Array, Array] | None:
        """Lower and upper ends of the support, or None where a hyperprior sets one."""
        lower, upper = self.signature.support
        ends = [self._end(lower, -1), self._end(upper, 1)]
        inner = [part.support() for part in self._components()]
        if any(isinstance(end, Prior) for end in ends) or any(hull is None for hull in inner):
            return None
        hulls = [hull for hull in inner if hull is not None]
        if hulls:
            lowers, uppers = (np.broadcast_arrays(*side) for side in zip(*hulls, strict=True))
            ends = [np.maximum(ends[0], np.min(lowers, 0)), np.minimum(ends[1], np.max(uppers, 0))]
        return ends[0], ends[1]

    def spans(self, lower: float, upper: float) -> bool:
        ends = self.support()
        return ends is not None and bool(np.all(ends[0] == lower) and np.all(ends[1] == upper))

    def _components(self) -> tuple[Prior, ...]:
        return (self["dist"],) if self.name == "Truncated" else self.get("comp_dists", ())

    def _end(self, bound: Bound, side: int) -> Any:
        if not isinstance(bound, str):
            return bound
        if bound == "x_points":
            return self[bound][0 if side < 0 else -1]
        return self.get(bound, float(side > 0) if self.name == "Uniform" else side * math.inf)

    def _check_names(self, given: set[str]) -> None:
        signature = self.signature
        required = set(signature.required.split())
        chosen = given - required - set(signature.optional.split())
        if required <= given and any(chosen == set(s.split()) for s in signature.one_of or ("",)):
            return
        forms = [
            f"{self.name}({', '.join(f'{signature.required} {signature.optional} {s}'.split())})"
            for s in signature.one_of or ("",)
            if s or not signature.one_of
        ]
        raise ModelError(
            f"{self.name} was given {', '.join(sorted(given)) or 'no arguments'}; "
            f"write {' or '.join(forms)}."
        )

    def _checked(self, key: str, value: Any) -> Any:
        if key == "comp_dists":
            if not isinstance(value, list | tuple) or not value:
                raise ModelError("Mixture's comp_dists must be a list of priors.")
            return tuple(as_prior(part) for part in value)
        if key in _DISTRIBUTION_ARGUMENTS or is_distribution(value):
            return as_prior(value)
        what = f"{self.name}'s {key}"
        open_ended = key in ("lower", "upper") and self.name.startswith("Truncated")
        array = as_constant(value, what, infinite=open_ended)
        if key in self.signature.signed.split():
            return array
        precision = key == "kappa" and self.name in JOINT and array.ndim > 1
        if precision or self.signature.argument_ndim.get(key) == 2:
            return as_covariance(array, what)
        if (array <= 0).any():
            raise ModelError(f"{what} must be positive, not {format_value(array)}.")
        return array

    def _check_together(self) -> None:
        if self.hierarchical:
            return
        if (ends := self.support()) is not None and np.any(ends[0] >= ends[1]):
            raise ModelError(f"{self} leaves no room between its lower and upper ends.")
        if (w := self.get("w")) is not None:
            parts = len(self.get("comp_dists", np.atleast_1d(self.get("mu"))))
            if w.shape != (parts,) or abs(w.sum() - 1) > 1e-8:
                raise ModelError(f"{self.name}'s w must be {parts} weights that sum to 1.")
        if "Wishart" in self.name:
            d = self.get("psi", self.get("V")).shape[-1]
            if np.any(self["nu"] <= d - 1):
                raise ModelError(f"{self.name}'s nu must exceed {d - 1} in {d} dimensions.")
        mu, sigma = self.get("mu", 0.5), self.get("sigma", 0)
        if self.name == "Beta" and np.any(sigma**2 >= mu * (1 - mu)):
            raise ModelError(f"{self} needs mu < 1 and sigma² < mu (1 − mu).")

    def __repr__(self) -> str:
        return format_call(self.name, self._arguments)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Prior) and repr(self) == repr(other)

    def __hash__(self) -> int:
        return hash(repr(self))


def is_distribution(value: object) -> bool:
    """Whether this is a Prior, a PyMC `dist`, or a distribution of PreliZ or SciPy."""
    foreign = hasattr(value, "owner") or hasattr(value, "to_pymc") or is_scipys(value)
    return isinstance(value, Prior) or foreign


def as_prior(value: Any) -> Prior:
    if isinstance(value, Prior):
        return value
    if not is_distribution(value):
        raise ModelError(f"Expected a prior such as Prior('Normal', mu=0, sigma=1), not {value!r}.")
    if is_scipys(value):
        return _described(*describe_frozen(value))
    if getattr(value, "is_frozen", None) is False:
        raise ModelError(f"Give the PreliZ distribution {type(value).__name__} its parameters.")
    from bayes_est.priors.convert import describe_distribution

    return _described(
        *describe_distribution(value.to_pymc() if hasattr(value, "to_pymc") else value)
    )


def _described(name: str, arguments: dict[str, Any]) -> Prior:
    if name == "Mixture":
        arguments["comp_dists"] = [_described(*part) for part in arguments["comp_dists"]]
    return Prior(name, **arguments)


def as_constant(value: Any, what: str, infinite: bool = False) -> Array:
    """A read-only copy as floats, which keeps the labels of a pandas, xarray or Polars object."""
    if hides_labels(value):
        raise ModelError(
            f"{what} is a list of labelled rows. Pass one data frame, or plain numbers in order."
        )
    try:
        numbers, axes = split_labels(value)
        if np.asarray(numbers).dtype.kind not in "iufO":
            raise TypeError
        array = np.array(numbers, dtype=float)
        if axes and any(a and len(a) != n for a, n in zip(axes, array.shape, strict=True)):
            raise ValueError
    except (TypeError, ValueError, OverflowError):
        raise ModelError(f"{what} must be a number, an array or a prior, not {value!r}.") from None
    if array.size == 0 or np.isnan(array).any() or (np.isinf(array).any() and not infinite):
        raise ModelError(f"{what} must be finite, not {format_value(array)[:200]}.")
    array.flags.writeable = False
    return with_axes(array, axes)


def as_covariance(array: Array, what: str) -> Array:
    matrix = np.atleast_2d(array)
    square = matrix.shape[-1] == matrix.shape[-2]
    if square and is_positive_definite(matrix).all():
        scale = np.sqrt(np.diagonal(matrix, axis1=-2, axis2=-1))
        if (abs(matrix - matrix.mT) <= 1e-8 * scale[..., None] * scale[..., None, :]).all():
            return matrix
    raise ModelError(f"{what} must be a symmetric positive definite matrix.")


def unknown_name(kind: str, name: object, known: Mapping[str, object]) -> str:
    by_case = {key.lower(): key for key in known}
    near = difflib.get_close_matches(str(name).lower()[:50], by_case, n=1)
    hint = f"Did you mean {by_case[near[0]]}?" if near else f"Known: {', '.join(sorted(known))}."
    return f"There is no {kind} named {str(name)[:50]!r}. {hint}"


def format_value(value: Any) -> str:
    """Text that the estimator parser reads back to the same value."""
    if isinstance(value, Labelled) and value.axes:
        return format_value([TAG, value.axes, value.tolist()])
    if isinstance(value, np.ndarray | np.generic):
        return format_value(value.tolist())
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(format_value, value))}]"
    if isinstance(value, float):
        return repr(value + 0.0).removesuffix(".0")
    return repr(value)


def format_call(name: str, arguments: Mapping[str, Any]) -> str:
    return f"{name}({', '.join(f'{k}={format_value(v)}' for k, v in arguments.items())})"
