import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def penguins(root):
    frame = pd.read_csv(root / "models" / "data" / "penguins.csv")
    return frame.drop(columns="species"), frame["species"]


@pytest.fixture
def tennis(root):
    frame = pd.read_csv(root / "models" / "data" / "play_tennis.csv")
    return frame.drop(columns="play"), frame["play"]


@pytest.fixture
def blobs():
    """Three overlapping classes of unequal size, with correlated columns in unlike units."""
    rng = np.random.default_rng(0)
    y = rng.permutation(np.repeat([0, 1, 2], [18, 12, 9]))
    mixing = np.eye(3) + rng.normal(0, 0.35, (3, 3, 3))
    noise = (mixing[y] @ rng.standard_normal((len(y), 3, 1)))[..., 0]
    return (rng.normal(0, 0.8, (3, 3))[y] + noise) * [1, 5, 0.5] + [0, 40, -3], y


@pytest.fixture
def mixed(request):
    """Numbers of both signs, amounts with zeros, labels and flags, with gaps in most of them."""
    rng, n = np.random.default_rng(3), getattr(request, "param", 240)
    y = rng.choice(3, n, p=[0.5, 0.35, 0.15])
    z = rng.standard_normal(n)
    X = pd.DataFrame(
        {
            "signed": z + y,
            "amount": np.exp(0.6 * z - 0.5 * y + rng.standard_normal(n)) * (rng.random(n) > 0.2),
            "size": np.exp(rng.normal(0.3 * y, 0.5)),
            "shop": np.array(list("abcd"))[(rng.integers(3, size=n) + (y == 2))],
            "flag": rng.random(n) < 0.3 + 0.2 * y,
        }
    )
    for name in ("signed", "amount", "shop"):
        X.loc[rng.random(n) < 0.1, name] = np.nan
    return X, y
