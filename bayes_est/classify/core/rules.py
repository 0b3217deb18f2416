"""What every classifier does, given the density of a row under each class."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping
from typing import Any, Self

import numpy as np
from scipy import special
from sklearn.base import BaseEstimator, ClassifierMixin

from bayes_est.api.fit import Fit
from bayes_est.base.arguments import generator, whole_seed
from bayes_est.base.arrays import Array, Seed
from bayes_est.base.labelled import factorise, label_array, require_paired
from bayes_est.base.lazy import pd
from bayes_est.base.text import counted
from bayes_est.classify.core import decisions
from bayes_est.classify.core.arguments import restored, stored
from bayes_est.classify.core.decisions import RULES, Rule, normalised, require_choice
from bayes_est.classify.core.parts import Method, Part, Shares
from bayes_est.classify.core.targets import ClassTally, Targets, read_targets
from bayes_est.classify.core.training import Memo, NotFitted, Summary
from bayes_est.classify.core.training import Training as Training
from bayes_est.errors import DataError, ModelError, NoOptimum
from bayes_est.statistics.digest import Labels
from bayes_est.storage.record import History, Record


class Rules(ClassifierMixin, BaseEstimator, ABC):  # type: ignore[misc]
    """P(class | x) ∝ P(class) × density of x under that class.

    A subclass summarises training rows and gives the densities. Its constructor takes the
    parameters annotated here, besides its own.
    """

    rule: Rule
    class_prior: Any
    classes: Any
    loss: Any
    reject_cost: float | None
    random_state: Any
    engine: str
    history = History()

    # What a subclass supplies

    @abstractmethod
    def _summarise(self, X: Any, targets: Targets) -> Summary:
        """One batch, leaving out rows whose code is −1. Must not read or change fitted state."""

    @abstractmethod
    def _read(self, X: Any) -> Any:
        """Rows to classify, checked, in the form that the next two methods take."""

    @abstractmethod
    def _log_densities(self, rows: Any, method: Method) -> Array:
        """A new array (rows, classes) under the rule "bayes", "map" or "mle". NaN for a class
        without rows that the rule cannot describe."""

    @abstractmethod
    def _drawn_log_densities(
        self, rows: Any, method: Method, rng: np.random.Generator, draws: int | None
    ) -> Array:
        """(draws, rows, classes) under posterior draws. For `draws=None` the shape is
        (1, rows, classes), and every row has a draw of its own."""

    @abstractmethod
    def _parts(self, method: Method) -> list[Part]:
        """The independent parts of the class-conditional model, for PyMC."""

    def _check_parameters(self) -> None:
        require_choice("rule", self.rule, RULES)
        require_choice("engine", self.engine, ("auto", "pymc"))
        decisions.cost_of_rejecting(self.reject_cost)

    def _marks(self, X: Any = None) -> Array | None:
        """A hash of each row of X; without X, of the training rows or a sample of them. These
        keep training rows from being scored as held out."""
        return None

    def _sampled_log_densities(self, X: Any, method: Method, draws: list[Any]) -> Any:
        """For `crosscheck`: the rows read from X (or some training rows), and for each batch of
        them arrays (draws, rows, classes) that sum to their log densities, one for each independent
        factor. `draws` has the values of each of `_parts`. None leaves probabilities unchecked."""
        return None

    def _separable(self) -> Labels:
        """The columns that `_marginal` can choose among."""
        return ()

    def _marginal(self, columns: Labels) -> Self:
        """The same posterior, with all other columns and their unknowns integrated out."""
        raise NotImplementedError

    def _members(self) -> Mapping[str, "Rules"]:
        """For a stack, the classifiers of which it is a mean."""
        return {}

    def _draw_cost(self) -> int:
        """The operations on matrices that one draw of the model takes."""
        return 0

    def _aligner(self) -> Callable[[Any], Any] | None:
        """What puts a later batch's columns as they were in training."""
        return None

    def _require_statistics(self, action: str) -> None:
        """Raise if the model needs every row."""

    @abstractmethod
    def _describe_rows(self, X: Any) -> list[str]:
        """A few words on each row, for a report."""

    @abstractmethod
    def _record_parts(self) -> tuple[dict[str, Any], dict[str, Any], dict[str, Array]]:
        """The summary's settings, digests and arrays."""

    @classmethod
    @abstractmethod
    def _summary_from(cls, record: Record, classes: Labels) -> Summary: ...

    # Learning

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Learn from rows, a Dask collection or an iterator of batches. `y` may name a column."""
        from bayes_est.classify.core.batches import Learner, learn

        self._check_parameters()
        return self._fit_to(learn(Learner(self), X, y, sample_weight))

    def _fit_to(self, training: Training) -> Self:
        tally = training.tally
        if tally.n_incomplete and not tally.n_rows:
            raise DataError(
                "Every row has a missing value, and a covariance with stated priors learns from "
                "complete rows. Leave out estimator= to use every observed cell."
            )
        if not tally.n_rows:
            raise DataError("Found 0 sample(s) with a label and a weight above zero to learn from.")
        decisions.stated_shares(self.class_prior, tally.classes)
        decisions.loss_matrix(self.loss, tally.classes)
        self.__dict__.pop("history", None)
        return self._adopt(training, self._fresh_seed())

    def partial_fit(
        self, X: Any, y: Any = None, classes: Any = None, sample_weight: Any = None
    ) -> Self:
        """Add rows. The result equals one `fit` of all the rows so far; new classes may appear."""
        from bayes_est.classify.core.batches import Learner, learn

        self._check_parameters()
        if hasattr(self, "training_"):
            more = learn(Learner(self, classes, self._aligner()), X, y, sample_weight)
            return self._adopt(self.training_.merge(more), self._seed)
        training = learn(Learner(self, classes), X, y, sample_weight)
        return self._adopt(training, self._fresh_seed()) if training.tally.n_seen else self

    def _learn_batch(self, X: Any, y: Any, sample_weight: Any, classes: Any = None) -> Training:
        targets = read_targets(y, sample_weight, self._declared(classes))
        return Training(targets.tally(), self._summarise(X, targets))

    def _declared(self, classes: Any) -> Labels | None:
        given = self.classes if self.classes is not None else classes
        if given is None:
            return None
        codes, labels = factorise(given, "classes")
        if not labels or (codes < 0).any():
            raise ModelError("classes must list at least one label, with none missing.")
        by_position = [
            name
            for name in ("loss", "class_prior")
            if not (hasattr(value := getattr(self, name), "keys") or isinstance(value, str | None))
        ]
        if self.classes is not None and by_position and (np.diff(codes) <= 0).any():
            raise ModelError(
                f"{by_position[0]} follows the order of classes_, which is sorted, and classes= "
                f"is not. List them in sorted order, or give {by_position[0]} as a dict by class."
            )
        return labels

    def _adopt(self, training: Training, seed: int) -> Self:
        """Take this as all that has been learnt. Subclasses add their fitted attributes."""
        self.training_, self._seed, self._memo = training, seed, Memo()
        self.classes_ = label_array(training.tally.classes)
        self.class_count_ = training.tally.counts
        return self

    def _fresh_seed(self) -> int:
        state = self.random_state
        return whole_seed(state.randint(2**31) if hasattr(state, "randint") else state)

    def _cached[T](self, key: Hashable, make: Callable[[], T]) -> T:
        if key not in self._memo:
            self._memo[key] = make()
        found: T = self._memo[key]
        return found

    def _method(self, rule: Rule | None = None) -> Method:
        if not hasattr(self, "training_") or not self.training_.tally.n_rows:
            raise NotFitted(f"This {type(self).__name__} is not fitted yet. Call fit first.")
        self._check_parameters()
        return Method(rule or self.rule, self.engine, self._seed)

    @property
    def _labels(self) -> Labels:
        return self.training_.tally.classes

    def _shares(self, method: Method) -> Shares:
        stated = decisions.stated_shares(self.class_prior, self._labels)
        key = ("shares", method, None if stated is None else stated.tobytes())
        return self._cached(key, lambda: Shares(self.training_.tally, stated, method))

    @property
    def class_prior_(self) -> Array:
        """The probability of each class before a row is seen."""
        return self._shares(self._method()).expected

    @property
    def rows_used(self) -> str:
        self._method()
        tally = self.training_.tally
        classes = f"{len(tally.classes):,} class{'' if len(tally.classes) == 1 else 'es'}"
        incomplete = f" and {tally.n_incomplete:,} for a missing value" * bool(tally.n_incomplete)
        return (
            f"{counted(tally.n_rows, 'row')} in {classes}, "
            f"{tally.n_unlabelled:,} left out for a missing label{incomplete}"
        )

    # Predicting

    def _joint(self, rows: Any, rule: Rule | None = None, seed: Seed = None) -> Array:
        if (rule or self.rule) == "gibbs":
            state = self.random_state if seed is None else seed
            rng = generator(self._fresh_seed() if hasattr(state, "randint") else state)
            return self._drawn_joint(rows, rng, None)[0]
        method = self._method(rule)
        joint, shares = self._log_densities(rows, method), self._shares(method).expected
        joint += special.xlogy(1, shares)
        joint[:, shares == 0] = -np.inf
        for empty in np.flatnonzero(self.class_count_ == 0):
            if np.isnan(joint[:, empty]).any():
                raise NoOptimum(
                    f"There is no {method.rule.upper()} for class {self._labels[empty]!r}, which "
                    "has no rows. rule='bayes' gives it the prior predictive."
                )
        return joint

    def _drawn_joint(self, rows: Any, rng: np.random.Generator, draws: int | None) -> Array:
        method = self._method("bayes")
        joint = self._drawn_log_densities(rows, method, rng, draws)
        size = (1, joint.shape[1]) if draws is None else (draws, 1)
        return joint + special.xlogy(1, self._shares(method).draw(rng, size))

    def predict_joint_log_proba(self, X: Any) -> Array:
        """The discriminant values: log P(class) + log density of the row under it."""
        self._method()
        return self._joint(self._read(X))

    def predict_log_proba(self, X: Any) -> Array:
        return normalised(self.predict_joint_log_proba(X), log=True)

    def predict_proba(self, X: Any) -> Array:
        """One row for each row of X and one column for each of `classes_`."""
        return normalised(self.predict_joint_log_proba(X))

    def risks(self, X: Any) -> Array:
        """The expected loss of choosing each class."""
        return self.predict_proba(X) @ decisions.loss_matrix(self.loss, self._labels)

    def decision_function(self, X: Any) -> Array:
        """Scores whose largest is the prediction: log probabilities, or minus the risks where a
        loss is stated. With two classes, the second's score less the first's."""
        scores = self.predict_log_proba(X) if self.loss is None else -self.risks(X)
        scores = np.maximum(scores, -1e300)  # scikit-learn's metrics refuse infinities
        return scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores

    def _choices(self, joint: Array) -> Array:
        """Positions of the classes of least expected loss."""
        if self.loss is not None:
            return (normalised(joint) @ decisions.loss_matrix(self.loss, self._labels)).argmin(1)
        best = joint.argmax(axis=1)
        decisions.require_possible(joint[np.arange(len(joint)), best])
        return best

    def predict(self, X: Any) -> Array:
        """The class of least expected loss. `decide` also says which rows to reject."""
        choices = self._choices(self.predict_joint_log_proba(X))
        return self.classes_[choices]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of rows whose class is predicted."""
        require_paired({"X": X, "y": y, "sample_weight": sample_weight})
        return float(super().score(X, y, sample_weight))

    def decide(self, X: Any) -> Any:
        """A DataFrame of the best `label`, its `risk`, and whether rejecting the row costs less."""
        joint = self.predict_joint_log_proba(X)
        best = self._choices(joint)
        losses = decisions.loss_matrix(self.loss, self._labels)
        risk = np.vecdot(normalised(joint), losses.T[best])
        rejected = risk > decisions.cost_of_rejecting(self.reject_cost)
        columns = {"label": self.classes_[best], "risk": risk, "rejected": rejected}
        return pd.DataFrame(columns, index=X.index if hasattr(X, "iloc") else None)

    # The model, and checks of it

    def _all_parts(self, method: Method) -> list[Part]:
        shares = self._shares(method).part
        return [*([shares] if shares else []), *self._parts(method)]

    @property
    def fits_(self) -> dict[str, Fit]:
        """Each independent part of the model as an estimator's fit, priors filled in."""
        fits: dict[str, Fit] = {}
        for part in self._all_parts(self._method()):
            fits[part.name + "_" * (part.name in fits)] = part.fit
        return fits

    # Saving

    def to_record(self) -> Record:
        self._method()
        self._require_statistics("be saved")
        settings, digests, arrays = self._record_parts()
        tally = vars(self.training_.tally).copy()
        arrays = {"class_counts": tally.pop("counts"), **arrays}
        own = {"parameters": stored(self.get_params(deep=False)), "seed": self._seed, **tally}
        kind = next(c for c in type(self).__mro__ if c.__module__.startswith("bayes_est."))
        return Record(kind.__name__, settings | own, digests, arrays)

    @classmethod
    def from_record(cls, record: Record) -> Self:
        settings, classes = record.settings, tuple(record.settings["classes"])
        counts = np.reshape(record.arrays["class_counts"], len(classes)).astype(float)
        rows = (settings[name] for name in ("n_rows", "n_unlabelled", "n_incomplete"))
        training = Training(ClassTally(classes, counts, *rows), cls._summary_from(record, classes))
        classifier = cls(**restored(settings["parameters"]))
        classifier._check_parameters()
        return classifier._adopt(training, settings["seed"])
