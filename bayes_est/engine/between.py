"""Transforms whose range differs by element."""

from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.logprob import transforms

from bayes_est.base.arrays import Array, Tensor


class Between(transforms.Transform):
    """Keeps each element between its own two ends, either of which may be infinite."""

    name, ndim_supp = "between", 0

    def __init__(self, lower: Array, upper: Array) -> None:
        below, above = np.isfinite(lower), np.isfinite(upper)
        self.bounded = below | above
        self._both, self._one = below & above, below ^ above
        self._end = np.where(below, lower, np.where(above, upper, 0.0))
        self._reach = np.where(self._both, upper - self._end, np.where(below | ~above, 1.0, -1.0))

    @classmethod
    def transform(cls, lower: Array, upper: Array) -> Any:
        """One of PyMC's own where it has one, since it knows how to keep their digits."""
        plain = {(0, np.inf): transforms.LogTransform(), (0, 1): transforms.LogOddsTransform()}
        for ends, transform in (plain | {(-np.inf, np.inf): None}).items():
            if np.all(lower == ends[0]) and np.all(upper == ends[1]):
                return transform
        return cls(lower, upper)

    def _choose(self, value: Tensor, both: Any, one: Any, free: Tensor) -> Tensor:
        # Each branch sees a harmless number in place of the other branches' elements.
        for mask, branch in ((self._both, both), (self._one, one)):
            if mask.any():
                free = pt.switch(mask, branch(pt.switch(mask, value, 0.5)), free)
        return free

    def forward(self, value: Tensor, *_: Tensor) -> Tensor:
        share = (value - self._end) / self._reach
        return self._choose(share, lambda p: pt.log(p) - pt.log1p(-p), pt.log, share)

    def backward(self, value: Tensor, *_: Tensor) -> Tensor:
        return self._end + self._reach * self._choose(value, pt.sigmoid, pt.exp, value)

    def log_jac_det(self, value: Tensor, *_: Tensor) -> Tensor:
        slope = self._choose(
            value, lambda x: -pt.softplus(x) - pt.softplus(-x), lambda x: x, pt.zeros_like(value)
        )
        return slope + np.log(abs(self._reach))


class Circle(Between):
    """An angle within half a turn of `centre`, so that its peak is not cut in two. Its prior is
    stated on the turn that begins at `start`. Without a centre, the angle runs on for ever."""

    def __init__(self, start: Array, centre: Array | None = None) -> None:
        reach = np.full(np.shape(start), np.inf if centre is None else np.pi)
        self.start, self.centre = start, 0.0 if centre is None else centre
        super().__init__(self.centre - reach, self.centre + reach)

    def wrapped(self, angle: Any) -> Any:
        """On the prior's turn. Takes arrays and tensors."""
        return angle - 2 * np.pi * ((angle - self.start) // (2 * np.pi))

    def centred(self, angle: Array) -> Array:
        return self.centre + (angle - self.centre + np.pi) % (2 * np.pi) - np.pi
