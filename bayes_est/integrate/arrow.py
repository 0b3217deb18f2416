"""Normal integrals whose precision is an arrow: a block for each group, and a border.

The matrix M is of [v; 1], where v are the unknowns, so exp(−½ [v; 1]ᵀ M [v; 1]) is their density
up to a constant. It is held flat: the blocks, then what lies beside each of their rows, then the
dense corner, of which only the lower triangle counts. The cost is linear in the groups.
"""

from collections.abc import Callable
from copy import copy
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.linalg import blas, lapack
from scipy.sparse.csgraph import connected_components

from bayes_est.base.arrays import Array, cholesky, diagonal, invert_factor
from bayes_est.integrate.border import DenseBorder, SparseBorder
from bayes_est.integrate.panels import Panels

_WIDEST_BLOCK, _LARGE, _WORTH_PANELS = 6, 12, 200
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
        rows, columns = coupled[inside][:, np.flatnonzero(outside)].nonzero()
        self.border: DenseBorder | SparseBorder = DenseBorder(self.width, self.groups)
        self.panels: Panels | None = None
        if len(rows) < _THIN * self.width * self.groups:
            self.border = SparseBorder(self.width, self.groups, columns, group[rows])
        if isinstance(self.border, SparseBorder) and self.width > _WORTH_PANELS:
            meets = np.zeros((1, self.width, self.width))
            self.border.subtract_squares(meets, np.ones((1, self.border.size)))
            meets[0][coupled[outside][:, np.flatnonzero(outside)].nonzero()] = 1
            meets[0, -1] = meets[0].flat[:: self.width + 1] = 1
            self.panels = Panels((lower := meets[0] != 0) | lower.T)
            self.column[outside] = positions = self.panels.positions
            self.border = SparseBorder(self.width, self.groups, positions[columns], group[rows])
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
        return self.corner + self.width**2

    def place(self, i: Array, j: Array) -> Array:
        """In the flat form; −1 for what it lacks. Only a block holds both of a symmetric pair."""
        swap = (self.group[i] < 0) & (self.group[j] >= 0)
        i, j = np.where(swap, j, i), np.where(swap, i, j)
        row, column, group = self.column[i], self.column[j], self.group[i]
        cell = self.border.place(column, group)
        return np.select(
            [group < 0, self.group[j] == group, (self.group[j] < 0) & (cell >= 0)],
            [
                self.corner + np.maximum(row, column) * self.width + np.minimum(row, column),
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
            flat[:, self.corner :].reshape(count, self.width, self.width),
        )


class Corner:
    """Lower factors of dense matrices along a first axis, with 1 for the constant's pivot."""

    def __init__(self, root: Array, least: Array, sound: Array) -> None:
        self._root, self.least = root, least
        self.log_root = np.where(sound, np.log(diagonal(root)[:, :-1]).sum(axis=-1), np.nan)
        root[:, -1, -1] = 1.0
        if not sound.all():
            root[~sound] = np.eye(root.shape[-1])

    @cached_property
    def inverse(self) -> Array:
        """Its last row is the mean of what groups share; the others, a root of the covariance."""
        if self._root.shape[-1] < _LARGE:
            return invert_factor(self._root)
        return np.stack([lapack.dtrtri(root.T)[0].T for root in self._root])

    def solved(self, rng: np.random.Generator | None = None) -> tuple[Array, Array]:
        """[v; 1] at the mean, or else drawn; and the sum of the squares that were drawn."""
        shape = len(self._root), self._root.shape[-1] - 1
        noise = rng.standard_normal(shape) if rng else np.zeros(shape)
        right = np.column_stack([noise, np.ones(len(noise))])
        if self._root.shape[-1] < _LARGE:
            v = (right[:, None] @ self.inverse)[:, 0]
        else:
            v = np.stack([blas.dtrsv(root.T, b) for root, b in zip(self._root, right, strict=True)])
        return v, (noise**2).sum(axis=1)


class Factor(Corner):
    """Cholesky's factor of many such matrices, along a first axis. It overwrites them."""

    def __init__(self, arrow: Arrow, flat: Array) -> None:
        self._arrow, self._flat, border = arrow, flat, arrow.border
        self._blocks, self._beside, corner = blocks, beside, _ = arrow.parts(flat)
        before, log_root = diagonal(corner).copy(), np.zeros(len(flat))
        floors = [_SINGULAR * blocks[:, a, a] for a in range(arrow.side)]
        for a, floor in enumerate(floors):
            pivot = np.sqrt(np.where(blocks[:, a, a] > floor, blocks[:, a, a], np.nan))
            log_root += np.log(pivot) @ arrow.counts
            blocks[:, a, a:] /= pivot[:, None]
            beside[:, a] /= border.spread(pivot)
            for b in range(a + 1, arrow.side):
                blocks[:, b, b:] -= blocks[:, a, b, None] * blocks[:, a, b:]
                beside[:, b] -= border.spread(blocks[:, a, b]) * beside[:, a]
            border.subtract_squares(corner, beside[:, a])
        # The constant's pivot is the least of the quadratic, which rounding may take below zero.
        least = corner[:, -1, -1].copy()
        corner[:, -1, -1] += before[:, -1] + 1
        root = _factored(corner, arrow.panels)
        sound = (diagonal(root) ** 2 > _SINGULAR * before)[:, :-1].all(axis=-1)
        least -= (root[:, -1, :-1] ** 2).sum(axis=-1)
        super().__init__(root, np.maximum(least, 0) + 1e-15 * before[:, -1], sound)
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
        """In the flat form, the covariance of [v; 1]; or else the mean of [v; 1][v; 1]ᵀ, at least
        where M is not zero. It takes the factor's place."""
        arrow, flat, border = self._arrow, self._flat, self._arrow.border
        blocks, beside, corner = arrow.parts(flat)
        if arrow.panels and not centred:
            for each in corner:
                arrow.panels.invert(each)
        else:
            corner[:] = self.inverse
            corner[:, -1] *= not centred
            if arrow.width < 10 * _LARGE:
                corner[:] = corner.mT @ corner
            else:
                for each in corner:
                    lapack.dlauum(each.T, overwrite_c=True)
        eye = np.broadcast_to(np.eye(arrow.side)[..., None], blocks.shape)
        own = self._back(eye, lambda each: each[:, None])
        slopes = self._back(self._beside, border.spread)
        for a in range(arrow.side):
            beside[:, a] = -border.times(corner, slopes[:, a])
            for b in range(arrow.side):
                blocks[:, a, b] = np.einsum("ncg,ncg->ng", own[:, a], own[:, b]) * arrow.counts
                blocks[:, a, b] -= border.by_group(beside[:, a] * slopes[:, b])
        return flat


def _factored(lower: Array, panels: Panels | None) -> Array:
    """Cholesky's factors, or NaN. LAPACK works in place on large ones, as their transposes."""
    if lower.shape[-1] < _LARGE:
        return cholesky(np.tril(lower) + np.tril(lower, -1).mT)
    for each in lower:
        if panels:
            panels.factor(each)
        elif lapack.dpotrf(each.T, overwrite_a=True)[1]:
            each[:] = np.nan
    return lower
