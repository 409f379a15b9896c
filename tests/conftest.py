import os
import sys

import pytest
from hypothesis import settings

os.environ["MPLBACKEND"] = "Agg"
settings.register_profile("quick", derandomize=True, max_examples=25, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def single_precision_jax():
    """As JAX starts. PyTensor turns double precision on for the whole process."""
    if "jax" in sys.modules:
        sys.modules["jax"].config.update("jax_enable_x64", False)
