import os
import signal
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from hypothesis import HealthCheck, settings

ROOT = Path(__file__).resolve().parent.parent
DATA = Path(os.environ.get("STREAM_NB_DATA", ROOT.parent / "shared" / "data"))

QUICK = settings(deadline=None, database=None, suppress_health_check=list(HealthCheck))
settings.register_profile("quick", QUICK, derandomize=True, max_examples=25)
settings.register_profile("thorough", QUICK, max_examples=1000)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))

# A shell's background job starts with SIGINT ignored, as would the runs that we interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def real_data():
    """Reads a public data set as an Arrow table. The sets are not ours to ship."""

    def read(name):
        path = DATA / f"{name}.parquet"
        if not path.exists():
            pytest.skip("the public data sets are absent: set STREAM_NB_DATA to their folder")
        return pq.read_table(path)

    return read
