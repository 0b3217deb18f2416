"""Machine code for a tape, and for the loops that it calls.

Every kernel has the C signature `void (count, groups, x*, data*, out*)`: row i of `out` comes
from row i of `x` and row i mod `groups` of `data`.
"""

import ctypes
import operator
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import lru_cache

from bayes_est.compiler import vectors
from bayes_est.compiler.assembly import LANES, MachineCode, Value, Writer
from bayes_est.compiler.loops import Loop
from bayes_est.compiler.tape import Tape

KERNEL = ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * 2, *[ctypes.c_void_p] * 3)

_OPERATORS: dict[str, Callable[..., Value]] = {
    **{name: getattr(operator, name) for name in ("add", "sub", "mul", "neg", "lt", "le")},
    "div": operator.truediv,
    "eq": Value.equals,
}
_BLOCK = 150  # operations; LLVM's time grows with the square of a block's length
_LOOP_ARRAYS = ("x", "data", "sources", "total", "x.slopes", "sources.slopes")


class _Translation:
    """Nodes of a tape as instructions. `fetch` supplies those that are not written here."""

    def __init__(
        self, w: Writer, tape: Tape, fetch: Callable[[int], Value], finite: Collection[int] = ()
    ) -> None:
        self._w, self._tape, self._fetch, self._finite = w, tape, fetch, finite
        self._values: dict[int, Value] = {}
        self._fetched: dict[int, Value] = {}

    def _value(self, node: int) -> Value:
        if node in self._values:
            return self._values[node]
        if (constant := self._tape.value_of(node)) is not None:
            return self._w.operand(constant)
        if node not in self._fetched:
            self._fetched[node] = self._fetch(node)
        return self._fetched[node]

    def number(self, node: int) -> Value:
        value = self._value(node)
        return value.choose(1, 0) if value.kind == "i1" else value

    def _truth(self, node: int) -> Value:
        value = self._value(node)
        return value if value.kind == "i1" else value.differs(0)

    def write(self, node: int) -> None:
        if operands := self._tape.operands(node):
            self._values[node] = self._result(self._tape.nodes[node][0], operands)
            if len(self._values) % _BLOCK == 0:
                self._w.new_block()

    def _result(self, operation: str, operands: Sequence[int]) -> Value:
        if operation == "select":
            return self._truth(operands[0]).choose(*map(self.number, operands[1:]))
        if operation == "mul" and all(self._value(node).kind == "i1" for node in operands):
            return self._truth(operands[0]) & self._truth(operands[1])
        if operation == "eq" and operands[1] == self._tape.zero:
            return self._truth(operands[0]).equals(0)
        arguments = [self.number(node) for node in operands]
        if operation == "gate":
            product = arguments[0] * arguments[1]
            harmless = operands[1] in self._finite
            return product if harmless else self._truth(operands[0]).choose(product, 0)
        if operation in _OPERATORS:
            return _OPERATORS[operation](*arguments)
        # A call takes the registers, and it is cheaper to load a number again than to save it.
        self._fetched.clear()
        return vectors.apply(operation, arguments)


def compile_tape(
    tape: Tape,
    outputs: Sequence[int],
    x_size: int,
    data_size: int,
    loops: Sequence[tuple[Loop, int, Sequence[int]]] = (),
) -> MachineCode:
    """Each loop comes with the output that it adds to, and with the nodes of its sources.

    It adds its slopes in x to the outputs after the first, and leaves its slopes in the sources
    in "sums", in the order of all those nodes.
    """
    w, sources = Writer(), [node for *_, nodes in loops for node in nodes]
    w.lines += [f"%{name} = alloca [{len(sources)} x double]" for name in ("sources", "sums")]

    def fetch(node: int) -> Value:
        array, position = tape.nodes[node]
        return w.load(w.at(f"%{array}", position))

    code = _Translation(w, tape, fetch)
    before, needed = _needed(tape, sources), _needed(tape, [*sources, *outputs])
    functions = [_compile_loop(loop) for loop, *_ in loops]
    with w.each("%count") as row:
        w.lines += [
            f"%group = urem {row}, %groups",
            f"%x = getelementptr [{x_size} x double], ptr %xs, {row}",
            f"%data = getelementptr [{data_size} x double], ptr %datas, i64 %group",
            f"%out = getelementptr [{len(outputs)} x double], ptr %outs, {row}",
        ]
        if loops:
            w.clear("%sums", len(sources))
            w.clear("%out", len(outputs))
        _write(code, before, sources, lambda i, value: w.store(w.at("%sources", i), value))
        start = 0
        for function, (_, element, nodes) in zip(functions, loops, strict=True):
            own = ("%sources", start), ("%out", element), ("%out", 1), ("%sums", start)
            arrays = ", ".join(f"ptr {a}" for a in ("%x", "%data", *(w.at(*each) for each in own)))
            w.lines.append(f"call void inttoptr (i64 {function.address} to ptr)({arrays})")
            start += len(nodes)
        put = w.add_to if loops else w.store
        wanted = [None if loops and node == tape.zero else node for node in outputs]
        _write(code, needed - before, wanted, lambda i, value: put(w.at("%out", i), value))
    assembly = w.definition("kernel", "i64 %count, i64 %groups, ptr %xs, ptr %datas, ptr %outs")
    return _straight(assembly, *functions) if functions else _remembered(assembly)


