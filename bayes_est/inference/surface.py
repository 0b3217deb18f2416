"""The integral of a density of a few numbers, and the marginal of each.

It works in the variables as they were declared, so it shares neither the sampler's transforms nor
their Jacobians. Each number gets a grid of its own, along whose first axis it lies; how far their
totals differ is a measure of the error.
"""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayes_est.base.arrays import Array, Values
from bayes_est.distributions.lattice import Lattice, nodes_needed
from bayes_est.distributions.panels import Axis, Grid, integrate
from bayes_est.distributions.tabulated import Stretch, Tabulated
from bayes_est.engine.density import Density
from bayes_est.engine.hills import Hill
from bayes_est.errors import NoReference

ACCURACY = 1e-5
"""The most that the estimated error may be, as a share of the mass."""
MOST_NUMBERS = 8
"""Declared, of which at most four are free: the last of some shares is not."""
_NEGLIGIBLE = 34.0  # a fall in log mass past which a tail is cut off
_NEAR = np.array([0.0, 1.5, 3, 5, 8])
_WHOLE_LINE = Stretch(np.array(-np.inf), np.array(np.inf))
_STEPS = (0.75, 0.5, 0.33, 0.2)
_MOST_UNKNOWNS, _MOST_NODES = 4, 1_500_000
# Beyond three unknowns it has to be cheap. Up to three it may cost what a run of NUTS does.
_SECONDS, _SECONDS_IF_MANY, _LIKE_A_RUN, _MOST_SECONDS = 3.0, 0.3, 60_000, 20.0


class Chart:
    """The declared numbers from positions on the whole line, beginning with element `first`.

    The range of each follows from those before it: by an order, or by what is left of a simplex,
    whose last share takes no position.
    """

    def __init__(self, density: Density, first: int, example: Array) -> None:
        self._density, program = density, density.program
        declared = program.declared
        self._ends = [declared.pack(program.reported.unpack(end[0])) for end in density.ends]
        places = declared.unpack(np.arange(declared.size))
        self._simplexes = [places[name].tolist() for name in program.simplexes]
        self._orders = [
            sorted(places[k].tolist(), key=example.__getitem__) for k in program.ordered
        ]
        order = sorted(range(declared.size), key=lambda element: abs(element - first))
        self._last = [max(shares, key=order.index) for shares in self._simplexes]
        self.free = [element for element in order if element not in self._last]

    def stretch(self, element: int, known: dict[int, Array]) -> Stretch:
        lower, upper = (end[element] for end in self._ends)
        for shares in (each for each in self._simplexes if element in each):
            upper = 1.0 - sum(known.get(other, 0.0) for other in shares)
        for order in (each for each in self._orders if element in each):
            for other in known.keys() & order:
                end = known[other].clip(-1e300, 1e300)
                if order.index(other) < order.index(element):
                    lower = np.fmax(lower, end)
                else:
                    upper = np.fmin(upper, end)
        return Stretch(lower, upper)

    def values(self, u: Array) -> tuple[Values, Array]:
        """At positions u, with the log of the volume that a unit of position holds."""
        known: dict[int, Array] = {}
        slopes: Any = 0.0
        for column, element in enumerate(self.free):
            stretch = self.stretch(element, known)
            known[element] = stretch.value(u[..., column])
            slopes = slopes + stretch.log_slope(u[..., column])
        known |= {element: self.stretch(element, known).upper for element in self._last}
        packed = np.stack([known[element] for element in sorted(known)], axis=-1)
        return self._density.program.declared.unpack(packed), slopes

    def positions(self, packed: Array) -> Array:
        known: dict[int, Array] = {}
        columns = []
        for element in self.free:
            columns.append(self.stretch(element, known).position(packed[..., element]))
            known[element] = packed[..., element]
        return np.stack(columns, axis=-1)

    def log_density(self, u: Array) -> Array:
        density, (values, slopes) = self._density, self.values(u)
        values = {name: np.expand_dims(v, u.ndim - 1) for name, v in values.items()}
        logs = np.add(*density.terms(values, u.shape[:-1]))[..., 0] + slopes
        if density.program.tied:
            # Only its transform may say where a variable lives, and the density would not know.
            outside = np.isnan(density.locate(values, u.shape[:-1])).any(axis=(-2, -1))
            logs = np.where(outside, -np.inf, logs)
        return np.where(np.isfinite(logs), logs, -np.inf)


