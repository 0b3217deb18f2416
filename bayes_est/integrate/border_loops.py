"""The two products of a sparse border. SciPy's would compute many entries that nothing reads."""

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
