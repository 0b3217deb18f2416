"""One graph as a function of rows of numbers, by whichever backend answers soonest."""

import math
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.pytensorf import compile as compile_graph
from pytensor.compile.mode import Mode
from pytensor.graph.rewriting.utils import rewrite_graph

from bayes_est.base.arrays import Array, Tensor
from bayes_est.base.threads import in_threads, stretches
from bayes_est.compiler.agreement import agrees, spread_around
from bayes_est.compiler.assembly import MachineCode
from bayes_est.compiler.copies import copied
from bayes_est.compiler.exclusive import built_once, quiet_rewrites
from bayes_est.compiler.loops import FEWEST_ROWS, Loop, loop_over
from bayes_est.compiler.native import KERNEL, compile_tape
from bayes_est.compiler.stable import is_plain, stabilised
from bayes_est.compiler.sums import added, parted
from bayes_est.compiler.tape import MAX_OPERATIONS, CannotUnroll, Tape
from bayes_est.compiler.trace import Trace
from bayes_est.compiler.unroll import Replay, Unknown, Unroller

PYTHON = Mode(linker="py", optimizer=None)

# Rough costs in seconds. They choose a backend from sizes alone, never from what happens to be
# compiled already, so that one seed always gives one result.
_PYTHON_CALL, _PYTHON_CELL, _NUMBA_COMPILE = 5e-4, 2e-8, 3.0
_WORTH_A_THREAD, _FEW_CELLS = 5e-4, 500_000  # seconds; and what never takes two of those
_TIMED_SHARE, _MOST_SHARES = 32, 16
_MOST_CHECKED = 20_000_000  # elements computed, in one comparison with PyTensor


