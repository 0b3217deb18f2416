"""Array types, and linear algebra over stacks of matrices in which NaN marks "undefined"."""

from typing import Any

import numpy as np

type Array = Any
"""A NumPy array or scalar. NumPy's stubs cannot follow code that works on any number of axes."""
type Values = dict[str, Array]
type Tensor = Any
"""A symbolic PyTensor variable."""
type Frozen = Any
"""A distribution with the methods of SciPy's frozen ones."""
type Seed = int | np.random.Generator | None

LOG_2PI = float(np.log(2 * np.pi))


def expand(array: Array, axes: int) -> Array:
    """Add trailing axes of length one."""
    return np.reshape(array, np.shape(array) + (1,) * axes)


def plain(array: Array) -> Array:
    """A float for a 0-d array, otherwise the array."""
    return float(array) if np.ndim(array) == 0 else array


def at(array: Array, index: tuple[int, ...]) -> Array:
    """Index the trailing axes."""
    where: Any = (..., *index)
    return np.asarray(array)[where]


def outer(vector: Array) -> Array:
    return vector[..., :, None] * vector[..., None, :]


def diagonal(matrix: Array) -> Array:
    return np.diagonal(matrix, axis1=-2, axis2=-1)


def transform(matrix: Array, vector: Array) -> Array:
    """Matrix times vector, over stacks of both."""
    if matrix.ndim == 2:
        return vector @ matrix.T
    return (matrix @ vector[..., None])[..., 0]


def is_positive_definite(matrix: Array) -> Array:
    """Judged on the correlations, so that units play no part."""
    with np.errstate(all="ignore"):
        correlation = matrix / outer(np.sqrt(diagonal(matrix)))
    finite = np.isfinite(correlation).all(axis=(-2, -1))
    smallest = np.linalg.eigvalsh(np.where(expand(finite, 2), correlation, 0.0))[..., 0]
    return finite & (smallest > 1e-14 * matrix.shape[-1])


def cholesky(matrix: Array) -> Array:
    """Lower factors; NaN for a matrix that has none."""
    try:
        return np.linalg.cholesky(matrix)
    except np.linalg.LinAlgError:
        valid = expand(is_positive_definite(matrix), 2)
        factor = np.linalg.cholesky(np.where(valid, matrix, np.eye(matrix.shape[-1])))
        return np.where(valid, factor, np.nan)


def invert_factor(factor: Array) -> Array:
    """Inverse of lower factors, with rows scaled first so that units play no part."""
    valid = expand(np.isfinite(factor).all(axis=(-2, -1)), 2)
    factor = np.where(valid, factor, np.eye(factor.shape[-1]))
    scale = diagonal(factor)
    inverted = np.tril(np.linalg.inv(factor / scale[..., :, None])) / scale[..., None, :]
    return np.where(valid, inverted, np.nan)


def inverse(matrix: Array) -> Array:
    """Inverse of positive definite matrices."""
    root = invert_factor(cholesky(matrix))
    return root.mT @ root


def log_determinant(matrix: Array) -> Array:
    return 2 * np.log(diagonal(cholesky(matrix))).sum(axis=-1)
