"""A classifier as one PyMC model."""

import re
from typing import Any

import pymc as pm

from bayes_est.api.fit import Fit
from bayes_est.classify.core.parts import Method, Part
from bayes_est.classify.core.rules import Rules


def joint_model(classifier: Rules, method: Method) -> Any:
    """Each part's variables carry its name: `class_p`, `height_mu`, and `height` for the data."""
    with pm.Model(model=None) as model:
        for part in classifier._all_parts(method):
            _adopt(model, part, classifier._labels)
    return model


def _adopt(model: Any, part: Part, classes: tuple[Any, ...]) -> None:
    """Move the variables of the part's own model, which is then discarded, into `model`."""
    fit = part.fit
    if part.method.rule == "mle":
        fit = Fit.of(fit.estimator.flat, fit.digest)
    own, dims = fit.reduced().build_model(), {}
    prefix = re.sub(r"[/:]", "_", part.name) or "x"  # netCDF and PyMC give these a meaning
    taken = {"classes", *model.named_vars, *model.coords}
    while prefix in taken or any(
        f"{prefix}_{old}" in taken for old in (*own.named_vars, *own.coords)
    ):
        prefix += "_"
    for dim, labels in own.coords.items():
        is_class = dim != "row" and tuple(labels) == classes and (dim == "group" or not fit.groups)
        dims[dim] = "classes" if is_class else f"{prefix}_{dim}"
        if dims[dim] not in model.coords:
            model.add_coord(dims[dim], labels)
    for old, variable in own.named_vars.items():
        name = prefix if old == "y" else f"{prefix}_{old}"
        axes = tuple(dims[dim] for dim in own.named_vars_to_dims.get(old, ())) or None
        if variable in own.free_RVs:
            transform, start = own.rvs_to_transforms[variable], own.rvs_to_initial_values[variable]
            model.register_rv(variable, name, dims=axes, default_transform=transform, initval=start)
        elif variable in own.observed_RVs:
            observed = own.rvs_to_values[variable].data
            model.register_rv(variable, name, observed=observed, dims=axes)
        elif variable in own.potentials:
            pm.Potential(name, variable, dims=axes)
        else:
            pm.Deterministic(name, variable, dims=axes)
