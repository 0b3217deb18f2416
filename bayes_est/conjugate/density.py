"""The density test: PyMC's row-wise log density over the closed form is one constant."""

from __future__ import annotations

import numpy as np

from bayes_est.base.arrays import Array
from bayes_est.base.arrays import Values
from bayes_est.checks.density import Gap
from bayes_est.recognise.blocks import Block
from bayes_est.recognise.graph import ModelGraph

_POINTS, _CANDIDATES = 6, 200


def block_gap(graph: ModelGraph, block: Block, rng: np.random.Generator) -> Gap:
    law, rvs = block.law, [binding.rv for binding in block.bindings]

    def heights(values: Values) -> Array:
        logs = law.logpdf(values)
        return logs.reshape(len(logs), -1).sum(axis=1)

    with np.errstate(all="ignore"):
        # Many groups of a vague prior each put some draws on the very end of their range.
        drawn = law.draw(rng, (int(np.clip(2_000_000 // block.groups, _POINTS, _CANDIDATES)),))
        logs = law.logpdf(drawn)
        usable = np.isfinite(logs)
        # For each group, from the furthest of its draws to the most central, mostly in the tails.
        order = np.argsort(np.where(usable, logs, np.inf), axis=0)
        ranks = np.geomspace(1, np.maximum(usable.sum(axis=0), 1), _POINTS).astype(int) - 1
        chosen = np.take_along_axis(order, ranks, axis=0)
        where = (chosen, np.arange(block.groups)) if block.batch else chosen
        points = {name: value[where] for name, value in drawn.items()}
        nudged = {k: v + np.spacing(v) * rng.choice([-1, 1], v.shape) for k, v in points.items()}
        height = heights(points)
        sensitivity = np.nan_to_num(abs(heights(nudged) - height), posinf=0).max()
        everything = [*rvs, *(evidence.piece.rv for evidence in block.evidence)]
        total, rounding = graph.densities.totals(everything, block.to_user(points, (_POINTS,)))
        proper = not {rv.name for rv in rvs} & set(graph.improper)
        constant = block.log_evidence if proper else np.median(total - height)
        gap = np.nan_to_num(abs(total - height - constant), nan=np.inf).max()
    magnitude = abs(law.log_normaliser()).sum()
    magnitude += sum(abs(evidence.statistic.log_base).sum() for evidence in block.evidence)
    note = "equals the log evidence" if proper else "is constant"
    tolerance = 1e-8 + np.nan_to_num(rounding, posinf=0).max() + 1e-12 * magnitude
    return Gap(float(gap), float(tolerance + 64 * sensitivity), note)