def _straight(assembly: str, *called: MachineCode) -> MachineCode:
    # Optimising straight code takes ten times as long, and makes it only a little faster.
    return MachineCode(assembly, optimise=False, keep=called)


# A model's routes share transforms and priors. Loops hold their data, so they are not kept.
_remembered = lru_cache(maxsize=16)(_straight)


def _write(
    code: _Translation,
    nodes: set[int],
    outputs: Sequence[int | None],
    put: Callable[[int, Value], None],
) -> None:
    """Each output is put away as soon as it is known, which frees its register."""
    positions = defaultdict(list)
    for position, node in enumerate(outputs):
        if node is not None:
            positions[node].append(position)
    for node in sorted(nodes | positions.keys()):
        if node in nodes:
            code.write(node)
        for position in positions.get(node, ()):
            put(position, code.number(node))


def _compile_loop(loop: Loop) -> MachineCode:
    """LANES rows at a time. Each lane keeps sums of its own, which are added up at the end."""
    tape, scalar = loop.tape, Writer()
    w, needed = Writer(LANES, fused=True, body=scalar), _needed(tape, loop.outputs)
    by_row, outputs = _by_row(loop, needed), [None if n == tape.zero else n for n in loop.outputs]
    targets = [("%total", 0, None), *((f"%{a}.slopes", i, c) for a, i, c in loop.places)]

    def fetch_shared(node: int) -> Value:
        array, offset, _ = loop.places[tape.nodes[node][1]]
        return scalar.load(scalar.at(f"%{array}", offset))

    def fetch(node: int) -> Value:
        kind, slot, *_ = tape.nodes[node]
        if node not in by_row:
            return w.spread(fetch_shared(node) if kind == "x" else shared.number(node))
        if kind == "data":
            return w.load(w.at("%rows", slot))
        array, offset, column = loop.places[slot]
        return vectors.gather(w, scalar.at(f"%{array}", offset), w.at("%rows", column or 0))

    def put(slot: int, value: Value) -> None:
        array, offset, column = targets[slot]
        if column is None:
            w.add_to(w.at("%sums", slot), value)
        else:
            vectors.scatter(scalar.at(array, offset), w.at("%rows", column), value)

    w.lines.append(f"%sums = alloca [{len(outputs)} x {w.type_of()}]")
    w.lines.append(f"%table = inttoptr i64 {loop.table.ctypes.data} to ptr")
    w.clear("%sums", len(outputs))
    shared = _Translation(scalar, tape, fetch_shared)
    for node in sorted(needed - by_row):
        shared.write(node)
    blocks, width, _ = loop.table.shape
    with w.each(blocks) as block:
        w.lines.append(f"%rows = getelementptr [{width} x {w.type_of()}], ptr %table, {block}")
        _write(_Translation(w, tape, fetch, loop.finite), by_row, outputs, put)
    for slot, (array, offset, column) in enumerate(targets[: len(outputs)]):
        if outputs[slot] is not None and column is None:
            vectors.add_lanes(scalar.at(array, offset), w.load(w.at("%sums", slot)))
    parameters = ", ".join(f"ptr %{name}" for name in _LOOP_ARRAYS)
    return MachineCode(w.definition("kernel", parameters), keep=[loop.table])


def _by_row(loop: Loop, nodes: Iterable[int]) -> set[int]:
    """Those that differ from row to row."""
    found: set[int] = set()
    for node in sorted(nodes):
        operation, *operands = loop.tape.nodes[node]
        if operation == "x":
            varies = loop.places[operands[0]].column is not None
        else:
            varies = operation == "data" or not found.isdisjoint(loop.tape.operands(node))
        if varies:
            found.add(node)
    return found


def _needed(tape: Tape, outputs: Sequence[int]) -> set[int]:
    needed = set(outputs)
    for node in range(max(outputs, default=-1), -1, -1):
        if node in needed:
            needed.update(tape.operands(node))
    return needed
