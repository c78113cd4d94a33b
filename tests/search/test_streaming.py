"""Building an index part by part, and searching it from its file."""

import errno
import mmap
import os
import shutil
import signal
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from scipy import sparse

import lookalike as la
from lookalike.search import paging
from tests.search import oracle

ROWS = np.random.default_rng(0).integers(0, 4, (1000, 6)).astype(np.float32)
NAMES = list("abcdef")


def saved(path, rows):
    path.parent.mkdir(exist_ok=True)
    if path.suffix == ".npy":
        np.save(path, rows)
    else:
        (rows if isinstance(rows, pl.DataFrame) else pl.DataFrame(rows, NAMES)).write_parquet(path)
    return path


def reusing_one_buffer(rows):
    buffer = np.empty((50, rows.shape[1]), rows.dtype)
    for start in range(0, len(rows), 50):
        buffer[:] = rows[start : start + 50]
        yield buffer


def in_a_folder(folder, suffix):
    for at, rows in enumerate([ROWS[:0], *np.array_split(ROWS, 11)]):
        saved(folder / "rows" / f"part.{at}{suffix}", rows)
    saved(folder / "rows" / f".draft{suffix}", ROWS)
    return folder / "rows"


def with_lists(folder, rows):
    frame = pl.DataFrame({"id": np.arange(1000), "text": ["x"] * 1000, "vector": rows})
    return saved(folder / "v[1].parquet", frame)


SOURCES = {
    "npy": lambda at: str(saved(at / "a.npy", ROWS)),
    "Fortran, big-endian": lambda at: saved(at / "a.npy", np.asfortranarray(ROWS.astype(">i2"))),
    "npy folder": lambda at: in_a_folder(at, ".npy"),
    "Parquet folder": lambda at: in_a_folder(at, ".parquet"),
    "mixed list": lambda at: [
        saved(at / "b.npy", ROWS[:1].astype(np.uint8)),
        saved(at / "c.parquet", ROWS[1:450]),
        saved(at / "a.parquet", pl.DataFrame(ROWS[450:], NAMES)[NAMES[::-1]]),
    ],
    "arrays in Parquet": lambda at: with_lists(at, ROWS),
    "lists in Parquet": lambda at: with_lists(at, ROWS.tolist()),
    "array": lambda at: ROWS,
    "list of lists": lambda at: ROWS.tolist(),
    "frame": lambda at: pl.DataFrame(ROWS, NAMES),
    "list of batches": lambda at: [ROWS[:0], ROWS[:7].astype(np.int8), ROWS[7:]],
    "one buffer": lambda at: reusing_one_buffer(ROWS),
}


@pytest.mark.parametrize("source", SOURCES)
def test_every_source_gives_the_same_index(source, tmp_path):
    index = la.Index.build(SOURCES[source](tmp_path), tmp_path / "index", part_rows=300)
    assert len(index.plan().splitlines()) == 4
    assert (index.rows == ROWS).all()
    oracle.assert_nearest(index.search(ROWS[:20], 30), ROWS[:20], ROWS)


@pytest.mark.parametrize("source", SOURCES)
def test_every_source_gives_queries_too(source, tmp_path):
    index, reports = la.Index(pl.DataFrame(ROWS[::3], NAMES)), []
    batches = index.search_batches(
        SOURCES[source](tmp_path), 3, batch_rows=300, progress=lambda *at: reports.append(at)
    )
    found = [np.concatenate(each) for each in zip(*batches, strict=True)]
    np.testing.assert_equal(found, index.search(ROWS, 3))
    assert reports[-1] in [(1000, 1000), (1000, None)]


