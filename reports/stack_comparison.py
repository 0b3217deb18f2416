"""The stack against logistic regression and the class shares, on mixed tables."""

import warnings
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import bayes_est as be
from reports.classifier_comparison import SPLITS, split
from reports.manual import markdown_table, publish
from reports.mixed_tables import FOR_DESIGN, UNSEEN, load

SETS = {"Unseen": UNSEEN, "Design": FOR_DESIGN}
SMALL = 2000
SIZES = {
    "All rows": lambda y: StratifiedKFold(10, shuffle=True, random_state=0).split(y, y),
    "10 rows a class": lambda y: (split(y, 10, seed) for seed in range(SPLITS)),
}


def logistic():
    numbers = make_pipeline(SimpleImputer(add_indicator=True), StandardScaler())
    labels = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    columns = make_column_transformer(
        (numbers, make_column_selector(dtype_include="number")), remainder=labels
    )
    return make_pipeline(columns, LogisticRegression(max_iter=1000))


MODELS = {"Stack": be.StackedClassifier, "Logistic": logistic, "Naive": be.NaiveBayes}


def surprises(X, y, splits):
    """By model, each test row's log loss, averaged over the splits that tested it. As in
    scikit-learn, a row costs at most about 36."""
    totals = {name: np.zeros(len(y)) for name in (*MODELS, "Shares")}
    times = np.zeros(len(y))
    for train, test in splits:
        with warnings.catch_warnings(action="ignore"):
            found = {
                name: make().fit(X.iloc[train], y[train]).predict_proba(X.iloc[test])
                for name, make in MODELS.items()
            }
        found["Shares"] = np.tile(np.bincount(y[train]) / len(train), (len(test), 1))
        for name, p in found.items():
            totals[name][test] -= np.log(p[np.arange(len(test)), y[test]] + np.finfo(float).eps)
        times[test] += 1
    return {name: total[times > 0] / times[times > 0] for name, total in totals.items()}


def measure(names, size):
    """Each table's mean log losses, and the standard error of the stack's less the shares'."""
    results = {}
    for name in names:
        X, y = load(name)
        y = np.unique(y, return_inverse=True)[1]
        each = surprises(X, y, SIZES[size](y))
        results[name] = {model: values.mean() for model, values in each.items()}
        results[name]["se"] = stats.sem(each["Stack"] - each["Shares"])
        print(size, name, {key: round(float(v), 3) for key, v in results[name].items()}, flush=True)
    return pd.DataFrame(results).T


def summary_row(half, size, scores):
    ratios = [stats.gmean(scores[model] / scores.Logistic) for model in ("Stack", "Naive")]
    lost = scores.Stack > scores.Logistic
    worse = [(scores.Stack - scores.Shares > scores.se).sum(), (scores.Naive > scores.Shares).sum()]
    return [
        half,
        size,
        *(f"{r:.3f}" for r in ratios),
        *(f"{n} of {len(scores)}" for n in (lost.sum(), *worse)),
    ]


def after_updates(X, y, updates, path):
    """Log loss in 5-fold cross-validation, as a multiple of one fit's: overall, and in the worst
    fold. The training rows come in equal batches, and the stack is saved between them."""
    losses = []
    for seed, (train, test) in enumerate(
        StratifiedKFold(5, shuffle=True, random_state=0).split(y, y)
    ):
        first, *rest = np.array_split(np.random.default_rng(seed).permutation(train), updates + 1)
        updated = be.StackedClassifier().fit(X.iloc[first], y[first])
        for rows in rest:
            updated = be.load(updated.save(path)).partial_fit(X.iloc[rows], y[rows])
        both = updated, be.StackedClassifier().fit(X.iloc[train], y[train])
        with warnings.catch_warnings(action="ignore"):
            logs = [one.predict_log_proba(X.iloc[test]) for one in both]
        losses.append([-each[np.arange(len(test)), y[test]].sum() for each in logs])
    ours, whole = np.transpose(losses)
    return ours.sum() / whole.sum(), (ours / whole).max()


def update_row(label, names, updates):
    found = {}
    with TemporaryDirectory() as folder:
        for name in names:
            X, y = load(name)
            if len(y) <= SMALL or updates == 1:
                codes = np.unique(y, return_inverse=True)[1]
                found[name] = after_updates(X, codes, updates, Path(folder) / "stack.nc")
                print(updates, name, np.round(found[name], 3), flush=True)
    ratios, folds = np.transpose([*found.values()])
    figures = (f"{r:.3f}" for r in (stats.gmean(ratios), ratios.max(), folds.max()))
    return [label, str(updates), *figures, f"{(ratios > 1.02).sum()} of {len(ratios)}"]


def main():
    results = {(label, size): measure(SETS[label], size) for label in SETS for size in SIZES}
    header = ["Tables", "Training", "Stack / logistic", "Naive / logistic"]
    header += ["Stack loses to logistic", "Stack loses to shares by over one se"]
    rows = [summary_row(*key, scores) for key, scores in results.items()]
    summary = markdown_table([*header, "Naive loses to shares"], rows)
    columns = [(size, model) for size in SIZES for model in ("Stack", "Logistic", "Shares")]
    rows = [
        [name, *(f"{results['Unseen', size].loc[name, model]:.3f}" for size, model in columns)]
        for name in SETS["Unseen"]
    ]
    header = ["Unseen", *(f"{model}, {size.lower()}" for size, model in columns)]
    publish("classifiers.md", "stack", f"{summary}\n\n{markdown_table(header, rows)}")
    rows = [update_row(label, SETS[label], updates) for updates in (1, 9) for label in SETS]
    header = ["Tables", "Updates", "Updated / one fit", "Worst table", "Worst fold", "Over 1.02"]
    publish("classifiers.md", "updates", markdown_table(header, rows))


if __name__ == "__main__":
    main()
