"""The front door of every classifier: its checks, scores, report and saving."""

from __future__ import annotations

import os
from abc import abstractmethod
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bayes_est.base.arguments import whole_seed
from bayes_est.base.arrays import Seed
from bayes_est.classify.core.evaluation import Evaluation, evaluate
from bayes_est.classify.core.predictive import predictive_tree
from bayes_est.classify.core.rules import Rules
from bayes_est.storage.output import writable

if TYPE_CHECKING:
    from bayes_est.checks.crosscheck import CrossCheck
    from bayes_est.reporting.page import Section


class Classifier(Rules):
    def posterior_predictive(
        self, X: Any, y: Any = None, draws: int = 250, chains: int = 4, seed: Seed = None
    ) -> Any:
        """A DataTree for ArviZ, whatever the rule. Labels are coded as positions in `classes_`.

        `posterior["p"]` holds each draw's class probabilities, which show how uncertain they are.
        Their mean is not the Bayes probability: that is `constant_data["bayes_probability"]`,
        and `posterior_predictive["y"]` is drawn from it. `y` becomes `observed_data`.
        """
        self._method()
        return predictive_tree(self, X, y, draws, chains, seed)

    @property
    def model_(self) -> Any:
        """The `pm.Model`, yours to sample or extend. Priors are flat under the MLE rule."""
        from bayes_est.classify.core.model import joint_model

        method = self._method()
        return self._cached(("model", self._shares(method)), lambda: joint_model(self, method))

    def crosscheck(self, X: Any = None, seed: Seed = None) -> CrossCheck:
        """Whether PyMC agrees with the closed form, on the parameters and on the class
        probabilities of X (by default, of some training rows)."""
        from bayes_est.classify.core.crosscheck import crosscheck

        self._method()
        return crosscheck(self, X, self._seed if seed is None else whole_seed(seed))

    def evaluate(
        self, X: Any, y: Any, held_out: bool | None = None, folds: int = 10, seed: Seed = None
    ) -> Evaluation:
        """Accuracy and log loss of each rule. Rows that were not fitted are scored as they are;
        rows that were are cross-validated. `held_out` says which, in place of finding out."""
        self._method()
        return evaluate(self, X, y, held_out, folds, self._seed if seed is None else seed)

    def report(
        self,
        path: str | os.PathLike[str],
        X: Any,
        y: Any,
        held_out: bool | None = None,
        seed: Seed = None,
    ) -> Path:
        """Write one self-contained HTML file. X and y are scored as `evaluate` scores them."""
        from bayes_est.classify.core.report import page_for

        path = writable(path)
        return page_for(self.evaluate(X, y, held_out, seed=seed), self._report_sections).write(path)

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write the parameters and the statistics for `be.load`; no rows, unless `keep_rows`."""
        from bayes_est.storage.saving import save

        return save(self, path)

    @abstractmethod
    def _report_sections(self, evaluation: Evaluation) -> list[Section]: ...
