"""Declare an estimator's unknowns in a PyMC model, with every number supplied from outside."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions import transforms
from pymc.distributions.distribution import support_point

from bayes_est.base.arrays import Array, Tensor, Values
from bayes_est.compiler.unroll import evaluate
from bayes_est.engine import distributions
from bayes_est.engine.pooling import SHAPES, Pooled
from bayes_est.errors import ModelError
from bayes_est.model.family import Conditional
from bayes_est.model.parameters import COVARIANCE, Domain, symmetric_inverse
from bayes_est.priors.prior import Prior

type Space = tuple[str | None, int | None]
"""A variable's constraint, and its width if it is a vector or a matrix."""
_NUMBER: Space = (None, None)

_STRUCTURAL = ("Interpolated", "LKJCholeskyCov n")
"""Priors and arguments whose numbers PyMC needs while it builds the graph."""


def _is_structural(prior: Prior, key: str) -> bool:
    return prior.name in _STRUCTURAL or f"{prior.name} {key}" in _STRUCTURAL


def prior_numbers(prior: Prior, path: str) -> Iterator[tuple[str, Array]]:
    for key, value in prior.arguments.items():
        for where, part in _parts(value, f"{path}.{key}"):
            if isinstance(part, Prior):
                yield from prior_numbers(part, where)
            elif not _is_structural(prior, key):
                yield where, part


def skeleton(prior: Prior) -> tuple[Any, ...]:
    """What decides the graph: the prior without the numbers that enter as data."""

    def of(key: str, part: Any) -> Any:
        if isinstance(part, Prior):
            return skeleton(part)
        return part.tobytes() if _is_structural(prior, key) else None

    return prior.name, *(
        (key, *(of(key, part) for _, part in _parts(value, key)))
        for key, value in prior.arguments.items()
    )


def _parts(value: Any, path: str) -> list[tuple[str, Any]]:
    if isinstance(value, tuple):
        return [(f"{path}.{i}", part) for i, part in enumerate(value)]
    return [(path, value)]


@dataclass(frozen=True)
class Range:
    """Which transform keeps a variable inside its range; the ends themselves are numbers."""

    kind: str

    @classmethod
    def between(cls, lower: Array, upper: Array) -> Range:
        below, above = bool(np.isfinite(lower).all()), bool(np.isfinite(upper).all())
        if np.all(lower == 0) and (not above or np.all(upper == 1)):
            return cls("logodds" if above else "log")
        return cls({(1, 1): "both", (1, 0): "lower", (0, 1): "upper", (0, 0): "free"}[below, above])

    @property
    def ends(self) -> tuple[str, ...]:
        return {"both": ("lower", "upper"), "lower": ("lower",), "upper": ("upper",)}.get(
            self.kind, ()
        )

    def transform(self, ends: Values) -> Any:
        if not self.ends:
            return {"log": transforms.log, "logodds": transforms.logodds, "free": None}[self.kind]
        return transforms.Interval(bounds_fn=lambda *_: (ends.get("lower"), ends.get("upper")))


