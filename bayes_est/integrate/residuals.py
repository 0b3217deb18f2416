"""The rows of a normal likelihood with a linear mean, and what is read from them once."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import sparse

from bayes_est.base.arrays import LOG_2PI, Array
from bayes_est.integrate.normals import Part
from bayes_est.recognise.pieces import Mismatch

_MOST_PAIRS = 900_000_000


@dataclass(frozen=True, eq=False)
class Residuals:
    """Of one observed variable: each is the sum of the parts, and has the sd of its multiplier."""

    rows: int
    parts: list[Part]
    sd: Array
    log_constant: float

    @classmethod
    def of(cls, y: Array, logged: bool, mean: list[Part], sd: list[Part]) -> "Residuals":
        scale, y = abs(sd[-1].coefficient), np.log(y) if logged else y
        mean = [replace(mean[0], coefficient=mean[0].coefficient - y), *mean[1:]]
        parts = [replace(part, coefficient=part.coefficient / scale) for part in mean]
        constant = np.broadcast_to(np.log(scale) + LOG_2PI / 2 + y * logged, len(y)).sum()
        return cls(len(y), parts, sd[-1].multiplier, -float(constant))

    def shifted(self, origin: Array, levels: Array) -> "Residuals":
        """In terms of v − origin and of the lone multipliers' distances from their levels. Those
        take the second half of the numbers."""
        offset, parts, constant = self.parts[0].coefficient, [], len(origin) - 1
        for part in self.parts[1:]:
            if (part.unknown == constant).all():
                offset = offset + part.coefficient * levels[part.multiplier]
                part = replace(part, multiplier=part.multiplier + len(levels))
            elif not part.multiplier.any():
                offset = offset + part.coefficient * origin[part.unknown]
            parts.append(part)
        return replace(self, parts=[replace(self.parts[0], coefficient=offset), *parts])

    def cross_products(self, multipliers: int, unknowns: int) -> tuple[Array, Array, Array]:
        """Values, and the (sd, multiplier, unknown) of the two columns of each."""
        sizes = (multipliers, multipliers, unknowns)
        keys = [np.ravel_multi_index((self.sd, p.multiplier, p.unknown), sizes) for p in self.parts]
        alike = [i for i, key in enumerate(keys) if len(key) == 1]
        dense = np.empty((self.rows, len(alike)), order="F")
        for column, i in enumerate(alike):
            dense[:, column] = self.parts[i].coefficient
        gram, labels = sparse.coo_array(dense.T @ dense), np.array([keys[i][0] for i in alike], int)
        if others := [i for i in range(len(keys)) if i not in alike]:
            if self.rows * len(others) ** 2 > _MOST_PAIRS:
                raise Mismatch("each row has too many terms")
            columns, distinct = pd.factorize(np.column_stack([keys[i] for i in others]).ravel())
            values = np.column_stack(
                [np.broadcast_to(self.parts[i].coefficient, self.rows) for i in others]
            )
            starts = np.arange(0, values.size + 1, len(others))
            thin = sparse.csr_array((values.ravel(), columns, starts), (self.rows, len(distinct)))
            thin.eliminate_zeros()
            beside = sparse.coo_array(
                np.reshape([thin.T @ each for each in dense.T], (-1, len(distinct))).T
            )
            gram = sparse.block_array([[gram, beside.T], [beside, thin.T @ thin]], format="coo")
            labels = np.append(labels, distinct)
        first, second = (np.array(np.unravel_index(labels[i], sizes)) for i in gram.coords)
        return gram.data, first, second

    @property
    def products(self) -> int:
        """Roughly how many pairs of multipliers meet in some row."""
        unlike = {part.multiplier.tobytes(): part.multiplier for part in self.parts}
        kinds = [len(pd.unique(each)) for each in unlike.values()]
        return sum(
            kind * rank for rank, kind in enumerate(sorted(kinds, reverse=True), 1) if kind > 1
        )

    def by_moments(self, levels: Array) -> Array:
        """Once shifted: a guess of each multiplier, or NaN. The spread of each kind of effect comes
        from a one-way analysis of variance of what those with fewer groups have left."""
        found, left = np.full(len(levels), np.nan), -self.parts[0].coefficient
        single = [part for part in self.parts[1:] if len(part.multiplier) == 1]
        for k in (part.multiplier[0] - len(levels) for part in single):
            if k >= 0:
                found[k] = levels[k]
        effects = [p for p in single if 0 < p.multiplier[0] < len(levels) and len(p.unknown) > 1]
        for part in sorted(effects, key=lambda each: np.ptp(each.unknown)):
            slope = np.broadcast_to(part.coefficient, self.rows)
            weights = np.bincount(part.unknown, slope**2)
            means = np.bincount(part.unknown, slope * left) / np.where(
                seen := weights > 0, weights, 1
            )
            noise = ((left - slope * means[part.unknown]) ** 2).sum() / (self.rows - seen.sum())
            square = np.mean(means[seen] ** 2)
            variance = max(square - noise * np.mean(1 / weights[seen]), square / 20)
            left = left - slope * (means * weights / (weights + noise / variance))[part.unknown]
            found[part.multiplier] = np.sqrt(variance)
            found[self.sd] = np.sqrt(noise)
        return found


def least_squares(residuals: list[Residuals], count: int, constant: int) -> tuple[Array, Array]:
    """Values of v and of the multipliers that leave small residuals. Measured from there, the
    cross-products keep their digits when the data lie far from zero."""
    origin, levels = np.zeros(constant + 1), np.zeros(count)
    largest = max(residuals, key=lambda each: each.rows)
    offset, *parts = largest.parts
    scaled = [p.unknown for each in residuals for p in each.parts if p.multiplier.any()]
    movable = ~np.isin(np.arange(constant + 1), np.concatenate([[constant], *scaled]))
    plain = [
        p
        for p in parts
        if len(p.unknown) == len(p.multiplier) == 1
        and (p.unknown[0] == constant or movable[p.unknown[0]])
    ]
    if plain:
        rows = slice(None, None, 1 + largest.rows // 5000)
        design = np.column_stack(
            [np.broadcast_to(p.coefficient, largest.rows)[rows] for p in plain]
        )
        lengths = np.maximum(np.linalg.norm(design, axis=0), 1e-300)
        # A ridge keeps it near zero in directions that the data leave to the prior.
        ridge = np.diag([0.0 if p.unknown[0] == constant else 1e-3 for p in plain] / lengths)
        target = np.append(-offset.coefficient[rows], np.zeros(len(plain)))
        best = np.linalg.lstsq(np.vstack([design / lengths, ridge]), target, 1e-7)[0] / lengths
        for part, value in zip(plain, best, strict=True):
            if part.unknown[0] == constant:
                levels[part.multiplier] = value
            else:
                origin[part.unknown] = value
    return origin, levels
