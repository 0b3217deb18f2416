"""How estimators behave over many samples from a known truth."""

import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from bayes_est.base.arguments import require_counts, whole_seed
from bayes_est.base.arrays import Array, Seed, Values
from bayes_est.base.lazy import pd
from bayes_est.base.text import Tabular, counted, with_error
from bayes_est.checks.study.design import Design, Truth
from bayes_est.checks.study.methods import METHODS, Answers, Judge
from bayes_est.errors import ConvergenceWarning, LimitExceeded, ModelError, listing
from bayes_est.model.family import Family
from bayes_est.results.layout import Layout

MEASURES = ("bias", "variance", "mse", "coverage")
MAX_ESTIMATES = 100_000_000
MAX_SAMPLE = 50_000_000
MAX_VALUES = 20_000_000_000
_VALUES_AT_ONCE = 1 << 19
_REPLICATES, _REPLICATES_BY_MCMC = 10_000, 500


@dataclass(frozen=True, eq=False, repr=False)
class Findings(Tabular):
    title: str
    truth: Mapping[str, float]
    """Of each element, labelled as in the table."""
    replicates: int
    prob: float
    seed: int
    table: Any
    """Rows (n, method, parameter). Each measure has its Monte Carlo error in `<measure>_se`.
    `failed` counts replicates without an estimate, and `no_interval` those with only that."""
    estimates: Mapping[tuple[int, str, str], Array]
    """For each row of the table, the estimate from every replicate; NaN where there is none."""
    notes: tuple[str, ...]

    @property
    def heading(self) -> str:
        return f"Study of {self.title[:300]}: {counted(self.replicates, 'replicate')} at each n"

    def cells(self, most: int | None = None) -> tuple[list[str], list[list[str]]]:
        """The table as a header and rows of text; ± is the Monte Carlo error."""
        header = ["n", "Method", "Parameter", "Bias", "Variance", "MSE"]
        rows = []
        for (n, method, parameter), row in self.table.loc[list(self.estimates)[:most]].iterrows():
            moments = [
                with_error(row[m], row[f"{m}_se"], 10 * row[f"{m}_se"]) for m in MEASURES[:3]
            ]
            coverage = f"{row.coverage:.1%} ± {row.coverage_se:.1%}" if row.coverage >= 0 else "–"
            rows.append([f"{n:,}", method, parameter, *moments, coverage, f"{row.failed:,.0f}"])
        return [*header, f"Coverage of {100 * self.prob:g}%", "Failed"], rows

    def _tabulate(self, most: int) -> tuple[str, list[list[str]]]:
        header, rows = self.cells(most)
        return " ".join([f"{self.heading}.", *self.notes]), [header, *rows]


def run_study(
    estimator: Family,
    truth: Mapping[str, Any],
    n: int | Iterable[int],
    replicates: int | None,
    seed: Seed,
    methods: str | Sequence[str],
    functions: Mapping[str, Callable[[Array], Any]] | None,
    prob: float,
    conditions: dict[str, Any],
) -> Findings:
    if "shared" in estimator.arguments:
        raise ModelError("A study draws samples without groups, so shared= does not apply.")
    if not (isinstance(prob, Real) and 0 < prob < 1):
        raise ModelError(f"prob must lie between 0 and 1, not {prob!r}.")
    functions = {} if functions is None else functions
    methods, seed = _checked_methods(methods, functions), whole_seed(seed)
    estimator, conditions = estimator.with_row_values(conditions)
    true = Truth.of(estimator, truth, conditions.get("X"))
    designs = [
        Design(true, size, conditions) for size in _checked_sizes(n, len(true.labels or "y"))
    ]
    _ = designs[-1].conditions  # enough rows for the largest sample, before any work is done
    specimen = designs[0].fit(designs[0].draw(1, np.random.default_rng(seed)), grouped=False)
    if replicates is None:
        sampled = "bayes" in methods and specimen.law(estimator) is None
        replicates = _REPLICATES_BY_MCMC if sampled else _REPLICATES
    complete = specimen.complete(true.theta) | true.theta
    unknown = {
        name: np.asarray(complete[name]) for name in specimen.layout.dims if name in complete
    }
    _require_room(replicates, designs, unknown, len(methods) + len(functions))

    answers = {
        (design.n, method): found
        for design in designs
        for method, found in _run(
            Judge(design, unknown, prob), methods, functions, replicates, seed
        )
    }
    table, estimates = _summarise(answers, unknown, specimen.layout, functions)
    if divergences := sum(found.divergences for found in answers.values()):
        message = (
            f"The sampler had {counted(divergences, 'divergence')}: the bayes rows may be off."
        )
        warnings.warn(message, ConvergenceWarning, stacklevel=2)
    flat = {label: float(value) for label, value in specimen.layout.flatten(unknown).items()}
    notes = _notes(table, replicates)
    return Findings(str(estimator), flat, replicates, prob, seed, table, estimates, notes)


def _checked_methods(methods: Any, functions: Any) -> list[str]:
    if not (isinstance(functions, Mapping) and all(map(callable, functions.values()))):
        raise ModelError("functions must map names to functions, as in {'median': np.median}.")
    names = list(methods) if isinstance(methods, list | tuple) else [methods]
    if any(name not in METHODS for name in names) or not (names or functions):
        raise ModelError(f"methods takes names among {listing(METHODS)}, not {methods!r}.")
    if taken := set(functions) & set(METHODS):
        raise ModelError(f"{listing(taken)} names a built-in method; call the function otherwise.")
    return list(dict.fromkeys(names))


