"""What a text file and a sheet have in common: named columns, and blocks of text cells."""

import logging
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path

import polars as pl

from lookalike.tables.cells import PADDING
from lookalike.tables.layout import FOOTER_ROWS, Layout, Row, footer_start
from lookalike.tables.names import column_names, listed

log = logging.getLogger(__name__)


class Source(ABC):
    """A table of text that can be read more than once."""

    path: Path
    names: list[str]
    header: list[str]  # as written, with "" for a column that has no name
    separator: str | None = None
    exact: Collection[str] = ()  # columns with cells that the file itself stores as numbers
    _told = False

    @abstractmethod
    def blocks(self, report: Callable[[float], None]) -> Iterator[pl.DataFrame]:
        """Everything below the header. `report` is told the share that has been read."""

    def rows(self, report: Callable[[float], None]) -> Iterator[pl.DataFrame]:
        """Blocks of the table's own rows: no empty rows, repeats of the header, or footer."""
        last = pl.DataFrame(schema=dict.fromkeys(self.names, pl.String))
        for block in self.blocks(report):
            if len(last) and len(block) > FOOTER_ROWS:
                yield self._data_rows(last)
                last = block
            else:
                last = pl.concat([last, block])
        yield self._data_rows(self._without_footer(last))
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
        tail = [
            [(cell or "").strip(PADDING) for cell in row] for row in block.tail(FOOTER_ROWS).rows()
        ]
        start = footer_start(tail)
        if footer := [row for row in tail[start:] if any(row)]:
            count = f"{len(footer)} rows" if len(footer) > 1 else "row"
            self._left_out(f"the last {count}, taken for totals or notes", footer[0])
        return block.head(len(block) - len(tail) + start)

    def _left_out(self, what: str, row: Row) -> None:
        if not self._told:
            cells = listed(filter(None, row), 4)
            warnings.warn(f"{self.path.name}: left out {what} ({cells})", stacklevel=2)


def _text(cells: pl.Series) -> pl.Series:
    return cells.str.strip_chars(PADDING).fill_null("")
