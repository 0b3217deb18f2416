"""A classifier's predictions as a DataTree for ArviZ."""

from typing import Any

import numpy as np
from scipy import special

from bayes_est.base.arguments import generator, require_counts
from bayes_est.base.arrays import Seed
from bayes_est.base.labelled import require_paired
from bayes_est.base.lazy import xr
from bayes_est.classify.core import decisions
from bayes_est.classify.core.decisions import normalised
from bayes_est.classify.core.rules import Rules
from bayes_est.classify.core.targets import read_targets
from bayes_est.errors import DataError
from bayes_est.results.layout import Layout
from bayes_est.results.outcomes import require_room


def predictive_tree(classifier: Rules, X: Any, y: Any, draws: int, chains: int, seed: Seed) -> Any:
    require_counts(draws=draws, chains=chains)
    require_paired({"X": X, "y": y})
    rows, rng = classifier._read(X), generator(classifier._fresh_seed() if seed is None else seed)
    bayes = normalised(classifier._joint(rows, "bayes"))
    require_room(draws * chains, bayes.size)
    with np.errstate(invalid="ignore"):
        p = special.softmax(classifier._drawn_joint(rows, rng, draws * chains), axis=-1)
    dims = dict.fromkeys(["p", "bayes_probability"], ("row", "class"))
    layout = Layout({"y": ("row",), **dims}, {"class": classifier._labels})
    labels = decisions.sample_codes(bayes, rng, (chains, draws))
    groups = {
        "posterior": layout.dataset({"p": p.reshape(chains, draws, *bayes.shape)}),
        "posterior_predictive": layout.dataset({"y": labels}),
        "constant_data": layout.dataset({"bayes_probability": bayes}, lead=()),
    }
    if y is not None:
        codes = read_targets(y, declared=classifier._labels).codes
        if len(codes) != len(bayes) or (codes < 0).any():
            raise DataError(f"y must hold a label for each of the {len(bayes):,} rows of X.")
        groups["observed_data"] = layout.dataset({"y": codes}, lead=())
    return xr.DataTree.from_dict(groups)
