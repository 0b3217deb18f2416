"""The `fit` and `report` commands."""

import re
import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, get_args

import typer

from bayes_est.cli.asking import Asking
from bayes_est.cli.console import say, working
from bayes_est.cli.deliveries import Deliveries
from bayes_est.cli.reading import Data, Save, Scheduler, note, option_words, reads_files
from bayes_est.errors import ModelError, listing
from bayes_est.tables.options import ReadOptions

if TYPE_CHECKING:
    from bayes_est.api.fit import Fit

Model = Annotated[
    str,
    typer.Argument(
        help='A family, one with priors such as "Normal(mu=Normal(mu=0, sigma=10))", a formula '
        'such as "y ~ x + (1|group)", or the path of a .py model file. A formula or a file is run '
        "as code. Or a saved fit, without DATA."
    ),
]
DataIfAny = Annotated[str | None, get_args(Data)[1]]
Columns = Annotated[
    list[str] | None,
    typer.Option("--column", "-c", help="The column to model, or a predictor; repeat for several."),
]
Target = Annotated[str | None, typer.Option(help="The column of a regression's response.")]
By = Annotated[
    list[str] | None,
    typer.Option(help="The column of group labels; repeat for their combinations."),
]
Shared = Annotated[list[str] | None, typer.Option(help="A parameter common to all groups.")]
Weights = Annotated[str | None, typer.Option(help="The column of frequencies.")]
Trials = Annotated[str | None, typer.Option(help="Binomial trials: a column or a number.")]
Exposure = Annotated[str | None, typer.Option(help="Poisson exposure: a column or a number.")]
Censored = Annotated[str | None, typer.Option(help="The column that marks times still running.")]
Sigma = Annotated[str | None, typer.Option(help="The column of known standard deviations.")]
Family = Annotated[
    str | None, typer.Option(help="Of a formula: one of Bambi's, such as bernoulli or poisson.")
]
Link = Annotated[str | None, typer.Option(help="Of a formula: a link, such as log or probit.")]
Priors = Annotated[
    list[str] | None,
    typer.Option(metavar="NAME=PRIOR", help='Of a formula: such as "age=Normal(mu=0, sigma=1)".'),
]
Order = Annotated[
    str | None,
    typer.Option(metavar="LOW,…,HIGH", help="Of a formula: an ordinal response's labels."),
]
Seed = Annotated[int | None, typer.Option(min=0, help="Makes the run repeatable.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON instead of tables.")]
Output = Annotated[Path, typer.Option("--output", "-o", help="Where to write it.")]
_OF_FORMULAS = ("--family", "--link", "--prior", "--order")
_NAMED = ("target", "by", "weights", "trials", "exposure", "censored", "sigma")


@dataclass
class Fitting:
    """What `fit` and `report` both take."""

    model: Model
    data: DataIfAny = None
    column: Columns = None
    target: Target = None
    by: By = None
    shared: Shared = None
    weights: Weights = None
    trials: Trials = None
    exposure: Exposure = None
    censored: Censored = None
    sigma: Sigma = None
    scheduler: Scheduler = None
    family: Family = None
    link: Link = None
    prior: Priors = None
    order: Order = None

    @property
    def is_formula(self) -> bool:
        """A tilde within a quoted label, or in a file's name, makes none."""
        text = re.sub(r"(['\"]).*?\1", "", self.model)
        return "~" in text and not text.lower().endswith((".py", ".nc"))

    def words(self) -> list[str]:
        """The options that shape the fit, as they are typed."""
        given = {
            k: v for k, v in vars(self).items() if v and k not in ("model", "data", "scheduler")
        }
        pairs = (
            (k, each) for k, v in given.items() for each in (v if isinstance(v, list) else [v])
        )
        return [word for name, value in pairs for word in (f"--{name}", value)]

    def of_file(self, data: Any, reading: ReadOptions, workers: Any, saving: bool = False) -> Any:
        """The fit, and how its columns were bound."""
        from bayes_est.cli.source import fit_file

        given = [*self.words()[::2], *["--scheduler"] * bool(self.scheduler), *["--save"] * saving]
        if self.is_formula:
            if strangers := [word for word in given if word not in _OF_FORMULAS]:
                raise ModelError(
                    f"A formula states its whole model and is never saved, so it takes no "
                    f"{listing(strangers)}. --draws keeps its posterior."
                )
            from bayes_est.cli.formula import fit_formula

            shape = (self.family, self.link, self.prior or [], self.order)
            return fit_formula(self.model, data, reading, *shape), None
        if options := [word for word in given if word in _OF_FORMULAS]:
            raise ModelError(f'{listing(options)} is for a formula, such as "y ~ x".')
        named = {name: getattr(self, name) for name in _NAMED}
        columns, shared = self.column or [], self.shared or []
        return fit_file(self.model, data, columns, named, reading, shared, workers, saving=saving)

    def fit(self, reading: ReadOptions, save: Path | None = None) -> "Fit":
        """Of the data, or else the saved fit that stands in the place of model and data."""
        from bayes_est.api.fit import Fit
        from bayes_est.catalogue.loading import load
        from bayes_est.storage.netcdf import is_saved

        if self.data is not None:
            return self.of_file(self.data, reading, self.scheduler)[0]
        if not is_saved(self.model):
            raise ModelError(f"DATA is missing, and {self.model[:200]} is not a saved fit.")
        others = ["--scheduler"] * bool(self.scheduler) + ["--save"] * bool(save)
        if given := self.words()[::2] + others + option_words(reading)[:1]:
            raise ModelError(f"A saved fit has read its data, so it takes no {listing(given)}.")
        if not isinstance(fitted := load(self.model), Fit):
            raise ModelError(f"{self.model} holds a classifier, which `predict` and `update` take.")
        return fitted


