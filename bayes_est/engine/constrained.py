"""Coordinates for shares and covariances in which each can reach an end of its range by itself."""

from itertools import pairwise
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.distributions.transforms import CholeskyCovPacked
from pymc.logprob import transforms

from bayes_est.base.arrays import Tensor


class Softmax(transforms.Transform):
    """A simplex with one coordinate per share, so that a share can reach zero by itself."""

    name, ndim_supp = "softmax", 1

    def forward(self, value: Tensor, *_: Tensor) -> Tensor:
        return pt.log(value)

    def backward(self, value: Tensor, *_: Tensor) -> Tensor:
        return pt.special.softmax(value, axis=-1)

    def log_jac_det(self, value: Tensor, *_: Tensor) -> Tensor:
        return pt.special.log_softmax(value, axis=-1).sum(axis=-1)

    def anchor(self, value: Tensor) -> Tensor:
        """An independent density for the one direction that leaves the shares unchanged."""
        return -(pt.special.logsumexp(value, axis=-1) ** 2).sum() / 2


class SpreadsAndCorrelations(transforms.Transform):
    """A packed Cholesky factor by its log sds and partial correlations. Data that fix an sd would
    confine the factor's own entries to a thin ring."""

    name, ndim_supp = "spreads", 1

    def __init__(self, size: int) -> None:
        ends = np.cumsum(np.arange(int((2 * size) ** 0.5) + 1)).tolist()
        self._rows = [slice(*pair) for pair in pairwise(ends)]

    def forward(self, value: Tensor, *_: Tensor) -> Tensor:
        found = []
        for row in self._rows:
            norm = value[row.stop - 1]
            own = []
            for j in reversed(range(row.start, row.stop - 1)):
                own.append(pt.arcsinh(value[j] / norm))
                norm = pt.sqrt(norm**2 + value[j] ** 2)
            found += [*own[::-1], pt.log(norm)]
        return pt.stack(found)

    def backward(self, value: Tensor, *_: Tensor) -> Tensor:
        found = []
        for row in self._rows:
            log_norm = value[row.stop - 1]
            for j in range(row.start, row.stop - 1):
                found.append(pt.exp(log_norm) * pt.tanh(value[j]))
                log_norm = log_norm + _log_sech(value[j])
            found.append(pt.exp(log_norm))
        return pt.stack(found)

    def log_jac_det(self, value: Tensor, *_: Tensor) -> Tensor:
        total = pt.constant(0.0)
        for row in self._rows:
            total = total + (row.stop - row.start) * value[row.stop - 1]
            for j in range(row.start, row.stop - 1):
                total = total + (row.stop - 1 - j) * _log_sech(value[j])
        return total


def _log_sech(x: Tensor) -> Tensor:
    return np.log(2) + x - pt.softplus(2 * x)


def preferred(transform: Any, shape: tuple[int, ...]) -> Any:
    """In the place of one of PyMC's."""
    if type(transform) is CholeskyCovPacked and len(shape) == 1 and shape[0] <= 55:
        return SpreadsAndCorrelations(shape[0])
    return Softmax() if type(transform) is transforms.SimplexTransform else transform
