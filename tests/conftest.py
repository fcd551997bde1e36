import os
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


@pytest.fixture
def reference():
    """The folder of outside data with known answers."""
    if "BELLMARK_REFERENCE" not in os.environ:
        pytest.skip("BELLMARK_REFERENCE is not set")
    return Path(os.environ["BELLMARK_REFERENCE"])
