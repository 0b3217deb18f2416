"""The parts of a page, and its rendering. Every string is escaped by the template."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import Literal

import jinja2

from bayes_est.base.version import __version__
from bayes_est.storage.output import replacing

type Tone = Literal["good", "bad", "caution", "plain"]

ROWS_OPEN, ROWS_LISTED = 16, 1000


@dataclass(frozen=True)
class Text:
    text: str


@dataclass(frozen=True)
class Code:
    text: str


@dataclass(frozen=True)
class FileLink:
    text: str
    target: str
    """A file beside the page."""


@dataclass(frozen=True)
class Table:
    """A long table shows its first rows and folds the rest away."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    caption: str = ""
    text_columns: int = 1
    """How many leading columns are words; the others are numbers."""
    flagged: Sequence[int] = ()


@dataclass(frozen=True)
class Picture:
    source: str
    """A data URI."""
    description: str


@dataclass(frozen=True)
class Pictures:
    """Side by side where there is room, stacked where there is not."""

    pictures: Sequence[Picture]
    caption: str = ""


type Item = Text | Code | FileLink | Table | Pictures


@dataclass(frozen=True)
class Finding:
    text: str
    tone: Tone = "plain"


@dataclass(frozen=True)
class Section:
    title: str
    items: Sequence[Item]
    findings: Sequence[Finding] = ()
    """Shown at the top of the page."""

    @classmethod
    def not_applicable(cls, title: str, why: object) -> Section:
        return cls(title, [Text(f"This does not apply here. {why}")])


@dataclass(frozen=True)
class Page:
    title: str
    subtitle: str
    headline: str
    explanation: str
    tone: Tone
    sections: Sequence[Section] = field(default_factory=list)
    answers: Sequence[tuple[str, str, Tone]] = ()
    """What the page opens with, before its own headline: each a headline, its text and a tone."""

    def html(self) -> str:
        environment = jinja2.Environment(
            loader=jinja2.PackageLoader("bayes_est.reporting"),
            autoescape=True,
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        environment.filters["kind"] = lambda item: type(item).__name__
        order = ["bad", "caution", "plain", "good"]
        findings = [finding for section in self.sections for finding in section.findings]
        return environment.get_template("page.html").render(
            page=self,
            findings=sorted(findings, key=lambda finding: order.index(finding.tone)),
            rows_open=ROWS_OPEN,
            rows_listed=ROWS_LISTED,
        )

    def write(self, path: Path) -> Path:
        html = self.html()
        with replacing(path) as temporary:
            temporary.write_text(html, encoding="utf-8", errors="replace")
        return path


def reproduction(code: str, seed: int) -> Section:
    libraries = ("pymc", "pytensor", "nutpie", "arviz", "numpy", "scipy")
    versions = ", ".join(f"{name} {version(name)}" for name in libraries)
    note = f"Seed {seed}. Made with bayes-est {__version__}, {versions}."
    return Section("Reproducing this", [Code(code), Text(note)])
