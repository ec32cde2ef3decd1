import subprocess
import sys
import textwrap
from pathlib import Path

import arrow_gbdt as gbdt
import numpy as np
import pandas as pd
import pytest


@pytest.fixture(scope="session")
def repository():
    return Path(__file__).parents[2]


@pytest.fixture(scope="session")
def shared_frame():
    rng, n = np.random.default_rng(0), 2000
    a, b = rng.normal(size=(2, n))
    town = rng.choice(["Ayr", "Bath", "Cork"], n)
    y = 2 * a + (town == "Cork") + rng.normal(size=n) / 4
    return pd.DataFrame({"a": a, "b": np.where(b > 1, np.nan, b), "town": town, "y": y})


@pytest.fixture
def frame(shared_frame):
    """`y` follows `a` and `town`. `b` is noise, with gaps."""
    return shared_frame.copy()


@pytest.fixture(scope="session")
def model(shared_frame):
    return gbdt.train(shared_frame, label="y", rounds=20)


@pytest.fixture(scope="session")
def classifier(shared_frame):
    sizes = np.select([shared_frame.y < -1, shared_frame.y < 1], ["low", "mid"], "high")
    return gbdt.train(shared_frame.assign(y=sizes), label="y", rounds=10)


@pytest.fixture
def run_python(tmp_path):
    """Runs a script in a new interpreter, and gives what it prints."""

    def run(script):
        command = [sys.executable, "-c", textwrap.dedent(script)]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=300)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    return run
