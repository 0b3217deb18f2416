"""What separates the cells of a text file."""

from collections import Counter
from collections.abc import Callable, Sequence

from bayes_est.errors import DataError
from bayes_est.tables import cells
from bayes_est.tables.header import HeadLine
from bayes_est.tables.numbers import looks_numeric
from bayes_est.tables.options import ReadOptions

_DELIMITERS = "\t;|,"  # a tie goes to the earlier, as commas also occur within numbers
_ONE_COLUMN = "\x1f"  # a delimiter that text does not contain

type Rows = list[Sequence[str]]


def find_delimiter(top: Callable[[str], list[HeadLine]], name: str, options: ReadOptions) -> str:
    """The one that cuts most of the first rows into the same number of cells."""
    cut, scores = {d: [x.cells for x in top(d) if "".join(x.cells)] for d in _DELIMITERS}, {}
    for delimiter, rows in cut.items():
        widths = Counter(len(row) for row in rows if len(row) > 1)
        if delimiter == "," and _has_decimal_commas(rows, name, options):
            widths.clear()
        scores[delimiter] = max(widths.values(), default=0) / max(1, len(rows))
    best = max(scores, key=scores.__getitem__)
    if scores[best] >= 1 / 3:
        return best
    spaced = [line.cells for line in top(" ") if line.cells and line.cells[0] != "#"]
    return " " if _has_spaced_numbers(spaced, name, options) else _ONE_COLUMN


def _has_spaced_numbers(rows: Rows, name: str, options: ReadOptions) -> bool:
    """Whether rows are numbers with one space between them, as NumPy writes."""
    body = rows[1:] or rows
    if len({len(row) for row in rows}) != 1 or len(rows[0]) < 2:
        return False
    if not all(looks_numeric(cell) or cell in ("NA", "nan") for row in body for cell in row):
        return False
    if not all(looks_numeric(" ".join(row)) for row in body):
        return True
    if options.decimal is None:
        raise _one_or_several(name, " ".join(body[0]), "--decimal point or comma", "space")
    return False


def _has_decimal_commas(rows: Rows, name: str, options: ReadOptions) -> bool:
    """Whether rows such as 1,5 are one column of numbers."""
    joined = [",".join(row) for row in rows]
    start = next((i for i, text in enumerate(joined) if looks_numeric(text)), len(rows))
    numbers = [text for text in joined[start:] if looks_numeric(text)]
    if len(numbers) <= len(joined[start:]) / 2 or not any("," in text for text in numbers):
        return False
    if start:
        return len(rows[start - 1]) == 1
    if options.decimal == "," or all(len(row) == 1 for row in rows):
        return True
    raise _one_or_several(name, next(t for t in numbers if "," in t), "--decimal comma", "comma")


def _one_or_several(name: str, example: str, for_one: str, delimiter: str) -> DataError:
    return DataError(
        f"The rows of {name}, such as {cells.shown(example)}, could be one number or several. "
        f"Give {for_one}, or --delimiter {delimiter}."
    )
