from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
from scipy import stats

from bayes_est.api.estimator import Estimator
from bayes_est.api.fit import Fit
from bayes_est.base.arrays import Array, Frozen, Numbers, Tensor, Values, expand, transform
from bayes_est.base.containers import as_column
from bayes_est.base.labelled import factorise, require_paired
from bayes_est.base.lazy import pm, pt
from bayes_est.conjugate.certain import Certain
from bayes_est.conjugate.law import Law
from bayes_est.conjugate.normal import InverseGammaLaw
from bayes_est.conjugate.regression import (
    COLLINEAR,
    Coefficients,
    CoefficientsAndNoise,
    unit_columns,
)
from bayes_est.distributions.derived import PointMass
from bayes_est.errors import DataError, ModelError, listing
from bayes_est.families.design import Coding, named_columns, numbered_columns
from bayes_est.families.noise import NoiseFamily
from bayes_est.families.parameters import NUMBERS, Example
from bayes_est.families.spread import normal_gamma_conditionals, vector_normal
from bayes_est.model.family import Conditional
from bayes_est.model.parameters import VECTOR, Parameter, Spread, symmetric_inverse
from bayes_est.priors.prior import Prior
from bayes_est.statistics.columns import as_numbers, column_name
from bayes_est.statistics.digest import Digest, Labels
from bayes_est.statistics.factor import Factor
from bayes_est.statistics.rows import Rows

_X = [[0.5], [1.9], [-1.2], [3.1], [2.4], [0.1], [-0.6], [4.0], [1.3]]
_Y = {"y": [2.3, 3.1, -0.9, 5.8, 3.4, 1.7, 0.8, 6.1, 3.6]}


def _example(prior: str, arguments: str) -> Example:
    return Example(prior, f"LinearRegression({arguments})", _X, _Y)


