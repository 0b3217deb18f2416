"""Normal integrals whose precision is an arrow: a block for each group, and a dense border.

The matrix M is of [v; 1], where v are the unknowns, so exp(−½ [v; 1]ᵀ M [v; 1]) is their density
up to a constant. It is held flat: for each row of a block, its columns within the block and then
along the border, by group; then the corner. The cost is linear in the groups.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.linalg import lapack
from scipy.sparse.csgraph import connected_components

from bayes_est.base.arrays import Array, cholesky, diagonal, outer

_WIDEST_BLOCK = 6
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
        self.column[inside[order]] = np.arange(len(order)) - np.repeat(
            np.cumsum(sizes) - sizes, sizes
        )
        self.border = int((outside := self.group < 0).sum())
        self.column[outside] = self.side + np.arange(self.border)
        self.shape = (self.side, self.side + self.border, self.groups)
        self.corner = int(np.prod(self.shape))
        self.size = self.corner + self.border**2

    def place(self, i: Array, j: Array) -> Array:
        """In the flat form; −1 between two groups. What lies beside a block is held once."""
        swap = (self.group[i] < 0) & (self.group[j] >= 0)
        i, j = np.where(swap, j, i), np.where(swap, i, j)
        row, column, group = self.column[i], self.column[j], self.group[i]
        in_corner = self.corner + (row - self.side) * self.border + column - self.side
        in_rows = (row * self.shape[1] + column) * self.groups + group
        apart = (self.group[j] >= 0) & (self.group[j] != group)
        return np.where(group < 0, in_corner, np.where(apart, -1, in_rows))

    @cached_property
    def padding(self) -> Array:
        """Places on the diagonal that no unknown takes, in blocks smaller than the widest."""
        row, group = np.nonzero(np.arange(self.side)[:, None] >= np.bincount(self.group + 1)[1:])
        return (row * self.shape[1] + row) * self.groups + group


@dataclass(eq=False)
class Factor:
    """Cholesky's factor of many such matrices, along a first axis. It overwrites `flat`."""

    arrow: Arrow
    flat: Array

    def __post_init__(self) -> None:
        arrow, count, side = self.arrow, len(self.flat), self.arrow.side
        self.rows = rows = self.flat[:, : arrow.corner].reshape(count, *arrow.shape)
        corner = self.flat[:, arrow.corner :].reshape(count, arrow.border, arrow.border)
        before, self.log_root = diagonal(corner).copy(), np.zeros(count)
        floors = [_SINGULAR * rows[:, a, a] for a in range(side)]
        for a in range(side):
            pivot = np.where(rows[:, a, a] > floors[a], rows[:, a, a], np.nan)
            self.log_root += np.log(pivot).sum(axis=-1) / 2
            rows[:, a, a:] /= np.sqrt(pivot)[:, None]
            for b in range(a + 1, side):
                rows[:, b, b:] -= rows[:, a, b, None] * rows[:, a, b:]
            corner -= rows[:, a, side:] @ rows[:, a, side:].mT
        root = cholesky(corner[:, :-1, :-1]) if arrow.border > 1 else corner[:, :-1, :-1]
        sound = (diagonal(root) ** 2 > _SINGULAR * before[:, :-1]).all(axis=-1)
        self.log_root += np.where(sound, np.log(diagonal(root)).sum(axis=-1), np.nan)
        self._inverse = _inverted(np.where(sound[:, None, None], root, np.eye(arrow.border - 1)))
        self._score = (self._inverse @ corner[:, :-1, -1:])[..., 0]
        # The least of the quadratic. Rounding must never make it look smaller than it is.
        least = corner[:, -1, -1] - (self._score**2).sum(axis=-1)
        self.least = np.maximum(least, 0) + 1e-15 * before[:, -1]

    def _back(self, right: Array) -> Array:
        """Solves the blocks' upper factors, for right sides (count, side, columns, groups)."""
        right = right.copy()
        for a in reversed(range(self.arrow.side)):
            for b in range(a + 1, self.arrow.side):
                right[:, a] -= self.rows[:, a, b, None] * right[:, b]
            right[:, a] /= self.rows[:, a, a, None]
        return right

    def _border(self, noise: Array | float) -> Array:
        values = ((noise - self._score)[:, None] @ self._inverse)[:, 0]
        return np.column_stack([values, np.ones(len(values))])

    def solved(self, rng: np.random.Generator | None = None) -> tuple[Array, Array]:
        """[v; 1] at the mean, or else drawn; and the sum of the squares that were drawn."""
        arrow, count = self.arrow, len(self.flat)
        shapes = (count, arrow.border - 1), (count, arrow.side, 1, arrow.groups)
        outside, inside = (rng.standard_normal(s) if rng else np.zeros(s) for s in shapes)
        border = self._border(outside)
        blocks = self._back(inside - border[:, None, None] @ self.rows[:, :, arrow.side :])
        v, held = np.empty((count, len(arrow.group))), arrow.group >= 0
        v[:, ~held], v[:, held] = border, blocks[:, arrow.column[held], 0, arrow.group[held]]
        used = inside[:, arrow.column[held], 0, arrow.group[held]]
        return v, (outside**2).sum(axis=1) + (used**2).sum(axis=1)

    def moments(self, centred: bool) -> Array:
        """In the flat form, the mean of [v; 1][v; 1]ᵀ, or else its covariance."""
        count, side = len(self.flat), self.arrow.side
        corner = outer(self._border(0.0)) * (not centred)
        corner[:, :-1, :-1] += self._inverse.mT @ self._inverse
        right = self.rows.copy()
        right[:, :, :side] = np.eye(side)[..., None]
        solved = self._back(right)
        own, slopes = solved[:, :, :side], solved[:, :, side:]
        right[:, :, side:] = -(corner[:, None] @ slopes)
        for a, b in np.ndindex(side, side):
            right[:, a, b] = np.einsum("ncg,ncg->ng", own[:, a], own[:, b])
            right[:, a, b] -= np.einsum("ncg,ncg->ng", right[:, a, side:], slopes[:, b])
        return np.hstack([right.reshape(count, -1), corner.reshape(count, -1)])


def _inverted(roots: Array) -> Array:
    if roots.shape[-1] < 12:
        scale = diagonal(roots)
        return np.linalg.inv(roots / scale[..., None]) / scale[:, None]
    return np.stack([lapack.dtrtri(root, lower=1)[0] for root in roots])
