"""Annealed importance sampling (Neal, 2001), for a posterior that no proposal fits in one step.

Each draw is carried from the proposal to the posterior by Hamiltonian moves of its own, so the
draws stay independent, and their weights stay exact.
"""

from collections.abc import Callable
from itertools import pairwise

import numpy as np

from bayes_est.base.arrays import Array
from bayes_est.inference.proposal import Proposal

LEAPFROGS = 3
_ACCEPTANCE = 0.75

type Sloped = Callable[[Array], tuple[Array, Array]]


def annealed(
    posterior: Sloped,
    proposal: Proposal,
    count: int,
    levels: int,
    step: float,
    rng: np.random.Generator,
) -> tuple[Array, Array, float]:
    """Draws, their log weights, and the step that would have suited better."""
    root = proposal.roots[proposal.shares.argmax()]

    def state(z: Array) -> list[Array]:
        (logp, slope), (logq, lean) = posterior(z), proposal.with_slope(z)
        return [z, logq[:, None], (logp - logq)[:, None], lean @ root, (slope - lean) @ root]

    here, log_weights, accepted = state(proposal.draw(count, rng)), np.zeros(count), []
    # Closest at the start, where the proposal's far tails make the weights vary most.
    powers = np.linspace(0, 1, levels + 1) ** 1.5
    for before, power in pairwise(powers[:-1]):
        log_weights += (power - before) * here[2][:, 0]
        # Steps of many lengths, since the curvature is not the same everywhere.
        steps = step * np.exp(rng.uniform(-1, 0.3, (count, 1)))
        there, momentum = here, np.asarray(rng.standard_normal(here[0].shape))
        energy = (momentum**2).sum(axis=1, keepdims=True) / 2 - here[1] - power * here[2]
        for _ in range(LEAPFROGS):
            momentum = momentum + steps / 2 * (there[3] + power * there[4])
            there = state(there[0] + (steps * momentum) @ root.T)
            momentum = momentum + steps / 2 * (there[3] + power * there[4])
        energy -= (momentum**2).sum(axis=1, keepdims=True) / 2 - there[1] - power * there[2]
        taken = np.log(rng.random((count, 1))) < energy
        here = [np.where(taken, new, old) for new, old in zip(there, here, strict=True)]
        accepted.append(taken.mean())
    log_weights += (1 - powers[-2]) * here[2][:, 0]
    better = step * np.exp(1.5 * (np.mean(accepted) - _ACCEPTANCE))
    return here[0], np.nan_to_num(log_weights, nan=-np.inf, neginf=-np.inf), float(min(better, 1.2))
