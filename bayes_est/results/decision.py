"""One quantity across groups: contrasts, and the table for choosing among them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayes_est.base.arrays import Array, Frozen
from bayes_est.base.lazy import pd
from bayes_est.base.text import label_text
from bayes_est.errors import DataError, ModelError, listing
from bayes_est.results.contrast import Contrast, ExactContrast, SampledContrast
from bayes_est.results.ranking import ExactRanking, SampledRanking

ENDS = ("", "_2.5%", "_97.5%")
_QUANTILES = np.array([0.5, 0.025, 0.975])
_EXACT_CONTRASTS = 30
"""Each takes some tenths of a second; more of them come from draws."""


def sign_of(better: Any) -> int:
    if better not in ("higher", "lower"):
        raise ModelError(f"better must be 'higher' or 'lower', not {better!r}.")
    return 1 if better == "higher" else -1


def position(label: Any, among: Sequence[Any], what: str) -> int:
    if label not in among:
        raise DataError(f"{label!r} is not among the {what}: {listing(map(repr, among))}.")
    return among.index(label)


def group_index(groups: Sequence[Any]) -> Any:
    if all(isinstance(group, tuple) for group in groups):
        return pd.MultiIndex.from_tuples(list(groups))
    return pd.Index(list(groups), tupleize_cols=False, name="group")


def controls_of(groups: Sequence[Any], control: Any) -> Array:
    """For each group, the position of its control. Among combinations, a label of the first
    column is the control within each combination of the others."""
    if control in groups or not all(isinstance(group, tuple) for group in groups):
        return np.full(len(groups), position(control, groups, "groups"))
    position(control, list(dict.fromkeys(group[0] for group in groups)), "first column's labels")
    where = {group: place for place, group in enumerate(groups)}
    if lacking := {group[1:]: 0 for group in groups if (control, *group[1:]) not in where}:
        raise DataError(
            f"The control {control!r} has no rows in {listing(map(label_text, lacking))}."
        )
    return np.array([where[control, *group[1:]] for group in groups])


@dataclass(frozen=True, eq=False)
class Across:
    name: str
    groups: Sequence[Any]
    marginals: Callable[[Array], Frozen] | None
    """If the groups are exact and independent: from their positions to their marginal."""
    draws: Callable[[], Array]
    """Of the shape (draws, groups)."""

    def contrast(self, b: int, a: int, by_draws: bool = False) -> Contrast:
        names = label_text(self.groups[b]), label_text(self.groups[a])
        if self.marginals and not by_draws:
            return ExactContrast(names, *map(self.marginals, np.array([b, a])))
        return SampledContrast(names, self.draws()[:, b], self.draws()[:, a])

    def ranking(self, among: Array, sign: int) -> ExactRanking | SampledRanking:
        if self.marginals:
            ranking = ExactRanking(self.marginals, among, sign)
            # A density that jumps or bends sharply can hide mass from quadrature; the total shows.
            if abs(ranking.chances.sum() - 1) < 1e-5:
                return ranking
        return SampledRanking(self.draws()[:, among], sign)

    def decide(self, sign: int, control: Any) -> Any:
        count = len(self.groups)
        controls = np.zeros(count, int) if control is None else controls_of(self.groups, control)
        chances, losses, sources = np.empty(count), np.empty(count), set()
        for each in np.unique(controls):
            ranking = self.ranking(among := np.flatnonzero(controls == each), sign)
            chances[among], losses[among] = ranking.chances, ranking.losses()
            sources.add(ranking.source)
        columns = {"prob_best": chances, "expected_loss": losses}
        table = pd.DataFrame(columns, group_index(self.groups))
        if control is not None:
            table = table.assign(**self._against(controls, sign))
        notes = []
        if (unsettled := ~np.isfinite(losses)).any():
            labels = listing(label_text(self.groups[i]) for i in np.flatnonzero(unsettled).tolist())
            notes.append(
                f"There is no finite expected loss for {labels}: the posterior of {self.name} has "
                "tails too heavy for one. Probabilities and intervals hold; more data or a proper "
                "prior would settle it."
            )
        table.attrs = {"source": " and ".join(sorted(sources)), "notes": notes}
        return table

    def _against(self, controls: Array, sign: int) -> dict[str, Array]:
        names = ["prob_beats_control", *(s + end for s in ("difference", "lift") for end in ENDS)]
        cells = np.full((len(controls), len(names)), np.nan)
        for b, a in enumerate(controls):
            if b != a:
                contrast = self.contrast(b, a, by_draws=len(controls) > _EXACT_CONTRASTS)
                beats = contrast.sf(0.0) if sign > 0 else contrast.cdf(0.0)
                cells[b, :4] = beats, *contrast.ppf(_QUANTILES)
                cells[b, 4:] = contrast.ratio.ppf(_QUANTILES) - 1 if contrast.positive else np.nan
        return dict(zip(names, cells.T, strict=True))
