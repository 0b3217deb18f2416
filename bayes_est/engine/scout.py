"""A search for the modes that a climb from the data's own guess would miss.

Probes come from the priors, from scans through the best mode and from relabellings of each mode.
Those that stand higher than the known modes explain go uphill together, and are then climbed.
"""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import combinations

import numpy as np

from bayes_est.base.arrays import Array, Values, transform
from bayes_est.engine.density import Density, Objective
from bayes_est.engine.frame import scales
from bayes_est.engine.newton import Climb, Peak
from bayes_est.engine.program import PRIOR_DRAWS

MAX_MODES = 24
_SECONDS = 0.02  # by the density's own reckoning, for the probes and again for their ascent
_FEWEST_PROBES = 300  # of each kind; they still hit 1% of a prior three times
_CLIMBERS, _FEWEST_CLIMBERS, _STEPS = 400, 12, 40
_MOST_CELLS = 4_000_000
_SURPRISE, _DEPTH, _MISSES = 2.0, 60.0, 3
_MOST_LABELS, _MOST_SPREADS = 6, 12
_DOWN, _UP, _VAST, _VAGUE = (-1.5, -3.0, -6.0), (2.0, 5.0), 6.0, 0.15  # logarithmic distances
_RISE = 1e-3


def full_frame(objective: Objective, peak: Peak, bounded: Array) -> Array:
    """The peak's frame with a spread for its held coordinates too, which have no curvature."""
    usable = np.isfinite(peak.frame).all(axis=(-2, -1)) & peak.verified
    if usable.all() and not peak.held.any():
        return peak.frame
    rough = scales(objective, peak.x, bounded)[..., None] * np.eye(peak.x.shape[1])
    return np.where(usable[:, None, None], peak.frame + rough * peak.held[..., None], rough)


def further_peaks(density: Density, jacobian: bool, known: list[Peak]) -> list[Peak]:
    """Other than those known, of which the first is the highest. Some may be unverified."""
    if density.one_mode:
        return []
    if density.costly:
        return _along_spreads(density, jacobian, known)
    search, objective = _Search(density, jacobian, known), density.objective(jacobian)
    probes = np.concatenate([np.stack(density.starts()), *_probes(density, *search.hills[0])])
    search.send(search.chosen(probes, 1), search.chosen(_relabelled(density, known[0].x), 2))
    found: list[Peak] = []
    misses = 0
    while misses < _MISSES and len(found) <= MAX_MODES and (start := search.next()) is not None:
        peak = Climb(objective, start, density.program.bounded).run(known=known + found)
        if peak is None or not peak.verified.any():
            misses += 1
        if peak is not None:
            found.append(peak)
            search.add(peak)
            search.send(search.chosen(_relabelled(density, peak.x), 2))
    return found


def _along_spreads(density: Density, jacobian: bool, known: list[Peak]) -> list[Peak]:
    """Climbs from wherever the density rises again on the way out from the best mode. A spread of
    few groups has modes that show only once the rest have moved, so it gets more."""
    best, bounded, objective = known[0], density.program.bounded, density.objective(jacobian)
    moves = np.eye(density.size)[np.flatnonzero(bounded)[:_MOST_SPREADS], None]
    # At an end of its range, a coordinate has run far past anything of interest.
    origin, starts = np.where(best.side != 0, density.starts()[0], best.x), list[Array]()
    for ladder in (_DOWN, _UP) if len(moves) else ():
        heights = density.levels(x := origin + np.multiply.outer(ladder, moves), jacobian)
        before = np.concatenate([np.broadcast_to(best.logp, heights[:1].shape), heights[:-1]])
        starts += list(x[(heights > before + _RISE).any(axis=-1)])
    vague = (np.linalg.norm(best.frame, axis=-1) > _VAGUE) | best.held
    for move in (move for move in moves if (move * vague).any()):
        logp, slopes = objective(x := origin + np.multiply.outer(_DOWN[1:], move))
        # By the mode's wider frame, this is more than the rest could gain.
        hope = logp + (transform(best.frame.mT, slopes) ** 2).sum(axis=-1)
        starts += list(x[(hope > best.logp - _SURPRISE).any(axis=-1)])
        if not density.program.flat:  # a vast spread lets the centre side with its prior
            centre = np.where(np.isfinite(centre := density.locate({})), centre, origin)
            starts.append(np.where(move, origin + _VAST, centre))
    found: list[Peak] = []
    for start in starts:
        peak = Climb(objective, start, bounded).run(known=known + found)
        found += [peak] if peak else []
    return found


