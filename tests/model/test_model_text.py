"""Whatever text comes in, the parser gives an estimator or a clear error, and runs none of it."""

import re
import sys

import pandas as pd
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import bayes_est as be
from bayes_est.families import REGISTRY
from bayes_est.model import text
from bayes_est.priors.signatures import SIGNATURES

MODELS = [each.model for family in REGISTRY.values() for each in family.examples]
KEYWORDS = sorted(
    {key for family in REGISTRY.values() for key in family.keywords()}
    | {key for signature in SIGNATURES.values() for key in signature.arguments}
    | {"self", "name", "cls"}
)
ATOMS = [
    *["0", "1", "-1", "0.5", "2", "3", "1e308", "1e999", "-inf", "nan", "1j", "0x" + "f" * 5000],
    *["None", "True", "...", "''", "'a'", "'per_row'", "b'a'", "[]", "[[]]", "[1, [2]]", "{}"],
    *["[0.5, 0.5]", "[[1, 0], [0, 1]]", "[1, 2, 3]", "['a', 1]", "[None]", "[Flat]", "Flat"],
    "Timestamp('now')",
]
CODE = [
    "trap()", "trap", "trap.x", "trap[0]", "f'{trap()}'", "[trap() for _ in [1]]", "(x := trap())",
    "(lambda: trap())()", "**trap()", "*trap()", "1 if trap() else 2", "-trap()", "9**9**9",
    "__import__('builtins').trap()", "eval('trap()')", "exec(source='trap()')", "\0", "\ud800",
]  # fmt: skip


def calls(names, values):
    arguments = st.dictionaries(st.sampled_from(KEYWORDS), values, max_size=3)
    return st.builds(
        lambda name, given: f"{name}({', '.join(f'{k}={v}' for k, v in given.items())})",
        st.sampled_from(sorted(names)),
        arguments,
    )


@st.composite
def fitting_calls(draw, values):
    """Right names with wrong values get past the first checks, to the deeper ones."""
    name = draw(st.sampled_from(sorted(SIGNATURES)))
    signature = SIGNATURES[name]
    keys = f"{signature.required} {draw(st.sampled_from(signature.one_of or ('',)))}".split()
    keys += [key for key in signature.optional.split() if draw(st.booleans())]
    return f"{name}({', '.join(f'{key}={draw(values)}' for key in keys)})"


VALUES = st.recursive(
    st.sampled_from(ATOMS),
    lambda inner: (
        fitting_calls(inner) | st.lists(inner, max_size=2).map(lambda v: f"[{', '.join(v)}]")
    ),
    max_leaves=6,
)


@st.composite
def stated(draw):
    name = draw(st.sampled_from(sorted(REGISTRY)))
    keys = draw(st.sets(st.sampled_from(REGISTRY[name].keywords()), min_size=1, max_size=2))
    return f"{name}({', '.join(f'{key}={draw(VALUES)}' for key in sorted(keys))})"


@st.composite
def mutated(draw):
    tokens = re.findall(r"[\w.]+|\S", draw(st.sampled_from(MODELS)))
    others = st.sampled_from([*ATOMS, *CODE, *"()[],=-'", ""]) | st.text(max_size=3)
    for _ in range(draw(st.integers(1, 2))):
        tokens[draw(st.integers(0, len(tokens) - 1))] = draw(others)
    return "".join(tokens)


@pytest.fixture(scope="module")
def sprung():
    calls = []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys.modules["builtins"], "trap", lambda: calls.append(1), raising=False)
        yield calls


@settings(max_examples=1000)
@given(model=stated() | mutated() | calls(REGISTRY, VALUES | st.sampled_from(CODE)) | st.text())
@example(model="Normal(mu=" + "-" * 100_000 + "1)")
@example(model="Normal(mu=" + "[" * 5000 + "]" * 5000 + ")")
@example(model="Normal(mu=1" + "+1" * 100_000 + ")")
def test_any_text_is_an_estimator_or_a_clear_error(sprung, model):
    try:
        estimator = be.parse(model)
    except (be.ModelError, be.LimitExceeded) as error:
        assert str(error).strip()
    else:
        assert be.parse(str(estimator)) == estimator
    assert not sprung


@pytest.mark.parametrize("code", CODE, ids=ascii)
def test_code_is_refused_wherever_it_stands(sprung, code):
    for model in (code, f"Normal({code})", f"Normal(mu={code})", f"Normal(mu=Normal(mu=[{code}]))"):
        with pytest.raises(be.ModelError):
            be.parse(model)
    assert not sprung


def test_limits_name_the_way_out():
    deep = "Normal(mu=" * (text.MAX_DEPTH + 1) + "0" + ")" * (text.MAX_DEPTH + 1)
    with pytest.raises(be.LimitExceeded, match="PyMC model"):
        be.parse(deep)
    with pytest.raises(be.LimitExceeded, match="in Python"):
        be.parse(f"MvNormal(mu=[{'1,' * text.MAX_VALUES}])")


def test_dates_as_categories():
    estimator = be.Categorical(categories=pd.to_datetime(["2024-03-01", "2024-03-02"]))
    assert be.parse(str(estimator)) == estimator
