"""Fused loops for large tables. Each has a NumPy twin, and gives its results to rounding."""

import numpy as np

from bayes_est.base.arrays import Array
from bayes_est.base.loops import compiled

_TILE = 256
_SERIES_LIMIT = 2.0**-9
"""Below this, six terms of the series of log(1 + u) are exact to rounding."""


@compiled
def moments(x: Array, codes: Array, weights: Array, classes: int) -> tuple[Array, ...]:
    """Count, origin, offset, and the sums of the deviations' second to fourth powers. Each is
    (pieces, classes, columns), from two passes a piece."""
    n, d = x.shape
    step = max(2048, 64 * classes)
    shape = ((n + step - 1) // step, classes, d)
    counts, origins = np.zeros(shape), np.full(shape, np.nan)
    offsets, scatters = np.zeros(shape), np.zeros(shape)
    cubes, fourths, z = np.zeros(shape), np.zeros(shape), np.empty(d)
    for piece in range(shape[0]):
        count, origin, offset, scatter = (
            counts[piece],
            origins[piece],
            offsets[piece],
            scatters[piece],
        )
        first, last = piece * step, min(n, (piece + 1) * step)
        unset = np.full(classes, d)
        for i in range(first, last):
            k, weight = codes[i], weights[i] if len(weights) else 1.0
            if k < 0:
                continue
            if unset[k]:
                for j in range(d):
                    if np.isnan(origin[k, j]) and not np.isnan(x[i, j]):
                        origin[k, j] = x[i, j]
                        unset[k] -= 1
            for j in range(d):
                seen = x[i, j] == x[i, j]
                count[k, j] += weight if seen else 0.0
                offset[k, j] += weight * (x[i, j] - origin[k, j]) if seen else 0.0
        for k in range(classes):
            for j in range(d):
                if count[k, j]:
                    offset[k, j] /= count[k, j]
                else:
                    origin[k, j] = 0.0
        cube, fourth = cubes[piece], fourths[piece]
        for i in range(first, last):
            k, weight = codes[i], weights[i] if len(weights) else 1.0
            if k < 0:
                continue
            # A loop that writes to one array runs in vector instructions.
            for j in range(d):
                z[j] = (x[i, j] - origin[k, j]) - offset[k, j] if x[i, j] == x[i, j] else 0.0
            for j in range(d):
                scatter[k, j] += weight * z[j] * z[j]
            for j in range(d):
                cube[k, j] += weight * z[j] * z[j] * z[j]
            for j in range(d):
                fourth[k, j] += weight * z[j] * z[j] * z[j] * z[j]
    return counts, origins, offsets, scatters, cubes, fourths


@compiled
def student_sums(x: Array, loc: Array, rate: Array, power: Array, peak: Array) -> Array:
    """Σ peak − power × log(1 + ((x − loc) × rate)²) over observed cells, as (classes, rows)."""
    n, d = x.shape
    out, tile = np.zeros((len(loc), n)), np.empty((d, _TILE))
    for start in range(0, n, _TILE):
        size = min(_TILE, n - start)
        for i in range(size):
            for j in range(d):
                tile[j, i] = x[start + i, j]
        for k in range(len(loc)):
            total = out[k, start : start + size]
            for j in range(d):
                column, far = tile[j], 0
                centre, scale, slope, top = loc[k, j], rate[k, j], power[k, j], peak[k, j]
                for i in range(size):
                    z = (column[i] - centre) * scale
                    u = z * z
                    tail = 1 / 3 - u * (1 / 4 - u * (1 / 5 - u * (1 / 6)))
                    term = top - slope * u * (1 - u * (1 / 2 - u * tail))
                    total[i] += term if u < _SERIES_LIMIT else 0.0
                    far += u >= _SERIES_LIMIT
                for i in range(size if far else 0):
                    z = (column[i] - centre) * scale
                    if z * z >= _SERIES_LIMIT:
                        total[i] += top - slope * np.log1p(z * z)
    return out


@compiled
def distances(x: Array, loc: Array, whitening: Array) -> Array:
    """|whitening (x − loc)|² for lower triangular matrices, as (classes, rows)."""
    n, d = x.shape
    out, z = np.zeros((len(loc), n)), np.empty(_TILE)
    # Columns go four at a time, so the spare ones must hold zeros.
    tile, gaps, weights = np.empty((d, _TILE)), np.zeros((d + 3, _TILE)), np.zeros(d + 3)
    for start in range(0, n, _TILE):
        size = min(_TILE, n - start)
        for i in range(size):
            for j in range(d):
                tile[j, i] = x[start + i, j]
        for k in range(len(loc)):
            total = out[k, start : start + size]
            for j in range(d):
                centre = loc[k, j]
                for i in range(size):
                    gaps[j, i] = tile[j, i] - centre
            for row in range(d):
                weights[:d], z[:] = whitening[k, row], 0.0
                for j in range(0, row + 1, 4):
                    a, b, c, e = weights[j], weights[j + 1], weights[j + 2], weights[j + 3]
                    p, q, r, s = gaps[j], gaps[j + 1], gaps[j + 2], gaps[j + 3]
                    for i in range(size):
                        z[i] += a * p[i] + b * q[i] + c * r[i] + e * s[i]
                for i in range(size):
                    total[i] += z[i] * z[i]
    return out


@compiled
def count_cells(
    values: Array, offsets: Array, codes: Array, weights: Array, classes: int, size: int
) -> Array:
    """(classes, size): the weight of the rows in which each offset value occurs."""
    counts = np.zeros((classes, size))
    for i in range(len(values)):
        if codes[i] >= 0:
            own, weight = counts[codes[i]], weights[i] if len(weights) else 1.0
            for j in range(values.shape[1]):
                own[np.uint64(values[i, j] + offsets[j])] += weight
    return counts


@compiled
def look_up_sums(values: Array, offsets: Array, table: Array) -> Array:
    """For each row, the sum of the rows of `table` at its offset values. The table's width is a
    multiple of four, so that four sums at a time stay in registers."""
    out = np.empty((len(values), table.shape[1]))
    for i in range(len(values)):
        for k in range(0, table.shape[1], 4):
            a = b = c = d = 0.0
            at = np.uint64(k)
            for j in range(values.shape[1]):
                entry = table[np.uint64(values[i, j] + offsets[j])]
                a, b = a + entry[at], b + entry[at + np.uint64(1)]
                c, d = c + entry[at + np.uint64(2)], d + entry[at + np.uint64(3)]
            out[i, k], out[i, k + 1], out[i, k + 2], out[i, k + 3] = a, b, c, d
    return out
