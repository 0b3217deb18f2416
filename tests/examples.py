"""Fixtures of fits, classifiers and files, for the tests of batches, saving and reading."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest

import bayes_est as be
from bayes_est.families import REGISTRY

EXAMPLES = {
    f"{name}-{example.prior}": example
    for name, family in REGISTRY.items()
    for example in family.examples
}


@dataclass
class Case:
    """A family's example as a data frame, with groups, weights and missing values."""

    estimator: be.Estimator
    frame: pd.DataFrame
    beside: dict

    @classmethod
    def of(cls, example):
        rng = np.random.default_rng(0)
        frame = pd.DataFrame(example.data).add_prefix("x").assign(**example.extras)
        frame = frame.iloc[rng.integers(len(frame), size=90)].reset_index(drop=True)
        # The last group appears only late, so that most batches have never seen it.
        frame["arm"] = [*rng.choice(["b", "c"], 65), *rng.choice(["a", "b"], 25, p=[0.8, 0.2])]
        frame["times"] = rng.integers(4, size=90).astype(float)
        for column in ("x0", "arm", "times"):
            frame[column] = frame[column].mask(rng.random(90) < 0.06)
        beside = {"by": "arm", "weights": "times"} | {name: name for name in example.extras}
        return cls(be.parse(example.model), frame, beside)

    def parts(self, frame):
        """The data, and the arguments beside it, as `fit` takes them in memory."""
        columns = {name: frame[column] for name, column in self.beside.items()}
        return frame.drop(columns=list(self.beside.values())), columns

    def fit(self, rows=slice(None)):
        data, columns = self.parts(self.frame[rows])
        return self.estimator.fit(data, **columns)

    def check(self, fit):
        """That it is the fit of all the rows at once."""
        whole = self.fit()
        for name in ("n", "n_missing", "groups", "labels"):
            assert getattr(fit, name) == getattr(whole, name)
        ours, theirs = fit.exact(), whole.exact()
        for name in set(theirs) - set(theirs.by_draws):
            for moment in ("mean", "std"):
                np.testing.assert_allclose(
                    getattr(ours[name], moment)(), getattr(theirs[name], moment)(), rtol=1e-10
                )
        assert ours.log_evidence == pytest.approx(theirs.log_evidence, rel=1e-10)


@pytest.fixture(params=EXAMPLES)
def case(request):
    return Case.of(EXAMPLES[request.param])


@pytest.fixture(params=[name for name, family in REGISTRY.items() if family.examples])
def family_case(request):
    """One example of each family, for paths on which the prior plays no part."""
    return Case.of(REGISTRY[request.param].examples[-1])


@pytest.fixture
def flowers():
    """For classifiers: numbers, labels, missing cells, and a class that appears late."""
    rng = np.random.default_rng(1)
    kind = np.array([*rng.choice(["b", "c"], 60), *rng.choice(["a", "b"], 30)])
    shift = np.searchsorted(["a", "b", "c"], kind)
    frame = pd.DataFrame(
        {
            "length": rng.normal(1e4 + shift, 1),
            "width": rng.normal(shift, 2),
            "colour": np.where(rng.random(90) < 0.2 + shift / 4, "red", "blue"),
            "kind": kind,
        }
    )
    frame.loc[88, "colour"] = "amber"
    return frame.mask(rng.random(frame.shape) < 0.05)


@pytest.fixture(params=["full", "shared", "diagonal", "spherical", "naive"])
def learner(request, flowers):
    """A maker of table classifiers, and the columns of `flowers` that they can take."""
    if request.param == "naive":
        return be.NaiveBayes, flowers
    return lambda: be.GaussianClassifier(request.param), flowers.drop(columns="colour")


@pytest.fixture
def small_batches(monkeypatch):
    """Files of a hundred rows are read as very large ones are: in batches and in pieces."""
    monkeypatch.setattr("bayes_est.tables.source.BATCH_BYTES", 100)
    monkeypatch.setattr("bayes_est.tables.source.PIECE_BYTES", 200)
    monkeypatch.setattr("bayes_est.tables.source.SMALL_CELLS", 0)


@pytest.fixture
def fit_file():
    """What `bayes-est fit` does before it prints."""
    from bayes_est.cli import source
    from bayes_est.tables.options import ReadOptions

    def fit(model, path, scheduler=None, columns=(), options=None, **beside):
        named = {"target" if name == "y" else name: column for name, column in beside.items()}
        options = options or ReadOptions()
        return source.fit_file(str(model), path, columns, named, options, (), scheduler)[0]

    return fit
