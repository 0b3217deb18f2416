"""A linear map that takes a normal's covariance to the identity."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin

from bayes_est.api.fit import Fit
from bayes_est.base.arguments import whole_seed
from bayes_est.base.arrays import Array, cholesky, diagonal, invert_factor, outer
from bayes_est.base.labelled import require_paired
from bayes_est.classify.core.decisions import require_choice
from bayes_est.classify.core.parts import Method, Part
from bayes_est.classify.core.targets import read_targets
from bayes_est.classify.core.training import NotFitted
from bayes_est.classify.table.defaults import filled
from bayes_est.classify.table.features import FeatureTable, require_finite
from bayes_est.classify.table.summary import ColumnModel, Plan, TableSummary, summarise
from bayes_est.errors import DataError, ImproperPosterior, ModelError, NoOptimum, listing
from bayes_est.families.mvnormal import MvNormal
from bayes_est.model.batches import is_batched, reduce_batches


class Whitener(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """z = whitening_ (x − mean_), where whitening_ covariance_ whitening_ᵀ is the identity.

    `rule="mle"` whitens the training rows exactly (with divisor N). "bayes" takes the posterior
    mean, and "map" the mode; both have full rank, even with more columns than rows.
    `method` picks among the maps that whiten: "zca" stays closest to the standardised columns,
    "pca" orders the outputs by the variance that they explain of those, and under "cholesky"
    each output depends only on the columns up to its own. None depends on the columns' units.

    A direction in which the MLE has no variance is left unscaled, so the map always has an
    inverse; `rank_` counts the others. Training leaves out incomplete rows, and
    `transform` makes such a row all NaN.

    >>> be.Whitener().fit_transform([[0, 1], [1, 3], [2, 2], [4, 0]]).shape
    (4, 2)
    """

    def __init__(
        self,
        rule: str = "mle",
        method: str = "zca",
        estimator: MvNormal | None = None,
        random_state: Any = None,
    ) -> None:
        self.rule, self.method = rule, method
        self.estimator, self.random_state = estimator, random_state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Learn from rows, a Dask collection or an iterator of batches. `y` is not used."""
        self._adopt(self._learn(X, sample_weight))
        return self

    def _learn(self, X: Any, sample_weight: Any) -> TableSummary:
        require_choice("rule", self.rule, ("mle", "map", "bayes"))
        require_choice("method", self.method, ("zca", "pca", "cholesky"))
        if not isinstance(self.estimator, MvNormal | None):
            raise ModelError(f"estimator= takes MvNormal(...), not {self.estimator!r}.")
        if is_batched(X):
            return reduce_batches(X, _summarise, TableSummary.merge, sample_weight=sample_weight)
        return _summarise(X, sample_weight)

    def _adopt(self, summary: TableSummary) -> None:
        digest = next((digest for _, digest in summary.digests.values()), None)
        if digest is None or not digest.n:
            raise DataError("Found 0 sample(s) that are complete and have a weight above zero.")
        state = self.random_state
        seed = whole_seed(state.randint(2**31) if hasattr(state, "randint") else state)
        method = Method(self.rule, "auto", seed)  # type: ignore[arg-type]
        estimator = filled(self.estimator or MvNormal(), digest, method, None)
        theta = _estimate(Part("X", Fit.of(estimator, digest), method))
        if np.isnan(theta["cov"]).any():
            raise NoOptimum(f"There is no MAP under this prior: that needs {estimator.needs}.")
        width = len(summary.names)
        mean, cov = np.broadcast_to(theta["mu"], (1, width))[0], theta["cov"].reshape(width, width)
        self.mean_, self.covariance_ = mean.copy(), cov
        self.whitening_, self.colouring_, self.rank_ = _maps(cov, self.method)
        self.n_features_in_, self.n_missing_ = width, digest.n_missing
        self._names, self._named = summary.names, summary.named
        self.__dict__.pop("feature_names_in_", None)
        if summary.named and all(isinstance(name, str) for name in summary.names):
            self.feature_names_in_ = np.array(summary.names, dtype=object)

    def _values(self, X: Any, by_name: bool) -> Array:
        if not hasattr(self, "whitening_"):
            raise NotFitted("This Whitener is not fitted yet. Call fit first.")
        table = FeatureTable.of(X).aligned(self._names, by_name, self._names, "Whitener")
        require_finite(values := table.numbers(self._names), self._names)
        return values

    def transform(self, X: Any) -> Array:
        values = self._values(X, getattr(self, "_named", False))
        return (values - self.mean_) @ self.whitening_.T

    def inverse_transform(self, X: Any) -> Array:
        return self._values(X, by_name=False) @ self.colouring_.T + self.mean_

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        if not hasattr(self, "whitening_"):
            raise NotFitted("This Whitener is not fitted yet. Call fit first.")
        known = getattr(self, "feature_names_in_", None)
        if input_features is not None:
            if known is not None and not np.array_equal(known, input_features):
                raise DataError(
                    f"input_features is not equal to feature_names_in_: {listing(known)}."
                )
            if len(input_features) != self.n_features_in_:
                raise DataError(
                    "input_features should have length equal to number of features "
                    f"({self.n_features_in_}), got {len(input_features)}."
                )
        return np.array([f"whitener{j}" for j in range(self.n_features_in_)], dtype=object)


