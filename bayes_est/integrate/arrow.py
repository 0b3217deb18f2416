"""Normal integrals whose precision is an arrow: a block for each group, and a border.

The matrix M is of [v; 1], where v are the unknowns, so exp(−½ [v; 1]ᵀ M [v; 1]) is their density
up to a constant. It is held flat: the blocks, then what lies beside each of their rows, then the
corner, of which only the lower triangle counts. The cost is linear in the groups.
"""

from collections.abc import Callable
from copy import copy
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from bayes_est.base.arrays import Array
from bayes_est.integrate.border import DenseBorder, SparseBorder
from bayes_est.integrate.corner import Root

_WIDEST_BLOCK = 6
_THIN = 0.05  # of a border's cells, below which it is held sparse
_SINGULAR = 1e-12  # a pivot, against the diagonal that it was


class Arrow:
    """Where each unknown stands. The constant counts as the last of them, and ends the border."""

    def __init__(self, coupled: sparse.sparray, variables: list[Array]) -> None:
        """The largest `variables` go into the blocks, as far as these stay small."""
        inside, group = np.empty(0, dtype=np.intp), np.empty(0, dtype=np.intp)
        coupled = sparse.csr_array(coupled)
        for members in sorted(variables, key=len, reverse=True):
            both = np.concatenate([inside, members])
            _, labels = connected_components(coupled[both][:, both], directed=False)
            if labels.max() > 2 and np.bincount(labels).max() <= _WIDEST_BLOCK:
                inside, group = both, labels
        sizes, order = np.bincount(group), np.argsort(group, kind="stable")
        self.groups, self.side = len(sizes), int(sizes.max(initial=0))
        self.group, self.column = np.full((2, coupled.shape[0]), -1)
        self.group[inside] = group
        before = np.repeat(np.cumsum(sizes) - sizes, sizes)
        self.column[inside[order]] = np.arange(len(order)) - before
        self.width = int((outside := self.group < 0).sum())
        self.column[outside] = np.arange(self.width)
        shared = coupled[:, np.flatnonzero(outside)]
        rows, columns = shared[inside].nonzero()
        self.border: DenseBorder | SparseBorder
        if len(rows) < _THIN * self.width * self.groups:
            met = sparse.coo_array(
                (np.ones(len(rows)), (group[rows], columns)), (self.groups, self.width)
            )
            self.border = SparseBorder(met, shared[outside])
            self.column[outside] = self.border.corner.positions
        else:
            self.border = DenseBorder(self.width, self.groups)
        self.counts = np.ones(self.groups)
        """How many times each block's determinant counts."""

    def with_groups(self, counts: Array) -> "Arrow":
        """Of stand-ins for the groups, in which no unknown has a place."""
        other = copy(self)
        other.groups, other.counts = len(counts), counts
        other.border = DenseBorder(self.width, len(counts))
        return other

    @property
    def beside(self) -> int:
        return self.side**2 * self.groups

    @property
    def corner(self) -> int:
        return self.beside + self.side * self.border.size

    @property
    def size(self) -> int:
        return self.corner + self.border.corner.size

    def place(self, i: Array, j: Array) -> Array:
        """In the flat form; −1 for what it lacks. Only a block holds both of a symmetric pair."""
        swap = (self.group[i] < 0) & (self.group[j] >= 0)
        i, j = np.where(swap, j, i), np.where(swap, i, j)
        row, column, group = self.column[i], self.column[j], self.group[i]
        cell = self.border.place(column, group)
        ends = (np.where(group < 0, end(row, column), 0) for end in (np.maximum, np.minimum))
        shared = self.border.corner.place(*ends)
        return np.select(
            [group < 0, self.group[j] == group, (self.group[j] < 0) & (cell >= 0)],
            [
                np.where(shared < 0, -1, self.corner + shared),
                (row * self.side + column) * self.groups + group,
                self.beside + row * self.border.size + cell,
            ],
            -1,
        )

    @cached_property
    def padding(self) -> Array:
        """Places on the diagonal that no unknown takes, in blocks smaller than the widest."""
        row, group = np.nonzero(np.arange(self.side)[:, None] >= np.bincount(self.group + 1)[1:])
        return (row * self.side + row) * self.groups + group

    def parts(self, flat: Array) -> tuple[Array, Array, Array]:
        """Views of the blocks, what lies beside them and the corner, along a first axis."""
        count, side = len(flat), self.side
        return (
            flat[:, : self.beside].reshape(count, side, side, self.groups),
            flat[:, self.beside : self.corner].reshape(count, side, *self.border.shape),
            flat[:, self.corner :],
        )


