"""From a model and a file to a fit."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from pathlib import Path
from typing import Any

from bayes_est.api.fit import Fit
from bayes_est.cli.keys import key_columns
from bayes_est.cli.reading import note, reduce_scan, whole_frame
from bayes_est.errors import DataError, ModelError, listing
from bayes_est.families.text import parse
from bayes_est.model import intake
from bayes_est.model.batches import require_statistics
from bayes_est.model.family import Family
from bayes_est.statistics.digest import Digest
from bayes_est.storage.output import as_path
from bayes_est.tables.cells import fold
from bayes_est.tables.options import ReadOptions
from bayes_est.tables.scan import Scan
from bayes_est.tables.tables import FileTable, open_table

_CODED_CELLS = 1 << 22
_DATE = r"\s*(\d{4}[-/]\d\d?[-/]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4})([ T]\d\d?:\d\d.*)?\s*"

type Named = Mapping[str, str | list[str] | None]
"""What was given for the options that name columns, by the options' names."""


@dataclass(frozen=True)
class ColumnRoles:
    """Which columns of a file a model reads."""

    data: Sequence[str]
    beside: Mapping[str, str | float | list[str]]
    """For "target" and each argument of `fit`, a column or one number for every row. Only "by"
    may have several columns."""

    @classmethod
    def saved(cls, fit: Fit, stored: Mapping[str, Any]) -> ColumnRoles:
        """For a fit that was saved from Python, whatever its labels tell."""
        if stored:
            return cls(stored["data"], stored["beside"])
        digest, estimator = fit.digest, fit.estimator
        if not _takes_table(estimator):
            return cls([digest.name] if digest.name != "y" else [], {})
        names = list(_fitted_columns(estimator, digest))
        data = names if all(isinstance(name, str) for name in names) else []
        return cls(data, {"target": digest.name} if estimator.takes_predictors else {})

    def changed(self, columns: Sequence[str], named: Named) -> ColumnRoles:
        given = {
            key: name[0] if isinstance(name, list) and len(name) == 1 else name
            for key, name in named.items()
            if name is not None
        }
        return ColumnRoles(list(columns or self.data), {**self.beside, **given})

    @property
    def names(self) -> list[str]:
        single = (v for k, v in self.beside.items() if k != "by" and isinstance(v, str))
        return [*self.data, *self.by, *single]

    @property
    def by(self) -> list[str]:
        by: Any = self.beside.get("by", [])
        return [by] if isinstance(by, str) else list(by)

    def with_numbers(self, table: FileTable) -> ColumnRoles:
        """`--trials 10` is a number, unless a column has that name."""
        beside = dict(self.beside)
        for key, name in beside.items():
            if key not in ("by", "target") and isinstance(name, str) and not table.has(name):
                beside[key] = _number_or_itself(name)
        return replace(self, beside=beside)

    def completed(self, estimator: Family, table: FileTable) -> ColumnRoles:
        """With the data's columns chosen, where they were left open."""
        binding = self.with_numbers(table)
        if estimator.takes_predictors != ("target" in binding.beside):
            raise ModelError(
                f"{estimator.family} needs --target, the column of the response."
                if estimator.takes_predictors
                else f"{estimator.family} has no predictors, so it takes --column, not --target."
            )
        taken = {table.column(name) for name in replace(binding, data=[]).names}
        if estimator.takes_predictors and taken & set(map(table.column, binding.data)):
            raise DataError("A column cannot be a predictor and have another part as well.")
        data = binding.data or _default_columns(estimator, table, taken)
        if len(data) != 1 and not _takes_table(estimator):
            raise DataError(
                f"{estimator.family} models one column: choose with --column among "
                f"{listing(data or table.columns, 20)}."
            )
        return replace(binding, data=data)

    def scan(self, estimator: Family, table: FileTable, like: Digest | None = None) -> Scan:
        """`like` is what the data will be merged with, whose labels the file's must match."""
        labels, known = self.by, {}
        if len(set(map(table.column, labels))) < len(labels):
            raise DataError(f"--by names one column twice: {listing(labels)}.")
        numbers = [name for name in replace(self, data=[]).names if name not in labels]
        if labels and like and like.groups:
            rows = [group if isinstance(group, tuple) else (group,) for group in like.groups]
            if len(rows[0]) != len(labels):
                raise DataError(
                    f"The fit's groups, such as {like.groups[0]!r}, need {len(rows[0])} --by."
                )
            known = {
                name: list(dict.fromkeys(row[i] for row in rows)) for i, name in enumerate(labels)
            }
        if estimator.kind == "category":
            labels += self.data
            categories = estimator.arguments.get("categories") or (like and like.labels)
            known |= {self.data[0]: list(categories)} if categories else {}
        elif not estimator.takes_predictors:
            numbers += self.data
        elif like is not None and like.labels:
            fitted = _fitted_columns(estimator, like)
            for name, column in self.renaming(list(fitted)).items():
                if fitted[name] is None:
                    numbers.append(column)
                else:
                    known[column] = list(fitted[name])
        names = list(dict.fromkeys(self.names))
        return table.select(names, numbers=numbers, labels=labels, known=known)

    def renaming(self, fitted: Sequence[Any]) -> dict[Any, str]:
        """The file's column for each fitted one: by name, or else in the order given."""
        if len(fitted) != len(self.data):
            raise DataError(
                f"The fit has {len(fitted)} columns, {listing(fitted)}, and {len(self.data)} were "
                f"chosen, {listing(self.data)}. Name each with --column."
            )
        if set(fitted) == set(self.data):
            return {name: name for name in fitted}
        chosen = {fold(name): name for name in self.data}
        if {fold(str(name)) for name in fitted} == chosen.keys() and len(chosen) == len(fitted):
            return {name: chosen[fold(str(name))] for name in fitted}
        columns = dict(zip(fitted, self.data, strict=True))
        if any(chosen.get(fold(str(name)), column) != column for name, column in columns.items()):
            raise DataError(f"Give --column in the order of the fit: {listing(fitted, 20)}.")
        return columns

    def table_of(self, estimator: Family, frame: Any, like: Digest | None) -> Any:
        """The data's columns, under the names that an earlier fit has for them."""
        if not _takes_table(estimator):
            return frame[self.data[0]]
        if like is None or not like.labels:
            return frame[list(self.data)]
        columns = self.renaming(list(_fitted_columns(estimator, like)))
        return frame[list(columns.values())].set_axis(list(columns), axis=1)

    def arguments(self, frame: Any) -> dict[str, Any]:
        return {
            "y" if key == "target" else key: frame[name] if isinstance(name, str | list) else name
            for key, name in self.beside.items()
        }


