import codecs
import csv
import datetime as dt

import openpyxl
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from lookalike import read_table, write_table
from lookalike.tables import table_writer, writing

FORMATS = ["csv", "tsv", "xlsx", "parquet", "CSV"]
ACTIVE = ["=1+1", "+SUM(A1)", "-2+3", "@A1", "'=kept", "{=A1}", "http://example.com"]
TABLE = pl.DataFrame(
    {
        "=text": ACTIVE,
        "城市": ["北京", 'a "b", c', "two\nlines", None, "-", "-5", "tab\there"],
        "code": ["007", "1", "2", "3", "4", "5", "110101199001011234"],
        "x": [1 / 3, -1e-12, None, 5, 6, 7, 8],
        "n": [-1, 2, 3, 4, 5, 6, None],
        "day": [dt.date(2024, 1, day) for day in range(1, 8)],
        "when": [dt.datetime(2024, 1, 1, hour, 30) for hour in range(7)],
        "at": [dt.time(hour, 30) for hour in range(7)],
        "ok": [True, False, None, True, True, True, True],
    }
)


@pytest.mark.parametrize("extension", FORMATS)
def test_batches_come_back_as_they_were(tmp_path, extension):
    path = tmp_path / f"out.{extension}"
    with table_writer(path) as write:
        for batch in TABLE.iter_slices(3):
            write(batch)
    assert_frame_equal(read_table(path), TABLE, rel_tol=1e-15, abs_tol=0)
    assert list(tmp_path.iterdir()) == [path]


def test_no_csv_cell_is_a_formula(tmp_path):
    write_table(TABLE, tmp_path / "out.csv")
    with (tmp_path / "out.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.reader(file))
    assert [row[0] for row in rows[:5]] == ["'=text", "'=1+1", "'+SUM(A1)", "'-2+3", "'@A1"]
    assert (rows[1][4], rows[6][1]) == ("-1", "-5")


@pytest.mark.parametrize(("extension", "separator", "end"), [("csv", ",", "\t"), ("tsv", "\t", "")])
def test_codes_in_a_csv_file_stay_text_in_excel(tmp_path, extension, separator, end):
    path, codes = tmp_path / f"out.{extension}", ["007", "1" * 18, "80012E100", "10-20"]
    write_table({"code": [*codes, "70", "A07"], "long": [10**17] * 6, "n": range(6)}, path)
    rows = list(csv.reader(path.read_text().splitlines(), delimiter=separator))[1:]
    assert [row[0] for row in rows] == [code + end for code in codes] + ["70", "A07"]
    assert rows[0][1:] == [f"{10**17}{end}", "0"]
    assert read_table(path)["code"].to_list() == [*codes, "70", "A07"]


def test_a_sheet_holds_text_as_text(tmp_path):
    extra = {"long": 110101199001011234, "infinite": float("inf"), "old": dt.date(1850, 1, 1)}
    write_table(TABLE.with_columns(**extra), tmp_path / "out.xlsx")
    sheet = openpyxl.load_workbook(tmp_path / "out.xlsx").active
    assert [(c.value, c.data_type, c.hyperlink) for c in sheet["A"]] == [
        (text, "s", None) for text in ["=text", *ACTIVE]
    ]
    assert [cell.value for cell in sheet[2]][-3:] == ["110101199001011234", "inf", "1850-01-01"]
    assert (sheet["C2"].value, sheet["G2"].value) == ("007", dt.datetime(2024, 1, 1, 0, 30))


@pytest.mark.parametrize(("late", "start"), [("b", b""), ("北京", codecs.BOM_UTF8)])
def test_the_mark_for_excel_is_written_when_it_is_needed(tmp_path, late, start):
    with table_writer(tmp_path / "out.csv") as write:
        for city in ("a", late, "c"):
            write(pl.DataFrame({"city": [city]}))
    assert (tmp_path / "out.csv").read_bytes() == start + f"city\na\n{late}\nc\n".encode()


@pytest.mark.parametrize("extension", FORMATS)
def test_a_failure_leaves_the_earlier_file(tmp_path, extension):
    path = tmp_path / f"out.{extension}"
    path.write_text("earlier")

    def fail():
        with table_writer(path) as write:
            write(TABLE)
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fail()
    assert [file.read_text() for file in tmp_path.iterdir()] == ["earlier"]


def test_what_a_sheet_cannot_hold_is_refused(tmp_path, monkeypatch):
    with pytest.raises(ValueError, match="over 32,767 characters"):
        write_table({"a": ["x" * 40_000]}, tmp_path / "out.xlsx")
    monkeypatch.setattr(writing, "SHEET_ROWS", 7)
    with pytest.raises(ValueError, match="at most 7 rows"):
        write_table(TABLE, tmp_path / "out.xlsx")
    with pytest.raises(ValueError, match=r"must end in \.csv"):
        write_table(TABLE, tmp_path / "out.json")
    assert not list(tmp_path.iterdir())
