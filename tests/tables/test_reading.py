"""Files as people save them give the table that a clean file gives."""

import datetime as dt
import logging
import warnings

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from lookalike import read_table
from lookalike.tables import read_batches

CLEAN = """日期,amount,城市,zip
2024-01-31,1234.5,北京,01002
2024-02-01,-7,上海,20001
2024-02-13,,北京,30001
"""
TABLE = pl.DataFrame(
    {
        "日期": [dt.date(2024, 1, 31), dt.date(2024, 2, 1), dt.date(2024, 2, 13)],
        "amount": [1234.5, -7, None],
        "城市": ["北京", "上海", "北京"],
        "zip": ["01002", "20001", "30001"],
    }
)
HEADER, *ROWS = CLEAN.splitlines(keepends=True)
SEMICOLONS = CLEAN.replace(",", ";")

RESAVED = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "windows line ends": CLEAN.replace("\n", "\r\n"),
    "old mac line ends": CLEAN.replace("\n", "\r"),
    "doubled returns": CLEAN.replace("\n", "\r\r\n"),
    "no last line end": CLEAN.rstrip(),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "decimal comma": SEMICOLONS.replace("1234.5", "1234,5"),
    "thousands points": SEMICOLONS.replace("1234.5", "1.234,50"),
    "thousands spaces": SEMICOLONS.replace("1234.5", "1\u202f234,5"),
    "thousands commas": CLEAN.replace("1234.5", '"1,234.50"'),
    "accountant's numbers": CLEAN.replace("1234.5", '"￥1,234.50"').replace("-7", "(￥7.00)"),
    "separator line": "sep=;\n" + SEMICOLONS,
    "padded": CLEAN.replace(",", " \t,\u3000"),
    "quotes after spaces": CLEAN.replace(",北京", ', "北京"'),
    "empty rows": "\n" + HEADER + ",,,\n" + "  \n".join(ROWS) + ",,,\n\n",
    "empty columns": "".join(f",{line},,\n" for line in CLEAN.splitlines()),
    "separators after the data only": HEADER + "".join(ROWS).replace("\n", ",\n"),
    "title rows": "Payments, January\n\nExported by:,Finance\n-----\n" + CLEAN,
    "group names": "when,,where,\n" + CLEAN,
    "repeated header": HEADER + HEADER.join(ROWS),
    "joined files with marks": "".join("\ufeff" + HEADER + row for row in ROWS),
    "guarded codes": CLEAN.replace("01002", '"=""01002"""').replace("20001", "'20001"),
    "gap word": CLEAN.replace(",,", ",#N/A,"),
    "dash for a gap": CLEAN.replace(",,", ",--,"),
}


@pytest.mark.parametrize("how", RESAVED)
def test_a_resaved_file_gives_the_clean_table(saved, how):
    path = saved(RESAVED[how])
    with warnings.catch_warnings(action="error"):
        assert_frame_equal(read_table(path), TABLE)
        assert_frame_equal(pl.concat(read_batches(path, batch_rows=2)), TABLE)


@pytest.mark.parametrize("encoding", ["gbk", "gb18030", "utf-16", "utf-16-le", "utf-16-be"])
def test_encodings_are_found(saved, encoding):
    assert_frame_equal(read_table(saved(CLEAN, encoding)), TABLE)


@pytest.mark.parametrize("rows", [1, 30_000])
@pytest.mark.parametrize(
    ("names", "encoding"),
    [
        (["年龄", "收入", "标签"], "gbk"),
        (["状态", "b", "c"], "gbk"),
        (["未知", "女", "目录"], "gbk"),
        (["客户id", "b", "c"], "gbk"),
        (["Größe", "Höhe", "x"], "cp1252"),
        (["ação", "b", "c"], "cp1252"),
        (["Köln", "años", "°C"], "cp1252"),
        (["a−b", "c", "d"], "utf-8"),
        (["°C", "c", "d"], "utf-8"),
        (["α", "β", "£"], "utf-8"),
        (["muž", "šíp", "да"], "utf-8"),
    ],
)
def test_a_header_alone_tells_the_encoding(saved, names, encoding, rows):
    assert read_table(saved(",".join(names) + "\n1,2,3" * rows, encoding)).columns == names


