"""The `bayes-est` command. Its modules import nothing heavy until a command runs."""

import gc
import io
import sys
import warnings
from collections import Counter
from collections.abc import Sequence
from typing import Any

import typer
from typer.core import TyperCommand

from bayes_est.cli import catalogue, classify, estimate, saved, study
from bayes_est.errors import BayesEstError

BAD_INPUT = 2


class _Command(TyperCommand):
    """Refuses a second value of an option that takes one. The parser would drop the first."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        if not ctx.resilient_parsing:
            for option, times in Counter(self.make_parser(ctx).parse_args(list(args))[2]).items():
                is_switch = getattr(option, "is_flag", False) and not option.secondary_opts
                if times > 1 and not (option.multiple or is_switch):
                    names = "/".join([*option.opts, *option.secondary_opts])
                    ctx.fail(f"{names} is given {times} times, and takes one value.")
        return super().parse_args(ctx, args)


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
        app.command(cls=_Command)(command)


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
