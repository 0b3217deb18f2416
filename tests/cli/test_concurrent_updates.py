import os
import subprocess
import sys
from pathlib import Path

import pytest

import bayes_est as be


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
def test_every_batch_counts_once_and_a_killed_update_blocks_none(tmp_path, root):
    command = [sys.executable, Path(__file__).with_name("crowd.py"), "4", "1"]
    env = os.environ | {"PYTHONPATH": str(root)}
    run = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    fit = be.load(tmp_path / "f")
    assert fit.groups == (0, 1, 2, 3, 4)
    assert fit.digest.statistic.count.tolist() == [2] * 5
