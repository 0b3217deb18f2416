"""What a user sees of the package: its names, their help, and one set of classes behind them."""

import doctest
import inspect
import pydoc

import numpy as np
import pymc as pm
import pytest

import bayes_est as be
from bayes_est.checks.references import reference_for

NAMES = [
    n for n in be.__all__ if not (inspect.isclass(x := getattr(be, n)) and issubclass(x, Exception))
]


@pytest.mark.parametrize("name", NAMES)
def test_each_public_name_has_an_example_that_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    public = getattr(be, name)
    names = vars(inspect.getmodule(public)) | {"be": be, "np": np, "pm": pm}
    test = doctest.DocTestParser().get_doctest(inspect.getdoc(public), names, name, None, 0)
    failed, attempted = doctest.DocTestRunner().run(test)
    assert attempted and not failed


def test_help_and_completion_show_what_a_user_calls():
    assert list(inspect.signature(be.Normal).parameters)[:4] == ["mu", "variance", "sigma", "tau"]
    assert list(inspect.signature(be.Poisson().fit).parameters)[-2:] == ["shared", "exposure"]
    for shown in (dir(be.Normal), dir(be.Normal()), pydoc.plain(pydoc.render_doc(be.Normal))):
        assert "fit" in shown and "update_law" not in shown
    assert inspect.isfunction(be.report)


def test_a_built_in_fit_and_its_model_run_through_the_same_classes(case):
    if case.estimator.wraps:
        pytest.skip("a hurdle is not recognised in a PyMC model")
    fit = case.fit()
    twins = [
        [each, each.problem, each.exact(), *each.exact().blocks, reference_for(each.problem)]
        for each in (fit, be.from_pymc(fit.model))
    ]
    for ours, theirs in zip(*twins, strict=True):
        assert type(ours) is type(theirs)
    assert twins[0][2].log_evidence == pytest.approx(twins[1][2].log_evidence)
