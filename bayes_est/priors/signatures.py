"""The names, arguments and supports of priors, known without importing PyMC."""

import math
from dataclasses import dataclass, field

type Bound = float | str
"""A number, or the name of the argument that holds it."""


@dataclass(frozen=True)
class Signature:
    required: str = ""
    optional: str = ""
    support: tuple[Bound, Bound] = (-math.inf, math.inf)
    signed: str = "mu"
    """Arguments that may be zero or negative. All others must be positive."""
    one_of: tuple[str, ...] = ()
    """Alternative sets of arguments, of which exactly one is given."""
    ndim: int = 0
    """Dimensions of one value: 1 for a vector, 2 for a matrix."""
    argument_ndim: dict[str, int] = field(default_factory=dict)
    """For a multivariate prior, its vector and matrix arguments."""

    @property
    def arguments(self) -> list[str]:
        return list(dict.fromkeys(" ".join([self.required, self.optional, *self.one_of]).split()))


_POSITIVE = (0.0, math.inf)
_UNIT = (0.0, 1.0)
_BOUNDED = ("lower", "upper")
_COVARIANCES = {"mu": 1, "cov": 2, "tau": 2, "chol": 2, "scale": 2}

PYMC = {
    "AsymmetricLaplace": Signature("mu b", one_of=("kappa", "q")),
    "Beta": Signature(support=_UNIT, signed="", one_of=("alpha beta", "mu sigma", "mu nu")),
    "Cauchy": Signature("alpha beta", signed="alpha"),
    "ExGaussian": Signature("nu", "mu sigma"),
    "Exponential": Signature(support=_POSITIVE, one_of=("lam", "scale", "")),
    "Flat": Signature(),
    "Gamma": Signature(support=_POSITIVE, signed="", one_of=("alpha beta", "mu sigma")),
    "Gumbel": Signature("mu beta"),
    "HalfCauchy": Signature("beta", support=_POSITIVE),
    "HalfFlat": Signature(support=_POSITIVE),
    "HalfNormal": Signature(support=_POSITIVE, one_of=("sigma", "tau", "")),
    "HalfStudentT": Signature("nu", support=_POSITIVE, one_of=("sigma", "lam", "")),
    "Interpolated": Signature(
        "x_points pdf_points",
        support=("x_points", "x_points"),
        signed="x_points pdf_points",
        argument_ndim={"x_points": 1, "pdf_points": 1},
    ),
    "InverseGamma": Signature(
        support=_POSITIVE, signed="", one_of=("alpha beta", "mu sigma", "alpha")
    ),
    "Kumaraswamy": Signature("a b", support=_UNIT),
    "Laplace": Signature("mu b"),
    "Logistic": Signature("", "mu s"),
    "LogitNormal": Signature("", "mu", _UNIT, one_of=("sigma", "tau", "")),
    "LogNormal": Signature("", "mu", _POSITIVE, one_of=("sigma", "tau", "")),
    "Moyal": Signature("", "mu sigma"),
    "Normal": Signature("", "mu", one_of=("sigma", "tau", "")),
    "Pareto": Signature("alpha m", support=("m", math.inf)),
    "Rice": Signature("", "sigma", _POSITIVE, "nu b", one_of=("nu", "b")),
    "SkewNormal": Signature("", "alpha mu", signed="alpha mu", one_of=("sigma", "tau", "")),
    "SkewStudentT": Signature("a b", "mu", one_of=("sigma", "lam", "")),
    "StudentT": Signature("nu", "mu", one_of=("sigma", "lam", "")),
    "Triangular": Signature("lower upper c", support=_BOUNDED, signed="lower upper c"),
    "TruncatedNormal": Signature(
        "", "mu lower upper", _BOUNDED, "mu lower upper", one_of=("sigma", "tau", "")
    ),
    "Uniform": Signature("", "lower upper", _BOUNDED, "lower upper"),
    "VonMises": Signature("", "mu kappa", (-math.pi, math.pi)),
    "Wald": Signature(support=_POSITIVE, signed="", one_of=("mu lam", "mu phi", "lam phi", "mu")),
    "Weibull": Signature("alpha beta", support=_POSITIVE),
    "Truncated": Signature("dist", "lower upper", _BOUNDED, "lower upper"),
    "Mixture": Signature("w comp_dists", argument_ndim={"w": 1}),
    "NormalMixture": Signature(
        "w mu", one_of=("sigma", "tau"), argument_ndim={"w": 1, "mu": 1, "sigma": 1, "tau": 1}
    ),
    "Dirichlet": Signature("a", ndim=1, argument_ndim={"a": 1}),
    "StickBreakingWeights": Signature("alpha", ndim=1),
    "MvNormal": Signature(
        "", "mu", signed="mu chol", one_of=("cov", "tau", "chol"), ndim=1,
        argument_ndim=_COVARIANCES,
    ),
    "MvStudentT": Signature(
        "nu", "mu", signed="mu chol", one_of=("scale", "tau", "chol"), ndim=1,
        argument_ndim=_COVARIANCES,
    ),
    "Wishart": Signature("nu V", ndim=2, argument_ndim={"V": 2}),
    "LKJCholeskyCov": Signature("eta sd_dist", "n", ndim=2),
}  # fmt: skip

OWN = {
    "InverseWishart": Signature("nu psi", ndim=2, argument_ndim={"psi": 2}),
    # x^power; on a matrix, its determinant to that power.
    "PowerLaw": Signature("power", support=_POSITIVE, signed="power"),
    # 1/x; on a d × d matrix, det^(-(d+1)/2).
    "ScaleFree": Signature(support=_POSITIVE),
    # 1/|x − origin|, the default of one end of a uniform when the other is known.
    "InverseDistance": Signature("origin", signed="origin"),
}

JOINT = {
    "NormalInverseGamma": Signature("mu kappa alpha beta"),
    "NormalGamma": Signature("mu kappa alpha beta"),
    "NormalInverseWishart": Signature("mu kappa nu psi", ndim=2, argument_ndim={"mu": 1, "psi": 2}),
    "NormalWishart": Signature(
        "mu kappa nu", one_of=("V", "psi"), ndim=2, argument_ndim={"mu": 1, "V": 2, "psi": 2}
    ),
}

SIGNATURES = PYMC | OWN | JOINT
IMPROPER = frozenset({"Flat", "HalfFlat", "PowerLaw", "ScaleFree", "InverseDistance"})
