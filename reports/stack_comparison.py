"""The stack against logistic regression and the class shares, on mixed tables."""

import warnings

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
from reports.mixed_tables import FOR_DESIGN, SET_ASIDE, load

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


def main():
    halves = {"Set aside": SET_ASIDE, "Design": FOR_DESIGN}
    results = {(half, size): measure(halves[half], size) for half in halves for size in SIZES}
    header = [
        "Tables",
        "Training",
        "Stack / logistic",
        "Naive / logistic",
        "Stack loses to logistic",
    ]
    header += ["Stack loses to shares by over one se", "Naive loses to shares"]
    summary = markdown_table(header, [summary_row(*key, scores) for key, scores in results.items()])
    columns = [(size, model) for size in SIZES for model in ("Stack", "Logistic", "Shares")]
    rows = [
        [name, *(f"{results['Set aside', size].loc[name, model]:.3f}" for size, model in columns)]
        for name in SET_ASIDE
    ]
    header = ["Set aside", *(f"{model}, {size.lower()}" for size, model in columns)]
    publish("classifiers.md", "stack", f"{summary}\n\n{markdown_table(header, rows)}")


if __name__ == "__main__":
    main()
