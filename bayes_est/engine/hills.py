"""Where a posterior's mass lies, in the coordinates in which it is integrated and sampled."""

from dataclasses import dataclass

import numpy as np

from bayes_est.base.arrays import Array
from bayes_est.engine.density import Density
from bayes_est.engine.optimise import explore, feasible_starts, ranked
from bayes_est.engine.scout import full_frame, further_peaks
from bayes_est.errors import ModelError

_NEGLIGIBLE = 25.0  # log of how much less mass a mode may hold and still count


@dataclass(frozen=True, eq=False)
class Hill:
    """One mode of each copy. A copy without that many has a log mass of −inf."""

    x: Array
    frame: Array
    """Its columns are directions one standard deviation long."""
    log_mass: Array
    """By Laplace's approximation, up to a constant."""
    verified: Array
    smooth: Array
    """Whether it is verified, and at no corner or wall."""

    def of(self, copy: int) -> "Hill":
        return Hill(*(each[copy : copy + 1] for each in vars(self).values()))


def possible_starts(density: Density) -> list[Array]:
    objective = density.objective(jacobian=True)
    starts = feasible_starts(density, objective)
    if not np.isfinite(objective(starts[0])[0]).all():
        raise ModelError(
            "The posterior density is zero or undefined at every starting point tried. "
            "Check that the priors allow the data."
        )
    return starts


def find_hills(density: Density) -> list[Hill]:
    """The highest first. Where no mode can be verified, as in a funnel, the start must do."""
    objective, bounded = density.objective(jacobian=True), density.program.bounded
    with np.errstate(all="ignore"):
        first, *others = possible_starts(density)
        peaks = explore(objective, [first], bounded)
        if not peaks[0].verified.all():
            peaks += explore(objective, others, bounded)
        peaks = ranked(peaks)
        peaks = ranked(peaks + further_peaks(density, True, peaks))
        # A level summit, as between a Laplace's two middle values, is no peak but will do.
        best = peaks[0]
        lost = ~best.verified & ~(abs(objective(best.x)[1]).max(axis=-1) < 1e-6)
        best.x[lost] = first[lost]
        hills = []
        for rank, peak in enumerate(peaks):
            frame = full_frame(objective, peak, bounded)
            mass = peak.logp + np.linalg.slogdet(frame)[1]
            mass = np.where(peak.verified | (rank == 0), mass, -np.inf)
            smooth = peak.verified & ~peak.held.any(axis=-1) & ~peak.creased
            hills.append(Hill(peak.x, frame, mass, peak.verified, smooth))
    most = np.fmax.reduce([hill.log_mass for hill in hills])
    for hill in hills[1:]:
        hill.log_mass[hill.log_mass < most - _NEGLIGIBLE] = -np.inf
    return [hills[0], *(hill for hill in hills[1:] if np.isfinite(hill.log_mass).any())]
