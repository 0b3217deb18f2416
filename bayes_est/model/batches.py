"""Where a fit's data comes from: memory, an iterator of batches, or a Dask collection."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from itertools import batched, chain, count
from typing import Any

import numpy as np

from bayes_est.base.containers import as_pandas
from bayes_est.errors import DataError, ModelError, listing
from bayes_est.model import cluster, intake
from bayes_est.model.family import Family
from bayes_est.statistics.digest import Digest

_END = object()
_SCALARS_AT_ONCE = 1 << 16


def digest_batches(estimator: Family, data: Any, **columns: Any) -> Digest:
    """Of data in memory too, which is one batch."""
    if not is_batched(data):
        return intake.digest(estimator, data, **columns)
    require_statistics(estimator, "take its data in batches")
    summarise, merge = partial(intake.digest, estimator), partial(intake.merge, estimator)
    digest: Digest = reduce_batches(data, summarise, merge, **columns)
    return digest


def require_statistics(estimator: Family, action: str) -> None:
    if reason := estimator.why_no_statistics:
        raise ModelError(f"{estimator} cannot {action}: {reason.rstrip('.')}.")


def is_batched(data: object) -> bool:
    return isinstance(data, Iterator) or cluster.is_dask(data)


def reduce_batches[S](
    data: Any, summarise: Callable[..., S], merge: Callable[[S, S], S], **beside: Any
) -> S:
    """Call `summarise(batch, **beside)` on each batch or partition, and merge in order in a tree.

    Each of `beside` is None, a number, the name of a column of the batches (which is then taken
    out of them), or an iterator or Dask collection that is cut like the data. A batch may also be
    a pair `(X, y)`, or a dict with the batch under "data" and any of `beside`.
    """
    parallel = {name: value for name, value in beside.items() if is_batched(value)}
    fixed = {name: value for name, value in beside.items() if name not in parallel}
    for name, value in beside.items():
        if name == "by" and _names(value):
            continue
        if cluster.is_dask(value) != cluster.is_dask(data) if name in parallel else np.ndim(value):
            like = "a Dask collection" if cluster.is_dask(data) else "an iterator"
            raise DataError(
                f"The data comes in batches, so {name}= must be one number, the name of a column "
                f"of the batches, or {like} that is cut in the same places."
            )
    one = partial(_summarise, summarise, fixed)
    if cluster.is_dask(data):
        return cluster.reduce_collection(data, one, merge, parallel)
    return _merged(_summaries(one, data, parallel), merge)


def _summaries[S](
    one: Callable[..., S], data: Iterator[Any], parallel: Mapping[str, Iterator[Any]]
) -> Iterator[S]:
    streams = {name: _batches(stream) for name, stream in {"": data, **parallel}.items()}
    for number in count():
        parts = {name: next(stream, _END) for name, stream in streams.items()}
        ended = [name or "the data" for name, part in parts.items() if part is _END]
        if len(ended) == len(parts):
            if number == 0:
                raise DataError("The iterator gave no batches. Was it used up by an earlier call?")
            return
        if ended:
            raise DataError(f"After {number} batches, {listing(ended)} ended before the rest.")
        yield one(number, parts.pop(""), **parts)


def _batches(stream: Iterator[Any]) -> Iterator[Any]:
    """An iterator of single values is gathered into batches."""
    first = next(stream, _END)
    if first is _END:
        return iter(())
    items = chain([first], stream)
    if first is None or np.isscalar(first):
        return map(list, batched(items, _SCALARS_AT_ONCE))
    return items


def _names(value: Any) -> list[str]:
    """The columns of a batch that this names: one, or a list of them."""
    names = value if isinstance(value, list) else [value]
    return names if all(isinstance(name, str) for name in names) else []


def _summarise[S](
    summarise: Callable[..., S], fixed: Mapping[str, Any], number: int, batch: Any, /, **own: Any
) -> S:
    beside = {**fixed, **own}
    if isinstance(batch, Mapping) and "data" in batch:
        beside |= {name: value for name, value in batch.items() if name != "data"}
        batch = batch["data"]
    elif isinstance(batch, tuple) and len(batch) == 2 and np.ndim(batch[0]):
        batch, beside["y"] = batch
    if hasattr(batch, "to_pandas") and hasattr(batch, "column_names"):  # from Arrow
        batch = as_pandas(batch)
    named = {
        name: value
        for name, value in beside.items()
        if isinstance(value, str) or (value is fixed.get(name) and _names(value))
    }
    if taken := [column for value in named.values() for column in _names(value)]:
        columns = list(getattr(batch, "columns", ()))
        if absent := [column for column in taken if column not in columns]:
            raise DataError(
                f"Batch {number} has no column {absent[0]!r}; it has {listing(columns) or 'none'}. "
                "Beside batches, text is the name of a column."
            )
        beside |= {name: batch[column] for name, column in named.items()}
        batch = batch[[column for column in columns if column not in taken]]
    try:
        return summarise(batch, **beside)
    except DataError as error:
        if error.row is None:
            raise
        raise DataError(
            f"In row {error.row} of batch {number} (both counting from 0), {error.problem}"
        ) from None


def _merged[S](summaries: Iterable[S], merge: Callable[[S, S], S]) -> S:
    """Like meets like, as in a binary counter, so that no row is copied more than log n times."""
    stack: list[S] = []
    for seen, summary in enumerate(summaries, 1):
        stack.append(summary)
        for _ in range((seen & -seen).bit_length() - 1):
            stack[-2:] = [merge(*stack[-2:])]
    while len(stack) > 1:
        stack[-2:] = [merge(*stack[-2:])]
    return stack[0]
