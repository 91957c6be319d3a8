import gc
import importlib
import os
import signal
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from hypothesis import HealthCheck, settings

import stream_nb as nb
from stream_nb.sources.transport import chunks, text_feed
from tests.support.kafka import broker as broker

pytest.register_assert_rewrite("tests.support.entry_points", "tests.support.ways")

ROOT = Path(__file__).resolve().parent.parent
DATA = Path(os.environ.get("STREAM_NB_DATA", ROOT.parent / "shared" / "data"))
CLUSTER_TESTS = {
    "test_dask.py": "dask",
    "test_spark.py": "spark",
    "test_spark_connect.py": "connect",
}

QUICK = settings(deadline=None, database=None, suppress_health_check=list(HealthCheck))
settings.register_profile("quick", QUICK, derandomize=True, max_examples=25)
settings.register_profile("thorough", QUICK, max_examples=1000)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))

# A shell's background job starts with SIGINT ignored, as would the runs that we interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)

# For the workers and the commands that they start. Idle BLAS threads spin on the others' cores.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


@pytest.hookimpl(tryfirst=True)  # before xdist reads the groups, and -m the marks
def pytest_collection_modifyitems(items):
    """The tests that need an outside system are slow, and share one worker so it starts once."""
    for item in items:
        group = "broker" if "broker" in item.fixturenames else CLUSTER_TESTS.get(item.path.name)
        if group:
            item.add_marker(pytest.mark.xdist_group(group))
            item.add_marker(pytest.mark.slow)


def pytest_collection_finish():
    """Spares each full collection a walk through every library and every test."""
    gc.freeze()


@pytest.fixture
def no_bytecode(monkeypatch):
    """Under a limit on file size, Python leaves cut .pyc files that break every later import."""
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")


@pytest.fixture(scope="session")
def real_data():
    """Reads a public data set as an Arrow table. The sets are not ours to ship."""

    def read(name):
        path = DATA / f"{name}.parquet"
        if not path.exists():
            assert not os.environ.get("STREAM_NB_REQUIRE_DATA"), f"{path} is missing"
            pytest.skip("the public data sets are absent: set STREAM_NB_DATA to their folder")
        return pq.read_table(path)

    return read


def pytest_generate_tests(metafunc):
    if "way" in metafunc.fixturenames:
        from tests.support.ways import WAYS

        metafunc.parametrize("way", WAYS.values(), ids=WAYS)


@pytest.fixture(scope="session")
def model():
    from tests.support.models import learned, penguins

    return learned(nb.NaiveBayes(), penguins())


@pytest.fixture
def snapshot(model, tmp_path):
    model.save(tmp_path / "penguins.arrow")
    return tmp_path / "penguins.arrow"


@pytest.fixture
def small_blocks(monkeypatch):
    """Makes a few kilobytes come in many blocks, as many megabytes do."""
    monkeypatch.setattr(chunks, "CHUNK_BYTES", 700)
    monkeypatch.setattr(text_feed, "SAMPLE_BYTES", 700)


@pytest.fixture(scope="session")
def kills():
    """The benchmark script, which the tests run with fewer kills."""
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(ROOT / "benchmarks")
        yield importlib.import_module("kills")


@pytest.fixture(scope="session")
def table():
    from tests.shards.support import records

    return records(3000)


@pytest.fixture(scope="session")
def shards(table, tmp_path_factory):
    """A folder of shards in every format, each of one class, with empty ones among them."""
    from tests.shards.support import write_sorted_shards

    return write_sorted_shards(table, tmp_path_factory.mktemp("shards"))
