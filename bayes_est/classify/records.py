"""What is saved of a table classifier's training: statistics, and no rows."""

from __future__ import annotations

from typing import Any

import numpy as np

from bayes_est.arrays import Array
from bayes_est.classify.arguments import stored
from bayes_est.classify.summary import TableSummary, Term
from bayes_est.classify.tied import TiedMvNormal
from bayes_est.families.text import parse
from bayes_est.record import Record
from bayes_est.statistics.base import Statistic
from bayes_est.statistics.digest import Digest, Labels
from bayes_est.statistics.moments import Moments


def summary_parts(
    summary: TableSummary,
) -> tuple[dict[str, Any], dict[str, Digest], dict[str, Array]]:
    terms = []
    digests: dict[str, Digest] = {}
    for position, (term, digest) in enumerate(summary.digests.values()):
        tied = isinstance(term.estimator, TiedMvNormal)
        text = str(term.estimator).removeprefix("Tied" if tied else "")
        entry = {"columns": term.columns, "estimator": text, "extras": stored(term.extras)}
        terms.append(entry | {"inferred": term.inferred, "tied": tied})
        if digest is not None and term.is_identifier(digest):
            digest = None  # its labels are names of rows, which a saved file must not hold
        digests |= {} if digest is None else {f"term_{position}": digest}
    settings = {
        "names": summary.names,
        "named": summary.named,
        "numeric": summary.numeric,
        "spherical": summary.spherical,
        "terms": terms,
        "rows": summary.sample.n_rows,
    }
    arrays = {f"numeric_{k}": v for k, v in summary.moments.arrays().items() if summary.numeric}
    return settings, digests, arrays


def summary_from(record: Record, classes: Labels) -> TableSummary:
    settings, size = record.settings, len(classes)
    digests = {}
    for position, entry in enumerate(settings["terms"]):
        estimator = parse(entry["estimator"])
        estimator = TiedMvNormal(**estimator.arguments) if entry["tied"] else estimator
        term = Term(tuple(entry["columns"]), estimator, entry["extras"], entry["inferred"])
        digests[term.columns] = term, record.digests.get(f"term_{position}")
    numeric = tuple(settings["numeric"])
    fields = {
        name: record.arrays[f"numeric_{name}"].reshape(size, len(numeric))
        if numeric
        else np.zeros((size, 0))
        for name in ("count", "log_base", "origin", "offset", "scatter")
    }
    rows, nothing = settings["rows"], Statistic(np.zeros(size), np.zeros(size))
    sample = Digest(nothing, rows, rows, 0, classes, None, None)
    names, named = tuple(settings["names"]), settings["named"]
    moments = Moments(**fields)
    return TableSummary(
        classes, names, named, numeric, moments, digests, sample, settings["spherical"]
    )
