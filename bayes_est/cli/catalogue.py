"""The `families` command."""

from typing import Annotated

import typer

from bayes_est.cli.console import print_table, say


def catalogue_rows() -> list[list[str]]:
    """One row for each conjugate pair in the registry."""
    from bayes_est.families import REGISTRY

    return [
        [name, example.prior, example.model]
        for name, family in sorted(REGISTRY.items())
        for example in family.examples
    ]


def families(
    markdown: Annotated[bool, typer.Option("--markdown", help="Print a Markdown table.")] = False,
) -> None:
    """List the likelihoods and their conjugate priors."""
    header, rows = ["Family", "Conjugate prior", "Example"], catalogue_rows()
    if not markdown:
        print_table(header, rows, text_columns=3)
        say(f"{len(rows)} pairs. Any other PyMC prior works too, by sampling.")
        return
    for row in (header, ["---"] * 3, *([*row[:2], f"`{row[2]}`"] for row in rows)):
        say(f"| {' | '.join(row)} |")


COMMANDS = (families,)
