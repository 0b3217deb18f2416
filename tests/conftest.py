import json
import os
from pathlib import Path

# One thread for each test process; set before NumPy loads.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import pytest
from hypothesis import settings

pytest_plugins = ["tests.examples"]

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=15, database=None)
settings.load_profile("seeded")

ROOT = Path(__file__).parents[1]
REFERENCE_DATA = Path(os.environ.get("BAYES_EST_REFERENCE_DATA", ROOT.parent / "shared" / "data"))


@pytest.fixture(scope="session")
def root():
    return ROOT


@pytest.fixture(scope="session")
def reference_data():
    if not REFERENCE_DATA.is_dir():
        pytest.skip("no reference data; set BAYES_EST_REFERENCE_DATA to its folder")
    return REFERENCE_DATA


@pytest.fixture(scope="session")
def certified(reference_data):
    return json.loads((reference_data / "nist" / "certified.json").read_text())
