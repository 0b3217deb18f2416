"""LLVM assembly for arithmetic on one number or on a vector of them, and its machine code."""

from __future__ import annotations

import ctypes
import re
import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import llvmlite.binding as llvm
from scipy.special import cython_special

from bayes_est.compiler.tape import CannotUnroll


def _host_features() -> str:
    try:
        return str(llvm.get_host_cpu_features().flatten())
    except RuntimeError:  # not every system tells
        return ""


_FEATURES = _host_features()
LANES = 16 if "+avx512f" in _FEATURES else 8
"""Numbers in a vector. It fills two registers or more, whose work then overlaps."""

INTRINSICS = frozenset({"sqrt", "fabs", "floor", "ceil", "trunc", "fma", "fmuladd"})
_FROM_SCIPY = ("psi", "erfcx", "i0e", "i1e", "gammainc", "gammaincc")  # the C library has the rest

type Operand = Value | float


def _operator(real: str, whole: str, reflected: bool = False) -> Callable[[Value, Operand], Value]:
    def apply(value: Value, other: Operand) -> Value:
        w = value.writer
        a, b = value, w.operand(other, value.kind)
        a, b = (b, a) if reflected else (a, b)
        code = real.format(w.flags) if value.kind == "double" else whole
        return w.emit(f"{code} {a}, {b.name}", "i1" if "cmp" in code else value.kind)

    return apply


@dataclass(frozen=True, eq=False, slots=True)
class Value:
    """Python's operators on it write instructions. As text, it is its type and its name."""

    writer: Writer
    name: str
    kind: str
    """Of each lane: "double", "i64" or "i1"."""

    __add__ = __radd__ = _operator("fadd{}", "add")
    __mul__ = __rmul__ = _operator("fmul{}", "mul")
    __sub__, __rsub__ = _operator("fsub{}", "sub"), _operator("fsub{}", "sub", reflected=True)
    __truediv__, __rtruediv__ = _operator("fdiv", ""), _operator("fdiv", "", reflected=True)
    __lt__, __le__ = _operator("fcmp olt", "icmp slt"), _operator("fcmp ole", "icmp sle")
    __gt__, __ge__ = _operator("fcmp ogt", "icmp sgt"), _operator("fcmp oge", "icmp sge")
    equals, differs = _operator("fcmp oeq", "icmp eq"), _operator("fcmp une", "icmp ne")
    __and__, __lshift__, __rshift__ = (
        _operator("", "and"),
        _operator("", "shl"),
        _operator("", "ashr"),
    )

    def __str__(self) -> str:
        return f"{self.writer.type_of(self.kind)} {self.name}"

    def __neg__(self) -> Value:
        return self.writer.emit(f"fneg {self}")

    def to(self, kind: str, how: str = "bitcast") -> Value:
        return self.writer.emit(f"{how} {self} to {self.writer.type_of(kind)}", kind)

    def choose(self, then: Operand, otherwise: Operand) -> Value:
        w = self.writer
        return w.emit(f"select {self}, {w.operand(then)}, {w.operand(otherwise)}")


