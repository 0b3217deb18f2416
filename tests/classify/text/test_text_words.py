import unicodedata
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bayes_est as be
from bayes_est.classify.text import words as text_words
from bayes_est.classify.text.words import Tokeniser, split


def bags(texts, tokeniser=Tokeniser()):  # noqa: B008
    found = tokeniser.count(texts)
    rows = found.counts.toarray()
    return [{t: c for t, c in zip(found.terms, row, strict=True) if c} for row in rows]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Don't_stop—NOW!\r\n", "don t stop now"),
        ("STRASSE Straße", "strasse strasse"),
        (unicodedata.normalize("NFD", "Café") + " CAFÉ", "café café"),
        ("ΟΔΟΣ οδος", "οδοσ οδοσ"),
        ("हिन्दी भाषा", "हिन्दी भाषा"),
        ("ＡＢＣ ﬁn", "abc fin"),
        ("\ufeffsoft\xadware\u200bupdate", "software update"),
        ("東京都", "東 京 都 東京 京都"),
        ("$5 £5 ok👍", "$ 5 £ 5 ok 👍"),
        ("a\0b \ud83d c " + "x" * 65, "a b c"),
        ("", ""),
    ],
    ids=ascii,
)
def test_words(text, words):
    assert bags([text]) == [Counter(words.split())]


@settings(max_examples=200)
@given(st.lists(st.text() | st.text("aB 9.$é\u0301東京ßİ\n"), max_size=4))
def test_counting_in_bulk_equals_the_definition(texts):
    assert bags(texts) == [Counter(split(text)) for text in texts]


def test_batches_share_one_vocabulary(monkeypatch):
    texts = ["one two", "", "two three three", "four one"]
    whole = bags(texts)
    monkeypatch.setattr(text_words, "_CHARACTERS_AT_ONCE", 4)
    assert bags(texts) == whole


def test_stop_words_go_before_stemming():
    english = Tokeniser.of("english", True, None)
    assert bags(["Because he runs, running becomes running"], english) == [{"run": 3}]
    assert english.count(["runs running running"]).spellings == ["running"]
    german = Tokeniser.of(["DIE", "für"], None, "German")
    assert bags(["Die Häuser FÜR Haus"], german) == [{"haus": 2}]
    assert bags(["Häuser"], Tokeniser.of(None, False, "german")) == [{"häuser": 1}]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((None, None, "klingon"), "no stemmer"),
        (("french", None, None), "list of words"),
        ((True, None, "french"), "list of words"),
        (([1], None, None), "stop_words must"),
        ((None, 3, None), "stem must"),
    ],
)
def test_bad_options(arguments, message):
    with pytest.raises(be.ModelError, match=message):
        Tokeniser.of(*arguments)


@pytest.mark.parametrize("stem", [True, False])
def test_turkish_has_two_kinds_of_i(stem):
    turkish = Tokeniser.of(["İÇİN"], stem, "Turkish")
    capitals, small = bags(
        ["Işık ILIK İzmir I\u0307ZMI\u0307R için", "ışık ılık izmir izmir"], turkish
    )
    assert capitals == small
    assert len(bags(["SIR sir"], turkish)[0]) == 2
    assert len(bags(["SIR sir"])[0]) == 1
