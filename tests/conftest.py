import gc
import os
import signal
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

# No deadline: the first example of a run may have to compile.
settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

# Compiling makes very many objects and little garbage.
gc.set_threshold(200_000)

# A job that a shell starts in the background ignores Ctrl-C, and tests of it would never end.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def reference():
    """The folder of outside data with known answers."""
    if "BELLMARK_REFERENCE" not in os.environ:
        pytest.skip("BELLMARK_REFERENCE is not set")
    return Path(os.environ["BELLMARK_REFERENCE"])
