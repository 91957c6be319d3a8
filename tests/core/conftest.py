import pytest

pytest.register_assert_rewrite("tests.core.ways")

from tests.core.ways import WAYS  # noqa: E402


@pytest.fixture(params=WAYS)
def way(request):
    return WAYS[request.param]
