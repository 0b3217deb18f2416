"""The `families` command."""

from typing import Annotated

import typer

from bayes_est.cli.console import print_table, say

_HEADER = ["Family", "Conjugate prior", "Example"]


def catalogue_rows() -> list[list[str]]:
    """One row for each conjugate pair in the registry."""
    from bayes_est.families import REGISTRY

    return [
        [name, example.prior, example.model]
        for name, family in sorted(REGISTRY.items())
        for example in family.examples
    ]


def catalogue_markdown() -> str:
    rows = [_HEADER, ["---"] * 3, *([*row[:2], f"`{row[2]}`"] for row in catalogue_rows())]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def families(
    markdown: Annotated[bool, typer.Option("--markdown", help="Print a Markdown table.")] = False,
) -> None:
    """List the likelihoods and their conjugate priors."""
    if markdown:
        for line in catalogue_markdown().splitlines():
            say(line)
        return
    rows = catalogue_rows()
    print_table(_HEADER, rows, text_columns=3)
    say(f"{len(rows)} pairs, and a Mixture of any one prior. Other PyMC priors work by sampling.")


COMMANDS = (families,)
