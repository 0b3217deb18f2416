"""Documents as rows of word counts, and what training keeps of them until all have been seen."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from bayes_est.base.arrays import Array
from bayes_est.base.containers import as_array
from bayes_est.base.lazy import pd
from bayes_est.classify.core.targets import Targets
from bayes_est.classify.text.words import Matrix, Tokeniser
from bayes_est.errors import DataError, ModelError
from bayes_est.families.parameters import COUNTS, NON_NEGATIVE
from bayes_est.priors.prior import format_value
from bayes_est.statistics.columns import as_table, column_labels
from bayes_est.statistics.digest import ROWS_KEPT, Labels, positions_in


def with_values(matrix: Matrix, values: Array) -> Matrix:
    """Other values in the same cells."""
    return sparse.csr_array((values, matrix.indices, matrix.indptr), matrix.shape)


def by_cell(matrix: Matrix, per_row: Array) -> Array:
    return np.repeat(per_row, np.diff(matrix.indptr), axis=0)


def row_sums(matrix: Matrix, values: Array) -> Array:
    """Of values that run along the cells."""
    sums = np.zeros((matrix.shape[0], *values.shape[1:]), values.dtype)
    filled = np.flatnonzero(np.diff(matrix.indptr))
    sums[filled] = np.add.reduceat(values, matrix.indptr[filled])
    return sums


def moved(matrix: Matrix, positions: Array, width: int) -> Matrix:
    """Each column at a new position; dropped where that is −1."""
    columns = positions.astype(matrix.indices.dtype)[matrix.indices]
    kept = columns >= 0
    ends = np.append(0, np.cumsum(row_sums(matrix, kept.astype(matrix.indptr.dtype))))
    cells = (matrix.data[kept], columns[kept], ends.astype(matrix.indptr.dtype))
    return sparse.csr_array(cells, (matrix.shape[0], width))


def class_totals(matrix: Matrix, codes: Array, weights: Array, n_classes: int) -> Matrix:
    rows = np.arange(len(codes), dtype=matrix.indices.dtype)
    return (
        sparse.csr_array((weights, (codes.astype(rows.dtype), rows)), (n_classes, len(rows)))
        @ matrix
    )


@dataclass(frozen=True)
class Reader:
    """How input becomes counts."""

    tokeniser: Tokeniser
    weighting: str

    def read(self, X: Any) -> Documents:
        if sparse.issparse(X):
            return self._from_matrix(X, None)
        if isinstance(X, str):
            raise DataError("X is one string. Give a list of documents, such as [text].")
        cells: Array = as_array(X, "X") if not _is_strings(X) else np.fromiter(X, object, len(X))
        one_column = cells.ndim == 2 and cells.shape[1] == 1 and cells.dtype.kind in "OUT"
        if cells.ndim == 1 and cells.dtype.kind in "biuf" and not pd.isna(cells).all():
            raise DataError(
                "X is one line of numbers. Reshape your data into a matrix of counts, with a row "
                "for each document; or give strings."
            )
        if cells.ndim == 2 and not cells.shape[1]:
            raise DataError(
                f"X has 0 feature(s) (shape={cells.shape}) while a minimum of 1 is required."
            )
        if cells.ndim == 1 or one_column:
            return self._from_texts(cells.ravel())
        if any(isinstance(cell, str) for cell in cells[:1].ravel()):
            raise DataError(f"X must be one column of text, but its shape is {cells.shape}.")
        return self._from_matrix(as_table(X)[0], column_labels(X))

    def _from_texts(self, cells: Array) -> Documents:
        texts = np.where(pd.isna(cells), "", cells.astype(object)).tolist()
        for row, text in enumerate(texts):
            if not isinstance(text, str):
                expected = "a string (decode bytes; give counts as a matrix with a row each)"
                raise DataError.at_row(row, "X", repr(text)[:60], expected)
        found = self.tokeniser.count(texts)
        return Documents(found.counts, found.terms, found.spellings)

    def _from_matrix(self, X: Any, names: Labels | None) -> Documents:
        if X.ndim != 2 or X.dtype.kind not in "biuf":
            raise DataError("X must be a matrix of counts, with a row for each document.")
        counts = sparse.csr_array(X, dtype=float, copy=True)
        counts.sum_duplicates()
        counts.eliminate_zeros()
        support = COUNTS if self.weighting == "counts" else NON_NEGATIVE
        assert support.allows
        for cell in np.flatnonzero(~(np.isfinite(counts.data) & support.allows(counts.data)))[:1]:
            row = int(np.searchsorted(counts.indptr, cell, side="right")) - 1
            what = f"the count in column {counts.indices[cell]}"
            value = "NaN" if np.isnan(count := counts.data[cell]) else format_value(count)
            why = " (Negative values in data cannot be counts)" * bool(count < 0)
            raise DataError.at_row(row, what, value, support.description + why)
        named = names is not None and all(isinstance(name, str) for name in names)
        terms = list(names or ()) if named else None
        return Documents(counts, terms, terms, is_text=False)


def _is_strings(X: Any) -> bool:
    """NumPy would pad every string of a list to the length of the longest."""
    return isinstance(X, list | tuple) and any(isinstance(item, str | bytes) for item in X)


@dataclass(frozen=True, eq=False)
class Documents:
    counts: Matrix
    terms: list[str] | None
    """None for a matrix whose columns have no names."""
    spellings: list[str] | None
    is_text: bool = True

    def __len__(self) -> int:
        return int(self.counts.shape[0])

    @property
    def width(self) -> int:
        return int(self.counts.shape[1])

    @cached_property
    def marks(self) -> Array:
        """A hash of each document's bag of words."""
        names = np.arange(self.width) if self.terms is None else np.array(self.terms, dtype=object)
        words = pd.util.hash_array(names, categorize=False)[self.counts.indices]
        return row_sums(self.counts, words * (pd.util.hash_array(self.counts.data) | np.uint64(1)))

    def require_like(self, other: Documents) -> None:
        mine, theirs = self._form, other._form
        if self.terms is None and other.terms is None and self.width != other.width:
            raise DataError(
                f"X has {self.width} features, but TextClassifier is expecting {other.width} "
                "features as input."
            )
        if mine != theirs:
            raise DataError(f"The classifier has learnt from {theirs}, but X is {mine}.")

    @property
    def _form(self) -> str:
        if self.terms is None:
            return f"a matrix of {self.width:,} columns"
        return "text" if self.is_text else "a table of counts with named columns"

    def stacked(self, other: Documents) -> Documents:
        other.require_like(self)
        if self.terms is None or other.terms is None:
            return replace(self, counts=sparse.vstack([self.counts, other.counts], "csr"))
        spelt = dict(zip(self.terms, self.spellings or (), strict=True))
        for term, spelling in zip(other.terms, other.spellings or (), strict=True):
            spelt.setdefault(term, spelling)
        terms = tuple(spelt)
        parts = [
            moved(self.counts, np.arange(self.width), len(terms)),
            moved(other.counts, positions_in(terms, tuple(other.terms)), len(terms)),
        ]
        return Documents(sparse.vstack(parts, "csr"), list(terms), [*spelt.values()], self.is_text)


