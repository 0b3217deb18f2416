"""Operations are told apart by the names of their classes, and those are read here alone.

The names are no promise of PyTensor's, so pyproject.toml bounds its version.
"""

from typing import Any

from pytensor.tensor.elemwise import Elemwise

from bayes_est.base.arrays import Tensor

MOVERS = frozenset(
    {"Subtensor", "AdvancedSubtensor", "Reshape", "Repeat", "ExtractDiag", "JoinDims", "SplitDims"}
)
"""Operations that rearrange the elements of their first input."""
VIEWS = frozenset({"ViewOp", "Identity", "SpecifyShape", "SpecifyAssumptions", "DeepCopyOp"})


def class_name(op: Any) -> str:
    return type(op).__name__


def class_names(op: Any) -> set[str]:
    """Of its class and of those that it extends."""
    return {each.__name__ for each in type(op).__mro__}


def operation(variable: Tensor) -> str:
    """The name of what makes a variable, looking inside elementwise and batched operations."""
    op: Any = getattr(variable.owner, "op", None)
    if type(op) is Elemwise:
        op = op.scalar_op
    return class_name(getattr(op, "core_op", op))
