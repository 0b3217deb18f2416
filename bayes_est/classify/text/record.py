"""What is saved of a text classifier: its words and their totals by class, never a document."""

from dataclasses import asdict
from typing import Any

import numpy as np
from scipy import sparse

from bayes_est.base.arrays import Array, Values
from bayes_est.classify.core.targets import Targets
from bayes_est.classify.text.documents import Corpus, Documents, Reader
from bayes_est.classify.text.model import WordModel
from bayes_est.classify.text.weights import Weights
from bayes_est.classify.text.words import Tokeniser, has_dotless_i
from bayes_est.statistics.digest import Labels
from bayes_est.storage.record import Record


def parts_of(summary: Corpus | WordModel) -> tuple[dict[str, Any], Values]:
    arrays: Values = {}
    if isinstance(summary, Corpus):
        source, totals = summary.documents, summary.documents.counts
        kept = np.arange(source.width)
        if source.is_text and source.terms:
            # Sorted, since the order of first appearance would spell out the first document.
            used = np.flatnonzero(totals.sum(axis=0)).tolist()
            kept = np.array(sorted(used, key=source.terms.__getitem__), dtype=np.intp)
        totals = totals[:, kept]
    else:
        assert summary.weights is not None
        source, kept, totals = summary.source, summary.kept, sparse.csr_array(summary.totals)
        arrays = {name: np.atleast_1d(value) for name, value in asdict(summary.weights).items()}
        arrays |= {"smoothing": summary.smoothing, "columns": kept}
    if source.terms is not None and source.spellings is not None:
        arrays["terms"] = np.array(source.terms, dtype=object)[kept]
        arrays["spellings"] = np.array(source.spellings, dtype=object)[kept]
    totals.sort_indices()
    arrays |= {"totals": totals.data, "total_words": totals.indices, "class_ends": totals.indptr}
    tokeniser = summary.reader.tokeniser
    settings = {
        "weighting": summary.reader.weighting,
        "stop_words": sorted(tokeniser.stop_words),
        "stemmer": tokeniser.stemmer,
        "is_text": source.is_text,
        "width": source.width if source.terms is None else len(kept),
    }
    return {"words": settings}, arrays


def summary_from(record: Record, classes: Labels) -> Corpus | WordModel:
    settings, arrays = record.settings["words"], record.arrays
    dotless = has_dotless_i(settings["stemmer"] or record.settings["parameters"]["language"])
    tokeniser = Tokeniser(frozenset(settings["stop_words"]), settings["stemmer"], dotless)
    reader, width = Reader(tokeniser, settings["weighting"]), settings["width"]
    terms, spellings = (
        list(map(str, arrays[name])) if name in arrays else None for name in ("terms", "spellings")
    )
    plain = reader.weighting == "counts"
    kept = np.arange(width) if plain or terms is not None else _whole(arrays["columns"])
    cells = (arrays["totals"], _whole(arrays["total_words"]), _whole(arrays["class_ends"]))
    totals = sparse.csr_array(cells, (len(classes), len(kept)))
    totals.check_format()  # SciPy trusts the positions, and would read past the end of an array
    if plain:
        documents = Documents(totals, terms, spellings, settings["is_text"])
        return Corpus(reader, documents, Targets(classes, np.arange(len(classes)), None), None)
    source = Documents(sparse.csr_array((0, width)), terms, spellings, settings["is_text"])
    temperature = float(arrays["temperature"][0])
    weights = Weights(arrays["rarity"], arrays["relevance"], arrays["bias"], temperature)
    return WordModel(reader, source, kept, totals.toarray(), arrays["smoothing"], weights)


def _whole(array: Array) -> Array:
    return np.asarray(array, dtype=np.int64)
