import numpy as np

import bayes_est as be
from reports.benchmarks import benchmark


@benchmark(
    "Text: train, tune and predict 20 Newsgroups",
    "`TfidfVectorizer` + `MultinomialNB`",
    3,
    agree=lambda ours, theirs: ours >= theirs,  # the models differ, so ours must be as accurate
    repeats=3,
)
def newsgroups_from_strings():
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.naive_bayes import MultinomialNB
    from sklearn.pipeline import make_pipeline

    from reports.text_accuracy import by_date, newsgroups

    train, test = ((part.text.tolist(), part.group.to_numpy(str)) for part in by_date(newsgroups()))
    return (
        lambda: be.TextClassifier().fit(*train).score(*test),
        lambda: (
            make_pipeline(TfidfVectorizer(), MultinomialNB(alpha=0.01)).fit(*train).score(*test)
        ),
    )


@benchmark(
    "`study`, 100,000 replicates of a Normal at n = 30",
    "drawing the random numbers",
    0.1,
    agree=lambda ours, theirs: abs(ours[0] - theirs.mean(axis=1).var()) < 4 * np.sqrt(2) * ours[1],
)
def study_normal():
    def ours():
        table = be.study(be.Normal(), {"mu": 0, "sigma": 2}, 30, 100_000, seed=1).table
        return tuple(table.loc[(30, "mle", "mu"), ["variance", "variance_se"]])

    return ours, lambda: np.random.default_rng(1).normal(0, 2, (100_000, 30))
