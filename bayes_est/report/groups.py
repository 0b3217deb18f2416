"""Groups compared with each other."""

from bayes_est.report.analysis import Analysis
from bayes_est.report.page import Section


def groups(analysis: Analysis) -> Section | None:
    return None
