"""An arrow's entries as fixed combinations of a few numbers."""

from typing import Any

import numpy as np
from scipy import sparse

from bayes_est.base.arrays import Array
from bayes_est.integrate.arrow import Arrow, Factor
from bayes_est.integrate.border import DenseBorder

_DENSE_UP_TO = 5_000_000
_FEW_GROUPS = 16


class Precision:
    """Each row of `combinations` is a flat matrix. The last is always added once."""

    def __init__(self, arrow: Arrow, combinations: Any) -> None:
        self.arrow, self._combinations = arrow, suited(combinations)
        # What lies off the diagonal outside the blocks stands for two entries.
        times, corner = np.full(arrow.size, -1.0), arrow.border.corner
        times[: arrow.beside] = times[arrow.corner + corner.diagonal] = -0.5
        self._to_slopes = suited(sparse.csr_array(combinations[:-1].multiply(times)))
        self.cells = arrow.size + 3 * combinations.shape[0]
        work = corner.work + arrow.side * arrow.border.work
        self.seconds = 1e-6 + 1e-8 * (self.cells - 0.9 * corner.size) + 1e-10 * work

    def factor(self, numbers: Array) -> Factor:
        flat = np.column_stack([numbers, np.ones(len(numbers))]) @ self._combinations
        return Factor(self.arrow, np.ascontiguousarray(flat))

    def slopes(self, factor: Factor) -> Array:
        """Of the log integral, in the numbers."""
        return (self._to_slopes @ factor.moments(centred=False).T).T

    def condensed(self) -> "Precision":
        """With the same integral. Groups whose blocks are equal, as those of one size are, matter
        only through the cross-products of their borders, which a few stand-ins can have."""
        arrow, rows = self.arrow, self._combinations
        dense = isinstance(arrow.border, DenseBorder) and isinstance(rows, np.ndarray)
        if not dense or arrow.groups < _FEW_GROUPS:
            return self
        *parts, corner = arrow.parts(rows)
        blocks, beside = (part.reshape(-1, arrow.groups).T for part in parts)
        used = beside.any(axis=0)
        _, first, kind, sizes = np.unique(blocks[:, blocks.any(axis=0)], True, True, True, axis=0)
        kept = np.minimum(sizes, max(int(used.sum()), 1))
        if kept.sum() > arrow.groups / 2:
            return self
        borders = np.split(beside[:, used][np.argsort(kind, kind="stable")], np.cumsum(sizes)[:-1])
        stand_ins = np.zeros((kept.sum(), len(used)))
        if used.any():
            stand_ins[:, used] = np.vstack([np.linalg.qr(each, mode="r") for each in borders])
        parts = [blocks[first].repeat(kept, axis=0).T, stand_ins.T, corner]
        combinations = np.hstack([part.reshape(len(rows), -1) for part in parts])
        return Precision(
            arrow.with_groups((sizes / kept).repeat(kept)), sparse.csr_array(combinations)
        )


def suited(matrix: Any) -> Any:
    small = np.prod(matrix.shape) <= min(_DENSE_UP_TO, 20 * matrix.nnz + 5000)
    return matrix.toarray() if small else matrix
