"""Fused loops for large tables. Each has a NumPy twin, and gives its results to rounding."""

import numpy as np

from bayes_est.base.arrays import Array
from bayes_est.base.loops import compiled

_TILE = 256
_SERIES_LIMIT = 2.0**-9
"""Below this, six terms of the series of log(1 + u) are exact to rounding."""


@compiled
def moments(x: Array, codes: Array, weights: Array, classes: int, step: int) -> tuple[Array, ...]:
    """Count, origin, offset, and the sums of the deviations' second to fourth powers. Each is
    (pieces, classes, columns), from two passes over each piece of `step` rows."""
    n, d = x.shape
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
def scatters(x: Array, codes: Array, weights: Array, classes: int, step: int) -> tuple[Array, ...]:
    """Count, origin, offset and scatter matrix, each leading with (pieces, classes)."""
    n, d = x.shape
    shape = ((n + step - 1) // step, classes)
    counts, matrices = np.zeros(shape), np.zeros((*shape, d, d))
    origins, offsets = np.zeros((*shape, d)), np.zeros((*shape, d))
    sorted_rows, roots = np.empty((step, d)), np.ones(step)
    for piece in range(shape[0]):
        count, origin, offset = counts[piece], origins[piece], offsets[piece]
        first, last = piece * step, min(n, (piece + 1) * step)
        edges = np.zeros(classes + 1, np.intp)
        for i in range(first, last):
            edges[codes[i] + 1] += codes[i] >= 0
        edges = np.cumsum(edges)
        free = edges.copy()
        for i in range(first, last):
            k, weight = codes[i], weights[i] if len(weights) else 1.0
            if k < 0:
                continue
            at = free[k]
            if at == edges[k]:
                origin[k] = x[i]
            for j in range(d):
                sorted_rows[at, j] = x[i, j] - origin[k, j]
            for j in range(d):
                offset[k, j] += weight * sorted_rows[at, j]
            if len(weights):
                roots[at] = np.sqrt(weight)
            count[k] += weight
            free[k] += 1
        for k in np.flatnonzero(count):
            offset[k] /= count[k]
            own, root = sorted_rows[edges[k] : edges[k + 1]], roots[edges[k] : edges[k + 1]]
            for i in range(len(own)):
                for j in range(d):
                    own[i, j] = (own[i, j] - offset[k, j]) * root[i]
            np.dot(own.T, own, matrices[piece, k])
    return counts, origins, offsets, matrices


@compiled
def student_sums(
    x: Array, loc: Array, rate: Array, power: Array, peak: Array, out: Array, first: int, last: int
) -> None:
    """Σ peak − power × log(1 + ((x − loc) × rate)²) over the observed cells of some rows, into
    `out` as (classes, rows)."""
    d = x.shape[1]
    tile = np.empty((d, _TILE))
    for start in range(first, last, _TILE):
        size = min(_TILE, last - start)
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


@compiled
def distances(x: Array, loc: Array, whitening: Array, out: Array, first: int, last: int) -> None:
    """|whitening (x − loc)|² of some rows, into `out` as (classes, rows). The matrices are lower
    triangular, and padded with zeros to a multiple of four."""
    d, width = x.shape[1], whitening.shape[1]
    tile, gaps, z = np.empty((d, _TILE)), np.zeros((width, _TILE)), np.empty(4 * _TILE)
    for start in range(first, last, _TILE):
        size = min(_TILE, last - start)
        for i in range(size):
            for j in range(d):
                tile[j, i] = x[start + i, j]
        for k in range(len(loc)):
            total, w = out[k, start : start + size], whitening[k]
            for j in range(d):
                centre = loc[k, j]
                for i in range(size):
                    gaps[j, i] = tile[j, i] - centre
            # A block of four by four stays in registers.
            for row in range(0, width, 4):
                z[:] = 0.0
                for j in range(0, row + 1, 4):
                    a, b = _four(w[row], j), _four(w[row + 1], j)
                    c, e = _four(w[row + 2], j), _four(w[row + 3], j)
                    p, q, r, s = gaps[j], gaps[j + 1], gaps[j + 2], gaps[j + 3]
                    for i in range(_TILE):
                        cells = p[i], q[i], r[i], s[i]
                        z[i] = _plus_products(z[i], a, cells)
                        z[i + _TILE] = _plus_products(z[i + _TILE], b, cells)
                        z[i + 2 * _TILE] = _plus_products(z[i + 2 * _TILE], c, cells)
                        z[i + 3 * _TILE] = _plus_products(z[i + 3 * _TILE], e, cells)
                for i in range(size):
                    cells = z[i], z[i + _TILE], z[i + 2 * _TILE], z[i + 3 * _TILE]
                    total[i] = _plus_products(total[i], cells, cells)


@compiled
def _four(values: Array, j: int) -> tuple[float, ...]:
    return values[j], values[j + 1], values[j + 2], values[j + 3]


@compiled
def _plus_products(total: float, a: tuple[float, ...], b: tuple[float, ...]) -> float:
    return total + a[0] * b[0] + a[1] * b[1] + a[2] * b[2] + a[3] * b[3]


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
