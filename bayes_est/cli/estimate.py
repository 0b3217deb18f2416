"""The `fit` and `report` commands."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, get_args

import typer

from bayes_est.cli.console import say, working
from bayes_est.cli.reading import Data, Save, Scheduler, note, option_words, reads_files
from bayes_est.errors import ModelError, listing
from bayes_est.tables.options import ReadOptions

if TYPE_CHECKING:
    from bayes_est.inference.problem import Fit

Model = Annotated[
    str,
    typer.Argument(
        help='A family, one with priors such as "Normal(mu=Normal(mu=0, sigma=10))", or the path '
        "of a .py model file, which is run. Or a saved fit, without DATA."
    ),
]
DataIfAny = Annotated[str | None, get_args(Data)[1]]
Columns = Annotated[
    list[str] | None,
    typer.Option("--column", "-c", help="The column to model, or a predictor; repeat for several."),
]
Target = Annotated[str | None, typer.Option(help="The column of a regression's response.")]
By = Annotated[str | None, typer.Option(help="The column of group labels.")]
Shared = Annotated[list[str] | None, typer.Option(help="A parameter common to all groups.")]
Weights = Annotated[str | None, typer.Option(help="The column of frequencies.")]
Trials = Annotated[str | None, typer.Option(help="Binomial trials: a column or a number.")]
Exposure = Annotated[str | None, typer.Option(help="Poisson exposure: a column or a number.")]
Censored = Annotated[str | None, typer.Option(help="The column that marks times still running.")]
Sigma = Annotated[str | None, typer.Option(help="The column of known standard deviations.")]
Seed = Annotated[int | None, typer.Option(min=0, help="Makes the run repeatable.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON instead of tables.")]


def _saved_fit(path: str, reading: ReadOptions, **options: Any) -> "Fit":
    """What stands in the place of a model and its data."""
    from bayes_est.inference.problem import Fit
    from bayes_est.catalogue.loading import load
    from bayes_est.storage.netcdf import is_saved

    if not is_saved(path):
        raise ModelError(f"DATA is missing, and {path[:200]} is not a saved fit.")
    given = [f"--{name}" for name, value in options.items() if value] + option_words(reading)[:1]
    if given:
        raise ModelError(f"A saved fit has read its data, so it takes no {listing(given)}.")
    if not isinstance(fitted := load(path), Fit):
        raise ModelError(f"{path} holds a classifier, which `predict` and `update` take.")
    return fitted


@reads_files
def fit(
    model: Model,
    data: DataIfAny = None,
    column: Columns = None,
    target: Target = None,
    by: By = None,
    shared: Shared = None,
    weights: Weights = None,
    trials: Trials = None,
    exposure: Exposure = None,
    censored: Censored = None,
    sigma: Sigma = None,
    seed: Seed = None,
    as_json: Json = False,
    save: Save = None,
    scheduler: Scheduler = None,
    *,
    reading: ReadOptions,
) -> None:
    """Print the MLE, the MAP, the exact and the sampled posterior, and the verdict."""
    from bayes_est.cli.results import exit_status, present
    from bayes_est.cli.source import fit_file
    from bayes_est.storage.output import writable

    named = {"target": target, "by": by, "weights": weights, "trials": trials}
    named |= {"exposure": exposure, "censored": censored, "sigma": sigma}
    columns, pooled = column or [], shared or []
    if data is None:
        others = {"column": column, "shared": shared, "scheduler": scheduler, "save": save}
        fitted = _saved_fit(model, reading, **named, **others)
    elif save is None:
        fitted, _ = fit_file(model, data, columns, named, reading, pooled, scheduler)
    else:
        from bayes_est.cli.keeping import save_first, workers_for
        from bayes_est.storage.inputs import identified

        save = writable(save, [data, model], keep_previous=True)
        with identified(data, reading.sheet) as source:
            workers = workers_for(source, scheduler)
            fitted, binding = fit_file(
                model, source.path, columns, named, reading, pooled, workers, saving=True
            )
        save_first(fitted, save, vars(binding), reading, source)
        note(f"Saved {fitted.rows_used}, as {save}.")
    raise typer.Exit(exit_status(present(fitted, seed, as_json).check))


@reads_files
def report(
    model: Model,
    data: DataIfAny = None,
    column: Columns = None,
    target: Target = None,
    by: By = None,
    shared: Shared = None,
    weights: Weights = None,
    trials: Trials = None,
    exposure: Exposure = None,
    censored: Censored = None,
    sigma: Sigma = None,
    seed: Seed = None,
    output: Annotated[Path, typer.Option("--output", "-o", help="Where to write it.")] = Path(
        "report.html"
    ),
    scheduler: Scheduler = None,
    *,
    reading: ReadOptions,
) -> None:
    """Do what `fit` does, and write one self-contained HTML report."""
    from bayes_est.cli.results import exit_status, present
    from bayes_est.cli.source import fit_file, is_model_file
    from bayes_est.storage.output import writable

    output = writable(output, inputs=[model, data or model])
    named = {"target": target, "by": by, "weights": weights, "trials": trials}
    named |= {"exposure": exposure, "censored": censored, "sigma": sigma}
    if data is None:
        others = {"column": column, "shared": shared, "scheduler": scheduler}
        fitted, inputs = _saved_fit(model, reading, **named, **others), [Path(model).name]
    else:
        fitted, _ = fit_file(model, data, column or [], named, reading, shared or [], scheduler)
        # Only the files' names: the folders above them are no business of the report's readers.
        inputs = [Path(model).name if is_model_file(model) else model, Path(data).name]
    analysis = present(fitted, seed, as_json=False)
    repeated = [*(("column", c) for c in column or []), *(("shared", s) for s in shared or [])]
    words = [
        word
        for key, value in (*repeated, *named.items(), ("seed", analysis.seed))
        if value is not None
        for word in (f"--{key}", str(value))
    ]
    command = shlex.join(["bayes-est", "report", *inputs, *words, *option_words(reading)])
    with working("Drawing the report"):
        from bayes_est.reporting.fit import page_for

        page_for(analysis, command).write(output)
    say(f"Report: {output}")
    raise typer.Exit(exit_status(analysis.check))


COMMANDS = (fit, report)
