import datetime as dt
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy.spatial.distance import cdist

import lookalike as la
from lookalike import storage
from lookalike.models import TableIndex

SAVED = Path(__file__).parent / "saved" / "table-index-1.lookalike"


def payments(rows=60):
    rng = np.random.default_rng(0)
    amount = rng.lognormal(5, 1, rows).round(2)
    return pl.DataFrame(
        {
            "payment": [f"{n:05d}" for n in range(rows)],
            "amount": amount,
            "noise": rng.integers(100, size=rows),
            "城市": rng.choice(["北京", "上海", "深圳"], rows),
            "day": [dt.date(2024, 1, int(day)) for day in rng.integers(1, 29, rows)],
            "fraud": (amount > 250).astype(int),
        }
    )


def test_neighbours_are_those_of_the_coordinates():
    table = payments()
    index = TableIndex.build(table, id="payment", ignore="fraud")
    points = index.encoder.transform(index.schema.parse(table))
    distances = cdist(points, points) + np.diag([np.inf] * len(table))
    found = index.search_rows(k=3)
    assert found.columns[:6] == ["query", "rank", "row", "distance", "query_payment", "payment"]
    assert found["row"].to_list() == distances.argsort(kind="stable")[:, :3].ravel().tolist()
    np.testing.assert_allclose(found["distance"], np.sort(distances)[:, :3].ravel())
    assert found["amount"].equals(table["amount"].gather(found["row"]))
    assert found["query_amount"].to_list() == table["amount"].gather(found["query"]).to_list()


def test_the_id_target_and_ignored_columns_never_count():
    table = payments()
    index = TableIndex.build(table, id="payment", ignore="noise", target="fraud")
    changed = table.with_columns(payment=pl.lit("x"), noise=0, fraud=1 - pl.col("fraud"))
    for queries in (changed, table.select("day", "城市", "amount")):
        assert_frame_equal(index.search(queries)[:, :4], index.search(table)[:, :4])


def test_a_target_makes_neighbours_agree_on_it():
    table = payments(400)

    def agreement(**options):
        found = TableIndex.build(table, **options).search_rows(k=5)
        return (found["fraud"] == found["query_fraud"]).mean()

    assert agreement(target="fraud") > agreement(ignore="fraud") + 0.02


def test_a_row_never_finds_itself_among_its_copies():
    found = TableIndex.build({"x": [2, 2, 2, 7]}, raw=True).search_rows(k=1)
    assert found.rows() == [(0, 1, 1, 0), (1, 1, 0, 0), (2, 1, 0, 0), (3, 1, 0, 5)]


def test_a_table_may_have_the_results_own_names():
    found = TableIndex.build({"row": [1.5, 2], "distance": [3, 4.5]}).search_rows([0], k=1)
    assert found.row(0, named=True)["row"] == 1
    assert found["distance_duplicated_0"].item() == 4.5


@pytest.mark.parametrize(
    "options",
    [{}, {"target": "fraud"}, {"raw": True, "ignore": ["城市", "day"], "metric": "cosine"}],
)
def test_a_saved_index_gives_the_same_answers(tmp_path, options):
    index = TableIndex.build(payments(), id="payment", **options)
    index.save(tmp_path / "index")
    assert_frame_equal(la.load(tmp_path / "index").search(payments()), index.search(payments()))


def test_a_file_of_the_first_format_opens():
    index, fresh = la.load(SAVED), payments()
    found = index.search(fresh, k=1)
    assert found["row"].to_list() == list(range(len(fresh)))
    assert found["distance"].max() < 1e-6
    assert index.rows_named(["00007"]) == [7]


def test_parts_that_do_not_fit_are_refused(tmp_path):
    record = TableIndex.build(payments()).to_record()
    record.parts["rows"] = TableIndex.build(payments(30)).to_record().parts["rows"]
    storage.save(tmp_path / "index", record)
    with pytest.raises(ValueError, match="damaged"):
        la.load(tmp_path / "index")


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        ({"x": [1, 2], "y": ["a", "a"]}, {"raw": True}, "'y' holds none"),
        ({"x": [1, None]}, {"raw": True}, "'x' is empty in row 1"),
        ({"x": [1, 2]}, {"raw": True, "target": "x"}, "target has no use"),
        ({"x": [1, 2], "y": [3, 4]}, {"metric": "haversine"}, "--raw"),
        ({"x": [1, 2]}, {"id": "x"}, "no column is left"),
        ({"x": [1, 2]}, {"target": "y"}, "no column 'y'"),
    ],
)
def test_mistakes_are_named(table, options, message):
    with pytest.raises(ValueError, match=message):
        TableIndex.build(table, **options)
