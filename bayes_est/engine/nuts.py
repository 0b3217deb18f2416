"""nutpie's NUTS on a compiled density, in standardised coordinates, with no Python in the loop."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import nutpie

from bayes_est.base.arrays import Array, Values, transform
from bayes_est.base.progress import Progress
from bayes_est.engine.density import Density
from bayes_est.engine.frame import scales
from bayes_est.engine.hills import Hill, possible_starts
from bayes_est.engine.nutpie_model import nutpie_model
from bayes_est.errors import ModelError

_DENSE_UP_TO = 150  # coordinates in a copy; past this a full frame costs more than it saves
_NEGLIGIBLE = 9.0  # log of how much less mass a mode may hold and still get a chain
_START_ATTEMPTS = 40
_STATISTICS = ("diverging", "energy", "logp", "depth", "maxdepth_reached", "n_steps", "step_size")


@dataclass(frozen=True, eq=False)
class Geometry:
    """x = centre + frame z makes the posterior of z roughly standard normal."""

    centre: Array
    frame: Array
    """(copies, size, size), or (copies × size, 1, 1) when only scales are known."""
    modes: list[tuple[Array, Array]]
    """The position and spread of each mode that holds mass, for starting chains."""

    def to_x(self, z: Array) -> Array:
        pieces = z.reshape(*z.shape[:-1], *self.frame.shape[:2])
        return self.centre + transform(self.frame, pieces).reshape(
            *z.shape[:-1], *self.centre.shape
        )

    def to_z(self, x: Array) -> Array:
        scale = np.linalg.norm(self.frame, axis=-1, keepdims=True)
        pieces = (x - self.centre).reshape(scale.shape)
        return np.linalg.solve(self.frame / scale, pieces / scale).ravel()


def survey(density: Density, hills: Callable[[], list[Hill]]) -> Geometry:
    if density.size > _DENSE_UP_TO:
        with np.errstate(all="ignore"):
            start = possible_starts(density)[0]
            rough = scales(density.objective(jacobian=True), start, density.program.bounded)
        return Geometry(start, rough.reshape(-1, 1, 1), [(start, rough)])
    found = hills()
    masses = np.nan_to_num([hill.log_mass for hill in found], nan=-np.inf, neginf=-np.inf)
    x, frames = np.stack([hill.x for hill in found]), np.stack([hill.frame for hill in found])
    main, copies = masses.argmax(axis=0), np.arange(density.copies)
    weighty = masses > masses.max(axis=0) - _NEGLIGIBLE
    ranks = [np.where(keep, rank, main) for rank, keep in enumerate(weighty) if keep.any()]
    modes = [(x[rank, copies], frames[rank, copies]) for rank in ranks or [main]]
    return Geometry(x[main, copies], frames[main, copies], modes)


def run(
    density: Density,
    geometry: Geometry,
    *,
    draws: int,
    chains: int,
    tune: int,
    target_accept: float,
    seed: int,
) -> tuple[Values, Values]:
    """Values of shape (chains, draws, copies, ...) and the sampler's statistics."""
    size = geometry.centre.size
    arrays = [np.ascontiguousarray(a) for a in (density.data, geometry.centre, geometry.frame)]
    kernel = density.program.sampling_objective.address
    pointers = [array.ctypes.data for array in arrays]
    settings = [kernel, *pointers, density.copies, density.size, geometry.frame.shape[-1]]
    words = np.array(settings, dtype=np.uint64)
    compiled = nutpie_model(words, size, partial(_start, density, geometry))
    progress = Progress("Sampling")

    def show(each: list[Any]) -> None:
        progress(sum(chain.finished_draws for chain in each) / (chains * (draws + tune)))

    sampler = nutpie.sample(
        compiled,
        draws=draws,
        chains=chains,
        tune=tune,
        target_accept=target_accept,
        seed=seed,
        progress_bar=False,
        progress_callback=show,
        progress_rate=500,
        return_raw_trace=True,
        blocking=False,
    )
    try:
        trace = sampler.wait()
    except RuntimeError as error:
        raise ModelError(
            f"The sampler could not run on this posterior: {str(error).splitlines()[0]} Check that "
            "the priors allow the data, and that the posterior is proper."
        ) from error
    except BaseException:  # nutpie would turn Ctrl-C into a short trace, passed off as whole
        sampler.cancel()
        raise
    finally:
        progress.close()
    positions, statistics = trace.get_arrow_trace()
    z = np.stack([_column(chain, "z", draws).reshape(draws, size) for chain in positions])
    stats = {k: np.stack([_column(chain, k, draws) for chain in statistics]) for k in _STATISTICS}
    return density.values(geometry.to_x(z)), stats


def _start(density: Density, geometry: Geometry, seed: int) -> Array:
    """Up to two standard deviations from one of the modes; nearer where that is impossible."""
    rng = np.random.default_rng(seed)
    centre, spread = geometry.modes[rng.integers(len(geometry.modes))]
    noise = rng.uniform(-2, 2, centre.shape)
    move = transform(spread, np.asarray(noise)) if spread.ndim == 3 else spread * noise
    for _ in range(_START_ATTEMPTS):
        with np.errstate(all="ignore"):
            possible = np.isfinite(density.objective(jacobian=True)(centre + move)[0])
        if possible.all():
            break
        move = np.where(possible[:, None], move, move / -2)
    return geometry.to_z(centre + move)


def _column(batch: Any, name: str, draws: int) -> Array:
    import pyarrow

    column = pyarrow.array(batch.column(name))
    column = column.slice(len(column) - draws)
    return (column.flatten() if hasattr(column, "flatten") else column).to_numpy(False)
