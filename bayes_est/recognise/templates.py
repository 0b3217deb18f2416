"""What each registered family looks like in a graph, learnt by letting it declare its example."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cache, cached_property
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayes_est.base.arrays import Array, Tensor, Values
from bayes_est.compiler.unroll import evaluate
from bayes_est.errors import ModelError
from bayes_est.model import intake
from bayes_est.model.family import REGISTRY, Family
from bayes_est.model.parameters import Parameter
from bayes_est.model.text import parse_family
from bayes_est.recognise.kinds import KINDS, arguments, op_name, uncensored
from bayes_est.statistics.rows import Rows


class Template:
    def __init__(self, family: type[Family]) -> None:
        self.family, example = family, family.examples[0]
        self._estimator, extras = parse_family(example.model).with_row_values(dict(example.extras))
        digest = intake.digest(self._estimator, example.data, **extras)
        assert digest.rows is not None
        self._rows, self._statistic = digest.rows, digest.shaped
        self.op = op_name(self._declare(self._estimator, self._example, self._rows))
        self.kind = KINDS.get(self.op)

    @cached_property
    def _example(self) -> Values:
        estimator = self._estimator
        return estimator.complete(estimator.guess(self._statistic)) | estimator.known

    @staticmethod
    def _declare(estimator: Family, theta: Values, rows: Rows) -> Tensor:
        tensors = {name: pt.as_tensor(np.asarray(v, dtype=float)) for name, v in theta.items()}
        with pm.Model(model=None):
            return uncensored(estimator.observe(tensors, rows))

    def _slots(self, theta: Values, rows: Rows | None = None) -> list[Array]:
        rv = self._declare(self._estimator, theta, self._rows if rows is None else rows)
        return evaluate(arguments(rv), {})

    @cached_property
    def _base(self) -> list[Array]:
        return self._slots(self._example)

    def _moved(self, slots: list[Array]) -> Iterator[int]:
        pairs = enumerate(zip(self._base, slots, strict=True))
        return (i for i, (old, new) in pairs if not np.allclose(old, new, 1e-9, 0))

    @cached_property
    def parameters(self) -> dict[int, Parameter]:
        """The parameter that each argument of the distribution stands for."""
        found: dict[int, Parameter] = {}
        for parameter in self.family.parameters:
            value = self._example[parameter.name]
            if parameter.domain.constraint == "simplex":
                other = np.roll(value, 1, axis=-1)
            else:
                other = value / 2 if np.all(value) or np.ndim(value) == 2 else value - 1
            theta = self._example | self._estimator.derive(parameter.name, np.asarray(other))
            found |= dict.fromkeys(self._moved(self._slots(theta)), parameter)
        return found

    @cached_property
    def columns(self) -> dict[int, str]:
        """The extra column that each argument is, or that multiplies the parameter in it."""
        found: dict[int, str] = {}
        for name, extra in self._estimator.extras.items():
            if extra.conditions:
                doubled = self._rows.columns | {name: 2 * self._rows.columns[name]}
                slots = self._slots(self._example, replace(self._rows, columns=doubled))
                found |= dict.fromkeys(self._moved(slots), name)
        return found

    def constant(self, slot: int) -> float | None:
        """Of an argument that is neither, its value if that is one number whatever the data."""
        value = self._base[slot]
        return float(value.flat[0]) if np.ptp(value) == 0 else None

    @property
    def takes_censoring(self) -> bool:
        return "censored" in self._estimator.extras

    def power(self, slot: int, form: str, known: Values) -> float:
        """The argument is this power of the parameter in that form; −1 for an inverse matrix."""
        numbers = tuple((name, float(v)) for name, v in known.items() if np.ndim(v) == 0)
        return self._power(slot, form, numbers)

    @cache  # noqa: B019 - templates live as long as the registry
    def _power(self, slot: int, form: str, known: tuple[tuple[str, float], ...]) -> float:
        parameter = self.parameters[slot]
        if len(parameter.forms) == 1 and parameter.domain.lower != 0:
            return 1.0
        if parameter.domain.constraint == "simplex":
            return 1.0
        stated: dict[str, Any] = {name: np.asarray(value) for name, value in known}
        size = np.eye(self._rows.width) if parameter.domain.ndim == 2 else np.array(1.0)
        estimator, ends = self._estimator, []
        with suppress(ModelError):  # a form may rest on known values, as a Weibull's rate does
            estimator = self.family(**stated, **{form: parameter.domain.flat()})
        for factor in (0.5, 0.25):
            theta = self._example | estimator.complete(stated | {form: factor * size})
            ends.append(self._slots(theta)[slot].flat[0])
        return round(float(np.log2(ends[0] / ends[1])), 12)


@cache
def _template(family: type[Family]) -> Template:
    return Template(family)


def templates_for(op: str, linear: bool) -> list[Template]:
    families = (f for f in REGISTRY.values() if f.takes_predictors == linear and not f.wraps)
    alike = (template for template in map(_template, families) if template.op == op)
    # A parameter that is not an argument by itself would be left to its default prior, unseen.
    return [
        t
        for t in alike
        if len(t.parameters)
        == len(t.family.parameters)
        == len({p.name for p in t.parameters.values()})
    ]