class Declarer:
    """Turns priors into variables of the current model. `numbers` are tensors, by their paths."""

    def __init__(self, numbers: Values) -> None:
        self.numbers = numbers

    def arguments(
        self, prior: Prior, path: str, name: str, space: Space = _NUMBER
    ) -> dict[str, Any]:
        """A prior's arguments as tensors. A hyperprior becomes the variable `name_argument`."""
        arguments: dict[str, Any] = {}
        for key, value in prior.arguments.items():
            where = f"{path}.{key}"
            if prior.is_hyperprior(key):
                arguments[key] = self._hyperprior(prior, key, where, f"{name}_{key}", space[1])
            elif isinstance(value, tuple):
                arguments[key] = [
                    self.unnamed(part, f"{where}.{i}", f"{name}_{i}", space)
                    for i, part in enumerate(value)
                ]
            elif isinstance(value, Prior):
                arguments[key] = self.unnamed(value, where, name)
            else:
                arguments[key] = value if _is_structural(prior, key) else self.numbers[where]
        return arguments

    def _hyperprior(
        self, prior: Prior, key: str, path: str, name: str, width: int | None
    ) -> Tensor:
        hyperprior: Prior = prior[key]
        ndim = prior.signature.argument_ndim.get(key, 0)
        if hyperprior.ndim or ndim == 2:
            if hyperprior.ndim != ndim or key == "chol":
                kind = ("one number", "a vector", "a covariance, under cov= or tau=")[
                    hyperprior.ndim
                ]
                raise ModelError(f"{hyperprior} is a prior on {kind}; {prior.name}'s {key} is not.")
            if ndim == 2:
                return self.declare(name, hyperprior, COVARIANCE, path=path, shape=(width, width))
        options = {}
        ends = hyperprior.support()
        if key not in prior.signature.signed.split() and ends and np.all(np.isinf(ends)):
            options = {"default_transform": transforms.log, "initval": 1.0}
        return self.named(name, hyperprior.name, self.arguments(hyperprior, path, name), **options)

    def unnamed(self, prior: Prior, path: str, name: str, space: Space = _NUMBER) -> Tensor:
        return _component(prior.name, self.arguments(prior, path, name, space), space)

    def joint(
        self, prior: Prior, chain: Callable[[Values], dict[str, Conditional]]
    ) -> dict[str, Callable[[Values, Space], tuple[str, Values]]]:
        """For each variable of a joint prior in turn, its distribution given the earlier ones."""
        if prior.name != "Mixture":
            links = chain(self.arguments(prior, "prior", "prior"))
            return {form: partial(_only, link) for form, link in links.items()}
        chains = [
            chain(self.arguments(part, f"prior.comp_dists.{i}", f"prior_{i}"))
            for i, part in enumerate(prior["comp_dists"])
        ]
        if prior.is_hyperprior("w"):
            raise ModelError("The weights of a mixture of joint priors must be numbers.")
        earlier: dict[str, list[Tensor]] = {}

        def mixed(form: str, theta: Values, space: Space) -> tuple[str, Values]:
            # Each earlier variable is evidence about which component holds.
            log_weights = pt.log(self.numbers["prior.w"])
            for name, parts in earlier.items():
                logs = [pm.logp(part, theta[name], warn_rvs=False) for part in parts]
                log_weights = log_weights + pt.stack(pt.broadcast_arrays(*logs), axis=-1)
            earlier[form] = [_component(*links[form](theta), space, whole=True) for links in chains]
            weights = pt.special.softmax(log_weights, axis=-1)
            return "Mixture", {"w": weights, "comp_dists": earlier[form]}

        return {form: partial(mixed, form) for form in chains[0]}

    def declare(
        self,
        name: str,
        prior: Prior,
        domain: Domain,
        pool: Range | None = None,
        path: str = "",
        **options: Any,
    ) -> Tensor:
        """`pool` is the variable's range, if it is to have the coordinates of pooling.py."""
        if prior.name == "LKJCholeskyCov":
            return self._lkj(name, prior, path or name, **options)
        arguments = self.arguments(prior, path or name, name, space_of(domain, options["shape"]))
        if pool:
            estimate, precision = (self.numbers[f"{name}:{k}"] for k in ("estimate", "precision"))
            shape = SHAPES[prior.name, pool.kind](arguments)
            options["default_transform"] = Pooled(
                pool.transform({}), shape, estimate * precision, precision
            )
        return self.named(name, prior.name, arguments, domain, **options)

    def named(
        self,
        name: str,
        distribution: str,
        arguments: dict[str, Any],
        domain: Domain | None = None,
        **options: Any,
    ) -> Tensor:
        constraint, width = space_of(domain, options["shape"]) if domain else _NUMBER
        family, arguments = _resolved(distribution, arguments, constraint, width)
        if distribution == "Mixture" and constraint == "covariance":
            options["default_transform"] = transforms.CholeskyCovTransform(width)
        try:
            return family(name, **arguments, **options)
        except (TypeError, ValueError, NotImplementedError) as error:
            raise ModelError(
                f"PyMC cannot use this {distribution} prior on {name}: {error}"
            ) from error

    def _lkj(self, name: str, prior: Prior, path: str, **options: Any) -> Tensor:
        sd: Prior = prior["sd_dist"]
        ends = sd.support()
        if prior.hierarchical or list(sd.parts) or ends is None or np.any(ends[0] < 0):
            raise ModelError(
                f"LKJCholeskyCov takes a number for eta, and for sd_dist a plain prior on "
                f"positive numbers; {prior} does not."
            )
        family, arguments = _resolved(sd.name, self.arguments(sd, f"{path}.sd_dist", name), None)
        return distributions.lkj_covariance(
            name,
            self.numbers[f"{path}.eta"],
            lambda *values, **shape: family.dist(
                **dict(zip(arguments, values, strict=True)), **shape
            ),
            list(arguments.values()),
            **options,
        )


def space_of(domain: Domain, shape: tuple[int, ...]) -> Space:
    return domain.constraint, shape[-1] if domain.ndim else None


def _only(link: Conditional, theta: Values, _: Space) -> tuple[str, Values]:
    return link(theta)


def _component(name: str, arguments: Values, space: Space, whole: bool = False) -> Tensor:
    """With `whole`, independent normals become one distribution of the whole vector."""
    if whole and name == "Normal" and (width := space[1]):
        cov = arguments["sigma"][..., None] ** 2 * np.eye(width)
        name, arguments = "MvNormal", {"mu": arguments["mu"], "cov": cov}
    family, arguments = _resolved(name, arguments, *space)
    return family.dist(**arguments)


def centre_of(prior: Prior, space: Space = _NUMBER) -> Array:
    """PyMC's central value of a prior that has no unknown arguments."""
    numbers = {path: pt.as_tensor(value) for path, value in prior_numbers(prior, "")}
    return evaluate([support_point(Declarer(numbers).unnamed(prior, "", "", space))], {})[0]


def _resolved(
    name: str, arguments: dict[str, Any], constraint: str | None, width: int | None = None
) -> tuple[Any, dict[str, Any]]:
    """The distribution class and its arguments, for a variable of this kind and width."""
    if name in ("Flat", "PowerLaw", "ScaleFree") and constraint == "covariance" and width:
        power = {"Flat": 0.0, "ScaleFree": -(width + 1) / 2}.get(name, arguments.get("power"))
        return distributions.DeterminantPower, {"power": power, "n": width}
    if name in ("Flat", "Dirichlet") and constraint == "simplex" and width:
        return pm.Dirichlet, {"a": arguments.get("a", 1.0) * np.ones(width)}
    if name == "StickBreakingWeights" and width:
        return pm.StickBreakingWeights, arguments | {"K": width - 1}
    if name in ("MvNormal", "MvStudentT") and width:
        arguments = arguments | {"mu": arguments.get("mu", 0.0) * np.ones(width)}
        if name == "MvNormal" and "tau" in arguments:
            arguments["cov"] = symmetric_inverse(arguments.pop("tau"))
        return getattr(pm, name), arguments
    if name in ("PowerLaw", "ScaleFree"):
        return distributions.PowerLaw, {"power": arguments.get("power", -1.0)}
    ours = name in ("InverseDistance", "InverseWishart")
    return getattr(distributions if ours else pm, name), arguments
