"""The `predict` and `update` commands."""

import shlex
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, get_args

import typer

from bayes_est.cli import estimate as options
from bayes_est.cli.console import print_json, say
from bayes_est.cli.reading import (
    Data,
    Scheduler,
    note,
    option_words,
    reads_files,
    stated_options,
    with_remembered,
)
from bayes_est.errors import BayesEstError, DataError, NotConjugate
from bayes_est.storage.output import as_path

if TYPE_CHECKING:
    from bayes_est.cli.stored import Stored
    from bayes_est.storage.record import History

File = Annotated[Path, typer.Argument(help="A fit or a classifier that was saved.")]
Target = Annotated[str | None, typer.Option(help="The column of the response, or of the classes.")]
Text = Annotated[str | None, typer.Option(help="The column of a text classifier's documents.")]
Afresh = Annotated[
    bool, typer.Option("--read-afresh", help="Read without the options that FILE remembers.")
]

_OF_MEANING = ("missing", "na_is_label", "labels", "spelling")
"""Options that say what cells mean, and not how one file is laid out. An update's are kept."""


def _remembered(history: "History", afresh: bool, stated: Mapping[str, Any]) -> Mapping[str, Any]:
    remembered = {} if afresh else history.reading or {}
    in_force = {k: v for k, v in remembered.items() if k not in stated or isinstance(v, tuple)}
    if words := option_words(with_remembered({}, in_force)):
        note(f"Reading as before, with {shlex.join(words)}.")
    return remembered


def _open(path: Path, columns: list[str], named: dict[str, Any]) -> "Stored":
    from bayes_est.api.fit import Fit
    from bayes_est.catalogue.loading import load
    from bayes_est.cli.stored import StoredFit

    fitted = load(path)
    stored = fitted.history.columns
    given = {key: name for key, name in named.items() if name is not None}
    if isinstance(fitted, Fit):
        return StoredFit(fitted, stored, columns, given)
    from bayes_est.cli.stored_classifier import StoredClassifier

    return StoredClassifier(fitted, stored, columns, given)


@reads_files
def predict(
    file: File,
    data: Data,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Write the CSV here instead.")
    ] = None,
    keep: Annotated[
        list[str] | None, typer.Option(help="A column to copy to the output, such as an ID.")
    ] = None,
    prob: Annotated[float, typer.Option(help="The probability of a fit's intervals.")] = 0.95,
    column: options.Columns = None,
    text: Text = None,
    by: options.By = None,
    trials: options.Trials = None,
    exposure: options.Exposure = None,
    sigma: options.Sigma = None,
    seed: options.Seed = None,
    afresh: Afresh = False,
    *,
    stated: Mapping[str, Any],
) -> None:
    """Print a prediction for each row, as CSV. Columns are named as when it was fitted."""
    from bayes_est.storage.output import writable
    from bayes_est.tables.spreadsheet import write_csv

    output = output and writable(output, inputs=[file, data])
    named = {"text": text, "by": by, "trials": trials, "exposure": exposure, "sigma": sigma}
    stored = _open(file, column or [], named)
    remembered = _remembered(stored.fitted.history, afresh, stated)
    reading = stored.reading(stated, remembered, stored.read_to_predict())
    write_csv(stored.predictions(data, reading, keep or [], prob, seed), output)


@reads_files
def update(
    file: File,
    data: Annotated[list[str], get_args(Data)[1]],
    save: Annotated[
        Path | None, typer.Option(help="Save the result here, and leave FILE as it is.")
    ] = None,
    again: Annotated[
        bool, typer.Option("--again", help="Count DATA although FILE has counted it before.")
    ] = False,
    check: Annotated[
        bool, typer.Option("--check", help="Also optimise, sample and cross-check, as `fit` does.")
    ] = False,
    column: options.Columns = None,
    target: Target = None,
    text: Text = None,
    by: options.By = None,
    weights: options.Weights = None,
    trials: options.Trials = None,
    exposure: options.Exposure = None,
    censored: options.Censored = None,
    sigma: options.Sigma = None,
    seed: options.Seed = None,
    as_json: options.Json = False,
    scheduler: Scheduler = None,
    afresh: Afresh = False,
    *,
    stated: Mapping[str, Any],
) -> None:
    """Add the rows of each DATA to FILE, which then equals one fit of all the data.

    Columns are named, and files are read, as before.
    """
    from bayes_est.cli.keeping import locked
    from bayes_est.storage import saving
    from bayes_est.storage.output import version_of, writable

    destination = writable(save or file, data, keep_previous=True)
    named: dict[str, Any] = {
        "target": target,
        "text": text,
        "by": by,
        "weights": weights,
        "trials": trials,
    }
    named |= {"exposure": exposure, "censored": censored, "sigma": sigma}
    if not as_path(file).is_file():
        raise DataError(f"There is no saved fit {file}.")
    with locked(destination):
        version = version_of(destination)  # Python's `save` takes no lock
        stored = _open(file, column or [], named)
        history, added = _add_all(stored, data, stated, afresh, again, scheduler)
        if version_of(destination) != version:
            raise DataError(f"{destination} changed while the data were read. Nothing was added.")
        saving.save(stored.fitted, destination, history, keep_previous=True)
    (note if as_json else say)(f"Added {'; '.join(added)}. Saved as {destination}.")
    raise typer.Exit(_present(stored.fitted, check, seed, as_json))


def _add_all(
    stored: "Stored",
    paths: list[str],
    stated: Mapping[str, Any],
    afresh: bool,
    again: bool,
    scheduler: str | None,
) -> tuple["History", list[str]]:
    """The history to save, and what each input added."""
    from bayes_est.cli.keeping import workers_for
    from bayes_est.storage.inputs import identified
    from bayes_est.storage.record import History

    history = stored.fitted.history
    reading = stored.reading(stated, _remembered(history, afresh, stated), stored.names)
    inputs, added = history.inputs, []
    for path in paths:
        with identified(path, reading.sheet, inputs) as source:
            if source.repeats and not again:
                raise DataError(
                    f"{source.repeats}. Nothing was added. If these really are new rows, give "
                    "--again."
                )
            rows, words = stored.add(source.path, reading, workers_for(source, scheduler))
        inputs += source.contents if rows else ()  # one empty day is just like the next
        added.append(words if len(paths) == 1 else f"{words} ({path})")
    first = history.reading is None
    lasting = {name: value for name, value in stated.items() if first or name in _OF_MEANING}
    kept = with_remembered(lasting, history.reading or {})
    return History(stored.columns, stated_options(kept), tuple(dict.fromkeys(inputs))), added


def _present(fitted: Any, check: bool, seed: int | None, as_json: bool) -> int:
    """Print the result, and return the exit status."""
    from bayes_est.api.fit import Fit
    from bayes_est.cli.updated import print_closed_form

    if isinstance(fitted, Fit):
        try:
            if not check:
                with suppress(NotConjugate):
                    print_closed_form(fitted, as_json)
                    return 0
            from bayes_est.cli.results import exit_status, present

            return exit_status(present(fitted, seed, as_json).check)
        except BayesEstError as error:
            note(str(error))  # the rows are in, and status 2 would say that they are not
    if as_json:
        print_json({"rows_used": fitted.rows_used})
    elif not isinstance(fitted, Fit):
        say(f"In all: {fitted.rows_used}.")
    return 0


COMMANDS = (predict, update)
