"""The loops of a sparse border and corner. SciPy's would compute many entries that nothing reads.

Each ends with the three arrays of `Panels.index`. They run twice as fast on unsigned indices, which
Numba need not wrap around.
"""

import numpy as np

from bayes_est.base.arrays import Array
from bayes_est.base.loops import compiled


@compiled
def subtract_squares(
    corner: Array,
    cells: Array,
    columns: Array,
    ends: Array,
    starts: Array,
    panel: Array,
    depths: Array,
) -> None:
    for i in range(np.uint64(len(cells))):
        start, down, cell = starts[columns[i]], panel[columns[i]], cells[i]
        for j in range(i, np.uint64(ends[i])):
            corner[start + depths[down, columns[j]]] -= cell * cells[j]


@compiled
def multiply(
    corner: Array,
    cells: Array,
    columns: Array,
    ends: Array,
    starts: Array,
    panel: Array,
    depths: Array,
) -> Array:
    out = np.zeros(len(cells))
    for i in range(np.uint64(len(cells))):
        start, down, cell = starts[columns[i]], panel[columns[i]], cells[i]
        total = corner[start + depths[down, columns[i]]] * cell
        for j in range(i + np.uint64(1), np.uint64(ends[i])):
            entry = corner[start + depths[down, columns[j]]]
            total += entry * cells[j]
            out[j] += entry * cell
        out[i] += total
    return out


@compiled
def subtract_at(
    corner: Array, rows: Array, square: Array, starts: Array, panel: Array, depths: Array
) -> None:
    for i in range(np.uint64(len(rows))):
        start, down = starts[rows[i]], panel[rows[i]]
        for j in range(i, np.uint64(len(rows))):
            corner[start + depths[down, rows[j]]] -= square[i, j]


@compiled
def square_at(corner: Array, rows: Array, starts: Array, panel: Array, depths: Array) -> Array:
    square = np.empty((len(rows), len(rows)))
    for i in range(np.uint64(len(rows))):
        start, down = starts[rows[i]], panel[rows[i]]
        for j in range(i, np.uint64(len(rows))):
            square[i, j] = corner[start + depths[down, rows[j]]]
    for i in range(np.uint64(len(rows))):
        for j in range(i):
            square[i, j] = square[j, i]
    return square