class Factor(Root):
    """Cholesky's factor of many such matrices, along a first axis. It overwrites them."""

    def __init__(self, arrow: Arrow, flat: Array) -> None:
        self._arrow, self._flat, border = arrow, flat, arrow.border
        self._blocks, self._beside, _ = blocks, beside, cells = arrow.parts(flat)
        corner, log_root = border.corner, np.zeros(len(flat))
        before = cells[:, corner.diagonal]
        floors = [_SINGULAR * blocks[:, a, a] for a in range(arrow.side)]
        for a, floor in enumerate(floors):
            pivot = np.sqrt(np.where(blocks[:, a, a] > floor, blocks[:, a, a], np.nan))
            log_root += np.log(pivot) @ arrow.counts
            blocks[:, a, a:] /= pivot[:, None]
            beside[:, a] /= border.spread(pivot)
            for b in range(a + 1, arrow.side):
                blocks[:, b, b:] -= blocks[:, a, b, None] * blocks[:, a, b:]
                beside[:, b] -= border.spread(blocks[:, a, b]) * beside[:, a]
            border.subtract_squares(cells, beside[:, a])
        # The constant's pivot is the least of the quadratic, which rounding may take below zero.
        least = cells[:, -1].copy()
        cells[:, -1] += before[:, -1] + 1
        corner.factor(cells)
        sound = (cells[:, corner.diagonal] ** 2 > _SINGULAR * before)[:, :-1].all(axis=-1)
        least -= (cells[:, corner.last_row[:-1]] ** 2).sum(axis=-1)
        super().__init__(corner, cells, np.maximum(least, 0) + 1e-15 * before[:, -1], sound)
        self.log_root += log_root

    def _back(self, right: Array, spread: Callable[[Array], Array]) -> Array:
        """Solves the blocks' upper factors. `spread` fits a number for each group to a row."""
        right = right.copy()
        for a in reversed(range(self._arrow.side)):
            for b in range(a + 1, self._arrow.side):
                right[:, a] -= spread(self._blocks[:, a, b]) * right[:, b]
            right[:, a] /= spread(self._blocks[:, a, a])
        return right

    def solved(self, rng: np.random.Generator | None = None) -> tuple[Array, Array]:
        arrow, count, held = self._arrow, len(self._flat), self._arrow.group >= 0
        (outside, squares), shape = super().solved(rng), (count, arrow.side, arrow.groups)
        inside = rng.standard_normal(shape) if rng else np.zeros(shape)
        where = slice(None), arrow.column[held], arrow.group[held]
        squares += (inside[where] ** 2).sum(axis=1)
        for a in range(arrow.side):
            inside[:, a] -= arrow.border.applied(self._beside[:, a], outside)
        v = np.empty((count, len(held)))
        v[:, ~held] = outside[:, arrow.column[~held]]
        v[:, held] = self._back(inside, np.asarray)[where]
        return v, squares

    def moments(self, centred: bool) -> Array:
        """In the flat form and in the factor's place: the mean of [v; 1][v; 1]ᵀ, or else its
        covariance."""
        arrow, flat, border = self._arrow, self._flat, self._arrow.border
        blocks, beside, corner = arrow.parts(flat)
        border.corner.invert(corner, with_last=not centred)
        eye = np.broadcast_to(np.eye(arrow.side)[..., None], blocks.shape)
        own = self._back(eye, lambda each: each[:, None])
        slopes = self._back(self._beside, border.spread)
        for a in range(arrow.side):
            beside[:, a] = -border.times(corner, slopes[:, a])
            for b in range(arrow.side):
                blocks[:, a, b] = np.einsum("ncg,ncg->ng", own[:, a], own[:, b]) * arrow.counts
                blocks[:, a, b] -= border.by_group(beside[:, a] * slopes[:, b])
        return flat
