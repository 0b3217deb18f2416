"""Classes that are normal, with one of four kinds of covariance."""

from dataclasses import replace
from typing import Any

import numpy as np

from bayes_est.api.estimator import Estimator
from bayes_est.base.arrays import diagonal
from bayes_est.classify.core.decisions import Rule, require_choice
from bayes_est.classify.core.training import Training
from bayes_est.classify.table.classifier import TableClassifier
from bayes_est.classify.table.features import FeatureTable
from bayes_est.classify.table.summary import ColumnModel, Form, Plan
from bayes_est.errors import DataError, ModelError
from bayes_est.families.mvnormal import MvNormal
from bayes_est.families.normal import Normal

COVARIANCES = ("full", "shared", "diagonal", "spherical")


class GaussianClassifier(TableClassifier):
    """x | class ~ MvNormal(mu[class], cov[class]), with the parameters integrated out.

    `covariance` is "full" (quadratic discriminant analysis), "shared" (linear), "diagonal"
    (Gaussian naive Bayes) or "spherical" (one variance for each class). `estimator=MvNormal(...)`
    states priors or a known covariance; under "diagonal", `Normal(...)` does so for every column.
    Missing values are marginalised at prediction, and training uses every observed cell.

    Without `estimator`, "full" and "shared" also take columns of labels, as indicators; `labels`
    names columns of numbers that stand for labels, and `logs=True` adds the logarithm of each
    column that is never negative. With it they take numbers only, leave out incomplete rows and
    count those in `n_missing_`.

    >>> GaussianClassifier().fit([[0], [1], [2], [9]], [0, 0, 0, 1]).predict([[8.9]])
    array([1])
    """

    def __init__(
        self,
        covariance: str = "full",
        estimator: Estimator | None = None,
        *,
        labels: Any = None,
        logs: bool = False,
        rule: Rule = "bayes",
        class_prior: Any = None,
        classes: Any = None,
        loss: Any = None,
        reject_cost: float | None = None,
        random_state: Any = None,
        engine: str = "auto",
    ) -> None:
        self.covariance, self.estimator = covariance, estimator
        self.labels, self.logs = labels, logs
        self.rule, self.class_prior, self.classes, self.loss = rule, class_prior, classes, loss
        self.reject_cost, self.random_state, self.engine = reject_cost, random_state, engine

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = self.estimator is None and self.covariance in ("full", "shared")
        return tags

    def _check_parameters(self) -> None:
        super()._check_parameters()
        require_choice("covariance", self.covariance, COVARIANCES)

    def _plan(self, table: FeatureTable) -> Plan:
        given, names = self.estimator, table.names
        if not isinstance(given, MvNormal | Normal | None):
            raise ModelError(f"estimator= takes MvNormal(...), not {given!r}.")
        if given is None or not given.arguments:
            if (form := Form(self.covariance, self.logs)).is_joint:
                return Plan.by_type(table, form, labels=self.labels)
            self._require_numbers(table)
            return Plan(names, form=form)
        self._require_numbers(table)
        if isinstance(given, Normal) and self.covariance == "diagonal":
            return Plan(terms=tuple(ColumnModel((name,), given) for name in names))
        if isinstance(given, Normal) or not self._has_structure(given):
            raise ModelError(
                f"covariance={self.covariance!r} does not go with estimator={given!r:.200}. "
                "'full' and 'shared' take MvNormal(...); 'diagonal' takes Normal(...), for every "
                "column; and each takes MvNormal with a known cov of its own form."
            )
        if self.covariance == "shared" and "cov" not in given.known:
            given = given.replace(shared=["cov", *given.arguments.get("shared", ())])
        return Plan(terms=(ColumnModel(names, given),))

    def _has_structure(self, estimator: MvNormal) -> bool:
        if self.covariance in ("full", "shared"):
            return True
        if (cov := estimator.known.get("cov")) is None:
            return False
        variances = diagonal(cov) if self.covariance == "diagonal" else np.full(len(cov), cov[0, 0])
        return bool(np.array_equal(cov, np.diag(variances)))

    def _require_numbers(self, table: FeatureTable) -> None:
        if self.logs or self.labels is not None:
            raise ModelError(
                "labels= and logs= need covariance='full' or 'shared', and no estimator=."
            )
        pairs = zip(table.names, table.holding_numbers(), strict=True)
        for name in (name for name, numeric in pairs if not numeric):
            try:
                table.numbers((name,))
            except DataError as error:
                advice = (
                    f"NaiveBayes takes columns of labels, such as {name!r}; so does a full or "
                    "shared covariance under the default priors."
                )
                error.args, error.problem = (f"{error} {advice}",), f"{error.problem} {advice}"
                raise

    def _learn_batch(self, X: Any, y: Any, sample_weight: Any, classes: Any = None) -> Training:
        training = super()._learn_batch(X, y, sample_weight, classes)
        for term, digest in training.summary.digests.values():
            if term.estimator.kind == "vector" and digest.n_missing:
                counts, rows, incomplete = digest.statistic.count, digest.n_rows, digest.n_missing
                tally = replace(training.tally, counts=counts, n_rows=rows, n_incomplete=incomplete)
                return replace(training, tally=tally)
        return training
