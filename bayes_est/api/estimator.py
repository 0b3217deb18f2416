"""The front door of a family."""

import inspect
from abc import ABCMeta
from collections.abc import Callable, Iterable, Sequence
from functools import wraps
from inspect import Parameter as Keyword
from inspect import Signature
from typing import Any, ClassVar

import numpy as np

from bayes_est.api.fit import Fit
from bayes_est.api.template import placeholder_rows
from bayes_est.base.arguments import generator, require_counts
from bayes_est.base.arrays import Seed
from bayes_est.base.lazy import xr
from bayes_est.inference.from_family import FamilyStatement
from bayes_est.model.batches import digest_batches
from bayes_est.model.family import Family
from bayes_est.results.outcomes import require_room

_SHOWN = {
    "fit",
    "prior_predictive",
    "replace",
    "arguments",
    "priors",
    "known",
    "unknowns",
    "has_proper_prior",
}


def _shown(names: Iterable[str]) -> list[str]:
    """The rest answer the package's questions, and would bury these in help and completion."""
    return [name for name in names if name in _SHOWN or name.startswith("__")]


class _Listing(ABCMeta):
    def __dir__(cls) -> list[str]:
        return _shown(super().__dir__())


class Estimator(Family, metaclass=_Listing):
    """A likelihood with priors, as an immutable value. Subclass it to add a family.

    Each parameter takes a `Prior`, a number if it is known, or nothing for its default.
    Raises ModelError for one that is stated wrongly.

    >>> be.Normal(mu=be.Prior("Normal", mu=0, sigma=10), sigma=2).fit([1.2, 0.7]).n
    2
    """

    __signature__: ClassVar[Signature]

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if "examples" not in vars(cls):
            return
        cls.__signature__ = Signature(_keywords(cls.keywords()))
        cls.__doc__ = f"{inspect.cleandoc(cls.__doc__ or '')}\n\n{_usage(cls)}"
        if "fit" not in vars(cls):
            cls.fit = _with_keywords(cls.fit, cls.fit_keywords)  # type: ignore[method-assign]

    def fit(
        self, data: Any, *, weights: Any = None, by: Any = None, shared: Any = None, **extras: Any
    ) -> Fit:
        """Reduce data to its statistics.

        data: a value for each row, or a table for a family of vectors; or an iterator of batches,
            or a Dask collection.
        weights: a frequency for each row.
        by: a group's label for each row; of several columns, the groups are their combinations.
        shared: names of parameters that all groups have in common.

        Any other keyword is one number, or one for each row. A row with a missing value is left
        out and counted; a value outside the support raises DataError.
        """
        estimator = self if shared is None else self.replace(shared=shared)
        estimator, columns = estimator.with_row_values({"weights": weights, "by": by} | extras)
        return Fit.of(estimator, digest_batches(estimator, data, **columns))

    def prior_predictive(
        self,
        draws: int = 500,
        seed: Seed = None,
        n: int | None = None,
        data: Any = None,
        **columns: Any,
    ) -> Any:
        """Unknowns from the prior and the data that they lead to, as a DataTree, before any fit.

        Each data set has `n` rows: by default as many as the `columns` have, or else 20. Those
        are the other arguments of `fit`, such as `trials=` or `by=`. `data` gives a regression its
        predictors, or a table its form. Raises ImproperPrior.

        >>> be.Binomial().prior_predictive(seed=1, n=3, trials=50).prior_predictive["y"].shape
        (1, 500, 3)
        """
        if n is None:
            beside = [v for k, v in self.with_row_values(columns)[1].items() if k != "shared"]
            n = max((len(column) for column in beside if np.ndim(column)), default=20)
        require_counts(draws=draws, n=n)
        require_room(draws, n)
        if data is None:
            data = placeholder_rows(self, n, columns)
        elif self.takes_predictors:
            columns.setdefault("y", np.zeros(len(data)))
        form, rng = self.fit(data, **columns).reduced(), generator(seed)
        # Placeholders must not narrow a range, as data do that of a uniform's end.
        values, prior = FamilyStatement(form.estimator, form.digest.emptied()).prior(draws, rng)
        simulated = form.outcomes.prior_predictive(values, rng)["prior_predictive"]
        return xr.DataTree.from_dict({"prior": prior, "prior_predictive": simulated})

    def __dir__(self) -> list[str]:
        return _shown(super().__dir__())


def _keywords(names: Iterable[str]) -> list[Keyword]:
    return [Keyword(name, Keyword.KEYWORD_ONLY, default=None) for name in names]


def _with_keywords(fit: Callable[..., Fit], names: Sequence[str]) -> Any:
    """`fit` under a signature that names the family's own columns."""
    named: Any = wraps(fit)(lambda *arguments, **keywords: fit(*arguments, **keywords))
    *common, _ = inspect.signature(Estimator.fit).parameters.values()
    named.__signature__ = Signature([*common, *_keywords(names)], return_annotation="Fit")
    return named


def _usage(family: type[Estimator]) -> str:
    lines = ["Each takes a Prior, a known value, or nothing; a wrong one raises ModelError."]
    for each in family.parameters:
        default = f"by default {each.default}" if each.default else "required"
        lines.append(f"    {' or '.join(each.forms)}: {each.domain.description}; {default}.")
    if family.joint_priors:
        lines.append(f"    prior: {' or '.join(family.joint_priors)}, in place of those.")
    example = family.examples[0]
    columns = "".join(f", {name}={value!r}" for name, value in example.extras.items())
    call = f">>> fit = be.parse({example.model!r}).fit({example.data!r}{columns})"
    return "\n".join([*lines, "", call])
