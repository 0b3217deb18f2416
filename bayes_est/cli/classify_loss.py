"""The `--loss` option: costs by name, as in bad:good=5, or a matrix, as in 0,5;1,0."""

import math
import re
from typing import Any

from bayes_est.classify.core.decisions import loss_matrix
from bayes_est.errors import ModelError, listing
from bayes_est.statistics.digest import Labels
from bayes_est.tables.cells import fold

_FORMS = "--loss takes TRUE:CHOSEN=COST, as in bad:good=5, or one matrix, as in '0,5;1,0'"


def _cost(number: str, text: str) -> float:
    try:
        if math.isfinite(cost := float(number)):
            return cost
    except ValueError:
        pass
    raise ModelError(f"{_FORMS}; not {text!r}.")


def _matrix(texts: list[str]) -> list[list[float]] | None:
    if len(texts) != 1 or "=" in texts[0]:
        return None
    rows = [[_cost(cell, texts[0]) for cell in row.split(",")] for row in texts[0].split(";")]
    if any(len(row) != len(rows) for row in rows):
        raise ModelError(f"{_FORMS}; {texts[0]!r} is not square.")
    return rows


def check_form(texts: list[str]) -> None:
    """What can be refused before any row is read."""
    for text in texts if _matrix(texts) is None else ():
        pair, _, cost = text.rpartition("=")
        _cost(cost if ":" in pair else "", text)


def read_loss(texts: list[str], classes: Labels) -> dict[Any, dict[Any, float]]:
    """By name, so that a saved classifier cannot pair them with other classes."""
    matrix, seen = _matrix(texts), set()
    costs = loss_matrix(matrix, classes).tolist()
    for text in texts if matrix is None else ():
        pair, _, cost = text.rpartition("=")
        true, chosen = cell = _pair(pair, classes)
        if cell in seen:
            raise ModelError(f"--loss gives {pair} twice.")
        seen.add(cell)
        costs[true][chosen] = float(cost)
    return {k: dict(zip(classes, row, strict=True)) for k, row in zip(classes, costs, strict=True)}


def _pair(text: str, classes: Labels) -> tuple[int, int]:
    """A class's own name may hold a colon."""
    for spelling in (str, fold):
        where = {spelling(str(label)): k for k, label in enumerate(classes)}
        for colon in re.finditer(":", text) if len(where) == len(classes) else ():
            true, chosen = spelling(text[: colon.start()]), spelling(text[colon.end() :])
            if true in where and chosen in where:
                return where[true], where[chosen]
    raise ModelError(f"--loss names {text!r}, but the classes are {listing(map(repr, classes))}.")
