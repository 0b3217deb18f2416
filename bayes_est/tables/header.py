"""Where a table starts among the first rows of a file or a sheet, and its columns' names."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from bayes_est.errors import DataError
from bayes_est.tables import cells
from bayes_est.tables.numbers import looks_numeric
from bayes_est.tables.options import ReadOptions

_ROWS_SEARCHED = 50
_ROWS_JUDGED = 200
_DIGIT_FIRST = r"\W*\d"


class HeadLine(NamedTuple):
    number: int
    """Of its first line, from 1."""
    last: int
    cells: Sequence[str]


def find_header(
    lines: Sequence[HeadLine], name: str, options: ReadOptions, expect: Sequence[str]
) -> tuple[list[str], int, list[str]]:
    """The names (blank where there is none), the position of the first row of data, and notes.

    `expect` holds names that the user gave for columns, which mark the header's row.
    """
    judged = enumerate(lines[:_ROWS_JUDGED])
    rows = {position: [cells.tidy(cell[:500]) for cell in line.cells] for position, line in judged}
    rows = {position: row for position, row in rows.items() if any(row)}
    if not rows:
        skipped = f" after the {options.skip} lines of --skip" if options.skip else ""
        raise DataError(f"{name} is empty{skipped}.")
    top = min(rows) if options.skip is not None else _top(rows)
    named = _row_with(expect, rows, top) if options.header is not False else None
    top = top if named is None or options.skip is not None else named
    below = [position for position in rows if position > top]
    first, body = rows[top], [rows[position] for position in below]
    has_header = options.header
    if has_header is None:
        has_header = top == named or _is_header(first, body, f"Line {lines[top].number} of {name}")
    notes = []
    if top > min(rows):
        title = cells.shown(next(filter(None, rows[min(rows)])))
        notes.append(f"The table starts on line {lines[top].number}, below the title {title}.")
    if not has_header:
        return [""] * max(map(_reach, [first, *body])), top, notes
    if len(body) > 1 and _holds_units(body[0], body[1:]):
        notes.append(f"Left out 1 row of units ({cells.shown(next(filter(None, body[0])))}).")
        top = below[0]
    return [first[0].removeprefix("# "), *first[1:]], top + 1, notes  # NumPy writes the "# "


def _filled(row: Sequence[str]) -> int:
    return sum(map(bool, row))


def _reach(row: Sequence[str]) -> int:
    return max((place + 1 for place, cell in enumerate(row) if cell), default=0)


def _row_with(expect: Sequence[str], rows: dict[int, list[str]], top: int) -> int | None:
    """The first row with most of the expected names. A name may also be a label, so a row below
    `top` must stand out from the data."""
    wanted = {cells.fold(name) for name in expect if not looks_numeric(name)}
    found = {}
    for position, row in list(rows.items())[:_ROWS_SEARCHED]:
        if position > top and all(map(_is_value, row)):
            break
        is_widest = all(_reach(row) > _reach(rows[p]) for p in rows if p < position)
        if not (hits := len(wanted & set(map(cells.fold, row)))):
            continue
        if position > top and not (is_widest or _heads_numbers(rows, position)):
            continue
        found[position] = (hits, _reach(row) >= _reach(rows[top]))
    return max(found, key=found.__getitem__, default=None)


def _heads_numbers(rows: dict[int, list[str]], position: int) -> bool:
    """Whether a row has words above every column of numbers, and is like no row above it."""
    row, numeric = rows[position], _numeric_places([rows[p] for p in rows if p > position])
    is_new = all(rows[p] != row for p in rows if p < position)
    return bool(numeric) and is_new and all(p < len(row) and not _is_value(row[p]) for p in numeric)


def _holds_units(row: list[str], body: list[list[str]]) -> bool:
    """No number above the numbers, but words that cannot all be slips of the hand."""
    above = [row[place] for place in _numeric_places(body) if place < len(row)]
    words = [cell for cell in above if not _is_value(cell)]
    if not words or any(re.search(r"(?<![^\W\d_])(?<!\^)\d", cell) for cell in above):
        return False
    is_alone = len(row) > 1 and _filled(row) == 1
    return len(words) > 1 or is_alone or bool(re.fullmatch(r"[(\[].+[)\]]|[$€£¥%]", words[0]))


def _top(rows: dict[int, list[str]]) -> int:
    """The first row that is no title, comment or line of settings."""
    positions = list(rows)
    widths = Counter(_reach(row) for row in rows.values())
    usual = max(widths, key=lambda width: (widths[width] * (1 + (width > 1)), width))
    for position, following in pairwise(positions[:_ROWS_SEARCHED]):
        row = rows[position]
        below = [rows[later] for later in positions if later > position]
        if not _is_title(row, below, usual, gap=following > position + 1):
            return _after_settings(rows, position)
    return positions[-1] if len(positions) < _ROWS_SEARCHED else positions[0]


def _is_title(row: list[str], below: list[list[str]], width: int, gap: bool) -> bool:
    if all(map(_is_value, row)):
        return False
    first = next(filter(None, row))
    if first.startswith("```"):
        return True
    words_follow = not any(map(_is_value, filter(None, below[0])))
    if first.startswith("#") and first != "#" and (words_follow or _filled(row) < width):
        return True
    if _filled(row) == 1 and max(map(_filled, below[:10])) > 1:
        # One name alone is a header when it stands beside a column of unnamed row labels.
        return bool(row[0]) or _reach(row) < width or words_follow
    if width > 1:
        return words_follow and (2 * _filled(row) <= _filled(below[0]) or first.endswith(":"))
    # In one column, only what follows can tell a title from a header.
    is_unique = below[0] not in below[1:]
    numbers_follow = len(below) > 1 and sum(looks_numeric(r[0]) for r in below) > len(below) / 2
    header_follows = words_follow and is_unique and len(below) > 1
    header_follows &= gap or (numbers_follow and not re.match(_DIGIT_FIRST, below[0][0]))
    is_phrase = bool(re.search(r"[ :]", first)) or _filled(row) > 1
    return is_phrase and header_follows


def _after_settings(rows: dict[int, list[str]], top: int) -> int:
    """Lines such as "Operator,Kim" fill the width too. An empty row and a header end them."""
    positions = [position for position in rows if position >= top]
    for before, position in pairwise(positions[:20]):
        if position > before + 1 and _heads_numbers(rows, position):
            above = [rows[earlier] for earlier in positions if earlier < position]
            numeric = _numeric_places([rows[later] for later in positions if later > position])
            # What is above must not pass for the header and the first rows of the same table.
            has_words = any(not _is_value(r[p]) for r in above[1:] for p in numeric if p < len(r))
            if has_words or _filled(rows[position]) > max(map(_filled, above)):
                return position
    return top


def _is_value(cell: str) -> bool:
    return looks_numeric(cell) or cell.lower() in cells.MISSING_NUMBERS


def _numeric_places(body: list[list[str]]) -> set[int]:
    votes: Counter[int] = Counter()
    for row in body[-30:]:
        for place, cell in enumerate(row):
            votes[place] += 1 if looks_numeric(cell) else 0 if _is_value(cell) else -1
    return {place for place, vote in votes.items() if vote > 0}


def _is_header(first: list[str], body: list[list[str]], where: str) -> bool:
    def recurs(place: int) -> bool:
        return any(row[place : place + 1] == [first[place]] for row in body)

    places = [place for place, cell in enumerate(first) if cell]
    truths = [p for p in places if first[p].lower() in ("yes", "no", "true", "false")]
    numbers = [p for p in places if looks_numeric(first[p])]
    words = [p for p in places if not _is_value(first[p]) and p not in truths]
    if not words and not _counts_up(first, body) and (numbers or len(places) == 1):
        return False
    is_digits = sum(map(str.isdigit, first[0])) >= sum(map(str.isalpha, first[0]))
    is_number = len(first) == 1 and is_digits and re.match(_DIGIT_FIRST, first[0])
    if is_number and words and _numeric_places(body):
        pass  # a mistyped first number must not pass for the column's name
    elif words and not numbers:
        if not all(map(recurs, words)) or _numeric_places(body) & set(words):
            return True
    elif words and (_numeric_places(body) & set(words) or _counts_up(first[1:], body)):
        return True
    elif words and all(map(recurs, words)):
        return False
    elif not words and not numbers and not any(map(recurs, places)):
        return True
    raise DataError(
        f"{where}, {cells.shown(', '.join(first))}, could be the header or the first row of data. "
        "Say which with --header or --no-header."
    )


def _counts_up(row: list[str], body: list[list[str]]) -> bool:
    """Years, or the 0, 1, 2 that pandas gives to columns without names."""
    names = list(filter(None, row))
    if not names or not all(re.fullmatch("[0-9]{1,4}", name) for name in names):
        return False
    start = int(names[0])
    if [int(name) for name in names] != list(range(start, start + len(names))):
        return False
    if start == 0:
        return len(names) > 2 or not row[0] or any(re.search("[.,]", c) for r in body for c in r)
    return 1800 < start < 2200 and len(names) > 1
