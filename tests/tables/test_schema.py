import datetime as dt
import json
import subprocess
import sys
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from lookalike.tables import Schema, Target, as_frame, read_for_schema

N = 60
COLUMNS = {
    "amount": ("number", np.linspace(0, 9, N)),
    "age": ("number", np.arange(N) + 20),
    "paid": ("number", np.arange(N)),
    "text_amount": ("number", [f"{n},234.5" for n in range(1, N + 1)]),
    "with_gaps": ("number", ["?", *map(str, range(N - 1))]),
    "term": ("number", ["36 months", "60 months"] * (N // 2)),
    "hour": ("number", [dt.time(n % 24) for n in range(N)]),
    "city": ("category", ["北京", "上海", None] * (N // 3)),
    "digits": ("category", ["1", "2"] * (N // 2)),
    "floor": ("category", ["1st", "2nd", "3rd"] * (N // 3)),
    "flag": ("category", [True, False] * (N // 2)),
    "storeID": ("category", [1, 2, 3] * (N // 3)),
    "empty": ("category", [None] * N),
    "day": ("date", [dt.date(2024, 1, 1)] * N),
    "text_day": ("date", ["31/01/2024", "01/02/2024"] * (N // 2)),
    "compact": ("date", [20240131, 20240201] * (N // 2)),
    "交易日期": ("date", [45322, 45323] * (N // 2)),
    "customer_id": ("identifier", np.arange(N) * 7),
    "订单号": ("identifier", np.arange(N) * 7),
    "remark": ("identifier", [f"note {n}" for n in range(N)]),
}
DATA = {name: values for name, (_, values) in COLUMNS.items()}


@pytest.mark.parametrize("make", [dict, pd.DataFrame, pl.DataFrame, pl.LazyFrame])
def test_kinds_are_inferred_alike_from_every_table(make):
    schema = Schema.infer(make(DATA))
    assert schema.kinds == {name: kind for name, (kind, _) in COLUMNS.items()}
    assert_frame_equal(schema.parse(make(DATA)), schema.parse(DATA))
    assert Schema.from_json(json.loads(json.dumps(schema.to_json()))) == schema


def test_parsed_features_have_one_type_a_kind():
    schema = Schema.infer(DATA, ignore="age", kinds={"amount": "category", "remark": "category"})
    parsed = schema.parse(DATA)
    dtypes = {"number": pl.Float64, "category": pl.String, "date": pl.Datetime("us")}
    assert parsed.schema == {name: dtypes[schema.kinds[name]] for name in schema.features}
    assert not {"age", "customer_id"} & set(parsed.columns)
    assert parsed.select("text_amount", "hour", "text_day", "交易日期").row(1) == (
        2234.5,
        3600,
        *[dt.datetime(2024, 2, 1)] * 2,
    )
    assert "identifiers (not used): customer_id, 订单号" in str(schema)


def test_a_leading_row_counter_is_an_identifier():
    assert (
        Schema.infer({"n": range(N), "a": DATA["age"], "b": DATA["age"], "c": DATA["age"]}).kinds[
            "n"
        ]
        == "identifier"
    )


def test_banks_stay_a_category_in_a_sample_where_accounts_do_not():
    codes = [f"{n % 70:03d}" for n in range(100)]
    kinds = Schema.infer({"From Bank": codes, "Account": codes}).kinds
    assert kinds == {"From Bank": "category", "Account": "identifier"}


def test_a_category_may_have_very_many_levels():
    levels = pl.int_range(300_000, eager=True) % 100_000
    assert Schema.infer({"shop": "s" + levels.cast(pl.String)}).kinds == {"shop": "category"}


def test_later_columns_are_matched_by_name():
    schema = Schema.infer({"Amount Paid": [1.5], "Account_duplicated_0": ["a"]})
    later = pd.DataFrame({"extra": [0], "Account.1": ["b"], "amount_paid ": [2]})
    assert schema.parse(later).rows(named=True) == [{"Amount Paid": 2, "Account_duplicated_0": "b"}]
    with pytest.raises(ValueError, match=r"no column 'Amount Paid'\. Did you mean 'Amount Payd'"):
        schema.parse({"Amount Payd": [1], "Account_duplicated_0": ["a"]})


@pytest.mark.parametrize("first", [["007", "012"], [7, 12], [7.0, 12.0], [True, False]])
def test_a_code_means_later_what_it_meant_first(first, saved):
    schema = Schema.infer({"code": first}, kinds={"code": "category"})
    expected = schema.parse({"code": first})
    spellings = (
        [["TRUE", "False"]] if first[0] is True else [["007", "012"], [7, 12], ["7.0", "12"]]
    )
    for later in spellings:
        assert_frame_equal(schema.parse({"code": later}), expected)
        assert_frame_equal(schema.parse(saved("code\n{}\n{}\n".format(*later))), expected)


def test_codes_that_differ_only_in_zeros_stay_apart():
    table = {"code": ["010", "10", "0010"]}
    assert (
        Schema.infer(table, kinds={"code": "category"}).parse(table)["code"].to_list()
        == table["code"]
    )


def test_spellings_of_a_gap_are_stored(saved):
    path = saved("x,y\n1.5,a\n-200.0,none given\n")
    schema = Schema.from_json(Schema.infer(path, gaps=[-200, "none given"]).to_json())
    assert schema.parse(path).row(1) == (None, None)
    assert schema.parse({"x": [-200, np.nan], "y": ["none given", ""]}).null_count().row(0) == (
        2,
        2,
    )


def test_columns_that_are_not_used_cannot_fail(saved):
    path = saved("x,day\n1.5,01/02/2024\n")
    schema = Schema.infer(read_for_schema(path, ignore=["day"]), ignore=["day"])
    assert schema.parse(path).rows() == [(1.5,)]
    assert next(schema.read_batches(path)).rows() == [(1.5, "01/02/2024")]


def test_accents_have_one_spelling():
    assert Schema.infer({"a": ["é"]}).parse({"a": ["e\u0301 "]}).item() == "é"


def test_twin_levels_are_pointed_out():
    with pytest.warns(UserWarning, match="both 'CHEQUE' and 'Cheque'"):
        Schema.infer({"format": ["Cheque", "CHEQUE"]})


@pytest.mark.parametrize(
    ("column", "message"),
    [
        ([*map(str, np.arange(30) / 4), "about 3"], "row 30 has 'about 3'.*--kind"),
        (["2024-01-31"] * 30 + ["soon"], "row 30 has 'soon'"),
        ([1, np.inf], "is inf in row 1"),
        ([[1], [2]], "holds List"),
    ],
)
def test_a_column_that_cannot_be_used_is_named(column, message):
    with pytest.raises(ValueError, match=f"column 'x' .*{message}"):
        Schema.infer({"x": column}).parse({"x": column})


def test_unknown_names_are_errors():
    with pytest.raises(ValueError, match=r"no column 'b'\. It has 'a'"):
        Schema.infer({"a": [1]}, ignore=["b"])
    with pytest.raises(ValueError, match="not 'text'"):
        Schema.infer({"a": [1]}, kinds={"a": "text"})


def test_arrays_rows_and_odd_frames_are_tables():
    assert as_frame(np.eye(2)).to_dict(as_series=False) == {"column_1": [1, 0], "column_2": [0, 1]}
    assert as_frame([[1, "a"], [2.5, None]]).rows() == [(1, "a"), (2.5, None)]
    assert as_frame([{"a": 1}, {"b": "x"}]).rows() == [(1, None), (None, "x")]
    assert as_frame({"a": 1, "b": "x"}).rows() == [(1, "x")]
    assert as_frame(pd.DataFrame([[1, 2, "x"], [3, 4, 5]], columns=["a", "a", 0])).rows(named=True)[
        1
    ] == {"a": 3, "a_duplicated_0": 4, "0": "5"}
    zoned = pd.DataFrame({"t": pd.to_datetime(["2024-01-31 08:00+08:00"])})
    assert Schema.infer(zoned).parse(zoned).item() == dt.datetime(2024, 1, 31)
    with pytest.raises(TypeError, match="a table is"):
        as_frame([1, 2])
    with pytest.raises(ValueError, match="'b' has 1 values"):
        as_frame({"a": [1, 2], "b": [1]})


def test_pandas_needs_no_pyarrow_and_reading_no_scikit_learn():
    program = """
import sys
sys.modules["pyarrow"] = sys.modules["sklearn"] = None
import pandas as pd
from lookalike.tables import as_frame
frame = pd.DataFrame({"a": ["x", None], "b": pd.array([1, None]), "c": pd.Categorical([1, None])})
assert as_frame(frame).rows() == [("x", 1, "1"), (None, None, None)]
"""
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.parametrize(
    ("labels", "task", "classes", "positive"),
    [
        ([0, 0, 1], "binary", (0, 1), 1),
        ([0.0, 1.0, 1.0], "binary", (0, 1), 0),
        (["正常", "欺诈", "正常"], "binary", ("欺诈", "正常"), "欺诈"),
        ([True, False], "binary", (False, True), True),
        ([1, 2, 3], "multiclass", (1, 2, 3), None),
        ([10, 20, 30] * 9, "multiclass", (10, 20, 30), None),
        ([10, 25, 31], "regression", (), None),
        ([0.5, 1, 2] * 9, "regression", (), None),
        (list(range(100)) * 9, "regression", (), None),
    ],
)
def test_targets(labels, task, classes, positive):
    target = Target.infer(pl.Series("y", labels, strict=False))
    assert target == Target("y", task, classes, positive)
    assert target.decode(target.encode(labels)).tolist() == labels
    assert target.encode(list(map(str, labels))).tolist() == target.encode(labels).tolist()
    assert Target.from_json(json.loads(json.dumps(target.to_json()))) == target


def test_the_task_and_positive_class_can_be_given():
    assert Target.infer([0, 1, 1], positive="1").positive_code == 1
    assert Target.infer([0, 1], "regression").is_regression
    assert Target.infer([10, 25, 31], "classification").classes == (10, 25, 31)


@pytest.mark.parametrize(
    ("labels", "options", "message"),
    [
        ([1, None, 0], {}, "empty in 1 of 3 rows, first in row 1"),
        (["a", "N/A", "b"], {}, "empty in 1 of 3 rows"),
        (["a", "a"], {}, "at least two classes"),
        (["a", "b"], {"positive": "c"}, "no class 'c'"),
        (["a", "b"], {"task": "regression"}, "row 0 has 'a'"),
        (["a", "b", "c"], {"task": "binary"}, "3 classes, not two"),
        ([*map(str, np.arange(50) / 4), "about 3"], {}, "row 50 has 'about 3'"),
        ([f"id{n}" for n in range(100)], {}, "100 classes in 100 rows"),
    ],
)
def test_a_bad_target_is_named(labels, options, message):
    with pytest.raises(ValueError, match=message):
        Target.infer(labels, **options)


def test_a_number_that_stands_for_gaps_is_named():
    levels = np.linspace(-3, 40, 100)
    table = {"T": np.r_[levels, [-200] * 10], "balance": np.r_[levels * 50, [-200] * 10]}
    with pytest.warns(UserWarning, match="-200 is common in 'T', and far .* --gap=-200"):
        Schema.infer(table)
    with warnings.catch_warnings(action="error"):
        Schema.infer(table, gaps=[-200])
