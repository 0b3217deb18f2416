"""The `classify` command."""

import shlex
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from bayes_est.cli.console import print_json, print_table, say, working
from bayes_est.cli.reading import Data, Save, Scheduler, note, option_words, reads_files
from bayes_est.errors import ModelError, listing
from bayes_est.tables.options import ReadOptions

Model = Literal["stacked", "naive", "full", "shared", "diagonal", "spherical"]


@reads_files
def classify(
    data: Data,
    target: Annotated[str | None, typer.Option(help="The column of classes.")] = None,
    text: Annotated[
        str | None,
        typer.Option(help="Classify by this column of text. DATA may also be a folder of classes."),
    ] = None,
    test: Annotated[
        str | None, typer.Option(metavar="DATA", help="Score on this, not by cross-validation.")
    ] = None,
    save: Save = None,
    keep_rows: Annotated[
        bool,
        typer.Option(
            "--keep-rows",
            help="Save up to 10,000 rows with a stack, so that updates equal one fit.",
        ),
    ] = False,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Write an HTML report here.")
    ] = None,
    model: Annotated[
        Model | None,
        typer.Option(
            help="A stack (the default), naive Bayes, or normal classes with this covariance."
        ),
    ] = None,
    column: Annotated[
        list[str] | None, typer.Option("--column", "-c", help="Use only this column; repeatable.")
    ] = None,
    ignore: Annotated[list[str] | None, typer.Option(help="Leave this column out.")] = None,
    family: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN=MODEL", help="A column's estimator, as in visits=Poisson."),
    ] = None,
    rule: Annotated[
        Literal["bayes", "map", "mle", "gibbs"] | None,
        typer.Option(help="The rule to report and save; bayes by default."),
    ] = None,
    m: Annotated[float | None, typer.Option("--m", help="The m-estimate's sample size.")] = None,
    class_prior: Annotated[
        str | None,
        typer.Option(help="uniform, or the sorted classes' shares, as in 0.9,0.1."),
    ] = None,
    loss: Annotated[
        list[str] | None,
        typer.Option(
            metavar="TRUE:CHOSEN=COST",
            help="What an error costs, as in bad:good=5; repeatable. Other errors cost 1. Or a "
            "matrix for the sorted classes, a row for each true one, as in '0,5;1,0'.",
        ),
    ] = None,
    reject_cost: Annotated[
        float | None,
        typer.Option(help="Reject a row whose expected loss, or chance of an error, exceeds this."),
    ] = None,
    language: Annotated[str | None, typer.Option(help="Stem the words of this language.")] = None,
    weighting: Annotated[
        Literal["tfidf", "counts"] | None, typer.Option(help="Of words; tfidf by default.")
    ] = None,
    folds: Annotated[int | None, typer.Option(min=2, help="For cross-validation.")] = None,
    seed: Annotated[int | None, typer.Option(min=0, help="Makes the run repeatable.")] = None,
    scheduler: Scheduler = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON instead of tables.")] = False,
    *,
    reading: ReadOptions,
) -> None:
    """Learn to predict a column, and score each rule on rows that it has not seen."""
    from bayes_est.base.arguments import whole_seed
    from bayes_est.cli.classify_data import Request, learn
    from bayes_est.storage.output import previous_of, writable

    inputs = [data, *([test] if test else [])]
    output = output and writable(output, inputs)
    save = save and writable(save, inputs, keep_previous=True)
    if output and save and output.resolve() in (save.resolve(), previous_of(save)):
        raise ModelError("--output and --save name the same file.")
    if keep_rows and not save:
        raise ModelError("--keep-rows needs --save.")
    seed = whole_seed(seed)
    settings = {"rule": rule, "class_prior": _shares(class_prior), "reject_cost": reject_cost}
    settings |= {"m": m, "language": language, "weighting": weighting, "random_state": seed}
    settings |= {"keep_rows": keep_rows or None}
    settings = {name: value for name, value in settings.items() if value is not None}
    chosen = (column or [], ignore or [], family or [], loss or [])
    request = Request(data, target, text, test, model, *chosen, settings, folds, scheduler, reading)
    if save:
        from bayes_est.cli.keeping import save_first, workers_for
        from bayes_est.storage.inputs import identified

        with identified(data, reading.sheet) as source:
            request = replace(request, data=source.path, scheduler=workers_for(source, scheduler))
            classifier, evaluation = learn(request)
    else:
        classifier, evaluation = learn(request)
    if not as_json:
        _print_scores(classifier, evaluation)
    if save:
        columns = {"target": target, "text": text, "weights": None}
        save_first(classifier, save, columns, reading, source)
    status, check, scope = 0, None, None
    if output:
        options = {"target": target, "text": text, "test": test and Path(test).name}
        options |= {"model": model, "rule": rule, "class-prior": class_prior}
        named = [*options.items(), ("m", m), ("reject-cost", reject_cost), ("language", language)]
        named += [("weighting", weighting), ("folds", folds), ("seed", seed)]
        for flag, values in zip(("column", "ignore", "family", "loss"), chosen, strict=True):
            named += [(flag, value) for value in values]
        words = [w for flag, value in named if value is not None for w in (f"--{flag}", str(value))]
        # Only the file's name: the folders above it are no business of the report's readers.
        command = ["bayes-est", "classify", Path(data).name, *words, *option_words(reading)]
        status, check, scope = _report(evaluation, shlex.join(command), target, output)
    if as_json:
        covered = {f"{k}_checked": scope and getattr(scope, k) for k in ("member", "columns")}
        print_json(_document(classifier, evaluation, check) | covered)
    else:
        check = f"{check} (only {scope})" if scope and not scope.is_whole else check
        for what, found in (("Cross-check", check), ("Saved", save), ("Report", output)):
            if found:
                say(f"{what}: {found}")
    raise typer.Exit(status)


