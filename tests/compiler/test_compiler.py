"""The unrolled kernels against PyTensor's own values and gradients."""

import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest
from scipy import special

from bayes_est.compiler import assembly, scalars, tape
from bayes_est.compiler.kernel import PYTHON, Kernel


def spd(x):
    root = x[:4].reshape((2, 2))
    return root @ root.T + pt.eye(2)


def hollow(x):
    """Symmetric, with a first pivot that is zero wherever x[0] is negative."""
    return pt.stack([pt.maximum(x[0], 0), x[1], x[1], -abs(x[2])]).reshape((2, 2))


def recurrence(x, d):
    """With two lags, an index from a sequence, and an output that no later step reads."""

    def step(position, older, old, x):
        return pt.tanh(x[position] * old + x[0] * older), old * older

    state = {"initial": x[:2], "taps": [-2, -1]}
    positions = pt.constant(np.arange(30) % 6)
    return pt.mul(*pytensor.scan(step, positions, [state, None], x, return_updates=False))


GRAPHS = {
    "a scan": recurrence,
    "arithmetic": lambda x, d: x[0] * x[1] - x[2] / d[0] + x[3] ** 3 + d[1] ** x[0] - 1 / x[1],
    "logs": lambda x, d: pt.log(x**2) + pt.log1p(pt.exp(x)) + pt.expm1(x) + pt.log1mexp(-abs(x)),
    "squashing": lambda x, d: pt.sigmoid(x) * pt.tanh(x) + pt.arctan(x) + pt.sin(x) * pt.cos(x),
    "special": lambda x, d: (
        pt.gammaln(x**2) + pt.erf(x) + 2 * pt.erfc(x) + pt.erfcx(x) + pt.psi(d[0])
    ),
    "order": lambda x, d: (
        pt.maximum(x, 0.2) * pt.minimum(x, d[0]) + pt.clip(x, -0.5, 0.5) + x.max()
    ),
    "a branch not taken": lambda x, d: pt.switch(
        (x > 0) & (x < 9), pt.sqrt(abs(x)), pt.floor(x) * x
    ),
    "softmax": lambda x, d: pt.special.log_softmax(x, axis=-1) * x + pt.special.logsumexp(x),
    "indexing": lambda x, d: x[[0, 2, 2]] * x[::-1][:3] + pt.cumsum(x)[1:4] + pt.prod(x[:3]),
    "assignment": lambda x, d: (x[np.array([0, 0, 3])].inc(x[:3] ** 2))[1].set(d[0] * x[4]) ** 2,
    "joining": lambda x, d: pt.concatenate([x, d]) * pt.stack([x[0], *[x[1]] * 7]),
    "cholesky": lambda x, d: pt.linalg.solve_triangular(
        pt.linalg.cholesky(spd(x)), x[4:], lower=True
    ),
    "inverse": lambda x, d: pt.linalg.inv(spd(x)) * x[:4].reshape((2, 2)) * pt.linalg.det(spd(x)),
    "a sum of truths": lambda x, d: ((x > -1) + (x > 0)) * x,
    "short integers": lambda x, d: ((x > 0) * np.int8(100) + (x > -1) * np.int8(100)) * x,
    "stacked truths": lambda x, d: pt.stack([x[0] > 0, x[1] > 0, x[2] > 0]) * x[3:],
    "an indefinite system": lambda x, d: pt.linalg.solve(hollow(x), x[4:], b_ndim=1),
    "an indefinite matrix": lambda x, d: pt.linalg.inv(hollow(x)) * pt.linalg.det(hollow(x)) ** 3,
    "a general matrix": lambda x, d: pt.linalg.solve(x[:4].reshape((2, 2)), x[4:], b_ndim=1),
    "batched": lambda x, d: (
        pt.linalg.cholesky(pt.stack([spd(x), spd(x[2:])])) @ x[:4].reshape((2, 2))
    ),
}
ROWS = np.random.default_rng(0).normal(size=(5, 1, 6))
DATA = np.array([[1.5, 0.7]])


def kernel_and_oracle(graph):
    x, d = pt.tensor(shape=(6,)), pt.tensor(shape=(2,))
    total = graph(x, d).sum()
    oracle = pytensor.function([x, d], [total, pt.grad(total, x)], PYTHON, on_unused_input="ignore")
    expected = np.array([np.hstack(oracle(row[0], DATA[0])) for row in ROWS])[:, None]
    return Kernel(x, d, total, (ROWS[0, 0], DATA[0]), gradient=True), expected


@pytest.mark.parametrize("name", GRAPHS)
def test_unrolled_values_and_gradients(name):
    kernel, expected = kernel_and_oracle(GRAPHS[name])
    assert kernel.unrolled
    np.testing.assert_allclose(kernel(ROWS, DATA), expected, rtol=1e-10, atol=1e-12)