def _checked_sizes(n: Any, width: int) -> list[int]:
    sizes = list(n) if isinstance(n, Iterable) and not isinstance(n, str) else [n]
    for size in sizes or [n]:
        require_counts(n=size)
    if int(max(sizes)) * width > MAX_SAMPLE:
        raise LimitExceeded(f"One sample may hold {MAX_SAMPLE:,} values. Choose a smaller n.")
    return sorted(set(map(int, sizes)))


def _require_room(replicates: int, designs: list[Design], unknown: Values, methods: int) -> None:
    require_counts(replicates=replicates)
    if replicates < 2:
        raise ModelError("A study needs at least 2 replicates.")
    kept = int(replicates) * len(designs) * methods * sum(v.size for v in unknown.values())
    drawn = int(replicates) * sum(design.values for design in designs)
    if kept > MAX_ESTIMATES or drawn > MAX_VALUES:
        raise LimitExceeded(
            f"A study may keep {MAX_ESTIMATES:,} estimates and draw {MAX_VALUES:,} values, and "
            f"this one needs {kept:,} and {drawn:,}. Ask for fewer replicates or sizes."
        )


def _run(
    judge: Judge, methods: list[str], functions: Mapping[str, Any], replicates: int, seed: int
) -> list[tuple[str, Answers]]:
    """Every method sees the same samples, which do not depend on the other sizes or methods."""
    design = judge.design
    data, own = np.random.default_rng([seed, design.n]).spawn(2)
    per_replicate = max(design.values, design.estimator.cells(design.width))
    step = max(1, _VALUES_AT_ONCE // per_replicate)
    parts: dict[str, list[Answers]] = {name: [] for name in (*methods, *functions)}
    for start in range(0, replicates, step):
        with np.errstate(all="ignore"):  # what cannot be computed is NaN, and is counted
            samples = design.draw(min(step, replicates - start), data)
            fit = design.fit(samples)
            for method in methods:
                parts[method].append(judge.built_in(method, fit, samples, own))
            for name, function in functions.items():
                parts[name].append(judge.users_own(name, function, samples))
    return [(name, Answers.joined(found)) for name, found in parts.items()]


def _summarise(
    answers: Mapping[tuple[int, str], Answers],
    truth: Values,
    layout: Layout,
    functions: Mapping[str, Any],
) -> tuple[Any, dict[tuple[int, str, str], Array]]:
    named = {
        (method, name)
        for (_, method), found in answers.items()
        for name in truth
        if method in functions and not np.isnan([found.estimates[name], found.covers[name]]).all()
    }
    silent = set(functions) - {method for method, _ in named}
    rows, estimates = {}, {}
    for (n, method), found in answers.items():
        listed = method not in functions or method in silent
        shown = {name: value for name, value in truth.items() if listed or (method, name) in named}
        values, covers = (layout.flatten(part, lead=1) for part in (found.estimates, found.covers))
        for label, true in layout.flatten(shown).items():
            finite = np.where(np.isfinite(values[label]), values[label], np.nan)
            rows[n, method, label] = _measures(finite - true, covers[label])
            estimates[n, method, label] = finite
    index = pd.MultiIndex.from_tuples(list(rows), names=["n", "method", "parameter"])
    # Sorted, because pandas warns about partial look-ups in an index that is not.
    return pd.DataFrame(list(rows.values()), index).sort_index(), estimates


def _measures(errors: Array, covers: Array) -> dict[str, float]:
    estimated, has_interval = ~np.isnan(errors), ~np.isnan(covers)
    errors, counted_in = errors[estimated], int(np.count_nonzero(estimated | has_interval))
    bias = _mean(errors)
    with np.errstate(over="ignore", invalid="ignore"):
        moments = [bias, _mean((errors - bias[0]) ** 2), _mean(errors**2)]
    # An estimate without an interval, as on a boundary, has not covered the truth.
    share = np.count_nonzero(covers == 1) / counted_in if has_interval.any() else np.nan
    found = [*moments, (share, np.sqrt(share * (1 - share) / max(counted_in, 1)))]
    return (
        {name: value for name, (value, _) in zip(MEASURES, found, strict=True)}
        | {f"{name}_se": error for name, (_, error) in zip(MEASURES, found, strict=True)}
        | {"failed": len(covers) - len(errors)}
        | {"no_interval": int(np.count_nonzero(estimated & ~has_interval))}
    )


def _mean(values: Array) -> tuple[float, float]:
    """With its standard error."""
    if len(values) < 2:
        return np.nan, np.nan
    return float(values.mean()), float(values.std() / np.sqrt(len(values) - 1))


def _notes(table: Any, replicates: int) -> tuple[str, ...]:
    # A few replicates carry the variance when its error is far above the usual √(2/replicates).
    usual = np.sqrt(2 / (replicates - table.failed).clip(lower=1))
    relative = table.variance_se / table.variance
    cases = {
        "Some replicates have no estimate, and the measures describe only the others": (
            table.failed > 0
        ),
        "Estimates without an interval, as on a boundary, count as not covering": (
            (table.no_interval > 0) & table.coverage.notna()
        ),
        "A few extreme estimates carry the variance, which may be infinite, so the Monte Carlo "
        "errors are unreliable": (relative > 0.15) & (relative > 3 * usual),
    }
    notes = []
    for text, rows in cases.items():
        where = dict.fromkeys(f"{method} at n = {n:,}" for n, method, _ in table.index[rows])
        notes += [f"{text} ({listing(where, 6)})."] if where else []
    return tuple(notes)
