import numpy as np
import pytest
from scipy import linalg

from bayes_est.integrate.panels import Panels


def scattered(rng, size):
    return rng.random((size, size)) < 3 / size


def nested(rng, size):
    return np.equal.outer(*[rng.integers(size // 3, size=size)] * 2)


def banded(rng, size):
    return np.eye(size, k=1, dtype=bool)


def full(rng, size):
    return np.ones((size, size), dtype=bool)


def arranged(shape, size):
    rng = np.random.default_rng(size)
    pattern = shape(rng, size) | np.eye(size, dtype=bool)
    pattern[-1] = True
    pattern = pattern | pattern.T
    entries = np.tril(rng.normal(size=pattern.shape) * pattern, -1)
    matrix = entries + entries.T
    matrix += np.diag(abs(matrix).sum(axis=1) + 0.1)
    panels = Panels(pattern)
    order = np.argsort(panels.positions)
    assert order[-1] == size - 1
    return panels, matrix[np.ix_(order, order)]


@pytest.mark.parametrize("size", [64, 333])
@pytest.mark.parametrize("shape", [scattered, nested, banded, full])
def test_the_factor_and_inverse_are_lapacks(shape, size):
    panels, matrix = arranged(shape, size)
    panels.factor(held := np.tril(matrix))
    np.testing.assert_allclose(held, linalg.cholesky(matrix, lower=True), atol=1e-12)
    panels.invert(held)
    cells = np.tril(matrix) != 0
    np.testing.assert_allclose(held[cells], linalg.inv(matrix)[cells], atol=1e-12)


def test_a_matrix_that_is_not_positive_definite_has_no_determinant():
    panels, matrix = arranged(scattered, 333)
    matrix[5, 5] = -1
    panels.factor(held := np.tril(matrix))
    assert np.isnan(np.diag(held)).any()
