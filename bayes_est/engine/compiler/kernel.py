"""One graph as a function of rows of numbers, by whichever backend answers soonest."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.pytensorf import compile as compile_graph
from pymc.pytensorf import rewrite_pregrad
from pytensor.compile.mode import Mode

from bayes_est.arrays import Array, Tensor
from bayes_est.engine.compiler.native import KERNEL, MachineCode, compile_tape
from bayes_est.engine.compiler.tape import MAX_OPERATIONS, CannotUnroll, Tape
from bayes_est.engine.compiler.unroll import Unknown, Unroller

PYTHON = Mode(linker="py", optimizer=None)

# Rough costs in seconds. They choose a backend from sizes alone, never from what happens to be
# compiled already, so that one seed always gives one result.
_PYTHON_CALL, _PYTHON_CELL, _NUMBA_COMPILE = 5e-4, 2e-8, 3.0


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


class Kernel:
    """`output` as a function of the vectors `x` and `data`.

    With `gradient`, the output is a scalar, and its gradient in x follows it in each row.
    `example` is an input at which the unrolled code is checked against PyTensor.
    """

    def __init__(
        self,
        x: Tensor,
        data: Tensor,
        output: Tensor,
        example: tuple[Array, Array],
        gradient: bool = False,
    ) -> None:
        with quiet_rewrites():
            self._output = rewrite_pregrad(output)
        self._x, self._data, self._gradient, self._example = x, data, gradient, example
        reference = Unroller(Tape())
        with np.errstate(all="ignore"):
            (expected,) = reference.run([self._output], {x: example[0], data: example[1]})
        self._expected = np.ravel(expected)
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
                self._function(rows, len(data), x.ctypes.data, data.ctypes.data, out.ctypes.data)
            return out
        with np.errstate(all="ignore"):
            for index in np.ndindex(x.shape[:-1]):
                out[index] = self._in_python(x[index], data[index[-1]])
        return out

    @cached_property
    def address(self) -> int:
        """Of a C function with the signature in native.py."""
        return self.unrolled.address_of("kernel") if self.unrolled else int(self._numba.address)

    @cached_property
    def _function(self) -> Callable[..., None]:
        return KERNEL(self.address)

    @cached_property
    def unrolled(self) -> MachineCode | None:
        if not self._small:
            return None
        x, data = self._example
        tape = Tape()
        unroller = Unroller(tape)
        try:
            xs = [tape.load("x", i) for i in range(len(x))]
            datas = [tape.load("data", i) for i in range(len(data))]
            inputs = {self._x: xs, self._data: datas}
            given = {name: Unknown(np.array(v, dtype=np.int64)) for name, v in inputs.items()}
            with np.errstate(all="ignore"):
                outputs = unroller.nodes(*unroller.run([self._output], given)).ravel().tolist()
            if self._gradient:
                outputs += tape.gradient(outputs[0], xs)
        except CannotUnroll:
            return None
        code = compile_tape(tape, outputs, len(x), len(data))
        return code if self._agrees_with_pytensor(code) else None

    def _agrees_with_pytensor(self, code: MachineCode) -> bool:
        x, data = (np.ascontiguousarray(part, dtype=float) for part in self._example)
        out = np.empty(self.width)
        KERNEL(code.address_of("kernel"))(1, 1, x.ctypes.data, data.ctypes.data, out.ctypes.data)
        found, finite = out[: len(self._expected)], np.isfinite(self._expected)
        same = np.allclose(found[finite], self._expected[finite], rtol=1e-6, atol=1e-9)
        return same and not np.isfinite(found[~finite]).any()

    def _compiled(self, mode: Any) -> Any:
        parts = [self._output.ravel()]
        if self._gradient:
            parts.append(pt.grad(self._output, self._x, disconnected_inputs="ignore"))
        with quiet_rewrites():
            return compile_graph(
                [self._x, self._data],
                pt.concatenate(parts).astype("float64"),
                mode=mode,
                on_unused_input="ignore",
            )

    @cached_property
    def _in_python(self) -> Any:
        return self._compiled(Mode(linker="py", optimizer="fast_compile"))

    @cached_property
    def _numba(self) -> Any:
        import numba

        one_row = self._compiled("NUMBA").vm.jit_fn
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
