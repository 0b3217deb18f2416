from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property
from types import MappingProxyType
from typing import Any, Self

import numpy as np

from bayes_est.api.estimator import Estimator
from bayes_est.base.arrays import Array, Frozen, Numbers, Tensor, Values, expand
from bayes_est.base.lazy import pm, pt
from bayes_est.conjugate.law import Law
from bayes_est.conjugate.product import Product
from bayes_est.distributions.hurdle import ZeroOr
from bayes_est.errors import ModelError
from bayes_est.families.bernoulli import Bernoulli
from bayes_est.families.chance import CHANCE
from bayes_est.families.lognormal import LogNormal
from bayes_est.families.parameters import NON_NEGATIVE, Example
from bayes_est.model.family import Conditional
from bayes_est.model.parameters import Parameter
from bayes_est.priors.prior import Prior, format_value
from bayes_est.statistics.hurdled import Hurdled
from bayes_est.statistics.rows import Rows

_DATA = [2.1, 0, 5.6, 1.2, 0, 9.3, 3.9, 4.2, 0, 0, 0.8, 2.9]
_NO_MOMENTS = (
    "Strictly, the mean of log-normal amounts has no posterior moments unless the prior rules out "
    "vast spreads. Its mean, sd and expected losses are averages over draws, which never reach "
    "those. Its quantiles and probabilities are unaffected."
)


