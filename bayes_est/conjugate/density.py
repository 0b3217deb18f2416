"""The test that needs no sampling: PyMC's row-wise density over the closed form is one constant."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special

from bayes_est.base.arrays import Array, Values
from bayes_est.conjugate.block import Block, Observation

_POINTS, _CANDIDATES = 8, 400

type LogJoint = Callable[[Values], tuple[Array, Array]]
"""From points along a first axis to PyMC's log density, and how far rounding may have moved it."""


@dataclass(frozen=True)
class Gap:
    size: float
    """The largest departure from the constant, in units of log density."""
    tolerance: float
    """What rounding can explain."""
    note: str

    @property
    def passed(self) -> bool:
        return bool(np.isfinite(self.size) and self.size <= self.tolerance)


def block_gap(
    block: Block, log_joint: LogJoint, proper: bool, rng: np.random.Generator
) -> Gap | None:
    """None if the posterior has no density. A `proper` prior's constant is the evidence."""
    law, copies = block.law, math.prod(block.batch)

    def heights(values: Values) -> Array:
        logs = law.logpdf(values)
        return logs.reshape(len(logs), -1).sum(axis=1)

    with np.errstate(all="ignore"):
        # Many groups of a vague prior each put some draws on the very end of their range.
        drawn = law.draw(rng, (int(np.clip(2_000_000 // copies, _POINTS, _CANDIDATES)),))
        usable = np.isfinite(logs := law.logpdf(drawn))
        if not usable.any(axis=0).all():
            return None
        # For each group, from the furthest of its draws to the most central, mostly in the tails.
        order = np.argsort(np.where(usable, logs, np.inf), axis=0)
        ranks = np.geomspace(1, usable.sum(axis=0), _POINTS).astype(int) - 1
        chosen = np.take_along_axis(order, ranks, axis=0)
        where = (chosen, np.arange(copies)) if block.batch else chosen
        points = {name: value[where] for name, value in drawn.items()}
        height = heights(points)
        sensitivity = np.nan_to_num(abs(heights(_nudged(points, rng)) - height), posinf=0).max()
        total, rounding = log_joint(block.named(points, (_POINTS,)))
        constant = block.log_evidence if proper else np.median(total - height)
        gap = np.nan_to_num(abs(total - height - constant), nan=np.inf).max()
    magnitude = abs(law.log_normaliser()).sum() + block.cancelled
    magnitude += sum(map(_factorials, block.observations))
    tolerance = 1e-8 + np.nan_to_num(rounding, posinf=0).max() + 1e-12 * magnitude
    note = "equals the log evidence" if proper else "is constant"
    return Gap(float(gap), float(tolerance + 64 * sensitivity), note)


def _factorials(each: Observation) -> float:
    """PyMC's densities of counts subtract log factorials, and lose digits to their size."""
    if not each.rows or "count" not in each.estimator.kind:
        return 0.0
    return 1e-3 * float(special.gammaln(each.rows.columns.get("trials", each.rows.y) + 1).sum())


def _nudged(points: Values, rng: np.random.Generator) -> Values:
    """Every number moved to a neighbouring float, to learn how much rounding matters."""
    return {k: v + np.spacing(v) * rng.choice([-1, 1], v.shape) for k, v in points.items()}
