from types import SimpleNamespace

import pytest

from bayes_est.cli import main


@pytest.fixture
def cli(capsys):
    """Runs the command in this process, and returns its status and what it printed."""

    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        return SimpleNamespace(status=stop.value.code or 0, out=out, err=err)

    return run
