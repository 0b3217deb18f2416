"""Which group, category, feature or coefficient each number in an estimator belongs to."""

from collections.abc import Callable
from typing import Any

import numpy as np

from bayes_est.base.arrays import Array
from bayes_est.base.labelled import axes_of, order_of
from bayes_est.errors import ModelError, listing
from bayes_est.model.specification import Specification
from bayes_est.priors.prior import Prior
from bayes_est.priors.signatures import JOINT
from bayes_est.statistics.digest import Labels

type Visit = Callable[[Array, str, int | None], Array]
"""Takes an array, its name, and how many of its last axes run along a vector parameter: None if
it runs along a prior's own components instead."""

OWN_AXES = ("Mixture", "NormalMixture", "Interpolated")


def core_ndim(estimator: Specification, prior: Prior, key: str, ndim: int) -> int:
    """`ndim` is that of the variable; a prior of single numbers applies to each element."""
    if prior.signature.ndim or prior.name in JOINT or ndim == 2:
        return estimator.argument_ndim(prior, key)
    return ndim


def _visited(estimator: Specification, visit: Visit) -> dict[str, Any]:
    """The priors and known values, with `visit` applied to each array."""

    def walk(value: Any, what: str, ndim: int, own_axes: bool = False) -> Any:
        if isinstance(value, tuple):
            return tuple(walk(part, what, ndim) for part in value)
        if not isinstance(value, Prior):
            return visit(value, what, None if own_axes else ndim)
        arguments = {}
        for key, part in value.arguments.items():
            inner = 1 if key == "sd_dist" else ndim
            if key not in ("dist", "sd_dist", "comp_dists"):
                inner = core_ndim(estimator, value, key, ndim)
            arguments[key] = walk(part, f"{value.name}'s {key}", inner, value.name in OWN_AXES)
        same = all(part is value[key] for key, part in arguments.items())
        return value if same else Prior(value.name, **arguments)

    return {
        key: walk(value, key, 0 if key == "prior" else estimator.parameter(key).domain.ndim)
        for key, value in estimator.arguments.items()
        if isinstance(value, Prior | np.ndarray)
    }


def aligned[E: Specification](estimator: E, groups: Labels | None, labels: Labels | None) -> E:
    """The estimator with every labelled array put in the order of the data."""

    def in_order(value: Array, what: str, core: int | None) -> Array:
        if not any(axes := list(axes_of(value))):
            return value
        if core == 2 and len(axes) > 1:  # the names on one side of a matrix serve for both
            axes[-2:] = axes[-2] or axes[-1], axes[-1] or axes[-2]
        array = np.asarray(value)
        for axis, given in enumerate(axes):
            if not given:
                continue
            wanted = None if core is None else labels if axis >= len(axes) - core else groups
            if (order := order_of(given, wanted or ())) is None:
                needs = listing(map(repr, wanted)) if wanted else "no labels there"
                raise ModelError(
                    f"{what} is labelled {listing(map(repr, given))}, but the fit has {needs}. "
                    "Give it the same labels, or pass plain numbers (.to_numpy()) in that order."
                )
            array = array.take(order, axis)
        return array

    return estimator.replace(**_visited(estimator, in_order)) if estimator.has_labels else estimator


def depends_on_order(estimator: Specification) -> bool:
    """Whether the estimator would mean something else if the data's columns changed places."""
    uneven = [prior.name == "StickBreakingWeights" for prior in estimator.all_priors]

    def note(value: Array, what: str, core: int | None) -> Array:
        if core and value.ndim >= core and not any(axes_of(value)[-core:]):
            # One swap and one rotation generate every order.
            places = np.arange(value.shape[-1])
            for order in (np.r_[places[1::-1], places[2:]], np.roll(places, 1)):
                moved = value[..., order]
                uneven.append(
                    not np.array_equal(value, moved[..., order, :] if core > 1 else moved)
                )
        return value

    _visited(estimator, note)
    return any(uneven)
