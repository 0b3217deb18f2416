"""Machine code for a tape.

Every kernel has the C signature `void (count, groups, x*, data*, out*)`: row i of `out` comes
from row i of `x` and row i mod `groups` of `data`.
"""

import ctypes
import re
import struct
from collections.abc import Sequence
from functools import cache
from typing import Any

import llvmlite.binding as llvm
from scipy.special import cython_special

from bayes_est.engine.compiler.tape import Tape

KERNEL = ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * 2, *[ctypes.c_void_p] * 3)

_ARITHMETIC = {"add": "fadd", "sub": "fsub", "mul": "fmul", "div": "fdiv"}
_COMPARISONS = {"lt": "olt", "le": "ole", "eq": "oeq"}
_FROM_SCIPY = ("psi", "erfcx")  # the C library has the rest
_WORTH_OPTIMISING = 4000  # instructions; past this, optimising costs more time than it saves

_LOOP = """
define void @kernel(i64 %count, i64 %groups, ptr %xs, ptr %datas, ptr %outs) {{
entry:
  br label %row
row:
  %i = phi i64 [0, %entry], [%next, %row]
  %group = urem i64 %i, %groups
  %x = getelementptr [{x} x double], ptr %xs, i64 %i
  %data = getelementptr [{data} x double], ptr %datas, i64 %group
  %out = getelementptr [{out} x double], ptr %outs, i64 %i
{body}
  %next = add i64 %i, 1
  %more = icmp slt i64 %next, %count
  br i1 %more, label %row, label %done
done:
  ret void
}}
"""


class MachineCode:
    """LLVM assembly, compiled. The code lives as long as this object."""

    def __init__(self, assembly: str, optimise: bool = True) -> None:
        machine = _target().create_target_machine(opt=2 if optimise else 0, jit=True)
        self._engine = llvm.create_mcjit_compiler(llvm.parse_assembly(assembly), machine)
        self._engine.finalize_object()

    def address_of(self, function: str) -> int:
        return int(self._engine.get_function_address(function))


@cache
def _target() -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    for name in _FROM_SCIPY:
        llvm.add_symbol(f"bayes_est_{name}", _scipy_address(name))
    return llvm.Target.from_triple(llvm.get_process_triple())


def _scipy_address(name: str) -> int:
    """The real-valued version of a special function, from SciPy's Cython interface."""
    capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)
    pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    for key, capsule in cython_special.__pyx_capi__.items():
        if re.fullmatch(rf"(__pyx_fuse_\d)?{name}", key):
            signature = capsule_name(("PyCapsule_GetName", ctypes.pythonapi))(capsule)
            if signature.startswith(b"double (double,"):
                return int(pointer(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, signature))
    raise ImportError(f"SciPy's Cython interface has no {name}.")


def compile_tape(tape: Tape, outputs: Sequence[int], x_size: int, data_size: int) -> MachineCode:
    def ref(node: int) -> str:
        value = tape.value_of(node)
        return f"%v{node}" if value is None else f"0x{struct.pack('>d', value).hex()}"

    body: list[str] = []
    declarations: set[str] = set()
    for node in _needed(tape, outputs):
        operation, *operands = tape.nodes[node]
        if operation in ("x", "data"):
            body.append(f"%p{node} = getelementptr double, ptr %{operation}, i64 {operands[0]}")
            body.append(f"%v{node} = load double, ptr %p{node}")
        elif operation != "constant":
            body += _instructions(node, operation, [*map(ref, operands)], declarations)
    for position, node in enumerate(outputs):
        body.append(f"%o{position} = getelementptr double, ptr %out, i64 {position}")
        body.append(f"store double {ref(node)}, ptr %o{position}")
    loop = _LOOP.format(x=x_size, data=data_size, out=len(outputs), body="\n".join(body))
    return MachineCode("\n".join([*sorted(declarations), loop]), len(body) < _WORTH_OPTIMISING)


def _needed(tape: Tape, outputs: Sequence[int]) -> list[int]:
    needed = set(outputs)
    for node in range(max(outputs), -1, -1):
        operation, *operands = tape.nodes[node]
        if node in needed and operation not in ("constant", "x", "data"):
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
        operation, typed = f"bayes_est_{operation}", [*typed, "i32 0"]
    declarations.add(f"declare double @{operation}({', '.join(t.split()[0] for t in typed)})")
    return [f"{result} = call double @{operation}({', '.join(typed)})"]
