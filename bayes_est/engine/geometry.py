"""Linear coordinates in which a posterior is roughly standard normal, for NUTS to run in."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from bayes_est.base.arrays import Array, cholesky, transform
from bayes_est.engine.density import Density
from bayes_est.engine.frame import scales
from bayes_est.engine.hills import Hill, possible_starts

DENSE_UP_TO = 150  # coordinates in a copy; past this a full frame costs more than it saves
_NEGLIGIBLE = 9.0  # log of how much less mass a mode may hold and still get a chain
_MOST_LEADERS, _SOLVER_STEPS, _PROBE = 40, 30, 1e-3


@dataclass(frozen=True, eq=False)
class Geometry:
    """x = centre + frame z + z[leaders] followers."""

    centre: Array
    frame: Array
    """(copies, size, size), or (copies × size, 1, 1) when only scales are known."""
    modes: list[tuple[Array, Array]]
    """The position and spread of each mode that holds mass, for starting chains."""
    leaders: Array = field(default_factory=lambda: np.empty(0, dtype=np.int64))
    followers: Array = field(default_factory=lambda: np.empty((0, 1)))
    """How every coordinate moves with each of a few, as group effects do with an intercept."""

    def to_x(self, z: Array) -> Array:
        pieces = z.reshape(*z.shape[:-1], *self.frame.shape[:2])
        moves = transform(self.frame, pieces).reshape(z.shape)
        if len(self.leaders):
            moves += z[..., self.leaders] @ self.followers
        return self.centre + moves.reshape(*z.shape[:-1], *self.centre.shape)

    def to_z(self, x: Array) -> Array:
        scale = np.linalg.norm(self.frame, axis=-1, keepdims=True)
        pieces = (x - self.centre).reshape(scale.shape)
        z = np.linalg.solve(self.frame / scale, pieces / scale).ravel()
        if len(self.leaders):
            led = self.followers.T / scale[:, 0]
            own = np.eye(len(self.leaders)) + led[self.leaders]
            z -= led @ np.linalg.solve(own, z[self.leaders])
        return z


def survey(density: Density, hills: Callable[[], list[Hill]], likely: Array | None) -> Geometry:
    """`likely` holds rough draws of the coordinates, for a density whose mode is no guide."""
    likely = None if likely is None else _with_anchors(density, likely)
    if density.size > DENSE_UP_TO:
        with np.errstate(all="ignore"):
            return _large(
                density, possible_starts(density)[0] if likely is None else likely.mean(0)
            )
    if likely is not None:
        centre, sds = likely.mean(axis=0), likely[:, 0].std(axis=0)
        frame = (sds[:, None] * cholesky(np.corrcoef(likely[:, 0].T)))[None]
        if np.isfinite(frame).all():
            return Geometry(centre, frame, [(centre, frame)])
    found = hills()
    masses = np.nan_to_num([hill.log_mass for hill in found], nan=-np.inf, neginf=-np.inf)
    x, frames = np.stack([hill.x for hill in found]), np.stack([hill.frame for hill in found])
    main, copies = masses.argmax(axis=0), np.arange(density.copies)
    weighty = masses > masses.max(axis=0) - _NEGLIGIBLE
    ranks = [np.where(keep, rank, main) for rank, keep in enumerate(weighty) if keep.any()]
    modes = [(x[rank, copies], frames[rank, copies]) for rank in ranks or [main]]
    return Geometry(x[main, copies], frames[main, copies], modes)


def _with_anchors(density: Density, x: Array) -> Array:
    """Shares leave one direction of their coordinates open, in which these are standard normal."""
    program, rng = density.program, np.random.default_rng(0)
    named = program.coordinates.unpack(x)
    for name in program.simplexes:
        named[name] = named[name] + rng.standard_normal((*named[name].shape[:-1], 1))
    return program.coordinates.pack(named, x.shape[:-1])


def _large(density: Density, x: Array) -> Geometry:
    """Each coordinate has its own scale, and follows those of the smallest variables."""
    objective, leaders = density.objective(jacobian=True), list[int]()
    rough = scales(objective, x, density.program.bounded)
    plain = Geometry(x, rough.reshape(-1, 1, 1), [(x, rough)])
    places = (range(s.start, s.stop) for s in density.program.coordinates.slices.values())
    for each in sorted(places, key=len):
        leaders += each if len(leaders) + len(each) <= _MOST_LEADERS else ()
    if not leaders or density.copies > 1:
        return plain

    def bent(moves: Array) -> Array:
        """Rows times the curvature, in units of the scales."""
        lengths = np.maximum(abs(moves).max(axis=1, keepdims=True), 1e-300) / _PROBE
        steps = (moves / lengths * rough)[:, None]
        _, (behind, ahead) = objective(np.stack([x - steps, x + steps]))
        return (behind - ahead)[:, 0] * rough * lengths / 2

    moves = 1.0 * np.equal.outer(leaders, np.arange(density.size))
    moves = _settled(bent, moves, free=~moves.any(axis=0))
    curvature = moves @ bent(moves).T
    root = cholesky((curvature + curvature.T) / 2)
    if not np.isfinite(root).all():
        return plain
    followers = np.linalg.solve(root, moves) * rough
    followers[np.arange(len(leaders)), leaders] -= rough[0, leaders]
    return Geometry(x, plain.frame, plain.modes, np.array(leaders, dtype=np.int64), followers)


def _settled(bent: Callable[[Array], Array], moves: Array, free: Array) -> Array:
    """With the free coordinates where each move takes their mode, by conjugate gradients."""
    residual = direction = -bent(moves) * free
    square = (residual**2).sum(axis=1, keepdims=True)
    for _ in range(_SOLVER_STEPS):
        if not (square > 1e-8).any():
            break
        change = bent(direction) * free
        bend = (direction * change).sum(axis=1, keepdims=True)
        step = np.where((square > 1e-8) & (bend > 0), square / bend, 0.0)
        moves, residual = moves + step * direction, residual - step * change
        before, square = square, (residual**2).sum(axis=1, keepdims=True) * (step > 0)
        direction = residual + np.where(step > 0, square / before, 0.0) * direction
    return moves