class _Search:
    def __init__(self, density: Density, jacobian: bool, known: list[Peak]) -> None:
        self._density, self._objective = density, density.objective(jacobian)
        self._levels = partial(density.levels, jacobian=jacobian)
        self.hills: list[tuple[Array, Array]] = []
        self._tops: list[tuple[Array, Array, Array]] = []
        self._x, self._logp = np.empty((0, *known[0].x.shape)), np.empty((0, density.copies))
        for peak in known:
            self.add(peak)

    def add(self, peak: Peak) -> None:
        frame = full_frame(self._objective, peak, self._density.program.bounded)
        spread = np.linalg.norm(frame, axis=-1, keepdims=True)
        # Nothing lies beyond the end of a range, so distance that way does not count.
        inverse = np.linalg.pinv(frame / spread) / spread.mT * (peak.side == 0)[:, None, :]
        self.hills.append((peak.x, frame))
        self._tops.append((peak.x, inverse, peak.logp))

    def _surprise(self, x: Array, logp: Array) -> Array:
        """How far the density stands above a heavy-tailed bell on each known peak."""
        power = x.shape[-1] + 2
        bells = [
            top - power * np.log1p((transform(inverse, x - centre) ** 2).sum(axis=-1) / 2 / power)
            for centre, inverse, top in self._tops
        ]
        return np.nan_to_num(logp - np.fmax.reduce(bells), nan=-np.inf, neginf=-np.inf)

    def _is_home(self, x: Array) -> Array:
        """Whether in every copy it has come within the bulk of a known peak."""
        squares = (
            (transform(inverse, x - centre) ** 2).sum(axis=-1) for centre, inverse, _ in self._tops
        )
        return (np.fmin.reduce(list(squares)) < 4 + x.shape[-1]).all(axis=-1)

    def chosen(self, x: Array, parties: int) -> Array:
        """Climbers, of which half are the most surprising probes, and half are taken evenly."""
        most = int(_SECONDS / _STEPS / (self._density.seconds * self._density.copies))
        most = parties * int(np.clip(most, _FEWEST_CLIMBERS, _CLIMBERS))
        if len(x) <= most:
            return x
        order = np.argsort(-self._surprise(x, self._levels(x)), axis=0, kind="stable")
        even = np.linspace(0, len(x) - 1, most // 2).astype(np.intp)
        return np.concatenate([np.take_along_axis(x, order[: most // 2, :, None], 0), x[even]])

    def send(self, *climbers: Array) -> None:
        x = np.concatenate(climbers)
        x, logp = _ascended(self._objective, x, self.hills[0][1], self._is_home)
        self._x, self._logp = np.concatenate([self._x, x]), np.concatenate([self._logp, logp])

    def next(self) -> Array | None:
        """For each copy, the highest of its surprising climbers; else its best mode."""
        best = np.fmax.reduce([top for *_, top in self._tops])
        promising = self._surprise(self._x, self._logp) > _SURPRISE
        promising &= ~(self._logp < best - _DEPTH)
        if not promising.any():
            return None
        chosen = np.where(promising, self._logp, -np.inf).argmax(axis=0), np.arange(len(best))
        start = self._x[chosen]
        # Its neighbours would lead where it leads.
        near = (transform(self._tops[0][1], self._x - start) ** 2).sum(axis=-1) < 1
        self._logp = np.where(near, -np.inf, self._logp)
        self._logp[chosen] = -np.inf
        return np.where(promising.any(axis=0)[:, None], start, self.hills[0][0])


def _ascended(
    objective: Objective, x: Array, frame: Array, is_home: Callable[[Array], Array]
) -> tuple[Array, Array]:
    """By steps that follow the sign of each slope, and grow while it holds. They need no scale,
    and never go down, so they stay on their own hill."""
    x, (logp, gradient) = x.copy(), objective(x)
    sign, step = np.sign(transform(frame.mT, gradient)), np.full(x.shape, 0.25)
    on = np.flatnonzero(np.isfinite(logp).any(axis=-1))
    for _ in range(_STEPS):
        if not len(on := on[~is_home(x[on]) & (step[on].max(axis=(1, 2)) > 1e-6)]):
            break
        trial = x[on] + transform(frame, np.nan_to_num(sign[on]) * step[on])
        level, gradient = objective(trial)
        gains, onward = level >= logp[on], np.sign(transform(frame.mT, gradient))
        taken = gains[..., None] & np.isfinite(onward)
        step[on] *= np.where(onward == sign[on], np.where(taken, 2.0, 0.8), 0.3)
        x[on], sign[on] = np.where(taken, trial, x[on]), np.where(taken, onward, sign[on])
        logp[on] = np.where(gains, level, logp[on])
    return x, logp


def _probes(density: Density, mode: Array, frame: Array) -> Iterator[Array]:
    """Whole draws; the mode with one variable drawn; and with one number drawn, which the others
    follow as their correlations say."""
    program, rng = density.program, np.random.default_rng(0)
    vectors = [
        where for where in program.coordinates.slices.values() if where.stop - where.start > 1
    ]
    kinds = 1 + len(vectors) + density.size
    count = np.clip(
        _SECONDS / kinds / density.seconds / density.copies, _FEWEST_PROBES, PRIOR_DRAWS
    )
    count = int(max(2, min(count, _MOST_CELLS // (kinds * mode.size))))
    drawn = _from_priors(density, mode, frame, count, rng)
    yield drawn
    for where in vectors:
        spliced = np.repeat(mode[None], count, axis=0)
        spliced[..., where] = drawn[..., where]
        yield spliced
    spread = np.linalg.norm(frame, axis=-1, keepdims=True)
    slopes = (frame / spread) @ (frame / spread).mT * spread.mT / spread
    for column in range(density.size if density.size > 1 else 0):
        yield mode + (drawn - mode)[..., column, None] * slopes[:, column]


def _from_priors(
    density: Density, mode: Array, frame: Array, count: int, rng: np.random.Generator
) -> Array:
    """Coordinates of prior draws. Under a prior that has none, they lie at all distances."""
    program, batch = density.program, (count,)
    spread = np.linalg.norm(frame, axis=-1)
    reach = np.where(program.bounded, 5.0, np.maximum(1000 * spread, 3 * abs(mode)))
    distances = np.minimum(spread, reach / 10) ** (share := rng.random((count, *mode.shape)))
    anywhere = mode + rng.choice([-1, 1], share.shape) * distances * reach ** (1 - share)
    at_mode = density.values(mode)
    many = density.prior_draws(at_mode, rng)
    values: Values = {k: _covering(v, count, rng)[:, None] for k, v in many.items()}
    if not values:
        return anywhere
    # An order is stated by a transform alone, which draws know nothing of.
    for name in set(program.ordered) & set(values):
        rising = at_mode[name].flat[0] < at_mode[name].flat[1]
        values[name] = np.sort(values[name])[..., :: 1 if rising else -1]
    x = density.locate(at_mode | values, batch)
    drawn = program.coordinates.pack({name: name in values for name in program.declared.shapes})
    return np.where((drawn > 0) & np.isfinite(x), x, anywhere)


def _covering(draws: Array, count: int, rng: np.random.Generator) -> Array:
    """So many, which for a single number are evenly spaced quantiles, in a random order."""
    if draws[0].size > 1:
        return draws[:count]
    ranks = ((np.arange(count) + 0.5) * len(draws) / count).astype(np.intp)
    return np.sort(draws, axis=0)[rng.permutation(ranks)]


def _relabelled(density: Density, mode: Array) -> Array:
    """With two labels of short vectors swapped, two single numbers swapped, or signs reversed."""
    packing, bounded = density.program.coordinates, density.program.bounded
    places = packing.unpack(np.arange(density.size))
    singles = [int(each) for each in places.values() if each.ndim == 0]
    swaps: list[list[tuple[Array, Array]]] = []
    for length in range(2, _MOST_LABELS + 1):
        axes = [
            np.moveaxis(each, each.shape.index(length), 0)
            for each in places.values()
            if length in each.shape
        ]
        for i, j in combinations(range(length), 2) if axes else ():
            pairs = [(each[i], each[j]) for each in axes]
            swaps += [pairs, *([pair] for pair in pairs if len(pairs) > 1)]
    alike = [(a, b) for a, b in combinations(singles[:12], 2) if bounded[a] == bounded[b]]
    swaps += [[(np.array(a), np.array(b))] for a, b in alike]
    shares = np.isin(np.arange(density.size), singles) & bounded
    found = [np.where(bounded, mode, -mode)]
    found += [np.where(np.isin(np.arange(density.size), v), -mode, mode) for v in places.values()]
    for pairs in swaps:
        found.append(swapped := mode.copy())
        for first, second in pairs:
            swapped[:, first], swapped[:, second] = mode[:, second], mode[:, first]
        # One of two shares is all that is stated of them, so it changes places with the rest.
        found += [np.where(shares, -swapped, swapped)] * bool(shares.any())
    return np.stack(found)[: max(2, _MOST_CELLS // mode.size)]