def test_the_encoding_is_found_where_it_first_matters(saved, small_blocks):
    assert read_table(saved("n,city\n" + "1,x\n" * 2000 + "2,北京\n", "gbk"))["city"][-1] == "北京"


def test_mixed_encodings_are_an_error(saved, small_blocks):
    path = saved(("n,城市\n" + "1,x\n" * 2000).encode() + "2,北京\n".encode("gbk"))
    with pytest.raises(ValueError, match=r"not utf-8 text throughout.*--encoding"):
        read_table(path)


def test_options_override_what_is_found(saved):
    path = saved("skip me\n甲:乙\n1.234:01/02/2024\n-200:03/02/2024\n", "big5")
    table = read_table(
        path, encoding="big5", separator=":", decimal=",", header=2, day_first=True, gaps=-200
    )
    assert table.to_dict(as_series=False) == {
        "甲": [1234.0, None],
        "乙": [dt.date(2024, 2, 1), dt.date(2024, 2, 3)],
    }


@pytest.mark.parametrize(
    ("text", "names", "rows"),
    [
        ("1,2.5,a\n3,4.5,b\n", ["column_1", "column_2", "column_3"], 2),
        ("1,,\n3,4.5,b\n5,6.5,c\n", ["column_1", "column_2", "column_3"], 3),
        ("1,2,3\n4,5,6\n", ["column_1", "column_2", "column_3"], 2),
        ("0,1,2\n.5,.1,.2\n.3,.4,.9\n", ["0", "1", "2"], 2),
        ("country,2022,2023\nPeru,5,7\nChad,1,9\n", ["country", "2022", "2023"], 2),
        ("7,2.5,3\n", ["column_1", "column_2", "column_3"], 1),
        (",name\n0,a\n1,b\n", ["column_1", "name"], 2),
        ("a,a,a,,b\n1,2,3,4,5\n", ["a", "a_duplicated_0", "a_duplicated_1", "column_4", "b"], 1),
        ("a,b,empty\n1,2,\n", ["a", "b", "empty"], 1),
        ("a,b,c,d,e\n1,,,,\n,2,,,\n", ["a", "b", "c", "d", "e"], 2),
        ("name,city\nAda,Rome\n", ["name", "city"], 1),
        ("name,age\nAda,unknown\nBo,3\nCy,4\nDi,5\n", ["name", "age"], 4),
        (
            "name,age,city\nAda,unknown,Rome\nBo,3,Rome\nCy,4,Oslo\nDi,5,Rome\n",
            ["name", "age", "city"],
            4,
        ),
        ('"two\nlines",b\n1,2\n', ["two lines", "b"], 1),
        ("x^,y\n1,2\n", ["x^", "y"], 1),
        ("^a$,*\n'1,2\n", ["^a$_", "*_"], 1),
        ("x\n1\n2\n", ["x"], 2),
        ("a,b\n", ["a", "b"], 0),
    ],
)
def test_the_header_is_found_and_no_row_is_lost(saved, text, names, rows):
    table = read_table(saved(text))
    assert (table.columns, len(table)) == (names, rows)
    assert_frame_equal(pl.concat(read_batches(saved(text))), table)


def test_what_was_found_is_logged(saved, caplog):
    with caplog.at_level(logging.INFO, "lookalike"):
        read_table(saved(RESAVED["title rows"], "gbk"))
    assert caplog.messages == [
        "table.csv: read as gb18030 text.",
        "table.csv: the header is line 5.",
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN + "合计,1227.5,,\n", "the last row, taken for totals or notes .'合计'"),
        (CLEAN + "合计,,,\n", "the last row"),
        (CLEAN + "总计,1227.5,共3笔,\n", "the last row"),
        (CLEAN + "\n-----\n共3笔记录\nPrinted by Finance\n", "the last 3 rows"),
        (HEADER + "-,元,-,-\n" + "".join(ROWS), "line 2, which holds labels"),
    ],
)
def test_rows_that_are_not_data_are_left_out_aloud(saved, text, message):
    with pytest.warns(UserWarning, match=message):
        assert_frame_equal(read_table(saved(text)), TABLE)


def test_a_level_named_total_is_data(saved):
    assert len(read_table(saved("kind,n\nTotal,1\nPart,2\nTotal,3\n"))) == 3


