"""Straight-line scalar arithmetic, with reverse-mode differentiation."""

import math
from collections.abc import Callable, Sequence
from typing import Any

MAX_OPERATIONS = 150_000
_HIGHEST_PRODUCT = 8  # of the powers that are multiplied out


class CannotUnroll(Exception):
    """The graph is too large to unroll, or holds an operation that has no scalar form here."""


class Tape:
    """Nodes are (operation, *operands), each stored once. Truth values are 0 and 1."""

    def __init__(self, of_a_row: bool = False) -> None:
        self.of_a_row = of_a_row
        self.nodes: list[tuple[Any, ...]] = []
        self._depends_on_x: list[bool] = []
        self._finite: list[bool] = []  # for finite inputs, short of overflow
        self._index: dict[tuple[Any, ...], int] = {}
        self._stated: dict[int, tuple[int, int]] = {}
        self.zero, self.one = self.constant(0.0), self.constant(1.0)
        self.minus_one = self.constant(-1.0)

    def _record(self, node: tuple[Any, ...], depends_on_x: bool) -> int:
        if (known := self._index.get(node)) is not None:
            return known
        if len(self.nodes) >= MAX_OPERATIONS:
            raise CannotUnroll("too many operations")
        self._index[node] = len(self.nodes)
        self.nodes.append(node)
        self._depends_on_x.append(depends_on_x)
        self._finite.append(self._is_finite(*node))
        return len(self.nodes) - 1

    def _is_finite(self, operation: str, *operands: Any) -> bool:
        if operation == "constant":
            return math.isfinite(operands[0])
        if operation in _TOTAL:
            return all(self._finite[i] for i in operands)
        return operation in ("x", "data", "lt", "le", "eq")

    def constant(self, value: float) -> int:
        return self._record(("constant", float(value)), False)

    def load(self, source: str, position: int, fixed: bool = False) -> int:
        """An element of "x", of "data" or of the "sums" that loops leave. Slopes are taken in
        those of "x" that are not `fixed`."""
        return self._record((source, position), source == "x" and not fixed)

    def value_of(self, node: int) -> float | None:
        kind, value, *_ = self.nodes[node]
        return value if kind == "constant" else None

    def operands(self, node: int) -> tuple[int, ...]:
        return () if self.nodes[node][0] in _LEAVES else self.nodes[node][1:]

    def __call__(self, operation: str, *operands: int) -> int:
        if (simpler := self._simplified(operation, *operands)) is not None:
            return simpler
        if operation in ("add", "mul"):  # one order, so that symmetric matrices are seen to be
            operands = tuple(sorted(operands))
        varies = operation not in _STEPWISE and any(self._depends_on_x[i] for i in operands)
        return self._record((operation, *operands), varies)

    def strictly(self, operation: str, a: int, b: int) -> int:
        """A product or ratio in which, as in PyTensor, zero does not hide a NaN or an infinity."""
        if operation == "mul":
            a, b = sorted((a, b))
        hides = not self._finite[b] if operation == "mul" else not self.value_of(b)
        if a == self.zero and hides:
            return self._record((operation, a, b), False)
        return self(operation, a, b)

    def _simplified(self, operation: str, a: int, b: int = -1, c: int = -1) -> int | None:
        """Identities that make the zeros of triangular and diagonal matrices cost nothing."""
        if operation in ("mul", "gate"):
            if self.zero in (a, b):
                return self.zero
            if self.one in (a, b):
                return a + b - self.one
            if self.minus_one in (a, b):
                return self("neg", a + b - self.minus_one)
            if operation == "gate":
                return self._ungated(a, b)
        elif operation == "neg" and self.nodes[a][0] == "neg":
            return self.operands(a)[0]
        elif operation == "add" and self.zero in (a, b):
            return a + b - self.zero
        elif (operation, b) in (("sub", self.zero), ("div", self.one), ("pow", self.one)) or (
            operation in ("div", "neg") and a == self.zero
        ):
            return a
        elif operation == "select" and (b == c or self.value_of(a) is not None):
            return b if self.value_of(a) else c
        elif operation == "pow":
            return self._by_products(a, self.value_of(b) or 0)
        return None

    def _by_products(self, a: int, power: float) -> int | None:
        if power == 0.5:
            return self("sqrt", a)
        if power in range(-_HIGHEST_PRODUCT, 0):
            return self("pow", self("div", self.one, a), self.constant(-power))
        if power in range(2, _HIGHEST_PRODUCT + 1):
            halves = (self("pow", a, self.constant(n)) for n in (power // 2, power - power // 2))
            return self("mul", *halves)
        return None

    def _ungated(self, a: int, b: int) -> int | None:
        if math.isfinite(self.value_of(b) or math.nan) or self.value_of(a):
            return self("mul", a, b)
        operation, test, *branches = self.nodes[b]
        if operation == "select" and {*branches} == {self.zero, self.one}:
            return self("select", test, *(self("mul", a, branch) for branch in branches))
        return None

    def with_slope(self, node: int, argument: int, slope: int) -> int:
        """A function of one argument, whose derivative is not to be found step by step."""
        self._stated[node] = argument, slope
        return node

    def gradient(
        self, output: int, inputs: Sequence[int], slopes: Sequence[tuple[int, int]] = ()
    ) -> list[int]:
        """`slopes` pair a node with the output's further slope in it, which a loop has found."""
        adjoints = {output: self.one}
        for node, slope in slopes:
            adjoints[node] = self("add", adjoints.get(node, self.zero), slope)
        for node in range(max(adjoints), -1, -1):
            if node in adjoints and self._depends_on_x[node] and self.operands(node):
                for operand, partial in self._partials(node):
                    # "gate" is a product in which 0 beats ∞ and NaN, as a branch not taken must.
                    term = self("gate", adjoints[node], partial)
                    adjoints[operand] = self("add", adjoints.get(operand, self.zero), term)
        return [adjoints.get(i, self.zero) if self._depends_on_x[i] else self.zero for i in inputs]

    def _partials(self, node: int) -> list[tuple[int, int]]:
        if node in self._stated:
            return [self._stated[node]]
        operation, *operands = self.nodes[node]
        if operation not in _PARTIALS:
            raise CannotUnroll(f"no derivative of {operation}")
        return [
            (operand, partial(self, node, *operands))
            for operand, partial in zip(operands, _PARTIALS[operation], strict=True)
            if partial is not None and self._depends_on_x[operand]
        ]


def sign(t: Tape, a: int) -> int:
    return t("sub", t("lt", t.zero, a), t("lt", a, t.zero))


def _gaussian(t: Tape, a: int, factor: float) -> int:
    return t("mul", t.constant(factor * _TWO_OVER_ROOT_PI), t("exp", t("neg", t("mul", a, a))))


def _gamma_density(t: Tape, shape: int, a: int) -> int:
    power = t("gate", t("sub", shape, t.one), t("log", a))
    return t("exp", t("sub", t("sub", power, a), t("lgamma", shape)))


def _unknown(*_: object) -> int:
    raise CannotUnroll("no derivative in this argument")


_TWO_OVER_ROOT_PI = 2 / math.sqrt(math.pi)
_LEAVES = frozenset({"constant", "x", "data", "sums"})
_STEPWISE = frozenset({"lt", "le", "eq", "floor", "ceil", "trunc"})
_TOTAL = frozenset({"add", "sub", "mul", "neg", "select", "exp", "fabs", "tanh"})

# For each operation, its derivative by each operand, given the tape, the result and the operands.
_PARTIALS: dict[str, tuple[Callable[..., int] | None, ...]] = {
    "add": (lambda t, y, a, b: t.one, lambda t, y, a, b: t.one),
    "sub": (lambda t, y, a, b: t.one, lambda t, y, a, b: t.minus_one),
    "mul": (lambda t, y, a, b: b, lambda t, y, a, b: a),
    "div": (lambda t, y, a, b: t("div", t.one, b), lambda t, y, a, b: t("neg", t("div", y, b))),
    "neg": (lambda t, y, a: t.minus_one,),
    "select": (
        None,
        lambda t, y, test, a, b: t("select", test, t.one, t.zero),
        lambda t, y, test, a, b: t("select", test, t.zero, t.one),
    ),
    "pow": (
        lambda t, y, a, b: t("mul", b, t("pow", a, t("sub", b, t.one))),
        lambda t, y, a, b: t("gate", y, t("log", a)),
    ),
    "exp": (lambda t, y, a: y,),
    "expm1": (lambda t, y, a: t("exp", a),),
    "log": (lambda t, y, a: t("div", t.one, a),),
    "log1p": (lambda t, y, a: t("div", t.one, t("add", t.one, a)),),
    "sqrt": (lambda t, y, a: t("div", t.constant(0.5), y),),
    "fabs": (lambda t, y, a: sign(t, a),),
    "sin": (lambda t, y, a: t("cos", a),),
    "cos": (lambda t, y, a: t("neg", t("sin", a)),),
    "tanh": (lambda t, y, a: t("sub", t.one, t("mul", y, y)),),
    "atan": (lambda t, y, a: t("div", t.one, t("add", t.one, t("mul", a, a))),),
    "erf": (lambda t, y, a: _gaussian(t, a, 1),),
    "erfc": (lambda t, y, a: _gaussian(t, a, -1),),
    "erfcx": (
        lambda t, y, a: t("sub", t("mul", t("add", a, a), y), t.constant(_TWO_OVER_ROOT_PI)),
    ),
    "lgamma": (lambda t, y, a: t("psi", a),),
    "i0e": (lambda t, y, a: t("sub", t("i1e", a), t("mul", sign(t, a), y)),),
    "gammainc": (_unknown, lambda t, y, k, a: _gamma_density(t, k, a)),
    "gammaincc": (_unknown, lambda t, y, k, a: t("neg", _gamma_density(t, k, a))),
}
