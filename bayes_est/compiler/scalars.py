"""PyTensor's elementwise operations, written out on a tape."""

import math
from collections.abc import Callable
from functools import partial, reduce

import numpy as np

from bayes_est.compiler.tape import CannotUnroll, Tape, sign


def _negative_part(t: Tape, a: int) -> tuple[int, int]:
    """Whether a < 0, and exp(−|a|) by the same branch, so that the slope at 0 is right."""
    if t.nodes[a][0] == "neg":  # so that a and −a share one exponential
        positive, small = _negative_part(t, *t.operands(a))
        return _not(t, positive), small
    negative = t("lt", a, t.zero)
    return negative, t("exp", t("select", negative, a, t("neg", a)))


def _sigmoid(t: Tape, a: int) -> int:
    negative, small = _negative_part(t, a)
    y = t("div", t("select", negative, small, t.one), t("add", t.one, small))
    # Ordinal likelihoods divide by a rounded 1 − y, and only a slope that is rounded alike cancels
    # it. Outside a sum over rows, a search for a mode at a bound needs the slope's last digits.
    return t.with_slope(y, a, t("mul", y, t("sub", t.one, y))) if t.of_a_row else y


def _softplus(t: Tape, a: int) -> int:
    negative, small = _negative_part(t, a)
    y = t("add", t("select", negative, t.zero, a), t("log1p", small))
    return t.with_slope(y, a, _sigmoid(t, a))


def _log(t: Tape, a: int) -> int:
    y = t("log", a)
    if t.nodes[a][0] != "erfc":
        return y
    (inner,) = t.operands(a)  # 1 / erfc overflows before its logarithm does
    return t.with_slope(y, inner, t("div", t.constant(-2 / math.sqrt(math.pi)), t("erfcx", inner)))


def _log1mexp(t: Tape, a: int) -> int:
    far, near = t("log1p", t("neg", t("exp", a))), t("log", t("neg", t("expm1", a)))
    return t("select", t("lt", a, t.constant(-math.log(2))), far, near)


def _gamma(t: Tape, a: int) -> int:
    """It is negative between an odd negative number and the next."""
    size, whole = t("exp", t("lgamma", a)), t("floor", a)
    half = t("div", whole, t.constant(2.0))
    negative = t("mul", t("lt", a, t.zero), t("lt", t("floor", half), half))
    return t("select", negative, t("neg", size), size)


def _maximum(t: Tape, a: int, b: int) -> int:
    return t("select", t("le", b, a), a, t("select", t("eq", a, a), b, a))


def _minimum(t: Tape, a: int, b: int) -> int:
    return t("select", t("le", a, b), a, t("select", t("eq", a, a), b, a))


def _clip(t: Tape, a: int, low: int, high: int) -> int:
    """Where the bounds cross, PyTensor tries the lower first and NumPy the upper."""
    return t("select", t("lt", a, low), low, t("select", t("lt", high, a), high, a))


def _not(t: Tape, a: int) -> int:
    return t("eq", a, t.zero)


def _primitive(name: str) -> Callable[..., int]:
    return lambda t, *operands: t(name, *operands)


_RENAMED = {"Abs": "fabs", "GammaLn": "lgamma", "ArcTan": "atan"}
_SAME_NAME = (
    "Sub Neg Pow Exp Expm1 Log1p Sqrt Sin Cos Tanh Erf Erfc Erfcx Psi I0e GammaInc GammaIncC "
    "Floor Ceil LT LE EQ"
)
_FORMS: dict[str, Callable[..., int]] = {
    **{name: _primitive(name.lower()) for name in _SAME_NAME.split()},
    **{name: _primitive(operation) for name, operation in _RENAMED.items()},
    "Add": lambda t, *terms: reduce(partial(t, "add"), terms),
    "Mul": lambda t, *terms: reduce(partial(t.strictly, "mul"), terms),
    "TrueDiv": lambda t, a, b: t.strictly("div", a, b),
    "Sqr": lambda t, a: t("mul", a, a),
    "Reciprocal": lambda t, a: t("div", t.one, a),
    "Identity": lambda t, a: a,
    "Second": lambda t, a, b: b,
    "Switch": _primitive("select"),
    "GT": lambda t, a, b: t("lt", b, a),
    "GE": lambda t, a, b: t("le", b, a),
    "NEQ": lambda t, a, b: _not(t, t("eq", a, b)),
    "IsNan": lambda t, a: _not(t, t("eq", a, a)),
    "IsInf": lambda t, a: t("eq", t("fabs", a), t.constant(math.inf)),
    "Sign": lambda t, a: t("select", t("eq", a, a), sign(t, a), a),
    "Maximum": _maximum,
    "Minimum": _minimum,
    "Clip": _clip,
    "Gamma": _gamma,
    "Log": _log,
    "Sigmoid": _sigmoid,
    "Softplus": _softplus,
    "Log1mexp": _log1mexp,
}
_LOGICAL: dict[str, Callable[..., int]] = {
    "AND": _primitive("mul"),
    "OR": lambda t, a, b: t("select", a, t.one, b),
    "Invert": _not,
}
_LEAVES_ITS_TYPE = frozenset({"Cast", "Add", "Sub", "Mul", "Neg", "Abs", "Sqr", "Pow"})


def scalar_form(name: str, dtype: str) -> Callable[..., int]:
    """How to write the PyTensor scalar operation of this name, where it returns `dtype`."""
    kind = np.dtype(dtype).kind
    if name == "Cast" and (kind in "biu" or dtype == "float64"):
        form = _primitive("trunc") if kind in "iu" else _FORMS["Identity"]
    elif name in _FORMS and kind in "biuf":
        form = _FORMS[name]
    elif name in _LOGICAL and kind == "b":
        form = _LOGICAL[name]
    else:
        raise CannotUnroll(f"{name} of {dtype}")
    if name not in _LEAVES_ITS_TYPE or kind == "f" or dtype == "int64":
        return form
    if dtype == "uint64":
        raise CannotUnroll("a float cannot hold what uint64 wraps around to")
    return lambda t, *operands: _as_type(t, form(t, *operands), dtype)


def _as_type(t: Tape, a: int, dtype: str) -> int:
    """A whole number as a narrow type holds it: True + True is True, and short integers wrap."""
    if dtype == "bool":
        return _not(t, _not(t, a))
    limits = np.iinfo(dtype)
    span = t.constant(limits.max - limits.min + 1)
    turns = t("floor", t("div", t("sub", a, t.constant(limits.min)), span))
    return t("sub", a, t("mul", turns, span))
