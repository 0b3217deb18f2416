"""Numbers and small tables for people to read."""

import html
import math
from typing import Any

from bayes_est.errors import ModelError

_ROWS_SHOWN = 12


def number(value: Any, scale: Any = math.nan) -> str:
    """With enough digits to resolve `scale`, its uncertainty: 1e7 ± 0.1 keeps its decimals."""
    value, scale = float(value), float(scale)
    if not math.isfinite(value):
        return "–" if math.isnan(value) else "∞" if value > 0 else "−∞"
    if not (math.isfinite(scale) and scale > 0):
        return f"{value:.6g}" if abs(value) < 1e6 else f"{value:.12g}"
    last = math.floor(math.log10(scale)) - 2
    leading = math.floor(math.log10(abs(value))) if value else last
    if -9 <= last <= 6 and leading < 16:
        return f"{round(value, -last) + 0.0:.{max(0, -last)}f}"
    return f"{value:.{min(max(leading - last, 0), 16)}e}"


def with_error(value: Any, error: Any, scale: Any = math.nan) -> str:
    scale = scale if math.isfinite(scale) else error
    shown = number(value, scale)
    return shown if math.isnan(error) else f"{shown} ± {number(error, scale)}"


def scale_of(row: Any) -> float:
    """For a row of a summary, a spread that exists even where the sd does not."""
    widths = [
        (row.get(f"{s}_97.5%", math.nan) - row.get(f"{s}_2.5%", math.nan)) / 4
        for s in ("exact", "quadrature", "importance", "mcmc")
    ]
    return next((float(width) for width in widths if width > 0), math.nan)


def label_text(label: Any) -> str:
    """A combination of labels is written without its brackets and quotes."""
    return ", ".join(map(str, label)) if isinstance(label, tuple) else str(label)


def percent(chance: float) -> str:
    return "> 99.9%" if chance > 0.999 else "< 0.1%" if chance < 0.001 else f"{chance:.1%}"


def counted(count: float, noun: str) -> str:
    return f"{count:,.10g} {noun}{'' if count == 1 else 's'}"


class Tabular:
    """A `repr` and a notebook view from one heading and a few rows."""

    def _tabulate(self, most: int) -> tuple[str, list[list[str]]]:
        raise NotImplementedError

    def _shortened(self) -> tuple[str, list[list[str]]]:
        heading, rows = self._tabulate(_ROWS_SHOWN + 1)
        return heading, rows if len(rows) <= _ROWS_SHOWN else [*rows[:_ROWS_SHOWN], ["…"]]

    def __repr__(self) -> str:
        heading, rows = self._shortened()
        columns = max(map(len, rows), default=0)
        widths = [max(len(row[i]) for row in rows if i < len(row)) for i in range(columns)]
        lines = ("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
        return "\n  ".join([heading, *lines])

    def _repr_html_(self) -> str:
        heading, rows = self._shortened()
        cells = ("".join(f"<td>{html.escape(cell)}</td>" for cell in row) for row in rows)
        body = "".join(f"<tr>{row}</tr>" for row in cells)
        return f"<div><strong>{html.escape(heading)}</strong><table>{body}</table></div>"


def interval_labels(prob: float) -> tuple[str, str]:
    if not 0 < prob < 1:
        raise ModelError(f"prob must lie between 0 and 1, not {prob}.")
    return f"{50 * (1 - prob):.10g}%", f"{50 * (1 + prob):.10g}%"