@dataclass(frozen=True, eq=False)
class Sheet:
    """A grid, whose points p lie at the positions origin + basis p of a chart."""

    chart: Chart
    grid: Grid | Lattice
    origin: Array
    basis: Array

    @property
    def log_total(self) -> float:
        return self.grid.log_total + float(np.linalg.slogdet(self.basis)[1])

    def at(self, points: Array) -> Array:
        return self.origin + points @ self.basis.T

    def marginal(self) -> Tabulated:
        (axis, density), unit = self.grid.along_first(), self.basis[0, 0]
        stretch = self.chart.stretch(self.chart.free[0], {})
        return Tabulated(Axis(self.origin[0] + unit * axis.edges), density / unit, stretch)


def affordable(density: Density, asked: bool) -> tuple[int, int]:
    """How many numbers are free, and how many nodes they may have. Unless quadrature was `asked`
    for, it is refused where it would be slow."""
    program = density.program
    shapes = [program.declared.shapes[name] for name in (*program.simplexes, *program.ordered)]
    free = program.declared.size - len(program.simplexes)
    if density.copies > 1 or free > _MOST_UNKNOWNS:
        count = density.copies * free
        raise NoReference(f"Quadrature takes up to four free unknowns, and there are {count:,}.")
    if density.size != program.declared.size or any(len(shape) != 1 for shape in shapes):
        raise NoReference("Quadrature takes numbers, orders and shares, but no constrained matrix.")
    seconds = _SECONDS if free <= 3 or asked else _SECONDS_IF_MANY
    floor = min(_LIKE_A_RUN, _MOST_SECONDS / density.seconds) * (free <= 3)
    budget = int(np.clip(seconds / density.seconds, floor, _MOST_NODES))
    if budget < max(free, 2) * nodes_needed(free, _STEPS[0]):
        raise NoReference("Quadrature would need too many evaluations of this model.")
    return free, budget


class Surface:
    def __init__(self, density: Density, hills: list[Hill], asked: bool = True) -> None:
        self._density, self._hills = density, hills
        self.size, self.budget = affordable(density, asked)
        example = self._declared(hills[0].x)
        self._charts = [Chart(density, first, example) for first in range(len(example))]
        # Panels take corners and several modes, and reach more digits, but need far more nodes.
        ways = [self._by_lattices] * bool(len(hills) == 1 and hills[0].smooth[0])
        if self.size <= 2:
            ways.insert(len(ways) * (density.seconds > 1e-6), self._by_panels)
        refusal = NoReference(
            "Quadrature of more than two unknowns needs a single smooth mode, and this has none."
        )
        for way in ways:
            try:
                with np.errstate(all="ignore"):
                    self.sheets = way()
            except NoReference as error:
                refusal = error
                continue
            self.log_total, self.error = self.sheets[0].log_total, _error(self.sheets)
            if self.error <= ACCURACY:
                return
            refusal = NoReference(f"Quadrature did not settle: its error may be {self.error:.0e}.")
        raise refusal

    def _declared(self, x: Array) -> Array:
        values = self._density.values(x)
        return self._density.program.declared.pack(values, x.shape[:-1])[..., 0, :]

    def _peak(self, chart: Chart, hill: Hill) -> tuple[Array, Array]:
        """Its position, and a lower factor of its covariance."""
        moves = hill.frame[0].T[:, None, :] / 4
        ahead, behind = (chart.positions(self._declared(hill.x + s * moves)) for s in (1, -1))
        if not np.isfinite(ahead - behind).all():
            raise NoReference("Quadrature could not measure the width of the posterior's peak.")
        upper = np.linalg.qr(2 * (ahead - behind), mode="r")
        return chart.positions(self._declared(hill.x)), upper.T * np.sign(np.diag(upper))

    def _by_lattices(self) -> list[Sheet]:
        charts, left = self._charts * (2 if len(self._charts) == 1 else 1), self.budget
        sheets: list[Sheet] = []
        for step in _STEPS:
            if len(charts) * nodes_needed(self.size, step) > left:
                break
            sheets = []
            for number, chart in enumerate(charts):
                peak = self._peak(chart, self._hills[0])
                sheets.append(self._lattice(chart, *peak, step, number / len(charts), left))
                left -= len(sheets[-1].grid.weighted_points()[1])
                if _error(sheets) > ACCURACY:
                    break
            if not 0.01 > _error(sheets) > ACCURACY:
                break
        if not sheets:
            raise NoReference("Quadrature would need too many evaluations of this model.")
        return sheets

    def along(self, points: Array, values: Array) -> Tabulated | None:
        """The marginal of a function with these values at points of the first sheet, if it is
        linear in them, as an intercept is in coefficients. It gets a lattice of its own."""
        sheet, (hill, *others) = self.sheets[0], self._hills
        if others or self.size == 1 or not hill.smooth[0] or not (line := _line(points, values)):
            return None
        (origin, root), slopes = (
            self._peak(sheet.chart, hill),
            np.linalg.solve(sheet.basis.T, line[1]),
        )
        turn, (unit, *_) = np.linalg.qr((slopes @ root)[:, None], mode="complete")
        root, centre = root @ turn * np.sign(unit), line[0] + slopes @ (origin - sheet.origin)
        with suppress(NoReference), np.errstate(all="ignore"):
            for step in _STEPS:
                own = self._lattice(sheet.chart, origin, root, step, 0.25, self.budget)
                if _error([sheet, own]) <= ACCURACY:
                    axis, density = own.grid.along_first()
                    edges = centre + abs(unit) * axis.edges
                    return Tabulated(Axis(edges), density / abs(unit), _WHOLE_LINE)
        return None

    def _lattice(
        self, chart: Chart, origin: Array, root: Array, step: float, offset: float, most: int
    ) -> Sheet:
        def log_density(points: Array) -> Array:
            return chart.log_density(origin + points @ root.T)

        return Sheet(chart, Lattice.over(log_density, self.size, step, offset, most), origin, root)

    def _by_panels(self) -> list[Sheet]:
        return [self._panels(chart) for chart in self._charts]

    def _panels(self, chart: Chart) -> Sheet:
        """The second axis follows a strong correlation."""
        (origin, root), *_ = peaks = [self._peak(chart, hill) for hill in self._hills]
        basis = np.eye(self.size)
        if self.size == 2 and root[1, 0] ** 2 > 0.7 * (root[1] @ root[1]):
            basis[1, 0] = root[1, 0] / root[0, 0]
        inverse = np.linalg.inv(basis)
        centres = [inverse @ (centre - origin) for centre, _ in peaks]
        spreads = [np.linalg.norm(inverse @ each, axis=1) for _, each in peaks]

        def log_density(points: Array) -> Array:
            return chart.log_density(origin + points @ basis.T)

        tolerance = 1e-9 if self._density.seconds < 1e-6 else ACCURACY / 2
        edges = _edges(log_density, centres, spreads)
        return Sheet(chart, integrate(log_density, edges, tolerance, self.budget), origin, basis)


