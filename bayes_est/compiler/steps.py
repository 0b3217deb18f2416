"""A `scan` of a known number of steps, written out step by step."""

from collections.abc import Callable
from typing import Any

import numpy as np

from bayes_est.base.arrays import Array
from bayes_est.compiler.tape import CannotUnroll


def scanned(
    op: Any, count: int, inputs: list[Array], step: Callable[..., list[Array]]
) -> list[Array]:
    """The nodes of its outputs, from those of its inputs. `step` runs its inner graph."""
    info = op.info
    if info.as_while or info.n_mit_mot or info.n_untraced_sit_sot or count < 1:
        raise CannotUnroll("a scan that may stop early, or keeps hidden state")
    # A history has room for the initial values and then for those of every step.
    rooms = [*op.outer_mitsot(inputs), *op.outer_sitsot(inputs)]
    if any(
        len(room) != count - min(lags) for room, lags in zip(rooms, info.tap_array, strict=True)
    ):
        raise CannotUnroll("a scan that forgets its early steps")
    histories = [list(room[:-count]) for room in rooms] + [[] for _ in range(info.n_nit_sot)]
    for number in range(count):
        current = [sequence[number] for sequence in op.outer_seqs(inputs)]
        past = [
            history[lag]
            for history, lags in zip(histories, info.tap_array, strict=False)
            for lag in lags
        ]
        results = step(*current, *past, *op.outer_non_seqs(inputs))
        for history, result in zip(histories, results, strict=True):
            history.append(result)
    return [np.array(history, dtype=np.int64) for history in histories]
