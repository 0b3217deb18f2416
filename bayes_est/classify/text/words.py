"""From strings to a sparse matrix of word counts.

Documents are cut at ASCII spaces and punctuation in bulk, by Arrow. Everything that needs Python
(Unicode normalisation, stop words, stemming) then runs once for each distinct piece.
"""

from __future__ import annotations

import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import Stemmer
from scipy import sparse

from bayes_est.base.arrays import Array
from bayes_est.base.threads import in_threads
from bayes_est.errors import ModelError, listing

type Matrix = Any
"""A SciPy sparse array in CSR form, with a row for each document and no duplicate entries."""

LONGEST_WORD = 64
_CHARACTERS_AT_ONCE = 1 << 22
_SPACE = ord(" ")
_FOLD_ASCII = bytes(
    byte if byte > 127 else ord(c.lower()) if (c := chr(byte)).isalnum() or c == "$" else _SPACE
    for byte in range(256)
)
_UNSPACED_SCRIPTS = (
    "CJK",
    "IDEOGRAPHIC",
    "HIRAGANA",
    "KATAKANA",
    "THAI",
    "LAO",
    "KHMER",
    "MYANMAR",
)
_UNSPACED = "\0"


class _Characters(dict[int, str]):
    """A table for `str.translate` that fills itself: what each character is to a word."""

    def __missing__(self, code: int) -> str:
        character = chr(code)
        category, name = unicodedata.category(character), unicodedata.name(character, "")
        if name.startswith("VARIATION") or (category == "Cf" and name != "ZERO WIDTH SPACE"):
            meaning = ""  # soft hyphens, joiners and the like are invisible
        elif category[0] in "LMN":
            meaning = _UNSPACED + character if name.startswith(_UNSPACED_SCRIPTS) else character
        else:
            meaning = f" {character} " if category in ("So", "Sc") else " "
        self[code] = meaning
        return meaning


_CHARACTERS = _Characters()


def split(text: str) -> list[str]:
    """The words of a text, case-folded. This defines a word; `Tokeniser.count` is the fast way.

    A word is a run of letters, marks and digits, or one emoji or currency sign. Scripts that are
    written without spaces give each character and each pair of neighbours.
    """
    folded = unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", text).casefold())
    words: list[str] = []
    for run in folded.translate(_CHARACTERS).split():
        head, *parts = run.split(_UNSPACED)
        words += [head, *(part[0] for part in parts), *(part[1:] for part in parts)]
        words += [first + second[0] for first, second in pairwise(parts) if len(first) == 1]
    return [
        word
        for word in words
        if 0 < len(word) <= LONGEST_WORD and (word.isalnum() or not _only_marks(word))
    ]


def has_dotless_i(language: Any) -> bool:
    return str(language).lower() in ("turkish", "azerbaijani", "azeri", "tr", "az")


def _lower_is(text: str) -> str:
    """The one part of Unicode's case folding that depends on the language."""
    return unicodedata.normalize("NFKC", text).replace("I", "ı").replace("İ", "i")


def _only_marks(word: str) -> bool:
    return all(unicodedata.category(character)[0] == "M" for character in word)


@dataclass(frozen=True, eq=False)
class WordCounts:
    counts: Matrix
    terms: list[str]
    """The stem of each column."""
    spellings: list[str]
    """The commonest word behind each stem, for showing to people."""


