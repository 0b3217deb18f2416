"""Labels: one spelling for each, and a question wherever two spellings may be one label."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bayes_est.arrays import Array
from bayes_est.io import cells
from bayes_est.io.cells import Column
from bayes_est.io.options import ReadOptions
from bayes_est.lazy import pd

_TRUTHS = frozenset({"yes", "no", "true", "false"})
_MOST_REMEMBERED = 200_000  # beyond this a column holds identifiers, and memory must stay flat


class TwoSpellings(Exception):
    def __init__(self, first: str, second: str, position: int | None = None) -> None:
        super().__init__(
            f"{cells.shown(second)} differs from {cells.shown(first)} only in letter case, "
            "spacing, Unicode form or a last stop. Give --spelling merge if they are one label, or "
            "--spelling keep if they are two."
        )
        self.position = position


@dataclass(frozen=True)
class Spelling:
    """Turns the cells of one column into labels, in the same way in every part of a file."""

    options: ReadOptions
    known: dict[str, Any] = field(default_factory=dict)
    """The labels that a model already has, by their text."""
    preferred: dict[str, str] = field(default_factory=dict)
    """For each folded text, the model's spelling or else the commonest in the first rows."""

    @classmethod
    def of(cls, sample: Column, known: Iterable[Any], options: ReadOptions) -> Spelling:
        by_text = {text: label for label in known for text in _texts(label)}
        counts = Counter(cells.as_text(sample).drop_null().to_pylist())
        texts = [*by_text, *(cells.tidy(text) for text, _ in counts.most_common())]
        return cls(options, by_text, {cells.fold(text): text for text in reversed(texts)})

    def start(self) -> dict[str, str]:
        """The spellings seen before any row is read."""
        return {cells.fold(text): text for text in self.known}

    def read(self, encoded: Column, kept: Array | None, seen: dict[str, str]) -> Any:
        """Labels for the kept rows of a dictionary-encoded column. Adds its spellings to `seen`."""
        indices = encoded.indices if kept is None else encoded.indices.filter(kept)
        texts = encoded.dictionary.to_pylist()
        labels: list[Any] = [None] * len(texts)
        for code in pc.unique(indices).drop_null().to_pylist():
            try:
                labels[code] = self._label(cells.tidy(texts[code]), seen)
            except TwoSpellings as clash:
                clash.position = pc.index(indices, code).as_py()
                raise
        if all(isinstance(label, str | None) for label in labels):
            return pd.array(pa.array(labels, pa.large_string()).take(indices), dtype="str")
        codes = pc.fill_null(indices, -1).to_numpy()
        return np.fromiter([*labels, None], dtype=object)[codes]

    def _label(self, text: str, seen: dict[str, str]) -> Any:
        options = self.options
        if text in self.known:
            return self.known[text]
        usual_gap = text in cells.MISSING_LABELS and not options.na_is_label
        if not text or usual_gap or text in options.missing:
            return None
        if options.spelling == "keep":
            return text
        key = cells.fold(text)
        if options.spelling == "merge" or key in _TRUTHS:
            text = self.preferred.get(key, key)
            return self.known.get(text, text)
        first = seen.setdefault(key, text) if len(seen) < _MOST_REMEMBERED else seen.get(key, text)
        if first != text:
            raise TwoSpellings(first, text)
        return text


def _texts(label: Any) -> list[str]:
    """How a file may write a label that was fitted as a Python value."""
    text = cells.tidy(str(label))
    return [text] if isinstance(label, str) else [text, text.removesuffix(" 00:00:00")]


def merged_spellings(first: dict[str, str], second: dict[str, str]) -> dict[str, str]:
    for key in sorted(first.keys() & second.keys()):
        if first[key] != second[key]:
            raise TwoSpellings(first[key], second[key])
    return first | second if len(first) < _MOST_REMEMBERED else first
