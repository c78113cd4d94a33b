import contextlib
from pathlib import Path

import numpy as np
import pytest

import lookalike as la
from lookalike import storage
from lookalike.kernels import isa
from tests.search import oracle, paths
from tests.search.cases import case

SAVED = Path(__file__).parent / "saved"
KEPT_METHODS = [name for name in paths.METHODS if name != "float32 scan"]  # it serves one search


def saved_rows(width):
    """What the kept files hold: no random generator, whose stream might change."""
    return (np.arange(120 * width) ** 3 % 1009).reshape(120, width).astype(np.int16)


@pytest.mark.parametrize("path", sorted(SAVED.glob("*.lookalike")), ids=lambda path: path.stem)
def test_files_of_each_format_version_still_open(path):
    index = la.load(path)
    rows = saved_rows(index.width)
    assert index.row_numbers.tolist() == list(range(1, 119))
    usable = np.isin(np.arange(120), index.row_numbers)
    with paths.forced("direct"):  # which keeps so small a search on the file's own finders
        result = index.search(rows[:9] + 3, 4)
    oracle.assert_nearest(result, rows[:9] + 3, rows, index.metric, index.p, usable=usable)


@pytest.mark.parametrize("kind", ["normal", "duplicates", "far groups"])
@pytest.mark.parametrize(("metric", "p"), [("euclidean", None), ("minkowski", 3)])
@pytest.mark.parametrize("method", KEPT_METHODS, indirect=True)
def test_a_saved_index_is_the_same_index(method, kind, metric, p, tmp_path):
    queries, rows = case(kind, 0, 500, 9, 7)
    index = la.Index(rows[:480], metric, p).prepare()
    index.add(rows[480:])
    index.save(tmp_path / "rows.lookalike")
    loaded = la.load(tmp_path / "rows.lookalike")
    assert loaded.plan() == index.plan()
    with paths.instruction_set(isa.ISAS[-1]):
        np.testing.assert_array_equal(loaded.search(queries), index.search(queries))
    assert loaded.add(queries[0]).tolist() == [500]
    loaded.remove(0)
    loaded.save(tmp_path / "rows.lookalike")
    assert la.load(tmp_path / "rows.lookalike").row_numbers.tolist() == list(range(1, 501))


def test_removed_rows_are_not_in_the_file(tmp_path):
    rows = np.random.default_rng(0).standard_normal((50, 4))
    index = la.Index(rows)
    index.remove(7)
    index.save(tmp_path / "rows.lookalike")
    content = (tmp_path / "rows.lookalike").read_bytes()
    assert rows[8].tobytes() in content
    assert rows[7].tobytes() not in content


def _records(record):
    yield record
    for part in record.parts.values():
        yield from _records(part)


def _damage(record, random):
    record = random.choice([part for part in _records(record) if part.arrays or part.meta])
    if record.meta and (not record.arrays or random.random() < 0.3):
        values = [-1, 0, 1, 2**31, 2**70, 1e-320, float("nan"), None, "dot", [], [1, 2, 3, 4], True]
        record.meta[random.choice(list(record.meta))] = values[random.integers(len(values))]
        return
    name = random.choice(list(record.arrays))
    array = record.arrays[name].copy()
    noise = np.frombuffer(random.bytes(array.nbytes), array.dtype).reshape(array.shape)
    some = np.where(random.random(array.shape) < 0.05, noise, array)
    changes = [noise, some, array[:-1], array[..., :-1], array.ravel(), array[::-1], array > 0]
    record.arrays[name] = changes[random.integers(len(changes))]


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("kind", ["normal", "duplicates", "far groups"])
@pytest.mark.parametrize("width", [9, 70])
def test_a_damaged_file_is_refused_or_searched_within_bounds(method, kind, width, tmp_path):
    queries, rows = case(kind, 0, 300, width, 7)
    path, random, refused = tmp_path / "rows.lookalike", np.random.default_rng(0), 0
    original = la.Index(rows).prepare()
    for _ in range(40):
        record = original.to_record()
        _damage(record, random)
        storage.save(path, record)
        try:
            index = la.load(path)
        except ValueError:
            refused += 1
            continue
        with contextlib.suppress(ValueError):
            assert np.isin(index.search(queries, 3)[1], index.row_numbers).all()
    assert 0 < refused < 40


def _codes(record):
    return next(part for part in _records(record) if part.kind == "codes")


@pytest.mark.parametrize("measure", [float("nan"), -1.0])
def test_codes_with_impossible_measures_are_refused(measure):
    with paths.forced("scan"):
        record = la.Index(case("normal", 0, 300, 70, 1)[1]).to_record()
    _codes(record).meta["measures"] = [1.0, 1.0, measure]
    with pytest.raises(ValueError, match="measures"):
        la.Index.from_record(record)


def test_a_mask_over_lost_rows_names_the_damage(monkeypatch):
    queries, rows = case("normal", 0, 300, 70, 7)
    with paths.forced("scan"):
        record = la.Index(rows).to_record()
    _codes(record).arrays["order"] = np.zeros_like(_codes(record).arrays["order"])
    monkeypatch.setattr("lookalike.search.visiting._quickest", lambda seconds: "narrowed")
    with pytest.raises(ValueError, match="damaged"):
        la.Index.from_record(record).search(queries, 3, np.arange(300) > 9)
