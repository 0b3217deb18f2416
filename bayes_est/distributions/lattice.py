"""The trapezoid rule for a smooth density of a few numbers, which converges exponentially on one.

Nodes lie evenly in a coordinate that stretches in the tails. They spread out from the peak for as
long as they hold mass, so they follow the density's shape.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special
from scipy.interpolate import make_interp_spline

from bayes_est.base.arrays import Array
from bayes_est.distributions.panels import Axis
from bayes_est.errors import NoReference

_STRETCH = 4.0  # standard deviations, beyond which the spacing grows
_NEGLIGIBLE = 21.0  # a fall in log mass
_REACH = 256  # nodes on each side


def nodes_needed(size: int, step: float) -> float:
    """By a normal density."""
    radius = 1 + _STRETCH * np.arcsinh(np.sqrt(2 * _NEGLIGIBLE) / _STRETCH) / step
    return float(2 * np.pi ** (size / 2) / special.gamma(size / 2 + 1) * radius**size)


def stretched(t: Array, stretch: float = _STRETCH) -> tuple[Array, Array]:
    """With the log of its slope."""
    return stretch * np.sinh(t / stretch), np.log(np.cosh(t / stretch))


def _not_among(ordered: Array, keys: Array) -> Array:
    """As `setdiff1d`, which would sort or hash all the nodes again for each new layer."""
    keys = np.sort(keys, axis=None)
    keys = keys[np.diff(keys, prepend=-1) > 0]
    return keys[ordered.take(np.searchsorted(ordered, keys), mode="clip") != keys]


@dataclass(frozen=True, eq=False)
class Lattice:
    t: Array
    """(nodes, size), before stretching."""
    steps: Array
    logs: Array
    """Of each node's mass."""

    @classmethod
    def over(
        cls, log_density: Callable[[Array], Array], size: int, step: float, offset: float, most: int
    ) -> "Lattice":
        """Of a density that is roughly standard normal. The first axis has twice the nodes, since
        its marginal is read between them."""
        steps, places = np.r_[step / 2, np.full(size - 1, step)], (2 * _REACH) ** np.arange(size)
        near = np.indices(np.r_[25, np.full(size - 1, 13)]).reshape(size, -1).T
        near -= near[len(near) // 2]
        fresh = (near[np.linalg.norm(near * steps, axis=1) <= 6 * step] + _REACH) @ places
        keys, ts, logs, top = np.empty(0, dtype=np.int64), [], [], -np.inf
        while len(fresh):
            index = fresh[:, None] // places % (2 * _REACH) - _REACH
            if abs(index).max() >= _REACH - 1:
                raise NoReference("The posterior's tails do not fall fast enough to integrate.")
            if len(keys := np.sort(np.append(keys, fresh), kind="stable")) > most:
                raise NoReference("Quadrature would need too many evaluations of this model.")
            ts.append((index + offset) * steps)
            z, slopes = stretched(ts[-1])
            logs.append(log_density(z) + slopes.sum(axis=1) + np.log(steps).sum())
            top = max(top, logs[-1].max())
            heavy = fresh[logs[-1] > top - _NEGLIGIBLE]
            fresh = _not_among(keys, np.r_[places, -places][:, None] + heavy)
        if not np.isfinite(top):
            raise NoReference("The posterior density is not finite where quadrature needs it.")
        return cls(np.concatenate(ts), steps, np.concatenate(logs))

    @cached_property
    def log_total(self) -> float:
        return float(special.logsumexp(self.logs))

    def weighted_points(self) -> tuple[Array, Array]:
        return stretched(self.t)[0], np.exp(self.logs - self.log_total)

    def jittered(self, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """Points from each node's cell as often as its mass says, and their log density."""
        chosen = rng.choice(len(self.logs), count, p=special.softmax(self.logs))
        t = self.t[chosen] + (rng.random((count, len(self.steps))) - 0.5) * self.steps
        z, slopes = stretched(t)
        return z, self.logs[chosen] - slopes.sum(axis=1)

    @cached_property
    def _slices(self) -> tuple[Array, Array]:
        """Positions along the first axis, and the log of the marginal density at them."""
        t, which = np.unique(self.t[:, 0], return_inverse=True)
        masses = np.bincount(which, np.exp(self.logs - self.log_total))
        heavy = np.flatnonzero(masses > masses.max() * np.exp(-_NEGLIGIBLE - 2))
        if len(heavy) < 12:
            raise NoReference("Quadrature could not measure the width of the posterior's peak.")
        kept = slice(heavy[0], heavy[-1] + 1)
        return t[kept], np.log(np.maximum(masses[kept], 1e-16) / self.steps[0])

    def along_first(self) -> tuple[Axis, Array]:
        t, logs = self._slices
        axis = Axis(stretched(t)[0])
        at = _STRETCH * np.arcsinh(axis.nodes / _STRETCH)
        density = np.exp(make_interp_spline(t, logs, k=5)(at) - stretched(at)[1])
        return axis, density / (density @ axis.weights)

    @cached_property
    def error(self) -> float:
        """From the rule and the marginal on every other node. Halving the spacing squares the
        error of the first, and divides that of the second by 64; less than that is assumed."""
        t, logs = self._slices
        coarse = make_interp_spline(t[::2], logs[::2], k=5)(t[1:-1:2])
        between = abs(np.exp(np.minimum(coarse, 9)) - np.exp(logs[1:-1:2])).sum() * self.steps[0]
        signs = 1 - 2 * (np.rint((self.t - self.t[0]) / self.steps) % 2)
        alternating = abs(np.exp(self.logs - self.log_total) @ signs)
        return float(between / 32 + (alternating**2).sum())
