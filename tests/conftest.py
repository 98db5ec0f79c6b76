import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

pytest.register_assert_rewrite("naive", "support")

# Without deadlines or health checks, because any example may be the one that compiles a kernel.
settings.register_profile(
    "quick", max_examples=40, derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.register_profile("long", settings.get_profile("quick"), max_examples=1000)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def data_folder():
    """The folder of real data sets, which are not part of the repository."""
    folder = os.environ.get("FASTKNN_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("set FASTKNN_DATA to the folder of real data sets (see docs/testing.md)")
    return Path(folder)
