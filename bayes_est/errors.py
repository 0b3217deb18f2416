"""Every error and warning that the package raises on purpose."""

from collections.abc import Iterable
from itertools import islice


class BayesEstError(Exception):
    """Base of all the package's errors."""


class DataError(BayesEstError, ValueError):
    """The data cannot have come from the model, or cannot be read."""

    row: int | None = None
    """Position of the offending row, from 0, where there is one."""
    problem: str = ""
    """What is wrong with that row, for callers who number rows differently."""

    @classmethod
    def at_row(cls, row: int, what: str, value: str, expected: str) -> "DataError":
        return cls.about_row(row, f"{what} is {value}; expected {expected}.")

    @classmethod
    def about_row(cls, row: int, problem: str) -> "DataError":
        error = cls(f"In row {row} (counting from 0), {problem}")
        error.row, error.problem = int(row), problem
        return error


class ModelError(BayesEstError, ValueError):
    """An estimator, a prior or an option is stated wrongly."""


class LimitExceeded(BayesEstError, ValueError):
    """The request is past a documented limit."""


class NotConjugate(BayesEstError):
    """There is no closed form for what was asked."""


class NoReference(BayesEstError):
    """A route to the posterior cannot be trusted for this model."""


class NoClosedForm(NoReference, NotConjugate):
    """There is no closed form, and no other route may or can stand in for one."""


class ImproperPosterior(BayesEstError):
    """The posterior does not integrate to one, so it has no summaries."""


class ImproperPrior(BayesEstError):
    """The evidence and the prior predictive need a prior that integrates to one."""


class NoOptimum(BayesEstError):
    """The maximum does not exist, or could not be verified."""


class RowsNeeded(BayesEstError):
    """The fit holds statistics, and what was asked needs the rows themselves."""


class BayesEstWarning(UserWarning):
    """Base of all the package's warnings."""


class ConvergenceWarning(BayesEstWarning):
    """The sampler's draws may not represent the posterior."""


def listing(items: Iterable[object], most: int = 8) -> str:
    """Items for a message, cut short when there are many."""
    head = [str(item) for item in islice(items, most + 1)]
    return ", ".join(head[:most]) + (", …" if len(head) > most else "")


def first_sentence(error: Exception) -> str:
    return str(error).partition(". ")[0].removesuffix(".") + "."
