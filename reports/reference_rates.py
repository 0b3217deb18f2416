"""How often a verdict without a closed form is wrong: `python -m reports.reference_rates`.

Three studies: the cross-check on non-conjugate models, the stated error of the evidence on the
conjugate pairs, and draws that miss a far mode.
"""

import sys
from collections import Counter, defaultdict
from concurrent.futures import ProcessPoolExecutor
from functools import cache

import numpy as np
import pymc as pm
from scipy import special, stats

import bayes_est as be
from bayes_est.checks.draws import compare
from bayes_est.checks.references import Reference
from bayes_est.results.layout import Layout
from reports.error_rates import EXAMPLES, tree
from reports.manual import markdown_table, publish

RUNS, SEEDS_EACH, EVIDENCES, FAR_MODES = 1000, 25, 222, 200


@cache
def regression(number):
    """Of five kinds, on 40 to 400 rows of 4 to 12 correlated, unscaled predictors; every tenth
    has 50."""
    rng = np.random.default_rng(number)
    width, rows = (
        (50, 400) if number % 10 == 9 else (rng.integers(4, 13), rng.choice([40, 120, 400]))
    )
    units = 10 ** rng.uniform(-1, 2, width)
    standard = 0.8 * rng.normal(size=(rows, width)) + 0.6 * rng.normal(size=(rows, 1))
    eta = 0.3 + standard @ rng.normal(0, width**-0.5, width)
    with pm.Model() as model:
        b = pm.StudentT("b", nu=4, sigma=1 / units, shape=(width,))
        mean = pm.Normal("a", 0, 5) + ((standard + 1) * units) @ b
        match (number + number // 10) % 5:
            case 0:
                pm.Bernoulli("y", logit_p=mean, observed=rng.logistic(eta) > 0)
            case 1:
                pm.Poisson("y", pm.math.exp(mean), observed=rng.poisson(np.exp(eta)))
            case 2:
                y = rng.poisson(np.exp(eta) * rng.gamma(3, 1 / 3, rows))
                pm.NegativeBinomial("y", pm.math.exp(mean), pm.LogNormal("k", 1, 1), observed=y)
            case 3:
                nu, sigma = pm.Gamma("nu", 2, 0.1), pm.HalfNormal("sigma", 3)
                pm.StudentT("y", nu, mu=mean, sigma=sigma, observed=eta + rng.standard_t(4, rows))
            case 4:
                latent = pm.Normal.dist(mean, pm.HalfNormal("sigma", 3))
                pm.Censored("y", latent, -0.5, None, observed=rng.normal(eta).clip(-0.5))
    return be.from_pymc(model)


class Pair(Reference):
    def __init__(self, sample):
        self.sample = lambda: sample

    def marginals(self):
        return {}


def verdicts(run):
    fit, rng = regression(run // SEEDS_EACH), np.random.default_rng(run)
    check = fit.crosscheck(seed=run)
    found = {"Right": check.verdict}
    if check.verdict != "agree":
        print(f"run {run}: {check.reason}", file=sys.stderr)
    if not hasattr(check.posterior, "sample"):
        return found
    # For speed, a fault is sought only in its coefficient and the intercept, at the full limit.
    sample, draws, column = check.posterior.sample, check.run.values, rng.integers(3)
    reference, one = Pair({"a": sample["a"], "b": sample["b"][:, column]}), draws["b"][..., column]
    for fault, changed in {
        "Shifted by 0.1 posterior sd": one + rng.choice([-0.1, 0.1]) * one.std(),
        "10% too wide": one.mean() + 1.1 * (one - one.mean()),
        "Right marginals, correlation lost": one[:, ::-1],
    }.items():
        if (
            "correlation" in fault
            and abs(np.corrcoef(sample["a"], sample["b"][:, column])[0, 1]) < 0.1
        ):
            continue
        rows = compare({"a": draws["a"], "b": changed}, reference, Layout()).rows
        failed = any(abs(row.z) > check.table.limit.iloc[-1] for row in rows)
        found[fault] = "disagree" if failed else "agree"
    return found


def evidence_error(run):
    """In its own standard errors."""
    example = EXAMPLES[run % len(EXAMPLES)]
    fit = be.parse(example.model).fit(example.data, **example.extras)
    post = fit.posterior(seed=run, source="importance")
    return (post.log_evidence - fit.exact().log_evidence) / post.log_evidence_se


def far_mode(run):
    """The verdict on right draws from the main mode of a posterior with two, and the source.

    The prior of a vector mixes two normals, 8 to 300 of their sds apart. Normal rows with a vague
    sd hardly tell them apart, and up to three other unknowns are well determined.
    """
    rng = np.random.default_rng(run)
    while True:
        size, share = rng.integers(1, 4), 10 ** rng.uniform(-2, -0.3)
        direction = rng.normal(size=size)
        far = direction / np.linalg.norm(direction) * 10 ** rng.uniform(0.9, 2.5)
        sds, noise = (
            np.array([1, 10 ** rng.uniform(-1.3, 0.3)]),
            np.linalg.norm(far) * rng.uniform(0.4, 3),
        )
        y, centres = rng.normal(0, noise, size), np.stack([0 * far, far])
        logs = stats.norm(centres, np.hypot(sds, noise)[:, None]).logpdf(y).sum(axis=1)
        if 0.01 <= special.softmax(logs + np.log([1 - share, share]))[1] <= 0.9:
            break
    counts = rng.poisson(20, rng.integers(4))
    with pm.Model() as model:
        parts = [
            pm.MvNormal.dist(c, sd**2 * np.eye(size)) for c, sd in zip(centres, sds, strict=True)
        ]
        pm.Normal("y", pm.Mixture("mu", [1 - share, share], parts), noise, observed=y)
        if len(counts):
            pm.Poisson("k", pm.Gamma("rate", 2, 0.1, shape=len(counts)), observed=counts)
    fit, weight = be.from_pymc(model), 1 / (1 + noise**2)
    draws = {"mu": rng.normal(weight * y, (1 - weight) ** 0.5, (4, 2500, size))}
    if len(counts):
        draws["rate"] = rng.gamma(2 + counts, 1 / 1.1, (4, 2500, len(counts)))
    return fit.crosscheck(samples=tree(fit, draws), seed=run).verdict


def error_rates(pool):
    counts = defaultdict(Counter)
    for found in pool.map(verdicts, range(RUNS), chunksize=SEEDS_EACH):
        for draws, verdict in found.items():
            counts[draws][verdict] += 1
    outcomes = ["agree", "disagree", "inconclusive"]
    rows = [[draws, *(f"{c[v] / c.total():.1%}" for v in outcomes)] for draws, c in counts.items()]
    note = f"{RUNS:,} runs on {RUNS // SEEDS_EACH} regressions."
    return f"{markdown_table(['Draws', *outcomes], rows)}\n\n{note}"


def evidences(pool):
    errors = np.abs(list(pool.map(evidence_error, range(EVIDENCES), chunksize=10)))
    return (
        f"In {EVIDENCES} runs over {len(EXAMPLES)} conjugate pairs, the evidence by importance "
        f"sampling was within two standard errors of the exact one {np.mean(errors < 2):.1%} "
        f"of the time, and at worst {errors.max():.1f} away."
    )


def far_modes(pool):
    found = Counter(pool.map(far_mode, range(FAR_MODES), chunksize=10))
    return (
        f"Of {FAR_MODES} random models with a far mode that holds at least 1% of the prior and of "
        f'the posterior, draws that miss it got "agree" in {found["agree"]}, "disagree" in '
        f'{found["disagree"]} and "inconclusive" in {found["inconclusive"]}.'
    )


if __name__ == "__main__":
    with ProcessPoolExecutor() as pool:
        for study in (evidences, far_modes, error_rates):
            if study.__name__ in (sys.argv[1:] or [study.__name__]):
                text = study(pool)
                publish("crosscheck.md", f"reference-{study.__name__.replace('_', '-')}", text)
