"""Bayesian learning over a finite list of hypotheses."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import special

from bayes_est.base.arguments import generator
from bayes_est.base.arrays import Array, Seed
from bayes_est.base.lazy import pd
from bayes_est.base.text import Tabular, counted
from bayes_est.classify.core.decisions import Rule, require_choice
from bayes_est.errors import DataError, ModelError, listing
from bayes_est.priors.prior import as_constant, format_value

_NO_INPUT: Any = type("NoInput", (), {"__repr__": lambda _: "…"})()


class Hypotheses(Tabular):
    """Hypotheses, as a list or by name, and a probability for each. An immutable value.

    A hypothesis says what the label is: a label, a dict of labels and their probabilities, or a
    function from an input x to either. `prior` is uniform unless given.

    >>> space = Hypotheses({"h1": "−", "h2": "+", "h3": "+"}, prior=[0.4, 0.3, 0.3])
    >>> space.predict(rule="map"), space.predict(), float(space.predict_proba()["+"].round(3))
    ('−', '+', 0.6)
    """

    def __init__(self, hypotheses: Any, prior: Any = None) -> None:
        if isinstance(hypotheses, str) or not np.iterable(hypotheses):
            raise ModelError("hypotheses must be a list of them, or a dict of them by name.")
        named = hypotheses if isinstance(hypotheses, Mapping) else dict(enumerate(hypotheses))
        if not named:
            raise ModelError("There must be at least one hypothesis.")
        self.names: tuple[Any, ...] = tuple(named)
        self._claims = tuple(h if callable(h) else _chances(h, name) for name, h in named.items())
        self._log_prior = special.xlogy(1, self._shares(prior))
        self._log_likelihood = np.zeros(len(named))
        self.n = 0
        """How many observations have been learnt from."""

    def _shares(self, prior: Any) -> Array:
        size = len(self.names)
        if prior is None:
            return np.full(size, 1 / size)
        if hasattr(prior, "keys"):
            if set(prior.keys()) != set(self.names):
                raise ModelError(f"prior must name exactly the hypotheses {listing(self.names)}.")
            prior = [prior[name] for name in self.names]
        return _probabilities(prior, size, "prior")

    def _said(self, x: Any) -> list[Mapping[Any, float]]:
        if x is _NO_INPUT and any(map(callable, self._claims)):
            raise DataError("These hypotheses are functions, so they need an input x.")
        pairs = zip(self.names, self._claims, strict=True)
        return [_chances(claim(x), name) if callable(claim) else claim for name, claim in pairs]

    def update(self, X: Any = None, y: Any = None) -> Hypotheses:
        """A new space that has also seen the labels `y` at the inputs `X`. Hypotheses that are
        not functions need only the labels: `update(y)`."""
        X, y = (None, X) if y is None else (X, y)
        labels = _items(y, "y")
        inputs = [_NO_INPUT] * len(labels) if X is None else _items(X, "X")
        if len(inputs) != len(labels):
            raise DataError(f"X has {len(inputs):,} inputs, but y has {len(labels):,} labels.")
        updated, total = copy.copy(self), self._log_likelihood.copy()
        for row, (x, label) in enumerate(zip(inputs, labels, strict=True)):
            if pd.isna(label) is True:
                continue
            total += special.xlogy(1, [said.get(label, 0.0) for said in self._said(x)])
            updated.n += 1
            if not np.isfinite(total + self._log_prior).any():
                expected = "a label that some remaining hypothesis allows"
                raise DataError.at_row(row, "y", repr(label), expected)
        updated._log_likelihood = total
        return updated

    @property
    def _weights(self) -> Array:
        return special.softmax(self._log_prior + self._log_likelihood)

    @property
    def posterior(self) -> Any:
        """Each hypothesis's probability, as a Series."""
        index = pd.Index(self.names, name="hypothesis", tupleize_cols=False)
        return pd.Series(self._weights, index, name="probability")

    @property
    def log_evidence(self) -> float:
        """The log probability of all the labels seen."""
        return float(special.logsumexp(self._log_prior + self._log_likelihood))

    def map(self) -> Any:
        """The name of the most probable hypothesis; the first, among equals."""
        return self.names[int(self._weights.argmax())]

    def mle(self) -> Any:
        """The name of the hypothesis that makes the labels seen most probable."""
        return self.names[int(self._log_likelihood.argmax())]

    def predict_proba(self, x: Any = _NO_INPUT, rule: Rule = "bayes", seed: Seed = None) -> Any:
        """Each label's probability at one input, as a Series. "bayes" averages over the posterior;
        the other rules ask one hypothesis, which "gibbs" draws from the posterior."""
        require_choice("rule", rule, ("bayes", "map", "mle", "gibbs"))
        weights = self._weights
        if rule != "bayes":
            if rule == "gibbs":
                chosen = generator(seed).choice(len(weights), p=weights)
            else:
                chosen = self.names.index(self.map() if rule == "map" else self.mle())
            weights = np.arange(len(weights)) == chosen
        totals: dict[Any, float] = {}
        for weight, said in zip(weights, self._said(x), strict=True):
            for label, chance in said.items():
                totals[label] = totals.get(label, 0.0) + weight * chance
        index = pd.Index(list(totals), name="label", dtype=object, tupleize_cols=False)
        return pd.Series(list(totals.values()), index, name="probability")

    def predict(self, x: Any = _NO_INPUT, rule: Rule = "bayes", seed: Seed = None) -> Any:
        """The most probable label at one input. Under "gibbs" the label is drawn too, which is
        what keeps the expected error within twice the Bayes rule's."""
        rng = generator(seed)
        chances = self.predict_proba(x, rule, rng)
        p = chances.to_numpy()
        return chances.index[rng.choice(len(p), p=p) if rule == "gibbs" else p.argmax()]

    def _tabulate(self, most: int) -> tuple[str, list[list[str]]]:
        weights = self._weights
        best = np.argsort(-weights, kind="stable")[:most]
        rows = [[str(self.names[i]), f"{weights[i]:.4g}"] for i in best]
        return f"Probabilities of hypotheses after {counted(self.n, 'observation')}", rows


def _probabilities(values: Any, size: int, what: str) -> Array:
    p = as_constant(values, what)
    if p.shape != (size,) or (p < 0).any() or abs(p.sum() - 1) > 1e-6:
        raise ModelError(
            f"{what} must be {size} probabilities that sum to 1, not {format_value(p)[:200]}."
        )
    return p / p.sum()


def _chances(said: Any, name: Any) -> Mapping[Any, float]:
    if isinstance(said, Mapping):
        p = _probabilities(list(said.values()), len(said), f"What hypothesis {name!r} says")
        return dict(zip(said, p.tolist(), strict=True))
    try:
        return {said.item() if isinstance(said, np.generic) else said: 1.0}
    except TypeError:
        raise ModelError(
            f"Hypothesis {name!r} must give a label, or a dict of labels and their probabilities, "
            f"not a {type(said).__name__}."
        ) from None


def _items(values: Any, what: str) -> list[Any]:
    if hasattr(values, "columns"):
        return list(values.to_dicts() if hasattr(values, "to_dicts") else values.to_dict("records"))
    if isinstance(values, str | Mapping) or not np.iterable(values):
        raise DataError(f"{what} must be a list with an entry for each observation: [{values!r}].")
    return list(values)
