"""Why a search found no maximum, in terms of the model's own variables."""

from dataclasses import replace

import numpy as np

from bayes_est.base.arrays import Array
from bayes_est.engine.creases import level_coordinates
from bayes_est.engine.density import Density
from bayes_est.engine.frame import scales
from bayes_est.engine.newton import Peak
from bayes_est.errors import listing

_PROBE = 1e-4
_FLAT = 1e-6  # curvature, where each coordinate's own is about 1
_FAR = 40.0  # on a logarithmic scale: further than a search drifts along a ridge
_UNKNOWN = (
    "no point passes the test for a maximum: the density is flat in some direction, or keeps "
    "rising along it"
)


def why_not(density: Density, peak: Peak, start: Array, copy: int) -> str:
    if not np.isfinite(peak.logp[copy]):
        return "the density is zero or undefined at every starting point tried"
    if peak.creased[copy]:
        with np.errstate(all="ignore"):
            tied = level_coordinates(density.objective(jacobian=False), peak.x, peak.frame)
        if tied.any():
            return (
                f"the data do not determine {_labels(density, tied)}: other values fit equally "
                "well, as with collinear predictors, or the median of an even number of rows. Use "
                "posterior()"
            )
    if density.has_walls and peak.corner[copy].any():
        return (
            f"the search ended against a wall that runs across "
            f"{_labels(density, peak.corner[copy])} and other unknowns, where no maximum can be "
            "verified. Restate the model so that the constraint bounds a single unknown"
        )
    travel = np.where(density.program.bounded, peak.x[copy] - start[copy], 0.0)
    column = int(abs(travel).argmax())
    if abs(travel[column]) < _FAR and density.copies == 1 and not peak.creased[copy]:
        with np.errstate(all="ignore"):
            # Far along a straight ridge rounding hides it, but it is as level at the start.
            for point in (peak, replace(peak, x=start)):
                if level := _level_directions(density, point, start):
                    return level
    if abs(travel[column]) < 10:
        return _UNKNOWN
    name = next(k for k, s in density.program.coordinates.slices.items() if column < s.stop)
    end = "lower" if travel[column] < 0 else "upper"
    return f"the density keeps rising as {name} nears the {end} end of its range"


def _level_directions(density: Density, peak: Peak, start: Array) -> str | None:
    """A ridge is level both ways. A plateau was climbed onto, and is level only onwards."""
    objective, bounded, x = density.objective(jacobian=False), density.program.bounded, peak.x
    scale = np.minimum(scales(objective, x, bounded), scales(objective, start, bounded))[0]
    moves = np.diag(_PROBE * scale)[:, None]
    (behind, ahead) = objective(np.stack([x - moves, x + moves]))[1][:, :, 0]
    curvature = (behind - ahead) * scale / (2 * _PROBE) + np.diag(peak.held[0])
    if not np.isfinite(curvature).all():
        return None
    values, vectors = np.linalg.eigh((curvature + curvature.T) / 2)
    level = vectors[:, abs(values) < _FLAT]
    # A density without bound rises in a straight line, which has no curvature either.
    if not level.size or abs((objective(x)[1][0] * scale) @ level).max() > 1e-3:
        return None
    along = scale * (level @ (level.T @ ((x - start)[0] / scale)))
    (back,), (onward,) = objective(np.stack([x - along, x + 2 * along]))[0] - peak.logp
    if back < -1e-3 and onward > -1e-6:
        names = _labels(density, abs(along / scale) > 1e-3 * abs(along / scale).max())
        return (
            f"the density keeps rising as {names} run{'s' * (',' not in names)} off without end, "
            "as when a predictor separates the outcomes or a group has no events. map() and "
            "posterior() give an answer under a proper prior"
        )
    names = _labels(density, np.linalg.norm(level, axis=1) > 1e-3)
    return (
        f"the data do not determine {names}: other values fit equally well, as with collinear "
        "predictors or latent effects. Drop or fix one of them, or use posterior() under a "
        "proper prior"
    )


def _labels(density: Density, chosen: Array) -> str:
    program, labels = density.program, []
    for name, flags in program.coordinates.unpack(chosen).items():
        if flags.shape == program.declared.shapes[name] and not flags.all():
            labels += [f"{name}[{', '.join(map(str, index))}]" for index in np.argwhere(flags)]
        elif flags.any():
            labels.append(name)
    return listing(labels)