@dataclass(frozen=True, eq=False)
class Corpus:
    """Labelled documents. Under plain counts, those of a class are added up into one."""

    reader: Reader
    documents: Documents
    targets: Targets
    marks: Array | None
    """Of the documents as they came, or of some of them."""

    @classmethod
    def of(cls, reader: Reader, X: Any, targets: Targets) -> Corpus:
        documents = reader.read(X)
        if len(documents) != len(targets):
            raise DataError(f"X has {len(documents):,} rows, but y has {len(targets):,}.")
        if not isinstance(used := targets.used, slice):
            documents, targets = replace(documents, counts=documents.counts[used]), targets[used]
        return cls(reader, documents, targets, documents.marks)._reduced()

    @property
    def weights(self) -> Array:
        return np.ones(len(self.targets)) if self.targets.weights is None else self.targets.weights

    def totals(self, matrix: Matrix) -> Matrix:
        return class_totals(matrix, self.targets.codes, self.weights, len(self.targets.classes))

    def with_classes(self, classes: Labels) -> Corpus:
        return replace(self, targets=self.targets.with_classes(classes))._reduced()

    def merge(self, other: Corpus) -> Corpus:
        if self.reader != other.reader:
            raise ModelError(
                "weighting, stop_words, stem or language has changed since fit. Fit again."
            )
        if not (len(self.targets) and len(other.targets)):
            return self if len(self.targets) else other
        codes = np.concatenate([self.targets.codes, other.targets.codes])
        targets = Targets(self.targets.classes, codes, np.append(self.weights, other.weights))
        known = self.marks is not None and other.marks is not None
        marks = np.concatenate([self.marks, other.marks]) if known else None
        documents = self.documents.stacked(other.documents)
        return Corpus(self.reader, documents, targets, marks)._reduced()

    def _reduced(self) -> Corpus:
        if self.reader.weighting != "counts" or not len(self.targets):
            return self
        classes = self.targets.classes
        return Corpus(
            self.reader,
            replace(self.documents, counts=self.totals(self.documents.counts)),
            Targets(classes, np.arange(len(classes)), None),
            None if self.marks is None else np.sort(self.marks)[:ROWS_KEPT],
        )
