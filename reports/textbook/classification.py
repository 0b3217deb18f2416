"""Classifiers and decisions."""

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier

import bayes_est as be
from bayes_est.reporting.figures import BLUE, GREY, INK, ORANGE, panel
from reports import text_accuracy
from reports.textbook.topic import (
    STANDARD_ERRORS,
    Topic,
    at_least,
    at_most,
    equal,
    finished,
    sample_data,
    simulated,
)

DAY = pd.DataFrame(
    [{"outlook": "Sunny", "temperature": "Cool", "humidity": "High", "wind": "Strong"}]
)


def bayes_classifier():
    samples, x = {"a": [0.0, 1.0, 2.0], "b": [5.0]}, 3.0
    model = be.Normal(mu=be.Prior("Normal", mu=0, sigma=3), sigma=1)
    clf = be.NaiveBayes(columns={0: model}).fit([[0.0], [1.0], [2.0], [5.0]], list("aaab"))
    joint = np.array(
        [
            stats.norm.pdf(x, 9 * sum(y) / (9 * len(y) + 1), np.sqrt(1 + 9 / (9 * len(y) + 1)))
            * (len(y) + 1)
            / 6
            for y in samples.values()
        ]
    )
    return Topic(
        "The Bayes classifier",
        "P(class | x, data) is proportional to the predictive density of x under that class's "
        "data, times the class prior. Class a has 0, 1 and 2, and class b has 5; σ = 1, each mean "
        "has the prior N(0, 3²), and x = 3.",
        [
            equal("Density × prior", joint, np.exp(clf.predict_joint_log_proba([[x]])[0])),
            equal("Probabilities", joint / joint.sum(), clf.predict_proba([[x]])[0]),
            equal("PyMC's density and draws", "agree", clf.crosscheck([[x]], seed=1).verdict),
        ],
    )


def decisions():
    def fitted(**options):
        """The one feature says nothing, so the probabilities are the class prior."""
        clf = be.NaiveBayes(class_prior=[0.5, 0.3, 0.2], **options)
        return clf.fit([["x"], ["y"]] * 3, list("aabbcc"))

    loss, row = [[0, 1, 1], [1, 0, 1], [10, 10, 0]], [["x"]]
    rejected = fitted(loss=loss, reject_cost=0.5).decide(row).rejected[0]
    discriminants = fitted().predict_joint_log_proba(row)[0]
    return Topic(
        "Decisions",
        "The discriminant of a class is log density + log prior, and the largest has the least "
        "chance of error. With losses, choose the least expected loss. Here the probabilities of "
        "a, b and c are 0.5, 0.3 and 0.2; missing c costs 10, and other errors 1.",
        [
            equal("Discriminants", np.log([0.25, 0.15, 0.1]), discriminants),
            equal("Choice when errors cost the same", "a", fitted().predict(row)[0]),
            equal("Risks", [2.3, 2.5, 0.8], fitted(loss=loss).risks(row)[0]),
            equal("Choice of least risk", "c", fitted(loss=loss).predict(row)[0]),
            equal("When rejecting costs 0.5", "reject", "reject" if rejected else "choose"),
        ],
    )


def finite_hypotheses():
    space = be.Hypotheses(["−", "+", "+"], prior=[0.4, 0.3, 0.3])
    return Topic(
        "Finite hypotheses",
        "Three hypotheses have the posterior 0.4, 0.3 and 0.3. The first says −, the others +. "
        "The most probable hypothesis does not give the most probable label.",
        [
            equal("MAP says", "−", space.predict(rule="map")),
            equal("Bayes says", "+", space.predict()),
            equal("With probability", 0.6, space.predict_proba()["+"]),
        ],
    )


