"""exp, log and their kin without branches, so that a vector takes as long as one number.

Each is a polynomial on a reduced range, good to a few units in the last place.
"""

import math
import sys
from collections.abc import Callable, Sequence
from decimal import Decimal
from fractions import Fraction

import numpy as np
from scipy import special

from bayes_est.compiler.assembly import Operand, Value

_LN2_HIGH = round(math.log(2) * 2**32) / 2**32  # so short that its multiples are exact
_LN2_LOW = float(Decimal(2).ln() - Decimal(_LN2_HIGH))
_ROUNDER = 1.5 * 2**52  # a sum with it is whole, and has that whole number in its last bits
_FRACTION_BITS, _BIAS = 52, 1023
_STIRLING_FROM = 10
_BERNOULLI = [1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510]
_PSI_AT_TWO = [1 - np.euler_gamma, *((-1) ** k * special.zetac(k) for k in range(2, 30))]


def _bits(number: float) -> int:
    return int(np.float64(number).view(np.int64))


def _mad(a: Value, b: Operand, c: Operand) -> Value:
    return a.writer.function("fmuladd", a, b, c)


def _series(x: Value, coefficients: Sequence[Operand]) -> Value:
    """By Estrin's scheme, whose steps need not wait for each other."""
    pairs = zip(coefficients[::2], coefficients[1::2], strict=False)
    terms = [_mad(x, odd, even) for even, odd in pairs]
    if len(coefficients) == 2:
        return terms[0]
    return _series(x * x, [*terms, *coefficients[2 * len(terms) :]])


def _clipped(x: Value, low: float, high: float) -> Value:
    """NaN passes."""
    x = (x < low).choose(low, x)
    return (x > high).choose(high, x)


def _two_to(k: Value) -> Value:
    return ((k + _BIAS) << _FRACTION_BITS).to("double")


def _exp_parts(x: Value, tail: Value | None = None) -> tuple[Value, Value]:
    """The integer k and the small p for which exp(x + tail) = 2^k (1 + p)."""
    rounded = _mad(x, 1 / math.log(2), _ROUNDER)
    k = rounded - _ROUNDER
    r = _mad(k, -_LN2_LOW, _mad(k, -_LN2_HIGH, x))
    r = r if tail is None else r + tail
    p = _mad(r * r, _series(r, [1 / math.factorial(n) for n in range(2, 14)]), r)
    return rounded.to("i64") - _bits(_ROUNDER), p


def exp(x: Value, tail: Value | None = None) -> Value:
    k, p = _exp_parts(_clipped(x, -750, 710), tail)
    half = k >> 1  # in two steps, to reach subnormal numbers and infinity
    scale = _two_to(half)
    return _mad(p, scale, scale) * _two_to(k - half)


def expm1(x: Value) -> Value:
    k, p = _exp_parts(_clipped(x, -50, 710))
    half = _two_to(k - 1)
    return k.equals(0).choose(p, 2 * _mad(p, half, half - 0.5))


def _split(x: Value) -> tuple[Value, Value]:
    """The integer k and the m between √½ and √2 for which a normal x is 2^k m."""
    bits = x.to("i64")
    k = (bits - _bits(math.sqrt(0.5))) >> _FRACTION_BITS
    return k, (bits - (k << _FRACTION_BITS)).to("double")


def _real(k: Value) -> Value:
    """Few processors convert a vector of long integers directly."""
    return (k + _bits(_ROUNDER)).to("double") - _ROUNDER


def _log_of_parts(x: Value, k: Value, f: Value) -> Value:
    """Of x = 2^k (1 + f), by the series of 2 atanh(f / (2 + f))."""
    s, half_square = f / (2 + f), 0.5 * f * f
    z = s * s
    rest = _mad(z, _series(z, [2 / n for n in range(3, 23, 2)]), half_square)
    found = _mad(k, _LN2_HIGH, f - (half_square - _mad(s, rest, k * _LN2_LOW)))
    found = (x < math.inf).choose(found, x)
    return (x > 0).choose(found, x.equals(0).choose(-math.inf, math.nan))


def log(x: Value) -> Value:
    subnormal = x < sys.float_info.min
    k, m = _split(subnormal.choose(x * 2.0**54, x))
    return _log_of_parts(x, _real(k) - subnormal.choose(54, 0), m - 1)


def log1p(x: Value) -> Value:
    whole = 1 + x
    k, m = _split(whole)
    scale = _two_to(0 - k)  # gives m − 1 without the rounding of 1 + x
    return _log_of_parts(whole, _real(k), (k < 54).choose(_mad(x, scale, scale - 1), m - 1))


def _exact_product(a: Value, b: Operand) -> tuple[Value, Value]:
    product = a * b
    return product, a.writer.function("fma", a, b, -product)


def _exact_sum(larger: Value, smaller: Value) -> tuple[Value, Value]:
    total = larger + smaller
    return total, smaller - (total - larger)


