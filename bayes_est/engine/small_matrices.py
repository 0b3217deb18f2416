"""Algebra on a matrix for each group. Narrow ones are written out element by element, which the
compiler can make a loop of; it has none for PyTensor's batched factorisations."""

import pytensor.tensor as pt

from bayes_est.base.arrays import Tensor

_WIDEST_WRITTEN_OUT = 3


def product(left: Tensor, right: Tensor, k: int) -> Tensor:
    if k > _WIDEST_WRITTEN_OUT:
        return left @ right
    return pt.add(*(left[..., :, i, None] * right[..., None, i, :] for i in range(k)))


def upper_factor(matrix: Tensor, k: int) -> Tensor:
    """U, such that U Uᵀ is the matrix."""
    if k > _WIDEST_WRITTEN_OUT:
        return pt.linalg.cholesky(matrix[:, ::-1, ::-1])[:, ::-1, ::-1]
    u = [[0 * matrix[:, 0, 0]] * k for _ in range(k)]
    for j in reversed(range(k)):
        for i in reversed(range(j + 1)):
            rest = matrix[:, i, j] - sum(u[i][c] * u[j][c] for c in range(j + 1, k))
            u[i][j] = pt.sqrt(rest) if i == j else rest / u[j][j]
    return pt.stack([pt.stack(row, axis=-1) for row in u], axis=-2)


def solved(triangle: Tensor, rows: Tensor, k: int, lower: bool) -> Tensor:
    if k > _WIDEST_WRITTEN_OUT:
        return pt.linalg.solve_triangular(triangle, rows, lower=lower, b_ndim=1)
    x: dict[int, Tensor] = {}
    for i in range(k)[:: 1 if lower else -1]:
        x[i] = (rows[..., i] - sum(triangle[..., i, j] * x[j] for j in x)) / triangle[..., i, i]
    return pt.stack([x[i] for i in range(k)], axis=-1)
