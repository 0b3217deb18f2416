"""From the `classify` command's files to a fitted classifier and its scores."""

import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bayes_est.api.estimator import Estimator
from bayes_est.base.lazy import pd
from bayes_est.classify.core.batches import Learner
from bayes_est.classify.core.classifier import Classifier
from bayes_est.classify.core.evaluation import Evaluation
from bayes_est.classify.core.training import Training
from bayes_est.classify.table.classifier import TableClassifier
from bayes_est.classify.table.gaussian import GaussianClassifier
from bayes_est.classify.table.naive import NaiveBayes
from bayes_est.classify.table.screening import IDENTIFIER
from bayes_est.classify.table.stacked import StackedClassifier
from bayes_est.cli.classify_loss import check_form, read_loss
from bayes_est.cli.console import working
from bayes_est.cli.keys import key_columns
from bayes_est.cli.reading import note, reduce_scan, whole_frame
from bayes_est.errors import DataError, ModelError, listing
from bayes_est.families.categorical import Categorical
from bayes_est.families.text import parse
from bayes_est.storage.inputs import parquet_parts
from bayes_est.storage.output import as_path
from bayes_est.tables.options import ReadOptions
from bayes_est.tables.scan import Scan
from bayes_est.tables.tables import FileTable, open_table

_OF_NUMBERS = ("diagonal", "spherical")
ROWS_SCORED = 20_000
"""A file of up to twice this is cross-validated. A longer one is streamed, less so many."""


@dataclass(frozen=True)
class Request:
    data: str
    target: str | None
    text: str | None
    test: str | None
    model: str | None
    columns: list[str]
    ignored: list[str]
    families: list[str]
    losses: list[str]
    settings: dict[str, Any]
    """The classifier's own keywords."""
    folds: int | None
    scheduler: str | None
    reading: ReadOptions

    @property
    def is_text(self) -> bool:
        folder = as_path(self.data)
        return self.text is not None or (folder.is_dir() and not any(parquet_parts(folder)))

    @property
    def table_model(self) -> str:
        """Options that only naive Bayes has select it."""
        return self.model or ("naive" if self.families or "m" in self.settings else "stacked")

    def costed[C: Classifier](self, classifier: C) -> C:
        """With the losses, which can be read once the classes are known."""
        if self.losses:
            classifier.set_params(loss=read_loss(self.losses, classifier._labels))
        return classifier

    def refuse(self, why: str, **given: Any) -> None:
        if flags := [f"--{name}" for name, value in given.items() if value not in (None, [])]:
            raise ModelError(f"{listing(flags)} cannot be used {why}.")


def learn(request: Request) -> tuple[Classifier, Evaluation]:
    check_form(request.losses)
    if request.settings.get("keep_rows") and (request.is_text or request.table_model != "stacked"):
        raise ModelError("--keep-rows is for the stack: updates of other models need no rows.")
    return _from_text(request) if request.is_text else _from_table(request)


def _scored(request: Request, classifier: Classifier, X: Any, y: Any, folds: int) -> Evaluation:
    """A test file is checked for rows that were fitted; the training file is known to be."""
    with working("Scoring"):
        held_out = None if request.test else False
        return request.costed(classifier).evaluate(X, y, held_out, request.folds or folds)


def _from_text(request: Request) -> tuple[Classifier, Evaluation]:
    from bayes_est.classify.text.classifier import TextClassifier
    from bayes_est.cli.classify_text import read

    tables = {"model": request.model, "column": request.columns, "ignore": request.ignored}
    others = {"family": request.families, "m": request.settings.get("m")}
    request.refuse("with text", **tables, **others, scheduler=request.scheduler)
    texts, labels, said = read(request.data, request.target, request.text, request.reading)
    notes = [said]
    with working("Learning"):
        classifier = TextClassifier(**request.settings).fit(texts, labels)
    if request.test:
        known = list(classifier._labels)
        texts, labels, said = read(
            request.test, request.target, request.text, request.reading, known
        )
        notes.append(said)
    for said in filter(None, notes):
        note(said)
    return classifier, _scored(request, classifier, texts, labels, folds=5)


def _from_table(request: Request) -> tuple[Classifier, Evaluation]:
    settings = request.settings
    request.refuse("without --text", **{k: settings.get(k) for k in ("language", "weighting")})
    if request.target is None:
        raise ModelError("Name the column of classes with --target.")
    target = request.target
    with open_table(request.data, request.reading, [target, *request.columns]) as table:
        families = dict(_family(table, text) for text in request.families)
        if len(families) < len(request.families):
            raise ModelError("--family names one column twice.")
        scan, left_out = _chosen(table, request, target, families)
        labelled = [
            name for name in map(table.column, request.reading.labels) if name in scan.columns
        ]
        labels = [name for name in labelled if name != table.column(target)]
        classifier = _classifier(request, labels, families)
        if table.rows <= 2 * ROWS_SCORED and request.scheduler is None:
            frame = whole_frame(scan)
            with scan.locating(frame):
                scorer = classifier.fit(frame, target)
        else:
            scorer, frame = _streamed(classifier, scan, request, target, table.rows)
    if request.test:
        with open_table(request.test, request.reading, [target]) as table:
            scan = _like_training(table, classifier, target)
            frame = whole_frame(scan)
            with scan.locating(frame):
                evaluation = _scored(request, classifier, frame, target, folds=10)
    elif scorer is classifier:
        evaluation = _scored(request, classifier, frame, target, folds=10)
    else:
        with working("Scoring"):
            request.costed(classifier)
            evaluation = request.costed(scorer).evaluate(frame, target, held_out=True)
        said = "The rows scored were set aside at random, and then added to the classifier."
        evaluation = replace(evaluation, notes=(said, *evaluation.notes))
    positions = frame.index.to_numpy()[evaluation.positions]
    return classifier, replace(evaluation, positions=positions, left_out=left_out)


