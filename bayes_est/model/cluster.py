"""Reducing on Dask. Scheduling, retries and recovery from lost workers are all Dask's."""

import importlib
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial, reduce
from typing import Any

from bayes_est.errors import BayesEstError, DataError, ModelError

_FAN_IN = 4
_REORDERS = re.compile(r"shuffle|hash-?join|broadcast-?join|p2p", re.IGNORECASE)
_WAY_OUT = "Take both from one Dask data frame, or give the name of a column."
_CONNECT_SECONDS, _WORKER_SECONDS = 10, 60


def _dask(module: str = "dask") -> Any:
    try:
        return importlib.import_module(module)
    except ImportError:
        raise ModelError("A cluster needs Dask: pip install 'bayes-est[dask]'.") from None


def is_dask(data: object) -> bool:
    return hasattr(type(data), "__dask_graph__") and hasattr(data, "to_delayed")


def _partitions(collection: Any, optimised: bool) -> list[Any]:
    """Blocks of whole rows."""
    if hasattr(collection, "chunks"):
        whole_rows = dict.fromkeys(range(1, collection.ndim), -1)
        collection = collection.rechunk(whole_rows) if whole_rows else collection
        return list(collection.to_delayed(optimize_graph=optimised).flat)
    return list(collection.to_delayed(optimize_graph=optimised))


def _split_together(columns: Mapping[str, Any]) -> dict[str, list[Any]]:
    """The partitions of each collection, such that the same place holds the same row.

    Optimising each apart would give each a shuffle of its own, with its own order of rows.
    """
    (first, data), *others = columns.items()
    if not others:
        return {first: _partitions(data, optimised=True)}
    if (together := _split_one_frame(columns)) is not None:
        return together
    parts, order = {first: _partitions(data, optimised=False)}, _reorderings(data)
    for name, other in others:
        if _reorderings(other) != order:
            raise DataError(
                f"The rows of {name} may not be in the order of the data's: they were shuffled, "
                f"merged or computed apart. {_WAY_OUT}"
            )
        if hasattr(data, "chunks") and hasattr(other, "chunks") and len(other.chunks):
            known = not any(size != size for size in (*data.chunks[0], *other.chunks[0]))
            if known and len(other) == len(data):
                other = other.rechunk({0: data.chunks[0]})
        parts[name] = _partitions(other, optimised=False)
        if len(parts[name]) != len(parts[first]):
            raise DataError(
                f"{name} has {len(parts[name])} partitions and the data has {len(parts[first])}. "
                f"{_WAY_OUT}"
            )
    return parts


def _split_one_frame(columns: Mapping[str, Any]) -> dict[str, list[Any]] | None:
    """Plain selections from one frame are taken from its partitions, so no other column is read."""
    expressions = {name: getattr(each, "expr", None) for name, each in columns.items()}
    if any(hasattr(each, "chunks") or not hasattr(each, "expr") for each in columns.values()):
        return None
    dask_expr = _dask("dask.dataframe.dask_expr")
    selections: dict[str, Any] = {
        name: each for name, each in expressions.items() if type(each).__name__ == "Projection"
    }
    frames = {each.frame._name: each.frame for each in selections.values()}
    if len(selections) < len(columns) or len(frames) > 1:
        return None
    (frame,) = frames.values()
    used = list(dict.fromkeys(name for each in selections.values() for name in each.columns))
    parts = _partitions(dask_expr.new_collection(frame)[used], optimised=True)
    take = _dask().delayed(_selected, pure=False)
    return {
        name: [take(part, each.columns, each.ndim) for part in parts]
        for name, each in selections.items()
    }


def _selected(frame: Any, columns: list[Any], ndim: int) -> Any:
    return frame[columns[0] if ndim == 1 else columns]


def _reorderings(collection: Any) -> set[str]:
    """Names of the steps that may have left its rows in another order than they are stored in."""
    if hasattr(collection, "chunks") or not hasattr(collection, "expr"):
        keys = (key[0] if isinstance(key, tuple) else key for key in collection.__dask_graph__())
        return {key for key in set(map(str, keys)) if _REORDERS.search(key)}
    found, seen, waiting = set(), set(), [collection.expr]
    while waiting:
        step = waiting.pop()
        if step._name in seen:
            continue
        seen.add(step._name)
        kinds = {kind.__name__ for kind in type(step).__mro__}
        if kinds & {"FromGraph", "Sample"} or not kinds & {"Blockwise", "Repartition", "IO"}:
            found.add(step._name)
        elif "IO" not in kinds:
            # A mean that is taken from every row has no rows of its own.
            waiting += [
                each
                for each in step.dependencies()
                if each.ndim and (each.npartitions > 1 or each.ndim >= step.ndim)
            ]
    return found


def _tree(leaves: Sequence[Any], merge: Callable[[Any, Any], Any]) -> Any:
    combine = _dask().delayed(partial(_merge_all, merge), name="merge", pure=False)
    while len(leaves) > 1:
        leaves = [combine(*leaves[i : i + _FAN_IN]) for i in range(0, len(leaves), _FAN_IN)]
    return leaves[0]


def _merge_all(merge: Callable[[Any, Any], Any], *summaries: Any) -> Any:
    return reduce(merge, summaries)


def reduce_collection[S](
    data: Any, summarise: Callable[..., S], merge: Callable[[S, S], S], beside: Mapping[str, Any]
) -> S:
    """Calls `summarise(number, partition, **beside)` on Dask's current scheduler."""
    others = _split_together({"": data, **beside})
    parts = others.pop("")
    task = _dask().delayed(summarise, name="summarise", pure=False)
    leaves = [
        task(number, part, **{name: each[number] for name, each in others.items()})
        for number, part in enumerate(parts)
    ]
    summary: S = _tree(leaves, merge).compute()
    return summary


def reduce_tasks[S](
    client: Any,
    tasks: Sequence[Callable[[], S]],
    merge: Callable[[S, S], S],
    on_done: Callable[[int], None],
) -> S:
    distributed, delayed = _dask("distributed"), _dask().delayed
    leaves = [delayed(task, name="summarise", pure=False)() for task in tasks]
    # Waiting on the leaves themselves would keep every summary in the workers' memory.
    ticks = [delayed(_tick, pure=False)(leaf, index) for index, leaf in enumerate(leaves)]
    root, *futures = client.compute([_tree(leaves, merge), *ticks])
    try:
        for future in distributed.as_completed(futures, loop=client.loop):
            on_done(future.result())
        summary: S = root.result()
    except (distributed.KilledWorker, ImportError) as error:
        raise BayesEstError(
            f"The cluster could not do the work: {error}. Every worker needs this version of "
            "bayes-est and about 1 GB of memory for each thread."
        ) from None
    finally:
        client.cancel([root, *futures])
    return summary


def _tick(_: object, index: int) -> int:
    return index


@contextmanager
def connected(address: str) -> Iterator[Any]:
    distributed = _dask("distributed")
    try:
        client = distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ModelError(f"Cannot reach a Dask scheduler at {address}: {error}") from None
    with client:
        try:
            client.wait_for_workers(1, timeout=_WORKER_SECONDS)
        except TimeoutError:
            raise ModelError(
                f"The scheduler at {address} has no workers. Start some with: dask worker {address}"
            ) from None
        yield client
