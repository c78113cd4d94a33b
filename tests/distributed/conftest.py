import pytest


@pytest.fixture(scope="module")
def client():
    """Two worker processes."""
    pytest.importorskip("distributed")
    from lookalike.distributed import connect

    with connect(workers=2) as connected:
        yield connected
