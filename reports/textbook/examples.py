"""One report of each kind. Each function writes to the path given, and says what it shows."""

import runpy

import bayes_est as be
from reports import text_accuracy
from reports.manual import ROOT
from reports.textbook.topic import sample_data


def michelson(path):
    be.Normal().fit(sample_data("michelson").speed).report(path, seed=1)
    return "Michelson's speed of light: MLE, MAP, exact and sampled posteriors"


def priors(path):
    stated = {"gamma": "Gamma(alpha=6, beta=2)", "heavy tails": "HalfCauchy(beta=3)"}
    counts = [2, 0, 7, 3, 1, 4, 3, 3]
    be.report(
        {k: be.parse(f"Poisson(mu={v})").fit(counts) for k, v in stated.items()}, path, seed=1
    )
    return "A count under a conjugate prior and under another"


def groups(path):
    be.Binomial().fit([157, 235], trials=2435, by=["A", "B"]).report(path, seed=1)
    return "An A/B test: callbacks to résumés (Bertrand and Mullainathan)"


def schools(path):
    population = be.Prior(
        "Normal", mu=be.Prior("Normal", mu=0, sigma=5), sigma=be.Prior("HalfCauchy", beta=5)
    )
    model = be.Normal(mu=population, sigma=[15, 10, 16, 11, 9, 11, 10, 18])
    model.fit([28, 8, -3, 7, -1, 1, 18, 12], by=list("ABCDEFGH")).report(path, seed=1)
    return "Partial pooling: Rubin's eight schools"


def regression(path):
    penguins = sample_data("penguins")[["flipper_length_mm", "sex", "body_mass_g"]]
    be.LinearRegression().fit(penguins, "body_mass_g").report(path, seed=1)
    return "A regression: the mass of penguins"


def own_model(path):
    build = runpy.run_path(str(ROOT / "models" / "normal_heavy_tails.py"))["build"]
    be.from_pymc(build(sample_data("michelson")[["speed"]])).report(path, seed=1)
    return "A PyMC model of your own, checked against quadrature"


def classifier(path):
    penguins = sample_data("penguins")
    X, y = penguins[["bill_length_mm", "bill_depth_mm"]], penguins.species
    be.GaussianClassifier(random_state=1).fit(X, y).report(path, X, y, seed=1)
    return "A Gaussian classifier: the species of penguins"


def tennis(path):
    days = sample_data("play_tennis")
    be.NaiveBayes(random_state=1).fit(days, "play").report(path, days, "play", seed=1)
    return "Naive Bayes: whether to play tennis"


def newsgroups(path):
    if (corpus := text_accuracy.corpus_path()) is None:
        return None
    train, test = text_accuracy.by_date(text_accuracy.newsgroups(corpus))
    clf = be.TextClassifier(random_state=1).fit(train.text, train.group)
    clf.report(path, test.text, test.group, seed=1)
    return "A text classifier: 20 Newsgroups"


def study(path):
    be.study(be.Normal(), {"mu": 0, "sigma": 2}, [5, 10, 20, 50, 100], seed=1).report(path)
    return "An estimator study: bias, variance, MSE and coverage"


EXAMPLES = (
    michelson,
    priors,
    groups,
    schools,
    regression,
    own_model,
    classifier,
    tennis,
    newsgroups,
    study,
)