def _family(table: FileTable, text: str) -> tuple[str, Estimator]:
    splits = [(text[: found.start()], text[found.end() :]) for found in re.finditer("=", text)]
    if not splits:
        raise ModelError(f"--family takes COLUMN=MODEL, as in visits=Poisson, not {text!r}.")
    name, model = next((split for split in splits if table.has(split[0])), splits[0])
    return table.column(name), parse(model)


def _classifier(
    request: Request, labels: list[str], families: dict[str, Estimator]
) -> TableClassifier:
    model, settings = request.table_model, request.settings
    if model == "naive":
        return NaiveBayes(dict.fromkeys(labels, Categorical()) | families or None, **settings)
    request.refuse("unless the model is naive", family=request.families, m=settings.get("m"))
    if labels and model not in _OF_NUMBERS:
        settings = settings | {"labels": labels}
    return (
        StackedClassifier(**settings)
        if model == "stacked"
        else GaussianClassifier(model, **settings)
    )


def _chosen(
    table: FileTable, request: Request, target: str, families: dict[str, Estimator]
) -> tuple[Scan, dict[str, str]]:
    """The columns to read, and why each of the others is left out."""
    asked = [table.column(name) for name in request.columns]
    names = [name for name in asked or table.columns if name != table.column(target)]
    left_out = {table.column(name): "left out, as asked" for name in request.ignored}
    for name in (name for name in names if name not in (*asked, *families, *left_out)):
        if table.kind(name) == "text":
            left_out[name] = "left out: it is prose, which --text classifies by"
        elif table.kind(name) == "label" and request.model in _OF_NUMBERS:
            left_out[name] = "left out: it holds labels, which the default model takes"
    free = [name for name in names if name not in (*asked, *families, *left_out)]
    # In a file sorted by class, the number of a row would predict it perfectly and mean nothing.
    keys = key_columns(table, free, counters=True)
    if len(keys) + len(left_out) < len(names):
        left_out |= dict.fromkeys(keys, IDENTIFIER)
    if strays := [name for name in families if name in left_out or name not in names]:
        raise ModelError(f"--family names {listing(strays)}, which is not among the columns used.")
    if not (names := [name for name in names if name not in left_out]):
        why = "".join(f" {name} is {reason}." for name, reason in list(left_out.items())[:3])
        raise DataError(f"{table.name} has no column to predict {target!r} from.{why}")
    labels = [name for name, estimator in families.items() if estimator.kind == "category"]
    numbers = [name for name in families if name not in labels]
    return table.select([*names, target], numbers=numbers, labels=[*labels, target]), left_out


def _like_training(table: FileTable, classifier: TableClassifier, target: str) -> Scan:
    how, modelled = classifier.file_columns(), classifier.columns_
    used = [name for name, way in modelled.items() if not way.startswith("left out")]
    numbers, labels = ([n for n in how[kind] if n in used] for kind in ("numbers", "labels"))
    known = {name: how["known"][name] for name in labels} | {target: classifier._labels}
    return table.select([*used, target], numbers=numbers, labels=[*labels, target], known=known)


@dataclass(frozen=True)
class _Splitter:
    """Summarises a batch, less a random share of its rows, which is kept for scoring."""

    learner: Learner
    target: str
    share: float
    seed: int

    def __call__(self, frame: Any) -> tuple[Training, list[Any]]:
        # By position, so that the choice does not depend on how the file was cut into batches.
        chance = pd.util.hash_array(frame.index.to_numpy().astype(np.uint64) + np.uint64(self.seed))
        aside = chance / 2.0**64 < self.share
        return self.learner(frame, self.target, ~aside * 1.0 if aside.any() else None), [
            frame[aside]
        ]


def _both(first: tuple[Training, list[Any]], second: tuple[Training, list[Any]]) -> Any:
    return first[0].merge(second[0]), first[1] + second[1]


def _streamed(
    classifier: Classifier, scan: Scan, request: Request, target: str, rows: int
) -> tuple[Classifier, Any]:
    """Fit `classifier` to every row in one pass. Returns one that has not seen the rows set
    aside, and those rows; or, where all rows were set aside, the classifier itself."""
    from sklearn.base import clone

    classifier._check_parameters()
    classifier._require_statistics("read a file of this size")
    learner = Learner(clone(classifier))
    share = 0.0 if request.test else 1.0 if rows <= 2 * ROWS_SCORED else ROWS_SCORED / rows
    splitter = _Splitter(learner, target, share, request.settings["random_state"])
    rest, frames = reduce_scan(scan, splitter, _both, request.scheduler)
    frame = pd.concat(frames)
    with scan.locating(frame):
        classifier._fit_to(rest.merge(learner(frame, target)))
    if not (len(frame) and rest.tally.n_rows):
        return classifier, frame
    return clone(classifier)._fit_to(rest.with_classes(classifier._labels)), frame
