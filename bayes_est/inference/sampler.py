"""Adaptive importance sampling of one density, which gives up early when it cannot be trusted."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from bayes_est.base.arrays import Array
from bayes_est.base.quiet import quietly
from bayes_est.engine.density import Density
from bayes_est.engine.hills import Hill
from bayes_est.engine.scout import MAX_MODES
from bayes_est.errors import NoReference
from bayes_est.inference.annealing import LEAPFROGS, annealed
from bayes_est.inference.proposal import Proposal, effective
from bayes_est.inference.warp import Warp
from bayes_est.results.convergence import EFFECTIVE_DRAWS, MAX_PARETO_K

_SAFE_PARETO_K = 0.5  # below it the weights have a variance, and errors can be taken as stated
_GOOD_SHARE, _POOR_SHARE = 0.6, 0.03
_ROUNDS, _PATIENCE, _POOLED, _RETRIES = 14, 2, 6, 4
_LEVELS, _PILOT = (8, 16, 32), 400
_MOST_EVALUATIONS = 1_500_000
_SECONDS_FOR_MORE = 2.0  # that may go on draws beyond the least
_CELLS_AT_ONCE = 1 << 21


def pareto_k(log_weights: Array) -> float:
    from arviz_stats.base import array_stats

    weights = np.exp(log_weights - log_weights.max())
    with quietly(), np.errstate(all="ignore"):
        shape = float(array_stats.pareto_khat(weights[None], r_eff=1, tail="right"))
    return shape if np.isfinite(shape) else np.inf


def resampled(log_weights: Array, count: int, rng: np.random.Generator) -> Array:
    """Positions, in order, each as often as its weight says to within one."""
    ends = np.cumsum(np.exp(log_weights - log_weights.max()))
    marks = (np.arange(count) + rng.random()) * (ends[-1] / count)
    return np.minimum(np.searchsorted(ends, marks, side="right"), len(ends) - 1)


@dataclass(frozen=True, eq=False)
class Weighted:
    """Independent draws of the coordinates."""

    x: Array
    log_weights: Array
    pareto_k: float

    @property
    def effective(self) -> float:
        return effective(self.log_weights)

    @property
    def log_total(self) -> float:
        return float(special.logsumexp(self.log_weights) - np.log(len(self.x)))

    @property
    def log_total_se(self) -> float:
        return float(np.sqrt(max(1 / self.effective - 1 / len(self.x), 0)))


class Sampler:
    """Of a density of one copy. It works in the units of the highest mode."""

    def __init__(self, density: Density, hills: list[Hill], rng: np.random.Generator) -> None:
        hills = [hills[0], *(hill for hill in hills[1:] if np.isfinite(hill.log_mass[0]))]
        if len(hills) > MAX_MODES:
            raise NoReference(
                f"The posterior has more than {MAX_MODES} modes. If they are a mixture's "
                "components changing places, put these in order."
            )
        if not all(np.isfinite(hill.log_mass[0]) for hill in hills):
            raise NoReference("Importance sampling could not measure the posterior's peak.")
        self._density, self._warp = density, Warp.linear(hills[0].x[0], hills[0].frame[0])
        self._frame = self._warp.frame
        self._log_volume = np.linalg.slogdet(self._frame)[1]
        self._pool: list[tuple[Proposal, Array, Array]] = []
        self.modes, self.levels, self._step = len(hills), 1, 0.8 / density.size**0.125
        with np.errstate(all="ignore"):
            self._proposal, self._share = self._on(hills), 0.0
            if len(hills) == 1:
                self._warp = self._warp.fitted(lambda x: density.heights(x[:, None]))
            if not self._adapt(rng):
                self._temper(rng)

    def _on(self, hills: list[Hill]) -> Proposal:
        units = np.linalg.norm(self._frame, axis=1, keepdims=True)
        masses = np.array([hill.log_mass[0] for hill in hills])
        both = [np.column_stack([h.x[0] - self._warp.origin, h.frame[0]]) / units for h in hills]
        own = np.linalg.solve(self._frame / units, both)
        upper = np.linalg.qr(own[..., 1:].mT, mode="r")
        roots = upper.mT * np.sign(np.diagonal(upper, axis1=1, axis2=2))[:, None, :]
        shares = np.maximum(special.softmax(masses), 0.02)
        return Proposal(shares / shares.sum(), own[..., 0], roots)

    def _heights(self, z: Array) -> Array:
        x, slopes, _ = self._warp.at(z)
        return (
            self._density.heights(x[:, None])[:, 0] + np.log(slopes).sum(axis=1) + self._log_volume
        )

    def _sloped(self, z: Array) -> tuple[Array, Array]:
        x, slopes, bends = self._warp.at(z)
        logp, gradient = self._density.objective(jacobian=True)(x[:, None])
        shift = np.log(slopes).sum(axis=1) + self._log_volume - self._density.program.log_anchors
        return logp[:, 0] + shift, gradient[:, 0] @ self._frame * slopes + bends

    def _weigh(self, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
        if self.levels > 1:
            z, log_weights, _ = annealed(
                self._sloped, self._proposal, count, self.levels, self._step, rng
            )
            return z, log_weights
        z = self._proposal.draw(count, rng)
        heights = self._heights(z)
        self._pool = [*self._pool[1 - _POOLED :], (self._proposal, z, heights)]
        return z, heights - self._proposal.log_density(z)

    def _pooled(self) -> tuple[Array, Array, list[Array]]:
        """The latest draws together, weighed against all the proposals that made them; and the log
        weights that each of these would give them."""
        z, heights = (np.concatenate([batch[i] for batch in self._pool]) for i in (1, 2))
        if (possible := np.isfinite(heights)).sum() < 20:
            raise NoReference("The posterior density is zero at nearly every importance draw.")
        z, heights = z[possible], heights[possible]
        each = [proposal.log_density(z) for proposal, *_ in self._pool]
        sizes = np.log([[len(own)] for _, own, _ in self._pool])
        return z, heights - np.logaddexp.reduce(each + sizes), [heights - logq for logq in each]

    def _adapt(self, rng: np.random.Generator) -> bool:
        """Whether the proposal has become good enough to be used in one step.

        A proposal's own draws flatter it when they miss a ridge, so all are judged on the pool.
        """
        count, waited = max(1000, 20 * self._density.size), 0
        for attempt in range(_ROUNDS):
            _, own = self._weigh(count, rng)
            z, pooled, each = self._pooled()
            total = special.logsumexp(pooled)
            shares = np.exp([2 * total - special.logsumexp(pooled + logs) for logs in each])
            self._share = min(shares[-1], effective(own) / count)
            safe = self._share > _POOR_SHARE and pareto_k(own) < _SAFE_PARETO_K
            if safe and self._share > _GOOD_SHARE + 0.15 * (len(shares) == 1):
                return True
            waited = 0 if shares[-1] > 1.15 * shares[:-1].max(initial=0) else waited + 1
            patience = _PATIENCE + 2 * (not safe) + 2 * (shares.max() < 3 * _POOR_SHARE)
            if waited >= patience or attempt == _ROUNDS - 1:
                break
            self._proposal = self._proposal.refitted(z, pooled, grow=len(shares) > 1)
            count = max(count, min(2 * count, 4000 if self._share < _GOOD_SHARE else 2000))
        self._proposal, self._share = self._pool[shares.argmax()][0], min(shares.max(), 1.0)
        return self._share > _POOR_SHARE

    def _temper(self, rng: np.random.Generator) -> None:
        direct, before = self._share, 0.0
        for levels in _LEVELS:
            _, log_weights, self._step = annealed(
                self._sloped, self._proposal, _PILOT, levels, self._step, rng
            )
            self.levels, self._share = levels, effective(log_weights) / _PILOT
            if self._share > 0.45:
                return
            if levels > _LEVELS[0] and self._share * 2 < before + 0.06:
                break  # more levels would not pay
            before = self._share
        if self._share < 0.15:
            raise NoReference(
                f"Importance sampling found no proposal that fits: at best "
                f"{max(direct, self._share):.1%} of its draws count."
            )

    def sample(self, rng: np.random.Generator, wanted: int = EFFECTIVE_DRAWS) -> Weighted:
        """So many effective draws, or else fewer if they are costly, but at least 4,000."""
        with np.errstate(all="ignore"):
            for left in range(_RETRIES)[::-1]:
                z, log_weights = self._enough(rng, wanted, fussy=left > 0 and self.levels == 1)
                shape, count = pareto_k(log_weights), effective(log_weights)
                if shape <= MAX_PARETO_K and count >= EFFECTIVE_DRAWS:
                    return Weighted(self._warp.at(z)[0], log_weights, shape)
                if self.levels > 1 or not left:
                    break
                # The larger sample has shown where the proposal is thin.
                self._proposal = self._proposal.refitted(*self._pooled()[:2], grow=True)
                if not self._adapt(rng):
                    self._temper(rng)
        raise NoReference(
            f"The importance weights cannot be trusted: they give {count:,.0f} effective draws, "
            f"with a Pareto k of {shape:.2f}, where 4,000 and at most 0.7 are needed."
        )

    def _enough(self, rng: np.random.Generator, wanted: int, fussy: bool) -> tuple[Array, Array]:
        """It stops short if the draws prove too costly; or, if `fussy`, worse than expected."""
        each, share = 1 if self.levels == 1 else self.levels * LEAPFROGS, self._share
        cheap = _SECONDS_FOR_MORE / (self._density.seconds * each) * share
        # Resampling to equal weights loses a little.
        goal = 1.15 * max(EFFECTIVE_DRAWS, min(wanted, cheap))
        z, log_weights, count = np.empty((0, self._density.size)), np.empty(0), 0.0
        at_once = _CELLS_AT_ONCE // (self._density.size * len(self._proposal.shares))
        while count < goal:
            most = max(1000, min(at_once, max(len(z), 40_000 // each)))
            more = self._weigh(int(np.clip(1.05 * (goal - count) / share, 300, most)), rng)
            z, log_weights = np.concatenate([z, more[0]]), np.append(log_weights, more[1])
            count = effective(log_weights)
            share = max(count / len(z), 1e-9)
            needed = max(EFFECTIVE_DRAWS / share, len(z) / 2) * each
            if needed > _MOST_EVALUATIONS or (fussy and share < self._share / 3):
                break
        return z, log_weights
