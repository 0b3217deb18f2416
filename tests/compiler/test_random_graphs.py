"""The compiler's own output, before any check of it, against a function that PyTensor compiles.

BAYES_EST_GRAPHS sets how many graphs are tried.
"""

import os
from unittest.mock import Mock

import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest

from bayes_est.compiler import kernel, loops, matrices, scalars
from bayes_est.compiler.kernel import PYTHON, Kernel
from bayes_est.compiler.names import operation
from bayes_est.compiler.stable import stabilised
from bayes_est.compiler.unroll import evaluate
from tests.compiler.random_graphs import SIZE, Graphs

COUNT = int(os.environ.get("BAYES_EST_GRAPHS", 60))
DATA = np.array([1.5, -0.7])
STEP = 1e-6
ROWS = 19


def graph_of(seed):
    """Every third one is a loop, over whole vectors and part of another."""
    graphs = Graphs(seed, rows=ROWS if seed % 3 == 0 else 3)
    shapes = [(ROWS,), (ROWS,), (ROWS, 2), (2, ROWS)]
    shape = graphs.pick(shapes) if seed % 3 == 0 else graphs.shape()
    term = graphs.real(shape, 2 + seed % 2) * graphs.rng.normal(size=shape)
    if seed % 4 < 2:
        whole = graphs.pick([graphs.whole, graphs.truth])(shape, 2 + seed % 2)
        term += whole.astype("float64") * graphs.x[1]
    return graphs.x, graphs.data, term + 0.1 * graphs.x[0]


def by_pytensor(x, data, output):
    function = pytensor.function([x, data], output, PYTHON, on_unused_input="ignore")
    return lambda point: np.array(function(point, DATA))


@pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore::scipy.linalg.LinAlgWarning")
@pytest.mark.parametrize("seed", range(COUNT))
def test_values_and_gradients(seed, monkeypatch):
    monkeypatch.setattr(kernel, "agrees", lambda *_: True)
    if seed % 5 < 3:  # each row computes what it gathers, as it would from a large array
        monkeypatch.setattr(loops, "_LARGEST_WRITTEN_OUT", 1)
    monkeypatch.setattr(kernel, "compile_tape", spy := Mock(wraps=kernel.compile_tape))
    x, data, term = graph_of(seed)
    points = np.random.default_rng(seed).normal(0, 1.2, (6, SIZE))
    compiled = Kernel(x, data, pt.constant(0.0), (points[0], DATA), gradient=True, summed=[term])
    assert compiled.unrolled
    assert bool(spy.call_args.args[-1]) == (seed % 3 == 0)
    # Rewrites turn some NaNs into numbers, as they do when PyMC compiles a model.
    (total,) = stabilised([term.sum()])
    value = by_pytensor(x, data, total)
    try:
        slope = by_pytensor(x, data, pt.grad(total, x, disconnected_inputs="ignore"))
    except TypeError:  # it has none through the diagonal of whole numbers
        slope = by_pytensor(x, data, x * np.nan)
    for point, (found, *slopes) in zip(
        points, compiled(points[:, None], DATA[None])[:, 0], strict=True
    ):
        expected = value(point)
        (replayed,) = evaluate([total], {x: point, data: DATA})
        if not np.isfinite(expected):
            assert not np.isfinite([found, replayed]).any()
            continue
        np.testing.assert_allclose([found, replayed], expected, rtol=1e-7, atol=1e-9)
        theirs = slope(point)
        # PyTensor's slope is NaN behind a branch not taken, and counts a tied maximum twice.
        for i in np.flatnonzero(~np.isclose(slopes, theirs, rtol=1e-6, atol=1e-8)):
            move = STEP * np.eye(SIZE)[i]
            difference = (value(point + move) - value(point - move)) / (2 * STEP)
            rounding = 1e-8 * (1 + abs(expected))
            if np.isfinite(theirs[i]) or np.isfinite(slopes[i]):
                assert slopes[i] == pytest.approx(difference, rel=1e-4, abs=rounding)


def test_the_graphs_cover_the_table():
    graphs = [graph_of(seed)[2] for seed in range(400)]
    seen = set(map(operation, pytensor.graph.ancestors(graphs)))
    assert {*scalars._FORMS, *scalars._LOGICAL, *matrices.MATRIX_FORMS} <= seen
