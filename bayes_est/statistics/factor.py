"""A regression's statistic: the means of its columns, and a triangular root of their scatter.

The scatter itself, XᵀX, is never formed: it would square the condition number.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from bayes_est.base.arrays import Array, Values, expand
from bayes_est.base.threads import in_threads, stretches
from bayes_est.statistics.moments import Centred, VectorMoments
from bayes_est.statistics.rows import Rows

_LONGEST_PIECE, _CELLS_AT_ONCE = 1024, 1 << 18
_EPSILON = float(np.finfo(float).eps)


def triangular(*parts: Array) -> Array:
    """The square upper factor R of the matrices one above the other, over any batch."""
    batch = np.broadcast_shapes(*(part.shape[:-2] for part in parts))
    stack, *more = (np.broadcast_to(part, batch + part.shape[-2:]) for part in parts)
    stack = np.concatenate([stack, *more], axis=-2) if more else stack
    height, width = stack.shape[-2:]
    root = np.zeros((*batch, width, width))
    root[..., : min(height, width), :] = np.linalg.qr(stack, mode="r")
    return root


def _triangular_by_group(table: Array, group: Array | None, n_groups: int) -> Array:
    """Cut the groups into pieces of one length, factorise them all, and repeat on the factors."""
    width = table.shape[1]
    if group is None:
        length = max(_LONGEST_PIECE, 8 * width)
        while (whole := len(table) // length * length) > length:
            roots = triangular(table[:whole].reshape(-1, length, width))
            table = np.concatenate([roots.reshape(-1, width), table[whole:]])
        return triangular(table)[None]
    order = np.argsort(group, kind="stable")
    table, sizes = table[order], np.bincount(group, minlength=n_groups)
    while True:
        typical = max(min(len(table) // max(n_groups, 1), _LONGEST_PIECE), 2 * width)
        length = max(1, min(typical, sizes.max(initial=0)))
        pieces = np.maximum(-(-sizes // length), 1)
        shift = (np.cumsum(pieces) - pieces) * length - (np.cumsum(sizes) - sizes)
        padded = np.zeros((pieces.sum() * length, width))
        padded[np.arange(len(table)) + np.repeat(shift, sizes)] = table
        roots = triangular(padded.reshape(-1, length, width))
        if len(roots) == n_groups:
            return roots
        table, sizes = roots.reshape(-1, width), pieces * width


@dataclass(frozen=True, eq=False)
class Factor(Centred):
    """Columns run: the design, the response, then the indicators of the baseline levels.

    The last are no part of the model. They are kept because a later batch may bring a level that
    becomes the baseline, and the old baseline then needs a coefficient.
    """

    design: Array
    """The design's columns of the root."""
    rest: Array
    """Its other columns."""

    axes = 1

    @classmethod
    def of(cls, table_of: Callable[[Values], Array], rows: Rows) -> Self:
        """Of a table made from the rows' columns, whose first `rows.width` are the design. It has
        `log_base` zero. Many rows are taken in parts that stay in the processor's cache."""
        size = max(_CELLS_AT_ONCE // (rows.width + 1), 32 * rows.width)
        if rows.group is not None or len(rows) <= size:
            return cls._of_table(table_of(rows.columns), rows)

        def of_part(where: slice) -> Values:
            part = rows[where]
            return cls._of_table(table_of(part.columns), part).arrays()

        parts = in_threads(of_part, stretches(len(rows), size))
        return cls(**{k: np.concatenate([part[k] for part in parts]) for k in parts[0]}).pooled()

    @classmethod
    def _of_table(cls, table: Array, rows: Rows) -> Self:
        centre, deviations = cls.centre_of(table, rows)
        if rows.weights is not None:
            deviations *= np.sqrt(rows.weights)[:, None]
        root = _triangular_by_group(deviations, rows.group, rows.n_groups)
        return cls(*centre, root[..., : rows.width], root[..., rows.width :])

    @property
    def width(self) -> int:
        """The number of coefficients."""
        sized = self.design if isinstance(self.design, np.ndarray) else self.design.type
        return int(sized.shape[-1])

    @property
    def root(self) -> Array:
        return np.concatenate([self.design, self.rest], axis=-1)

    def merge(self, other: Self) -> Self:
        centre, weight, gap = self.joint_centre(other)
        root = triangular(self.root, other.root, (expand(np.sqrt(weight), 1) * gap)[..., None, :])
        return type(self)(*centre, root[..., : self.width], root[..., self.width :])

    def rearranged(self, positions: Array, size: int, width: int) -> Self:
        """Move the columns to `positions` among `size`, of which `width` are the design."""

        def placed(array: Array) -> Array:
            result = np.zeros((*array.shape[:-1], size))
            result[..., positions] = array
            return result

        root = triangular(placed(self.root))
        centre = {"origin": placed(self.origin), "offset": placed(self.offset)}
        return replace(self, **centre, design=root[..., :width], rest=root[..., width:])

    def matches(self, other: Self) -> bool:
        def moments(s: Factor) -> VectorMoments:
            return VectorMoments(s.count, s.log_base, s.origin, s.offset, s.root.mT @ s.root)

        return moments(self).matches(moments(other))

    def equations(self) -> Array:
        """A few rows of [X y] that have the same sum of squared residuals as the data, at any β."""
        level = expand(np.sqrt(self.count), 1) * self.mean
        return np.concatenate([level[..., None, :], self.root], axis=-2)[..., : self.width + 1]

    def squares_about(self, beta: Array) -> Array:
        """The sum of squared residuals. Works on arrays and on tensors."""

        def residual(row: Array) -> Array:
            return row[..., self.width] - (row[..., : self.width] * beta).sum(axis=-1)

        within = self.rest[..., 0] - (self.design * beta[..., None, :]).sum(axis=-1)
        between = residual(self.origin) + residual(self.offset)
        return (within**2).sum(axis=-1) + self.count * between**2

    def beyond_rounding(self, squares: Array, beta: Array) -> Array:
        """A sum of squared residuals at β, or 0 where rounding the data would explain it."""
        sizes = np.concatenate([abs(beta), np.ones((*beta.shape[:-1], 1))], axis=-1)
        equations = self.equations()
        level, spread = abs(equations[..., 0, :]), np.linalg.norm(equations[..., 1:, :], axis=-2)
        rounding = _EPSILON * (sizes * (2 * level + 64 * spread)).sum(axis=-1)
        return np.where(squares <= rounding**2, 0.0, squares)
