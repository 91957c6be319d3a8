import pytest

from tests.shards.support import records, write_sorted_shards


@pytest.fixture(scope="session")
def table():
    return records(3000)


@pytest.fixture(scope="session")
def shards(table, tmp_path_factory):
    """A folder of shards in every format, each of one class, with empty ones among them."""
    return write_sorted_shards(table, tmp_path_factory.mktemp("shards"))
