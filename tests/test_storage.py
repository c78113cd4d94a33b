import zipfile

import numpy as np
import pytest

from lookalike import storage
from lookalike.storage import Record


@pytest.fixture
def record():
    arrays = {"rows": np.arange(12.0).reshape(3, 4).T, "none": np.zeros((0, 3), np.int8)}
    part = Record("inner", {"名": [1, None]}, {"flag": np.array(True)})
    return Record("outer", {"p": 2.5}, arrays, {"part": part})


@pytest.fixture
def path(tmp_path, record):
    storage.save(tmp_path / "a.look", record)
    return tmp_path / "a.look"


def test_a_record_comes_back_mapped_and_aligned(path, record):
    loaded = storage.load(path)
    assert (loaded.kind, loaded.meta) == ("outer", {"p": 2.5})
    assert loaded.parts["part"].meta == {"名": [1, None]}
    assert loaded.parts["part"].arrays["flag"].shape == ()
    assert loaded.arrays["none"].shape == (0, 3)
    rows = loaded.arrays["rows"]
    np.testing.assert_array_equal(rows, record.arrays["rows"])
    assert not rows.flags.writeable
    assert rows.ctypes.data % 64 == 0


def test_numpy_reads_the_file(path, record):
    with np.load(path) as archive:
        np.testing.assert_array_equal(archive["0"], record.arrays["rows"])


def test_every_truncation_is_refused(path):
    whole = path.read_bytes()
    for length in range(0, len(whole), 7):
        path.write_bytes(whole[:length])
        with pytest.raises(ValueError, match=r"truncated|not a lookalike file"):
            storage.load(path)


def test_a_foreign_file_is_refused(tmp_path):
    np.savez(tmp_path / "other.npz", rows=np.ones(3))
    with pytest.raises(ValueError, match="not a lookalike file"):
        storage.load(tmp_path / "other.npz")


def test_a_newer_file_is_refused(tmp_path):
    with zipfile.ZipFile(tmp_path / "new.look", "w") as zipped:
        zipped.writestr(storage.SIGNATURE, str(storage.FORMAT_VERSION + 1))
    with pytest.raises(ValueError, match="newer lookalike"):
        storage.load(tmp_path / "new.look")


def test_objects_are_never_stored(tmp_path):
    with pytest.raises(TypeError, match="only numbers"):
        storage.save(tmp_path / "a.look", Record("x", arrays={"a": np.array([{}])}))


def test_a_failed_write_keeps_the_earlier_file(path):
    before = path.read_bytes()

    def write_half():
        with storage.atomic_path(path) as draft:
            draft.write_bytes(b"half")
            raise OSError("No space left on device")

    with pytest.raises(OSError, match="No space"):
        write_half()
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


def test_a_private_file_stays_private(path, record):
    path.chmod(0o600)
    storage.save(path, record)
    assert path.stat().st_mode & 0o777 == 0o600