def gibbs():
    rng, sizes, trials = np.random.default_rng(6), [0, 1, 2, 4, 8, 16], 1000
    thresholds = np.linspace(0, 1, 21)
    space = be.Hypotheses([lambda x, t=t: int(x > t) for t in thresholds])
    errors = np.empty((len(sizes), trials, 2))
    for i, trial in np.ndindex(errors.shape[:2]):
        truth, (x, *seen) = rng.choice(thresholds), rng.random(sizes[i] + 1)
        learnt = space.update(seen, [int(value > truth) for value in seen])
        # Averaged over the prior, a label is wrong with its posterior probability of being so.
        chances = learnt.predict_proba(x)
        errors[i, trial] = 1 - chances.max(), 1 - chances[learnt.predict(x, "gibbs", rng)]
    bayes, drawn = errors.mean(axis=1).T
    _, axes = panel()
    axes.plot(sizes, 2 * bayes, "--", color=GREY, label="twice the Bayes error")
    axes.errorbar(sizes, drawn, 2 * stats.sem(errors[..., 1], axis=1), color=ORANGE, label="Gibbs")
    axes.plot(sizes, bayes, color=BLUE, label="Bayes")

    claims = [{"+": 1.0, "−": 0.0}, {"+": 0.4999, "−": 0.5001}]
    noisy = be.Hypotheses(claims, prior=[0.88, 0.12])
    wrong = 1 - noisy.predict_proba()
    best_labels = [be.Hypotheses([claim]).predict() for claim in claims]
    by_best_label = noisy.posterior.to_numpy() @ wrong[best_labels].to_numpy()
    by_drawn_label = wrong[[noisy.predict(rule="gibbs", seed=rng) for _ in range(4000)]]
    p = 0.12 * 0.5001
    return Topic(
        "The Gibbs classifier",
        "Classify with one hypothesis drawn from the posterior. Averaged over the prior, the error "
        "is at most twice the Bayes classifier's, if hypotheses are deterministic (below: a "
        "threshold on a line) or the label is drawn too. Taking a noisy hypothesis's best label "
        "can be worse: let one with probability 0.88 be sure of +, and the other lean barely to −.",
        [
            at_most("Thresholds: Gibbs over Bayes error, the worst n", 2, max(drawn / bayes)),
            simulated(
                "Noisy, label drawn too: the ratio, 2(1 − Bayes error)",
                2 * (1 - p),
                by_drawn_label.mean() / wrong.min(),
                stats.sem(by_drawn_label) / wrong.min(),
            ),
            equal("Noisy, best label: the ratio", 2.76, by_best_label / wrong.min(), 1e-3),
        ],
        [finished(axes, "Learning a threshold", "labelled points", "error")],
    )


def naive_bayes():
    tennis = sample_data("play_tennis")
    typos = tennis.copy()
    typos.loc[[1, 5], "temperature"] = ["Host", "Cold"]
    clf, misled = (be.NaiveBayes(rule="mle").fit(days, "play") for days in (tennis, typos))
    smoothed = be.NaiveBayes(m=3).fit(typos, "play")
    pseudo = 3 / np.array([3, 5, 2, 2])
    yes = 10 / 16 * np.prod((np.array([2, 3, 3, 3]) + pseudo) / (9 + 3))
    no = 6 / 16 * np.prod((np.array([3, 0, 4, 3]) + pseudo) / (5 + 3))
    return Topic(
        "Naive Bayes",
        "Attributes are independent given the class. On Quinlan's weather data, should one play "
        "when it is Sunny and Cool, with High humidity and Strong wind? One printed version has "
        '"Host" on day 2 and "Cold" on day 6. That makes P(Cool | No) zero, and the MLE flips.',
        [
            equal(
                "Joint for No, 18/875, and Yes, 1/189",
                [18 / 875, 1 / 189],
                np.exp(clf.predict_joint_log_proba(DAY)[0]),
            ),
            equal("Answer", "No", clf.predict(DAY)[0]),
            equal("With the typos: P(Yes)", 1, misled.predict_proba(DAY)[0, 1]),
            equal(
                "With the typos and an m-estimate, m = 3: P(Yes)",
                yes / (yes + no),
                smoothed.predict_proba(DAY)[0, 1],
            ),
        ],
    )


def m_estimate():
    tennis, m = sample_data("play_tennis"), 6
    clf = be.NaiveBayes(m=m, class_prior=[0.5, 0.5]).fit(tennis[["outlook"]], tennis.play)
    outlooks = pd.DataFrame({"outlook": ["Overcast", "Rain", "Sunny"]})
    counts = np.array([0, 2, 3])
    expected = (counts + m / 3) / (5 + m)
    fit = be.Multinomial(p=be.Prior("Dirichlet", a=m / 3)).fit([counts])
    return Topic(
        "The m-estimate",
        "(nₐ + m·p)/(n + m), with p = 1/k for k values, is the predictive under the prior "
        "Dirichlet(m·p), and not the mode. The five days without tennis were Overcast, Rain and "
        "Sunny 0, 2 and 3 times; m = 6.",
        [
            equal(
                "In the classifier",
                expected,
                2 * np.exp(clf.predict_joint_log_proba(outlooks)[:, 0]),
            ),
            equal("The Dirichlet's predictive", expected, fit.exact().predictive(trials=1).mean()),
            equal("Its mode, which differs", (counts + 1) / 8, fit.exact().mode["p"]),
        ],
    )


