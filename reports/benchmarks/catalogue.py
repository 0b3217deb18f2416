import numpy as np
import pandas as pd
from scipy import stats

import bayes_est as be
from reports.benchmarks import benchmark


def _groups(groups, rows, named=False):
    rng = np.random.default_rng(0)
    group = rng.integers(0, groups, rows)
    frame = pd.DataFrame({"group": group, "y": rng.normal(170 + group % 7, 7)})
    if named:
        frame["group"] = pd.Series([f"shop {i}" for i in range(groups)]).array.take(group)

    def ours():
        return be.Normal().fit(frame["y"], by=frame["group"]).exact()["mu"].interval(0.95)

    def peer():
        by = frame.groupby("group")["y"].agg(["count", "mean", "var"])
        return stats.t(by["count"] - 1, by["mean"], np.sqrt(by["var"] / by["count"])).interval(0.95)

    return ours, peer


_PEER = "pandas groupby + SciPy quantiles"


@benchmark("Exact intervals, 10,000 groups in 1e6 rows", _PEER, 3, repeats=20, first_target=1)
def groups_small():
    return _groups(10_000, 1_000_000)


@benchmark("Exact intervals, 100,000 groups in 1e7 rows", _PEER, 3, first_target=1)
def groups_large():
    return _groups(100_000, 10_000_000)


@benchmark("The same with groups named by text", _PEER, 2, repeats=3, first_target=1)
def groups_named():
    return _groups(100_000, 10_000_000, named=True)


@benchmark("Regression intervals, 1e6 × 20", "statsmodels OLS", 5, repeats=3, first_target=1.5)
def regression():
    import statsmodels.api as sm

    rng = np.random.default_rng(0)
    X = rng.normal(size=(1_000_000, 20))
    y = 5 + X @ np.arange(1, 21) + rng.normal(size=len(X))

    def ours():
        return be.LinearRegression().fit(X, y).exact()["beta"].interval(0.95)

    return ours, lambda: sm.OLS(y, sm.add_constant(X)).fit().conf_int().T
