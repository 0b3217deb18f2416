"""How well each rule classifies rows that it has not seen."""

import warnings
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from scipy import stats
from sklearn.base import clone

from bayes_est.base.arguments import whole_seed
from bayes_est.base.arrays import Array, Seed
from bayes_est.base.lazy import pd
from bayes_est.base.quiet import quietly
from bayes_est.base.text import Tabular, counted
from bayes_est.classify.core import decisions
from bayes_est.classify.core.baselines import Baseline, auc, by_shares
from bayes_est.classify.core.batches import separated
from bayes_est.classify.core.decisions import RULES, Rule
from bayes_est.classify.core.rules import Rules
from bayes_est.classify.core.targets import read_targets
from bayes_est.errors import (
    BayesEstWarning,
    DataError,
    LimitExceeded,
    ModelError,
    NoOptimum,
    listing,
)

MAX_SCORED_CELLS = 25_000_000
GIBBS_ROWS = 2000
"""The Gibbs rule draws a whole model for each row, so it is scored on about this many."""
_GIBBS_OPERATIONS, _FEWEST_GIBBS_ROWS = 2_000_000_000, 50
RULE_NAMES = {"bayes": "Bayes", "map": "MAP", "mle": "MLE", "gibbs": "Gibbs"}


class UnknownCategoryWarning(BayesEstWarning):
    """Values that training never saw were treated as missing."""


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation(Tabular):
    """What a classifier's `evaluate` gives: a `table` of scores by rule, `baselines` and
    `confusion()`.

    >>> X, y = [[0], [1], [2], [7], [8], [9]], list("aaabbb")
    >>> be.NaiveBayes().fit(X, y).evaluate(X, y, seed=1).confusion().shape
    (2, 2)
    """

    classifier: Rules
    X: Any
    """The rows that were scored."""
    positions: Array
    """Where each of them stood in the data given."""
    truth: Array
    """Each one's position in `classes_`."""
    log_probabilities: dict[Rule, Array]
    """(rows, classes), by rule. NaN in a row that the rule skipped or found impossible."""
    folds: int
    """0 for held-out rows."""
    seed: int
    failures: dict[Rule, str] = field(default_factory=dict)
    """Rules that gave no answer, and why."""
    notes: tuple[str, ...] = ()
    left_out: dict[str, str] = field(default_factory=dict)
    """Columns of a file that never reached the classifier, and why."""

    @property
    def scheme(self) -> str:
        rows = counted(len(self.truth), "row")
        return f"{self.folds}-fold cross-validation of {rows}" if self.folds else f"{rows} held out"

    @property
    def rule(self) -> Rule:
        """The classifier's own rule, if that answered every row."""
        own = self.log_probabilities.get(self.classifier.rule)
        return "bayes" if own is None or np.isnan(own).any() else self.classifier.rule

    def choices(self, rule: Rule) -> Array:
        """Positions in `classes_`; −1 where the rule gave no answer."""
        logs = self.log_probabilities[rule]
        answered = ~np.isnan(logs[:, 0])
        chosen = np.full(len(logs), -1)
        chosen[answered] = self.classifier._choices(logs[answered])
        return chosen

    def confusion(self, rule: Rule | None = None) -> Any:
        """A DataFrame of counts, with a row for each true class and a column for each chosen."""
        classes, chosen = self.classifier.classes_, self.choices(rule or self.rule)
        counts = np.zeros((len(classes), len(classes) + 1), dtype=int)
        np.add.at(counts, (self.truth, chosen), 1)
        index, columns = pd.Index(classes, name="true"), pd.Index(classes, name="chosen")
        return pd.DataFrame(counts[:, :-1], index, columns)

    @cached_property
    def table(self) -> Any:
        """One row for each rule. Accuracy has a 95% Wilson interval; means have standard errors."""
        rows = {rule: self._scores(rule) for rule in self.log_probabilities}
        return pd.DataFrame.from_dict(rows, orient="index").rename_axis("rule")

    def _scores(self, rule: Rule) -> dict[str, float]:
        logs, chosen, truth = self._scored(rule)
        test = stats.binomtest(int((chosen == truth).sum()), len(truth))
        low, high = test.proportion_ci(method="wilson")
        scores = {"accuracy": test.statistic, "accuracy_2.5%": low, "accuracy_97.5%": high}
        scores |= _mean("log_loss", self._surprise(rule)) | {"auc": auc(logs, truth)}
        if self.is_costed:
            _, incurred, rejected = self.losses(rule)
            scores |= _mean("loss", incurred) | {"rejected": float(rejected.mean())}
        return scores | {"rows": len(truth)}

    def _scored(self, rule: Rule) -> tuple[Array, Array, Array]:
        chosen = self.choices(rule)
        rows = chosen >= 0 if rule == "gibbs" else slice(None)
        return self.log_probabilities[rule][rows], chosen[rows], self.truth[rows]

    def _surprise(self, rule: Rule) -> Array:
        logs, chosen, truth = self._scored(rule)
        # A row that the rule finds impossible counts as an error of infinite log loss.
        return np.where(chosen < 0, np.inf, 0.0 - logs[np.arange(len(truth)), truth])

    @property
    def is_costed(self) -> bool:
        return self.classifier.loss is not None or self.classifier.reject_cost is not None

    @property
    def _costs(self) -> tuple[Array, float]:
        losses = decisions.loss_matrix(self.classifier.loss, self.classifier._labels)
        return losses, decisions.cost_of_rejecting(self.classifier.reject_cost)

    def losses(self, rule: Rule) -> tuple[Array, Array, Array]:
        """Each row's expected loss, the loss that it incurred, and whether it was rejected."""
        (logs, chosen, truth), (losses, cost) = self._scored(rule), self._costs
        risk = np.where(chosen < 0, np.inf, np.vecdot(np.exp(logs), losses.T[chosen]))
        incurred = np.where(chosen < 0, losses.max(axis=1)[truth], losses[truth, chosen])
        return np.minimum(risk, cost), np.where(risk > cost, cost, incurred), risk > cost

    @cached_property
    def baselines(self) -> dict[str, Baseline]:
        """By column of `table`: the log loss against that of the class shares, and any mean loss
        against that of the best constant choice. Both constants are the best for these rows."""
        found = {}
        if self.is_costed:
            losses, cost = self._costs
            best = (np.bincount(self.truth, minlength=len(losses)) @ losses).argmin()
            constant, name = (
                losses[self.truth, best],
                f"always choosing {self.classifier._labels[best]}",
            )
            if cost < constant.mean():
                constant, name = np.full(len(constant), cost), "rejecting every row"
            found["loss"] = Baseline.of(self.losses(self.rule)[1], constant, name)
        shares = by_shares(self.truth)
        found["log_loss"] = Baseline.of(self._surprise(self.rule), shares, "the class shares")
        return found

    @property
    def comparisons(self) -> list[str]:
        """A sentence on each of `baselines`."""
        names = {"loss": "mean loss", "log_loss": "log loss"}
        return [baseline.sentence(names[key]) for key, baseline in self.baselines.items()]

    def cells(self) -> tuple[list[str], list[list[str]]]:
        """The table as a header and rows of text. Where there are losses, they come first."""
        costs = ["Mean loss ± se", "Rejected"][
            : self.is_costed + (self.classifier.reject_cost is not None)
        ]
        rows = []
        for rule, score in self.table.iterrows():
            row = [_shown(score, "loss"), f"{score.rejected:.1%}"][: len(costs)] if costs else []
            interval = f"{score['accuracy_2.5%']:.1%} to {score['accuracy_97.5%']:.1%}"
            row += [f"{score.accuracy:.1%}", interval, _shown(score, "log_loss")]
            area = "–" if np.isnan(score.auc) else f"{score.auc:.3f}"
            rows.append([RULE_NAMES[rule], *row, area, f"{score.rows:,.0f}"])
        return ["Rule", *costs, "Accuracy", "95% interval", "Log loss ± se", "AUC", "Rows"], rows

    @property
    def remarks(self) -> list[str]:
        failures = [f"{RULE_NAMES[rule]} rule: {why}" for rule, why in self.failures.items()]
        return [*self.notes, *getattr(self.classifier, "notes_", ()), *failures]

    def _tabulate(self, most: int) -> tuple[str, list[list[str]]]:
        header, rows = self.cells()
        said = [f"Scores on {self.scheme}.", *self.comparisons, *self.remarks]
        return " ".join(said), [header, *rows]