def _error(sheets: list[Sheet]) -> float:
    totals = [sheet.log_total for sheet in sheets]
    return float(np.nan_to_num(np.max([np.ptp(totals), *(s.grid.error for s in sheets)]), nan=1))


def _line(points: Array, values: Array) -> tuple[float, Array] | None:
    """The level and slopes that give these values, if any do."""
    if not (np.isfinite(values).all() and np.ptp(values)):
        return None
    design, moves = np.column_stack([np.ones(len(points)), points]), values - values[0]
    line = np.linalg.solve(design.T @ design, design.T @ moves)
    exact = abs(design @ line - moves).max() < 1e-9 * np.ptp(values)
    return (values[0] + line[0], line[1:]) if exact else None


def _edges(log_density: Any, centres: list[Array], spreads: list[Array]) -> list[Array]:
    """Panels around each peak, widening outwards until the mass in them is negligible."""
    steps = np.r_[_NEAR, 8 * 2.5 ** np.arange(1, 48)]
    ladders = [
        np.unique(
            [c[i] + s[i] * np.r_[-steps, steps] for c, s in zip(centres, spreads, strict=True)]
        )
        for i in range(len(centres[0]))
    ]
    if not all(np.isfinite(ladder).all() and len(ladder) > 2 for ladder in ladders):
        raise NoReference("Quadrature could not measure the width of the posterior's peak.")
    logs = log_density(np.stack(np.meshgrid(*ladders, indexing="ij"), axis=-1))
    for i, ladder in enumerate(ladders):
        logs = logs + np.log(np.gradient(ladder)).reshape(-1, *[1] * (len(ladders) - 1 - i))
    edges = []
    for i, ladder in enumerate(ladders):
        profile = np.moveaxis(logs, i, 0).reshape(len(ladder), -1).max(axis=1)
        kept = np.flatnonzero(profile > logs.max() - _NEGLIGIBLE)
        if not len(kept) or kept[0] == 0 or kept[-1] == len(ladder) - 1:
            raise NoReference("The posterior's tails do not fall fast enough to integrate.")
        edges.append(ladder[kept[0] - 1 : kept[-1] + 2])
    return edges
