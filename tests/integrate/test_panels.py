import numpy as np
import pytest
from scipy import linalg, sparse

from bayes_est.integrate.panels import Panels
from bayes_est.recognise.pieces import Mismatch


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
    panels = Panels(sparse.coo_array(pattern))
    order = np.argsort(panels.positions)
    assert order[-1] == size - 1
    matrix, (rows, columns) = matrix[np.ix_(order, order)], np.tril_indices(size)
    held = (places := panels.place(rows, columns)) >= 0
    cells = np.zeros((1, panels.size))
    cells[0, places[held]] = matrix[rows, columns][held]
    return panels, matrix, cells, places[held], (rows[held], columns[held])


@pytest.mark.parametrize("size", [64, 333])
@pytest.mark.parametrize("shape", [scattered, nested, banded, full])
def test_the_factor_and_inverse_are_lapacks(shape, size):
    panels, matrix, cells, places, where = arranged(shape, size)
    root, found = linalg.cholesky(matrix, lower=True), np.zeros_like(matrix)
    panels.factor(cells)
    found[where] = cells[0, places]
    np.testing.assert_allclose(found, root, atol=1e-12)
    right = np.linspace(-1, 1, size)
    np.testing.assert_allclose(panels.solve(cells, right[None])[0] @ root, right, atol=1e-12)
    less_last = np.pad(linalg.inv(matrix[:-1, :-1]), (0, 1))
    for with_last, inverse in ((True, linalg.inv(matrix)), (False, less_last)):
        panels.invert(inverted := cells.copy(), with_last)
        np.testing.assert_allclose(inverted[0, places], inverse[where], atol=1e-12)


def test_a_matrix_that_is_not_positive_definite_has_no_factor():
    panels, _, cells, *_ = arranged(scattered, 333)
    cells[0, panels.diagonal[200]] = -1
    panels.factor(cells)
    assert np.isnan(cells).all()


def test_more_than_ten_thousand_columns_are_refused():
    def arrow(size):
        i = np.r_[np.arange(size), np.full(size, size - 1)]
        j = np.tile(np.arange(size), 2)
        return sparse.coo_array((np.ones(4 * size), (np.r_[i, j], np.r_[j, i])))

    assert Panels(arrow(10_000)).width == 10_000
    with pytest.raises(Mismatch, match="too large"):
        Panels(arrow(10_001))
