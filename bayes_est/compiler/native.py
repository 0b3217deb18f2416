"""Machine code for a tape.

Every kernel has the C signature `void (count, groups, x*, data*, out*)`: row i of `out` comes
from row i of `x` and row i mod `groups` of `data`.
"""

import ctypes
import re
import struct
from collections.abc import Sequence
from functools import cache, cached_property
from typing import Any

import llvmlite.binding as llvm
from scipy.special import cython_special

from bayes_est.compiler.loops import Loop
from bayes_est.compiler.tape import CannotUnroll, Tape

KERNEL = ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * 2, *[ctypes.c_void_p] * 3)

_ARITHMETIC = {"add": "fadd", "sub": "fsub", "mul": "fmul", "div": "fdiv"}
_COMPARISONS = {"lt": "olt", "le": "ole", "eq": "oeq"}
_FROM_SCIPY = ("psi", "erfcx")  # the C library has the rest
_WORTH_OPTIMISING = 4000  # instructions; past this, optimising costs more time than it saves

_BLOCK = 200  # instructions
_LOOP = """
define void @kernel(i64 %count, i64 %groups, ptr %xs, ptr %datas, ptr %outs) {{
entry:
  %sources = alloca [{sources} x double]
  %sums = alloca [{sums} x double]
  br label %row
row:
  %i = phi i64 [0, %entry], [%next, %end]
  %group = urem i64 %i, %groups
  %x = getelementptr [{x} x double], ptr %xs, i64 %i
  %data = getelementptr [{data} x double], ptr %datas, i64 %group
  %out = getelementptr [{out} x double], ptr %outs, i64 %i
{body}
  br label %end
end:
  %next = add i64 %i, 1
  %more = icmp slt i64 %next, %count
  br i1 %more, label %row, label %done
done:
  ret void
}}
"""

# Adds each row's value to `value`, and its slopes to `slopes`, which is laid out like `sources`.
_SUM = """
define void @loop{number}(ptr noalias %sources, ptr noalias %value, ptr noalias %slopes) {{
entry:
  %table = inttoptr i64 {table} to ptr
  br label %row
row:
  %i = phi i64 [0, %entry], [%next, %row]
  %data = getelementptr [{width} x double], ptr %table, i64 %i
{body}
  %next = add i64 %i, 1
  %more = icmp slt i64 %next, {length}
  br i1 %more, label %row, label %done
done:
  ret void
}}
"""
_LOADS = ("x", "data", "sums")


class MachineCode:
    """LLVM assembly, compiled. The code lives as long as this object."""

    def __init__(self, assembly: str, optimise: bool = True, tables: Sequence[Any] = ()) -> None:
        self._tables = tables  # the code reads them by address
        machine = _target().create_target_machine(opt=2 if optimise else 0, jit=True)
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


def compile_tape(
    tape: Tape,
    outputs: Sequence[int],
    x_size: int,
    data_size: int,
    loops: Sequence[tuple[Loop, Sequence[int]]] = (),
) -> MachineCode:
    """Each loop comes with the nodes of its sources. It leaves its total in the first of the
    "sums", and its slopes in the next ones, in the order of all those nodes."""
    declarations: set[str] = set()
    sources = [node for _, nodes in loops for node in nodes]
    before = _needed(tape, [tape.zero, *sources])
    body = _lines(tape, before, declarations)
    functions = []
    if loops:
        declarations.add("declare ptr @memset(ptr, i32, i64)")
        body.append(f"%cleared = call ptr @memset(ptr %sums, i32 0, i64 {8 * (len(sources) + 1)})")
        body += _stores(tape, sources, "sources")
    start = 0
    for number, (loop, nodes) in enumerate(loops):
        functions.append(_loop_function(loop, number, declarations))
        body.append(f"%from{number} = getelementptr double, ptr %sources, i64 {start}")
        body.append(f"%to{number} = getelementptr double, ptr %sums, i64 {start + 1}")
        body.append(f"call void @loop{number}(ptr %from{number}, ptr %sums, ptr %to{number})")
        start += len(nodes)
    body += _lines(tape, sorted(set(_needed(tape, outputs)) - set(before)), declarations)
    body += _stores(tape, outputs, "out")
    sizes = {"x": x_size, "data": data_size, "out": len(outputs), "sources": len(sources)}
    kernel = _LOOP.format(**sizes, sums=len(sources) + 1, body=_in_blocks(body))
    return MachineCode(
        "\n".join([*sorted(declarations), *functions, kernel]),
        len(body) < _WORTH_OPTIMISING * (5 if loops else 1),
        [loop.table for loop, _ in loops],
    )


