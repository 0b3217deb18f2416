"""The two C functions that nutpie calls, the same for every model.

`logp` maps standardised coordinates z to x = centre + frame z, calls the model's kernel, and maps
the gradient back. Its settings are seven words: the addresses of the kernel, the data, the centre
and the frame; then the number of copies, the size of one, and the side of one square of the frame.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from llvmlite import ir

_WORD, _REAL, _POINTER = ir.IntType(64), ir.DoubleType(), ir.PointerType()
_NOT_FINITE = 4  # tells nutpie that the step diverged


class _Builder(ir.IRBuilder):
    def at(self, array: Any, index: Any, kind: Any = _REAL) -> Any:
        return self.gep(array, [index], source_etype=kind)

    def read(self, array: Any, index: Any, kind: Any = _REAL) -> Any:
        return self.load(self.at(array, index, kind), typ=kind)

    def accumulate(self, target: Any, value: Any) -> None:
        self.store(self.fadd(self.load(target, typ=_REAL), value), target)

    @contextmanager
    def each(self, count: Any) -> Iterator[Any]:
        """A loop from 0 to `count`, which is at least 1."""
        before, body = self.block, self.append_basic_block()
        self.branch(body)
        self.position_at_end(body)
        index = self.phi(_WORD)
        index.add_incoming(_WORD(0), before)
        yield index
        following, after = self.add(index, _WORD(1)), self.append_basic_block()
        index.add_incoming(following, self.block)
        self.cbranch(self.icmp_signed("<", following, count), body, after)
        self.position_at_end(after)


def _function(module: Any, name: str, returns: Any, *takes: Any) -> Any:
    return ir.Function(module, ir.FunctionType(returns, takes), name)


def driver_assembly() -> str:
    module = ir.Module()
    _write_logp(module)
    expand = _function(module, "expand", _WORD, _WORD, _WORD, _POINTER, _POINTER, _POINTER)
    b = _Builder(expand.append_basic_block())
    size, _, z, out, _ = expand.args
    with b.each(size) as i:
        b.store(b.read(z, i), b.at(out, i))
    b.ret(_WORD(0))
    return str(module)


def _write_logp(module: Any) -> None:
    calloc = _function(module, "calloc", _POINTER, _WORD, _WORD)
    free = _function(module, "free", ir.VoidType(), _POINTER)
    function = _function(module, "logp", _WORD, _WORD, *[_POINTER] * 4)
    total, z, gradient, logp, settings = function.args
    b = _Builder(function.append_basic_block())
    words = [b.read(settings, _WORD(i), _WORD) for i in range(7)]
    kernel_type = ir.FunctionType(ir.VoidType(), [_WORD, _WORD, *[_POINTER] * 3])
    kernel = b.inttoptr(words[0], kernel_type.as_pointer())
    data, centre, frame = (b.inttoptr(word, _POINTER) for word in words[1:4])
    copies, size, side = words[4:]
    check = b.alloca(_REAL)
    x = b.call(calloc, [b.add(b.add(total, total), copies), _WORD(8)])
    out = b.at(x, total)

    with b.each(total) as i:
        corner = b.sub(i, b.urem(i, side))
        with b.each(side) as j:
            entry = b.read(frame, b.add(b.mul(i, side), j))
            b.accumulate(b.at(x, i), b.fmul(entry, b.read(z, b.add(corner, j))))
        b.accumulate(b.at(x, i), b.read(centre, i))
        # Not 0, because nutpie gives up on a start at which any slope is exactly that.
        b.store(_REAL(1e-100), b.at(gradient, i))

    b.call(kernel, [copies, copies, x, data, out])

    b.store(_REAL(0), logp)
    with b.each(copies) as copy:
        b.accumulate(logp, b.read(out, b.mul(copy, b.add(size, _WORD(1)))))
    b.store(b.load(logp, typ=_REAL), check)
    with b.each(total) as i:
        # Each copy's row of `out` starts with its log density.
        slope = b.read(out, b.add(i, b.add(b.udiv(i, size), _WORD(1))))
        b.accumulate(check, slope)
        corner = b.sub(i, b.urem(i, side))
        with b.each(side) as j:
            entry = b.read(frame, b.add(b.mul(i, side), j))
            b.accumulate(b.at(gradient, b.add(corner, j)), b.fmul(entry, slope))
    b.call(free, [x])
    everything = b.load(check, typ=_REAL)
    finite = b.fcmp_ordered("==", b.fsub(everything, everything), _REAL(0))
    b.ret(b.select(finite, _WORD(0), _WORD(_NOT_FINITE)))
