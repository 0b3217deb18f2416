"""A topic of the textbook, the checks on its figures, and the page that shows them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bayes_est.reporting.figures import legend_below, picture
from bayes_est.reporting.page import Finding, Page, Picture, Pictures, Section, Table, Text
from reports.manual import ROOT

CLOSED_FORM, OPTIMISER = 1e-10, 1e-6
STANDARD_ERRORS = 4


@dataclass(frozen=True)
class Check:
    what: str
    expected: str
    computed: str
    holds: bool


def shown(value, digits=5):
    if isinstance(value, str):
        return value
    return ", ".join(f"{round(x, 12) + 0.0:.{digits}g}" for x in np.ravel(value).astype(float))


def equal(what, expected, computed, within=CLOSED_FORM):
    """`within` is relative for numbers above one, and absolute below."""
    if isinstance(expected, str):
        return Check(what, expected, str(computed), expected == computed)
    same_shape = np.shape(expected) == np.shape(computed)
    holds = same_shape and np.all(
        abs(np.subtract(computed, expected)) <= within * np.fmax(1, np.abs(expected))
    )
    return Check(what, shown(expected), shown(computed), bool(holds))


def simulated(what, expected, computed, error):
    holds = abs(computed - expected) <= STANDARD_ERRORS * error
    return Check(what, shown(expected), f"{computed:.4g} ± {error:.2g}", bool(holds))


def at_most(what, bound, computed):
    return Check(what, f"at most {shown(bound, 3)}", shown(computed, 3), bool(computed <= bound))


def at_least(what, bound, computed):
    return Check(what, f"at least {shown(bound, 3)}", shown(computed, 3), bool(computed >= bound))


def falling(what, computed):
    return Check(what, "falling", shown(computed, 3), bool((np.diff(computed) < 0).all()))


def sample_data(name):
    return pd.read_csv(ROOT / "models" / "data" / f"{name}.csv")


def finished(axes, title, xlabel, ylabel="", columns=3):
    axes.set(title=title, xlabel=xlabel, ylabel=ylabel)
    if axes.get_legend_handles_labels()[0]:
        legend_below(axes, columns)
    return picture(axes.figure, title)


@dataclass(frozen=True)
class Topic:
    title: str
    statement: str
    checks: Sequence[Check]
    pictures: Sequence[Picture] = ()
    skipped: str = ""
    """What could not be checked here, and why."""

    @property
    def failures(self):
        return [check for check in self.checks if not check.holds]

    def section(self):
        rows = [[c.what, c.expected, c.computed, "✓" if c.holds else "off"] for c in self.checks]
        flagged = [i for i, check in enumerate(self.checks) if not check.holds]
        blocks = [
            Text(self.statement),
            Table(["", "Expected", "Computed", ""], rows, flagged=flagged),
        ]
        blocks += [Pictures(self.pictures)] if self.pictures else []
        findings = [
            Finding(f"{self.title}: {check.what} is off.", "bad") for check in self.failures
        ]
        findings += [Finding(self.skipped, "caution")] if self.skipped else []
        return Section(self.title, blocks, findings)


def page(topics):
    total, off = (sum(len(getattr(t, part)) for t in topics) for part in ("checks", "failures"))
    reading = (
        "Expected values come from the textbook's formulas; computed ones from bayes_est's public "
        "interface. Closed forms must agree to 10 digits, the optimiser to 6, and simulations "
        f"within {STANDARD_ERRORS} Monte Carlo standard errors, shown as ±."
    )
    return Page(
        "The textbook, reproduced",
        "Parameter estimation after Duda, Hart and Stork; Mitchell; and Alpaydin",
        f"{off} of {total} checks fail" if off else f"All {total} checks hold",
        f"In {len(topics)} topics, from class priors to text.",
        "bad" if off else "good",
        [Section("How to read this", [Text(reading)]), *(topic.section() for topic in topics)],
    )