def power(x: Value, y: Value) -> Value:
    """exp(y log x), where the logarithm needs a second double for eleven more bits."""
    k, m = _split(x)
    k, f = _real(k), m - 1
    below, below_low = _exact_sum(x.writer.operand(2), f)
    inverse = 1 / below
    s = f * inverse
    s_low = (x.writer.function("fma", -s, below, f) - s * below_low) * inverse
    z, z_low = _exact_product(s, s)
    cube, cube_low = _exact_product(z, s)
    third, low = _exact_product(cube, 2 / 3)
    low += cube * float(Fraction(2, 3) - Fraction(2 / 3)) + _mad(z_low, s, cube_low) * (2 / 3)
    low += 2 * s_low * _series(z, [1, 1, 1]) + k * _LN2_LOW
    high, first = _exact_sum(2 * s, third)
    high, second = _exact_sum(k * _LN2_HIGH, high)
    rest = cube * z * _series(z, [2 / n for n in range(5, 27, 2)])
    high, low = _exact_sum(high, rest + (low + first + second))
    exponent, error = _exact_product(high, y)
    in_range = x.writer.function("fabs", exponent) < 750
    return exp(exponent, in_range.choose(_mad(y, low, error), 0))


def _near_two(x: Value) -> tuple[Value, Value, Value]:
    """t within ½ of 0, and the product by which Γ(x) and Γ(2 + t) differ, with its slope."""
    whole = (x + _ROUNDER) - _ROUNDER
    product = (whole < 1).choose(_mad(x, x, x), (whole < 2).choose(x, 1))
    slope = (whole < 1).choose(_mad(x, 2, 1), (whole < 2).choose(1, 0))
    for step in range(1, _STIRLING_FROM - 1):
        taken, factor = whole >= step + 2, x - step
        slope = taken.choose(_mad(slope, factor, product), slope)
        product = taken.choose(product * factor, product)
    return x - whole, product, slope


def lgamma(x: Value) -> Value:
    t, product, _ = _near_two(x)
    large, inverse = x >= _STIRLING_FROM, 1 / x
    logarithm = log(large.choose(x, product))
    near = t * _series(t, [c / n for n, c in enumerate(_PSI_AT_TWO, start=1)])
    terms = [b / (2 * n * (2 * n - 1)) for n, b in enumerate(_BERNOULLI, start=1)]
    rest = _mad(inverse, _series(inverse * inverse, terms), (math.log(2 * math.pi) - 1) / 2)
    far = _mad(x - 0.5, logarithm - 1, rest)
    return large.choose(far, near + (x < 1.5).choose(-logarithm, logarithm))


def psi(x: Value) -> Value:
    """Around its root, the error is small beside 1 and not beside the value."""
    t, product, slope = _near_two(x)
    large = x >= _STIRLING_FROM
    ratio = large.choose(1, slope) / large.choose(x, product)
    square, terms = ratio * ratio, [b / (2 * n) for n, b in enumerate(_BERNOULLI, start=1)]
    far = log(x) - _mad(square, _series(square, terms), 0.5 * ratio)
    return large.choose(far, _series(t, _PSI_AT_TWO) + (x < 1.5).choose(-ratio, ratio))


def _erfcx_of_size(x: Value) -> Value:
    """(|x| + ½) erfcx |x| is nearly a polynomial in (|x| − 4) / (|x| + 4), fitted to SciPy's."""
    q = np.polynomial.chebyshev.chebpts1(1000)
    at = 4 * (1 + q) / (1 - q)
    rise = np.polynomial.chebyshev.chebfit(q, (at + 0.5) * special.erfcx(at) - 0.57, 24)
    size = x.writer.function("fabs", x)
    series = _series(1 - 8 / (size + 4), np.polynomial.chebyshev.cheb2poly(rise).tolist())
    return (series + 0.57) / (size + 0.5)


def _exp_of_square(x: Value, sign: int) -> Value:
    x = _clipped(x, -30, 30)
    return exp(*_exact_product(x, x * sign))


def erfcx(x: Value) -> Value:
    upper = _erfcx_of_size(x)
    return (x < 0).choose(2 * _exp_of_square(x, 1) - upper, upper)


def erfc(x: Value) -> Value:
    upper = _erfcx_of_size(x) * _exp_of_square(x, -1)
    return (x < 0).choose(2 - upper, upper)


def _positive(x: Value) -> Value:
    return (x >= sys.float_info.min) & (x < math.inf)


FORMULAS: dict[str, Callable[..., Value]] = {
    "exp": exp,
    "expm1": expm1,
    "log": log,
    "log1p": log1p,
    "pow": power,
    "lgamma": lgamma,
    "psi": psi,
    "erfc": erfc,
    "erfcx": erfcx,
}
DOMAINS: dict[str, Callable[..., Value]] = {
    "pow": lambda x, y: _positive(x) & (y.writer.function("fabs", y) < math.inf),
    "lgamma": _positive,
    "psi": _positive,
}
"""Where a formula holds, if not for every double."""