class Writer:
    """The body of one function. With `fused`, a product and a sum may be rounded once."""

    def __init__(self, lanes: int = 1, fused: bool = False, body: Writer | None = None) -> None:
        self.lanes, self.flags = lanes, " contract" * fused
        self.lines: list[str] = body.lines if body else []
        self.declarations: set[str] = body.declarations if body else set()

    def type_of(self, kind: str = "double") -> str:
        return kind if self.lanes == 1 else f"<{self.lanes} x {kind}>"

    def emit(self, instruction: str, kind: str = "double") -> Value:
        name = f"%v{len(self.lines)}"
        self.lines.append(f"{name} = {instruction}")
        return Value(self, name, kind)

    def operand(self, value: Operand, kind: str = "double") -> Value:
        if isinstance(value, Value):
            return value
        text = f"0x{struct.pack('>d', value).hex()}" if kind == "double" else str(value)
        return Value(self, text if self.lanes == 1 else f"splat ({kind} {text})", kind)

    def spread(self, scalar: Value) -> Value:
        """One number in every lane."""
        first = self.emit(f"insertelement {self.type_of()} poison, {scalar}, i64 0")
        return self.emit(f"shufflevector {first}, {first}, {self.type_of('i32')} zeroinitializer")

    def at(self, array: str, index: Value | int) -> str:
        """The address of a number, or of a vector, in an array of them."""
        steps = index if isinstance(index, Value) else f"i64 {index}"
        return self.emit(f"getelementptr {self.type_of()}, ptr {array}, {steps}").name

    def load(self, address: str, kind: str = "double") -> Value:
        return self.emit(f"load {self.type_of(kind)}, ptr {address}, align 8", kind)

    def store(self, address: str, value: Value) -> None:
        self.lines.append(f"store {value}, ptr {address}, align 8")

    def add_to(self, address: str, value: Value) -> None:
        self.store(address, self.load(address) + value)

    def clear(self, array: str, count: int) -> None:
        self.run("memset", f"ptr {array}", "i32 0", f"i64 {8 * self.lanes * count}")

    def call(self, function: str, *arguments: Value | str) -> Value:
        return self.emit(self._call(self.type_of(), function, arguments))

    def run(self, function: str, *arguments: Value | str) -> None:
        self.lines.append(self._call("void", function, arguments))

    def _call(self, returns: str, function: str, arguments: Sequence[Value | str]) -> str:
        types = ", ".join(
            each.writer.type_of(each.kind) if isinstance(each, Value) else each.split()[0]
            for each in arguments
        )
        self.declarations.add(f"declare {returns} @{function}({types})")
        return f"call {returns} @{function}({', '.join(map(str, arguments))})"

    def function(self, name: str, *arguments: Operand) -> Value:
        """One of the INTRINSICS; or, of single numbers, a function of the C library or SciPy."""
        values = [self.operand(argument) for argument in arguments]
        if name in INTRINSICS:
            return self.call(f"llvm.{name}.{f'v{self.lanes}' * (self.lanes > 1)}f64", *values)
        if name in _FROM_SCIPY:
            llvm.add_symbol(f"scipy_{name}", _scipy_address(name))
            return self.call(f"scipy_{name}", *values, "i32 0")
        return self.call(name, *values)

    def new_block(self) -> str:
        label = f"block{len(self.lines)}"
        self.lines += [f"br label %{label}", f"{label}:"]
        return label

    @contextmanager
    def each(self, count: Value | int | str) -> Iterator[Value]:
        """A loop from 0 to `count`."""
        before, top = self.new_block(), self.new_block()
        self.lines += [
            f"%{top}.index = phi i64 [0, %{before}], [%{top}.next, %{top}.end]",
            f"%{top}.more = icmp slt i64 %{top}.index, {getattr(count, 'name', count)}",
            f"br i1 %{top}.more, label %{top}.body, label %{top}.done",
            f"{top}.body:",
        ]
        yield Value(Writer(body=self), f"%{top}.index", "i64")
        self.lines += [f"br label %{top}.end", f"{top}.end:"]
        self.lines += [f"%{top}.next = add i64 %{top}.index, 1", f"br label %{top}", f"{top}.done:"]

    def definition(self, name: str, parameters: str, result: Value | None = None) -> str:
        returns = self.type_of(result.kind) if result else "void"
        head, tail = (
            f"define {returns} @{name}({parameters}) nounwind {{",
            f"ret {result or 'void'}",
        )
        return "\n".join([*sorted(self.declarations), head, *self.lines, tail, "}"])


class MachineCode:
    """LLVM assembly, compiled for this processor. The code lives as long as this object."""

    def __init__(self, assembly: str, optimise: bool = True, keep: Sequence[Any] = ()) -> None:
        self._kept = keep  # what the code reads or calls by address
        machine = _target().create_target_machine(features=_FEATURES, opt=2 * optimise, jit=True)
        self._engine = llvm.create_mcjit_compiler(llvm.parse_assembly(assembly), machine)
        self._engine.finalize_object()

    @cached_property
    def address(self) -> int:
        return self.address_of("kernel")

    def address_of(self, function: str) -> int:
        return int(self._engine.get_function_address(function))


@cache
def _target() -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm.Target.from_triple(llvm.get_process_triple())


@cache
def _scipy_address(name: str) -> int:
    """The real-valued version of a special function, from SciPy's Cython interface.

    Its table is private. Without it, graphs that need the function are left to PyTensor.
    """
    capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)
    pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    for key, capsule in getattr(cython_special, "__pyx_capi__", {}).items():
        if re.fullmatch(rf"(__pyx_fuse_\d)?{name}", key):
            signature = capsule_name(("PyCapsule_GetName", ctypes.pythonapi))(capsule)
            if signature.startswith(b"double (double,"):
                return int(pointer(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, signature))
    raise CannotUnroll(f"SciPy's Cython interface has no {name}.")
