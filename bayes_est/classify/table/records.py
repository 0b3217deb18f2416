"""What is saved of a table classifier's training: statistics, and no rows."""

from typing import Any

import numpy as np

from bayes_est.base.arrays import Array
from bayes_est.classify.core.arguments import stored
from bayes_est.classify.table.hidden import hidden
from bayes_est.classify.table.summary import ColumnModel, TableSummary
from bayes_est.families.text import parse
from bayes_est.statistics.base import Statistic
from bayes_est.statistics.digest import Digest, Labels
from bayes_est.statistics.moments import Moments
from bayes_est.storage.record import Record

_SURELY_IDENTIFIERS = 100


def _names_rows(digest: Digest) -> bool:
    """Whether so many labels all differ that not even their hashes are worth the risk of saving."""
    totals = digest.statistic.arrays()["counts"].sum(axis=0)
    rows = min(totals.sum(), digest.n_rows)
    return bool(np.count_nonzero(totals) >= max(_SURELY_IDENTIFIERS, rows))


def summary_parts(
    summary: TableSummary,
) -> tuple[dict[str, Any], dict[str, Digest], dict[str, Array]]:
    terms = []
    digests: dict[str, Digest] = {}
    for position, (term, digest) in enumerate(summary.digests.values()):
        entry: dict[str, Any] = {"columns": term.columns, "estimator": str(term.estimator)}
        entry |= {"extras": stored(term.extras), "inferred": term.inferred}
        terms.append(entry | {"stopped": digest is None and not term.forgotten})
        if digest is not None and term.is_identifier(digest):
            # Its labels may name people. More rows may yet show them to be categories.
            digest = None if _names_rows(digest) else hidden(digest)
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
        digest = record.digests.get(f"term_{position}")
        forgotten = digest is None and not entry.get("stopped")
        columns, estimator = tuple(entry["columns"]), parse(entry["estimator"])
        term = ColumnModel(columns, estimator, entry["extras"], entry["inferred"], forgotten)
        digests[columns] = term, digest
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
