"""Results to standard output, progress to standard error."""

import json
import math
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any


@contextmanager
def working(task: str) -> Iterator[None]:
    """A spinner on a terminal, one line anywhere else."""
    if not sys.stderr.isatty():
        print(f"{task}…", file=sys.stderr, flush=True)
        yield
        return
    from rich.console import Console
    from rich.text import Text

    with Console(stderr=True).status(Text(f"{task}…")):
        yield


def printable(text: object) -> str:
    """A label from a file must not be able to steer the terminal."""
    return "".join(c if c.isprintable() else " " for c in str(text))


def say(text: object = "") -> None:
    print(printable(text), flush=True)


def print_table(
    header: Sequence[str], rows: Sequence[Sequence[str]], text_columns: int = 1
) -> None:
    """Plain aligned columns. No width is assumed, so no digit is ever cut off."""
    from rich.cells import cell_len

    cells = [[printable(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    for row in cells:
        gaps = [" " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)]
        padded = [
            c + g if i < text_columns else g + c
            for i, (c, g) in enumerate(zip(row, gaps, strict=True))
        ]
        print("  ".join(padded).rstrip())
    sys.stdout.flush()


def print_json(document: Any) -> None:
    print(json.dumps(_strict(document), indent=2, allow_nan=False, default=str))


def _strict(value: Any) -> Any:
    """JSON has neither NaN nor infinity."""
    if isinstance(value, dict):
        return {str(key): _strict(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_strict(item) for item in value]
    value = value.item() if hasattr(value, "item") else value
    return None if isinstance(value, float) and not math.isfinite(value) else value
