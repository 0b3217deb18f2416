"""Build the textbook page, the example reports and an index: `python -m reports.textbook [FOLDER]`.

Fails if a figure of the textbook is off.
"""

import sys
from pathlib import Path

from bayes_est.reporting.page import FileLink, Page, Section
from reports.manual import ROOT
from reports.textbook import TOPICS, work_out
from reports.textbook.examples import EXAMPLES
from reports.textbook.topic import page


def main(folder=ROOT / "reports" / "built", topics=TOPICS, examples=EXAMPLES):
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    done = [work_out(topic) for topic in _announced(topics)]
    book = page(done)
    book.write(folder / "textbook.html")
    links = []
    for example in _announced(examples):
        name = f"{example.__name__}.html"
        if description := example(folder / name):
            links.append(FileLink(description, name))
    sections = [
        Section(
            "The textbook", [FileLink("Expected beside computed, with pictures", "textbook.html")]
        ),
        Section("Example reports", links),
    ]
    about = "Of the textbook's figures, as computed by this version."
    index = Page("bayes_est reports", book.subtitle, book.headline, about, book.tone, sections)
    print(f"{book.headline}. See {index.write(folder / 'index.html')}")
    for topic in done:
        if topic.skipped:
            print(topic.skipped, file=sys.stderr)
    off = [f"{t.title}: {c.what}: {c.computed}, not {c.expected}" for t in done for c in t.failures]
    if off:
        raise SystemExit("\n".join(off))


def _announced(steps):
    for step in steps:
        print(f"{step.__name__}…", file=sys.stderr, flush=True)
        yield step


if __name__ == "__main__":
    main(*sys.argv[1:2])
