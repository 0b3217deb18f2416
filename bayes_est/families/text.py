"""Estimators from their text form."""

from typing import cast

from bayes_est.api.estimator import Estimator
from bayes_est.model.text import parse_family


def parse(text: str) -> Estimator:
    """The estimator whose `str` is this text. The text is never evaluated.

    Raises ModelError for an unknown name or argument, and LimitExceeded for a vast text.

    >>> be.parse("Normal(mu=Normal(mu=0, sigma=10), sigma=2)").unknowns
    ('mu',)
    """
    return cast(Estimator, parse_family(text))
