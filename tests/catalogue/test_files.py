"""The model files, run as their docstrings say."""

import ast
import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bayes_est as be
from bayes_est.catalogue.pymc_models import fit_model_file
from bayes_est.cli import main

MODELS = Path(__file__).parents[2] / "models"


@pytest.mark.parametrize("path", sorted(MODELS.glob("*.py")), ids=lambda path: path.stem)
def test_the_command_in_the_docstring(path, tmp_path, monkeypatch, capsys):
    (tmp_path / "models").symlink_to(MODELS)
    monkeypatch.chdir(tmp_path)
    (command,) = re.findall(r"bayes-est (.*)", ast.get_docstring(ast.parse(path.read_text())))
    with pytest.raises(SystemExit) as stop:
        main([*shlex.split(command), "--seed", "1"])
    assert not stop.value.code
    shown = "".join([capsys.readouterr().out, *(p.read_text() for p in tmp_path.glob("*.html"))])
    assert "Verdict: agree" in shown
    assert command.startswith("fit") or "Posterior predictive check" in shown


def test_rows_that_a_file_drops_are_counted():
    frame = pd.read_csv(MODELS / "data" / "penguins.csv")[["bill_length_mm", "body_mass_g"]]
    fit = fit_model_file(MODELS / "lkj_covariance.py", frame)
    assert (fit.n, fit.n_missing) == (342, 2)
    np.testing.assert_allclose(fit.mle()["correlation"], frame.corr(), rtol=1e-7)
    assert repr(fit.mle()).count("correlation[") == 1


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("x = 1", r"must define build\(data\)"),
        ("def build(data):\n    return 3", "must return a pm.Model, not int"),
        (
            "def build(data):\n    return data['z']",
            "line 2: the data has no 'z'. Its columns are y",
        ),
        ("def build(data):\n\n    return 1 / 0", "line 3: ZeroDivisionError"),
        ("\ndef build(", "line 2: SyntaxError"),
    ],
)
def test_a_faulty_file(source, message, tmp_path):
    (tmp_path / "model.py").write_text(source)
    with pytest.raises(be.BayesEstError, match=message):
        fit_model_file(tmp_path / "model.py", pd.DataFrame({"y": [1]}))


@pytest.mark.parametrize("values", [[], [np.nan, np.nan]])
def test_no_rows_is_an_error_and_not_the_prior(values):
    with pytest.raises(be.DataError, match="no rows to fit"):
        fit_model_file(MODELS / "student_t.py", pd.DataFrame({"time": values}, dtype=float))
