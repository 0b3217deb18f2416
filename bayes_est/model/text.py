"""Estimators from their text form. The text is parsed against known names and never evaluated."""

import ast
import math
from datetime import datetime
from typing import Any

from bayes_est.base.lazy import pd
from bayes_est.base.quiet import quietly
from bayes_est.errors import LimitExceeded, ModelError
from bayes_est.model.family import REGISTRY, Family
from bayes_est.priors.prior import Prior, unknown_name

MAX_LENGTH = 5_000_000
MAX_VALUES = 300_000
MAX_DEPTH = 16


def parse_family(text: str) -> Family:
    return _family(_tree(text, "model", "Normal(mu=Normal(mu=0, sigma=10), sigma=2)"), depth=0)


def parse_prior(text: str) -> Prior | float:
    """A prior, or a known number."""
    value = _value(_tree(text, "prior", "Normal(mu=0, sigma=10)"), depth=0)
    if not isinstance(value, Prior | int | float):
        raise ModelError(f"{text[:80]!r} is neither a prior nor a number.")
    return value


def _tree(text: str, what: str, example: str) -> ast.expr:
    if not isinstance(text, str):
        raise ModelError(f"A model's text must be a str, not a {type(text).__name__}.")
    # Python's parser takes several hundred bytes for each part, so parts are counted first.
    if len(text) > MAX_LENGTH or sum(map(text.count, ",([{\n;")) > MAX_VALUES:
        raise LimitExceeded(
            f"An estimator's text may have {MAX_LENGTH:,} characters and {MAX_VALUES:,} values. "
            "Build one with larger arrays in Python, or state its priors with single numbers."
        )
    try:
        with quietly():
            return ast.parse(text.strip(), mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        reason = getattr(error, "msg", "it is not an expression")
        raise ModelError(
            f"Cannot read the {what} {text[:80]!r}: {reason}. Write it like {example}."
        ) from None


def _family(node: ast.expr, depth: int) -> Family:
    inner = []
    family = REGISTRY.get(getattr(getattr(node, "func", None), "id", ""))
    if isinstance(node, ast.Call) and family and family.wraps:
        wrapped = [*node.args, *(each.value for each in node.keywords if each.arg == "amount")]
        if depth or len(wrapped) > 1:
            raise ModelError("A model wraps one other, as in Hurdle(LogNormal()).")
        inner = [_family(each, depth + 1) for each in wrapped]
        node = ast.Call(node.func, [], [each for each in node.keywords if each.arg != "amount"])
    name, arguments = _call(node, depth)
    if name not in REGISTRY:
        raise ModelError(unknown_name("family", name, REGISTRY))
    return REGISTRY[name](*inner, **arguments)


def _call(node: ast.expr, depth: int) -> tuple[str, dict[str, Any]]:
    match node:
        case ast.Name(id=name):
            return name, {}
        case ast.Call(func=ast.Name(id="Prior"), args=[ast.Constant(value=str(name))]):
            pass
        case ast.Call(func=ast.Name(id=name), args=[]):
            pass
        case ast.Call(func=ast.Name(id=name)):
            raise ModelError(f"Name each argument of {name[:50]}, as in Normal(mu=0, sigma=1).")
        case _:
            raise _refusal(node)
    keys = [keyword.arg for keyword in node.keywords]
    if None in keys or "self" in keys or len(set(keys)) < len(keys):
        raise ModelError(f"Give each argument of {name[:50]} once, by its name.")
    return name, {str(k.arg): _value(k.value, depth + 1) for k in node.keywords}


def _value(node: ast.expr, depth: int) -> Any:
    if depth > MAX_DEPTH:
        raise LimitExceeded(
            f"An estimator's text may be nested {MAX_DEPTH} deep. Write a deeper hierarchy as a "
            "PyMC model."
        )
    match node:
        case ast.Constant(value=int(value)) if value.bit_length() > 1000:
            raise ModelError(f"The number at character {node.col_offset + 1} is too large.")
        case ast.Call(func=ast.Name(id="Timestamp"), args=[ast.Constant(value=str(moment))]):
            return _timestamp(moment, node)
        case ast.Constant(value=int() | float() | str() | None as value):
            return value
        case ast.Name(id="inf"):
            return math.inf
        case ast.UnaryOp(op=ast.USub() | ast.UAdd() as sign, operand=operand):
            if isinstance(number := _value(operand, depth + 1), int | float):
                return -number if isinstance(sign, ast.USub) else number
        case ast.List(elts=items) | ast.Tuple(elts=items):
            return [_value(item, depth + 1) for item in items]
        case ast.Name() | ast.Call():
            name, arguments = _call(node, depth)
            return Prior(name, **arguments)
    raise _refusal(node)


def _timestamp(moment: str, node: ast.Call) -> Any:
    """A date among the categories, as pandas shows it. Its offset stands for its time zone."""
    try:
        if all(keyword.arg == "tz" for keyword in node.keywords):
            return pd.Timestamp(datetime.fromisoformat(moment))
    except ValueError:
        pass
    raise _refusal(node)


def _refusal(node: ast.expr) -> ModelError:
    return ModelError(
        f"A model holds only names, numbers, quoted labels and lists; "
        f"what starts at character {node.col_offset + 1} is none of them."
    )