class LinearRegression(NoiseFamily):
    """A response and its predictors: y ~ Normal(X beta, sigma). The default prior is ∝ 1/variance.

    The intercept comes first in `beta`. Columns of text or of categories become indicators of
    every level but the first, or but the one in `baseline={"column": level}`. The spread is stated
    as for `Normal`. In a joint prior, `kappa` is one number, one for each coefficient, or a matrix.
    """

    parameters = (Parameter("beta", VECTOR, Prior("Flat")), Spread())
    joint_priors: ClassVar[Mapping[str, tuple[str, ...]]] = {
        "NormalInverseGamma": ("beta", "variance"),
        "NormalGamma": ("beta", "tau"),
    }
    options = ("intercept", "baseline")
    support = NUMBERS
    takes_predictors = True
    label_dim = "coefficient"
    needs = "more rows than coefficients, and no column that is a combination of others"
    suggestion = (
        "prior=Prior('NormalInverseGamma', mu=, kappa=, alpha=, beta=), a Normal prior on beta "
        "with a known spread, or an InverseGamma prior on variance with beta known or left flat"
    )
    examples = (
        _example("MvNormal", "beta=MvNormal(mu=[0, 1], cov=[[4, -1], [-1, 2]]), sigma=0.8"),
        _example("InverseGamma", "beta=[1, 1.2], variance=InverseGamma(alpha=3, beta=2)"),
        _example(
            "NormalInverseGamma",
            "prior=NormalInverseGamma(mu=[0, 1], kappa=[[0.5, -0.2], [-0.2, 2]], alpha=3, beta=2)",
        ),
        _example("NormalGamma", "prior=NormalGamma(mu=0, kappa=[0.1, 0.5], alpha=3, beta=2)"),
    )

    def fit(  # type: ignore[override]
        self,
        X: Any,
        y: Any = None,
        *,
        weights: Any = None,
        by: Any = None,
        shared: Any = None,
        sigma: Any = None,
    ) -> Fit:
        """`X` has a row of predictors for each value of `y`, which may also name a column of `X`.
        The rest are as for `Normal().fit`."""
        given = {
            name: value for name, value in {"y": y, "sigma": sigma}.items() if value is not None
        }
        return Estimator.fit(self, X, weights=weights, by=by, shared=shared, **given)

    def _checked(self, key: str, value: Any) -> Any:
        if key == "intercept":
            if not isinstance(value, bool | np.bool_):
                raise ModelError(f"intercept must be True or False, not {value!r}.")
            return None if value else False
        if key != "baseline":
            return super()._checked(key, value)
        try:
            pairs = {
                str(name): factorise([level], key)[1][0] for name, level in dict(value).items()
            }
        except (TypeError, ValueError, IndexError):
            raise ModelError("baseline= maps columns to levels: {'colour': 'red'}.") from None
        return tuple(sorted(pairs.items())) or None

    def argument_ndim(self, prior: Prior, key: str) -> int:
        if prior.name in self.joint_priors and key in ("mu", "kappa"):
            return 2 if key == "kappa" and prior[key].ndim > 1 else 1
        return super().argument_ndim(prior, key)

    # The data

    def coding(self, labels: Labels | None) -> Coding:
        baselines = dict(self.arguments.get("baseline", ()))
        return Coding(labels or (), "intercept" not in self.arguments, baselines)

    def read_columns(self, data: Any, extras: dict[str, Any]) -> tuple[Values, Labels, str]:
        y = extras.pop("y", None)
        if y is None and isinstance(data, tuple) and len(data) == 2 and np.ndim(data[0]):
            data, y = data
            require_paired({"X": data, "y": y})
        named = named_columns(data)
        predictors = numbered_columns(data) if named is None else named
        name = y if isinstance(y, str) else column_name(y)
        if isinstance(y, str):
            if y not in predictors:
                raise DataError(f"X has no column {y!r}; it has {listing(predictors)}.")
            y = predictors.pop(y)
        if y is None and any(map(np.size, predictors.values())):
            raise ModelError("A regression takes its predictors and its response: fit(X, y).")
        y = as_column(as_numbers([] if y is None else y, "y"), "y")
        if not (len(y) or predictors):
            return {"y": y, "X": np.empty((0, 0))}, (), name
        coding, columns = self.coding(()).read(predictors, y)
        return columns, coding.terms, name

    def vector_labels(self, labels: Labels | None) -> Labels:
        return self.coding(labels).names

    def used_labels(self, rows: Rows, labels: Labels | None) -> tuple[Rows, Labels]:
        old = self.coding(labels)
        if not len(rows):  # nothing can be learnt of the columns, not even which are categories
            return self._recoded(rows, old, self.coding(())), ()
        seen = old.table(rows.columns).any(axis=0)
        levels = {
            name: each and tuple(level for level in each if seen[old.positions[name, level]])
            for name, each in old.levels.items()
        }
        new = old.with_levels(levels)
        return self._recoded(rows, old, new), new.terms

    def column_order(self, labels: Labels | None) -> Labels:
        return tuple(self.coding(labels).levels)

    def merged_labels(self, first: Labels, second: Labels) -> Labels:
        if not (first and second):
            return first or second
        return self.coding(first).merged(self.coding(second)).terms

    def relabelled(self, digest: Digest, labels: Labels) -> Digest:
        if labels == digest.labels:
            return digest
        old, new = self.coding(digest.labels), self.coding(labels)
        assert isinstance(digest.statistic, Factor)
        positions = np.array([new.positions[term] for term in old.positions])
        statistic = digest.statistic.rearranged(positions, len(new.positions), len(new.used))
        rows = None if digest.rows is None else self._recoded(digest.rows, old, new)
        return replace(digest, statistic=statistic, labels=labels, rows=rows)

    @staticmethod
    def _recoded(rows: Rows, old: Coding, new: Coding) -> Rows:
        if old.terms == new.terms:
            return rows
        before, after = old.table(rows.columns), np.zeros((len(rows), len(new.positions)))
        for term in old.positions.keys() & new.positions.keys():
            after[:, new.positions[term]] = before[:, old.positions[term]]
        others = {name: column for name, column in rows.columns.items() if name != "baselines"}
        return replace(rows, columns=others | new.columns(after), width=len(new.used))

    def cells(self, width: int) -> int:
        return (width + 1) ** 2

    def statistics(self, rows: Rows) -> Factor:
        rows, log_base = self.by_precision(rows)
        return replace(Factor.of(Coding.table, rows), log_base=log_base)

    def conditions(self, rows: Rows) -> Values:
        return super().conditions(rows) | {"X": rows.columns["X"]}

    def read_conditions(self, given: dict[str, Any], labels: Labels | None) -> Values:
        if (table := given.pop("X", None)) is None:
            raise ModelError("A regression predicts at given predictors: predictive(X).")
        return {"X": self.coding(labels).design_at(table)}

    def batch_of(self, conditions: Values) -> tuple[int, ...]:
        return np.broadcast_shapes(
            conditions["X"].shape[:-1], np.shape(conditions.get("sigma", 1.0))
        )

    def notation(self) -> str:
        return f"Normal(X beta, {self.spread})"

    # The PyMC model

    def observe(self, theta: Values, rows: Rows, **options: Any) -> Tensor:
        design, beta = rows.columns["X"], theta["beta"]
        mu = pt.dot(design, beta) if beta.ndim == 1 else (design * beta).sum(axis=-1)
        sigma = rows.columns.get("sigma", theta["sigma"])
        return pm.Normal("y", mu=mu, sigma=sigma, observed=rows.y, **options)

    def collapsed(self, theta: Values, s: Factor) -> Tensor:
        variance, squares = theta["variance"], s.squares_about(theta["beta"] * np.ones(s.width))
        return -(s.count * pt.log(variance) + squares / variance) / 2

    def conditionals(self, arguments: Values) -> dict[str, Conditional]:
        mu, kappa = arguments["mu"], arguments["kappa"]

        def coefficients(theta: Values) -> tuple[str, Values]:
            variance = theta["variance"][..., None]
            if kappa.ndim < 2:
                return "Normal", {"mu": mu, "sigma": (variance / kappa) ** 0.5}
            return "MvNormal", {"mu": mu, "cov": variance[..., None] * symmetric_inverse(kappa)}

        spread = normal_gamma_conditionals(self.spread, arguments)[self.spread]
        return {self.spread: spread, "beta": coefficients}

    def _least_squares(self, s: Factor) -> tuple[Array, Array, Array]:
        """The best beta, its sum of squared residuals, and how many directions the data fix."""
        if "beta" in self.known:
            beta = self.known["beta"] * np.ones((*np.shape(s.count), s.width))
            return beta, s.beyond_rounding(s.squares_about(beta), beta), np.zeros_like(s.count)
        flat = Coefficients(np.zeros((s.width, s.width)), np.zeros(s.width))
        law, squares = flat.joined(s.equations())
        beta, rank = law.mean, np.full_like(s.count, s.width)
        if not law.proper.all():
            scaled, lengths = unit_columns(law.root)
            shortest = transform(np.linalg.pinv(scaled, rtol=COLLINEAR), law.target) / lengths
            beta = np.where(expand(law.proper, 1), beta, shortest)
            squares = np.where(law.proper, squares, s.squares_about(beta))
            found = np.minimum(np.linalg.matrix_rank(scaled, rtol=COLLINEAR), s.width - 1)
            rank = np.where(law.proper, rank, found)
        return beta, s.beyond_rounding(squares, beta), rank

    def guess(self, s: Factor) -> Values:
        beta, squares, _ = self._least_squares(s)
        return {"beta": beta, "variance": np.where(squares > 0, squares / (s.count + 1), 1.0)}

    def improper(self, s: Factor) -> Array:
        _, squares, rank = self._least_squares(s)
        flat = "beta" in self.priors and not self.priors["beta"].proper
        spread = self.improper_spread(s.count, rank, squares, rank * flat)
        return super().improper(s) | spread | (flat & (rank < s.width))

    def degenerate(self, s: Factor) -> Values | None:
        if "beta" not in self.priors or self.spread not in self.priors:
            return None
        beta, squares, rank = self._least_squares(s)
        ends = self.priors["beta"].support() or (-np.inf, np.inf)
        allowed = np.all((ends[0] <= beta) & (beta <= ends[1]))
        if squares == 0 and rank == s.width < s.count and allowed and self.improper(s):
            return {"beta": beta, "variance": np.array(0.0)}
        return None

    def lacking(self, digest: Digest) -> str:
        s: Any = digest.statistic.take(slice(1))
        beta, squares, rank = (part[0] for part in self._least_squares(s))
        names = self.vector_labels(digest.labels)
        if "beta" in self.known or (s.count[0] <= s.width and not self.per_row):
            return self.needs
        if rank < s.width:
            directions = np.linalg.svd(unit_columns(s.equations()[0, :, :-1])[0])[2][int(rank) :]
            involved = [names[i] for i in np.flatnonzero(abs(directions).max(axis=0) > 1e-10)]
            fault = "is all zeros" if len(involved) == 1 else "are collinear"
            return f"columns that do not depend on each other, but {listing(involved, 20)} {fault}"
        if squares == 0:
            line = listing(
                f"{name} = {value:.10g}" for name, value in zip(names, beta, strict=True)
            )
            return f"some noise, but the fit is perfect ({line}), as exact() and mle() report"
        return self.needs

    # The closed form

    def conjugate(self, width: int) -> Law:
        if joint := self.joint:
            kappa = joint["kappa"]
            precision = kappa if kappa.ndim > 1 else kappa * np.eye(width)
            unit = Coefficients.with_precision(joint["mu"] * np.ones(width), precision)
            spread = joint["alpha"], joint["beta"]
            return CoefficientsAndNoise(self.spread, unit.root, unit.target, *spread)
        if "variance" in self.known:
            normal = vector_normal(self.priors["beta"], width) or self.decline("beta")
            return Coefficients.with_precision(*normal)
        law = self.spread_law(width)
        if "beta" in self.known:
            return law
        if self.priors["beta"].name != "Flat":
            self.decline(
                "beta", "the spread is unknown, and the prior on beta does not scale with it"
            )
        # Flat coefficients are the limit kappa → 0, less the variance^(−1/2) of each normaliser.
        flat = np.zeros((width, width)), np.zeros(width)
        return CoefficientsAndNoise(self.spread, *flat, law.alpha - width / 2, law.beta)

    def update_law(self, prior: Law, s: Factor) -> Law:
        if isinstance(prior, Coefficients):
            return prior.joined(s.equations() / self.known["sigma"])[0]
        if isinstance(prior, InverseGammaLaw):
            squares = self._least_squares(s)[1]
            return InverseGammaLaw(self.spread, prior.alpha + s.count / 2, prior.beta + squares / 2)
        assert isinstance(prior, CoefficientsAndNoise)
        unit, squares = prior.unit.joined(s.equations())
        if not np.all(prior.beta):
            squares = s.beyond_rounding(squares, unit.mean)
        spread = prior.alpha + s.count / 2, prior.beta + squares / 2
        return CoefficientsAndNoise(self.spread, unit.root, unit.target, *spread)

    def log_remainder(self, prior: Law, s: Factor) -> Numbers:
        if not isinstance(prior, Coefficients):
            return 0.0
        _, squares = prior.joined(s.equations() / self.known["sigma"])
        return -(s.count * np.log(self.known["variance"]) + squares) / 2

    def predict_from(self, law: Law, **conditions: Array) -> Frozen:
        design = conditions["X"]
        if isinstance(law, Certain):
            return self.likelihood(law.values, X=design)
        if isinstance(law, Coefficients):
            mean, variance = law.along(design)
            return stats.norm(mean, np.sqrt((self.known | conditions)["sigma"] ** 2 + variance))
        if isinstance(law, InverseGammaLaw):
            mean, leverage = (design * self.known["beta"]).sum(axis=-1), np.zeros(())
        else:
            assert isinstance(law, CoefficientsAndNoise)
            mean, leverage = law.unit.along(design)
        return stats.t(2 * law.alpha, mean, np.sqrt(law.beta / law.alpha * (1 + leverage)))

    def mean_under(self, law: Any, **conditions: Array) -> Frozen | None:
        if not isinstance(law, Coefficients | CoefficientsAndNoise):
            return None
        mean, leverage = (law if isinstance(law, Coefficients) else law.unit).along(conditions["X"])
        if np.any(leverage == 0):  # SciPy has no scale of zero
            return None
        if isinstance(law, Coefficients):
            return stats.norm(mean, np.sqrt(leverage))
        return stats.t(2 * law.alpha, mean, np.sqrt(law.beta / law.alpha * leverage))

    def likelihood(self, theta: Values, **conditions: Array) -> Frozen:
        beta = theta["beta"] * np.ones(conditions["X"].shape[-1])
        mean, sigma = np.vecdot(conditions["X"], beta), conditions.get("sigma", theta["sigma"])
        return stats.norm(mean, sigma) if np.any(sigma) else PointMass(mean)
