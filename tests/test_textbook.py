import pytest

from reports import textbook
from reports.textbook import topic
from reports.textbook.__main__ import main
from reports.textbook.classification import other_routes
from reports.textbook.examples import study


# The learning curves take a thousand fits, so only `make reports` checks them.
@pytest.mark.parametrize("chapter", [t for t in textbook.TOPICS if t is not other_routes])
def test_every_figure_holds(chapter, monkeypatch):
    monkeypatch.setattr("reports.text_accuracy.corpus_path", lambda: None)
    done = textbook.work_out(chapter)
    assert done.checks
    assert done.failures == []


def test_a_figure_that_is_off_fails_the_build(tmp_path):
    def wrong():
        checks = [
            topic.equal("a number", 1 / 189, 0.0053),
            topic.equal("not a number", 1.0, float("nan")),
            topic.equal("a label", "No", "Yes"),
            topic.simulated("a simulation", 0.8, 0.9, 0.01),
            topic.falling("a curve", [3, 2, 2]),
            topic.at_most("a bound", 2, 2.76),
            topic.equal("this one holds", 0.5, 0.5),
        ]
        return topic.Topic("Wrong", "", checks)

    with pytest.raises(SystemExit, match=r"Wrong: a number: 0\.0053, not 0\.005291"):
        main(tmp_path, [wrong], [study])
    index = (tmp_path / "index.html").read_text()
    assert "6 of 7 checks fail" in index
    assert all(
        name in index and (tmp_path / name).exists() for name in ("study.html", "textbook.html")
    )
