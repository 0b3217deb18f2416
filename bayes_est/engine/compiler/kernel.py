"""One graph as a function of rows of numbers, by whichever backend answers soonest."""

from __future__ import annotations

import logging
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.pytensorf import compile as compile_graph
from pytensor.compile.mode import Mode
from pytensor.graph.rewriting.utils import rewrite_graph

from bayes_est.arrays import Array, Tensor
from bayes_est.engine.compiler.loops import loop_over
from bayes_est.engine.compiler.native import KERNEL, MachineCode, compile_tape
from bayes_est.engine.compiler.stable import copied, stabilised
from bayes_est.engine.compiler.tape import MAX_OPERATIONS, CannotUnroll, Tape
from bayes_est.engine.compiler.trace import Trace
from bayes_est.engine.compiler.unroll import Replay, Unknown, Unroller

PYTHON = Mode(linker="py", optimizer=None)

# Rough costs in seconds. They choose a backend from sizes alone, never from what happens to be
# compiled already, so that one seed always gives one result.
_PYTHON_CALL, _PYTHON_CELL, _NUMBA_COMPILE = 5e-4, 2e-8, 3.0
_FEWEST_LOOPED = 12  # rows
_WORTH_THREADS = 20_000_000  # elements computed


@contextmanager
def quiet_rewrites() -> Iterator[None]:
    """PyTensor logs a traceback for a rewrite that it then skips without harm."""
    logger = logging.getLogger("pytensor.graph.rewriting.basic")
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        yield
    finally:
        logger.setLevel(level)


def _with_sums(output: Tensor, terms: Sequence[Tensor]) -> Tensor:
    for term in terms:
        output = output[-1].inc(term.sum()) if output.ndim else output + term.sum()
    return output