def _mean(name: str, values: Array) -> dict[str, float]:
    with np.errstate(all="ignore"):
        error = values.std() / np.sqrt(len(values) - 1.0)
        return {name: float(values.mean()), f"{name}_se": float(error)}


def _shown(score: Any, name: str) -> str:
    value, error = score[name], score[f"{name}_se"]
    if not np.isfinite(value):
        return "∞"
    form = ".3f" if abs(value) < 1e4 else ".2e"
    return f"{value:{form}} ± {error:{form}}" if np.isfinite(error) else f"{value:{form}}"


def take(X: Any, rows: Array) -> Any:
    """Some rows of any container that a classifier accepts."""
    if hasattr(X, "iloc"):
        return X.iloc[rows]
    return X[rows] if hasattr(X, "shape") else [X[row] for row in rows]


def evaluate(
    classifier: Rules, X: Any, y: Any, held_out: bool | None, folds: int, seed: Seed
) -> Evaluation:
    seed = whole_seed(seed)
    X, y, _ = separated(X, y, None)
    targets, notes = read_targets(y), []
    length = X.shape[0] if hasattr(X, "shape") else len(X)
    if length != len(targets):
        raise DataError(f"X has {length:,} rows, but y has {len(targets):,}.")
    if strangers := [label for label in targets.classes if label not in classifier._labels]:
        raise DataError(
            f"The rows to score have classes that training did not: "
            f"{listing(map(repr, strangers))}. Leave those rows out, or train on some."
        )
    codes = targets.with_classes(classifier._labels).codes
    positions = np.flatnonzero(codes >= 0)
    X, truth = take(X, positions) if len(positions) < length else X, codes[positions]
    if targets.n_unlabelled:
        notes.append(f"Not scored, for lack of a label: {counted(targets.n_unlabelled, 'row')}.")
    if len(truth) * len(classifier.classes_) > MAX_SCORED_CELLS:
        raise LimitExceeded(
            f"Scoring may hold {MAX_SCORED_CELLS:,} probabilities, and {len(truth):,} rows of "
            f"{len(classifier.classes_):,} classes exceed that. Is the target an identifier or a "
            "measurement? If not, score a sample of the rows."
        )
    if held_out is None:
        held_out = not _was_fitted(classifier, X, truth, notes)
        if not held_out and len(truth) != classifier.training_.tally.n_seen:
            notes.append(
                "Some of these rows were fitted, so they are cross-validated among themselves. "
                "If they only look alike, pass held_out=True."
            )
    if len(truth) < 2 - held_out:
        raise DataError("There are too few labelled rows to score.")
    if not isinstance(folds, int | np.integer) or folds < 2:
        raise ModelError(f"folds must be a whole number, 2 or more, not {folds!r}.")
    folds, rng = 0 if held_out else min(folds, len(truth)), np.random.default_rng(seed)
    logs = {rule: np.full((len(truth), len(classifier.classes_)), np.nan) for rule in RULES}
    failures: dict[Rule, str] = {}
    gibbs_rows = min(GIBBS_ROWS, _GIBBS_OPERATIONS // (classifier._draw_cost() + 1))
    if gibbs_rows < _FEWEST_GIBBS_ROWS:
        failures["gibbs"] = "Not scored, since each row would need large covariances drawn."
        del logs["gibbs"]
    rule: Rule
    for fitted, rows in _splits(classifier, X, truth, folds, rng):
        some = rng.permutation(rows)[: -(-gibbs_rows // max(folds, 1))]
        # A rare category is bound to be absent from some fold.
        with quietly(UnknownCategoryWarning) if folds else nullcontext():
            read = fitted._read(take(X, rows) if folds else X)
            warnings.simplefilter("ignore", UnknownCategoryWarning)
            if len(some) < len(rows):
                drawn = fitted._read(take(X, some))
            else:
                some, drawn = rows, read
        if "gibbs" in logs:
            logs["gibbs"][some] = _log_probabilities(fitted._joint(drawn, "gibbs", rng))
        for rule in [other for other in logs if other != "gibbs"]:
            try:
                logs[rule][rows] = _log_probabilities(fitted._joint(read, rule))
            except NoOptimum as error:
                failures[rule] = str(error)
                del logs[rule]
    for rule in [other for other in logs if other != "gibbs"]:
        if impossible := int(np.isnan(logs[rule][:, 0]).sum()):
            notes.append(
                f"The {RULE_NAMES[rule]} rule finds {counted(impossible, 'row')} impossible "
                "under every class; each counts as an error."
            )
    return Evaluation(classifier, X, positions, truth, logs, folds, seed, failures, tuple(notes))


def _log_probabilities(joint: Array) -> Array:
    possible = np.isfinite(joint.max(axis=1))
    logs = np.full(joint.shape, np.nan)
    logs[possible] = decisions.normalised(joint[possible], log=True)
    return logs


def _splits(
    classifier: Rules, X: Any, truth: Array, folds: int, rng: np.random.Generator
) -> Iterator[tuple[Rules, Array]]:
    """Fitted classifiers, each with the rows that it has not seen. Folds are stratified."""
    if not folds:
        yield classifier, np.arange(len(truth))
        return
    fold = np.empty(len(truth), dtype=np.intp)
    fold[np.lexsort((rng.random(len(truth)), truth))] = np.arange(len(truth)) % folds
    for left_out in range(folds):
        rest = np.flatnonzero(fold != left_out)
        copy = clone(classifier).set_params(
            classes=classifier._labels, random_state=whole_seed(rng)
        )
        copy.fit(take(X, rest), classifier.classes_[truth[rest]])
        yield copy, np.flatnonzero(fold == left_out)


def _was_fitted(classifier: Rules, X: Any, truth: Array, notes: list[str]) -> bool:
    """Whether more of these rows match training rows than chance duplicates explain."""
    tally, known = classifier.training_.tally, classifier._marks()
    same_counts = np.array_equal(np.bincount(truth, minlength=len(tally.counts)), tally.counts)
    if known is None or not len(known):
        if not same_counts:
            notes.append(
                "The classifier holds no training rows to compare these with, so they are taken "
                "to be new. If they are not, pass held_out=False."
            )
        return same_counts
    marks = classifier._marks(X)
    assert marks is not None
    matches = int(np.isin(marks, known).sum())
    if len(marks) == tally.n_seen and np.isin(known, marks).all():
        return same_counts or np.array_equal(np.sort(marks), np.sort(known)) or _rare(known)
    # A new row matches about as often as a training row matches another (Good and Turing).
    copies = np.unique(known, return_counts=True)[1]
    repeated = int(copies[copies > 1].sum())
    if not repeated:
        return matches > 1 or matches == len(marks)
    table = [[matches, len(marks) - matches], [repeated, len(known) - repeated]]
    return bool(stats.fisher_exact(table, alternative="greater").pvalue < 0.01)


def _rare(marks: Array) -> bool:
    return bool(len(np.unique(marks)) > len(marks) / 2)
