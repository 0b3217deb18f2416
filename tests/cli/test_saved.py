"""`--save`, `update` and `predict`, and the ways to name a model and its columns."""

import io

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import stats

import bayes_est as be

pytestmark = pytest.mark.usefixtures("in_a_folder")


@pytest.fixture
def predict(cli):
    def run(*arguments):
        done = cli("predict", *arguments)
        assert done.status == 0, done.err
        return pd.read_csv(io.StringIO(done.out))

    return run


@pytest.fixture
def houses():
    rng = np.random.default_rng(0)
    area, town = rng.normal(90, 20, 40), np.array([*rng.choice(["b", "c"], 30), *["a"] * 10])
    return pd.DataFrame({"area": area, "town": town, "price": rng.normal(3 * area, 20)})


def test_update_remembers_the_columns(cli, write, predict):
    write("a.csv", "arm,sold,visits\nA,3,10\nB,9,12\n")
    write("b.csv", "Visits;SOLD;Arm\n5;1;A\n4;;C\n")
    cli("fit", "Binomial", "a.csv", "--trials", "visits", "--by", "arm", "--save", "f.nc")
    run = cli("update", "f.nc", "b.csv", "--check", "--seed", 1)
    assert run.status == 0
    assert "Added 1 row, 1 left out" in run.out
    assert "Verdict: agree" in run.out
    table = predict(
        "f.nc", write("c.csv", "id,arm,visits\n07,A,100\n8,Z,5\n9,B,\n"), "--keep", "id"
    )
    expected = stats.betabinom(100, 1 + 4, 1 + 11)
    row = [1, 7, expected.mean(), expected.std(), *expected.interval(0.95)]
    assert list(table.iloc[0]) == pytest.approx(row)
    assert list(table["mean"].isna()) == [False, True, True]


def test_regression_from_two_files(cli, write, predict, houses, presented):
    cli("fit", "LinearRegression", write("a.csv", houses[:30]), "--target", "price", "--save", "f")
    assert cli("update", "f", write("b.csv", houses[30:][["price", "town", "area"]])).status == 0
    ols = smf.ols("price ~ area + town", houses).fit().get_prediction(houses).summary_frame(0.2)
    table = predict("f", write("c.csv", houses.drop(columns="price")), "--prob", 0.8)
    theirs = ols[["mean", "obs_ci_lower", "obs_ci_upper"]]
    np.testing.assert_allclose(table[["mean", "10%", "90%"]], theirs, rtol=1e-10)
    run = cli("predict", "f", write("d.csv", "area,town\n80,a\n80,a\n\n70,z\n"))
    assert run.status == 2
    assert "line 5" in run.err


@pytest.mark.parametrize("key", ["", "rownames", "Unnamed: 0", "house_id"])
def test_row_numbers_are_not_a_predictor_but_a_year_is(key, cli, write, houses, presented):
    houses = houses.assign(year=1900 + np.random.default_rng(0).permutation(len(houses)))
    houses.insert(0, key, np.arange(len(houses)))
    run = cli("fit", "LinearRegression", write("a.csv", houses), "--target", "price", "--save", "f")
    assert ("Left out as identifiers" in run.err) == bool(key)
    fit, ols = be.load("f"), smf.ols("price ~ area + town + year", houses).fit()
    assert len(fit.labels) == len(ols.params)
    assert fit.exact().summary().loc["beta[year]", "mean"] == pytest.approx(ols.params["year"])


def test_fits_saved_from_python(cli, write, predict, houses, presented):
    data = write("a.csv", houses)
    be.MvNormal().fit(houses[["price", "area"]]).save("named")
    be.MvNormal().fit(houses[["area", "price"]].to_numpy()).save("bare")
    be.Categorical().fit(houses["town"]).save("towns")
    be.Multinomial().fit([[1, 2], [3, 2]]).save("counts")
    for name in ("named", "bare", "towns"):
        assert cli("update", name, data).status == 0
        assert be.load(name).n == 80
    assert predict("named", data)["mean(area)"][0] == pytest.approx(houses["area"].mean())
    assert predict("bare", data)["mean(0)"][0] == pytest.approx(houses["area"].mean())
    assert predict("towns", data)["p(a)"][39] == pytest.approx(21 / 83)
    assert predict("counts", data, "--trials", 10)["mean(1)"][0] == pytest.approx(5)


