"""The loops of a sparse border and corner. SciPy's would compute many entries that nothing reads.

They run twice as fast on unsigned indices, which Numba need not wrap around.
"""

import numpy as np

from bayes_est.base.arrays import Array
from bayes_est.base.loops import compiled


@compiled
def subtract_squares(lower: Array, cells: Array, columns: Array, starts: Array) -> None:
    for group in range(len(starts) - 1):
        for i in range(starts[group], starts[group + 1]):
            row, cell = lower[columns[i]], cells[i]
            for j in range(starts[group], i + 1):
                row[columns[j]] -= cell * cells[j]


@compiled
def multiply(out: Array, lower: Array, cells: Array, columns: Array, starts: Array) -> None:
    for group in range(len(starts) - 1):
        for i in range(starts[group], starts[group + 1]):
            row, cell = lower[columns[i]], cells[i]
            total = row[columns[i]] * cell
            for j in range(starts[group], i):
                total += row[columns[j]] * cells[j]
                out[j] += row[columns[j]] * cell
            out[i] += total


@compiled
def subtract_at(lower: Array, rows: Array, square: Array) -> None:
    for i in range(len(rows)):
        row, values = lower[rows[i]], square[i]
        for j in range(i + 1):
            row[rows[j]] -= values[j]


@compiled
def square_at(matrix: Array, rows: Array) -> Array:
    square = np.empty((len(rows), len(rows)))
    for i in range(len(rows)):
        row, values = matrix[rows[i]], square[i]
        for j in range(len(rows)):
            values[j] = row[rows[j]]
    return square