def _summarise(X: Any, sample_weight: Any = None, y: Any = None) -> TableSummary:
    require_paired({"X": X, "sample_weight": sample_weight})
    table = FeatureTable.of(X)
    targets = read_targets(np.zeros(len(table), dtype=int), sample_weight, declared=(0,))
    return summarise(
        table, targets, Plan(terms=(ColumnModel(table.names, MvNormal()),) * bool(table))
    )


def _estimate(part: Part) -> dict[str, Array]:
    if part.method.rule == "mle":  # singular or not
        s: Any = part.fit.digest.statistic.take(0)
        mean = part.estimator.known.get("mu", s.mean)
        return {"mu": mean, "cov": s.scatter_about(mean) / s.count} | part.estimator.known
    if part.method.rule == "map":
        return part.theta(part.point)
    if part.law is None:
        drawn = part.estimator.complete(part.sampled)
        return part.estimator.known | {name: value.mean(axis=0) for name, value in drawn.items()}
    marginals = part.fit.exact()
    means = {name: marginals[name].mean() for name in ("mu", "cov") if name in marginals}
    if any(np.isnan(value).any() for value in means.values()):
        raise ImproperPosterior("The posterior has no mean under this prior. Use rule='map'.")
    return part.estimator.known | means


def _maps(cov: Array, method: str) -> tuple[Array, Array, int]:
    """The whitening matrix, its inverse, and how many directions have any variance."""
    scale = np.sqrt(np.where(diagonal(cov) > 0, diagonal(cov), 1.0))
    values, vectors = np.linalg.eigh(cov / outer(scale))
    values, vectors = values[::-1], vectors[:, ::-1]
    varies = values > 1e-14 * len(cov) * max(values[0], 1.0)
    roots, rank = np.sqrt(np.where(varies, values, 1.0)), int(varies.sum())
    if method == "cholesky":
        flat = scale[:, None] * vectors[:, ~varies]
        factor = cholesky(cov + flat @ flat.T)
        return invert_factor(factor), factor, rank
    # An eigenvector's sign is arbitrary; its first large entry settles it, whatever the rounding.
    leading = np.argmax(abs(vectors) > abs(vectors).max(axis=0) / 2, axis=0)
    vectors = vectors * np.sign(vectors[leading, np.arange(len(cov))])
    rotation = vectors if method == "zca" else np.eye(len(cov))
    whitening = rotation @ (vectors / roots).T / scale
    return whitening, scale[:, None] * (vectors * roots) @ rotation.T, rank
