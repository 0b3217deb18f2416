"""PyTensor's elementwise and matrix operations, written out on a tape."""

import math
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np

from bayes_est.arrays import Array
from bayes_est.engine.compiler.names import class_name
from bayes_est.engine.compiler.tape import CannotUnroll, Tape, sign


def _negative_part(t: Tape, a: int) -> tuple[int, int]:
    """Whether a < 0, and exp(−|a|) by the same branch, so that the slope at 0 is right."""
    negative = t("lt", a, t.zero)
    return negative, t("exp", t("select", negative, a, t("neg", a)))


def _sigmoid(t: Tape, a: int) -> int:
    negative, small = _negative_part(t, a)
    return t("div", t("select", negative, small, t.one), t("add", t.one, small))


def _softplus(t: Tape, a: int) -> int:
    negative, small = _negative_part(t, a)
    return t("add", t("select", negative, t.zero, a), t("log1p", small))


def _log1mexp(t: Tape, a: int) -> int:
    far, near = t("log1p", t("neg", t("exp", a))), t("log", t("neg", t("expm1", a)))
    return t("select", t("lt", a, t.constant(-math.log(2))), far, near)


def _maximum(t: Tape, a: int, b: int) -> int:
    return t("select", t("le", b, a), a, t("select", t("eq", a, a), b, a))


def _minimum(t: Tape, a: int, b: int) -> int:
    return t("select", t("le", a, b), a, t("select", t("eq", a, a), b, a))


def _not(t: Tape, a: int) -> int:
    return t("eq", a, t.zero)


def _primitive(name: str) -> Callable[..., int]:
    return lambda t, *operands: t(name, *operands)


_RENAMED = {"TrueDiv": "div", "Abs": "fabs", "GammaLn": "lgamma", "ArcTan": "atan"}
_SAME_NAME = (
    "Sub Neg Pow Exp Expm1 Log Log1p Sqrt Sin Cos Tanh Erf Erfc Erfcx Psi Floor Ceil LT LE EQ"
)
_FORMS: dict[str, Callable[..., int]] = {
    **{name: _primitive(name.lower()) for name in _SAME_NAME.split()},
    **{name: _primitive(operation) for name, operation in _RENAMED.items()},
    "Add": lambda t, *terms: reduce(partial(t, "add"), terms),
    "Mul": lambda t, *terms: reduce(partial(t, "mul"), terms),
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
    "Sign": sign,
    "Maximum": _maximum,
    "Minimum": _minimum,
    "Clip": lambda t, a, low, high: _minimum(t, _maximum(t, a, low), high),
    "Sigmoid": _sigmoid,
    "Softplus": _softplus,
    "Log1mexp": _log1mexp,
}
_LOGICAL: dict[str, Callable[..., int]] = {
    "AND": _primitive("mul"),
    "OR": lambda t, a, b: t("select", a, t.one, b),
    "Invert": _not,
}


def scalar_form(op: Any, dtype: str) -> Callable[..., int]:
    """How to write a PyTensor scalar operation that returns `dtype`."""
    name = class_name(op)
    if name == "Cast" and dtype != "float32":
        if dtype == "bool":
            return lambda t, a: _not(t, _not(t, a))
        return _FORMS["Identity"] if dtype == "float64" else _primitive("trunc")
    if form := _FORMS.get(name) or (dtype == "bool" and _LOGICAL.get(name)):
        return form
    raise CannotUnroll(name)


def _inner(t: Tape, left: Array, right: Array) -> int:
    total = t.zero
    for a, b in zip(left.tolist(), right.tolist(), strict=True):
        total = t("add", total, t("mul", a, b))
    return total


def dot(t: Tape, op: Any, a: Array, b: Array) -> Array:
    rows, columns = np.atleast_2d(a), np.atleast_2d(b.T)
    product = np.array([[_inner(t, row, column) for column in columns] for row in rows])
    return product.reshape(a.shape[:-1] + b.shape[1:])


def cholesky(t: Tape, op: Any, matrix: Array) -> Array:
    factor = np.full(matrix.shape, t.zero)
    matrix = matrix if op.lower else matrix.T
    for i, j in zip(*np.tril_indices(len(matrix)), strict=True):
        rest = t("sub", int(matrix[i, j]), _inner(t, factor[i, :j], factor[j, :j]))
        factor[i, j] = t("sqrt", rest) if i == j else t("div", rest, int(factor[j, j]))
    return factor if op.lower else factor.T


def _substitute(t: Tape, matrix: Array, b: Array, lower: bool, unit: bool = False) -> Array:
    if not lower:
        return _substitute(t, matrix[::-1, ::-1], b[::-1], True, unit)[::-1]
    columns = b.reshape(len(b), -1)
    solved = np.empty_like(columns)
    for i, j in np.ndindex(columns.shape):
        rest = t("sub", int(columns[i, j]), _inner(t, matrix[i, :i], solved[:i, j]))
        solved[i, j] = rest if unit else t("div", rest, int(matrix[i, i]))
    return solved.reshape(b.shape)


def solve_triangular(t: Tape, op: Any, matrix: Array, b: Array) -> Array:
    return _substitute(t, matrix, b, op.lower, op.unit_diagonal)


def cholesky_solve(t: Tape, op: Any, factor: Array, b: Array) -> Array:
    lower = factor if op.lower else factor.T
    return _substitute(t, lower.T, _substitute(t, lower, b, True), False)


def _factorise(t: Tape, matrix: Array) -> Array:
    """L and U in one array. Without pivoting, which only a symmetric definite matrix can forgo."""
    if not np.array_equal(matrix, matrix.T):
        raise CannotUnroll("a general matrix needs pivoting")
    both = matrix.copy()
    for i, j in np.ndindex(both.shape):
        k = min(i, j)
        rest = t("sub", int(both[i, j]), _inner(t, both[i, :k], both[:k, j]))
        both[i, j] = t("div", rest, int(both[j, j])) if j < i else rest
    return both


def solve(t: Tape, op: Any, matrix: Array, b: Array) -> Array:
    both = _factorise(t, matrix)
    return _substitute(t, both, _substitute(t, both, b, True, unit=True), False)


def matrix_inverse(t: Tape, op: Any, matrix: Array) -> Array:
    inverse = solve(t, op, matrix, np.where(np.eye(len(matrix)), t.one, t.zero))
    return np.where(np.tri(len(matrix)), inverse, inverse.T)


def determinant(t: Tape, op: Any, matrix: Array) -> Array:
    return np.array(reduce(partial(t, "mul"), np.diagonal(_factorise(t, matrix)).tolist()))


MATRIX_FORMS: dict[str, Callable[..., Array]] = {
    "Dot": dot,
    "Cholesky": cholesky,
    "SolveTriangular": solve_triangular,
    "CholeskySolve": cholesky_solve,
    "Solve": solve,
    "MatrixInverse": matrix_inverse,
    "Det": determinant,
}
