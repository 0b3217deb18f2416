"""The two PyMC forms of an estimator on its data: row by row, and collapsed."""

from collections import OrderedDict
from collections.abc import Callable
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt

from bayes_est.base.arrays import Array, Tensor, Values
from bayes_est.compiler.copies import replaced
from bayes_est.engine.density import Density
from bayes_est.engine.pooling import SHAPES, curvatures
from bayes_est.engine.priors import (
    Declarer,
    Range,
    Space,
    centre_of,
    prior_numbers,
    skeleton,
    space_of,
)
from bayes_est.engine.program import Program
from bayes_est.errors import DataError
from bayes_est.model.family import Family
from bayes_est.model.shapes import Shapes
from bayes_est.statistics.digest import ROWS_KEPT, Digest
from bayes_est.statistics.rows import Rows

_PROGRAMS: OrderedDict[Any, Program] = OrderedDict()
_PROGRAMS_KEPT = 128


class Blueprint:
    """An estimator on a digest, split into structure and numbers."""

    def __init__(self, estimator: Family, digest: Digest) -> None:
        self.estimator, self.digest = estimator, digest
        self.shapes = Shapes(estimator, digest)
        self.statistic = digest.shaped
        self.numbers: Values = {f"known.{k}": v for k, v in estimator.known.items()}
        for form, prior in [*estimator.priors.items(), ("prior", estimator.joint)]:
            self.numbers |= dict(prior_numbers(prior, form)) if prior else {}
        self.per_group = set(self.shapes.per_group_numbers)
        self.ranges: dict[str, Range] = {}
        self.narrowed: set[str] = set()
        self._ends: dict[str, tuple[Array, Array]] = {}
        self._find_ranges()
        for name, array in self.statistic.arrays().items():
            self.numbers[f"statistic.{name}"] = array
            self.per_group.add(f"statistic.{name}")

    def _find_ranges(self) -> None:
        """Each variable lives where its prior, its domain and the data all allow."""
        from_data = self.estimator.bounds(self.statistic)
        for form, prior in self.estimator.priors.items():
            domain, support = self.estimator.parameter(form).domain, prior.support()
            if domain.constraint or support is None:
                continue
            least, most = from_data.get(form, (-np.inf, np.inf))
            if self.estimator.is_shared(form):
                least, most = np.asarray(least).max(), np.asarray(most).min()
            ends = {
                "lower": np.maximum(np.maximum(support[0], domain.lower), least),
                "upper": np.minimum(np.minimum(support[1], domain.upper), most),
            }
            if np.any(ends["lower"] >= ends["upper"]):
                raise DataError(f"The data rule out every value of {form} that {prior} allows.")
            self.ranges[form] = Range.between(*ends.values())
            self._ends[form] = ends["lower"], ends["upper"]
            # PyMC may know no transform for a mixture of different supports.
            differs = np.any(ends["lower"] != support[0]) or np.any(ends["upper"] != support[1])
            if differs or prior.name == "Mixture":
                self.narrowed.add(form)
            for end in self.ranges[form].ends:
                self.numbers[f"{form}:{end}"] = np.asarray(ends[end])
                if np.ndim(ends[end]) > domain.ndim:
                    self.per_group.add(f"{form}:{end}")

    def _declare(self, numbers: Values, grouped: bool, for_user: bool) -> Values:
        """Declare the unknowns in the current model, and return theta."""
        estimator, declarer = self.estimator, Declarer(numbers)
        theta = {name: numbers[f"known.{name}"] for name in estimator.known}
        guess = self._guess() if for_user else {}

        def options(form: str) -> dict[str, Any]:
            chosen = self._placement(form, grouped, for_user)
            if form in self.ranges and (form in self.narrowed or not for_user):
                ends = {end: numbers[f"{form}:{end}"] for end in self.ranges[form].ends}
                chosen["default_transform"] = self.ranges[form].transform(ends)
                if for_user:  # the prior's own centre may lie outside the range
                    chosen["initval"] = np.broadcast_to(guess[form], chosen["shape"])
            return chosen

        def add(form: str, variable: Tensor) -> None:
            for name, value in estimator.derive(form, variable).items():
                dims = self._placement(name, grouped, for_user).get("dims")
                theta[name] = value if name == form else pm.Deterministic(name, value, dims=dims)

        if joint := estimator.joint:
            for form, conditional in declarer.joint(joint, estimator.conditionals).items():
                distribution = conditional(theta, self._space(form))
                domain = estimator.parameter(form).domain
                add(form, declarer.named(form, *distribution, domain, **options(form)))
        for form, prior in estimator.priors.items():
            domain = estimator.parameter(form).domain
            pool = self.ranges[form] if f"{form}:precision" in numbers else None
            add(form, declarer.declare(form, prior, domain, pool, **options(form)))
        for name, value in estimator.derive_jointly(theta).items():
            pm.Deterministic(name, value, dims=self._placement(name, grouped, for_user).get("dims"))
        return theta

    def _space(self, form: str) -> Space:
        return space_of(self.estimator.parameter(form).domain, (self.shapes.width,))

    def _placement(self, name: str, grouped: bool, for_user: bool) -> dict[str, Any]:
        dims = [dim for dim in self.shapes.dims[name] if grouped or dim != "group"]
        shape = tuple(len(self.shapes.coords[dim]) for dim in dims)
        return {"shape": shape} | ({"dims": tuple(dims)} if for_user and dims else {})

    def _guess(self) -> Values:
        guess = self.estimator.guess(self.statistic)
        pooled = self.estimator.guess(self.digest.statistic.pooled().take(0))
        guess = {k: pooled[k] if self.estimator.is_shared(k) else v for k, v in guess.items()}
        return {
            form: _inside(value, *self._ends[form]) if form in self._ends else value
            for form, value in self.estimator.as_stated(guess).items()
        }

    def _collapsed_likelihood(self, numbers: Values, theta: Values) -> None:
        fields = {name: numbers[f"statistic.{name}"] for name in self.statistic.arrays()}
        statistic = type(self.statistic)(**fields)
        pm.Potential("y", (self.estimator.collapsed(theta, statistic) + statistic.log_base).sum())

    def user_model(self, rows: Rows | None) -> Any:
        """With an observed variable if there are rows, otherwise collapsed."""
        numbers = {
            name: pt.as_tensor(np.asarray(v, dtype=float)) for name, v in self.numbers.items()
        }
        with pm.Model(coords=self.shapes.coords, model=None) as model:
            theta = self._declare(numbers, self.digest.groups is not None, for_user=True)
            if rows is None:
                self._collapsed_likelihood(numbers, theta)
            else:
                self._observe(model, theta, rows)
        return model

    def _observe(self, model: Any, theta: Values, rows: Rows) -> None:
        if rows.whole_weights and rows.frequencies.sum() <= ROWS_KEPT:
            rows = rows.repeated()
        model.add_coord("row", np.arange(len(rows)))
        for name in theta:
            if "group" in self.shapes.dims.get(name, ()):
                theta[name] = theta[name][rows.codes]
        self.estimator.observe(theta, rows, dims=self.shapes.observed_dims(rows))
        if rows.weights is not None:
            pm.Potential("weights", ((rows.weights - 1) * self._row_logp(theta, rows)).sum())

    def _row_logp(self, theta: dict[str, Tensor], rows: Rows) -> Tensor:
        """Built on stand-ins, because `pm.logp` would clone the model's random variables."""
        stand_ins = {name: value.type() for name, value in theta.items()}
        with pm.Model(model=None) as scratch:
            y = self.estimator.observe(stand_ins, rows)
        logp = pm.logp(y, scratch.rvs_to_values[y])
        return replaced([logp], {stand_ins[k]: v for k, v in theta.items()})[0]

    def density(self, one_mode: bool) -> Density:
        """The collapsed form. Independent groups are copies of the model for a single group."""
        copies = self.shapes.copies
        numbers = everything = self.numbers | self._pooling_numbers()
        if self.shapes.independent_groups:
            numbers = {k: v[0] if k in self.per_group else v for k, v in numbers.items()}
        estimator = self.estimator
        structure = (
            type(estimator),
            estimator.structure(),
            tuple((form, skeleton(prior)) for form, prior in estimator.priors.items()),
            estimator.joint and skeleton(estimator.joint),
            tuple(self.ranges.items()),
            tuple((name, np.shape(value)) for name, value in numbers.items()),
        )
        program = _cached(structure, lambda: self._program(numbers))
        guesses = [
            {k: np.broadcast_to(v, (copies, *program.declared.shapes[k])) for k, v in guess.items()}
            for guess in self._guesses()
        ]
        return Density(program, program.data.pack(everything, (copies,)), guesses, one_mode)

    def _pooling_numbers(self) -> Values:
        """Where the likelihood alone puts each variable under a hyperprior, and how firmly."""
        pooled = [
            form
            for form, prior in self.estimator.priors.items()
            if prior.hierarchical and form in self.ranges
            if (prior.name, self.ranges[form].kind) in SHAPES
        ]
        if not pooled:
            return {}
        flat = Blueprint(self.estimator.flat, self.digest)
        density = flat.density(one_mode=True)
        (x,) = density.starts()
        with np.errstate(all="ignore"):
            precision = curvatures(density.objective(jacobian=False), x, density.program.bounded)
        numbers = {}
        for part, packed in (("estimate", x), ("precision", precision)):
            values = density.program.coordinates.unpack(packed)
            for form in pooled:
                if flat.ranges[form] == self.ranges[form]:
                    value = values[form] if flat.shapes.independent_groups else values[form][0]
                    numbers[f"{form}:{part}"] = value
        return numbers

    def _guesses(self) -> list[Values]:
        """The data's own guess, then the same with a variable at each component of its prior."""
        estimator, guess = self.estimator, self._guess()
        centres = [
            {form: centre_of(part, self._space(form))}
            for form, prior in estimator.priors.items()
            for _, part in prior.mixed
            if part.proper
        ]
        if estimator.joint:
            location = estimator.joint_variables[0]
            centres += [{location: part["mu"]} for _, part in estimator.joint.mixed]
        return [guess, *(guess | centre for centre in centres)]

    def _program(self, numbers: Values) -> Program:
        inputs = {
            name: pytensor.shared(np.array(value, dtype=float), shape=np.shape(value))
            for name, value in numbers.items()
        }
        grouped = self.digest.groups is not None and not self.shapes.independent_groups
        with pm.Model(model=None) as model:
            self._collapsed_likelihood(inputs, self._declare(inputs, grouped, for_user=False))
        return Program(model, inputs, list(self.shapes.dims))


def _inside(value: Array, lower: Array, upper: Array) -> Array:
    """The value, or where that is out of range, a point within the end that it passed."""
    nearest = np.clip(value, lower, upper)
    step = np.minimum(np.maximum(abs(nearest), abs(value - nearest)) + (value == 0), upper - lower)
    return nearest + step / 10 * ((value <= lower) * 1.0 - (value >= upper))


def _cached(structure: Any, build: Callable[[], Program]) -> Program:
    program = _PROGRAMS.pop(structure, None) or build()
    _PROGRAMS[structure] = program
    if len(_PROGRAMS) > _PROGRAMS_KEPT:
        _PROGRAMS.popitem(last=False)
    return program