@dataclass(frozen=True)
class Tokeniser:
    stop_words: frozenset[str] = frozenset()
    stemmer: str | None = None
    """The language of the Snowball stemmer."""
    dotless: bool = False
    """Whether I is the capital of ı, and İ that of i."""

    @classmethod
    def of(cls, stop_words: Any, stem: Any, language: Any) -> Tokeniser:
        if not isinstance(stem, str | bool | np.bool_ | None):
            raise ModelError(f"stem must be True, False or a language, not {stem!r}.")
        stem = language is not None if stem is None else stem
        language = "english" if language is None else language
        language = _language(stem if isinstance(stem, str) else language, needed=bool(stem))
        stop_words = _stop_words(stop_words, language)
        return cls(stop_words, language if stem else None, has_dotless_i(language))

    def _stems(self, words: Any) -> Any:
        if self.stemmer is None:
            return words
        stems = _strings(Stemmer.Stemmer(self.stemmer, 0).stemWords(words.to_pylist()))
        return pc.if_else(pc.equal(stems, ""), words, stems)

    def count(self, texts: Sequence[str]) -> WordCounts:
        """The terms come sorted."""
        pieces, rows_end, codes = _pieces([*map(_lower_is, texts)] if self.dotless else texts)
        words, source = self._words(pieces)
        stems = self._stems(words)
        rank = pc.rank(stems, tiebreaker="dense").to_numpy().astype(np.int32)
        column, width = rank - 1, int(rank.max(initial=0))
        # Documents × pieces, times pieces × terms. The product adds up repeats without sorting.
        occurs = sparse.csr_array((np.ones(len(codes)), codes, rows_end), (len(texts), len(pieces)))
        means = sparse.csr_array((np.ones(len(words)), (source, column)), (len(pieces), width))
        order, commonest = np.arange(len(words)), np.empty(width, dtype=np.intp)
        if self.stemmer is not None:
            order = np.lexsort((source, -np.bincount(codes, minlength=len(pieces))[source]))
            order = order[np.unique(column[order], return_index=True)[1]]
        commonest[column[order]] = order
        terms = stems.take(commonest).to_pylist()
        spellings = terms if self.stemmer is None else words.take(commonest).to_pylist()
        return WordCounts(occurs @ means, terms, spellings)

    def _words(self, pieces: Any) -> tuple[Any, Array]:
        """The words that are kept, and the piece that each came from."""
        plain = pc.ascii_is_alnum(pieces).to_numpy(zero_copy_only=False)
        whole = np.flatnonzero(plain & (pc.binary_length(pieces).to_numpy() <= LONGEST_WORD))
        others = np.flatnonzero(~plain)
        within = [split(piece) for piece in pieces.take(others).to_pylist()]
        words = pa.concat_arrays([pieces.take(whole), _strings(chain.from_iterable(within))])
        source = np.append(whole, np.repeat(others, [*map(len, within)])).astype(np.int32)
        kept = ~pc.is_in(words, _strings(self.stop_words)).to_numpy(zero_copy_only=False)
        return words.filter(kept), source[kept]


def _strings(words: Iterable[str]) -> Any:
    return pa.array(list(words), pa.large_string())


def _pieces(texts: Sequence[str]) -> tuple[Any, Array, Array]:
    """The distinct pieces, where each document's pieces end, and which piece each one is."""
    encoded, lengths = zip(*in_threads(_cut, list(_batches(texts))), strict=True)
    whole = pa.chunked_array(encoded).unify_dictionaries().combine_chunks()
    ends = np.append(0, np.cumsum(np.concatenate(lengths)))
    index = sparse.get_index_dtype(maxval=ends[-1])
    return whole.dictionary, ends.astype(index), whole.indices.to_numpy()


def _cut(texts: Sequence[str]) -> tuple[Any, Array]:
    # "replace" turns half of a surrogate pair into "?", so the bytes are always valid UTF-8.
    folded = [text.encode("utf-8", "replace").translate(_FOLD_ASCII) for text in texts]
    lists = pc.ascii_split_whitespace(pa.array(folded, pa.large_binary()).view(pa.large_string()))
    return lists.flatten().dictionary_encode(), pc.list_value_length(lists).to_numpy()


def _batches(texts: Sequence[str]) -> Iterator[Sequence[str]]:
    batch = np.cumsum([len(text) for text in texts], dtype=np.int64) // _CHARACTERS_AT_ONCE
    edges = [0, *(np.flatnonzero(np.diff(batch)) + 1), len(texts)]
    return (texts[start:stop] for start, stop in pairwise(edges))


def _language(name: Any, needed: bool) -> str:
    language = str(name).lower()
    if needed and language not in Stemmer.algorithms():
        raise ModelError(
            f"There is no stemmer for {name!r}. Turn stemming off (stem=False), or choose among "
            f"{listing(Stemmer.algorithms(), 99)}."
        )
    return language


def _stop_words(stated: Any, language: str) -> frozenset[str]:
    if stated is None or stated is False:
        return frozenset()
    if stated is True or isinstance(stated, str):
        if (language if stated is True else stated.lower()) != "english":
            raise ModelError(
                "The only built-in list of stop words is 'english'. For another language, give "
                "stop_words a list of words."
            )
        from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

        stated = ENGLISH_STOP_WORDS
    words = list(stated) if isinstance(stated, Iterable) else [stated]
    if not all(isinstance(word, str) for word in words):
        raise ModelError(f"stop_words must be 'english', a list of words or None, not {stated!r}.")
    words = [*map(_lower_is, words)] if has_dotless_i(language) else words
    return frozenset(chain.from_iterable(map(split, words)))
