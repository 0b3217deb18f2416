import json

import pytest

import bayes_est as be
from bayes_est.inference.problem import Problem


@pytest.fixture
def michelson(root):
    return root / "models" / "data" / "michelson.csv"


@pytest.fixture
def sales(tmp_path):
    path = tmp_path / "sales.csv"
    path.write_text("arm,sales,visits\nA,3,10\nB,9,12\nA,,4\n")
    return path


def test_the_demo(cli, michelson, tmp_path):
    output = tmp_path / "michelson.html"
    run = cli("report", "Normal", michelson, "--column", "speed", "--seed", 1, "-o", output)
    assert run.status == 0
    assert run.out.count("299852.40") >= 3
    assert "Verdict: agree" in run.out
    assert "sampling" in run.err
    assert str(michelson.parent) not in output.read_text()


def test_json_with_groups_and_trials(cli, sales):
    run = cli("fit", "Binomial", sales, "--trials", "visits", "--by", "arm", "--json", "--seed", 1)
    result = json.loads(run.out)
    assert (result["n"], result["n_missing"], result["verdict"]) == (2, 1, "agree")
    assert result["parameters"]["p[B]"]["exact_mean"] == pytest.approx(10 / 14)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["Normal"], "--column"),
        (["Normal", "--column", "profit"], "no column 'profit'"),
        (["Norml", "--column", "sales"], "Did you mean Normal"),
        (["__import__('os').getcwd()", "--column", "sales"], "only names"),
        (["Binomial", "--column", "sales"], "trials"),
        (["Binomial", "--column", "sales", "--trials", 5], "at most its 5 trials"),
        (["Normal", "--column", "sales", "--by", "arm"], "improper"),
    ],
)
def test_bad_input_is_one_message_and_status_2(cli, sales, arguments, message):
    run = cli("fit", arguments[0], sales, *arguments[1:])
    assert run.status == 2
    assert message in run.err
    assert "Traceback" not in run.err


def test_a_report_never_replaces_its_input(cli, sales):
    before = sales.read_text()
    assert cli("report", "Poisson", sales, "--column", "sales", "-o", sales).status == 2
    assert sales.read_text() == before


def test_disagreement_is_status_1(cli, sales, monkeypatch):
    right = be.Poisson.updated
    monkeypatch.setattr(be.Poisson, "updated", lambda self, law, s: right(self, law, s.merge(s)))
    assert cli("fit", "Poisson", sales, "--column", "sales").status == 1


def test_poor_convergence_is_status_3(cli, sales, monkeypatch):
    monkeypatch.setattr(Problem, "run_long_enough", lambda self, seed: self.run(20, seed=seed))
    assert cli("fit", "Poisson", sales, "--column", "sales").status == 3


def test_a_converged_fit_without_a_reference_is_status_0(cli, michelson, monkeypatch):
    monkeypatch.setattr("bayes_est.inference.importance.MAX_UNKNOWNS", 2)
    model = "MvNormal(mu=Cauchy(alpha=0, beta=1e6))"
    run = cli("fit", model, michelson, "--column", "run", "--column", "speed", "--seed", 1)
    assert run.status == 0
    assert "Verdict: inconclusive" in run.out


def test_families_lists_the_registry(cli):
    out = cli("families").out
    assert all(example.model in out for example in be.MvNormal.examples)