class Hurdle(Estimator):
    """Zeros, or else a positive amount, such as revenue for each visitor.

    `amount` is an estimator of positive measurements, such as `LogNormal()` or `Gamma()`, whose
    parameters keep their names. `p` is the chance of an amount, and the result `mean` is the mean
    over all rows, zeros included.
    """

    parameters = (CHANCE,)
    options = ("amount",)
    support = NON_NEGATIVE
    kind = "continuous"
    wraps = True
    compared = {
        "mean": "mean {y} per row: That mean counts the zeros.",
        "p": "share of rows with {y}",
    }
    examples = (
        Example(
            "Beta, with Gamma",
            "Hurdle(Gamma(alpha=2.5, beta=Gamma(alpha=6, beta=8)), p=Beta(alpha=2, beta=3))",
            _DATA,
        ),
        Example(
            "Beta, with NormalInverseGamma",
            "Hurdle(LogNormal(prior=NormalInverseGamma(mu=0, kappa=0.5, alpha=30, beta=10)), "
            "p=Beta(alpha=2, beta=3))",
            _DATA,
        ),
    )

    amount: Estimator
    chance: Bernoulli

    def __init__(
        self, amount: Any = None, *, p: Any = None, shared: Any = None, **others: Any
    ) -> None:
        if others:
            raise ModelError(
                f"Hurdle takes p= and shared=, not {min(others)}=. State the amounts' parameters "
                "inside it, as in Hurdle(LogNormal(sigma=1))."
            )
        _require_positive(amount)
        # The amounts' parameters and arguments count as this estimator's own.
        own = vars(self)
        own |= {k: getattr(amount, k) for k in ("joint_priors", "kinked", "suggestion")}
        own["parameters"] = (CHANCE, *amount.parameters)
        own["needs"] = f"amounts above 0, and among them {amount.needs}"
        names = {*(self._checked_shared(shared or ()) or ()), *amount.arguments.get("shared", ())}
        own["chance"] = chance = Bernoulli(p=p, shared=names & {"p"})
        own["amount"] = amount = amount.replace(shared=names - {"p"})
        common = {"shared": tuple(sorted(names))} if names else {}
        own["arguments"] = MappingProxyType({**chance.arguments, **amount.arguments, **common})

    # Stating it

    def parameter(self, form: str) -> Parameter:  # type: ignore[override]
        return next(parameter for parameter in self.parameters if form in parameter.forms)

    def _part(self, form: str) -> Estimator:
        return self.chance if form == "p" else self.amount

    def replace(self, **changes: Any) -> Self:
        own = {key: changes.pop(key, self.arguments.get(key)) for key in ("p", "shared")}
        amount = changes.pop("amount", self.amount.replace(shared=None))
        return type(self)(amount.replace(**changes) if changes else amount, **own)

    def __repr__(self) -> str:
        own = (f"{k}={format_value(v)}" for k, v in self.arguments.items() if k in ("p", "shared"))
        return f"Hurdle({', '.join([repr(self.amount.replace(shared=None)), *own])})"

    def __reduce__(self) -> tuple[Any, ...]:
        return _rebuild, (self.amount, self.arguments.get("p"), self.arguments.get("shared"))

    @cached_property
    def priors(self) -> dict[str, Prior]:
        return self.chance.priors | self.amount.priors

    @cached_property
    def known(self) -> Values:
        return self.chance.known | self.amount.known

    def derive(self, form: str, value: Array) -> Values:
        return self._part(form).derive(form, value)

    def in_form(self, form: str, value: Array) -> Array:
        return self._part(form).in_form(form, value)

    def structure(self) -> tuple[Any, ...]:
        return type(self.amount), self.amount.structure(), self.chance.structure()

    def notation(self) -> str:
        return f"{self.amount.notation()} with probability p, and otherwise 0"

    # The mean over all rows

    @property
    def derived(self) -> Mapping[str, str]:
        heavy = isinstance(self.amount, LogNormal) and "variance" not in self.known
        return {"mean": _NO_MOMENTS if heavy else ""} if self.unknowns else {}

    def complete(self, values: Values) -> Values:
        values = super().complete(values)
        if not self.unknowns or not set(self.unknowns) <= set(values):
            return values
        most = max(np.ndim(values[form]) for form in self.unknowns)  # shared ones lack an axis
        theta = self.known | {k: expand(v, max(0, most - np.ndim(v))) for k, v in values.items()}
        with np.errstate(all="ignore"):
            return values | {"mean": self.likelihood(theta).mean()}

    def derive_jointly(self, theta: Values) -> Values:
        from pymc.distributions.moments.means import mean
        from pytensor.graph.replace import vectorize_graph

        single = {name: pt.dscalar() for name in theta}
        try:
            each = mean(self._unregistered(single, Rows({"y": np.ones(())})))
        except NotImplementedError:
            raise ModelError(f"PyMC knows no mean of {self.amount.family} amounts.") from None
        each = single["p"] * pt.switch(pt.isnan(each), np.inf, each)
        return {"mean": vectorize_graph(each, {single[k]: pt.as_tensor(theta[k]) for k in theta})}

    # The data

    @property
    def why_no_statistics(self) -> str | None:
        return self.amount.why_no_statistics

    def check_rows(self, columns: Values) -> tuple[Array, Callable[[int], str]] | None:
        if (rule := self.amount.check_rows(columns)) is None:
            return None
        return rule[0] & (columns["y"] > 0), lambda row: f"0, or {rule[1](row)}"

    def _with_defaults(self, rows: Rows) -> Rows:
        extras = {k: np.full(rows.y.shape, each.default) for k, each in self.amount.extras.items()}
        return replace(rows, columns=rows.columns | extras)

    def statistics(self, rows: Rows) -> Hurdled:
        amounts = self.amount.statistics(self._with_defaults(rows[rows.y > 0]))
        return Hurdled.of(amounts, rows.total(1.0 * (rows.y == 0)))

    # The PyMC model

    def _unregistered(self, theta: Values, rows: Rows) -> Tensor:
        with pm.Model(model=None):
            amount = self.amount.observe(theta, self._with_defaults(rows))
        amount.name = None
        return amount

    def observe(self, theta: Values, rows: Rows, **options: Any) -> Tensor:
        from bayes_est.engine.internals import hurdle

        return hurdle("y", theta["p"], self._unregistered(theta, rows), observed=rows.y, **options)

    def collapsed(self, theta: Values, s: Hurdled) -> Tensor:
        return self.chance.collapsed(theta, s.trials) + self.amount.collapsed(theta, s.amounts)

    def conditionals(self, arguments: Values) -> dict[str, Conditional]:
        return self.amount.conditionals(arguments)

    def guess(self, s: Hurdled) -> Values:
        amounts = self.amount.guess(s.amounts) if self.amount.unknowns else {}
        return self.chance.guess(s.trials) | amounts

    def bounds(self, s: Hurdled) -> Mapping[str, tuple[Numbers, Numbers]]:
        return self.amount.bounds(s.amounts)

    def possible(self, theta: Values) -> Numbers:
        return self.amount.possible(theta)

    def improper(self, s: Hurdled) -> Array:
        amounts = self.amount.improper(s.amounts) if self.amount.unknowns else False
        return self.chance.improper(s.trials) | amounts

    def without_ties(self, s: Hurdled) -> Hurdled:
        return Hurdled.of(self.amount.without_ties(s.amounts), s.zeros)

    # The closed form

    def _mixture_law(self, width: int) -> None:
        """Each part has its own."""

    def conjugate(self, width: int) -> Law:
        return Product((self.chance.prior_law(width), self.amount.prior_law(width)))

    def update_law(self, prior: Product, s: Hurdled) -> Law:
        chance, amount = prior.parts
        chance = self.chance.updated(chance, s.trials)
        return Product((chance, self.amount.updated(amount, s.amounts)))

    def log_evidence(self, prior: Product, s: Hurdled) -> Array:
        chance, amount = prior.parts or (prior, prior)
        of_zeros = self.chance.log_evidence(chance, s.trials)
        return of_zeros + self.amount.log_evidence(amount, s.amounts)

    def predict_from(self, law: Product, **conditions: Array) -> Frozen:
        chance, amount = law.parts
        return ZeroOr(self.chance.predictive(chance).mean(), self.amount.predictive(amount))

    def likelihood(self, theta: Values, **conditions: Array) -> Frozen:
        return ZeroOr(theta["p"], self.amount.likelihood(theta))


def _require_positive(amount: Any) -> None:
    if not isinstance(amount, Estimator):
        raise ModelError("Hurdle needs an estimator of the amounts, as in Hurdle(LogNormal()).")
    allows = amount.support.allows
    positive = (allows and not allows(np.array(-1.0))) or amount.known.get("lower", -1) >= 0
    if amount.kind != "continuous" or not positive or {"p", "mean"} & set(amount.keywords()):
        raise ModelError(
            f"Hurdle takes a family of positive measurements, such as LogNormal, Gamma or Weibull, "
            f"and {amount.family} is not one."
        )
    if amount.condition_rules() or amount.with_row_values({})[1]:
        raise ModelError("Hurdle takes no known values that differ by row.")


def _rebuild(amount: Estimator, p: Any, shared: Any) -> Hurdle:
    return Hurdle(amount, p=p, shared=shared)
