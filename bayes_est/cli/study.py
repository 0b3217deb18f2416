"""The `study` command."""

import ast
import re
import shlex
from pathlib import Path
from typing import Annotated, Any

import typer

from bayes_est.cli.console import print_json, print_table, say, working
from bayes_est.cli.reading import option_words, reads_files, whole_frame
from bayes_est.errors import DataError, ModelError
from bayes_est.tables.options import ReadOptions

_LONGEST = 100_000


@reads_files
def study(
    model: Annotated[str, typer.Argument(help='A family, or one with priors: "Normal(sigma=2)".')],
    truth: Annotated[
        list[str], typer.Option(help='True values: "mu=0, sigma=2" or "p=[0.2, 0.8]". May repeat.')
    ],
    n: Annotated[list[str], typer.Option("--n", "-n", help='Sample sizes: "5,50". May repeat.')],
    replicates: Annotated[
        int | None, typer.Option(help="Samples of each size: 10,000, or 500 where MCMC is needed.")
    ] = None,
    method: Annotated[
        list[str] | None, typer.Option(help="mle, map or bayes; all by default. May repeat.")
    ] = None,
    trials: Annotated[int | None, typer.Option(help="The trials in each row.")] = None,
    exposure: Annotated[float | None, typer.Option(help="The exposure of each row.")] = None,
    predictors: Annotated[
        str | None, typer.Option(help="For a regression, a file whose first n rows are X.")
    ] = None,
    prob: Annotated[float, typer.Option(help="The probability of the intervals.")] = 0.95,
    seed: Annotated[int | None, typer.Option(min=0, help="Makes the run repeatable.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON instead of a table.")] = False,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Also write an HTML page with plots.")
    ] = None,
    *,
    reading: ReadOptions,
) -> None:
    """Simulate the bias, variance, MSE and interval coverage of MLE, MAP and posterior mean."""
    from bayes_est.catalogue.studies import study as run
    from bayes_est.checks.study.methods import METHODS
    from bayes_est.storage.output import writable

    output = None if output is None else writable(output, [predictors] if predictors else [])
    values, sizes, methods = _truth(truth), _sizes(n), _items(method or []) or METHODS
    rows = {"trials": trials, "exposure": exposure}
    conditions: dict[str, Any] = rows | {"X": predictors and _table(predictors, reading)}
    with working("Simulating"):
        found = run(
            model, values, sizes, replicates, seed, methods=methods, prob=prob, **conditions
        )
    if as_json:
        settings = {"model": found.title, "truth": dict(found.truth), "seed": found.seed}
        settings |= {"replicates": found.replicates, "prob": prob, "notes": found.notes}
        print_json(settings | {"table": found.table.reset_index().to_dict("records")})
    else:
        say(f"{found.heading}, seed {found.seed}. ± is the Monte Carlo error.")
        print_table(*found.cells(), text_columns=3)
        for note in found.notes:
            say(note)
    if output is not None:
        from bayes_est.reporting.study import page_for

        options = {"truth": ", ".join(truth), "n": ",".join(map(str, sizes))}
        settings = {"method": ",".join(methods), "replicates": found.replicates, "prob": prob}
        given = options | rows | settings | {"seed": found.seed}
        words = [word for k, v in given.items() if v is not None for word in (f"--{k}", str(v))]
        words += (
            ["--predictors", Path(predictors).name, *option_words(reading)] if predictors else []
        )
        page_for(found, shlex.join(["bayes-est", "study", model, *words])).write(output)
        if not as_json:
            say(f"Report: {output}")


def _table(path: str, reading: ReadOptions) -> Any:
    from bayes_est.tables.tables import open_table

    with open_table(path, reading) as table:
        frame = whole_frame(scan := table.select())
        with scan.locating(frame):
            for row, column in zip(*frame.isna().to_numpy().nonzero(), strict=True):
                raise DataError.at_row(row, frame.columns[column], "missing", "a value")
    return frame.astype(dict.fromkeys(map(table.column, reading.labels), "category"))


def _items(texts: list[str]) -> list[str]:
    return " ".join(texts).replace(",", " ").split()


def _sizes(texts: list[str]) -> list[int]:
    items = _items(texts)
    # A leading zero is what is left of 1,000 once the comma has parted it.
    if not all(re.fullmatch(r"[1-9][0-9]{0,17}", item) for item in items):
        raise ModelError(
            f"--n takes whole numbers above 0, as in 5,50,1000; not {' '.join(texts)}."
        )
    return [int(item) for item in items]


def _truth(texts: list[str]) -> dict[str, Any]:
    """Only literals are read; nothing is evaluated."""
    text = ", ".join(texts)
    before, *parts = re.split(r"(?:^|[\s,;]+)([A-Za-z_]\w*)\s*=", text[:_LONGEST])
    try:
        values = [ast.literal_eval(value.strip(" ,;")) for value in parts[1::2]]
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        values = []
    if before or not values or len(set(parts[::2])) < len(values) or len(text) > _LONGEST:
        raise ModelError(
            f"Cannot read the truth {text[:80]!r}. Give each parameter once, as in "
            "--truth 'mu=0, sigma=2' or --truth 'p=[0.2, 0.8]'."
        )
    return dict(zip(parts[::2], values, strict=True))


COMMANDS = (study,)
