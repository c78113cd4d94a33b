"""The spellings of numbers, dates and gaps."""

from datetime import date, datetime, time

import polars as pl
import pytest

from lookalike.tables.columns import typed
from lookalike.tables.options import ReadOptions


def read(cells, kind=None):
    return typed(pl.Series("x", cells, pl.String), kind, ReadOptions()).to_list()


@pytest.mark.parametrize(
    ("cell", "number"),
    [
        ("1,234,567.5", 1234567.5), ("1.234.567,5", 1234567.5), ("1 234,5", 1234.5),
        ("1'234.5", 1234.5), ("12,34,567", 1234567), ("1,234", 1234), ("1.234", 1.234),
        ("0,123", 0.123), ("1e-3", 0.001), ("1,5E3", 1500), ("1e20", 1e20), (".5", 0.5),
        ("+5", 5), ("−5", -5), ("5-", -5), ("(5.50)", -5.5), ("$5", 5), ("-$5", -5), ("¥-5", -5),
        ("5 €", 5), ("28.50元", 28.5), ("７．５", 7.5), ("7%", 0.07), ("0", 0), ("0.50", 0.5),
        ("-inf", float("-inf")), ("999999999999999", 999_999_999_999_999),
    ],
)  # fmt: skip
def test_numbers(cell, number):
    assert read([cell, "NA", "", None, " - "]) == [number, None, None, None, None]


@pytest.mark.parametrize(
    "cells",
    [
        ["7", "007"], ["00"], ["110101199001011234"], ["9" * 30], ["1.5", "1,5"], ["$5", "€5"],
        ["1,23,4"], ["(5"], ["--5"], ["1.2.3"], ["12 kg"], ["NA", "DE"], ["None", "Some"],
        ["2024-02-30"], ["13/01/2024", "01/13/2024"], ["10.0.0.1"], ["25:00"], ["1-2"], ["²"],
    ],
)  # fmt: skip
def test_what_a_type_would_spoil_stays_text(cells):
    assert read(cells) == cells


@pytest.mark.parametrize(
    "cell",
    [
        "2024-01-31", "2024/1/31", "2024.01.31", "2024年1月31日", "31/01/2024", "1/31/2024",
        "31.01.2024", "31-01-24", "31 Jan 2024", "31-JAN-24", "31JAN2024", "January 31, 2024",
        "2024-01-31 00:00:00",
    ],
)  # fmt: skip
def test_dates(cell):
    assert read([cell, "NaT"]) == [date(2024, 1, 31), None]


@pytest.mark.parametrize(
    "cell",
    [
        "2024-01-31 15:04", "2024/1/31 15:04:00", "2024-01-31T15:04:00.000Z", "1/31/2024 3:04 PM",
        "2024-01-31T23:04:00+08:00", "2024-01-31 15:04:00.0 UTC", "2024年1月31日 15时04分",
        "31.01.2024, 15.04.00", "20240131 15:04",
    ],
)  # fmt: skip
def test_dates_with_times(cell):
    assert read([cell]) == [datetime(2024, 1, 31, 15, 4)]


def test_one_column_may_mix_spellings():
    cells = ["2024-01-31", "2024/2/1 9:30", "13/02/2024", "0001-01-01", "9999-12-31"]
    assert read(cells) == [
        datetime(2024, 1, 31), datetime(2024, 2, 1, 9, 30), datetime(2024, 2, 13),
        datetime(1, 1, 1), datetime(9999, 12, 31),
    ]  # fmt: skip


def test_orders_that_agree_are_not_ambiguous():
    assert read(["01/01/2024", "02/02/2024"]) == [date(2024, 1, 1), date(2024, 2, 2)]


def test_times_and_truths():
    assert read(["18.00.00", "6:30 pm", "07:15:01"]) == [time(18), time(18, 30), time(7, 15, 1)]
    assert read(["TRUE", "false", ""]) == [True, False, None]


@pytest.mark.parametrize("cell", ["20240131", "45322", "45322.0", "1706659200"])
def test_numbers_that_are_known_to_be_dates(cell):
    assert read([cell], "date") == [datetime(2024, 1, 31)]


def test_a_known_number_may_have_one_unit():
    assert read(["12 kg", "3kg", "4"], "number") == [12, 3, 4]
    with pytest.raises(ValueError, match="row 1 has '3 lb'"):
        read(["12 kg", "3 lb"], "number")
