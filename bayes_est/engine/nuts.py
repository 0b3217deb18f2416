"""nutpie's NUTS on a compiled density, in standardised coordinates, with no Python in the loop."""

from contextlib import nullcontext
from functools import partial
from typing import Any

import numpy as np
import nutpie

from bayes_est.base.arrays import Array, Values, transform
from bayes_est.base.progress import Progress
from bayes_est.base.threads import one_blas_thread
from bayes_est.engine.density import Density
from bayes_est.engine.geometry import Geometry
from bayes_est.engine.nutpie_model import nutpie_model
from bayes_est.errors import ModelError

_START_ATTEMPTS = 40
_STATISTICS = ("diverging", "energy", "logp", "depth", "maxdepth_reached", "n_steps", "step_size")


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
    parts = density.data, geometry.centre, geometry.frame, geometry.leaders, geometry.followers
    arrays = [np.ascontiguousarray(part) for part in parts]
    kernel = density.program.sampling_objective.address
    pointers = [array.ctypes.data for array in arrays]
    counts = density.copies, density.size, geometry.frame.shape[-1], len(geometry.leaders)
    words = np.array([kernel, *pointers, *counts], dtype=np.uint64)
    compiled = nutpie_model(words, size, partial(_start, density, geometry))
    progress = Progress("Sampling")

    def show(each: list[Any]) -> None:
        progress(sum(chain.finished_draws for chain in each) / (chains * (draws + tune)))

    # A kernel that PyTensor made may call BLAS, whose threads would fight the chains for cores.
    with nullcontext() if density.program.sampling_objective.unrolled else one_blas_thread():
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
                f"The sampler could not run on this posterior: {str(error).splitlines()[0]} "
                "Check that the priors allow the data, and that the posterior is proper."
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
