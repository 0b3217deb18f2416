"""Model files: Python files with one `build(data) -> pm.Model`. Loading one runs it."""

from __future__ import annotations

import os
import runpy
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

from bayes_est.errors import BayesEstError, DataError, ModelError, listing
from bayes_est.base.lazy import pm
from bayes_est.base.quiet import quietly
from bayes_est.inference.from_graph import ModelFit
from bayes_est.inference.from_graph import from_pymc


def fit_model_file(path: str | os.PathLike[str], frame: Any) -> ModelFit:
    """The fit of what the file's `build` makes of a pandas frame."""
    path = Path(path)
    if not path.is_file():
        raise ModelError(f"There is no model file {path}.")
    build = _running(path, frame, lambda: runpy.run_path(str(path))).get("build")
    if not callable(build):
        raise ModelError(f"{path} must define build(data), which returns a pm.Model.")
    model = _running(path, frame, lambda: build(frame))
    if not isinstance(model, pm.Model):
        raise ModelError(f"build in {path} must return a pm.Model, not {type(model).__name__}.")
    fit = from_pymc(model)
    if fit.outcomes.variables and not fit.n:
        why = f"all {len(frame):,} are incomplete or dropped" if len(frame) else "there are none"
        raise DataError(f"The model in {path} has no rows to fit: {why}.")
    fit.source = str(path)
    if 0 < len(frame) - fit.n <= frame.isna().any(axis=1).sum():  # `build` dropped them itself
        fit.n_missing = max(fit.n_missing, int(len(frame) - fit.n))
    return fit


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
