"""Array types, and linear algebra over stacks of matrices in which NaN marks "undefined"."""

from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

if TYPE_CHECKING:
    from pytensor.tensor import TensorVariable

type Array = np.ndarray[Any, Any]
type Numbers = Array | float
"""An array, or a single number."""

type Values = dict[str, Array]
type Tensor = TensorVariable


class Frozen(Protocol):
    """A distribution: it can be drawn from, and has whichever of SciPy's other methods suit it."""

    def rvs(self, size: Any = None, random_state: Any = None) -> Array: ...

    if TYPE_CHECKING:

        def __getattr__(self, method: str) -> Any:
            raise AttributeError(method)


type Seed = int | np.random.Generator | None

LOG_2PI = float(np.log(2 * np.pi))


def expand(array: Numbers, axes: int) -> Array:
    """Add trailing axes of length one."""
    return np.reshape(array, np.shape(array) + (1,) * axes)


def plain(array: Numbers) -> Any:
    """A float for a 0-d array, otherwise the array."""
    return float(array) if np.ndim(array) == 0 else array


def count_of(draws: Values) -> int:
    """Along their first axis."""
    return len(next(iter(draws.values())))


def subscript(*parts: Any) -> Any:
    """An index of any length, which NumPy's stubs cannot follow."""
    return parts


def at(array: Numbers, index: tuple[int, ...]) -> Array:
    """Index the trailing axes."""
    return np.asarray(array)[subscript(..., *index)]


def log_sum_exp(logs: Array, axis: int = 0) -> Array:
    """As SciPy's, in a fifth of its time and with one copy of the array."""
    top = np.max(logs, axis=axis, keepdims=True)
    top = np.where(np.isfinite(top), top, 0.0)
    shifted = logs - top
    with np.errstate(divide="ignore", over="ignore"):
        return np.log(np.exp(shifted, out=shifted).sum(axis=axis)) + top.squeeze(axis)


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


def solve_factor(factor: Array, vector: Array) -> Array:
    """Inverse of lower factors, times vectors. A factor that serves one vector is not inverted."""
    if factor.ndim == 2 or factor.shape[:-1] != vector.shape:
        return transform(invert_factor(factor), vector)
    solved = np.empty(vector.shape)
    for i in range(vector.shape[-1]):
        known = np.vecdot(factor[..., i, :i], solved[..., :i])
        solved[..., i] = (vector[..., i] - known) / factor[..., i, i]
    return solved


def inverse(matrix: Array) -> Array:
    """Inverse of positive definite matrices."""
    root = invert_factor(cholesky(matrix))
    return root.mT @ root


def log_determinant(matrix: Array) -> Array:
    return 2 * np.log(diagonal(cholesky(matrix))).sum(axis=-1)