def test_predictions_without_a_closed_form(write, predict):
    fit = be.parse("Poisson(mu=LogNormal(mu=1, sigma=2))").fit([3, 0, 7, 2, 5])
    fit.save("f")
    table = predict("f", write("a.csv", "t\n2\n1\n2\n"), "--exposure", "t", "--seed", 1)
    rate = fit.posterior(seed=1)["mu"].mean()
    assert list(table["mean"]) == pytest.approx([2 * rate, rate, 2 * rate])


def test_a_classifier(cli, write, predict, houses):
    write("a.csv", houses[:30].assign(id=[f"h{i}" for i in range(30)]))
    options = ["--target", "town", "--ignore", "id", "--reject-cost", 0.4, "--model", "naive"]
    assert cli("classify", "a.csv", *options, "--save", "f").status == 0
    run = cli("update", "f", write("b.csv", houses[30:]), "--save", "g")
    assert "40 rows in 3 classes" in run.out
    assert len(be.load("f").classes_) == 2
    X = houses.drop(columns="town")
    whole = be.NaiveBayes(reject_cost=0.4).fit(X, houses["town"])
    table = predict("g", write("c.csv", X))
    np.testing.assert_allclose(table[["p(a)", "p(b)", "p(c)"]], whole.predict_proba(X), 1e-10)
    assert list(table["rejected"]) == list(whole.decide(X)["rejected"])
    assert list(table["label"]) == list(whole.predict(X))


def test_unknown_categories_are_counted_once(cli, write):
    be.NaiveBayes().fit(pd.DataFrame({"sky": list("aabb")}), [0, 0, 1, 1]).save("f")
    run = cli("predict", "f", write("a.csv", "sky\na\nz\nq\n"))
    assert run.err.count("unknown category") == 1
    assert "2 values" in run.err


def test_a_text_classifier(cli, write, predict):
    mail = pd.DataFrame({"body": ["cheap pills", "lunch, at noon"], "kind": ["spam", "ham"]})
    be.TextClassifier(weighting="counts").fit(mail["body"], mail["kind"]).save("f")
    be.TextClassifier().fit(mail["body"], mail["kind"]).save("tuned")
    write("a.csv", "body,kind\nbig prize,spam\n")
    assert cli("update", "f", "a.csv", "--target", "kind").status == 0
    assert list(predict("f", write("b.csv", "body\nprize\nlunch?\n"))["label"]) == ["spam", "ham"]
    assert "cannot be updated" in cli("update", "tuned", "a.csv", "--target", "kind").err


def test_output_is_safe_in_a_spreadsheet(cli, write):
    labels = ["=1+1", "@x", "-2", "a;+b", "\x1b]0;t\x07"]
    be.NaiveBayes().fit(np.arange(10.0)[:, None], labels * 2).save("f")
    write("a.csv", pd.DataFrame({"x": [1.5] * 5, "=id": labels}))
    assert cli("predict", "f", "a.csv", "-c", "x", "--keep", "=id", "-o", "p.csv").status == 0
    table = pd.read_csv("p.csv")
    assert list(table["'=id"]) == ["'=1+1", "'@x", "-2", "a;'+b", " ]0;t "]
    assert "p(a;'+b)" in table


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("fit Poisson a.csv -c n --save a.csv", "an input"),
        ("fit Poisson a.csv -c n --save link", "an input"),
        ("fit Poisson a.csv -c n --save no/f", "no folder"),
        ("fit Poisson a.csv -c n --target x", "not --target"),
        ("fit Poisson a.csv -c n --trials 3", "no --trials"),
        ("fit Normal a.csv -c n --shared sigma", "needs --by"),
        ("fit LinearRegression a.csv", "needs --target"),
        ("fit LinearRegression a.csv --target x -c X", "cannot be a predictor"),
        ("fit Normal a.csv -c gap", "all 2 lack a value in 'gap'"),
        ("fit none.py a.csv", "no model file"),
        ("fit none.py a.csv --save g", "takes no --save"),
        ("fit Normal none.csv", "No such file"),
        ("fit Normal a.csv --encoding utf-99", "no encoding"),
        ("predict f a.csv -o f", "an input"),
        ("predict f a.csv -o a.csv", "an input"),
        ("predict f a.csv --prob 95", "between 0 and 1"),
        ("predict f a.csv --exposure x -o p.csv", "line 3"),
        ("predict a.csv f", "not a fit saved"),
        ("update f f", "an input"),
        ("update f a.csv --save a.csv", "an input"),
        ("update f a.csv -c x", "line 2 of a.csv, the value is 1.5"),
        ("update f a.csv -c n --by g", "no groups"),
    ],
)
def test_a_refusal_changes_no_file(cli, write, tmp_path, command, message):
    write("a.csv", "g,n,x,gap\na,1,1.5,\nb,2,-1,\n")
    (tmp_path / "link").symlink_to("a.csv")
    be.Poisson().fit([1, 2]).save("f")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    run = cli(*command.split())
    assert run.status == 2
    assert message in run.err
    (tmp_path / ".f.lock").unlink(missing_ok=True)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_an_update_does_not_overwrite_another(cli, write, monkeypatch):
    from bayes_est.cli.stored import StoredFit

    be.Poisson().fit([1, 2]).save("f")
    monkeypatch.setattr(StoredFit, "add", lambda *_: (1, be.Poisson().fit([1, 2, 3]).save("f")))
    assert "changed while" in cli("update", "f", write("a.csv", "4\n")).err
    assert be.load("f").n == 3


