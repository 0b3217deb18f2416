"""The front door of the classifiers of tables."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from bayes_est.base.arrays import Seed
from bayes_est.classify.core.classifier import Classifier
from bayes_est.classify.core.evaluation import Evaluation
from bayes_est.classify.table.model import TableRules

if TYPE_CHECKING:
    from bayes_est.reporting.page import Section


class TableClassifier(TableRules, Classifier):
    def plot(self, X: Any = None, y: Any = None, seed: Seed = None) -> Any:
        """A Matplotlib figure of decision regions and class densities, with these rows or with
        the training rows."""
        from bayes_est.classify.table.regions import plot_classifier

        return plot_classifier(self, X, y, seed)

    def _report_sections(self, evaluation: Evaluation) -> list[Section]:
        from bayes_est.classify.table.report import sections

        return sections(self, evaluation)