def _fitted_columns(estimator: Any, digest: Digest) -> dict[Any, Any]:
    """Each column of the fitted table, with its levels if it holds categories."""
    if estimator.takes_predictors:
        return dict(estimator.coding(digest.labels).levels)
    return dict.fromkeys(digest.labels or ())


def _number_or_itself(text: str) -> str | float:
    try:
        return float(text)
    except ValueError:
        return text


def _takes_table(estimator: Family) -> bool:
    return estimator.takes_predictors or estimator.has_vector_rows


def _default_columns(estimator: Family, table: FileTable, taken: set[str]) -> list[str]:
    free = [name for name in table.columns if name not in taken]
    if len(free) > 1 and 0 < len(keys := key_columns(table, free, counters=False)) < len(free):
        note(f"Left out as identifiers, unless named by --column: {listing(map(repr, keys))}.")
        free = [name for name in free if name not in keys]
    if len(free) == 1 or estimator.takes_predictors or estimator.kind == "category":
        return free
    fitting = [name for name in free if table.kind(name) == "number" or table.is_yes_or_no(name)]
    if fitting and fitting != free and (len(fitting) == 1 or _takes_table(estimator)):
        note(f"Modelling {listing(map(repr, fitting))}; no other column holds numbers.")
    return fitting or free


def is_model_file(model: str) -> bool:
    return model.lower().endswith(".py")


def fit_file(
    model: str,
    path: str,
    columns: Sequence[str],
    named: Named,
    reading: ReadOptions,
    shared: Sequence[str] = (),
    scheduler: str | None = None,
    saving: bool = False,
) -> tuple[Fit, ColumnRoles]:
    binding = ColumnRoles([], {}).changed(columns, named)
    if is_model_file(model):
        others = {**binding.beside, "shared": shared, "scheduler": scheduler, "save": saving}
        if given := [f"--{key}" for key, value in others.items() if value]:
            raise ModelError(
                f"A model file states its whole model and holds every row, so it takes no "
                f"{listing(given)}."
            )
        return _fit_model_file(as_path(model), path, columns, reading), binding
    estimator = _estimator(model, binding, shared)
    if saving or scheduler:
        require_statistics(estimator, "be saved" if saving else "be fitted on a cluster")
    with open_table(path, reading, binding.names) as table:
        binding = binding.completed(estimator, table)
        if estimator.takes_predictors:
            stated = [*reading.labels, *dict(estimator.arguments.get("baseline", ()))]
            declared = {table.column(name) for name in stated if table.has(name)}
            refuse_dates(table, [n for n in binding.data if table.column(n) not in declared])
        digest = digest_table(estimator, table, binding, scheduler)
    if not digest.n_rows:
        why = f"all {digest.n_missing:,} lack a value in {listing(map(repr, binding.names))}"
        why = why if digest.n_missing else "there is only a header, or every weight is 0"
        raise DataError(f"{table.name} has no rows to fit: {why}.")
    return Fit.of(estimator, digest), binding


