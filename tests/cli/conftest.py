from types import SimpleNamespace

import pytest

from bayes_est.cli import main, results


@pytest.fixture
def cli(capsys):
    """Runs the command in this process, and returns its status and what it printed."""

    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        return SimpleNamespace(status=stop.value.code or 0, out=out, err=err)

    return run


@pytest.fixture
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def write(tmp_path):
    def to_file(name, content):
        text = content if isinstance(content, str) else content.to_csv(index=False)
        (tmp_path / name).write_text(text, encoding="utf-8")
        return name

    return to_file


@pytest.fixture
def presented(monkeypatch):
    """The fits that the commands would have sampled and printed."""
    fits = []
    monkeypatch.setattr(results, "present", lambda fit, *_: fits.append(fit) or results)
    monkeypatch.setattr(results, "check", None, raising=False)
    monkeypatch.setattr(results, "exit_status", lambda _: 0)
    return fits
