"""From a table to a file that opens rightly in Excel, and whose text never becomes a formula."""

import codecs
import math
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import Any

import polars as pl

from lookalike.progress import Advance, Progress, track
from lookalike.storage import StrPath, atomic_path
from lookalike.tables.frames import Table, as_frame
from lookalike.tables.names import quoted
from lookalike.tables.numbers import EXACT_DIGITS, has_long
from lookalike.tables.values import is_text

Write = Callable[[pl.DataFrame], None]

SHEET_ROWS, SHEET_COLUMNS, SHEET_CELL_CHARACTERS = 1_048_576, 16_384, 32_767

# What a spreadsheet would run, unless it is a lone sign or a plain number.
_FORMULA = r"^'*(?:[\t\r]|\s*[-=+@])"
_HARMLESS = r"^(?:-+|[-+][0-9]*[.,]?[0-9]*(?:[eE][-+]?[0-9]+)?)$"
# Text that Excel would change on opening a CSV file: 007, a long id, the code 12E5, the band 10-20.
_FRAGILE = (
    rf"^(?:0[0-9]+|[0-9]{{{EXACT_DIGITS + 1},}}|[0-9]+[eE][0-9]+|[0-9]{{1,2}}[-/][0-9]{{1,2}})$"
)


def write_table(table: Table, path: StrPath) -> None:
    """Write a table as .csv, .tsv, .xlsx or .parquet, by the extension. The write is atomic."""
    with table_writer(path) as write:
        write(as_frame(table))


@contextmanager
def table_writer(path: StrPath, progress: Progress = False) -> Iterator[Write]:
    """Give a function that appends a batch. The file appears only if the block succeeds."""
    openers: dict[str, Callable[[Path], AbstractContextManager[Write]]] = {
        ".csv": partial(_delimited, separator=","),
        ".tsv": partial(_delimited, separator="\t"),
        ".xlsx": partial(_workbook, progress=progress),
        ".parquet": _parquet,
    }
    opener = openers.get(Path(path).suffix.lower())
    if opener is None:
        raise ValueError(f"cannot write {path}: the name must end in {', '.join(openers)}")
    with atomic_path(path) as draft, opener(draft) as write:
        first: list[str] = []

        def checked(batch: pl.DataFrame) -> None:
            first[:] = first or batch.columns
            if batch.columns != first:
                raise ValueError(f"cannot write {path}: a batch has other columns than the first")
            write(batch)

        yield checked


def csv_text(frame: pl.DataFrame, separator: str = ",", header: bool = True) -> str:
    """A frame as CSV. Text that a spreadsheet would run gets an apostrophe before it."""
    names = pl.DataFrame([pl.Series(str(n), [name]) for n, name in enumerate(frame.columns)])
    text = ""
    for part in [names, frame] if header else [frame]:
        text += pl.DataFrame([_guarded(_flat(column)) for column in part]).write_csv(
            include_header=False, separator=separator, datetime_format="%Y-%m-%d %H:%M:%S%.f",
            time_format="%H:%M:%S%.f",
        )  # fmt: skip
    return text


def _kept_as_text(column: pl.Series) -> pl.Series:
    """A tab after each code that Excel would change, as in banks' own exports. It is not seen."""
    if not is_text(column) and not (column.dtype.is_integer() and has_long(column)):
        return column
    text = column.cast(pl.String)
    fragile = text.str.contains(_FRAGILE)
    return (text + "\t").zip_with(fragile, text) if fragile.any() else column


def _guarded(column: pl.Series) -> pl.Series:
    if not is_text(column):
        return column
    text = column.cast(pl.String)
    if not (active := text.str.contains(_FORMULA)).any():
        return text
    return ("'" + text).zip_with(active & ~text.str.contains(_HARMLESS), text).alias(column.name)


def _flat(column: pl.Series) -> pl.Series:
    """A column in a type that a cell can hold."""
    if column.dtype == pl.Datetime:
        return column.cast(pl.Datetime("us"))  # in UTC, if it has a zone
    if column.dtype == pl.Duration:
        return column.dt.total_microseconds() / 1e6
    if column.dtype.is_nested() or column.dtype in (pl.Object, pl.Binary):
        cells = [None if cell is None else str(cell) for cell in column.to_list()]
        return pl.Series(column.name, cells, pl.String)
    return column


@contextmanager
def _delimited(path: Path, separator: str) -> Iterator[Write]:
    """UTF-8. Excel needs a byte-order mark to see that, and some programs stumble on one, so
    the mark is written only if the text is not ASCII."""
    with path.open("rb+") as file:
        marked = False

        def write(batch: pl.DataFrame) -> None:
            nonlocal marked
            if separator == ",":  # the format that a double click opens in Excel
                batch = pl.DataFrame([_kept_as_text(column) for column in batch])
            text = csv_text(batch, separator, header=file.tell() == 0)
            if not marked and not text.isascii():
                with TemporaryFile(dir=path.parent) as earlier:
                    file.seek(0)
                    shutil.copyfileobj(file, earlier)
                    file.seek(earlier.seek(0))
                    file.write(codecs.BOM_UTF8)
                    shutil.copyfileobj(earlier, file)
                marked = True
            file.write(text.encode())

        yield write


