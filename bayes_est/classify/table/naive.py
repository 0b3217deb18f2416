"""Columns that are independent given the class, each with a likelihood of its own."""

from collections.abc import Iterator, Mapping
from numbers import Real
from typing import Any

from bayes_est.api.estimator import Estimator
from bayes_est.classify.core.decisions import Rule
from bayes_est.classify.table.classifier import TableClassifier
from bayes_est.classify.table.features import FeatureTable
from bayes_est.classify.table.summary import ColumnModel, Form, Plan
from bayes_est.errors import ModelError, listing
from bayes_est.families.normal import Normal
from bayes_est.families.text import parse
from bayes_est.model.batches import require_statistics
from bayes_est.statistics.digest import Labels


class NaiveBayes(TableClassifier):
    """P(x | class) is a product over columns. Numbers are Normal and the rest Categorical, unless
    `columns` says otherwise:

        {"visits": Poisson()}                          a column, by name or by position
        {"sales": (Binomial(), {"trials": "visits"})}  with what `fit` takes beside the data
        {("red", "green"): Multinomial()}              several columns as one vector
        {"note": None}                                 left out
        Categorical()                                  every column

    `m` is the m-estimate's sample size: (n_a + m/k) / (n_c + m) for k categories. Without it each
    category starts from one count.

    >>> clf = NaiveBayes().fit([["red", 1.0], ["red", 1.2], ["blue", 3.0]], ["a", "a", "b"])
    >>> clf.predict([["red", 1.1]]).tolist()
    ['a']
    """

    def __init__(
        self,
        columns: Any = None,
        m: float | None = None,
        *,
        rule: Rule = "bayes",
        class_prior: Any = None,
        classes: Any = None,
        loss: Any = None,
        reject_cost: float | None = None,
        random_state: Any = None,
        engine: str = "auto",
    ) -> None:
        self.columns, self.m = columns, m
        self.rule, self.class_prior, self.classes, self.loss = rule, class_prior, classes, loss
        self.reject_cost, self.random_state, self.engine = reject_cost, random_state, engine

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = True
        return tags

    def _check_parameters(self) -> None:
        super()._check_parameters()
        if self.m is not None and not (isinstance(self.m, Real) and 0 < float(self.m) < 1e300):
            raise ModelError(
                f"m must be a positive number, not {self.m!r}. For no smoothing, use rule='mle'."
            )

    def _require_statistics(self, action: str) -> None:
        values = self.columns.values() if isinstance(self.columns, Mapping) else [self.columns]
        for value in values:
            if value is not None:
                require_statistics(_estimator_and_extras(value)[0], action)

    @property
    def _m(self) -> float | None:
        return self.m

    def _plan(self, table: FeatureTable) -> Plan:
        numeric, terms, taken = list[Any](), list[ColumnModel](), set[Any]()
        for names, value in self._stated(table):
            if twice := taken & set(names):
                raise ModelError(f"columns= models {listing(map(repr, twice))} twice.")
            taken |= set(names)
            for term in _terms(names, value, table):
                if term.estimator == Normal():
                    numeric += term.columns
                else:
                    terms.append(term)
        taken |= {name for term in terms for name in term.extra_columns}
        rest = Plan.by_type(table, Form(), taken)
        return Plan((*numeric, *rest.numeric), (*terms, *rest.terms))

    def _stated(self, table: FeatureTable) -> Iterator[tuple[Labels, Any]]:
        if not isinstance(self.columns, Mapping):
            yield from [] if self.columns is None else [(table.names, self.columns)]
            return
        known = set(table.names)
        for key, value in self.columns.items():
            keys = key if isinstance(key, tuple) and key not in known else (key,)
            if value is None:  # a column that is to be left out need not be there
                keys = tuple(k for k in keys if k in known or not isinstance(k, str))
            yield tuple(k if k in known else table.column(k, "columns=") for k in keys), value


def _estimator_and_extras(value: Any) -> tuple[Estimator, Mapping[str, Any]]:
    estimator, extras = value if isinstance(value, tuple) and len(value) == 2 else (value, {})
    estimator = parse(estimator) if isinstance(estimator, str) else estimator
    if not isinstance(estimator, Estimator) or not isinstance(extras, Mapping):
        raise ModelError(
            f"columns= maps names to estimators, as in {{'visits': Poisson()}}; {value!r:.80} "
            "is not one."
        )
    return estimator, extras


def _terms(names: Labels, value: Any, table: FeatureTable) -> list[ColumnModel]:
    if value is None:
        return []
    estimator, extras = _estimator_and_extras(value)
    if estimator.takes_predictors:
        raise ModelError(f"{estimator.family} needs predictors, so it cannot model a column.")
    for key, extra in estimator.extras.items():
        if extra.default is None and key not in extras:
            raise ModelError(
                f"{estimator.family} needs {key}: write ({estimator.family}(), "
                f"{{{key!r}: ...}}), with a number or the name of a column."
            )
    for key, source in extras.items():
        if not (isinstance(source, Real) or (isinstance(source, str) and source in table.names)):
            raise ModelError(f"{key} must be a number or the name of a column, not {source!r:.80}.")
    together = estimator.has_vector_rows
    groups = [names] if together else [(name,) for name in names]
    return [ColumnModel(columns, estimator, dict(extras)) for columns in groups]