def test_an_update_that_is_still_improper_has_succeeded(cli, write):
    be.Normal().fit([5]).save("f")
    run = cli("update", "f", write("a.csv", "5\n"))
    assert (run.status, be.load("f").n) == (0, 2)
    assert "improper" in run.err


def test_shared_and_yes_or_no(cli, write, houses, presented):
    write("a.csv", houses.assign(sold=np.where(houses["area"] > 90, "Yes", "no")))
    cli("fit", "Normal", "a.csv", "-c", "price", "--by", "town", "--shared", "sigma")
    cli("fit", "Bernoulli", "a.csv", "-c", "sold")
    assert presented[0].estimator == be.Normal(shared=["sigma"])
    assert presented[1].digest.shaped.successes == (houses["area"] > 90).sum()


def test_a_model_file(cli, write):
    write("a.csv", "note;won\nx;yes\ny;no\nz;yes\n")
    write(
        "coin.py",
        "import pymc as pm\n\ndef build(data):\n    with pm.Model() as model:\n"
        "        pm.Bernoulli('y', pm.Beta('p', 1, 1), observed=data['won'])\n    return model\n",
    )
    run = cli("fit", "coin.py", "a.csv", "--seed", 1)
    assert run.status == 0
    assert "0.600" in run.out


def test_a_report_from_a_sample_of_the_rows(cli, tmp_path):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"y": rng.poisson(3, 150_000), "g": rng.integers(2, size=150_000)})
    frame.to_parquet("a.parquet")
    run = cli("report", "Poisson", "a.parquet", "--by", "g", "--missing", "-1", "--seed", 1)
    assert run.status == 0
    assert "150,000 rows in 2 groups" in run.out
    page = (tmp_path / "report.html").read_text()
    assert "--missing -1" in page
    assert "sample of" in page


def test_a_fit_with_exposure_never_assumes_it_for_later_rows(cli, write, predict):
    fit = be.Poisson().fit(pd.Series([30, 50], name="events"), exposure=[100, 300])
    with pytest.raises(be.DataError, match="exposure="):
        fit.update([20])
    assert fit.update([20], exposure=1).exact()["mu"].mean() == pytest.approx(100.5 / 401)
    fit.save("rate.nc")
    later = write("later.csv", "events,years\n20,100\n")
    for command in ("update", "predict"):
        done = cli(command, "rate.nc", later)
        assert done.status == 2 and "--exposure" in done.err
    predicted = predict("rate.nc", later, "--exposure", "years")
    assert predicted["mean"][0] == pytest.approx(80.5 / 4)


@pytest.mark.parametrize("form", ["to_parquet", "to_csv"])
@pytest.mark.parametrize("zone", [None, "Europe/Paris"])
def test_dates_in_a_file_are_no_categories_unless_declared(cli, presented, form, zone):
    days = pd.date_range("2024-01-01", periods=3, tz=zone).repeat(3)
    getattr(pd.DataFrame({"day": days, "y": np.arange(9.0) ** 2}), form)("a", index=False)
    run = cli("fit", "LinearRegression", "a", "--target", "y")
    assert run.status == 2 and "day holds dates" in run.err
    cli("fit", "LinearRegression", "a", "--target", "y", "--labels", "day")
    assert len(presented[0].labels) == 3


def test_levels_that_look_like_numbers(cli, write, predict, presented):
    write("a.csv", "version,y\n3.1,1\n3.10,11\n3.1,2\n3.10,12\n")
    cli("fit", "LinearRegression", "a.csv", "--target", "y", "--labels", "version", "--save", "f")
    assert cli("update", "f", write("b.csv", "version,y\n3.1,3\n3.10,13\n")).status == 0
    assert list(predict("f", "b.csv")["mean"]) == pytest.approx([2, 12])
