"""One look for every plot, and plots as embedded pictures."""

import base64
import io
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib as mpl
from matplotlib.figure import Figure

from bayes_est.base.quiet import quietly
from bayes_est.reporting.page import Picture

BLUE, ORANGE, GREEN, PURPLE, GREY, INK = (
    "#2b6cb0",
    "#d9730d",
    "#2f8f5b",
    "#8250b5",
    "#8a94a3",
    "#1c2430",
)
PALE = "#c5d8ee"
PALETTE = [BLUE, ORANGE, GREEN, PURPLE, "#c2405a", "#1d9aa8", "#8a6d3b", GREY]
PANEL = (5.0, 3.1)
_DRAWING = threading.RLock()

_STYLE = {
    "text.parse_math": False,  # a label with "$" in it stays text
    "text.usetex": False,
    "axes.formatter.use_mathtext": False,
    "svg.fonttype": "none",  # the browser has fonts for scripts that Matplotlib lacks
    "svg.hashsalt": "bayes-est",
    "font.size": 9.5,
    "axes.titlesize": 10.5,
    "axes.titleweight": "bold",
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.prop_cycle": mpl.cycler(color=PALETTE),
    "axes.formatter.limits": (-4, 7),
    "axes.formatter.offset_threshold": 6,
    "legend.frameon": False,
    "legend.fontsize": 8.5,
    "figure.facecolor": "white",
    "axes.facecolor": "white",
}


@contextmanager
def house_style() -> Iterator[None]:
    """Draw and render inside this: Matplotlib reads its settings at both times, and has one set
    of them for all threads. It warns about glyphs that it lacks, which the browser has."""
    with _DRAWING, mpl.rc_context(_STYLE), quietly(UserWarning):
        yield


def panel(height: float = PANEL[1]) -> tuple[Any, Any]:
    figure = Figure(figsize=(PANEL[0], height), layout="constrained")
    return figure, figure.subplots()


def panel_grid(count: int) -> tuple[Any, list[Any]]:
    """One figure of several panels, two to a row."""
    columns = min(2, count)
    rows = -(-count // columns)
    figure = Figure(figsize=(PANEL[0] * columns, PANEL[1] * rows), layout="constrained")
    return figure, [figure.add_subplot(rows, columns, i + 1) for i in range(count)]


def legend_below(axes: Any, columns: int = 3) -> None:
    axes.figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=columns)


def short(label: object, most: int = 40) -> str:
    """Printable and brief: control characters would break the SVG."""
    text = "".join(c if c.isprintable() else " " for c in str(label))
    return text if len(text) <= most else f"{text[: most - 9]}…{text[-8:]}"


def picture(figure: Any, description: str) -> Picture:
    buffer = io.BytesIO()
    figure.savefig(
        buffer, format="svg", dpi=150, metadata=dict.fromkeys(["Date", "Creator", "Format", "Type"])
    )
    return Picture(
        f"data:image/svg+xml;base64,{base64.b64encode(buffer.getvalue()).decode()}", description
    )