@reads_files
def fit(
    asked: Fitting,
    asking: Asking,
    also: Deliveries,
    seed: Seed = None,
    as_json: Json = False,
    save: Save = None,
    *,
    reading: ReadOptions,
) -> None:
    """Print the MLE, the MAP, the exact and the sampled posterior, and the verdict."""
    from bayes_est.cli.results import exit_status, present
    from bayes_est.storage.output import writable

    also.require_writable(also.inputs(asked.model, asked.data), save)
    if asked.data is None or save is None:
        fitted = asked.fit(reading, save)
    else:
        from bayes_est.cli.keeping import save_first, workers_for
        from bayes_est.storage.inputs import identified

        save = writable(save, [asked.data, asked.model], keep_previous=True)
        with identified(asked.data, reading.sheet) as source:
            workers = workers_for(source, asked.scheduler)
            fitted, binding = asked.of_file(source.path, reading, workers, saving=True)
        also.new_rows(fitted, reading)
        asking.question(fitted)  # a wrong one must not come after a file was replaced
        save_first(fitted, save, vars(binding), reading, source)
        note(f"Saved {fitted.rows_used}, as {save}.")
    analysis = present(
        fitted, seed, as_json, asking.question(fitted), also.new_rows(fitted, reading)
    )
    also.write_draws(analysis)
    raise typer.Exit(exit_status(analysis.check))


@reads_files
def report(
    asked: Fitting,
    asking: Asking,
    also: Deliveries,
    seed: Seed = None,
    output: Output = Path("report.html"),
    *,
    reading: ReadOptions,
) -> None:
    """Do what `fit` does, and write one self-contained HTML report."""
    from bayes_est.cli.results import exit_status, present
    from bayes_est.cli.source import is_model_file
    from bayes_est.storage.output import writable

    model, data = asked.model, asked.data
    output = writable(output, also.inputs(model, data))
    also.require_writable(also.inputs(model, data), output)
    fitted = asked.fit(reading)
    analysis = present(fitted, seed, False, asking.question(fitted), also.new_rows(fitted, reading))
    also.write_draws(analysis)
    # Only the files' names: the folders above them are no business of the report's readers.
    inputs = [Path(model).name if data is None or is_model_file(model) else model]
    inputs += [] if data is None else [Path(data).name]
    words = [*inputs, *asked.words(), *asking.words(), "--seed", str(analysis.seed)]
    words += also.words() + option_words(reading)
    with working("Drawing the report"):
        from bayes_est.reporting.fit import page_for

        page_for(analysis, shlex.join(["bayes-est", "report", *words])).write(output)
    say(f"Report: {output}")
    raise typer.Exit(exit_status(analysis.check))


COMMANDS = (fit, report)