class Kernel:
    """`output` as a function of the vectors `x` and `data`.

    With `gradient`, the output is a scalar, and its gradient in x follows it in each row.
    The elements of the tensors in `summed` are added to its last element.
    The unrolled code is checked against PyTensor at the input `example`, and around it.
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
        head, terms = parted(output, summed)
        graphs = [head, *(term for _, term in terms)]
        # Loops and slopes are made from PyTensor's canonical forms.
        brief = not gradient and all(_is_short(term) for term in graphs[1:]) and is_plain(graphs)
        self._head, *stable = graphs if brief else stabilised(graphs)
        self._terms = [(element, term) for (element, _), term in zip(terms, stable, strict=True)]
        self._output = added(self._head, self._terms)
        self._x, self._data, self._gradient, self._example = x, data, gradient, example
        reference = Unroller(Tape())
        with np.errstate(all="ignore"):
            (expected,) = reference.run([self._output], {x: example[0], data: example[1]})
        self._values, self._trusted = int(np.size(expected)), True
        self.cells: int = reference.cells
        """Elements that one evaluation computes."""
        self._call_cost = _PYTHON_CALL + _PYTHON_CELL * reference.cells
        self._small = reference.cells < 2 * MAX_OPERATIONS
        self.width: int = self._values + gradient * len(example[0])

    def __call__(self, x: Array, data: Array, calls: int = 1) -> Array:
        """Outputs for x of shape (..., groups, size). `calls` is how many such calls to expect."""
        rows = math.prod(x.shape[:-1])
        x, data = np.ascontiguousarray(x, dtype=float), np.ascontiguousarray(data, dtype=float)
        out = np.empty((*x.shape[:-1], self.width))
        if self.unrolled or rows * calls * self._call_cost > _NUMBA_COMPILE:
            if rows:
                shape = (-1, len(data))
                self._fill(out.reshape(*shape, self.width), x.reshape(*shape, x.shape[-1]), data)
            return out
        for index in np.ndindex(x.shape[:-1]):
            out[index] = self._replayed(self._in_python, x[index], data[index[-1]])
        return out

    def _replayed(self, replay: Replay, x: Array, data: Array) -> Array:
        try:
            return replay(x, data)[0]
        except np.linalg.LinAlgError:  # a failed factorisation, outside the support
            return np.full(self.width, np.nan)

    def _fill(self, out: Array, x: Array, data: Array) -> None:
        function, groups = KERNEL(self.address), len(data)

        def fill(part: Array, xs: Array) -> None:
            function(len(xs) * groups, groups, xs.ctypes.data, data.ctypes.data, part.ctypes.data)

        # Each row is computed by itself, so the clock decides only how soon the answer comes.
        if len(x) * groups * self.cells < _FEW_CELLS:
            return fill(out, x)
        first, began = 1 + len(x) // _TIMED_SHARE, time.perf_counter()
        fill(out[:first], x[:first])
        out, x = out[first:], x[first:]
        shares = min(len(x), int((time.perf_counter() - began) / first * len(x) / _WORTH_A_THREAD))
        size = max(1, -(-len(x) // min(max(shares, 1), _MOST_SHARES)))
        in_threads(lambda part: fill(out[part], x[part]), stretches(len(x), size))

    @property
    def address(self) -> int:
        """Of a C function with the signature in native.py."""
        return code.address if (code := self.unrolled) else int(self._numba.address)

    @property
    def unrolled(self) -> MachineCode | None:
        return self._code if self._trusted else None

    def matches_pytensor(self, x: Array, data: Array) -> bool:
        """At rows of x, each with its row of data; at the first few, if they are costly."""
        return (code := self.unrolled) is None or self._matches(code, x, data)

    def leave_to_pytensor(self) -> None:
        """The machine code stays in memory, as another thread may be running it."""
        self._trusted = False

    @built_once
    def _code(self) -> MachineCode | None:
        points = spread_around(self._example[0])
        data = np.tile(self._example[1], (len(points), 1))
        with np.errstate(all="ignore"), quiet_rewrites(), suppress(CannotUnroll):
            loops = self._loops()
            for looped in [loops] * bool(loops) + [{}] * self._small:
                if self._matches(code := self._machine_code(looped), points, data):
                    return code
        return None

    def _loops(self) -> dict[int, Loop]:
        """For each term that is long and can have one."""
        trace = Trace(dict(zip((self._x, self._data), self._example, strict=True)), {})
        loops = {}
        for number, (_, term) in enumerate(self._terms):
            with suppress(CannotUnroll, np.linalg.LinAlgError):
                if term.ndim:
                    loops[number] = loop_over(term, trace, self._gradient)
        return loops

    def _machine_code(self, loops: dict[int, Loop]) -> MachineCode:
        x, data = self._example
        rest = [term for number, term in enumerate(self._terms) if number not in loops]
        sources = [source for loop in loops.values() for source in loop.sources]
        graphs = [added(self._head, rest), *sources]
        tape = Tape()
        unroller = Unroller(tape)
        xs = [tape.load("x", i) for i in range(len(x))]
        inputs = {self._x: xs, self._data: [tape.load("data", i) for i in range(len(data))]}
        given = {name: Unknown(np.array(v, dtype=np.int64)) for name, v in inputs.items()}
        results = (unroller.nodes(each).ravel().tolist() for each in unroller.run(graphs, given))
        outputs = next(results)
        calls = [
            (
                loop,
                self._terms[number][0] % len(outputs),
                [n for _ in loop.sources for n in next(results)],
            )
            for number, loop in loops.items()
        ]
        if self._gradient:
            fed = [node for *_, feed in calls for node in feed]
            slopes = [(node, tape.load("sums", i)) for i, node in enumerate(fed)]
            outputs += tape.gradient(outputs[0], xs, slopes)
        return compile_tape(tape, outputs, len(x), len(data), calls)

    def _matches(self, code: MachineCode, x: Array, data: Array) -> bool:
        count = min(len(x), max(1, _MOST_CHECKED // max(self.cells, 1)))
        x, data = (np.ascontiguousarray(part[:count], dtype=float) for part in (x, data))
        out = np.empty((count, self.width))
        if count:
            KERNEL(code.address)(count, count, x.ctypes.data, data.ctypes.data, out.ctypes.data)
        with np.errstate(all="ignore"):
            rows = zip(out, x, data, strict=True)
            return all(agrees(row, self._by_pytensor, a, b, self._values) for row, a, b in rows)

    def _by_pytensor(self, x: Array, data: Array) -> Array:
        replay, has_slopes = self._unrewritten
        row = self._replayed(replay, x, data)
        if has_slopes and np.isfinite(row[0]) and not np.isfinite(row).all():
            return self._replayed(self._in_python, x, data)  # whose rewrites remove some NaNs
        return np.append(row, np.full(self.width - len(row), np.nan))

    @built_once
    def _unrewritten(self) -> tuple[Replay, bool]:
        """Quicker to make than `_in_python`; and whether it has slopes."""
        inputs = [self._x, self._data]
        try:
            return Replay([self._row], inputs, {}), self._gradient
        except (TypeError, NotImplementedError):  # PyTensor has no gradient of this graph
            return Replay([self._output.ravel()], inputs, {}), False

    @built_once
    def _row(self) -> Tensor:
        parts = [self._output.ravel()]
        if self._gradient:
            parts.append(pt.grad(self._output, self._x, disconnected_inputs="ignore"))
        return pt.concatenate(parts).astype("float64")

    @built_once
    def _in_python(self) -> Replay:
        with quiet_rewrites():
            row = rewrite_graph(copied([self._row]), include=("canonicalize",))
        return Replay(row, [self._x, self._data], {})

    @built_once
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


def _is_short(term: Tensor) -> bool:
    return None not in term.type.shape and math.prod(term.type.shape) < FEWEST_ROWS
