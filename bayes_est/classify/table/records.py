"""What is saved of a table classifier's training: statistics, and no rows unless asked for."""

from dataclasses import fields, replace
from typing import Any

import numpy as np

from bayes_est.base.arrays import Array, diagonal
from bayes_est.classify.core.arguments import stored
from bayes_est.classify.table.coding import Coded
from bayes_est.classify.table.design import Cells, Feature
from bayes_est.classify.table.hidden import hidden
from bayes_est.classify.table.joint import Joint
from bayes_est.classify.table.sampling import sample_of
from bayes_est.classify.table.summary import ColumnModel, Form, TableSummary
from bayes_est.classify.table.tails import TailMoments
from bayes_est.families.text import parse
from bayes_est.statistics.base import Statistic
from bayes_est.statistics.digest import Digest, Labels
from bayes_est.statistics.moments import Moments, VectorMoments
from bayes_est.statistics.rows import Rows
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
    terms, private = [], list[Any]()
    digests: dict[str, Digest] = {}
    for position, (term, digest) in enumerate(summary.digests.values()):
        entry: dict[str, Any] = {"columns": term.columns, "estimator": str(term.estimator)}
        entry |= {"extras": stored(term.extras), "inferred": term.inferred}
        terms.append(entry | {"stopped": digest is None and not term.forgotten})
        if digest is not None and term.is_identifier(digest):
            # Its labels may name people. More rows may yet show them to be categories.
            private += term.columns
            digest = None if _names_rows(digest) else hidden(digest)
        digests |= {} if digest is None else {f"term_{position}": digest}
    settings = {
        "names": summary.names,
        "named": summary.named,
        "numeric": summary.numeric,
        "form": vars(summary.form),
        "terms": terms,
        "rows": summary.sample.n_rows,
    }
    arrays = {f"numeric_{k}": v for k, v in summary.moments.arrays().items() if summary.numeric}
    if summary.joint is not None:
        # The moments of a label that one row has would be that row.
        settings["joint"], own = _joint_parts(summary.joint.without(private))
        arrays |= own
    return settings, digests, arrays


def sample_parts(summary: TableSummary) -> dict[str, Array]:
    """The sample of rows as numbers, with labels by their position. Identifiers are blank."""
    if (rows := summary.sample.rows) is None:
        return {}
    table, known = summary.table_of(rows), _saved_labels(summary)
    numeric = tuple(name for name in summary.numeric if (name,) not in summary.digests)
    coded = Coded.of(table, tuple(known)) if known else None
    cells = Cells.of(numeric, table.numbers(numeric), tuple(known), coded, known)
    columns = dict(zip(numeric, cells.numbers.T, strict=True))
    columns |= {name: np.where(codes < 0, np.nan, codes) for name, codes in cells.codes.items()}
    blank = np.full(len(table), np.nan)
    return {
        "sample_cells": np.column_stack([columns.get(name, blank) for name in summary.names]),
        "sample_classes": rows.codes,
        "sample_weights": rows.frequencies,
        "sample_counts": summary.sample.statistic.count,
    }


def with_sample(summary: TableSummary, record: Record) -> TableSummary:
    cells = _array(record, "sample_cells", -1, len(summary.names)).astype(float)
    known, size = _saved_labels(summary), len(summary.classes)
    values = cells.astype(object) if summary.digests else cells
    for j, name in enumerate(summary.names):
        if (name,) in summary.digests:
            labels = np.fromiter((*known.get(name, ()), None), object)
            values[:, j] = labels[np.nan_to_num(cells[:, j], nan=-1).astype(np.intp)]
    weights, codes = (_array(record, f"sample_{k}", len(cells)) for k in ("weights", "classes"))
    rows = Rows({"y": values}, weights, codes.astype(np.intp), size)
    # A file without the counts holds a uniform sample.
    evenly = np.bincount(rows.codes, minlength=size) * summary.sample.n_rows / max(len(rows), 1)
    counts = record.arrays.get("sample_counts", evenly).reshape(size)
    return replace(summary, sample=sample_of(summary.classes, counts, rows))


def _saved_labels(summary: TableSummary) -> dict[Any, Labels]:
    return {
        term.columns[0]: digest.labels or ()
        for term, digest in summary.digests.values()
        if digest is not None and not term.is_identifier(digest)
    }


def _joint_parts(joint: Joint) -> tuple[dict[str, Any], dict[str, Array]]:
    settings = {"features": [*map(tuple, joint.features)], "live": joint.live, "gappy": joint.gappy}
    arrays = {"joint_fill": joint.fill, "joint_bounds": joint.bounds}
    for name, s in (("whole", joint.whole), ("partial", joint.partial)):
        arrays |= {f"{name}_{key}": array for key, array in (s.arrays() if s else {}).items()}
    return settings, {name: array for name, array in arrays.items() if array.size}


def _array(record: Record, name: str, *shape: int) -> Array:
    return record.arrays[name].reshape(shape) if all(shape) else np.zeros(shape)


def _joint_from(record: Record, size: int) -> Joint:
    def moments(name: str, width: int) -> VectorMoments:
        axes = {f.name: VectorMoments.labelled_axes.get(f.name, 0) for f in fields(VectorMoments)}
        return VectorMoments(
            *(_array(record, f"{name}_{k}", size, *[width] * n) for k, n in axes.items())
        )

    settings = record.settings["joint"]
    features = tuple(Feature(*feature) for feature in settings["features"])
    live, gappy, d = tuple(settings["live"]), tuple(settings["gappy"]), len(features)
    partial = moments("partial", d + len(gappy)) if gappy else None
    fill, bounds = _array(record, "joint_fill", d), _array(record, "joint_bounds", 2, d)
    return Joint(features, live, moments("whole", d), gappy, partial, fill, bounds)


def _as_joint(summary: TableSummary) -> TableSummary:
    """Older files hold a default full or shared covariance as one term on all the columns."""
    for term, digest in summary.digests.values():
        if digest is None or term.estimator.kind != "vector":
            continue
        if not term.estimator.arguments.keys() - {"shared"}:
            s: Any = digest.statistic
            names, zero = term.columns, np.zeros_like(s.origin)
            each = Moments(s.count[:, None] + zero, zero, s.origin, s.offset, diagonal(s.scatter))
            features = tuple(Feature(name, "value") for name in names)
            joint = Joint(features, names, s, (), None, zero[0], np.zeros((2, len(names))))
            form = Form("shared" if term.estimator.is_shared("cov") else "full")
            tails = TailMoments.normal(each)
            return replace(
                summary, numeric=names, moments=tails, digests={}, form=form, joint=joint
            )
    return summary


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
    # Older files know nothing of a column's tails.
    kind = TailMoments if "form" in settings else Moments
    found = kind(*(_array(record, f"numeric_{f.name}", size, len(numeric)) for f in fields(kind)))
    moments = found if isinstance(found, TailMoments) else TailMoments.normal(found)
    form = Form(
        **settings.get("form", {"covariance": "spherical"} if settings.get("spherical") else {})
    )
    joint = _joint_from(record, size) if "joint" in settings else None
    rows, nothing = settings["rows"], Statistic(np.zeros(size), np.zeros(size))
    sample = Digest(nothing, rows, rows, 0, classes, None, None)
    names, named = tuple(settings["names"]), settings["named"]
    summary = TableSummary(classes, names, named, numeric, moments, digests, sample, form, joint)
    return _as_joint(summary) if record.kind == "GaussianClassifier" else summary
