"""Models that are stated by a formula, through Bambi."""

import sys
import warnings
from typing import Any

import numpy as np

from bayes_est.api.fit import Fit
from bayes_est.errors import BayesEstWarning, ModelError, listing


def from_bambi(model: Any, *, recognise: bool = True) -> Fit:
    """A fit of a `bambi.Model`, in Bambi's names. The model is left unchanged.

    An intercept is at predictors of zero, as Bambi reports it. A posterior's `predictive` and
    `expected` take a data frame, and Bambi's own tools take its `draws()`.
    `recognise` is that of `from_pymc`. Raises ModelError for a model that cannot be fitted, and
    DataError for impossible data.

    >>> import bambi as bmb, pandas as pd
    >>> rows = pd.DataFrame({"x": [1, 2, 3, 4], "y": [3.1, 4.9, 6.9, 9.1]})
    >>> round(be.from_bambi(bmb.Model("y ~ x", rows)).mle()["Intercept"], 6)
    1.0
    """
    bambi = sys.modules.get("bambi")  # whoever holds a model has imported it
    if bambi is None or not isinstance(model, bambi.Model):
        raise ModelError(
            f"from_bambi takes a bambi.Model, such as bmb.Model('y ~ x', data), not "
            f"{type(model).__module__.partition('.')[0]}'s {type(model).__name__}."
        )
    from bayes_est.inference.from_bambi import FormulaStatement

    statement = FormulaStatement(model, recognise)
    built = statement.built
    if built.is_ordinal and (labels := built.rows.get(model.response_term.name)) is not None:
        is_text = isinstance(labels.iloc[0], str)
        if is_text and not getattr(labels.dtype, "ordered", False):
            warnings.warn(
                f"{built.meaning} That is the alphabet's; state another with "
                "pd.Categorical(..., ordered=True).",
                BayesEstWarning,
                stacklevel=2,
            )
    term = built.spec.response_term
    is_of_a_label = term.categorical and term.success is not None
    if is_of_a_label and term.term.components[0].reference is None:  # Bambi says so as it samples
        warnings.warn(
            f"{built.meaning} That is its first label; choose one with "
            f"{term.name}['{term.term.levels[-1]}'] ~ ...",
            BayesEstWarning,
            stacklevel=2,
        )
    return Fit(statement)


def warn_of_centred_intercept(model: Any) -> None:
    """If a PyMC model is one that Bambi built, with predictors less their means."""
    from pytensor.graph.traversal import graph_inputs

    names = [rv.name for rv in model.free_RVs if rv.name.endswith("Intercept")]
    if not names or "__obs__" not in model.coords:
        return
    for leaf in graph_inputs(model.observed_RVs):
        matrix = np.asarray(getattr(leaf, "data", 0.0))
        is_design = matrix.ndim == 2 and len(matrix) == len(model.coords["__obs__"])
        if is_design and np.all(abs(matrix.mean(axis=0)) < 1e-6 * matrix.std(axis=0)):
            warnings.warn(
                f"This is Bambi's inner model, whose {listing(names)} is at the predictors' means. "
                "Bambi reports it at zero, and would predict wrongly from these draws. Pass the "
                "bmb.Model itself to from_bambi.",
                BayesEstWarning,
                stacklevel=3,
            )
            return
