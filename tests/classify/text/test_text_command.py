import io
import json
import unicodedata

import pandas as pd
import pytest

import bayes_est as be
from bayes_est.cli import main

PETS = {
    "chat": ["le chat ronronne", "un chaton miaule", "les chats ronronnent", "il miaule, le chat"],
    "chién": ["le chien aboie", "un chiot jappe", "les chiens aboient", 'il "jappe",\nle chien'],
}
TABLE = pd.DataFrame([(k, text) for k, v in PETS.items() for text in v], columns=["pet", "body"])


@pytest.fixture
def run(capsys):
    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return stop.value.code or 0, *capsys.readouterr()

    return run


def folder_of(root, documents, encoding="utf-8"):
    for label, texts in documents.items():
        (root / label / "nested").mkdir(parents=True)
        for i, text in enumerate(texts):
            (root / label / ("nested" if i % 2 else "") / f"{i}.txt").write_text(text, encoding)
    return root


def test_a_folder_and_a_column_give_the_python_model(run, tmp_path):
    folder = folder_of(tmp_path / "pets [1]", PETS, "utf-8-sig")
    (folder / "chat" / ".DS_Store").write_bytes(b"\0\xff")
    (folder / "README").write_text("not a document")
    TABLE.to_csv(tmp_path / "pets.csv", index=False, sep=";")
    expected = be.TextClassifier(language="french").fit(TABLE.body, TABLE.pet)
    for source in ([folder], [tmp_path / "pets.csv", "--target", "PET", "--text", "body"]):
        saved = tmp_path / "pets.nc"
        status, _, err = run("classify", *source, "--language", "french", "--save", saved)
        assert (status, "README" in err) == (0, source == [folder])
        found = be.load(saved).predict_proba(TABLE.body)
        assert found == pytest.approx(expected.predict_proba(TABLE.body))
    status, out, _ = run("predict", saved, tmp_path / "pets.csv")
    assert (status, list(pd.read_csv(io.StringIO(out)).label)) == (0, list(TABLE.pet))
    status, _, err = run("update", saved, tmp_path / "pets.csv", "--again")
    assert (status, "weighting='counts'" in err) == (2, True)


def test_test_folders_may_be_spelled_otherwise(run, tmp_path):
    other = {unicodedata.normalize("NFD", label.upper()): texts for label, texts in PETS.items()}
    test = folder_of(tmp_path / "test", {label: [f"{t[0]} encore"] for label, t in other.items()})
    status, out, _ = run("classify", folder_of(tmp_path / "train", PETS), "--test", test, "--json")
    assert (status, json.loads(out)["rules"]["bayes"]["accuracy"]) == (0, 1)


def test_unclear_folders_name_the_option(run, tmp_path):
    legacy = folder_of(tmp_path / "legacy", {"a": ["été", "thé"], "b": ["où", "là"]}, "cp1252")
    twice = folder_of(tmp_path / "twice", PETS | {" chat": ["miaou"]})
    for folder, option, value in ((legacy, "--encoding", "cp1252"), (twice, "--spelling", "merge")):
        status, _, err = run("classify", folder)
        assert (status, option in err) == (2, True)
        status, out, _ = run("classify", folder, option, value, "--json")
        assert (status, len(json.loads(out)["classes"])) == (0, 2)
    status, _, err = run("classify", legacy / "a" / "nested")
    assert (status, "subfolder" in err) == (2, True)


def test_report_shows_telling_words_and_no_document(tmp_path):
    filler = " ".join(f"word{i}" for i in range(300))
    texts, labels = [f"{text} {filler}" for text in TABLE.body], ["<i>"] * 4 + ["dog"] * 4
    clf = be.TextClassifier().fit(texts, labels)
    new = ["il ronronne bien trop fort", "un chien aboie", "inconnu"]
    page = clf.report(tmp_path / "text.html", new, ["dog"] * 3).read_text()
    assert "<td>&lt;i&gt;</td><td>chat, miaule" in page
    assert "What decided the surest mistakes" in page
    assert "class prior to go by: 1 document" in page
    assert "trop fort" not in page
