"""A compiled model with its numbers, and the starting points for exploring it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bayes_est.base.arrays import Array, Values, count_of
from bayes_est.compiler.kernel import Kernel
from bayes_est.engine.program import Program

type Objective = Callable[[Array], tuple[Array, Array]]
"""From coordinates (..., copies, size) to each copy's log density and gradient."""


_DRAWS_CONFIRMED, _WIDENED = 4, 3.0
CALLS_IN_A_SEARCH, _CORNERS = 500, 64
_WORTH_A_KERNEL = 1_000_000  # cells, past which leaving out the gradient repays compiling again


@dataclass(frozen=True, eq=False)
class Density:
    """Independent copies of one model, called copies: one for each group, or else just one.

    Arrays of coordinates have the shape (..., copies, size), and named values lead with
    (..., copies).
    """

    program: Program
    data: Array
    guesses: Sequence[Values] = ()
    """Declared values to start from, the likeliest first. Each may name only some variables."""
    one_mode: bool = False
    has_walls: bool = False
    """Whether the model may rule out values that its ranges allow, as a Potential can."""
    costly: bool = False
    """Whether other modes are looked for only along bounded coordinates, such as spreads."""

    @property
    def is_scouted(self) -> bool:
        return not (self.one_mode or self.costly)

    @property
    def copies(self) -> int:
        return len(self.data)

    @property
    def size(self) -> int:
        return self.program.coordinates.size

    def only(self, copies: Array) -> Density:
        guesses = [{name: value[copies] for name, value in g.items()} for g in self.guesses]
        return replace(self, data=self.data[copies], guesses=guesses)

    def objective(self, jacobian: bool) -> Objective:
        kernel = self.program.sampling_objective if jacobian else self.program.mode_objective

        def objective(x: Array) -> tuple[Array, Array]:
            out = kernel(x, self.data, calls=CALLS_IN_A_SEARCH)
            return np.where(np.isfinite(out).all(axis=-1), out[..., 0], -np.inf), out[..., 1:]

        return objective

    @property
    def seconds(self) -> float:
        """Roughly what one copy's value and gradient take. It follows from sizes alone, so that one
        seed gives one result on any machine."""
        return 1e-7 + kernel_seconds(self.program.sampling_objective)

    def levels(self, x: Array, jacobian: bool) -> Array:
        """The objective without its gradient."""
        kernel = self.program.sampling_objective if jacobian else self.program.mode_objective
        if jacobian and kernel.unrolled and kernel.cells > _WORTH_A_KERNEL:
            kernel = self.program.sampling_height
        found = kernel(x, self.data, calls=CALLS_IN_A_SEARCH)[..., 0]
        return np.where(np.isfinite(found), found, -np.inf)

    def heights(self, x: Array) -> Array:
        """The log density of coordinates, whose integral is that of prior times likelihood."""
        return self.levels(x, jacobian=True) - self.program.log_anchors

    def prior_draws(self, given: Values, rng: np.random.Generator) -> Values:
        """For the first copy, of each variable that can be drawn, with the others as given."""
        numbers = self.program.data.unpack(self.data[0])
        return self.program.prior_draws({k: v[0] for k, v in given.items()}, numbers, rng)

    def values(self, x: Array) -> Values:
        return self.program.reported.unpack(self.program.to_reported(x, self.data))

    @cached_property
    def ends(self) -> tuple[Array, Array]:
        """The least and the most that each reported number gets as the coordinates run out."""
        signs = np.random.default_rng(0).integers(-1, 2, (_CORNERS, 1, self.size))
        signs[:2] = np.reshape([-1, 1], (2, 1, 1))
        far = signs * np.where(self.program.bounded, 800.0, 1e300)
        with np.errstate(all="ignore"):
            found = self.program.to_reported(self.starts()[0] + far, self.data)
        found = np.where(abs(found) > 1e100, np.copysign(np.inf, found), found)
        lower, upper = np.fmin.reduce(found), np.fmax.reduce(found)
        reported, known = self.program.reported, lower < upper
        for name in self.program.simplexes:
            lower[:, reported.slices[name]], upper[:, reported.slices[name]] = 0.0, 1.0
        # A function of the unknowns may turn anywhere, so only its plainest limits are trusted.
        own = reported.pack({k: k in self.program.declared.shapes for k in reported.shapes}) > 0
        lower, upper = (
            np.where(known & (own | np.isin(end, (-1, 0, 1))), end, side * np.inf)
            for end, side in ((lower, -1), (upper, 1))
        )
        return lower, upper

    def terms(self, values: Values, batch: tuple[int, ...] = ()) -> tuple[Array, Array]:
        """Log prior and log likelihood of each copy at declared values."""
        packed = self.program.declared.pack(values, (*batch, self.copies))
        terms = self.program.to_terms(packed, self.data)
        return terms[..., 0], terms[..., 1]

    @cached_property
    def support_point(self) -> Values:
        """A central value of each prior."""
        return self.program.declared.unpack(self.program.support_point(self.data))

    def locate(self, values: Values, batch: tuple[int, ...] = ()) -> Array:
        """Coordinates of declared values; not finite where these are outside the support."""
        packed = self.program.declared.pack(self.support_point | values, (*batch, self.copies))
        return self.program.to_coordinates(packed, self.data)

    def confirm(self, draws: Values) -> bool:
        """Whether the compiled model is PyMC's at draws that lead with (draws, copies). If it is
        not, PyTensor takes over, and what was worked out before must be worked out again."""
        declared = self.program.declared
        packed = declared.pack(draws, (count_of(draws), self.copies))
        rng = np.random.default_rng(0)
        copies = rng.integers(self.copies, size=_DRAWS_CONFIRMED)
        # A fault that holds in one tail alone shows at the ends of some unknown's range.
        columns = np.resize(rng.permutation(declared.size).repeat(2), _DRAWS_CONFIRMED)
        sides = np.resize([1, -1], _DRAWS_CONFIRMED)
        ends = np.argmax(packed[:, copies, columns] * sides, axis=0)
        chosen = np.append(rng.integers(len(packed), size=_DRAWS_CONFIRMED), ends)
        copies = np.tile(copies, 2)
        values, data = packed[chosen, copies], self.data[copies]
        x = self.program.to_coordinates(values, data)
        # And one that keeps the draws out of a region shows only beyond them.
        with np.errstate(invalid="ignore"):
            inner, outer = np.split(x, 2)
            x = np.vstack([x, inner + _WIDENED * (outer - inner)])
        values, data = (np.vstack([part, part[_DRAWS_CONFIRMED:]]) for part in (values, data))
        usable = np.isfinite(x).all(axis=1)
        return self.program.confirm(x[usable], values[usable], data[usable])

    def starts(self) -> list[Array]:
        """Where to search from: the first guess and, if there may be several modes, the priors'
        centres, the other guesses, blends of these and dispersed points."""
        centre = self.locate({})
        centre = np.where(np.isfinite(centre), centre, 0.0)
        first, *others = (
            np.where(np.isfinite(x := self.locate(guess)), x, centre)
            for guess in self.guesses or [{}]
        )
        if not self.is_scouted:
            return [first]
        starts = [first, centre, *others, (first + centre) / 2]
        slices = self.program.coordinates.slices.values()
        singly = [slice(i, i + 1) for i in range(self.size)] if self.size <= 4 else []
        for where in singly or slices:
            starts.append(first.copy())
            starts[-1][:, where] = centre[:, where]
        reach = np.where(self.program.bounded, 2.0, abs(first - centre))
        jump = np.random.default_rng(0).uniform(0.5, 1.5, self.size) * reach
        starts += [first + jump, first - jump]
        return list({start.tobytes(): start for start in starts}.values())


def kernel_seconds(kernel: Kernel) -> float:
    return kernel.cells * (2e-10 if kernel.unrolled else 5e-9)
