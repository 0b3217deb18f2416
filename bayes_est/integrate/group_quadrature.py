"""One or two effects for each group, under any likelihood and population, by adaptive quadrature.

Each group's nodes are centred on its conditional mode and scaled by the curvature there. The
trapezoid rule on every other node, and the mass at the rim, measure the error; where that is too
large, a finer and wider rule takes over.
"""

from functools import cache

import numpy as np
import pytensor.tensor as pt

from bayes_est.base.arrays import Array, Tensor, Values
from bayes_est.distributions.lattice import stretched
from bayes_est.integrate.groups import GroupTerms
from bayes_est.integrate.marginal import Integral
from bayes_est.recognise.graph import ModelGraph

_STRETCH = 3.0
# Steps, and nodes a side. The finest finds a narrow second mode far from the first.
_RULES = {1: ((0.6, 11), (0.3, 30), (0.15, 100), (0.02, 750)), 2: ((0.65, 10), (0.4, 20))}
_TOLERANCE = 1e-6  # over all groups
_IRRELEVANT = 60.0  # so far below the best of a batch, a rough value will do
_NEWTON_STEPS, _METROPOLIS_STEPS = 60, 6
_CELLS_AT_ONCE = 1 << 20


@cache
def _rule(width: int, level: int) -> tuple[Array, float, Array, Array]:
    """Positions (nodes, width) and their step; signs that alternate along each axis; the rim."""
    step, reach = _RULES[width][level]
    index = np.indices([2 * reach + 1] * width).reshape(width, -1).T - reach
    index = index[np.linalg.norm(index, axis=1) <= reach]
    return index * step, step, 1.0 - 2 * (index % 2), np.linalg.norm(index, axis=1) > reach - 1