class Kernel:
    """`output` as a function of the vectors `x` and `data`.

    With `gradient`, the output is a scalar, and its gradient in x follows it in each row.
    The elements of the tensors in `summed` are added to its last element.
    `example` is an input at which the unrolled code is checked against PyTensor.
    """

    def __init__(
        self,
        x: Tensor,
        data: Tensor,
        output: Tensor,
        example: tuple[Array, Array],
        gradient: bool = False,
        summed: Sequence[Tensor] = (),
    ) -> None:
        self._head, self._summed = output, summed
        with quiet_rewrites():
            (self._output,) = stabilised([_with_sums(output, summed)])
        self._x, self._data, self._gradient, self._example = x, data, gradient, example
        reference = Unroller(Tape())
        with np.errstate(all="ignore"):
            (expected,) = reference.run([self._output], {x: example[0], data: example[1]})
        self._expected = np.ravel(expected)
        self.cells: int = reference.cells
        """Elements that one evaluation computes."""
        self._call_cost = _PYTHON_CALL + _PYTHON_CELL * reference.cells
        self._small = reference.cells < 2 * MAX_OPERATIONS
        self.width: int = len(self._expected) + gradient * len(example[0])

    def __call__(self, x: Array, data: Array, calls: int = 1) -> Array:
        """Outputs for x of shape (..., groups, size). `calls` is how many such calls to expect."""
        rows = int(np.prod(x.shape[:-1]))
        x, data = np.ascontiguousarray(x, dtype=float), np.ascontiguousarray(data, dtype=float)
        out = np.empty((*x.shape[:-1], self.width))
        if self.unrolled or rows * calls * self._call_cost > _NUMBA_COMPILE:
            if rows:
                shape = (-1, len(data))
                self._fill(out.reshape(*shape, self.width), x.reshape(*shape, x.shape[-1]), data)
            return out
        for index in np.ndindex(x.shape[:-1]):
            try:
                (out[index],) = self._in_python(x[index], data[index[-1]])
            except np.linalg.LinAlgError:  # a failed factorisation, outside the support
                out[index] = np.nan
        return out

    def _fill(self, out: Array, x: Array, data: Array) -> None:
        function, groups = self._function, len(data)

        def fill(part: Array, xs: Array) -> None:
            function(len(xs) * groups, groups, xs.ctypes.data, data.ctypes.data, part.ctypes.data)

        if len(x) == 1 or len(x) * groups * self.cells < _WORTH_THREADS:
            fill(out, x)
            return
        threads = min(len(x), os.cpu_count() or 1)
        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(fill, np.array_split(out, threads), np.array_split(x, threads)))

    @cached_property
    def address(self) -> int:
        """Of a C function with the signature in native.py."""
        return self.unrolled.address_of("kernel") if self.unrolled else int(self._numba.address)

    @cached_property
    def _function(self) -> Callable[..., None]:
        return KERNEL(self.address)

    @cached_property
    def unrolled(self) -> MachineCode | None:
        trace = Trace(dict(zip((self._x, self._data), self._example, strict=True)), {})
        long = [term for term in self._summed if trace.shape(term)[:1] >= (_FEWEST_LOOPED,)]
        for looped in [long] * bool(long) + [[]] * self._small:
            with suppress(CannotUnroll), np.errstate(all="ignore"), quiet_rewrites():
                if self._agrees_with_pytensor(code := self._machine_code(looped, trace)):
                    return code
        return None

    def _machine_code(self, looped: list[Tensor], trace: Trace) -> MachineCode:
        x, data = self._example
        loops = [loop_over(term, trace, self._gradient) for term in looped]
        sources = [source for loop in loops for source in loop.sources]
        graphs = [self._output]
        if loops:
            head = _with_sums(self._head, [term for term in self._summed if term not in looped])
            graphs = stabilised([head, *sources])
        tape = Tape()
        unroller = Unroller(tape)
        xs = [tape.load("x", i) for i in range(len(x))]
        inputs = {self._x: xs, self._data: [tape.load("data", i) for i in range(len(data))]}
        given = {name: Unknown(np.array(v, dtype=np.int64)) for name, v in inputs.items()}
        results = (unroller.nodes(each).ravel().tolist() for each in unroller.run(graphs, given))
        outputs = next(results)
        feeds = [[node for _ in loop.sources for node in next(results)] for loop in loops]
        if loops:
            outputs[-1] = tape("add", outputs[-1], tape.load("sums", 0))
        if self._gradient:
            fed = [node for feed in feeds for node in feed]
            slopes = [(node, tape.load("sums", i)) for i, node in enumerate(fed, start=1)]
            outputs += tape.gradient(outputs[0], xs, slopes)
        return compile_tape(tape, outputs, len(x), len(data), list(zip(loops, feeds, strict=True)))

    def _agrees_with_pytensor(self, code: MachineCode) -> bool:
        x, data = (np.ascontiguousarray(part, dtype=float) for part in self._example)
        out = np.empty(self.width)
        KERNEL(code.address_of("kernel"))(1, 1, x.ctypes.data, data.ctypes.data, out.ctypes.data)
        found, finite = out[: len(self._expected)], np.isfinite(self._expected)
        same = np.allclose(found[finite], self._expected[finite], rtol=1e-6, atol=1e-9)
        return same and not np.isfinite(found[~finite]).any()

    @cached_property
    def _row(self) -> Tensor:
        parts = [self._output.ravel()]
        if self._gradient:
            parts.append(pt.grad(self._output, self._x, disconnected_inputs="ignore"))
        return pt.concatenate(parts).astype("float64")

    @cached_property
    def _in_python(self) -> Replay:
        with quiet_rewrites():
            row = rewrite_graph(copied([self._row]), include=("canonicalize",))
        return Replay(row, [self._x, self._data], {})

    @cached_property
    def _numba(self) -> Any:
        import numba

        with quiet_rewrites():
            inputs = [self._x, self._data]
            compiled = compile_graph(inputs, self._row, mode="NUMBA", on_unused_input="ignore")
        one_row = compiled.vm.jit_fn
        x_size, data_size, width = len(self._example[0]), len(self._example[1]), self.width

        def kernel(count: int, groups: int, xs: Any, datas: Any, outs: Any) -> None:
            x, data = numba.carray(xs, (count, x_size)), numba.carray(datas, (groups, data_size))
            out = numba.carray(outs, (count, width))
            for row in range(count):
                try:
                    out[row] = one_row(x[row], data[row % groups])[0]
                except Exception:  # a failed factorisation, outside the support
                    out[row] = np.nan

        pointer = numba.types.CPointer(numba.float64)
        return numba.cfunc(numba.void(numba.int64, numba.int64, pointer, pointer, pointer))(kernel)
