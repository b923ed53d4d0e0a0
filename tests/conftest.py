import os
from pathlib import Path

import jax
import pytest


@pytest.fixture
def x64():
    with jax.enable_x64():
        yield


@pytest.fixture(scope="session")
def data_dir():
    if not os.environ.get("JCRF_DATA"):
        pytest.skip("needs real data: set JCRF_DATA to the folder that holds it")
    return Path(os.environ["JCRF_DATA"]).resolve()
