"""The `predict` and `update` commands."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from bayes_est.cli import estimate as options
from bayes_est.cli.console import print_json, say
from bayes_est.cli.reading import Data, Scheduler, note, reads_files
from bayes_est.errors import BayesEstError, DataError
from bayes_est.io.options import ReadOptions

if TYPE_CHECKING:
    from bayes_est.cli.stored import Stored

File = Annotated[Path, typer.Argument(help="A fit or a classifier that was saved.")]
Target = Annotated[str | None, typer.Option(help="The column of the response, or of the classes.")]
Text = Annotated[str | None, typer.Option(help="The column of a text classifier's documents.")]


def _open(path: Path, columns: list[str], named: dict[str, str | None]) -> "Stored":
    from bayes_est.cli.stored import StoredFit
    from bayes_est.estimator_fit import EstimatorFit
    from bayes_est.io.loading import load_with_columns

    fitted, stored = load_with_columns(path)
    given = {key: name for key, name in named.items() if name is not None}
    if isinstance(fitted, EstimatorFit):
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
    *,
    reading: ReadOptions,
) -> None:
    """Print a prediction for each row, as CSV. Columns are named as when it was fitted."""
    from bayes_est.io.output import writable
    from bayes_est.io.spreadsheet import write_csv

    output = output and writable(output, inputs=[file, data])
    named = {"text": text, "by": by, "trials": trials, "exposure": exposure, "sigma": sigma}
    stored = _open(file, column or [], named)
    write_csv(stored.predictions(data, reading, keep or [], prob, seed), output)


@reads_files
def update(
    file: File,
    data: Data,
    save: Annotated[
        Path | None, typer.Option(help="Save the result here, and leave FILE as it is.")
    ] = None,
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
    *,
    reading: ReadOptions,
) -> None:
    """Add rows to FILE, which then equals one fit of all the data. Columns are named as before."""
    from bayes_est.cli.results import exit_status, present
    from bayes_est.fit import Fit
    from bayes_est.io.output import version_of, writable

    destination = writable(save or file, inputs=[data])
    version = version_of(destination)
    named = {"target": target, "text": text, "by": by, "weights": weights, "trials": trials}
    named |= {"exposure": exposure, "censored": censored, "sigma": sigma}
    stored = _open(file, column or [], named)
    added = stored.add(data, reading, scheduler)
    if version_of(destination) != version:
        raise DataError(f"{destination} changed while {data} was read. Nothing was added to it.")
    stored.save(destination)
    (note if as_json else say)(f"Added {added}. Saved as {destination}.")
    if isinstance(stored.fitted, Fit):
        try:
            raise typer.Exit(exit_status(present(stored.fitted, seed, as_json).check))
        except BayesEstError as error:
            # The rows are in. Status 2 would invite a second run, which would count them twice.
            note(str(error))
    if as_json:
        print_json({"rows_used": stored.fitted.rows_used})
    elif not isinstance(stored.fitted, Fit):
        say(f"In all: {stored.fitted.rows_used}.")


COMMANDS = (predict, update)
