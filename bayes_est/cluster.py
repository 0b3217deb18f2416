"""Reducing on Dask. Scheduling, retries and recovery from lost workers are all Dask's."""

import importlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial, reduce
from typing import Any

from bayes_est.errors import BayesEstError, DataError, ModelError

_FAN_IN = 4
_CONNECT_SECONDS, _WORKER_SECONDS = 10, 60


def _dask(module: str = "dask") -> Any:
    try:
        return importlib.import_module(module)
    except ImportError:
        raise ModelError("A cluster needs Dask: pip install 'bayes-est[dask]'.") from None


def is_dask(data: object) -> bool:
    return hasattr(type(data), "__dask_graph__") and hasattr(data, "to_delayed")


def _partitions(collection: Any) -> list[Any]:
    """Blocks of whole rows."""
    if hasattr(collection, "chunks"):
        whole_rows = dict.fromkeys(range(1, collection.ndim), -1)
        return list(
            (collection.rechunk(whole_rows) if whole_rows else collection).to_delayed().flat
        )
    return list(collection.to_delayed())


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
    parts, others = _partitions(data), {}
    for name, other in beside.items():
        if hasattr(data, "chunks") and hasattr(other, "chunks") and len(other.chunks):
            known = not any(size != size for size in (*data.chunks[0], *other.chunks[0]))
            if known and len(other) == len(data):
                other = other.rechunk({0: data.chunks[0]})
        others[name] = _partitions(other)
        if len(others[name]) != len(parts):
            raise DataError(
                f"{name} has {len(others[name])} partitions and the data has {len(parts)}. "
                "Take both from one Dask collection, or give the name of a column."
            )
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
