"""Coordinates in which a posterior is nearly standard normal: turned, scaled and unskewed.

A little skew in each of many unknowns adds up to a proposal that never fits.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from bayes_est.base.arrays import Array

_BEND = 2.0  # standard deviations, over which the slope of the warp changes
_SCAN = np.linspace(-2.4, 2.4, 25)


@dataclass(frozen=True, eq=False)
class Warp:
    """x = origin + frame w, where each w bends v = centre + scale z to one side."""

    origin: Array
    frame: Array
    lean: Array
    centre: Array
    scale: Array

    @classmethod
    def linear(cls, origin: Array, frame: Array) -> "Warp":
        """With the axes that lie nearest to the unknowns' own."""
        units = np.linalg.norm(frame, axis=1, keepdims=True)
        left, values, _ = np.linalg.svd(frame / units)
        zeros = np.zeros(len(origin))
        return cls(origin, units * ((left * values) @ left.T), zeros, zeros, zeros + 1)

    def fitted(self, heights: Callable[[Array], Array]) -> "Warp":
        """To the log density along each axis."""
        w, size = 2 * np.sinh(_SCAN)[:, None], len(self.origin)
        logs = heights((self.origin + w[..., None] * self.frame.T).reshape(-1, size))
        masses = special.softmax(logs.reshape(-1, size) + np.log(np.cosh(_SCAN))[:, None], axis=0)
        deviations = w - (masses * w).sum(axis=0)
        second, third = ((masses * deviations**power).sum(axis=0) for power in (2, 3))
        lean = np.nan_to_num(0.85 * np.tanh(1.1 * third / second**1.5))
        lifted = w + lean * _BEND
        v = (lifted - lean * np.sqrt(lifted**2 + (1 - lean**2) * _BEND**2)) / (1 - lean**2)
        centre = (masses * v).sum(axis=0)
        scale = np.sqrt((masses * (v - centre) ** 2).sum(axis=0))
        scale = np.clip(np.nan_to_num(scale, nan=1), 0.5, 3)
        return replace(self, lean=lean, centre=np.nan_to_num(centre), scale=scale)

    def at(self, z: Array) -> tuple[Array, Array, Array]:
        """x, the slope of each w, and the slope of the logarithm of that."""
        v = self.centre + self.scale * z
        radius = np.sqrt(v * v + _BEND**2)
        slope = 1 + self.lean * v / radius
        x = self.origin + (v + self.lean * (radius - _BEND)) @ self.frame.T
        return (
            x,
            self.scale * slope,
            self.scale * self.lean * _BEND**2 / (radius**2 * radius * slope),
        )
