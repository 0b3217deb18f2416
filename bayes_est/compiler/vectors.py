"""Functions of vectors that loops call. Each is compiled once, when it is first needed."""

from collections.abc import Callable, Sequence

import llvmlite.binding as llvm

from bayes_est.compiler.assembly import INTRINSICS, LANES, MachineCode, Value, Writer
from bayes_est.compiler.elementary import DOMAINS, FORMULAS

_COMPILED: dict[str, MachineCode] = {}


def _symbol(name: str, definition: Callable[[], str]) -> str:
    if name not in _COMPILED:
        _COMPILED[name] = MachineCode(definition())
        llvm.add_symbol(f"vector_{name}", _COMPILED[name].address)
    return f"vector_{name}"


def apply(name: str, arguments: Sequence[Value]) -> Value:
    """A mathematical function, of single numbers or of vectors."""
    w = arguments[0].writer
    if w.lanes == 1 or name in INTRINSICS:
        return w.function(name, *arguments)
    return w.call(_symbol(name, lambda: _function(name, len(arguments))), *arguments)


def gather(w: Writer, array: str, positions: str) -> Value:
    """Elements of an array, at the vector of integers that stands at the address `positions`."""
    return w.call(_symbol("gather", _gather), f"ptr {array}", f"ptr {positions}")


def scatter(array: str, positions: str, terms: Value) -> None:
    """Add to those elements, of which some may be the same."""
    terms.writer.run(_symbol("scatter", _scatter), f"ptr {array}", f"ptr {positions}", terms)


def add_lanes(address: str, terms: Value) -> None:
    terms.writer.run(_symbol("add_lanes", _add_lanes), f"ptr {address}", terms)


def _function(name: str, count: int) -> str:
    w = Writer(LANES)
    arguments = [Value(w, f"%argument{i}", "double") for i in range(count)]
    result = FORMULAS[name](*arguments) if name in FORMULAS else _by_lane(w, name, arguments)
    if name in DOMAINS:
        inside = DOMAINS[name](*arguments)
        mask = w.emit(f"bitcast {inside} to i{LANES}").name
        usual = w.emit(f"icmp eq i{LANES} {mask}, -1").name
        w.lines += [f"br i1 {usual}, label %all, label %some", "all:", f"ret {result}", "some:"]
        result = inside.choose(result, _by_lane(w, name, arguments))
    return w.definition("kernel", ", ".join(map(str, arguments)), result)


def _by_lane(w: Writer, name: str, arguments: Sequence[Value]) -> Value:
    scalar, lanes = Writer(body=w), zip(*map(lanes_of, arguments), strict=True)
    return _joined(w, [scalar.function(name, *lane) for lane in lanes])


def _gather() -> str:
    w = Writer(LANES)
    scalar = Writer(body=w)
    result = _joined(w, [scalar.load(_element(scalar, lane)) for lane in range(LANES)])
    return w.definition("kernel", "ptr %array, ptr %positions", result)


def _scatter() -> str:
    terms = Value(w := Writer(LANES), "%terms", "double")
    for lane, term in enumerate(lanes_of(terms)):
        term.writer.add_to(_element(term.writer, lane), term)
    return w.definition("kernel", f"ptr %array, ptr %positions, {terms}")


def _add_lanes() -> str:
    terms = Value(w := Writer(LANES), "%terms", "double")
    parts = lanes_of(terms)
    parts[0].writer.add_to("%total", sum(parts[1:], parts[0]))
    return w.definition("kernel", f"ptr %total, {terms}")


def _element(scalar: Writer, lane: int) -> str:
    return scalar.at("%array", scalar.load(scalar.at("%positions", lane), "i64"))


def lanes_of(vector: Value) -> list[Value]:
    scalar = Writer(body=vector.writer)
    return [
        scalar.emit(f"extractelement {vector}, i64 {lane}") for lane in range(vector.writer.lanes)
    ]


def _joined(w: Writer, numbers: Sequence[Value]) -> Value:
    vector = Value(w, "poison", "double")
    for lane, number in enumerate(numbers):
        vector = w.emit(f"insertelement {vector}, {number}, i64 {lane}")
    return vector
