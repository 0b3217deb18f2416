"""What the commands that read a table share: options, the progress bar and the cluster."""

import dataclasses
import functools
import inspect
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from bayes_est.cli.console import printable
from bayes_est.errors import ModelError
from bayes_est.tables.options import ReadOptions

if TYPE_CHECKING:
    from bayes_est.tables.scan import Progress, Scan

Data = Annotated[
    str,
    typer.Argument(
        help="A CSV or TSV file (also gzipped), a workbook, a Parquet file or a folder of them; "
        "- is standard input."
    ),
]
Save = Annotated[Path | None, typer.Option(help="Save the fit here, for `predict` and `update`.")]
Scheduler = Annotated[
    str | None,
    typer.Option(metavar="ADDRESS", help="Read the file on the workers of this Dask scheduler."),
]
_BY_NAME = inspect.Parameter.KEYWORD_ONLY


def _option(kind: Any, text: str, *names: str, **settings: Any) -> Any:
    return Annotated[kind, typer.Option(*names, help=text, show_default=False, **settings)]


_OPTIONS = {
    "delimiter": _option(str | None, "What separates cells: one character, tab or space."),
    "decimal": _option(str | None, "The decimal mark: point or comma. The other marks thousands."),
    "encoding": _option(str | None, "Of a text file that is not UTF-8, such as cp1252 or utf-16."),
    "sheet": _option(str | None, "The sheet of a workbook."),
    "skip": _option(int | None, "The number of lines above the header.", min=0),
    "header": _option(bool | None, "Whether the first row holds names.", "--header/--no-header"),
    "footer": _option(int | None, "The number of rows at the end that are not data.", min=0),
    "missing": _option(list[str] | None, "Another mark of a missing value, such as -999."),
    "na_is_label": _option(
        bool | None, "Among labels, NA and the like are labels.", "--na-is-label"
    ),
    "labels": _option(list[str] | None, "A column of categories that look like numbers."),
    "spelling": _option(Literal["merge", "keep"] | None, "For labels such as Yes Sir and yes sir."),
    "totals": _option(Literal["drop", "keep"] | None, "For rows that look like totals."),
}


def reads_files(command: Callable[..., None]) -> Callable[..., None]:
    """Put one option for each field of `ReadOptions` in the place of the parameter `reading`, and
    likewise for any other dataclass.

    A command that calls it `stated` gets only the options that were given, by name.
    """
    own, parameters = inspect.signature(command, eval_str=True).parameters, []
    bundles: Any = {
        k: p.annotation for k, p in own.items() if dataclasses.is_dataclass(p.annotation)
    }
    bundles.pop("reading", None)
    for name in (name for name in own if name not in ("reading", "stated")):
        fields = inspect.signature(bundles[name]).parameters if name in bundles else {"": own[name]}
        parameters += [each.replace(kind=_BY_NAME) for each in fields.values()]
    for name, annotation in _OPTIONS.items():
        parameters.append(inspect.Parameter(name, _BY_NAME, default=None, annotation=annotation))

    def with_options(**arguments: Any) -> None:
        given = {name: value for name in _OPTIONS if (value := arguments.pop(name)) is not None}
        given |= {name: tuple(value) for name, value in given.items() if isinstance(value, list)}
        options = ReadOptions(**given)
        for name, bundle in bundles.items():
            arguments[name] = bundle(*(arguments.pop(f.name) for f in dataclasses.fields(bundle)))
        command(**arguments, **({"stated": given} if "stated" in own else {"reading": options}))

    functools.update_wrapper(with_options, command, ("__module__", "__name__", "__doc__"))
    vars(with_options).clear()
    vars(with_options)["__signature__"] = inspect.Signature(parameters)
    with_options.__annotations__ = {each.name: each.annotation for each in parameters}
    return with_options


def stated_options(options: ReadOptions) -> dict[str, Any]:
    """Those that differ from the defaults."""
    return {k: v for k, v in vars(options).items() if v != getattr(ReadOptions(), k)}


def with_remembered(stated: Mapping[str, Any], remembered: Mapping[str, Any]) -> ReadOptions:
    """A stated option overrules a remembered one, or adds to it if it may repeat."""
    if unknown := remembered.keys() - vars(ReadOptions()).keys():
        raise ModelError(f"The fit was read with --{min(unknown)}. Upgrade bayes-est.")
    both = {
        name: tuple(dict.fromkeys(remembered[name] + value))
        for name, value in stated.items()
        if isinstance(value, tuple) and name in remembered
    }
    return ReadOptions(**{**remembered, **stated, **both})


def option_words(options: ReadOptions) -> list[str]:
    """The command-line words that give these options."""
    words = []
    for field in dataclasses.fields(options):
        value, flag = getattr(options, field.name), field.name.replace("_", "-")
        if isinstance(value, bool):
            words += [f"--{flag}" if value else f"--no-{flag}"] if value != field.default else []
        elif value != field.default:
            values = value if isinstance(value, tuple) else [value]
            words += [word for each in values for word in (f"--{flag}", str(each))]
    return words


def note(text: str) -> None:
    print(printable(f"Note: {text}"), file=sys.stderr, flush=True)


@contextmanager
def reading_progress(scan: "Scan") -> Iterator["Progress"]:
    """A bar on a terminal. Anywhere else, a line for each tenth of a large file."""
    task, total, done = printable(f"Reading {scan.source.name}"), max(1, scan.source.rows), 0
    if scan.source.small or not sys.stderr.isatty():

        def tell(rows: int) -> None:
            nonlocal done
            before, done = done, done + rows
            if not scan.source.small and 10 * done // total > 10 * before // total:
                print(f"{task}: {done / total:.0%}", file=sys.stderr, flush=True)

        yield tell
    else:
        from rich import progress
        from rich.console import Console

        columns = (
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.TextColumn("{task.completed:,.0f} rows"),
            progress.TimeRemainingColumn(),
        )
        console = Console(stderr=True)
        with progress.Progress(
            *columns, console=console, transient=True, redirect_stdout=False
        ) as bar:
            yield functools.partial(bar.advance, bar.add_task(task, total=total))
    for text in scan.notes:
        note(text)


def reduce_scan[S](
    scan: "Scan",
    summarise: Callable[[Any], S],
    merge: Callable[[S, S], S],
    scheduler: str | None = None,
) -> S:
    if scheduler is not None and not scan.source.pieces():
        note(f"Workers cannot read {scan.source.name} as it is, so it is read on this machine.")
        scheduler = None
    if scheduler is None:
        with reading_progress(scan) as progress:
            return scan.reduce(summarise, merge, progress)
    from bayes_est.model.cluster import connected

    with connected(scheduler) as client, reading_progress(scan) as progress:
        return scan.reduce(summarise, merge, progress, client)


def whole_frame(scan: "Scan") -> Any:
    with reading_progress(scan) as progress:
        return scan.frame(progress)
