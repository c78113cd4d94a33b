"""A CSV or TSV file as blocks of text cells.

Polars splits each block. One that it refuses, for a stray quote or a long row, goes to the `csv`
module, which reads what Excel reads and can say on which line a real fault is.
"""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

import polars as pl

from lookalike.memory import check_fits
from lookalike.tables import scanning
from lookalike.tables.cells import PADDING
from lookalike.tables.decoding import Decoder
from lookalike.tables.layout import SAMPLE_ROWS, find_layout
from lookalike.tables.numbers import has_long
from lookalike.tables.options import MOST_CELL_CHARACTERS, ReadOptions
from lookalike.tables.sources import Block, Natives, Source, ahead

SEPARATORS = ",;\t|"
DIALECT_SAMPLE = 12_000  # characters
PEAK_BYTES_A_CELL = 24  # measured on rows that lack most of their cells
_GUARDED = re.compile(r"""(?s)^="([^"]*)"$|^'([0-9]+|'*\s*[-=+@\t\r].*)$""")
_END = "\0\n"  # a last line, which a quote that is still open will swallow


class _Split(NamedTuple):
    cells: pl.DataFrame
    lines: int  # that the cells take in the file
    rest: bytes  # an unfinished last row
    simple: bool = False  # whether Polars found one row on each line


class _Started(NamedTuple):
    block: bytes
    guess: Future[_Split | None] | None  # right if the block starts with a row
    padded: bool  # whether its text may have padding
    share: float  # of the file, up to its end


class Delimited(Source):
    zeros = False  # whether a block has had a cell like 007, so that whole numbers need their text

    def __init__(self, path: Path, options: ReadOptions) -> None:
        self.path = path
        self.decoder = Decoder(path.name, options.encoding)
        with path.open("rb") as file:
            blocks = self.decoder.lines(file)
            first = next(blocks, b"").decode()
            if len(lines := _split_lines(first)) < 3:
                lines += _split_lines(next(blocks, b"").decode())
        lines = lines[: SAMPLE_ROWS + (options.header or 0)]
        sample = "".join(lines)
        if re.match(r"\s*<(\?xml|!doctype|html|table|meta)|\s*\[?\s*\{\s*\"", sample, re.I):
            raise ValueError("it is HTML, XML or JSON, not a table. Save it as CSV or xlsx.")
        self.separator = options.separator or _find_separator(sample)
        # Polars would keep the quotes of a cell that starts with a space.
        self.plain = (
            self.separator.isascii()
            and self.separator != " "
            and f'{self.separator} "' not in sample
        )
        records = list(self._records(lines, 1))
        rows = [
            [cell.strip(PADDING) for cell in cells] for _, cells in records if cells is not None
        ]
        starts = [line for line, _ in records] + [len(lines) + 1]
        layout = find_layout(rows, starts, options.header)
        self.first_line = starts[layout.start]
        if layout.header is not None:
            rows[layout.header] = [_GUARDED.sub(r"\1\2", cell) for cell in rows[layout.header]]
        self._name_columns(rows, starts, layout)
        if layout.header is not None:
            for place in range(layout.start, len(rows)):
                _check_width(rows[place], len(rows[layout.header]), starts[place])

    def blocks(self, natives: Natives) -> Iterator[Block]:
        line, rest = 1, b""
        for block, guess, padded, share in ahead(self._started(natives)):
            if line < self.first_line:
                skipped = list(islice(io.BytesIO(block), self.first_line - line))
                line, block, guess = line + len(skipped), block[sum(map(len, skipped)) :], None
            block = rest + block
            split = guess.result() if guess and not rest else self._split_quickly(block, natives())
            split = split or self._split_with_care(block, line)
            trimmed = split.simple and not padded and not rest
            line, rest = line + split.lines, split.rest
            if rest and share == 1:
                raise ValueError(_unclosed(line))
            cells = _unguarded(split.cells) if b"'" in block or b"=" in block else split.cells
            yield Block(cells, trimmed, share)

    def _started(self, natives: Natives) -> Iterator[_Started]:
        """Two blocks are split at a time: with one, Polars leaves cores idle at its end."""
        size = self.path.stat().st_size
        with self.path.open("rb") as file, ThreadPoolExecutor(2) as pool:
            for number, block in enumerate(self.decoder.lines(file)):
                self._check_room(block)
                guess = pool.submit(self._split_quickly, block, natives()) if number else None
                padded = all(natives()) or scanning.may_have_padding(block, self.separator)
                yield _Started(block, guess, padded, min(file.tell() / size, 1))

    def _check_room(self, block: bytes) -> None:
        """A short row, or an empty line, takes as much memory as a full one."""
        rows, width = scanning.count(block, b"\n"), len(self.names)
        check_fits(
            PEAK_BYTES_A_CELL * rows * width,
            f"{self.path.name}, with {rows:,} lines under {width:,} columns,",
            "Remove the lines that are not rows of the table.",
        )

    def _split_quickly(self, block: bytes, natives: Sequence[pl.DataType | None]) -> _Split | None:
        quoted = b'"' in block
        end = _end_outside_quotes(block) if quoted else len(block)
        if not self.plain or not end or block.startswith((b"x^", b"x\x01")):  # as if zlib's
            return None
        whole = block[:end]
        if pl.Int64 in natives and (
            self.zeros or scanning.may_have_leading_zeros(whole, self.separator)
        ):
            self.zeros, natives = True, [None if dtype == pl.Int64 else dtype for dtype in natives]
        cells = self._read_csv(whole, natives) if any(natives) else None
        if cells is None or any(has_long(column) for column in cells if column.dtype != pl.String):
            cells = self._read_csv(whole, [None] * len(self.names))
        if cells is None:
            return None
        lines = scanning.count(whole, b"\n") if quoted else len(cells)
        if lines != len(cells) or scanning.may_have_long_line(whole, MOST_CELL_CHARACTERS):
            texts = [column for column in cells if column.dtype == pl.String]
            if any((column.str.len_bytes() > MOST_CELL_CHARACTERS).any() for column in texts):
                return None
        return _Split(cells, lines, block[end:], simple=lines == len(cells))

    def _read_csv(self, block: bytes, dtypes: Sequence[pl.DataType | None]) -> pl.DataFrame | None:
        schema = {
            name: dtype or pl.String() for name, dtype in zip(self.names, dtypes, strict=True)
        }
        try:
            return pl.read_csv(
                block,
                has_header=False,
                schema=schema,
                separator=self.separator,
                missing_columns="insert",
            )
        except pl.exceptions.PolarsError:
            return None

    def _split_with_care(self, block: bytes, line: int) -> _Split:
        schema = dict.fromkeys(self.names, pl.String)
        lines, rows = _split_lines(block.decode()), []
        done = len(lines)
        for start, row in self._records(lines, line):
            if row is None:
                done = start - line
            else:
                _check_width(row, len(schema), start)
                rows.append(row[: len(schema)] + [""] * (len(schema) - len(row)))
        return _Split(
            pl.DataFrame(rows, schema, orient="row"), done, "".join(lines[done:]).encode()
        )

    def _records(self, lines: list[str], line: int) -> Iterator[tuple[int, list[str] | None]]:
        """Each row with the line that it starts on. A last row that is unfinished is None."""
        read = partial(csv.reader, delimiter=self.separator, skipinitialspace=True)
        reader, start = read(chain(lines, [_END])), 0
        try:
            for row in reader:
                if start == len(lines):
                    break
                if start + 1 < reader.line_num <= len(lines):
                    # Two stray quotes must not join the rows between them into one cell.
                    next(read(lines[start : reader.line_num], strict=True))
                yield line + start, row if reader.line_num <= len(lines) else None
                start = reader.line_num
        except csv.Error as error:
            if reader.line_num > start + 1:
                raise ValueError(_unclosed(line + start)) from None
            raise ValueError(
                f"line {line + start:,} has a cell of over {MOST_CELL_CHARACTERS:,} "
                "characters, the limit"
            ) from error


