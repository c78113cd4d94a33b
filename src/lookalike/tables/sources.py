"""What a text file and a sheet have in common: named columns, and blocks of text cells."""

import logging
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import Path
from typing import NamedTuple, TypeVar

import polars as pl

from lookalike.tables.cells import PADDING
from lookalike.tables.layout import FOOTER_ROWS, Layout, Row, footer_start
from lookalike.tables.names import column_names, listed

log = logging.getLogger(__name__)


T = TypeVar("T")
Natives = Callable[[], Sequence[pl.DataType | None]]  # the type that each column has had so far


class Block(NamedTuple):
    """Some rows. A column is text, unless its `Natives` type loses nothing in these rows."""

    cells: pl.DataFrame
    trimmed: bool = False  # whether the cells are known to have no padding
    share: float = 1  # of the file, up to the end of this block


class Source(ABC):
    """A table of text that can be read more than once."""

    path: Path
    names: list[str]
    header: list[str]  # as written, with "" for a column that has no name
    separator = ""  # a sheet has none
    exact: Collection[str] = ()  # columns with cells that the file itself stores as numbers
    _told = False

    @abstractmethod
    def blocks(self, natives: Natives) -> Iterator[Block]:
        """Everything below the header."""

    def rows(self, natives: Natives) -> Iterator[Block]:
        """Blocks of the table's own rows: no empty rows, repeats of the header, or footer."""
        for block in self.blocks(natives):
            cells = self._without_footer(block.cells) if block.share == 1 else block.cells
            yield block._replace(cells=self._data_rows(cells))
        self._told = True

    def _name_columns(self, rows: Sequence[Row], lines: Sequence[int], layout: Layout) -> None:
        top = layout.start if layout.header is None else layout.header
        header = [] if layout.header is None else list(rows[top])
        self.header = header + [""] * (max(map(len, rows[top:])) - len(header))
        self.names = column_names(self.header)
        if layout.header is None:
            log.info("%s: no header; the data start on line %d.", self.path.name, lines[top])
        elif any(map(any, rows[:top])):
            log.info("%s: the header is line %d.", self.path.name, lines[top])
        for place in layout.skipped:
            if rows[place] != rows[top]:
                self._left_out(f"line {lines[place]}, which holds labels", rows[place])

    def _data_rows(self, block: pl.DataFrame) -> pl.DataFrame:
        if any(column.dtype != pl.String and not column.has_nulls() for column in block):
            return block  # every row has a number
        first = _text(block[:, 0])
        suspects = ((first == "") | (first == self.header[0])).arg_true()
        if suspects.is_empty():
            return block
        patterns = [[""] * len(self.header)]
        if len(self.header) > 1:  # a lone column may well hold its own name
            patterns.append(self.header)
        keep = pl.repeat(True, len(block), eager=True)
        for pattern in patterns:
            rows = suspects
            for column, cell in zip(block, pattern, strict=True):
                if (rows := rows.filter(_text(column.gather(rows)) == cell)).is_empty():
                    break
            keep.scatter(rows, False)
        return block.filter(keep)

    def _without_footer(self, block: pl.DataFrame) -> pl.DataFrame:
        tail = as_rows(block.tail(FOOTER_ROWS))
        start = footer_start(tail)
        if footer := [row for row in tail[start:] if any(row)]:
            count = f"{len(footer)} rows" if len(footer) > 1 else "row"
            self._left_out(f"the last {count}, taken for totals or notes", footer[0])
        return block.head(len(block) - len(tail) + start)

    def _left_out(self, what: str, row: Row) -> None:
        if not self._told:
            cells = listed(filter(None, row), 4)
            warnings.warn(f"{self.path.name}: left out {what} ({cells})", stacklevel=2)


def ahead(items: Iterator[T]) -> Generator[T, None, None]:
    """The same items, each made in a thread while the one before it is in use.

    The first is used alone: it shows the columns' types, and a small file has no other.
    """
    yield from islice(items, 1)
    with ThreadPoolExecutor(1) as pool:
        item = next(items, None)
        while item is not None:
            coming = pool.submit(next, items, None)
            yield item
            item = coming.result()


def as_rows(cells: pl.DataFrame) -> list[list[str]]:
    """A few rows in the form that `layout` takes."""
    return [
        ["" if cell is None else str(cell).strip(PADDING) for cell in row] for row in cells.rows()
    ]


def _text(cells: pl.Series) -> pl.Series:
    return cells.cast(pl.String).str.strip_chars(PADDING).fill_null("")