def _shares(text: str | None) -> Any:
    if text in (None, "uniform"):
        return text
    try:
        return [float(share) for share in str(text).split(",")]
    except ValueError:
        raise ModelError(
            f"--class-prior takes uniform or shares like 0.9,0.1, not {text!r}."
        ) from None


def _report(
    evaluation: Any, command: str, target: str | None, output: Path
) -> tuple[int, Any, Any]:
    """The exit status, and if the cross-check ran, its verdict and what it covers."""
    with working("Sampling, cross-checking and drawing the report"):
        from bayes_est.classify.core.report import checked, page_for
        from bayes_est.cli.results import exit_status

        check = checked(evaluation)
        page_for(evaluation, evaluation.classifier._report_sections, command, target, check).write(
            output
        )
    if isinstance(check, str):
        note(f"The cross-check was not run. {check}")
        return 0, None, None
    return exit_status(check[0]), check[0].verdict, check[1]


def _columns(classifier: Any, evaluation: Any) -> dict[str, str]:
    return {**getattr(classifier, "columns_", {}), **evaluation.left_out}


def _print_scores(classifier: Any, evaluation: Any) -> None:
    say(f"{type(classifier).__name__}: {classifier.rows_used}")
    tally = classifier.training_.tally
    # The rarest come first, since a mistyped label shows up as a class of its own.
    sizes = sorted(zip(tally.counts, map(str, tally.classes), strict=True))
    say(f"Classes: {listing((f'{label} ({count:,.0f})' for count, label in sizes), 12)}")
    if columns := _columns(classifier, evaluation):
        say()
        print_table(["Column", "Modelled as"], list(columns.items())[:40], text_columns=2)
        if len(columns) > 40:
            say(f"… and {len(columns) - 40:,} more, which --json lists.")
    if classifier._members():
        weights = ", ".join(f"{name} {weight:.0%}" for name, weight in classifier.weights_.items())
        drawn = f"; drawn {classifier.shrinkage_:.0%} of the way to the class shares"
        say()
        say(f"Weights: {weights}{drawn * (classifier.shrinkage_ > 0.005)}")
    say()
    print_table(*evaluation.cells())
    say(f"From {evaluation.scheme}. Seed {evaluation.seed}.")
    for sentence in evaluation.comparisons:
        say(sentence)
    for remark in evaluation.remarks:
        say(f"Note: {remark}")


def _document(classifier: Any, evaluation: Any, verdict: str | None) -> dict[str, Any]:
    tally = classifier.training_.tally
    return {
        "model": type(classifier).__name__,
        "n": tally.n_rows,
        "n_missing": tally.n_unlabelled + tally.n_incomplete,
        "classes": dict(zip(tally.classes, tally.counts, strict=True)),
        "columns": _columns(classifier, evaluation),
        "scored_on": evaluation.scheme,
        "rules": evaluation.table.to_dict("index"),
        "baselines": {
            score: vars(each) | {"worse": each.is_worse}
            for score, each in evaluation.baselines.items()
        },
        "weights": classifier.weights_ if classifier._members() else None,
        "shrinkage": classifier.shrinkage_ if classifier._members() else None,
        "confusion": evaluation.confusion().to_dict("index"),
        "seed": evaluation.seed,
        "verdict": verdict,
        "notes": evaluation.remarks,
    }


COMMANDS = (classify,)
