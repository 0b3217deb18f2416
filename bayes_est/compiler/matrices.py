"""PyTensor's matrix operations, written out on a tape."""

import math
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np

from bayes_est.base.arrays import Array
from bayes_est.compiler.tape import CannotUnroll, Tape

_RUN = 8  # terms added in turn; the processor works on several such runs at once


def _inner(t: Tape, left: Array, right: Array) -> int:
    total = t.zero
    for a, b in zip(left.tolist(), right.tolist(), strict=True):
        total = t("add", total, t("mul", a, b))
    return total


def dot(t: Tape, op: Any, a: Array, b: Array) -> Array:
    rows, columns = np.atleast_2d(a), np.atleast_2d(b.T)

    def inner(row: list[int], column: list[int]) -> int:
        terms, add = list(map(partial(t.strictly, "mul"), row, column)), partial(t, "add")
        runs = (reduce(add, terms[i : i + _RUN]) for i in range(0, len(terms), _RUN))
        return reduce(add, runs, t.zero)

    product = [[inner(row, column) for column in columns.tolist()] for row in rows.tolist()]
    return np.array(product).reshape(a.shape[:-1] + b.shape[1:])


def cholesky(t: Tape, op: Any, matrix: Array) -> Array:
    factor = np.full(matrix.shape, t.zero)
    matrix = matrix if op.lower else matrix.T
    for i, j in zip(*np.tril_indices(len(matrix)), strict=True):
        rest = t("sub", int(matrix[i, j]), _inner(t, factor[i, :j], factor[j, :j]))
        factor[i, j] = t("sqrt", rest) if i == j else t("div", rest, int(factor[j, j]))
    # PyTensor makes the whole factor NaN, also the rows before the one that failed.
    positive = (t("lt", t.zero, node) for node in np.diagonal(factor).tolist())
    definite, nan = reduce(partial(t, "mul"), positive, t.one), t.constant(math.nan)
    for i, j in np.argwhere(factor != t.zero):
        factor[i, j] = t("select", definite, int(factor[i, j]), nan)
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


def _eliminate(t: Tape, matrix: Array, b: Array) -> tuple[Array, Array, int]:
    """Gaussian elimination: the upper triangle, what became of b, and the exchanges' sign."""
    size = len(matrix)
    rows: list[list[int]] = np.hstack([matrix, b.reshape(size, -1)]).tolist()
    sign, symmetric = t.one, t.one if np.array_equal(matrix, matrix.T) else t.zero
    for k, top in enumerate(rows):
        below = [i for i in range(k + 1, size) if rows[i][k] != t.zero]
        for i in below:
            row = rows[i]
            # A definite matrix needs no exchange, and badly scaled it would lose digits by one.
            definite = t("lt", t("mul", row[k], row[k]), t("mul", top[k], row[i]))
            larger = t("lt", t("fabs", top[k]), t("fabs", row[k]))
            swap = t("select", t("mul", symmetric, definite), t.zero, larger)
            sign = t("select", swap, t("neg", sign), sign)
            symmetric = t("select", swap, t.zero, symmetric)
            for j, (first, second) in enumerate(zip(top[k:], row[k:], strict=True), start=k):
                top[j], row[j] = t("select", swap, second, first), t("select", swap, first, second)
        pivot = t("select", top[k], top[k], t.one)  # a column of zeros needs no elimination
        for i in below:
            row, ratio = rows[i], t("div", rows[i][k], pivot)
            for j in range(k + 1, len(row)):
                row[j] = t("sub", row[j], t("mul", ratio, top[j]))
    both = np.array(rows)
    return both[:, :size], both[:, size:].reshape(b.shape), sign


def _solved(t: Tape, matrix: Array, b: Array) -> Array:
    upper, b, _ = _eliminate(t, matrix, b)
    return _substitute(t, upper, b, False)


def _mirrored(matrix: Array) -> Array:
    return np.where(np.tri(len(matrix)), matrix, matrix.T)


def solve(t: Tape, op: Any, matrix: Array, b: Array) -> Array:
    if op.assume_a == "pos":
        return cholesky_solve(t, op, cholesky(t, op, matrix), b)
    if op.assume_a in ("sym", "her"):  # of which one triangle is read
        return _solved(t, _mirrored(matrix if op.lower else matrix.T), b)
    if op.assume_a == "tridiagonal":
        band = abs(np.subtract(*np.indices(matrix.shape))) <= 1
        return _solved(t, np.where(band, matrix, t.zero), b)
    if op.assume_a != "gen":
        raise CannotUnroll(f"a {op.assume_a} system")
    return _solved(t, matrix, b)


def matrix_inverse(t: Tape, op: Any, matrix: Array) -> Array:
    inverse = _solved(t, matrix, np.where(np.eye(len(matrix)), t.one, t.zero))
    return _mirrored(inverse) if np.array_equal(matrix, matrix.T) else inverse


def determinant(t: Tape, op: Any, matrix: Array) -> Array:
    upper, _, sign = _eliminate(t, matrix, np.full(len(matrix), t.zero))
    return np.array(reduce(partial(t, "mul"), np.diagonal(upper).tolist(), sign))


MATRIX_FORMS: dict[str, Callable[..., Array]] = {
    "Dot": dot,
    "Cholesky": cholesky,
    "SolveTriangular": solve_triangular,
    "CholeskySolve": cholesky_solve,
    "Solve": solve,
    "MatrixInverse": matrix_inverse,
    "Det": determinant,
}
