"""Each function of vectors against mpmath, and against NumPy and SciPy at the special values."""

import ctypes
import itertools

import mpmath
import numpy as np
import pytest
from scipy import special

from bayes_est.compiler import vectors
from bayes_est.compiler.assembly import LANES, MachineCode, Writer
from bayes_est.compiler.elementary import FORMULAS

RNG = np.random.default_rng(0)
COUNT = 400
TINY, HUGE = np.finfo(float).smallest_normal, np.finfo(float).max
SIZES = [0, 5e-324, 1e-310, TINY, 1e-20, 0.5, 1, 2, 2.5, 3, 709.7, 709.8, 745, 746, 1e300, HUGE]
SPECIAL = np.array([*SIZES, np.inf, *np.negative(SIZES), -0.0, -np.inf, np.nan])


def by_vectors(name, *arguments):
    w, count = Writer(LANES), len(arguments[0])
    table = np.stack([np.resize(each, (-(-count // LANES), LANES)) for each in arguments])
    with w.each(table.shape[1]) as block:
        places = [w.at(w.at("%table", i * table.shape[1]), block) for i in range(len(table))]
        w.store(places[0], vectors.apply(name, [w.load(place) for place in places]))
    code = MachineCode(w.definition("kernel", "ptr %table"))
    ctypes.CFUNCTYPE(None, ctypes.c_void_p)(code.address)(table.ctypes.data)
    return table[0].ravel()[:count]


def between(low, high):
    return RNG.uniform(low, high, COUNT)


def sizes(low, high):
    return 10 ** between(low, high)


def near(centre):
    return centre + RNG.choice([-1, 1], COUNT) * sizes(-17, -0.3)


def erfcx(x):
    with mpmath.workprec(800):
        return mpmath.erfc(x) * mpmath.exp(x * x)


def powers():
    """With results from the subnormal to the largest."""
    x = np.r_[sizes(-307, 308), between(0.5, 2), between(1.39, 1.44), 1 + sizes(-15, -1)]
    return x, RNG.uniform(-744, 709, len(x)) / np.log(x)


EXPONENTS = np.r_[
    between(-745, 709.7), between(-745, -700), between(-3, 3), near(0), sizes(-323, 0)
]
POSITIVE = np.r_[sizes(-323, 305), between(0, 3), between(0, 30), near(1), near(2), near(10)]
CASES = {
    # The exact function, the rounded one, arguments, and units in the last place.
    "exp": (mpmath.exp, np.exp, [EXPONENTS], 1.5),
    "expm1": (mpmath.expm1, np.expm1, [EXPONENTS], 2),
    "log": (mpmath.log, np.log, [POSITIVE], 1.5),
    "log1p": (mpmath.log1p, np.log1p, [np.r_[POSITIVE, -sizes(-323, 0), sizes(-15, 0) - 1]], 2),
    "pow": (mpmath.power, np.pow, powers(), 3),
    "lgamma": (mpmath.loggamma, special.gammaln, [POSITIVE], 8),
    "psi": (mpmath.digamma, special.psi, [POSITIVE[POSITIVE > TINY]], 4),
    "erfc": (mpmath.erfc, special.erfc, [np.r_[between(-7, 27.2), between(-2, 2), near(0)]], 8),
    "erfcx": (erfcx, special.erfcx, [np.r_[between(-26, 30), near(0), sizes(0, 100)]], 8),
}


def test_every_formula_has_a_case():
    assert CASES.keys() == FORMULAS.keys()


@pytest.mark.parametrize("name", CASES)
def test_accuracy(name):
    exact, _, arguments, allowed = CASES[name]
    found = by_vectors(name, *arguments)
    with mpmath.workprec(120):
        expected = [exact(*map(mpmath.mpf, each)) for each in zip(*arguments, strict=True)]
        size = abs(np.array(expected, dtype=float))
        units = np.spacing(np.maximum(size, 1) if name == "psi" else size)
        errors = [float(abs(a - b) / u) for a, b, u in zip(expected, found, units, strict=True)]
    assert np.max(errors) <= allowed


@pytest.mark.parametrize("name", CASES)
def test_special_values(name):
    _, rounded, arguments, _ = CASES[name]
    points = np.array(list(itertools.product(SPECIAL, repeat=len(arguments)))).T
    if name == "lgamma":  # SciPy, unlike C, overflows on subnormal numbers and keeps the sign of ∞
        points = points[:, ~((abs(points[0]) < TINY) & (points[0] != 0) | (points[0] == -np.inf))]
    with np.errstate(all="ignore"):
        expected = rounded(*points)
    np.testing.assert_allclose(by_vectors(name, *points), expected, rtol=2e-15, atol=5e-324)


def test_a_lane_does_not_depend_on_its_neighbours():
    x = between(0.1, 20)
    mixed = np.where(np.arange(COUNT) % 2, x, -x)
    assert np.array_equal(by_vectors("lgamma", mixed)[1::2], by_vectors("lgamma", x)[1::2])