@pytest.mark.parametrize("name", ["出生日期", "date_of_birth", "DOB"])
def test_nobody_is_born_in_the_future(saved, name):
    table = read_table(saved(f"{name},due\n31/01/45,31/01/45\n28/02/05,28/02/05\n"))
    assert table[name].dt.year().to_list() == [1945, 2005]
    assert table["due"].dt.year().to_list() == [2045, 2005]


def test_two_digit_years_suit_birthdays_and_due_dates(saved):
    table = read_table(saved("born,due\n31/01/50,31-Jan-49\n,\n29/02/68,01-Mar-24\n,01-Mar-99\n"))
    assert table["born"].dt.year().to_list() == [1950, 1968, None]
    assert table["due"].dt.year().to_list() == [2049, 2024, 1999]


def test_stray_quotes_stay_text(saved):
    table = read_table(saved('item,n\n5" disk,1\n"big" one,2\n7" disk,3\n"a,\n""b""",4\n'))
    assert table["item"].to_list() == ['5" disk', "big one", '7" disk', 'a,\n"b"']


@pytest.mark.parametrize(
    ("last", "column"),
    [("007", ["5", "007"]), ("5.5", [5.0, 5.5]), ("n/a", [5, None]), ("five", ["5", "five"]),
     (" 007", ["5", "007"]), ("1" * 18, ["5", "1" * 18]), ('"1,234"', [5.0, 1234.0])],
)  # fmt: skip
def test_a_late_cell_decides_the_type(saved, small_blocks, last, column):
    path = saved("a,b\n" + "5,x\n" * 2000 + f"{last},x\n" + "5,x\n" * 1000)
    table = read_table(path)
    assert table["a"].gather([0, 2000]).to_list() == column
    assert_frame_equal(pl.concat(read_batches(path, batch_rows=700)), table)


def test_late_padding_and_gaps_are_seen(saved, small_blocks):
    rows = ["1.5,a b"] * 900 + ["nan,a b "] + ["1.5,a b"] * 900 + ["2,NULL"] + ["1.5,a b"] * 900
    table = read_table(saved("x,y\n" + "\n".join(rows)))
    assert set(table.rows()) == {(1.5, "a b"), (None, "a b"), (2, None)}


@pytest.mark.parametrize(
    ("cells", "options", "values"),
    [
        (["1,360", "2,125", "0"], {}, [1.36, 2.125, 0]),
        (["1,361", "2,5", "980"], {}, [1.361, 2.5, 980]),
        (["1.360", "980"], {}, [1360, 980]),
        (["1,360", "980"], {"decimal": ","}, [1.36, 980]),
        (["1,5", "未知"], {}, [1.5, None]),
    ],
)
def test_numbers_beside_a_decimal_comma(saved, cells, options, values):
    path = saved("a;b\n" + "".join(f"{cell};2,5\n" for cell in cells))
    assert read_table(path, **options)["a"].to_list() == values


def test_a_late_date_settles_the_order(saved, small_blocks):
    table = read_table(saved("day,n\n" + "01/02/2024,1\n" * 500 + "01/13/2024,1\n"))
    assert table["day"][0] == dt.date(2024, 1, 2)


def test_kinds_say_how_a_column_is_read(saved):
    path = saved("Code,n,day\n12,007,20240131\n13,1 kg,20240201\n")
    table = read_table(path, kinds={"code": "category", "n": "number", "day": "date", "z": "date"})
    assert table.row(0) == ("12", 7.0, dt.datetime(2024, 1, 31))