@pytest.mark.parametrize(("metric", "p"), [("cosine", None), ("dot", None), ("manhattan", None)])
def test_many_parts_answer_as_one(metric, p, tmp_path):
    rows = np.random.default_rng(1).normal(size=(900, 40)).round()
    indexes = (
        la.Index(rows, metric, p),
        la.Index.build(rows, tmp_path / "a", metric, p, part_rows=200),
    )
    for index in indexes:
        index.remove(np.r_[0:150, 400:600, 777])
        index.add(rows[:10])
    indexes[1].save(tmp_path / "a")
    indexes = *indexes, la.load(tmp_path / "a")
    mask, radii = np.arange(910) % 3 > 0, indexes[0].search(None, 4)[0][:, -1]
    for ask in (
        lambda index: index.search(rows[:30], 250, mask),
        lambda index: index.search(None, 5, mask),
        lambda index: [
            *map(np.vstack, zip(*index.search_batches(k=5, batch_rows=77), strict=True))
        ],
        lambda index: index.within_flat(None, radii),
        lambda index: index.take([909, 150, 899, 150]),
        lambda index: [number in index for number in (-1, 0, 150, 777, 909, 910, 2**70, "a")],
    ):
        for index in indexes[1:]:
            np.testing.assert_equal(ask(index), ask(indexes[0]))
    assert (indexes[2].take([909, 150, 899]) == rows[[9, 150, 899]]).all()
    assert indexes[2].take([]).shape == (0, 40)
    with pytest.raises(ValueError, match="row 777 is not in the index"):
        indexes[2].take([150, 777])


def test_memory_follows_the_part_and_not_the_whole(tmp_path):
    rows = np.random.default_rng(0).normal(size=(40_000, 200)).astype(np.float32)
    path, few = saved(tmp_path / "rows.npy", rows), np.arange(40_000) % 4000 == 0

    def work(source):
        index = la.Index.build(source, tmp_path / "index", part_rows=1000)
        index.save(tmp_path / "copy")
        next(index.search_batches(batch_rows=100))
        index.take([0, len(index) - 1])
        index.search(None, 1, few[: len(index)])

    work(rows[:4001])  # imports and compiles
    tracemalloc.start()
    try:
        work(path)
        assert tracemalloc.get_traced_memory()[1] < rows.nbytes / 4
    finally:
        tracemalloc.stop()


@pytest.mark.skipif(not Path("/proc/self/smaps").exists(), reason="reads Linux's memory map")
def test_rows_are_read_without_their_surroundings_during_a_search(tmp_path, monkeypatch):
    def scattered_bytes():
        entries = Path("/proc/self/smaps").read_text().split(str(tmp_path / "index"))[1:]
        flags = [(int(e.split()[1]), e.split("VmFlags:")[1].splitlines()[0]) for e in entries]
        return 1024 * sum(size for size, names in flags if "rr" in names.split())

    monkeypatch.setattr(paging, "_LEAST_BYTES", 1)
    monkeypatch.setattr(paging, "_SEEK_BYTES", 2**16)
    rows, seen = np.random.default_rng(0).normal(size=(6000, 256)), []
    index = la.Index.build(rows, tmp_path / "index", part_rows=3000)
    for queries in (rows[:1], rows[:200]):
        index.search(queries, 1, progress=lambda *_: seen.append(scattered_bytes()))
    assert rows.nbytes <= seen[0] <= rows.nbytes + 4 * mmap.PAGESIZE
    assert seen[-1] == 0  # so many queries read most pages anyway
    assert scattered_bytes() == 0


def spoilt(rows):
    rows = rows.copy()
    rows[345, 2] = np.nan
    return rows


def cut_short(path):
    os.truncate(path, path.stat().st_size - 99)
    return path