class GroupQuadrature(Integral):
    how = "group by group, by adaptive quadrature"

    def __init__(self, graph: ModelGraph, effects: list[Tensor]) -> None:
        self.joint = joint = GroupTerms(graph, effects)
        self.unknowns, self.terms = effects, joint.terms
        self.inputs = pt.concatenate([pt.zeros(1), *(rv.ravel() for rv in joint.others)])[1:]
        nodes = len(_rule(joint.width, 0)[0])
        self.cells = nodes * joint.start.size
        self.seconds = (joint.seconds + 4e-8 * joint.start.size) * (2 * nodes + 10 * joint.width)

    def _peaks(self, inputs: Array, tolerance: float = 0.05) -> tuple[Array, Array]:
        """Modes (rows, width, groups) and roots of their covariances (rows, groups, width, width),
        by Newton's method with steps that are halved until they gain."""
        joint, eye = self.joint, np.eye(self.joint.width)
        v = np.repeat(joint.start[None], len(inputs), axis=0)
        roots = np.tile(eye, (len(inputs), joint.groups, 1, 1))
        level, step = np.full((len(inputs), joint.groups), -np.inf), np.zeros_like(v)
        rows = np.arange(len(inputs))
        for _ in range(_NEWTON_STEPS):
            trial = v[rows] + step[rows]
            probe = 1e-4 * np.linalg.norm(roots[rows], axis=-1).mT
            moves = np.vstack([0 * eye[:1], eye])[:, None, :, None] * probe
            found = joint(inputs[rows], trial + moves)
            height, slope = found["weights"][0], found["v"][0]
            bend = np.moveaxis(
                (slope - found["v"][1:]) / np.moveaxis(probe, 1, 0)[:, :, None], (0, 2), (2, 3)
            )
            gains = (height >= level[rows] - 1e-9) & np.isfinite(bend).all(axis=(-2, -1))
            root = _root(np.where(gains[..., None, None], bend, eye))
            score = (root.mT @ np.where(gains[:, None], slope, 0).mT[..., None])[..., 0]
            newton = (root @ score[..., None])[..., 0].mT
            newton /= np.maximum(abs(newton).max(axis=1, keepdims=True) / 5, 1)
            v[rows] = np.where(gains[:, None], trial, v[rows])
            level[rows] = np.where(gains, height, level[rows])
            roots[rows] = np.where(gains[..., None, None], root, roots[rows])
            step[rows] = np.where(gains[:, None], newton, step[rows] / 3)
            left = abs(step[rows]) / np.linalg.norm(roots[rows], axis=-1).mT
            if not len(rows := rows[left.max(axis=(1, 2)) > tolerance]):
                break
        return v, roots

    def _at(self, inputs: Array, v: Array, roots: Array, t: Array) -> tuple[Array, Array]:
        """The effects at positions (nodes, rows, width, groups), and the log density of those."""
        z, slopes = stretched(t, _STRETCH)
        points = v + sum(
            np.moveaxis(roots[..., k], 1, 2) * z[:, :, k, None] for k in range(v.shape[1])
        )
        return points, self.joint(inputs, points)["weights"] + slopes.sum(axis=2)

    def _integrate(
        self, inputs: Array, slopes: bool = False, rng: np.random.Generator | None = None
    ) -> tuple[Array, Array, Array, Array]:
        """Log values, their errors, their slopes, and with `rng` a draw of the effects."""
        (v, roots), width = self._peaks(inputs), self.joint.width
        value, error = np.full((2, len(inputs)), np.inf)
        gradient, drawn = np.zeros_like(inputs), np.zeros_like(v)
        for level in range(len(_RULES[width])):
            t, step, signs, rim = _rule(width, level)
            pending = np.flatnonzero((error > _TOLERANCE) & (value >= value.max() - _IRRELEVANT))
            at_once = max(1, _CELLS_AT_ONCE // (len(t) * v[0].size))
            for rows in (pending[i : i + at_once] for i in range(0, len(pending), at_once)):
                own = inputs[rows], v[rows], roots[rows]
                points, logs = self._at(*own, t[:, None, :, None])
                masses = np.exp(logs - (top := logs.max(axis=0)))
                masses /= (totals := masses.sum(axis=0))
                volumes = np.linalg.slogdet(roots[rows])[1] + width * np.log(step)
                value[rows] = np.nan_to_num((top + np.log(totals) + volumes).sum(1), nan=-np.inf)
                each = (np.tensordot(signs, masses, (0, 0)) ** 2).sum(axis=0) + masses[rim].sum(
                    axis=0
                )
                error[rows] = each.sum(axis=1)
                if slopes:  # Fisher's identity: the mean slope of the joint density
                    points = np.where(masses[:, :, None] > 1e-30, points, v[rows])
                    gradient[rows] = self.joint(inputs[rows], points, masses)["others"].sum(axis=0)
                if rng:
                    drawn[rows] = self._drawn(own, t, step, logs, np.cumsum(masses, axis=0), rng)
        return value, error, gradient, drawn

    def _drawn(
        self,
        own: tuple[Array, Array, Array],
        t: Array,
        step: float,
        logs: Array,
        below: Array,
        rng: np.random.Generator,
    ) -> Array:
        """From the nodes' cells, corrected by Metropolis steps, which nearly all succeed."""
        drawn, weight = own[1], np.full(logs.shape[1:], -np.inf)
        for _ in range(_METROPOLIS_STEPS):
            node = np.minimum((below < rng.random(weight.shape)).sum(axis=0), len(t) - 1)
            points, found = self._at(
                *own, (t[node].mT + (rng.random(drawn.shape) - 0.5) * step)[None]
            )
            ratio = found[0] - np.take_along_axis(logs, node[None], axis=0)[0]
            taken = np.log(rng.random(weight.shape)) < ratio - weight
            drawn, weight = (
                np.where(taken[:, None], points[0], drawn),
                np.where(taken, ratio, weight),
            )
        return drawn

    def log_value(self, inputs: Array, slopes: bool) -> tuple[Array, Array]:
        value, _, gradient, _ = self._integrate(inputs, slopes)
        return value, gradient

    def error(self, inputs: Array) -> Array:
        return self._integrate(inputs)[1]

    def draw(self, inputs: Array, rng: np.random.Generator) -> Values:
        return self.joint.values(inputs, self._integrate(inputs, rng=rng)[3])

    def mode(self, inputs: Array) -> Values:
        return self.joint.values(inputs, self._peaks(inputs, tolerance=1e-8)[0])


def _root(curvature: Array) -> Array:
    """Of the inverse. Where the density is flat or convex, a wide spread will do."""
    if curvature.shape[-1] == 1:
        return np.maximum(abs(curvature), 0.04) ** -0.5
    values, vectors = np.linalg.eigh((curvature + curvature.mT) / 2)
    return vectors * np.maximum(abs(values), 0.04)[..., None, :] ** -0.5
