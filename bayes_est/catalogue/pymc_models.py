"""PyMC models, given as objects or as files with one `build(data) -> pm.Model`."""

import os
import runpy
import traceback
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from bayes_est.api.fit import Fit
from bayes_est.base.lazy import pm
from bayes_est.base.quiet import quietly
from bayes_est.catalogue.bambi_models import warn_of_centred_intercept
from bayes_est.errors import BayesEstError, DataError, ModelError, listing
from bayes_est.inference.from_graph import GraphStatement


def from_pymc(model: Any, *, recognise: bool = True, latent: Sequence[str] | None = None) -> Fit:
    """A fit of a `pm.Model`, on the data that it holds now. The model is left unchanged.

    With `recognise=False` no closed form is sought, and the likelihood is taken row by row.
    `latent` names the unknowns that `mle` and `map` integrate out; by default, those that are drawn
    from a population.
    Raises ModelError for a model that cannot be fitted, and DataError for impossible data.

    >>> with pm.Model() as model:
    ...     y = pm.Poisson("y", pm.Gamma("rate", 2, 1), observed=[2, 5, 3])
    >>> float(be.from_pymc(model).exact()["rate"].mean())
    3.0
    """
    if not isinstance(model, pm.Model):
        raise ModelError(f"from_pymc takes a pm.Model, not {type(model).__name__}.")
    warn_of_centred_intercept(model)
    return Fit(GraphStatement(model, recognise, latent))


def fit_model_file(path: str | os.PathLike[str], frame: Any) -> Fit:
    """The fit of what the file's `build` makes of a pandas frame. It runs the file."""
    path = Path(path)
    if not path.is_file():
        raise ModelError(f"There is no model file {path}.")
    build = _running(path, frame, lambda: runpy.run_path(str(path))).get("build")
    if not callable(build):
        raise ModelError(f"{path} must define build(data), which returns a pm.Model.")
    model = _running(path, frame, lambda: build(frame))
    if not isinstance(model, pm.Model):
        raise ModelError(f"build in {path} must return a pm.Model, not {type(model).__name__}.")
    own = GraphStatement(model)
    if own.outcomes.variables and not own.n:
        why = f"all {len(frame):,} are incomplete or dropped" if len(frame) else "there are none"
        raise DataError(f"The model in {path} has no rows to fit: {why}.")
    own.file = str(path)
    if 0 < len(frame) - own.n <= frame.isna().any(axis=1).sum():  # `build` dropped them itself
        own.n_missing = max(own.n_missing, int(len(frame) - own.n))
    return Fit(own)


def _raised_by_pymc(error: Exception) -> bool:
    return "pymc" in Path(traceback.extract_tb(error.__traceback__)[-1].filename).parts


def _running(path: Path, frame: Any, step: Callable[[], Any]) -> Any:
    """A failure in the user's code becomes one message that names the line."""
    try:
        # PyMC warns that it will impute missing values, which the fit leaves out and counts.
        with quietly(pm.exceptions.ImputationWarning):
            return step()
    except BayesEstError:
        raise
    except Exception as error:
        lines = [
            f.lineno for f in traceback.extract_tb(error.__traceback__) if f.filename == str(path)
        ]
        line = lines[-1] if lines else getattr(error, "lineno", None)
        where = f"{path}, line {line}" if line else str(path)
        if isinstance(error, KeyError) and not _raised_by_pymc(error):
            raise DataError(
                f"{where}: the data has no {error}. Its columns are {listing(frame.columns, 20)}."
            ) from error
        first = next(iter(str(error).strip().splitlines()), "")[:500]
        raise ModelError(f"{where}: {type(error).__name__}: {first}") from error
