import numpy as np

import bayes_est as be
from reports.benchmarks import benchmark

ROWS, COLUMNS, CLASSES = 1_000_000, 20, 5


def measurements():
    rng = np.random.default_rng(0)
    y = rng.integers(CLASSES, size=ROWS)
    means, sds = rng.normal(0, 0.5, (CLASSES, COLUMNS)), rng.uniform(0.8, 1.25, (CLASSES, COLUMNS))
    return means[y] + sds[y] * rng.standard_normal((ROWS, COLUMNS)), y


def sides(ours, peer, X, y):
    return lambda: ours.fit(X, y).predict_proba(X), lambda: peer.fit(X, y).predict_proba(X)


def near(ours, theirs):
    """The peers plug in estimates, which differs from the Bayes rule by terms in 1/n."""
    return bool(abs(ours - theirs).max() < 5e-3 and abs(ours - theirs).mean() < 1e-4)


def no_worse(ours, theirs):
    """The models differ, so it is their log losses that are compared."""
    truth = np.arange(ROWS), measurements()[1]
    return bool(np.log(ours[truth]).mean() >= np.log(theirs[truth]).mean())


@benchmark("Diagonal Gaussian, fit + probabilities, 1e6 × 20", "GaussianNB", 8, near)
def diagonal_gaussian():
    from sklearn.naive_bayes import GaussianNB

    return sides(be.GaussianClassifier("diagonal"), GaussianNB(), *measurements())


@benchmark("Full covariance, fit + probabilities, 1e6 × 20", "QDA", 5, near)
def full_gaussian():
    from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis

    return sides(be.GaussianClassifier(), QuadraticDiscriminantAnalysis(), *measurements())


@benchmark("Stack, fit + probabilities, 1e6 × 20", "LogisticRegression", 1, no_worse)
def stack():
    from sklearn.linear_model import LogisticRegression

    return sides(be.StackedClassifier(), LogisticRegression(), *measurements())


@benchmark("Categorical, fit + probabilities, 1e6 × 20, 8 levels", "CategoricalNB", 4, near)
def categorical():
    from sklearn.naive_bayes import CategoricalNB

    X, y = measurements()
    X = np.clip(1.5 * X + 4, 0, 7).astype(np.int64)
    return sides(be.NaiveBayes(be.Categorical()), CategoricalNB(), X, y)
