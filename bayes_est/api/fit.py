"""The front door of a model on its data."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bayes_est.base.arguments import generator
from bayes_est.base.arrays import Frozen, Seed
from bayes_est.base.text import Tabular
from bayes_est.errors import DataError, ModelError
from bayes_est.inference.from_family import FamilyStatement
from bayes_est.inference.problem import DEFAULT_TUNE, Problem, warned
from bayes_est.inference.statement import Statement
from bayes_est.model import intake
from bayes_est.model.batches import digest_batches, require_statistics
from bayes_est.model.family import Family
from bayes_est.model.text import parse_family
from bayes_est.results.estimate import Estimate
from bayes_est.results.posterior import Posterior
from bayes_est.statistics.digest import Digest, Labels
from bayes_est.storage.output import PathLike
from bayes_est.storage.record import History, Record

if TYPE_CHECKING:
    from bayes_est.api.bayes_factor import BayesFactor
    from bayes_est.checks.crosscheck import CrossCheck

RECORD_KIND = "Fit"


class Fit(Tabular):
    """A model on its data, from an estimator's `fit`, `from_pymc` or `load`.

    Results are looked up by parameter. Under `by=` they gain a first axis, ordered as `groups`;
    vectors run along `labels`. Every error is a `BayesEstError`.

    >>> fit = be.Poisson().fit([2, 5, 3, 0, 4])
    >>> round(fit.mle()["mu"], 6), round(float(fit.exact()["mu"].mean()), 6)
    (2.8, 2.9)
    """

    history = History()

    def __init__(self, statement: Statement) -> None:
        self.problem = Problem(statement)
        self.layout = statement.layout
        self.n, self.n_missing, self.groups = statement.n, statement.n_missing, statement.groups

    @classmethod
    def of(cls, estimator: Family, digest: Digest) -> Fit:
        """The fit of data that have been reduced already."""
        return cls(FamilyStatement(estimator, digest))

    @property
    def title(self) -> str:
        return self.problem.statement.title

    @property
    def model(self) -> Any:
        """The `pm.Model`, yours to extend: the fit's own results never read this copy."""
        return self.problem.statement.model

    @property
    def route(self) -> list[str]:
        """What was recognised, and how the latest posterior was found, in sentences."""
        return self.problem.route

    @property
    def rows_used(self) -> str:
        return self.problem.statement.rows_used

    def mle(self) -> Estimate:
        """`pm.find_MAP` under flat priors, verified. Raises NoOptimum if there is none."""
        return self.problem.mle()

    def map(self) -> Estimate:
        """`pm.find_MAP` under the stated priors, verified. Raises NoOptimum if there is none."""
        return self.problem.map()

    def exact(self) -> Posterior:
        """The closed-form posterior. Raises NotConjugate or ImproperPosterior."""
        return self.problem.closed_form()

    def quadrature(self) -> Posterior:
        """The posterior of a few unknowns by numerical integration, or NoReference."""
        return self.problem.quadrature()

    def posterior(self, seed: Seed = None, source: str | None = None) -> Posterior:
        """By the first route that can be trusted: "exact", "quadrature", "importance" or "mcmc".

        `source` asks for one of them, and raises NoReference if it cannot be trusted.
        """
        return self.problem.posterior(seed, source)

    def sample(
        self,
        draws: int = 1000,
        chains: int = 4,
        seed: Seed = None,
        tune: int = DEFAULT_TUNE,
        target_accept: float | None = None,
        pointwise: bool = False,
    ) -> Any:
        """NUTS draws as an ArviZ DataTree. Poor convergence gives a ConvergenceWarning.

        `pointwise` adds the log likelihood of each row, the log prior and predictive draws.
        """
        run = warned(self.problem.run(draws, chains, seed, tune, target_accept))
        return self.problem.tree(run, pointwise)

    def prior_predictive(self, draws: int = 500, seed: Seed = None) -> Any:
        """Unknowns from the prior, and data like the fit's own, as a DataTree; or ImproperPrior."""
        return self.problem.statement.prior_predictive(draws, generator(seed))

    def crosscheck(
        self, samples: Any = None, claim: Mapping[str, Frozen] | None = None, seed: Seed = None
    ) -> CrossCheck:
        """Whether PyMC's density and draws agree with an independent reference.

        `samples` is a DataTree to check in place of our own draws, and `claim` maps names to
        distributions to check them against.
        """
        from bayes_est.checks.crosscheck import crosscheck

        return crosscheck(self.problem, samples, claim, seed)

    def summary(self, seed: Seed = None, prob: float = 0.95) -> Any:
        """MLE, MAP, exact and sampled posteriors side by side, as a DataFrame."""
        from bayes_est.checks.summary import summarise

        part = self.problem.sampled_part()
        return summarise(self.problem, warned(part.run_long_enough(seed)), prob, part)

    def bayes_factor(
        self, null: Mapping[str, Any] | None = None, /, *, seed: Seed = None, **values: Any
    ) -> BayesFactor:
        """The model against the same model with some unknowns fixed. Other priors stay.

        Name them as keywords, or in a dict for a label such as "beta[wt]". Raises ImproperPrior if
        a tested unknown's prior is improper, and NoReference if an evidence is out of reach.

        >>> round(be.Binomial().fit([9], trials=10).bayes_factor(p=0.5).bf10, 3)
        9.309
        """
        from bayes_est.api.bayes_factor import BayesFactor

        asked = {**null, **values} if isinstance(null, Mapping) else values if null is None else {}
        return BayesFactor.of(self.problem, asked, seed)

    def sensitivity(self, seed: Seed = None) -> Any:
        """A DataFrame by unknown of how far raising the `prior` or the `likelihood` to a power
        moves its posterior, how many standard errors the MAP lies from the MLE (`map_shift`), and
        a `diagnosis`. Raises ImproperPosterior if there is no posterior.

        >>> be.Poisson().fit([2, 5, 3] * 20).sensitivity(seed=1).diagnosis["mu"]
        'the data decide'
        """
        from bayes_est.checks.sensitivity import sensitivity

        return sensitivity(self.problem, self.problem.posterior(seed), seed)

    def report(
        self,
        path: PathLike,
        seed: Seed = None,
        *,
        better: str | Mapping[str, str] | None = None,
        control: Any = None,
        null: Mapping[str, Any] | None = None,
        rope: Mapping[str, tuple[float, float]] | None = None,
        hdi: bool = False,
    ) -> Path:
        """Write one self-contained HTML file, which opens with the answers to what is asked.

        better, control: a decision among groups, as `decide` gives it. `better` may be a dict by
            parameter. Without it nothing is recommended.
        null: values to test, as `bayes_factor` takes them.
        rope: by name, the ends of a region of practical equivalence; with `control`, for the
            differences from it.
        hdi: whether to list highest-density intervals.
        """
        from bayes_est.reporting.fit import write_report
        from bayes_est.reporting.question import Question

        return write_report(self.problem, path, seed, Question(better, control, null, rope, hdi))

    def plot(self, seed: Seed = None) -> Any:
        """A Matplotlib figure of prior, likelihood and posterior."""
        from bayes_est.reporting.fit import plot_fit

        return plot_fit(self.problem, seed)

    # What only an estimator's fit can do, since it keeps statistics

    def reduced(self, action: str = "be updated or merged") -> FamilyStatement:
        """The estimator on its statistics. Raises ModelError for the fit of a PyMC model."""
        if not isinstance(statement := self.problem.statement, FamilyStatement):
            raise ModelError(
                f"A PyMC model is code and holds its own data, so its fit cannot {action}. Build "
                "the model on all the data and call from_pymc again, or use a built-in estimator. "
                "fit.sample().to_netcdf(path) saves draws."
            )
        return statement

    @property
    def estimator(self) -> Family:
        """With any labelled numbers in the fit's order."""
        return self.reduced("have an estimator").estimator

    @property
    def digest(self) -> Digest:
        return self.reduced("be reduced to statistics").digest

    @property
    def labels(self) -> Labels | None:
        """The categories, features or coefficients along which vector parameters run."""
        return self.reduced("have labels").labels

    def update(
        self, data: Any, y: Any = None, *, weights: Any = None, by: Any = None, **extras: Any
    ) -> Fit:
        """A new fit, equal to one fit of all the data so far. It takes the arguments of the
        estimator's `fit`, and raises DataError if one that the fit had is left out."""
        own = self.reduced()
        batch = digest_batches(own.estimator, data, weights=weights, by=by, y=y, **extras)
        if by is None and self.groups is not None and batch.n_rows + batch.n_missing:
            raise DataError("This fit has groups, so update needs by= as well.")
        for name in set(own.units) - set(batch.units):
            if extras.get(name) is None and batch.n_rows:
                raise DataError(
                    f"This fit has {name}=, so update needs it as well: one number, or one for "
                    "each row."
                )
        return self._with(batch, History())

    def merge(self, other: Fit) -> Fit:
        """A new fit of the data of both. The prior counts once."""
        if not isinstance(other, Fit) or self.reduced().estimator != other.reduced().estimator:
            theirs = getattr(other, "title", type(other).__name__)
            raise ModelError(f"Only fits of one estimator merge, not {self.title} and {theirs}.")
        return self._with(other.digest, other.history)

    def _with(self, batch: Digest, history: History) -> Fit:
        fit = Fit.of(self.estimator, intake.merge(self.estimator, self.digest, batch))
        fit.history = self.history.merge(history)
        return fit

    def save(self, path: PathLike) -> Path:
        """Write the estimator and its statistics, without rows, for `be.load`."""
        from bayes_est.storage.saving import save

        return save(self, path)

    def to_record(self) -> Record:
        require_statistics(self.reduced("be saved").estimator, "be saved")
        parse_family(self.title)  # what could not be loaded again must not be written
        return Record(RECORD_KIND, {"estimator": self.title}, {"data": self.digest})

    def __reduce__(self) -> tuple[Any, ...]:
        own = self.reduced("be saved")
        return Fit.of, (own.estimator, own.digest), {"history": self.history}

    def _tabulate(self, most: int) -> tuple[str, list[list[str]]]:
        return f"Fit of {self.title[:300]}", [[self.rows_used]]
