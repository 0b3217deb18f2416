"""A saved classifier, applied to the rows of a file."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import clone

from bayes_est.base.lazy import pd
from bayes_est.base.quiet import quietly
from bayes_est.base.text import counted
from bayes_est.classify.core.batches import Learner
from bayes_est.classify.core.evaluation import UnknownCategoryWarning
from bayes_est.classify.core.training import Training
from bayes_est.cli.reading import reduce_scan
from bayes_est.cli.source import ColumnRoles, Named
from bayes_est.cli.stored import Predictor, Stored
from bayes_est.errors import DataError, ModelError, listing
from bayes_est.tables.options import ReadOptions
from bayes_est.tables.scan import Scan
from bayes_est.tables.tables import FileTable, open_table


@dataclass(frozen=True)
class Features:
    columns: dict[Any, str]
    """The file's column for each of the classifier's."""
    is_text: bool = False

    def of(self, frame: Any) -> Any:
        table = frame.reindex(columns=list(self.columns.values()))  # those not read are missing
        table = table.set_axis(list(self.columns), axis=1)
        return table.iloc[:, 0] if self.is_text else table


class StoredClassifier(Stored):
    def __init__(
        self, classifier: Any, stored: Mapping[str, Any], columns: Sequence[str], named: Named
    ) -> None:
        if strangers := named.keys() - {"target", "text", "weights"}:
            raise ModelError(f"A classifier takes no --{min(strangers)}.")
        self.fitted, self._given, self._chosen = classifier, {**stored, **named}, list(columns)
        self.columns = {**named, **{key: name for key, name in stored.items() if name}}
        self._unknown: Counter[Any] = Counter()
        self._roles = classifier.file_columns()
        names = getattr(
            classifier, "feature_names_in_", self._roles["numbers"] + self._roles["labels"]
        )
        self._fitted_names = list(names) if all(isinstance(name, str) for name in names) else []
        given = (self._given.get(key) for key in ("target", "text"))
        self.names = [*(self._chosen or self._fitted_names), *filter(None, given)]

    def _scan(
        self, table: FileTable, target: str | None, weights: str | None
    ) -> tuple[Scan, Features]:
        features, others = self._features(table), [name for name in (target, weights) if name]
        theirs, roles = features.columns, self._roles
        numbers = [theirs[name] for name in roles["numbers"]] + ([weights] if weights else [])
        labels = [theirs[name] for name in roles["labels"]]
        known = {theirs[name]: each for name, each in roles["known"].items()}
        known |= {target: self.fitted.classes_.tolist()} if target else {}
        text, used = [], {*numbers, *labels}
        if features.is_text:
            text, used = [theirs["text"]], {theirs["text"]}
        elif target:  # new rows may bring the first values of a column that was empty so far
            used |= set(filter(table.has, theirs.values()))
        columns = [*(name for name in theirs.values() if name in used), *others]
        scan = table.select(
            columns or table.columns[:1], numbers=numbers, labels=labels, text=text, known=known
        )
        return scan, features

    def _features(self, table: FileTable) -> Features:
        others = (self._given.get(key) for key in ("target", "weights"))
        taken = {table.column(name) for name in others if name and table.has(name)}
        free = [name for name in table.columns if name not in taken]
        if (count := getattr(self.fitted, "n_features_in_", None)) is not None:
            chosen = self._chosen or self._fitted_names or free
            return Features(ColumnRoles(chosen, {}).renaming(self._fitted_names or range(count)))
        text = self._given.get("text") if table.has_header else None
        names = [text] if text else self._chosen or free
        if len(names) != 1:
            raise DataError(f"Choose the documents with --text among {listing(names, 20)}.")
        return Features({"text": names[0]}, is_text=True)

    def read_to_predict(self) -> list[str]:
        return [name for name in self.names if name != self._given.get("target")]

    def add(self, path: str, reading: ReadOptions, scheduler: str | None) -> tuple[int, str]:
        classifier = self.fitted
        _ = classifier.partial_fit  # a classifier that cannot be updated says why
        target, weights = self._given.get("target"), self._given.get("weights")
        if target is None:
            raise ModelError("Name the column of the classes with --target.")
        with open_table(path, reading, self.names) as table:
            scan, features = self._scan(table, target, weights)
            learner = Learner(clone(classifier), None, classifier._aligner())
            learn = partial(_learn, learner, features, target, weights)
            batch = reduce_scan(scan, learn, Training.merge, scheduler)
        classifier._adopt(classifier.training_.merge(batch), classifier._seed)
        unlabelled = f"{batch.tally.n_unlabelled:,} left out for a missing label"
        return batch.tally.n_rows, f"{counted(batch.tally.n_rows, 'row')}, {unlabelled}"

    def _predictor(
        self, table: FileTable, prob: float, seed: int | None
    ) -> tuple[Scan, Predictor, int]:
        classifier = self.fitted
        # One generator for the whole file, or every batch would repeat the Gibbs rule's draws.
        rng = np.random.default_rng(classifier.random_state if seed is None else seed)
        scan, features = self._scan(table, None, None)
        names = [f"p({label})" for label in classifier.classes_]

        def predict(frame: Any) -> Any:
            rows = features.of(frame)
            # The label and the probabilities must come from the same draws.
            classifier.set_params(random_state=int(rng.integers(2**31)))
            if hasattr(classifier, "unknown_categories"):
                self._unknown.update(classifier.unknown_categories(rows))
            with scan.locating(frame), quietly(UnknownCategoryWarning):
                decided, chances = classifier.decide(rows), classifier.predict_proba(rows)
            if classifier.reject_cost is None:
                decided = decided.drop(columns="rejected")
            parts = (decided.set_axis(frame.index), pd.DataFrame(chances, frame.index, names))
            return pd.concat(parts, axis=1)

        return scan, predict, len(names)

    def _remarks(self) -> list[str]:
        return [
            f"In {name!r}, {counted(count, 'value')} of an unknown category counted as missing."
            for name, count in self._unknown.items()
        ]


def _learn(
    learner: Learner, features: Features, target: str, weights: str | None, frame: Any
) -> Training:
    return learner(features.of(frame), frame[target], weights and frame[weights])