@contextmanager
def _waiting(path: Path) -> Iterator[tuple[Write, list[pl.LazyFrame], str]]:
    """A function that sets a batch aside on disk, the batches so far, and their folder."""
    with TemporaryDirectory(dir=path.parent, prefix=".parts") as folder:
        parts: list[pl.LazyFrame] = []

        def set_aside(batch: pl.DataFrame) -> None:
            part = Path(folder, str(len(parts)))
            batch.write_ipc(part, compression="lz4")
            parts.append(pl.scan_ipc(part, glob=False))

        yield set_aside, parts, folder


@contextmanager
def _parquet(path: Path) -> Iterator[Write]:
    """Polars cannot append to a Parquet file, so the batches wait."""
    with _waiting(path) as (set_aside, parts, _):
        yield set_aside
        pl.concat(parts or [pl.LazyFrame()], how="vertical_relaxed").sink_parquet(path)


@contextmanager
def _workbook(path: Path, progress: Progress) -> Iterator[Write]:
    """Filling a sheet takes minutes, so the batches wait until all are known to fit."""
    with _waiting(path) as (set_aside, parts, folder):
        rows = 0

        def write(batch: pl.DataFrame) -> None:
            nonlocal rows
            rows += len(batch)
            if 1 + rows > SHEET_ROWS or batch.width > SHEET_COLUMNS:
                raise ValueError(
                    f"a sheet holds at most {SHEET_ROWS:,} rows and {SHEET_COLUMNS:,} columns. "
                    "Write a .csv or .parquet file."
                )
            set_aside(pl.DataFrame([_for_sheet(_flat(column)) for column in batch]))

        yield write
        with track(progress, "Writing", rows) as advance:
            _write_sheet(path, (part.collect() for part in parts), folder, advance)


def _write_sheet(
    path: Path, batches: Iterable[pl.DataFrame], folder: str, advance: Advance
) -> None:
    from xlsxwriter import Workbook

    book = Workbook(path, {"constant_memory": True, "tmpdir": folder, "use_zip64": True})
    sheet = book.add_worksheet()
    sheet.freeze_panes(1, 0)
    line = 0
    try:
        for batch in batches:
            if not line:
                _write_header(book, sheet, batch)
            writers = [_cell_writer(book, sheet, dtype) for dtype in batch.dtypes]
            for row in batch.iter_rows():
                line += 1
                for place, cell in enumerate(row):
                    if cell is not None:
                        writers[place](line, place, cell)
                if line % 1000 == 0:
                    advance(1000)
    except BaseException:
        sheet.row_data_fh.close()
        raise
    book.close()


def _for_sheet(column: pl.Series) -> pl.Series:
    """As text, whatever Excel would change: long whole numbers, and dates before its calendar."""
    if column.dtype.is_float():
        return column.fill_nan(None)
    if column.dtype.is_numeric():
        long = column.cast(pl.Float64).abs() >= 10.0**EXACT_DIGITS
        return column.cast(pl.String) if long.any() else column
    if column.dtype in (pl.Date, pl.Datetime):
        return column.cast(pl.String) if (column.dt.year() <= 1900).any() else column
    if is_text(column) and (column.cast(pl.String).str.len_chars() > SHEET_CELL_CHARACTERS).any():
        raise ValueError(
            f"column {quoted(column.name)} has text of over {SHEET_CELL_CHARACTERS:,} characters, "
            "which a sheet cannot hold. Write a .csv or .parquet file."
        )
    return column


def _write_header(book: Any, sheet: Any, batch: pl.DataFrame) -> None:
    from rich.cells import cell_len

    bold = book.add_format({"bold": True})
    for place, column in enumerate(batch.head(100)):
        # Too narrow a column shows a date as ####.
        widest = max(cell_len(str(cell)) for cell in [column.name, *column])
        sheet.set_column(place, place, min(max(widest, 8), 50) + 2)
        sheet.write_string(0, place, column.name, bold)


def _cell_writer(book: Any, sheet: Any, dtype: pl.DataType) -> Callable[[int, int, Any], None]:
    def styled(method: Any, style: str) -> Callable[[int, int, Any], None]:
        return partial(method, cell_format=book.add_format({"num_format": style}))

    def write_float(row: int, place: int, cell: float) -> None:
        if math.isfinite(cell):
            sheet.write_number(row, place, cell)
        else:
            sheet.write_string(row, place, str(cell))

    styles = {pl.Date: "yyyy-mm-dd", pl.Datetime: "yyyy-mm-dd hh:mm:ss", pl.Time: "hh:mm:ss"}
    if dtype.base_type() in styles:
        return styled(sheet.write_datetime, styles[dtype.base_type()])
    if dtype.is_integer():
        return styled(sheet.write_number, "0")
    if dtype.is_numeric():
        return write_float
    return sheet.write_boolean if dtype == pl.Boolean else sheet.write_string