def _find_separator(sample: str) -> str:
    if hint := re.match(r'"?sep=(.)"?\s*\n', sample):  # a line that Excel obeys
        return hint[1]
    present = [separator for separator in SEPARATORS if separator in sample]
    if len(present) < 2:
        return (present or ",")[0]
    from clevercsv import Detector

    end = sample.rfind("\n", 0, DIALECT_SAMPLE) + 1 or DIALECT_SAMPLE
    dialect = Detector().detect(sample[:end].replace("\0", ""), delimiters=present)
    if dialect is None:
        raise ValueError(
            "its separator is unclear. Name it with --separator (separator= in Python)."
        )
    return dialect.delimiter or ","


def _split_lines(text: str) -> list[str]:
    return io.StringIO(text, newline="").readlines()


def _end_outside_quotes(block: bytes) -> int:
    """The end of the last line that leaves no quote open, if it is near the block's end, or 0."""
    end, quotes = len(block), scanning.count(block, b'"')
    for _ in range(SAMPLE_ROWS):
        if quotes % 2 == 0:
            return end
        start = block.rfind(b"\n", 0, end - 1) + 1
        end, quotes = start, quotes - block.count(b'"', start, end)
    return 0


def _check_width(row: list[str], width: int, line: int) -> None:
    if len(row) > width and any(cell.strip(PADDING) for cell in row[width:]):
        raise ValueError(
            f"line {line:,} has {len(row):,} cells, and the table has {width:,} columns. "
            "Put quotes around a cell that holds the separator, or name the separator or the "
            "header's line with --separator or --header (separator=, header= in Python)."
        )


def _unclosed(line: int) -> str:
    return f"a quote that opens on line {line:,} is not closed where its cell ends"


def _unguarded(cells: pl.DataFrame) -> pl.DataFrame:
    """Remove what exporters put around text to keep it text in Excel: ="007", '007, '=x."""
    texts = [(place, column) for place, column in enumerate(cells) if column.dtype == pl.String]
    guarded = [n for n, c in texts if (c.str.starts_with("'") | c.str.starts_with('="')).any()]
    return cells.with_columns(pl.nth(guarded).str.replace(_GUARDED.pattern, "$1$2"))