def text():
    recipe = text_accuracy.RECIPE | {"rule": "map", "class_prior": [0.5, 0.5]}
    texts = ["The dog runs, and dogs keep running!", "A cat sleeps; cats sleep. The dog naps."]
    clf = be.TextClassifier(**recipe | {"min_count": 2}).fit(texts, ["dogs", "cats"])
    cats, dogs = (2 / 9) * (1 / 9), (3 / 8) * (3 / 8)
    both_orders = clf.predict_proba(["running dog", "dog running"])[:, 1]
    checks = [
        equal("Vocabulary", "cat dog run sleep", " ".join(clf.vocabulary_)),
        equal(
            'P(dogs) for "running dog" and "dog running"', [dogs / (cats + dogs)] * 2, both_orders
        ),
    ]
    statement = (
        "Keep the words seen at least k times, drop stop words and punctuation, stem, and ignore "
        f'position. The small example has k = 2, Laplace smoothing and two documents: "{texts[0]}" '
        f'and "{texts[1]}"'
    )
    if (path := text_accuracy.corpus_path()) is None:
        skipped = "20 Newsgroups was not scored: set BAYES_EST_NEWSGROUPS to the corpus."
        return Topic("Text", statement, checks, skipped=skipped)
    split = text_accuracy.at_random(text_accuracy.newsgroups(path), seed=0)
    ours, plain = (
        text_accuracy.scores(be.TextClassifier(**options), *split)[0]
        for options in ({}, text_accuracy.RECIPE | {"rule": "map"})
    )
    statement += (
        " The published accuracy on an earlier version of 20 Newsgroups is 89%. On this one, with "
        f"two thirds to train, the plain recipe reaches {plain:.1%}."
    )
    return Topic("Text", statement, [*checks, at_least("20 Newsgroups, default model", 0.89, ours)])


def other_routes():
    rng, sizes, repeats = np.random.default_rng(7), [10, 14, 20, 40, 100, 400], 30
    laws = [
        stats.multivariate_normal(np.zeros(4), np.eye(4)),
        stats.multivariate_normal([1.5, 1, 0, 0], np.diag([0.3, 3, 0.5, 2])),
    ]

    def sample(n):
        return np.vstack([law.rvs(n // 2, rng) for law in laws]), np.repeat([0, 1], n // 2)

    X, y = sample(1000)
    best = np.mean((laws[1].logpdf(X) > laws[0].logpdf(X)) != y)
    rules = {"Bayes": "bayes", "MAP": "map", "MLE": "mle", "Gibbs": "gibbs"}
    models = {
        name: be.GaussianClassifier(rule=rule, random_state=rng) for name, rule in rules.items()
    }
    models |= {
        "5 nearest neighbours": KNeighborsClassifier(),
        "logistic regression": LogisticRegression(),
    }
    errors = {name: np.empty((len(sizes), repeats)) for name in models}
    for cell in np.ndindex(len(sizes), repeats):
        training = sample(sizes[cell[0]])
        for name, model in models.items():
            errors[name][cell] = 1 - model.fit(*training).score(X, y)
    mean = {name: found.mean(axis=1) for name, found in errors.items()}

    steps = np.diff(errors["Bayes"], axis=0)
    rises = steps.mean(axis=1) / stats.sem(steps, axis=1)

    _, axes = panel(3.8)
    for name, curve in mean.items():
        style, width = "-" if name in rules else "--", 4 if name == "Bayes" else 1.3
        axes.plot(sizes, curve, style, lw=width, marker="o", markersize=3, label=name)
    axes.axhline(best, color=INK, lw=0.8, label="true densities")
    axes.set_xscale("log")
    axes.set_xticks(sizes, map(str, sizes))
    axes.minorticks_off()
    rivals = min(mean[name][-1] for name in models if name not in rules)
    return Topic(
        "Other routes",
        "Nearest neighbours assume no density, and logistic regression fits only a straight "
        "boundary. The two classes are Gaussians in four dimensions with unequal covariances, "
        f"and errors are means over {repeats} training sets. A prior matters most where data are "
        "few. With classes of equal size, Bayes and MAP choose almost alike.",
        [
            at_most("The Bayes rule's error at n = 400, against n = 10", *mean["Bayes"][[0, -1]]),
            at_most("Its largest rise on the way, in standard errors", STANDARD_ERRORS, max(rises)),
            at_most("At n = 10, against the MLE's", mean["MLE"][0], mean["Bayes"][0]),
            at_most("At n = 400, against the better rival's", rivals, mean["Bayes"][-1]),
            at_most(
                "At n = 400, the worst rule's excess over the true densities",
                0.02,
                max(mean[name][-1] for name in rules) - best,
            ),
        ],
        [finished(axes, "Error against training size", "n", "test error", 3)],
    )


TOPICS = (
    bayes_classifier,
    decisions,
    finite_hypotheses,
    gibbs,
    naive_bayes,
    m_estimate,
    text,
    other_routes,
)
