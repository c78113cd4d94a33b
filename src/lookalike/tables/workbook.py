"""A sheet of an Excel workbook as text cells, which are then typed as a CSV file's are."""

import warnings
from collections.abc import Iterator
from pathlib import Path

import fastexcel
import polars as pl

from lookalike.tables.layout import SAMPLE_ROWS, find_layout
from lookalike.tables.names import listed, match_columns
from lookalike.tables.numbers import EXACT_DIGITS, plain_floats
from lookalike.tables.options import ReadOptions
from lookalike.tables.sources import Block, Natives, Source, as_rows
from lookalike.tables.workbook_limits import check_expansion

NOTES_SHARE = 0.1  # a sheet smaller than this share of the largest is taken for notes


class Sheet(Source):
    def __init__(self, path: Path, options: ReadOptions) -> None:
        self.path = path
        check_expansion(path)
        try:
            self._book = fastexcel.read_excel(path.read_bytes())
            self._sheet = self._choose(options.sheet)
            cells = self._cells()
            rows = as_rows(cells.head(SAMPLE_ROWS + (options.header or 0)))
            lines = range(1, len(rows) + 1)
            layout = find_layout(rows, lines, options.header)
            self._name_columns(rows, lines, layout)
            self._data = cells[layout.start :]
            self._data.columns = self.names
            self._note_stored_numbers(layout.start, options)
        except fastexcel.FastExcelError as error:
            reason = str(error).splitlines()[0]
            raise ValueError(
                f"it is damaged, locked with a password, or not a workbook ({reason})"
            ) from None

    def blocks(self, natives: Natives) -> Iterator[Block]:
        yield Block(self._data)

    def _load(self, name: str, dtype: "fastexcel.DType") -> fastexcel.ExcelSheet:
        return self._book.load_sheet(name, header_row=None, skip_rows=0, dtypes=dtype)

    def _choose(self, name: str | None) -> fastexcel.ExcelSheet:
        """The named sheet, or the first visible one that holds a table rather than notes."""
        names = self._book.sheet_names
        if not names or name not in (None, *names):
            raise ValueError(f"it has no sheet {name!r}. It has {listed(names) or 'none'}.")
        sheets = [self._load(each, "string") for each in names if name in (None, each)]
        sheets = [sheet for sheet in sheets if sheet.visible == "visible"] or sheets
        sheets = [sheet for sheet in sheets if sheet.width > 1] or sheets
        sizes = [sheet.width * sheet.total_height for sheet in sheets]
        chosen = next(
            s for s, n in zip(sheets, sizes, strict=True) if n >= NOTES_SHARE * max(sizes)
        )
        if len(sheets) > 1:
            others = listed(sheet.name for sheet in sheets if sheet is not chosen)
            warnings.warn(
                f"{self.path.name}: read the sheet {chosen.name!r} and not {others}. "
                "Choose with --sheet (sheet= in Python).",
                stacklevel=2,
            )
        return chosen

    def _cells(self) -> pl.DataFrame:
        """The sheet as text. calamine rounds numbers to nine decimals, so they are put back."""
        text = self._sheet.to_polars()
        exact = self._load(self._sheet.name, "float").to_polars()
        columns = []
        for cells, values in zip(text, exact, strict=True):
            rounded = (plain_floats(cells) != values).fill_null(False)
            cells = values.cast(pl.String).zip_with(rounded, cells)
            columns.append(cells.str.strip_prefix("1899-12-31 "))  # the day of a bare time
        return pl.DataFrame(columns)

    def _note_stored_numbers(self, start: int, options: ReadOptions) -> None:
        """Tell cells stored as numbers from text that looks the same, where that matters."""

        def matching(pattern: str) -> list[pl.Series]:
            return [column.str.contains(pattern) for column in self._data]

        long = matching(rf"^[0-9]{{{EXACT_DIGITS + 1},}}$")
        commas = options.decimal == "," or any(found.any() for found in matching("[0-9],[0-9]"))
        if not commas and not any(found.any() for found in long):
            return
        # Only a stored number has a truth value.
        truths = self._load(self._sheet.name, "boolean").to_polars()[start:]
        stored = [column.is_not_null() for column in truths]
        fractions = matching(r"\.")
        self.exact = {
            n for n, a, b in zip(self.names, stored, fractions, strict=True) if (a & b).any()
        }
        lost = [n for n, a, b in zip(self.names, stored, long, strict=True) if (a & b).any()]
        measured = [name for name, kind in (options.kinds or {}).items() if kind == "number"]
        if lost := [n for n in lost if n not in match_columns(self.names, measured).values()]:
            warnings.warn(
                f"{self.path.name}: {listed(lost)} holds long numbers of which Excel kept only "
                f"{EXACT_DIGITS} digits. If they are ids, export them again as text. If they "
                "are measurements, say --kind COLUMN=number (kinds= in Python).",
                stacklevel=2,
            )
