import datetime as dt
import zipfile

import openpyxl
import pytest

from lookalike import read_table
from lookalike.tables import workbook_limits


@pytest.fixture
def workbook(tmp_path):
    """Saves sheets with openpyxl, which shares nothing with the reader."""

    def save(**sheets):
        book = openpyxl.Workbook()
        book.remove(book.active)
        for name, rows in sheets.items():
            sheet = book.create_sheet(name)
            for row in rows:
                sheet.append(row)
        book.save(tmp_path / "book.xlsx")
        return tmp_path / "book.xlsx"

    return save


def test_cells_keep_their_values(workbook):
    rows = [
        (1 / 3, "007", dt.datetime(2024, 1, 31, 9, 30), dt.time(18), True, "110101199001011234", 5),
        (1e-12, "010", dt.datetime(2024, 2, 1), dt.time(6, 30), False, "11010119900101123X", None),
    ]
    names = ["x", "code", "when", "at", "ok", "id", "n"]
    table = read_table(workbook(data=[["Report"], [], [None, *names], *([None, *r] for r in rows)]))
    assert (table.columns, table.rows()) == (names, rows)


def test_numbers_typed_as_text_join_stored_numbers(workbook):
    table = read_table(workbook(data=[["x", "y"], [1.5, "a"], ["¥2,000.25", "b"], ["/", "c"]]))
    assert table["x"].to_list() == [1.5, 2000.25, None]


@pytest.mark.parametrize("decimal", [None, ","])
def test_a_stored_number_never_has_a_decimal_comma(workbook, decimal):
    path = workbook(data=[["stored", "typed", "comma"], [1.234, "1.234", "2,5"]])
    assert read_table(path, decimal=decimal).row(0) == (1.234, 1234, 2.5)


def test_ids_that_excel_has_rounded_are_pointed_out(workbook):
    with pytest.warns(UserWarning, match="'id' holds long numbers of which Excel kept only 15"):
        read_table(workbook(data=[["id", "n"], [1.10101199001011e17, 1]]))


@pytest.mark.filterwarnings("error")
def test_long_measurements_are_numbers_once_called_so(workbook):
    path = workbook(data=[["mass", "n"], [1.5e17, 1]])
    assert read_table(path, kinds={"mass": "number"})["mass"].to_list() == [1.5e17]


def test_the_sheet_is_found_or_named(workbook):
    path = workbook(notes=[["Read me"]], one=[["a", "b"], [1, 2]], two=[["c", "d"], [3, 4]])
    with pytest.warns(UserWarning, match="read the sheet 'one' and not 'two'"):
        assert read_table(path).columns == ["a", "b"]
    assert read_table(path, sheet="two").columns == ["c", "d"]
    with pytest.raises(ValueError, match=r"no sheet 'three'\. It has 'notes', 'one', 'two'"):
        read_table(path, sheet="three")


def test_the_header_is_counted_as_excel_counts(workbook):
    assert read_table(workbook(data=[[], [], ["a", "b"], ["c", "d"]]), header=4).columns == [
        "c",
        "d",
    ]


def test_an_empty_sheet_is_an_error(workbook):
    with pytest.raises(ValueError, match="it is empty"):
        read_table(workbook(data=[]))


def test_cells_in_opposite_corners_are_refused(tmp_path):
    book = openpyxl.Workbook()
    book.active["A1"], book.active["XFD1048576"] = 1, 2
    book.save(tmp_path / "corners.xlsx")
    with pytest.raises(ValueError, match="spans 1,048,576 rows and 16,384 columns"):
        read_table(tmp_path / "corners.xlsx")


def test_cells_that_do_not_state_their_place_are_counted(workbook, tmp_path):
    far = b'<row r="1048576">' + b"<c/>" * 15_999 + b"<c><v>1</v></c></row></sheetData>"
    with (
        zipfile.ZipFile(workbook(data=[["a"]])) as book,
        zipfile.ZipFile(tmp_path / "far.xlsx", "w") as copy,
    ):
        for name in book.namelist():
            copy.writestr(name, book.read(name).replace(b"</sheetData>", far))
    with pytest.raises(ValueError, match="spans 1,048,576 rows and 16,000 columns"):
        read_table(tmp_path / "far.xlsx")


def test_formats_far_from_the_table_do_not_count(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["a", "b"])
    book.active["XFD1048576"].number_format = "0.00"
    book.save(tmp_path / "styled.xlsx")
    assert read_table(tmp_path / "styled.xlsx").columns == ["a", "b"]


def test_every_use_of_a_shared_string_counts(tmp_path, monkeypatch):
    import xlsxwriter

    monkeypatch.setattr(workbook_limits, "MOST_WORKBOOK_BYTES", 1_000_000)
    with xlsxwriter.Workbook(tmp_path / "long.xlsx") as book:
        book.add_worksheet().write_column(0, 0, ["x" * 30_000] * 40)
    with pytest.raises(ValueError, match="unpacks to over"):
        read_table(tmp_path / "long.xlsx")


def test_another_archive_is_named(tmp_path):
    with zipfile.ZipFile(tmp_path / "export.zip", "w") as archive:
        archive.writestr("table.csv", "a,b\n1,2\n")
    with pytest.raises(ValueError, match="not an xlsx workbook"):
        read_table(tmp_path / "export.zip")
