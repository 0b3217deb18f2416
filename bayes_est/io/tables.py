"""Tables from files."""

from typing import Any

from bayes_est.errors import DataError
from bayes_est.io.output import PathLike
from bayes_est.lazy import pd


def read_frame(path: PathLike) -> Any:
    """The whole file as a pandas DataFrame."""
    try:
        return pd.read_csv(path, skipinitialspace=True, index_col=False)
    except (OSError, ValueError) as error:
        raise DataError(f"Cannot read {path}: {error}") from None
