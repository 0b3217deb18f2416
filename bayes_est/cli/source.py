"""From a model's text and a file to a fit."""

from collections.abc import Mapping
from typing import Any

from bayes_est.errors import DataError, listing
from bayes_est.families.text import parse
from bayes_est.fit import Fit
from bayes_est.io.tables import read_frame


def fit_file(model: str, path: str, columns: list[str], named: Mapping[str, str | None]) -> Fit:
    """`named` maps arguments of `fit` to the columns, or numbers, given for them."""
    estimator, frame = parse(model), read_frame(path)
    given = {key: name for key, name in named.items() if name is not None}
    if "sigma" in given and "sigma" in estimator.keywords():
        estimator = estimator.replace(sigma="per_row")
    extras = {key: _column_or_number(frame, name) for key, name in given.items()}
    columns = columns or [name for name in frame.columns if name not in given.values()]
    several = estimator.kind in ("vector", "count_vector")
    if len(columns) != 1 and not several:
        raise DataError(
            f"{estimator.family} models one column: choose with --column among {listing(columns)}."
        )
    data = frame[[_column(frame, name).name for name in columns]]
    try:
        return estimator.fit(data, **extras)
    except DataError as error:
        if error.row is None:
            raise
        raise DataError(f"In data row {error.row + 1} of {path}, {error.problem}") from None


def _column(frame: Any, name: str) -> Any:
    if name not in frame:
        raise DataError(f"There is no column {name!r}; there are {listing(frame.columns, 20)}.")
    return frame[name]


def _column_or_number(frame: Any, name: str) -> Any:
    try:
        return _column(frame, name) if name in frame else float(name)
    except ValueError:
        return _column(frame, name)
