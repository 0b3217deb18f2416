"""Correct digits on NIST's linear regression sets: `python -m reports.regression_digits FOLDER`.

FOLDER holds the sets as CSV files, and their certified values as certified.json.
"""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd

import bayes_est as be
from reports.manual import markdown_table, publish

REQUIRED = {
    **dict.fromkeys(["Norris", "Pontius", "NoInt1", "NoInt2"], 7),
    "Filip": 6,
    "Longley": 10,
    **dict.fromkeys(["Wampler1", "Wampler2", "Wampler3", "Wampler4"], 7),
    "Wampler5": 5,
}


def _data(entry, folder):
    table = pd.read_csv(folder / entry["file"], dtype=str).map(float)
    y = table.pop("y").to_numpy()
    if "x" not in table:
        return table.to_numpy(), y
    return table[["x"]].to_numpy() ** [power for power in entry["powers_of_x"] if power], y


def _correct(found, certified):
    """NIST's log relative error of the worst element; absolute where the truth is zero."""
    truth = np.array(certified, dtype=float)
    error = abs(found - truth) / np.where(truth == 0, 1, abs(truth))
    return float(-np.log10(max(error.max(), 1e-15)))


def digits(entry, folder, batch=None, optimiser=False):
    """Of the coefficients, and of their standard errors."""
    X, y = _data(entry, folder)
    fit, step = be.LinearRegression(intercept=entry["intercept"]).fit([], []), batch or len(y)
    for start in range(0, len(y), step):
        fit = fit.update(X[start : start + step], y[start : start + step])
    df = entry["residual_df"]
    if optimiser:
        beta, errors = fit.mle()["beta"], fit.mle().se["beta"] * (len(y) / df) ** 0.5
    else:
        marginal = fit.exact()["beta"]
        beta = marginal.median()
        errors = 0 if fit.exact().degenerate else marginal.args[2]  # the scale of a Student's t
    return _correct(beta, entry["estimate"]), _correct(errors, entry["standard_error"])


def householder(entry, folder):
    X, y = _data(entry, folder)
    X = np.c_[np.ones((len(y), int(entry["intercept"]))), X]
    root = np.linalg.qr(np.c_[X, y], mode="r")
    inverse = np.linalg.inv(root[:-1, :-1])
    errors = np.linalg.norm(inverse, axis=1) * abs(root[-1, -1]) / entry["residual_df"] ** 0.5
    beta = np.linalg.solve(root[:-1, :-1], root[:-1, -1])
    return _correct(beta, entry["estimate"]), _correct(errors, entry["standard_error"])


def main(folder):
    entries = json.loads((folder / "certified.json").read_text())["linear_regression"]
    rows = []
    for name, entry in entries.items():
        found = [
            *(digits(entry, folder, batch) for batch in (None, 7, 1)),
            householder(entry, folder),
        ]
        rows.append([name, *(f"{beta:.1f} / {errors:.1f}" for beta, errors in found)])
    header = ["Set", "One fit", "Batches of 7 rows", "One row at a time", "NumPy's Householder QR"]
    publish("linear-regression.md", "nist", markdown_table(header, rows))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
