"""A saved fit or classifier, applied to the rows of a file."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from bayes_est.api.fit import Fit
from bayes_est.base.arrays import Array
from bayes_est.base.lazy import pd
from bayes_est.base.text import counted, interval_labels
from bayes_est.cli.reading import note, reading_progress, with_remembered
from bayes_est.cli.source import ColumnRoles, Named, digest_table
from bayes_est.cli.updated import surprises
from bayes_est.errors import DataError, ModelError, listing
from bayes_est.model import intake
from bayes_est.tables.options import ReadOptions
from bayes_est.tables.scan import Scan
from bayes_est.tables.tables import FileTable, open_table

_CELLS_AT_ONCE = 1 << 20

type Predictor = Callable[[Any], Any]
"""From a frame of rows to a frame of predictions, which leaves out the rows that have none."""


class Stored(ABC):
    fitted: Any
    columns: Mapping[str, Any]
    """What is saved about the columns of files."""
    names: list[str]
    """Columns that a file is expected to have."""

    @abstractmethod
    def add(self, path: str, reading: ReadOptions, scheduler: str | None) -> tuple[int, str]:
        """Learn from a file. Returns the number of rows used, and that in words."""

    @abstractmethod
    def read_to_predict(self) -> list[str]:
        """Those of `names` that a file of new rows must have."""

    @abstractmethod
    def _predictor(
        self, table: FileTable, prob: float, seed: int | None
    ) -> tuple[Scan, Predictor, int]:
        """What to read, what to make of it, and about how many numbers that is for each row."""

    def _remarks(self) -> list[str]:
        """On the rows that were predicted."""
        return []

    def reading(
        self, stated: Mapping[str, Any], remembered: Mapping[str, Any], names: Sequence[str]
    ) -> ReadOptions:
        """How to read these columns of a file."""
        wanted = set(map(_loosely, names))
        labels = tuple(name for name in remembered.get("labels", ()) if _loosely(name) in wanted)
        return with_remembered(stated, {**remembered, "labels": labels})

    def predictions(
        self, path: str, reading: ReadOptions, keep: Sequence[str], prob: float, seed: int | None
    ) -> Iterator[Any]:
        if not 0 < prob < 1:
            raise ModelError(f"--prob must lie between 0 and 1, not {prob}.")
        rows = blank = 0
        with open_table(path, reading, [*self.names, *keep]) as table:
            scan, predict, width = self._predictor(table, prob, seed)
            scan, step = table.with_copies(scan, keep), _CELLS_AT_ONCE // width + 1
            with reading_progress(scan) as progress:
                for batch in scan.batches(progress):
                    for start in range(0, len(batch), step):
                        frame = batch.iloc[start : start + step]
                        predicted = predict(frame)
                        numbers = pd.Series(range(rows + 1, rows + len(frame) + 1), frame.index)
                        copies = frame[[table.copy_name(name) for name in keep]]
                        parts = [numbers.rename("row"), copies.set_axis(list(keep), axis=1)]
                        yield pd.concat([*parts, predicted.reindex(frame.index)], axis=1)
                        rows += len(frame)
                        blank += len(frame) - len(predicted.dropna(how="all"))
            if not rows:
                raise DataError(f"{table.name} has no rows to predict.")
        why = ": a value is missing, or the group is unknown or has no posterior" if blank else ""
        note(f"Predicted {counted(rows - blank, 'row')}, {blank:,} left blank{why}.")
        for remark in self._remarks():
            note(remark)


def _loosely(name: str) -> str:
    return "".join(filter(str.isalnum, name.casefold()))


class StoredFit(Stored):
    fitted: Fit

    def __init__(
        self, fit: Fit, stored: Mapping[str, Any], columns: Sequence[str], named: Named
    ) -> None:
        if "text" in named:
            raise ModelError("--text is for a text classifier, and this is a fit.")
        self.fitted, self.columns = fit, stored
        self._binding = ColumnRoles.saved(fit, stored).changed(columns, named)
        self.names = self._binding.names
        for name in set(fit.reduced().units) - self._binding.beside.keys():
            raise DataError(f"This fit has {name}, so it needs --{name}: a column, or one number.")
        if (fit.groups is not None) != ("by" in self._binding.beside):
            raise DataError(
                "This fit has no groups, so it takes no --by."
                if fit.groups is None
                else f"This fit has the groups {listing(fit.groups)}. Name their column with --by."
            )

    def read_to_predict(self) -> list[str]:
        predictors = self._binding.data if self.fitted.estimator.takes_predictors else []
        return [*predictors, *self._binding.by]

    def add(self, path: str, reading: ReadOptions, scheduler: str | None) -> tuple[int, str]:
        fit, estimator = self.fitted, self.fitted.estimator
        with open_table(path, reading, self.names) as table:
            binding = self._binding
            if len(binding.data) == 1 == len(table.columns) and not table.has_header:
                binding = replace(binding, data=[])
            binding = binding.completed(estimator, table)
            batch = digest_table(estimator, table, binding, scheduler, like=fit.digest)
        self.fitted = Fit.of(estimator, intake.merge(estimator, fit.digest, batch))
        self.columns = self.columns or vars(binding)
        if moved := surprises(fit, self.fitted):
            note(f"{table.name} is far outside what the fit predicted. It moves {moved}.")
        return batch.n_rows, f"{counted(batch.n, 'row')}, {batch.n_missing:,} left out as missing"

    def _predictor(
        self, table: FileTable, prob: float, seed: int | None
    ) -> tuple[Scan, Predictor, int]:
        fit, estimator = self.fitted, self.fitted.estimator
        rules = estimator.condition_rules()
        beside = {k: v for k, v in self._binding.beside.items() if k == "by" or k in rules}
        for name in rules.keys() - beside.keys():
            if rules[name].default is None:
                raise ModelError(f"A prediction needs --{name}: a column, or one number.")
        binding = ColumnRoles(self._binding.data if estimator.takes_predictors else [], beside)
        binding = binding.with_numbers(table)
        if binding.names:
            scan = binding.scan(estimator, table, fit.digest)
        else:  # every row gets the same prediction, so the file only counts them
            scan = table.select(table.columns[:1], text=table.columns[:1])
        predict = partial(self._predicted, fit.posterior(seed), binding, scan, prob)
        return scan, predict, 4 * len(fit.labels or "y") ** (1 + (estimator.kind == "vector"))

    def _predicted(
        self, posterior: Any, binding: ColumnRoles, scan: Scan, prob: float, frame: Any
    ) -> Any:
        fit, estimator = self.fitted, self.fitted.estimator
        usable = frame[binding.names].notna().all(axis=1)
        if fit.groups is not None:
            groups = set(fit.groups) - set(posterior.improper_groups)
            labels = frame[binding.beside["by"]]
            usable &= (labels if labels.ndim == 1 else pd.MultiIndex.from_frame(labels)).isin(
                groups
            )
        frame = frame[usable]
        # Rows differ only in a few conditions, and a predictive from draws is costly.
        codes = np.zeros(len(frame), dtype=np.intp)
        if binding.names:
            codes = frame.groupby(binding.names, sort=False).ngroup().to_numpy()
        distinct = frame.iloc[np.unique(codes, return_index=True)[1]]
        conditions = {
            "group" if name == "by" else name: np.asarray(value, object if name == "by" else None)
            for name, value in binding.arguments(distinct).items()
        }
        if estimator.takes_predictors:
            conditions["X"] = binding.table_of(estimator, distinct, fit.digest)
        with scan.locating(distinct):
            summaries = _summaries(posterior.predictive(**conditions), fit, prob)
        columns = {
            name: np.broadcast_to(values, len(distinct))[codes]
            for name, values in summaries.items()
        }
        return pd.DataFrame(columns, index=frame.index)


def _summaries(predictive: Any, fit: Fit, prob: float) -> dict[str, Array]:
    kind, labels = fit.estimator.kind, fit.labels or ()
    if kind == "category":
        return {f"p({label})": predictive.p[..., place] for place, label in enumerate(labels)}
    with np.errstate(all="ignore"):
        summaries = {"mean": predictive.mean(), "sd": predictive.std()}
        if kind != "count_vector":
            summaries |= zip(interval_labels(prob), predictive.interval(prob), strict=True)
    if not fit.estimator.has_vector_rows:
        return summaries
    return {
        f"{name}({label})": values[..., place]
        for place, label in enumerate(labels)
        for name, values in summaries.items()
    }