@pytest.mark.parametrize("calls", [1, 10**6], ids=["python", "numba"])
def test_other_operations_fall_back(calls):
    kernel, expected = kernel_and_oracle(lambda x, d: pt.arcsinh(x) * d[0])
    assert not kernel.unrolled
    np.testing.assert_allclose(kernel(ROWS, DATA, calls), expected, rtol=1e-10)


def test_slopes_at_zero_and_far_out():
    x, d = pt.tensor(shape=(1,)), pt.tensor(shape=(1,))
    kernel = Kernel(x, d, pt.log(pt.sigmoid(x)).sum(), (np.ones(1), np.ones(1)), gradient=True)
    points = np.array([0.0, -900, 900])
    out = kernel(points.reshape(3, 1, 1), np.ones((1, 1)))[:, 0]
    np.testing.assert_allclose(out.T, [special.log_expit(points), special.expit(-points)])


def test_a_slope_where_erfc_is_subnormal():
    x, d = pt.tensor(shape=(1,)), pt.tensor(shape=(1,))
    kernel = Kernel(x, d, pt.log(pt.erfc(x)).sum(), (np.ones(1), np.ones(1)), gradient=True)
    slope = kernel(np.array([[26.6]]), np.ones((1, 1)))[0, 1]
    above, below = special.log_ndtr(-np.sqrt(2) * np.array([26.601, 26.599]))
    assert slope == pytest.approx((above - below) / 0.002, rel=1e-8)


def test_a_sum_of_the_data_alone_has_no_slope():
    x, d = pt.tensor(shape=(1,)), pt.tensor(shape=(32,))
    data = np.arange(32.0)
    kernel = Kernel(x, d, x[0] ** 2 + d.sum(), (np.ones(1), data), gradient=True)
    assert kernel.unrolled
    found = kernel(np.array([[3.0], [4.0]]), np.array([data, 2 * data]))
    assert found.tolist() == [[9 + 496, 6], [16 + 992, 8]]


def test_bounds_that_cross():
    """PyTensor takes the lower one first, though its gradient counts both."""
    x, d = pt.tensor(shape=(3,)), pt.tensor(shape=(1,))
    kernel = Kernel(x, d, pt.clip(*x), (np.array([0.5, 1, 0]), np.ones(1)), gradient=True)
    found = kernel(np.array([[[0.5, 1, 0]], [[2.0, 1, 0]]]), np.ones((1, 1)))[:, 0]
    assert found.tolist() == [[1, 0, 1, 0], [0, 0, 0, 1]]


def test_zero_does_not_hide_what_is_undefined():
    x, d = pt.tensor(shape=(2,)), pt.tensor(shape=(1,))
    kernel = Kernel(x, d, (np.array([0.0, 1.0]) * pt.log(x)).sum(), (np.ones(2), np.ones(1)))
    assert kernel.unrolled
    assert np.isnan(kernel(np.array([[-1.0, 2.0]]), np.ones((1, 1))))


def test_a_definite_matrix_keeps_its_digits_at_any_scale():
    x, d = pt.tensor(shape=(3,)), pt.tensor(shape=(1,))
    matrix = x[np.array([[0, 1], [1, 2]])]
    kernel = Kernel(x, d, pt.linalg.inv(matrix).ravel(), (np.array([2.0, 1, 3]), np.ones(1)))
    a, b, c = 1.1e-14, 1.3e-11, 1.7e14
    found = kernel(np.array([[a, b, c]]), np.ones((1, 1)))[0]
    np.testing.assert_allclose(found, np.array([c, -b, -b, a]) / (a * c - b * b), rtol=1e-13)


FAULTS = {
    "value": (scalars._FORMS, "Tanh", scalars._FORMS["Sin"]),
    "slope": (tape._PARTIALS, "tanh", tape._PARTIALS["sin"]),
    "value away from the example": (
        scalars._FORMS,
        "Tanh",
        lambda t, a: t("select", t("lt", a, t.constant(1)), t("tanh", a), t.one),
    ),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_miscompiled_kernel_is_not_used(fault, monkeypatch):
    monkeypatch.setitem(*FAULTS[fault])
    kernel, expected = kernel_and_oracle(lambda x, d: pt.tanh(x))
    np.testing.assert_allclose(kernel(ROWS, DATA), expected, rtol=1e-10)


def test_special_functions_do_without_scipys_private_table(monkeypatch):
    monkeypatch.delattr(special.cython_special, "__pyx_capi__")
    assembly._scipy_address.cache_clear()
    kernel, expected = kernel_and_oracle(GRAPHS["special"])
    assert not kernel.unrolled
    np.testing.assert_allclose(kernel(ROWS, DATA), expected, rtol=1e-10)
