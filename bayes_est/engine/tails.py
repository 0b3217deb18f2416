"""Whether a density levels off somewhere, however far below its mode, and so has no integral."""

import numpy as np

from bayes_est.base.arrays import Array
from bayes_est.engine.density import Density
from bayes_est.engine.hills import Hill

_LOGARITHMIC = np.array([4.0, 6, 8, 10, 12, 16, 24, 40, 80])
_PLAIN = 4.0 ** np.arange(2, 11)  # standard deviations
_FALL = 0.01


def level_coordinates(density: Density, hill: Hill) -> Array:
    """(copies, size): those along which the mass in each further stretch does not fall.

    Each moves alone, and with the others following it. Rounding may end a plateau in a cliff, so
    the last heights that are finite decide, unless the model can have walls of its own.
    """
    bounded, size = density.program.bounded, density.size
    sds = np.linalg.norm(hill.frame, axis=-1)
    following = (hill.frame / sds[..., None]) @ hill.frame.mT / sds[..., None]
    distances = np.where(bounded[:, None, None], _LOGARITHMIC, _PLAIN * sds.T[..., None])
    level = np.zeros((size, density.copies), dtype=bool)
    alone = np.broadcast_to(np.eye(size), following.shape)
    # What follows a logarithm in a straight line soon leaves its ridge, so that moves alone.
    for rays in (alone, np.where(bounded | bounded[:, None], alone, following))[: 1 + (size > 1)]:
        for column, side in np.ndindex(size, 2):
            steps = (2 * side - 1) * distances[column].T
            logs = density.heights(hill.x + steps[..., None] * rays[:, column])
            logs = logs + np.log(abs(steps)) * ~bounded[column]
            finite = np.cumprod(np.isfinite(logs), axis=0).sum(axis=0)
            last = np.take_along_axis(logs, np.maximum(finite - [[3], [2], [1]], 0), axis=0)
            enough = finite >= (len(logs) if density.has_walls else 4)
            level[column] |= enough & (np.diff(last, axis=0) > -_FALL).all(axis=0)
    return level.T