def _in_blocks(lines: list[str]) -> str:
    """LLVM's time grows with the square of a block's length, so a long one is cut up."""
    step = _BLOCK if len(lines) > _WORTH_OPTIMISING else len(lines)
    return "\n".join(
        "\n".join([f"br label %block{start}", f"block{start}:", *lines[start : start + step]])
        for start in range(0, len(lines), step)
    )


def _loop_function(loop: Loop, number: int, declarations: set[str]) -> str:
    body, places = [], []
    for slot, place in enumerate(loop.places):
        places.append(str(place) if place >= 0 else f"%place{slot}")
        if place < 0:
            body.append(f"%cell{slot} = getelementptr double, ptr %data, i64 {~place}")
            body.append(f"%held{slot} = load double, ptr %cell{slot}")
            body.append(f"%place{slot} = fptosi double %held{slot} to i64")
    body += _lines(loop.tape, _needed(loop.tape, loop.outputs), declarations, places)
    targets = ["%value, i64 0", *(f"%slopes, i64 {place}" for place in places)]
    for slot, (node, target) in enumerate(zip(loop.outputs, targets, strict=False)):
        if node != loop.tape.zero:
            body.append(f"%at{slot} = getelementptr double, ptr {target}")
            body.append(f"%old{slot} = load double, ptr %at{slot}")
            body.append(f"%new{slot} = fadd double %old{slot}, {_ref(loop.tape, node)}")
            body.append(f"store double %new{slot}, ptr %at{slot}")
    (length, width), table = loop.table.shape, loop.table.ctypes.data
    return _SUM.format(number=number, table=table, width=width, length=length, body="\n".join(body))


def _ref(tape: Tape, node: int) -> str:
    value = tape.value_of(node)
    return f"%v{node}" if value is None else f"0x{struct.pack('>d', value).hex()}"


def _lines(
    tape: Tape, nodes: Sequence[int], declarations: set[str], places: Sequence[str] | None = None
) -> list[str]:
    """Within a loop, `places` say where among the sources each "x" is."""
    lines: list[str] = []
    for node in nodes:
        operation, *operands = tape.nodes[node]
        if operation in _LOADS:
            array, position = operation, operands[0]
            if operation == "x" and places is not None:
                array, position = "sources", places[position]
            lines.append(f"%p{node} = getelementptr double, ptr %{array}, i64 {position}")
            lines.append(f"%v{node} = load double, ptr %p{node}")
        elif operation != "constant":
            lines += _instructions(node, operation, [_ref(tape, i) for i in operands], declarations)
    return lines


def _stores(tape: Tape, nodes: Sequence[int], array: str) -> list[str]:
    lines = []
    for position, node in enumerate(nodes):
        lines.append(f"%{array}{position} = getelementptr double, ptr %{array}, i64 {position}")
        lines.append(f"store double {_ref(tape, node)}, ptr %{array}{position}")
    return lines


def _needed(tape: Tape, outputs: Sequence[int]) -> list[int]:
    needed = set(outputs)
    for node in range(max(outputs), -1, -1):
        operation, *operands = tape.nodes[node]
        if node in needed and operation not in ("constant", *_LOADS):
            needed.update(operands)
    return sorted(needed)


def _instructions(node: int, operation: str, args: list[str], declarations: set[str]) -> list[str]:
    result, test = f"%v{node}", f"%t{node}"
    if operation in _ARITHMETIC:
        return [f"{result} = {_ARITHMETIC[operation]} double {args[0]}, {args[1]}"]
    if operation == "neg":
        return [f"{result} = fneg double {args[0]}"]
    if operation in _COMPARISONS:
        compare = f"{test} = fcmp {_COMPARISONS[operation]} double {args[0]}, {args[1]}"
        return [compare, f"{result} = uitofp i1 {test} to double"]
    if operation == "select":
        choose = f"{result} = select i1 {test}, double {args[1]}, double {args[2]}"
        return [f"{test} = fcmp une double {args[0]}, 0.0", choose]
    if operation == "gate":
        return [
            f"%m{node} = fmul double {args[0]}, {args[1]}",
            f"{test} = fcmp une double {args[0]}, 0.0",
            f"{result} = select i1 {test}, double %m{node}, double 0.0",
        ]
    typed = [f"double {argument}" for argument in args]
    if operation in _FROM_SCIPY:
        llvm.add_symbol(f"scipy_{operation}", _scipy_address(operation))
        operation, typed = f"scipy_{operation}", [*typed, "i32 0"]
    declarations.add(f"declare double @{operation}({', '.join(t.split()[0] for t in typed)})")
    return [f"{result} = call double @{operation}({', '.join(typed)})"]
