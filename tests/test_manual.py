"""Every example in the README and the manual runs, a page at a time, in order."""

import re
import shlex
from pathlib import Path

import pytest

from bayes_est.cli import main
from bayes_est.families import REGISTRY

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    """An empty folder in which the sample models and data are where the manual says."""
    (tmp_path / "models").symlink_to(ROOT / "models")
    monkeypatch.chdir(tmp_path)
    families = dict(REGISTRY)
    yield
    REGISTRY.clear()  # a page may define a family of its own
    REGISTRY.update(families)


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "python")], ids=lambda p: p.name)
def test_python_examples(page, checkout):
    namespace = {"__name__": "manual"}
    for block in blocks(page, "python"):
        exec(compile(block, page.name, "exec"), namespace)
    assert "be" in namespace


def commands(page):
    """Those that run on the sample data. The others name files that the reader would supply."""
    lines = "".join(blocks(page, "sh")).replace("\\\n", " ").splitlines()
    words = (shlex.split(line, comments=True) for line in lines if line.startswith("bayes-est"))
    return [
        each[1:] for each in words if each[1] in ("study", "families") or "models/" in str(each)
    ]


@pytest.mark.parametrize("page", [p for p in PAGES if commands(p)], ids=lambda page: page.name)
def test_commands(page, checkout):
    for arguments in commands(page):
        with pytest.raises(SystemExit) as stop:
            main(arguments)
        assert not stop.value.code, arguments


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
