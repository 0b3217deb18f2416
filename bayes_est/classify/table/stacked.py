"""A weighted mean of naive Bayes and the Gaussian models, all from one pass over the rows."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np

from bayes_est.base.arrays import Array
from bayes_est.base.threads import one_blas_thread
from bayes_est.classify.core.decisions import Rule
from bayes_est.classify.core.parts import Method, Part
from bayes_est.classify.core.targets import Targets
from bayes_est.classify.core.training import Training
from bayes_est.classify.table import records, refits, sampling
from bayes_est.classify.table.blend import TRUSTS, Blend, Scored, shares_of_update
from bayes_est.classify.table.categories import CategoryColumns
from bayes_est.classify.table.classifier import TableClassifier
from bayes_est.classify.table.features import FeatureTable
from bayes_est.classify.table.gaussian import GaussianClassifier
from bayes_est.classify.table.model import Factors, ReadRows
from bayes_est.classify.table.naive import NaiveBayes
from bayes_est.classify.table.summary import Form, Plan, TableSummary
from bayes_est.errors import NoOptimum
from bayes_est.statistics.digest import Digest, Labels
from bayes_est.statistics.limits import MAX_FEATURES, MAX_STATISTIC_CELLS
from bayes_est.statistics.rows import Rows
from bayes_est.storage.record import Record

JOINT_MEMBERS = {
    "shared": Form("shared"),
    "full": Form("full"),
    "shared+logs": Form("shared", logs=True),
    "full+logs": Form("full", logs=True),
}
MAX_COLUMNS_LOGGED, MAX_FULL_FEATURES = 200, 300
_SCORES, _OPERATIONS, _FEWEST_SCORED = 50_000, 2_000_000_000, 500
"""The weights are learnt from so many rows × classes, or rows × classes × coded columns²."""


@dataclass(frozen=True, eq=False)
class StackSummary(TableSummary):
    earlier: Blend | None = None
    """What was learnt from rows that a saved file does not hold."""
    recent: Digest | None = None
    """A sample of the rows since then."""
    saved: TableSummary | None = None
    """The statistics as that file held them."""

    @property
    def unscored(self) -> Digest | None:
        return self.sample if self.earlier is None else self.recent

    def with_classes(self, classes: Labels) -> Self:
        recent = self.recent and self.recent.with_groups(classes)
        return replace(TableSummary.with_classes(self, classes), recent=recent)

    def merge(self, other: Self) -> Self:
        merged = TableSummary.merge(self, other)
        if self.earlier is None or not other.sample.n_rows:
            return merged
        new = other._named_like(self).sample
        size = sampling.sample_size(len(self.names))
        return replace(
            merged, recent=sampling.merged(self.recent, new, size) if self.recent else new
        )


@dataclass(frozen=True, eq=False)
class StackRows(ReadRows):
    """Its own readings are those of naive Bayes."""

    members: dict[str, ReadRows]
    present: Array


class StackedClassifier(TableClassifier):
    """A weighted mean of the probabilities of naive Bayes and of the shared and full Gaussian
    models, with and without logarithms, for any table of numbers and labels.

    Each member is calibrated, and weighted, to maximise the leave-one-out log score. `weights_`
    and `members_` are by name, `shrinkage_` is how far the mean is drawn to the class shares, and
    `notes_` says which members a size limit left out. `labels` names columns of numbers that stand
    for labels. With `keep_rows`, a saved file also holds up to 10,000 rows, so that an update
    weighs the members as one fit would. The other arguments, and the errors, are those of
    NaiveBayes and GaussianClassifier.

    >>> X = [["red", 1.0], ["red", 1.2], ["red", 0.9], ["blue", 3.0], ["blue", 3.3], ["red", 2.9]]
    >>> StackedClassifier().fit(X, list("aaabbb")).predict([["red", 1.1]]).tolist()
    ['a']
    """

    def __init__(
        self,
        *,
        labels: Any = None,
        keep_rows: bool = False,
        rule: Rule = "bayes",
        class_prior: Any = None,
        classes: Any = None,
        loss: Any = None,
        reject_cost: float | None = None,
        random_state: Any = None,
        engine: str = "auto",
    ) -> None:
        self.labels, self.keep_rows = labels, keep_rows
        self.rule, self.class_prior, self.classes, self.loss = rule, class_prior, classes, loss
        self.reject_cost, self.random_state, self.engine = reject_cost, random_state, engine

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = True
        return tags

    # Learning

    def _plan(self, table: FeatureTable) -> Plan:
        form = Form("stacked", logs=len(table.names) <= MAX_COLUMNS_LOGGED)
        return Plan.by_type(table, form, labels=self.labels)

    def _summarise(self, X: Any, targets: Any) -> StackSummary:
        return StackSummary(**vars(super()._summarise(X, targets)))

    def _members(self) -> dict[str, TableClassifier]:
        return self._cached("members", self._make_members)

    def _widths(self) -> dict[str, int]:
        """The coded columns of each Gaussian member that the statistics allow."""
        if (joint := self._summary.joint) is None:
            return {}
        plain = sum(feature.kind in ("value", "level") for feature in joint.features)
        widths = {False: plain} | (
            {True: len(joint.features)} if plain < len(joint.features) else {}
        )
        return {name: widths[f.logs] for name, f in JOINT_MEMBERS.items() if f.logs in widths}

    def _make_members(self) -> dict[str, TableClassifier]:
        summary = TableSummary(*(getattr(self._summary, f.name) for f in fields(TableSummary)))

        def fitted(member: TableClassifier, **changes: Any) -> TableClassifier:
            training = Training(self.training_.tally, replace(summary, **changes))
            return member._adopt(training, self._seed)

        columns = {t.columns[0]: t.estimator for t, _ in summary.digests.values() if not t.inferred}
        members = {"naive": fitted(NaiveBayes(columns or None), form=Form(), joint=None)}
        for name, width in self._widths().items():
            form = JOINT_MEMBERS[name]
            member = GaussianClassifier(form.covariance, logs=form.logs, labels=self.labels)
            if form.covariance == "shared" or width <= MAX_FULL_FEATURES:
                members[name] = fitted(member, form=form)
        return members

    @property
    def members_(self) -> dict[str, TableClassifier]:
        """Each member by itself, uncalibrated, as one fit of the same rows would give it."""
        self._method()
        options = self.get_params(deep=False)
        del options["labels"], options["keep_rows"]
        return {name: one.set_params(**options) for name, one in self._make_members().items()}

    @property
    def weights_(self) -> dict[str, float]:
        """Each member's weight in the mean. They sum to 1."""
        self._method()
        return dict(zip(self._blend.members, self._blend.weights.tolist(), strict=True))

    @property
    def shrinkage_(self) -> float:
        """The weight of the class shares against the members' mean. It is near 0 once the rows
        show that the members do better, and 1 if they show no signal."""
        self._method()
        return self._blend.doubt

    @property
    def notes_(self) -> list[str]:
        """Which members were left out for their size, and whether the rows showed no signal."""
        note = (
            "Chance could explain what the members gain over the class shares, so the stack gives "
            "those shares for every row."
        )
        return [note] * (self.shrinkage_ == 1) + self._left_out_for_size()

    def _left_out_for_size(self) -> list[str]:
        if self._summary.joint is None:
            return [
                "The stack has only naive Bayes: the Gaussian members would pass the limit of "
                f"{MAX_FEATURES:,} coded columns, or of {MAX_STATISTIC_CELLS:,} cells in all "
                "the classes' covariances."
            ]
        note = f"The stack has no members with logarithms past {MAX_COLUMNS_LOGGED} columns."
        return [note] * (not self._summary.form.logs) + [
            f"The stack leaves out {name!r}, whose {width:,} coded columns pass the limit "
            f"of {MAX_FULL_FEATURES}."
            for name, width in self._widths().items()
            if name not in self._members()
        ]

    @property
    def _training_shares(self) -> Array:
        return (self.class_count_ + 1) / (self.class_count_ + 1).sum()

    @property
    def _blend(self) -> Blend:
        def learn() -> Blend:
            with one_blas_thread():
                return self._learn_blend()

        return self._cached("blend", learn)

    def _learn_blend(self) -> Blend:
        summary: StackSummary = self.training_.summary
        prior = Blend.prior(tuple(self._members()), self._labels, summary.earlier)
        if (sample := summary.unscored) is None or sample.rows is None or len(self._labels) < 2:
            return prior
        width = max(self._widths().values(), default=0)
        most = min(_SCORES, _OPERATIONS // (width**2 + 1)) // len(self._labels)
        rows = sample.rows[scored := sampling.chosen(sample.rows.codes, max(most, _FEWEST_SCORED))]
        table, counts = summary.table_of(rows), rows.frequencies
        # A whole weight counts copies of a row, of which one is left out. Any other says how much
        # a row matters: it leaves with all of that, and is no more than one row's evidence.
        each = np.minimum(counts, 1) if rows.whole_weights else counts
        counts = counts * sampling.stood_for(rows.codes, sample.statistic.count)
        scale = min(counts.sum() / (counts @ each), 1.0)
        read, members = self._readings(table), self._members()
        missing = 1 - np.average(read.present, weights=counts)
        refitted: dict[str, Array] = {}
        if sample.has_all_rows and refits.are_needed(
            missing, width, scale * self.class_count_.mean()
        ):
            refitted = self._refitted(sample.rows, scored)
        logs = [
            member._left_out_log_densities(read.members[name], rows.codes, each, refitted.get(name))
            for name, member in members.items()
        ]
        shares = self._training_shares
        if len(rows) < sample.n_rows:
            prior = replace(prior, scored_all=False)
        if summary.saved is not None:
            shares = shares_of_update(np.bincount(rows.codes, scale * counts, len(shares)), shares)
            prior = prior.aged(summary.sample.n_rows / max(summary.saved.sample.n_rows, 1))
        return prior.given(Scored(logs, read.present, shares), rows.codes, scale * counts)

    def _refitted(self, rows: Rows, scored: Array) -> dict[str, Array]:
        """For each Gaussian member, the joint part's log densities of the rows that are scored."""
        summary: StackSummary = self.training_.summary
        table, targets = summary.table_of(rows), Targets(self._labels, rows.codes, rows.weights)
        forms = {name: JOINT_MEMBERS[name] for name in self._members() if name in JOINT_MEMBERS}
        folds = refits.folds_of(rows.codes, self._marks_of(table))
        method = Method("bayes", "auto", self._seed)
        logs = refits.log_densities(summary, summary.saved, (table, targets), folds, forms, method)
        return {name: own[scored] for name, own in logs.items()}

    # Predicting

    def _model(self, method: Method) -> Factors:
        """That of naive Bayes, which reads every column that any member does."""
        return self._members()["naive"]._model(method)

    @property
    def columns_(self) -> dict[Any, str]:
        """How each column is modelled, or why it is not."""
        members = [member.columns_ for member in self._members().values()]

        def described(name: Any, naive: str) -> str:
            if naive == "Normal":
                return "number" + ", and its logarithm" * ("logarithm" in members[-1][name])
            return naive.replace("Categorical, ", "")

        return {name: described(name, how) for name, how in members[0].items()}

    def _readings(self, X: Any) -> StackRows:
        table, members = self._table(X), {}
        known: dict[tuple[type, Labels], Any] = {}
        for name, member in self._members().items():
            for factor in (f for f in member._factors if (type(f), f.columns) not in known):
                known[type(factor), factor.columns] = factor.read(table)
            readings = [known[type(factor), factor.columns] for factor in member._factors]
            members[name] = ReadRows(len(table), readings)
        absent, width = np.zeros(len(table)), 0
        for factor, reading in zip(self._factors, members["naive"].readings, strict=True):
            width += len(factor.columns)
            if isinstance(factor, CategoryColumns):
                absent += sum(codes < 0 for codes in factor.codes(reading))
            elif (gaps := np.isnan(reading)).any():
                absent += gaps.sum(axis=1)
        present = 1 - absent / width if width else absent
        return StackRows(len(table), members["naive"].readings, members, present)

    def _each(self, rows: StackRows, ask: Callable[[Any, ReadRows], Array]) -> dict[str, Array]:
        """Under the MLE or the MAP rule, members without a maximum give no answer."""
        found, errors = {}, []
        for name, member in self._members().items():
            try:
                found[name] = ask(member, rows.members[name])
            except NoOptimum as error:
                errors.append(error.with_traceback(None))  # which would keep this frame alive
        if not found:
            raise errors[0]
        return found

    def _blended(self, logs: dict[str, Array], present: Array) -> Array:
        empty = np.flatnonzero(self.class_count_ == 0)
        undescribed = [
            k for k in empty if any(np.isnan(each[:, k]).any() for each in logs.values())
        ]
        for each in logs.values():
            each[:, undescribed] = -np.inf
        scored = Scored([*logs.values()], present, self._training_shares)
        result = self._blend.log_ratios(scored, [*logs])
        result[:, undescribed] = np.nan
        return result

    def _log_densities(self, rows: Any, method: Method) -> Array:
        logs = self._each(rows, lambda member, own: member._log_densities(own, method))
        return self._blended(logs, rows.present)

    def _drawn_log_densities(
        self, rows: Any, method: Method, rng: np.random.Generator, draws: int | None
    ) -> Array:
        shape = (draws or 1, rows.length, len(self.classes_))
        logs = self._each(
            rows,
            lambda one, own: one._drawn_log_densities(own, method, rng, draws).reshape(
                -1, shape[2]
            ),
        )
        return self._blended(logs, np.tile(rows.present, shape[0])).reshape(shape)

    def _draw_cost(self) -> int:
        return sum(member._draw_cost() for member in self._members().values())

    def _parts(self, method: Method) -> list[Part]:
        return [
            replace(part, name=f"{name.replace('+', '_')}_{part.name}")
            for name, member in self._members().items()
            for part in member._parts(method)
        ]

    # Saving

    def _record_parts(self) -> tuple[dict[str, Any], dict[str, Digest], dict[str, Array]]:
        settings, digests, arrays = super()._record_parts()
        if self.keep_rows and self.training_.summary.earlier is None:
            return settings, digests, arrays | records.sample_parts(self._summary)
        blend = self._blend
        own = {f"blend_{name}": getattr(blend, name) for name in ("mean", "precision", "support")}
        return (
            settings | {"members": blend.members, "scored_all": blend.scored_all},
            digests,
            arrays | own,
        )

    @classmethod
    def _summary_from(cls, record: Record, classes: Labels) -> StackSummary:
        saved = super()._summary_from(record, classes)
        if "sample_cells" in record.arrays:
            return StackSummary(**vars(records.with_sample(saved, record)))
        members = tuple(record.settings["members"])
        mean = record.arrays["blend_mean"].reshape(len(members), -1)
        precision = record.arrays["blend_precision"].reshape(mean.size, mean.size)
        # A file without this is of a stack that trusted its members wholly.
        support = record.arrays.get("blend_support", np.where(TRUSTS == 1, 0.0, -1e3))
        scored_all = record.settings.get("scored_all", False)
        earlier = Blend(members, classes, mean, precision, support.reshape(len(TRUSTS)), scored_all)
        return StackSummary(**vars(saved), earlier=earlier, saved=saved)
