"""One quick pass over the bytes of a text file: its size, its line ends and where it can be cut."""

from dataclasses import dataclass, field
from typing import IO, Self

import numpy as np

from bayes_est.arrays import Array
from bayes_est.io import source

MAX_ROW_BYTES = 8 << 20
_BLOCK = 1 << 20


@dataclass(frozen=True)
class Mark:
    """A place between two rows."""

    byte: int = 0
    line: int = 0


@dataclass
class Survey:
    marks: list[Mark] = field(default_factory=lambda: [Mark()])
    """From the start to the end, a piece apart."""
    multiline: bool = False
    """Whether some line ends within quotes."""
    nul_line: int | None = None
    size: int = 0
    lines: int = 0
    quotes: int = 0
    returns: int = 0
    returns_before_feeds: int = 0

    @property
    def one_line_end(self) -> bool:
        """Whether it is LF throughout, or CRLF throughout."""
        return self.returns == 0 or self.returns == self.returns_before_feeds == self.lines

    @classmethod
    def of(cls, file: IO[bytes]) -> Self:
        survey, last = cls(), b"\n"
        while block := file.read(_BLOCK) + file.readline(_BLOCK):
            if (nul := block.find(b"\0")) >= 0:
                survey.nul_line = survey.lines + block.count(b"\n", 0, nul) + 1
                break
            survey._add(block)
            last = block[-1:]
        marks = survey.marks
        if len(marks) > 1 and survey.size - marks[-1].byte < source.PIECE_BYTES / 2:
            marks.pop()
        marks.append(Mark(survey.size, survey.lines + (last != b"\n")))
        return survey

    def _add(self, block: bytes) -> None:
        codes = np.frombuffer(block, np.uint8)
        is_feed = codes == ord("\n")
        if b"\r" in block:
            is_return = codes == ord("\r")
            self.returns += _count(is_return)
            self.returns_before_feeds += _count(is_return[:-1] & is_feed[1:])
        overdue = self.size + len(block) - self.marks[-1].byte - source.PIECE_BYTES
        is_due = overdue >= 0
        if overdue > 2 * MAX_ROW_BYTES:  # no cell is that long, so it was a stray quote: 5" nails
            self.quotes += self.quotes % 2
        if is_due or b'"' in block:
            feeds, quotes = np.flatnonzero(is_feed), np.flatnonzero(codes == ord('"'))
            between_rows = (self.quotes + np.searchsorted(quotes, feeds)) % 2 == 0
            self.multiline |= not between_rows.all()
            self.quotes += len(quotes)
            for line in np.flatnonzero(between_rows)[-1:].tolist() if is_due else ():
                self.marks.append(Mark(self.size + int(feeds[line]) + 1, self.lines + line + 1))
        self.size += len(block)
        self.lines += _count(is_feed)


def _count(flags: Array) -> int:
    return int(np.count_nonzero(flags))
