import pytest

from lookalike.tables import decoding


@pytest.fixture
def saved(tmp_path):
    """A function that saves text or bytes, and gives the path."""

    def save(content, encoding="utf-8", name="table.csv"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode(encoding))
        return path

    return save


@pytest.fixture
def small_blocks(monkeypatch):
    """Make a file of a few kilobytes cross as many blocks as a large one does."""
    monkeypatch.setattr(decoding, "FIRST_BLOCK_BYTES", 1000)
    monkeypatch.setattr(decoding, "BLOCK_BYTES", 1500)
    monkeypatch.setattr(decoding, "LAST_BLOCK_BYTES", 400)
