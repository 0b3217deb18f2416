"""What `Fit.bayes_factor` gives."""

from typing import Any

from bayes_est.checks.bayes_factor import FactorAgainstNull


class BayesFactor(FactorAgainstNull):
    """`bf10`, `bf01`, `log_bf10` and its error `log_bf10_se`; and `by_width`, which shows how much
    they owe to the width of the tested prior.

    >>> round(be.Binomial().fit([9], trials=10).bayes_factor(p=0.5).bf10, 3)
    9.309
    """

    def plot(self) -> Any:
        """A Matplotlib figure of `by_width`."""
        from bayes_est.reporting.answer_plots import plot_widths

        return plot_widths(self)