FAULTS = {
    r"b\.npy holds NaN at row 345, column 2": lambda at: [
        saved(at / "a.npy", ROWS),
        saved(at / "b.npy", spoilt(ROWS)),
    ],
    "NaN at row 1345, column 2": lambda at: iter([ROWS, spoilt(ROWS)]),
    r"a\.parquet holds NaN at row 345": lambda at: saved(
        at / "a.parquet", pl.DataFrame(spoilt(ROWS), NAMES).fill_nan(None).cast(pl.Int8)
    ),
    r"parquet holds NaN at row 999": lambda at: with_lists(at, [*ROWS[1:].tolist(), None]),
    r"cannot read .*parquet": lambda at: with_lists(at, [*ROWS[1:].tolist(), [1.0]]),
    r"5 columns in .*b\.npy, 6 in": lambda at: [
        saved(at / "a.npy", ROWS),
        saved(at / "b.npy", ROWS[:, :5]),
    ],
    "5 columns in the rows from 1,000": lambda at: [ROWS, ROWS[:, :5]],
    r"b\.parquet has no column 'f'": lambda at: [
        saved(at / "a.parquet", ROWS),
        saved(at / "b.parquet", pl.DataFrame(ROWS[:, :5], NAMES[:5])),
    ],
    "column 'a' of .* holds String": lambda at: saved(at / "a.parquet", pl.DataFrame({"a": ["x"]})),
    "is damaged": lambda at: cut_short(saved(at / "a.npy", ROWS)),
    "as Parquet": lambda at: cut_short(saved(at / "a.parquet", ROWS)),
    "must be 2-D": lambda at: saved(at / "a.npy", ROWS[0]),
    "must be real numbers": lambda at: saved(at / "a.npy", ROWS.astype(str)),
    "holds no .npy or .parquet files": lambda at: at,
    "has no rows": lambda at: iter([]),
    "rows has no rows": lambda at: [ROWS[:0]],
    "no rows": lambda at: saved(at / "a.npy", ROWS[:0]),
    "only dense rows": lambda at: sparse.csr_array(ROWS),
}


@pytest.fixture
def earlier(tmp_path):
    """An index file that must stay as it is."""
    path = tmp_path / "out" / "index"
    path.parent.mkdir()
    la.Index(ROWS[:5]).save(path)
    before = path.read_bytes()
    yield path
    assert path.read_bytes() == before


@pytest.mark.parametrize("message", FAULTS)
def test_a_fault_is_named_and_the_earlier_file_stays(message, tmp_path, earlier):
    with pytest.raises((ValueError, TypeError), match=message):
        la.Index.build(FAULTS[message](tmp_path), earlier, part_rows=300)
    assert list(earlier.parent.iterdir()) == [earlier]


def test_columns_can_be_chosen_and_pandas_index_is_not_one(tmp_path):
    frame = pl.DataFrame(ROWS, NAMES).with_row_index("__index_level_0__")
    path = saved(tmp_path / "a.parquet", frame)
    assert la.Index.build(path, tmp_path / "index").columns == NAMES
    index = la.Index.build(path, tmp_path / "index", columns=["c", "a"])
    assert (index.rows == ROWS[:, [2, 0]]).all()
    assert not next(index.search_batches(path, 1))[0].any()


def test_an_input_is_never_overwritten_and_a_small_disk_is_seen_at_once(tmp_path, monkeypatch):
    path = saved(tmp_path / "a.npy", ROWS)
    with pytest.raises(ValueError, match="is an input"):
        la.Index.build(tmp_path, path)
    usage = shutil.disk_usage(tmp_path)._replace(free=1000)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    with pytest.raises(OSError, match="GB are free") as raised:
        la.Index.build(path, tmp_path / "index")
    assert raised.value.errno == errno.ENOSPC


HALFWAY = """
import os, resource, signal, sys, numpy as np, lookalike as la

def batches():
    for at in range(20):
        if at == 10 and sys.argv[2] == "kill":
            os.kill(os.getpid(), signal.SIGKILL)
        if at == 10:  # from here on, writing fails as it does on a full disk
            resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
        yield np.full((9, 300), at)

la.Index.build(batches(), sys.argv[1], part_rows=9)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's limits and nameless files")
@pytest.mark.parametrize("how", ["kill", "full"])
def test_a_kill_or_a_full_disk_leaves_the_earlier_file_and_nothing_else(how, earlier):
    ended = subprocess.run([sys.executable, "-c", HALFWAY, earlier, how], capture_output=True)
    assert ended.returncode == (-signal.SIGKILL if how == "kill" else 1)
    assert (b"File too large" in ended.stderr) == (how == "full")
    assert list(earlier.parent.iterdir()) == [earlier]
