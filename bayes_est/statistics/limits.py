"""Sizes past which a fit is refused at once, before memory runs out."""

from bayes_est.errors import LimitExceeded

MAX_FEATURES = 2_000
"""Columns of a full covariance."""
MAX_COEFFICIENTS = 2_000
MAX_CATEGORIES = 1_000_000
MAX_GROUPS = 5_000_000
MAX_STATISTIC_CELLS = 50_000_000
"""Groups times the numbers that each keeps."""
MAX_DESIGN_CELLS = 500_000_000
"""Rows times columns of one batch, after its categories are coded."""

_WIDTHS = {
    "feature": (
        MAX_FEATURES,
        "A full covariance may have {most:,} columns, and this one has {width:,}. Fit the columns "
        "one at a time with Normal, or reduce them first.",
    ),
    "coefficient": (
        MAX_COEFFICIENTS,
        "A regression may have {most:,} coefficients, and this one has {width:,}. Leave out "
        "columns that identify rows, merge rare levels, or fit each level apart with by=.",
    ),
    "category": (
        MAX_CATEGORIES,
        "There may be {most:,} categories, and the data have {width:,}. Is the column an "
        "identifier or a measurement? If not, merge the rare ones.",
    ),
}


def require_width(width: int, dimension: str) -> None:
    most, message = _WIDTHS.get(dimension, (width, ""))
    if width > most:
        raise LimitExceeded(message.format(most=most, width=width))


def require_cells(groups: int, cells: int) -> None:
    if groups > MAX_GROUPS:
        raise LimitExceeded(
            f"A fit may have {MAX_GROUPS:,} groups, and by= has {groups:,}. Is it an identifier "
            "of rows? If not, fit the groups a share at a time."
        )
    if groups * cells > MAX_STATISTIC_CELLS:
        raise LimitExceeded(
            f"A fit may keep {MAX_STATISTIC_CELLS:,} numbers, and {groups:,} group(s) of {cells:,} "
            "exceed that. Fit the groups a share at a time, or use fewer columns or categories."
        )


def require_design(rows: int, columns: int) -> None:
    if rows * columns > MAX_DESIGN_CELLS:
        raise LimitExceeded(
            f"With its categories coded, one batch may have {MAX_DESIGN_CELLS:,} cells, and "
            f"{rows:,} rows of {columns:,} exceed that. Pass the rows in batches, with update()."
        )
