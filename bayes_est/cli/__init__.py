"""The `bayes-est` command. Its modules import nothing heavy until a command runs."""

import gc
import io
import sys
import warnings
from collections.abc import Sequence

import typer

from bayes_est.cli import catalogue, classify, estimate, saved, study
from bayes_est.errors import BayesEstError

BAD_INPUT = 2

app = typer.Typer(
    help="MLE, MAP, exact and sampled posteriors from one model, and whether they agree.",
    epilog="Exit status: 0 done, 1 the cross-check disagrees, 2 bad input, 3 no convergence.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for module in (estimate, classify, saved, study, catalogue):
    for command in module.COMMANDS:
        app.command()(command)


def run() -> None:
    """The installed command: `main`, in a process that it has to itself."""
    # Importing PyMC and ArviZ makes millions of lasting objects, which the collector would
    # otherwise walk again and again, and once more on the way out.
    gc.set_threshold(200_000, 20, 100)
    try:
        main()
    finally:
        gc.freeze()


def main(arguments: Sequence[str] | None = None) -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # not every terminal can show "±" or a label
            stream.reconfigure(errors="backslashreplace")
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: print(
            f"Warning: {message}", file=sys.stderr
        )
        try:
            app(args=arguments, prog_name="bayes-est")
        except (BayesEstError, OSError) as error:
            print(f"Error: {error}", file=sys.stderr)
            sys.exit(BAD_INPUT)
