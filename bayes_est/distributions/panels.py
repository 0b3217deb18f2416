"""Adaptive Gauss–Legendre integration of a density on a line or a plane."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.polynomial import legendre

from bayes_est.base.arrays import Array
from bayes_est.errors import NoReference

_ORDER = 10
_NODES, _WEIGHTS = legendre.leggauss(_ORDER)
_TO_COEFFICIENTS = np.linalg.inv(legendre.legvander(_NODES, _ORDER - 1))
_ROUNDS = 40


@dataclass(frozen=True, eq=False)
class Axis:
    """Panels between sorted edges, each with its own Gauss–Legendre rule."""

    edges: Array

    @cached_property
    def half_widths(self) -> Array:
        return np.diff(self.edges) / 2

    @cached_property
    def nodes(self) -> Array:
        return (self.edges[:-1, None] + self.half_widths[:, None] * (1 + _NODES)).ravel()

    @cached_property
    def weights(self) -> Array:
        return (self.half_widths[:, None] * _WEIGHTS).ravel()

    @property
    def rule(self) -> tuple[Array, Array]:
        return self.nodes, self.weights

    @cached_property
    def cell_starts(self) -> Array:
        """Each node lies in a cell as wide as its weight."""
        before = np.cumsum(_WEIGHTS) - _WEIGHTS
        return (self.edges[:-1, None] + self.half_widths[:, None] * before).ravel()

    def coefficients(self, values: Array) -> Array:
        """Of the Legendre series through the values in each panel: (order, panels, ...)."""
        panels = values.reshape(-1, _ORDER, *values.shape[1:])
        return np.tensordot(_TO_COEFFICIENTS, panels, axes=(1, 1))

    def locate(self, points: Array) -> tuple[Array, Array]:
        """Each point's panel, and its place in it from −1 to 1."""
        panel = np.clip(np.searchsorted(self.edges, points) - 1, 0, len(self.half_widths) - 1)
        return panel, np.clip((points - self.edges[panel]) / self.half_widths[panel] - 1, -1, 1)

    def split(self, panels: Array) -> Axis:
        return Axis(np.unique(np.r_[self.edges, (self.edges[:-1] + self.half_widths)[panels]]))


@dataclass(frozen=True, eq=False)
class Grid:
    axes: list[Axis]
    density: Array
    """At the nodes, integrating to one."""
    log_total: float
    error: float
    """The share of the mass that the panels' last terms hold: far more than the true error."""

    @cached_property
    def masses(self) -> Array:
        weights = [axis.weights for axis in self.axes]
        return self.density * (np.outer(*weights) if len(weights) == 2 else weights[0])

    def weighted_points(self) -> tuple[Array, Array]:
        where = np.nonzero(self.masses > 1e-13 / self.masses.size)
        points = [axis.nodes[i] for axis, i in zip(self.axes, where, strict=True)]
        return np.stack(points, axis=-1), self.masses[where]

    def jittered(self, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """Points from each node's cell as often as its mass says, and their log density."""
        flat = rng.choice(self.masses.size, count, p=self.masses.ravel() / self.masses.sum())
        where = np.unravel_index(flat, self.masses.shape)
        points = [
            axis.cell_starts[i] + axis.weights[i] * rng.random(count)
            for axis, i in zip(self.axes, where, strict=True)
        ]
        return np.stack(points, axis=-1), np.log(self.density[where])

    def along_first(self) -> tuple[Axis, Array]:
        flat = len(self.axes) == 1
        return self.axes[0], self.density if flat else self.density @ self.axes[1].weights


def integrate(
    log_density: Callable[[Array], Array], edges: Sequence[Array], tolerance: float, budget: int
) -> Grid:
    """Halve the panels in which the density is not yet a polynomial.

    `log_density` takes points with the coordinates along a last axis. `budget` bounds the nodes.
    """
    axes, grid = [Axis(np.unique(each)) for each in edges], None
    logs, known = np.empty((0,) * len(axes)), [np.empty(0)] * len(axes)
    for _ in range(_ROUNDS):
        if np.prod([len(axis.nodes) for axis in axes]) > budget:
            break
        logs = _evaluate(log_density, [axis.nodes for axis in axes], known, logs)
        known, peak = [axis.nodes for axis in axes], logs.max()
        if not np.isfinite(peak):
            raise NoReference("The posterior density is not finite where quadrature needs it.")
        density = np.exp(logs - peak)
        total = Grid(axes, density, 0.0, 0.0).masses.sum()
        errors = [_panel_errors(axes, density / total, i) for i in range(len(axes))]
        grid = Grid(axes, density / total, float(peak + np.log(total)), sum(map(np.sum, errors)))
        if grid.error <= tolerance:
            break
        # The worst first: their refinement can change what the others are measured against.
        cut = max(tolerance / sum(map(len, errors)), max(map(np.max, errors)) / 1e3)
        axes = [axis.split(error > cut) for axis, error in zip(axes, errors, strict=True)]
    if grid is None:
        raise NoReference("Quadrature would need too many evaluations of this model.")
    return grid


def _evaluate(
    log_density: Callable[[Array], Array], nodes: list[Array], known: list[Array], logs: Array
) -> Array:
    """The density on a grid, reusing its values on an earlier one."""
    result = np.full([len(each) for each in nodes], np.nan)
    shared = [np.intersect1d(*pair, return_indices=True) for pair in zip(nodes, known, strict=True)]
    result[np.ix_(*(new for _, new, _ in shared))] = logs[np.ix_(*(old for _, _, old in shared))]
    todo = np.nonzero(np.isnan(result))
    found = log_density(np.stack([each[i] for each, i in zip(nodes, todo, strict=True)], axis=-1))
    result[todo] = np.where(np.isnan(found), -np.inf, found)
    return result


def _panel_errors(axes: list[Axis], density: Array, index: int) -> Array:
    axis = axes[index]
    tails = abs(axis.coefficients(np.moveaxis(density, index, 0))[-2:]).sum(axis=0)
    return (tails @ axes[1 - index].weights if len(axes) == 2 else tails) * axis.half_widths
