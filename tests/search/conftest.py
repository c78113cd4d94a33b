import pytest

from tests.search import paths


@pytest.fixture(params=paths.METHODS)
def method(request):
    with paths.forced(request.param):
        yield request.param
