"""A real cluster of worker processes against one machine."""

import os
import signal
import time
from collections import Counter

import numpy as np
import pandas as pd
import polars as pl
import pytest

import lookalike as la
from lookalike.models import folders
from tests.search import oracle

da = pytest.importorskip("dask.array")

from lookalike.distributed import ShardedIndex, index, score_files  # noqa: E402

ROWS = np.random.default_rng(0).integers(0, 3, (900, 6)).astype(np.float32)  # full of ties


def assert_same_answers(sharded, single, radius):
    mask = np.arange(single.next_number) % 3 == 0
    mask[:350] = False  # whole shards have nothing to find
    for ask in (
        lambda one: one.search(ROWS[:40], 400),
        lambda one: one.search(ROWS[0], 5, mask),
        lambda one: one.search(None, 2),
        lambda one: one.search(ROWS[:0], 2),
        lambda one: one.within(ROWS[:9], radius + np.arange(9) / 10, mask),
        lambda one: one.within_flat(None, radius),
        lambda one: one.within_flat(ROWS[:0], radius),
        lambda one: (len(one), one.width, one.metric, one.p, one.columns, one.row_numbers),
        lambda one: one.take([899, 3, 450, 3]),
    ):
        np.testing.assert_equal(ask(sharded), ask(single))


@pytest.mark.parametrize(("metric", "radius"), [("euclidean", 1), ("cosine", 0.02)])
def test_a_dask_array_answers_as_one_machine(client, metric, radius):
    sharded = ShardedIndex(da.from_array(ROWS, chunks=(170, 4)), metric=metric, shards=3)
    assert_same_answers(sharded, la.Index(ROWS, metric), radius)
    oracle.assert_nearest(sharded.search(ROWS[:20], 30), ROWS[:20], ROWS, metric)


def test_files_are_shared_out_evenly_and_freed(client, tmp_path, monkeypatch):
    frame = pl.DataFrame(ROWS, list("abcdef"))
    for at, rows in enumerate([frame[:800], frame[:0], frame[800:]]):
        rows.write_parquet(tmp_path / f"{at}.parquet")
    monkeypatch.chdir(tmp_path)  # the workers stay where they were
    with ShardedIndex(".") as sharded:
        keys = [future.key for future in sharded._shards]
        homes = Counter(
            home for homes in client.who_has(sharded._shards).values() for home in homes
        )
        assert list(homes.values()) == [1, 1]
        assert_same_answers(sharded, la.Index(frame), 1)
        assert not sharded.search(frame[:5, ::-1], 1)[0].any()
    with pytest.raises(ValueError, match="closed"):
        sharded.search(ROWS)
    deadline = time.monotonic() + 30
    while any(set(keys) & set(held) for held in client.has_what().values()):
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_a_frames_columns_go_by_name(client):
    import dask.dataframe as dd

    frame = pd.DataFrame(ROWS, columns=list("abcdef"))
    expected = la.nearest(ROWS[:9], ROWS)
    for rows in (frame, dd.from_pandas(frame, 3)):
        np.testing.assert_equal(ShardedIndex(rows).search(frame.iloc[:9, ::-1]), expected)
    with pytest.raises(ValueError, match="not in files"):
        ShardedIndex(frame, columns=["a"])


def test_a_saved_index_is_mapped_by_the_workers(client, tmp_path):
    single = la.Index.build(ROWS, tmp_path / "index", part_rows=200)
    single.remove([0, 1, 2, 77, *range(200, 420), 800])
    single.save(tmp_path / "index")
    sharded = ShardedIndex(tmp_path / "index", shards=3)
    assert_same_answers(sharded, single, 1)
    with pytest.raises(ValueError, match="row 77 is not in the index"):
        sharded.take([77])
    with pytest.raises(ValueError, match="metric was settled"):
        ShardedIndex(tmp_path / "index", "cosine")


def test_chunks_of_unknown_size_and_more_shards_than_rows(client):
    rows = da.from_array(ROWS[:9], chunks=4)
    sharded, kept = ShardedIndex(rows[rows[:, 0] > 0], shards=50), ROWS[:9][ROWS[:9, 0] > 0]
    np.testing.assert_equal(sharded.search(None, len(kept) - 1), la.nearest(kept, k=len(kept) - 1))


def test_mistakes_are_named_as_on_one_machine(client, tmp_path):
    spoilt = ROWS.copy()
    spoilt[700, 3] = np.inf
    with pytest.raises(ValueError, match="inf at row 700, column 3"):
        ShardedIndex(da.from_array(spoilt, chunks=100))
    with pytest.raises(FileNotFoundError):
        ShardedIndex(tmp_path / "absent.npy")
    with pytest.raises(ValueError, match="has no rows"):
        ShardedIndex(da.zeros((0, 3)))
    with pytest.raises(ValueError, match="unknown metric"):
        ShardedIndex(ROWS, "near")
    sharded = ShardedIndex(ROWS)
    with pytest.raises(ValueError, match="k is 901, but only 900 rows"):
        sharded.search(ROWS, 901)
    with pytest.raises(ValueError, match="5 columns in queries, 6 in rows"):
        sharded.within(ROWS[:, :5], 1)
    with pytest.raises(ValueError, match="one entry for each of the 900"):
        sharded.search(ROWS, 1, np.ones(5, bool))


def test_a_model_scores_a_folder_as_it_does_each_file(client, tmp_path):
    frame = pl.DataFrame(ROWS, list("abcdef")).with_columns(
        file=pl.format("case {}", pl.int_range(900)), y=pl.col("a") > pl.col("b")
    )
    model, expected = la.fit(frame, "y", model="rules"), []
    many = pl.concat([frame] * (folders.PIECE_ROWS // 900 + 1))
    for name, rows in {"2.parquet": frame, "3.parquet": frame[:0], "10.parquet": many}.items():
        rows.write_parquet(tmp_path / name)
        expected.append(model.results(tmp_path / name, keep=["file"]))
    found = pl.concat(score_files(model, tmp_path, keep=["file"]))
    assert found.equals(pl.concat(folders.score_here(model, tmp_path, keep=["file"])))
    assert found["file"].to_list() == ["2.parquet"] * 900 + ["10.parquet"] * len(many)
    assert found[:, 1:].rows() == pl.concat(expected).rows()

    frame.drop("a").write_parquet(tmp_path / "3.parquet")
    with pytest.raises(ValueError, match=r"3\.parquet: .*'a'"):
        list(score_files(model, tmp_path))


def test_a_client_without_the_key_is_turned_away(client):
    from distributed import Client

    with pytest.raises(OSError, match=r"(?i)connect|closed"):
        Client(client.scheduler.address.replace("tls:", "tcp:"), timeout=0.3, set_as_default=False)


def test_a_worker_is_killed_during_the_search(client, tmp_path, monkeypatch):
    np.save(tmp_path / "rows.npy", ROWS)
    indexes = ShardedIndex(tmp_path / "rows.npy"), ShardedIndex(da.from_array(ROWS, chunks=300))
    monkeypatch.setattr(index, "_MOST_BATCH_QUERIES", 50)
    home = client.who_has(indexes[0]._shards)[indexes[0]._shards[0].key][0]
    victims, reports = [client.run(os.getpid, workers=[home])[home]], []

    def kill(done, total):
        reports.append(done)
        if victims:
            os.kill(victims.pop(), signal.SIGKILL)

    expected = la.nearest(ROWS, ROWS, 25)
    for sharded in indexes:
        np.testing.assert_equal(sharded.search(ROWS, 25, progress=kill), expected)
    assert reports[0] == 50
    assert home not in client.nthreads()
