"""The `fit` and `report` commands."""

from __future__ import annotations

import shlex
from pathlib import Path
from typing import Annotated

import typer

from bayes_est.cli.console import say, working

Model = Annotated[
    str, typer.Argument(help='A family, or one with priors: "Normal(mu=Normal(mu=0, sigma=10))".')
]
Data = Annotated[str, typer.Argument(help="A CSV file.")]
Columns = Annotated[
    list[str] | None,
    typer.Option("--column", "-c", help="The column to model; repeat for several."),
]
By = Annotated[str | None, typer.Option(help="The column of group labels.")]
Weights = Annotated[str | None, typer.Option(help="The column of frequencies.")]
Trials = Annotated[str | None, typer.Option(help="Binomial trials: a column or a number.")]
Exposure = Annotated[str | None, typer.Option(help="Poisson exposure: a column or a number.")]
Censored = Annotated[str | None, typer.Option(help="The column that marks times still running.")]
Sigma = Annotated[str | None, typer.Option(help="The column of known standard deviations.")]
Seed = Annotated[int | None, typer.Option(min=0, help="Makes the run repeatable.")]


def fit(
    model: Model,
    data: Data,
    column: Columns = None,
    by: By = None,
    weights: Weights = None,
    trials: Trials = None,
    exposure: Exposure = None,
    censored: Censored = None,
    sigma: Sigma = None,
    seed: Seed = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON instead of tables.")] = False,
) -> None:
    """Print the MLE, the MAP, the exact and the sampled posterior, and the verdict."""
    from bayes_est.cli.results import exit_status, present
    from bayes_est.cli.source import fit_file

    extras = {"trials": trials, "exposure": exposure, "censored": censored, "sigma": sigma}
    fitted = fit_file(model, data, column or [], {"by": by, "weights": weights} | extras)
    raise typer.Exit(exit_status(present(fitted, seed, as_json).check))


def report(
    model: Model,
    data: Data,
    column: Columns = None,
    by: By = None,
    weights: Weights = None,
    trials: Trials = None,
    exposure: Exposure = None,
    censored: Censored = None,
    sigma: Sigma = None,
    seed: Seed = None,
    output: Annotated[Path, typer.Option("--output", "-o", help="Where to write it.")] = Path(
        "report.html"
    ),
) -> None:
    """Do what `fit` does, and write one self-contained HTML report."""
    from bayes_est.cli.results import exit_status, present
    from bayes_est.cli.source import fit_file
    from bayes_est.io.output import writable

    output = writable(output, inputs=[data, model])
    extras = {"trials": trials, "exposure": exposure, "censored": censored, "sigma": sigma}
    named = {"by": by, "weights": weights} | extras
    analysis = present(fit_file(model, data, column or [], named), seed, as_json=False)
    options = [*(("column", c) for c in column or []), *named.items(), ("seed", analysis.seed)]
    words = [
        word for key, value in options if value is not None for word in (f"--{key}", str(value))
    ]
    # Only the file's name: the folders above it are no business of the report's readers.
    command = shlex.join(["bayes-est", "report", model, Path(data).name, *words])
    with working("Drawing the report"):
        from bayes_est.report.fit import page_for

        page_for(analysis, command).write(output)
    say(f"Report: {output}")
    raise typer.Exit(exit_status(analysis.check))


COMMANDS = (fit, report)
