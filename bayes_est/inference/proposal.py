"""The distribution that importance sampling draws from: a mixture of Student's t."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import linalg, special

from bayes_est.base.arrays import Array

_DEFENCE = 0.06  # of each component is Cauchy, which bounds the weights under most posteriors
_EM_STEPS, _LEAST_SHARE = 6, 0.01
_DRAWS_FOR_EACH_DIMENSION = 15  # effective ones, for a component to be worth adding
_MOST_COMPONENTS = 16


def effective(log_weights: Array) -> float:
    if not np.isfinite(top := log_weights.max()):
        return 0.0
    weights = np.exp(log_weights - top)
    return float(weights.sum() ** 2 / (weights @ weights))


@dataclass(frozen=True, eq=False)
class Proposal:
    shares: Array
    centres: Array
    roots: Array
    """(components, size, size): lower factors of the scale matrices."""

    @property
    def size(self) -> int:
        return self.centres.shape[1]

    @property
    def _dofs(self) -> Array:
        """Of the bulk, whose radius spreads a little more than a normal's, and of the defence."""
        return np.array([3.0 * self.size + 6, 1.0])

    @cached_property
    def _inverses(self) -> Array:
        eye = np.eye(self.size)
        return np.stack([linalg.solve_triangular(root, eye, lower=True) for root in self.roots])

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        which = rng.choice(len(self.shares), count, p=self.shares)
        dofs = self._dofs[(rng.random(count) < _DEFENCE).astype(np.intp)]
        z = rng.standard_normal((count, self.size)) * np.sqrt(dofs / rng.chisquare(dofs))[:, None]
        for k, (centre, root) in enumerate(zip(self.centres, self.roots, strict=True)):
            z[which == k] = centre + z[which == k] @ root.T
        return z

    def _terms(self, z: Array) -> tuple[Array, Array, Array]:
        """Log densities and the pull of each centre, as (2, components, points); and the points
        in each component's own units."""
        own = (z - self.centres[:, None]) @ self._inverses.mT
        squares, dofs, size = (own * own).sum(axis=-1), self._dofs[:, None, None], self.size
        constant = special.gammaln((dofs + size) / 2) - special.gammaln(dofs / 2)
        constant += np.log([[[1 - _DEFENCE]], [[_DEFENCE]]]) - size / 2 * np.log(dofs * np.pi)
        volumes = np.log(np.diagonal(self.roots, axis1=1, axis2=2)).sum(axis=1)
        logs = constant + (np.log(self.shares) - volumes)[:, None]
        logs = logs - (dofs + size) / 2 * np.log1p(squares / dofs)
        return logs, (dofs + size) / (dofs + squares), own

    def log_density(self, z: Array) -> Array:
        return np.logaddexp.reduce(self._terms(z)[0], axis=(0, 1))

    def with_slope(self, z: Array) -> tuple[Array, Array]:
        logs, pulls, own = self._terms(z)
        total = np.logaddexp.reduce(logs, axis=(0, 1))
        pull = (np.exp(logs - total) * pulls).sum(axis=0)
        return total, -(pull[..., None] * (own @ self._inverses)).sum(axis=0)

    def refitted(self, z: Array, log_weights: Array, grow: bool) -> Proposal:
        """To weighted draws. Weights that rest on too few draws are tempered, so that it moves
        only part of the way. With `grow`, it gains components where it is thinnest."""
        kept = np.isfinite(log_weights)
        z, log_weights = z[kept], log_weights[kept] - log_weights.max()
        needed, power = min(len(z) / 4, 50 + 5 * self.size * len(self.shares)), 1.0
        while effective(power * log_weights) < needed and power > 1e-9:
            power *= 0.7
        weights, fitted = special.softmax(power * log_weights), self
        room = effective(power * log_weights) / _DRAWS_FOR_EACH_DIMENSION / self.size
        spare = int(min(2, min(room, _MOST_COMPONENTS) - len(self.shares))) if grow else 0
        for point in z[np.argsort(-weights)[: max(spare, 0)]]:
            fitted = fitted._with_one_at(point)
        for _ in range(_EM_STEPS if len(fitted.shares) > 1 else 1):
            fitted = fitted._stepped(z, weights)
        return fitted

    def _with_one_at(self, point: Array) -> Proposal:
        nearest = np.logaddexp.reduce(self._terms(point[None])[0], axis=0).argmax()
        return Proposal(
            np.append(0.9 * self.shares, 0.1),
            np.vstack([self.centres, point]),
            np.concatenate([self.roots, self.roots[nearest][None]]),
        )

    def _stepped(self, z: Array, weights: Array) -> Proposal:
        """One step of expectation and maximisation."""
        logs, pulls, own = self._terms(z)
        claims = np.exp(logs - np.logaddexp.reduce(logs, axis=(0, 1))) * weights
        shares, centres, roots = claims.sum(axis=(0, 2)), self.centres.copy(), self.roots.copy()
        # The bulk's pull serves for all, so that the defence does not hide what the bulk lacks.
        for k, claim in enumerate(claims.sum(axis=0) / np.maximum(shares, 1e-300)[:, None]):
            if (count := 1 / max(claim @ claim, 1e-300)) < 5 or not claim.any():
                continue
            pull = claim * pulls[0, k]
            shift = pull @ own[k] / pull.sum()
            shift *= _believed(shift @ shift, self.size / count)
            deviations = (own[k] - shift) * np.sqrt(pull / pull.sum())[:, None]
            scatter = deviations.T @ deviations * (1 + 2 / self._dofs[0])
            centres[k] += roots[k] @ shift
            roots[k] = roots[k] @ np.linalg.cholesky(_shrunk(scatter, count))
        shares = np.maximum(shares, _LEAST_SHARE)
        return Proposal(shares / shares.sum(), centres, roots)


def _believed(square: float, noise: float) -> float:
    """How much of a measured change is more than its noise, after James and Stein."""
    return float(np.clip(1 - noise / max(square, 1e-300), 0, 0.99))


def _shrunk(scatter: Array, count: float) -> Array:
    """Towards a multiple of the identity. Variances and correlations are judged apart, since
    there are so many more of the second."""
    size, sds = len(scatter), np.sqrt(np.maximum(np.diag(scatter), 1e-12))
    logs = np.log(sds) - np.log(sds).mean()
    correlations = (scatter / np.outer(sds, sds)) * (1 - np.eye(size))
    correlations *= _believed((correlations**2).sum(), size * (size - 1) / count)
    sds = sds * np.exp(logs * (_believed(logs @ logs, (size - 1) / count / 2) - 1))
    return (correlations + np.eye(size)) * np.outer(sds, sds)