def refuse_dates(table: FileTable, predictors: Sequence[str]) -> None:
    """A file's dates arrive as text, which would get one indicator a day."""
    names = [name for name in predictors if table.kind(name) == "label"]
    first = next(table.select(names, text=names).batches(), None) if names else None
    for name, column in () if first is None else first.items():
        if len(cells := column.dropna().astype("str")) and cells.str.fullmatch(_DATE).mean() > 0.5:
            raise DataError(
                f"{name} holds dates. Convert them to numbers, such as days since the first; leave "
                f"the column out; or give --labels {name} if each is a category."
            )


def _estimator(model: str, binding: ColumnRoles, shared: Sequence[str]) -> Family:
    try:
        estimator = parse(model)
    except ModelError:
        from bayes_est.storage.netcdf import is_saved

        if is_saved(model):
            raise ModelError(f"{model} is a saved fit. Give it alone, or to `update`.") from None
        raise
    if "sigma" in binding.beside and "sigma" in estimator.keywords():
        if "sigma" in estimator.arguments and not isinstance(estimator.arguments["sigma"], str):
            raise ModelError("sigma is stated twice: in the model, and by --sigma.")
        estimator = estimator.replace(sigma="per_row")
    if estimator.with_row_values({})[1]:
        raise ModelError("Put known values that differ by row in a column, and give --sigma.")
    if shared and "by" not in binding.beside:
        raise ModelError("--shared pools a parameter across groups, so it needs --by.")
    return estimator.replace(shared=list(shared)) if shared else estimator


def digest_table(
    estimator: Family,
    table: FileTable,
    binding: ColumnRoles,
    scheduler: str | None = None,
    like: Digest | None = None,
) -> Digest:
    for name, extra in estimator.extras.items():
        if extra.default is None and name not in binding.beside:
            raise ModelError(f"{estimator.family} needs --{name}: a column, or one number.")
    if strangers := binding.beside.keys() - {"by", "weights", "target", *estimator.extras}:
        raise ModelError(f"{estimator} takes no --{min(strangers)}.")
    scan = binding.scan(estimator, table, like)
    summarise = partial(_digest, estimator, binding, like)
    if estimator.why_no_statistics:
        with scan.locating(frame := whole_frame(scan)):
            return summarise(frame)
    digest: Digest = reduce_scan(scan, summarise, partial(intake.merge, estimator), scheduler)
    return digest


def _digest(estimator: Family, binding: ColumnRoles, like: Digest | None, frame: Any) -> Digest:
    step = max(1, len(frame))
    if estimator.takes_predictors:  # each level of a category becomes a column of every row
        columns = (frame[name] for name in binding.data)
        width = 1 + sum(1 if each.dtype.kind in "if" else each.nunique() for each in columns)
        step = max(_CODED_CELLS // width, 2 * width)
    starts = range(0, max(1, len(frame)), step)
    parts = (_digest_part(estimator, binding, like, frame[at : at + step], at) for at in starts)
    return reduce(partial(intake.merge, estimator), parts)


def _digest_part(
    estimator: Family, binding: ColumnRoles, like: Digest | None, frame: Any, start: int
) -> Digest:
    data = binding.table_of(estimator, frame, like)
    if estimator.takes_predictors:  # the reader has settled that these are labels, even 3.10
        data = data.astype({name: "category" for name in data if data[name].dtype == "str"})
    try:
        return intake.digest(estimator, data, **binding.arguments(frame))
    except DataError as error:
        error.row = None if error.row is None else start + error.row
        raise


def _fit_model_file(model: Path, path: str, columns: Sequence[str], reading: ReadOptions) -> Fit:
    from bayes_est.catalogue.pymc_models import fit_model_file

    if not model.is_file():
        raise ModelError(f"There is no model file {model}.")
    with open_table(path, reading, columns) as table:
        names = list(columns or table.columns)
        frame = whole_frame(table.select(names, numbers=list(filter(table.is_yes_or_no, names))))
    return fit_model_file(model, frame.reset_index(drop=True))