def test_progress_reaches_its_total(saved, small_blocks):
    path, seen = saved("a,b\n" + "5,x\n" * 2000), []
    list(read_batches(path, batch_rows=500, progress=lambda *state: seen.append(state)))
    assert seen == sorted(seen)
    assert seen[-1][0] == seen[-1][1] > seen[len(seen) // 2][0]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("a,b\n1,2\n3,4,5\n", "line 3 has 3 cells"),
        ("a,b\n" + "1,2\n" * 3000 + "3,4,5\n", "line 3,002 has 3 cells"),
        ('a,b\n1,2\n"x,3\n4,5\n', "quote that opens on line 3"),
        ('a,b\n1,2\n"x,3\n4,5\n"y,6\n', "quote that opens on line 3"),
        ("a;b\n1,234;x\n", "'1,234'.*--decimal"),
        ("a;b\n1.234;x\n", "'1.234'.*--decimal"),
        ("a;b\n1,361;2,5\n980;3,25\n", "'1,361', which looks like thousands"),
        ("a;b\n1,360;x\n2,5;y\n", "'1,360', which looks like thousands"),
        ("a;b\n" + "980;2,5\n" * 200_000 + "1,361;2,5\n", "'1,361', which looks like thousands"),
        ("day\n01/02/2024\n", "'01/02/2024'.*--day-first"),
        ("day\n22/09/14\n22/09/15\n", "day first or year first"),
        ("a,b,c\nx,y,z\n1,2,3\n4,5,6\n7,8,9\n", "lines 1 and 2 both look like the header"),
        ("a,b\n1," + "x" * 140_000 + "\n", "cell of over 131,072"),
        ("a,b\n" + "1,2\n" * 3000 + "1," + "x" * 140_000 + "\n", "line 3,002 has a cell of over"),
        ("a," * 30_000, "30,001 columns"),
        (b"a," * 20_000_000, "line of over 32 MB"),
        ("<html><table>", "HTML"),
        (b"\x1f\x8b\x08", "gzip"),
        (b"PAR1\x15 and no more", "damaged"),
        (b"PK\x03\x04 and no more", "damaged"),
    ],
    ids=lambda value: str(value[:20]),
)
def test_a_fault_is_named(saved, content, message):
    with pytest.raises(ValueError, match=f"cannot read .*table.csv: .*{message}"):
        read_table(saved(content))


@pytest.mark.parametrize(
    ("ticks", "dtype"),
    [(2**31 - 1, pl.Date), (-(2**62), pl.Datetime("us")), (17 * 10**14, pl.Datetime("ms", "UTC"))],
)
def test_a_stored_date_outside_the_calendar_is_named(tmp_path, ticks, dtype):
    path = tmp_path / "table.parquet"
    pl.DataFrame({"paid": pl.Series([0, None, ticks]).cast(dtype)}).write_parquet(path)
    for read in (read_table, lambda path: list(read_batches(path, batch_rows=1))):
        with pytest.raises(ValueError, match=r"cannot read .*'paid' has a date outside .* row 2"):
            read(path)


def test_the_first_and_last_days_of_the_calendar_are_read(tmp_path):
    table = pl.DataFrame({"a": [dt.date.min, dt.date.max], "b": [dt.datetime.min, dt.datetime.max]})
    table.write_parquet(tmp_path / "table.parquet")
    assert read_table(tmp_path / "table.parquet").equals(table)


def test_a_panic_in_the_decoder_is_one_plain_error(saved, monkeypatch):
    def panic(*_, **__):
        raise pl.exceptions.PanicException("called `Result::unwrap()` on an `Err` value")

    monkeypatch.setattr(pl, "scan_parquet", panic)
    with pytest.raises(ValueError, match=r"it is damaged, and cannot be decoded$"):
        read_table(saved(b"PAR1\x15"))


def test_a_cell_that_is_not_of_its_kind_is_named(saved, small_blocks):
    path = saved("a,b\n" + "1.5,2\n" * 1000 + "about 3,4\n")
    with pytest.raises(ValueError, match=r"column 'a' .* row 1,000 has 'about 3'"):
        next(read_batches(path, kinds={"a": "number"}))


@pytest.mark.parametrize(
    "options",
    [{"encoding": "zip"}, {"encoding": "none"}, {"separator": "::"}, {"decimal": "x"},
     {"header": 99}, {"kinds": {"zip": "text"}}],
)  # fmt: skip
def test_a_wrong_option_is_an_error(saved, options):
    with pytest.raises(ValueError, match=r"not|no "):
        read_table(saved(CLEAN), **options)


def test_parquet_keeps_its_types_and_takes_kinds(tmp_path):
    path = tmp_path / "[a]*.parquet"
    TABLE.write_parquet(path)
    assert_frame_equal(read_table(path), TABLE)
    assert_frame_equal(pl.concat(read_batches(path, batch_rows=2)), TABLE)
    assert read_table(path, kinds={"zip": "number"})["zip"][0] == 1002
