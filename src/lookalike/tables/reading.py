"""From a file to a typed table."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from itertools import repeat
from pathlib import Path
from typing import Any

import polars as pl

from lookalike.progress import Progress, track
from lookalike.storage import StrPath, is_stored
from lookalike.tables.cells import as_written, without
from lookalike.tables.columns import Column, Readings, decide_together
from lookalike.tables.delimited import Delimited
from lookalike.tables.names import match_columns
from lookalike.tables.options import ReadOptions
from lookalike.tables.rounded_ids import warn_of_rounded_ids
from lookalike.tables.sources import Source, ahead
from lookalike.tables.values import as_kind, check_years

STEPS = 1000  # of a progress bar
THREADED_ROWS = 2_000  # a block of fewer rows gains nothing from threads

_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_OTHERS = {
    b"\x1f\x8b": "is compressed with gzip. Unpack it first",
    b"\x28\xb5\x2f\xfd": "is compressed with zstd. Unpack it first",
    b"\x93NUMPY": "is a NumPy array, not a table with named columns",
    b"%PDF": "is a PDF document. Export the table as CSV or xlsx",
}


def read_table(
    path: StrPath,
    *,
    kinds: Mapping[str, str] | None = None,
    other_kind: str | None = None,
    encoding: str | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    header: int | None = None,
    sheet: str | None = None,
    day_first: bool | None = None,
    gaps: Sequence[Any] = (),
    progress: Progress = False,
) -> pl.DataFrame:
    """Read a CSV, TSV, Excel or Parquet file as people save them, into a Polars frame.

    A column becomes numbers or dates only if every cell in it is one. Whatever is not given is
    found from the file, and what the file leaves ambiguous raises a `ValueError`.

    kinds: "number", "category", "date" or "identifier" by column name. Categories and
        identifiers stay text. Names that the file lacks are passed over.
    other_kind: the kind of a text file's or a sheet's other columns. "category" keeps all text.
    encoding: any that Python knows. UTF-8, UTF-16, GB18030 and Windows-1252 are detected.
    separator: the character between cells.
    decimal: "." or ",".
    header: the header's line, from 1 as editors and Excel count, or 0 for none.
    sheet: the name of a workbook's sheet.
    day_first: whether 01/02/2024 is the first of February.
    gaps: further spellings of a missing value, such as -200.
    """
    options = ReadOptions(
        kinds, other_kind, encoding, separator, decimal, header, sheet, day_first, gaps
    )
    path = Path(path)
    with _naming(path), _shares(progress, path) as report:
        source = _open(path, options)
        if isinstance(source, pl.LazyFrame):
            return next(_stored([source.collect()], options))
        columns = _columns(source, options)
        blocks = []
        for block, share in _read(source, columns):
            blocks.append(block)
            report(share)
        decide_together(columns, source.separator)
        pieces: list[list[Any]] = [
            [c.convert(block[place]) for block in blocks] for place, c in enumerate(columns)
        ]
        if late := [place for place, parts in enumerate(pieces) if any(p is None for p in parts)]:
            # These columns turned out to be text after their first blocks had become numbers.
            for number, again in enumerate(source.rows(lambda: [None] * len(columns))):
                for place in late:
                    pieces[place][number] = as_written(again.cells[:, place], options.gaps)
        table = pl.DataFrame([pl.concat(pieces[place]) for place in _kept(source, columns)])
        warn_of_rounded_ids(table, _measured(columns))
        return table


def read_batches(
    path: StrPath, *, batch_rows: int = 65_536, progress: Progress = False, **options: Any
) -> Iterator[pl.DataFrame]:
    """Give the rows of `read_table(path, **options)` in batches, in bounded memory.

    A text file is read twice, so that every batch has the same types, and a fault anywhere in
    the file is raised before the first batch. A file without rows gives one empty batch.
    """
    if batch_rows < 1:
        raise ValueError(f"batch_rows is at least 1, not {batch_rows}")
    checked, path = ReadOptions(**options), Path(path)
    with _naming(path), _shares(progress, path) as report:
        source = _open(path, checked)
        if isinstance(source, pl.LazyFrame):
            total = source.select(pl.len()).collect().item()
            stored = source.collect_batches(chunk_size=batch_rows) if total else [source.collect()]
            blocks = _stored(stored, checked)
        else:
            columns = _columns(source, checked)
            for _, share in _read(source, columns):
                report(share / 10)
            decide_together(columns, source.separator)
            total, blocks = columns[0].rows, _converted(source, columns)
        done = 0
        for block in blocks:
            for batch in block.iter_slices(batch_rows) if total else [block]:
                yield batch
                done += len(batch)
                report(0.1 + 0.9 * done / max(total, 1))


def _open(path: Path, options: ReadOptions) -> Source | pl.LazyFrame:
    """Tell the format by the first bytes: many an .xls from a bank is text."""
    if path.exists() and not path.is_file():
        raise ValueError("it is a folder or a stream, not a file")
    with path.open("rb") as file:
        start = file.read(8)
    for magic, what in _OTHERS.items():
        if start.startswith(magic):
            raise ValueError(f"it {what}.")
    if start.startswith(b"PAR1\x15") or (start and path.suffix.lower() == ".parquet"):
        return pl.scan_parquet(path.absolute(), glob=False, hive_partitioning=False)
    if is_stored(path):
        raise ValueError("it is a saved model or index, not a table")
    if start.startswith(_WORKBOOKS):
        from lookalike.tables.workbook import Sheet

        return Sheet(path, options)
    return Delimited(path, options)


def _kinds(names: list[str], options: ReadOptions) -> dict[str, str]:
    kinds = options.kinds or {}
    return {own: kinds[name] for name, own in match_columns(names, kinds).items()}


def _columns(source: Source, options: ReadOptions) -> list[Column]:
    kinds, exact = _kinds(source.names, options), replace(options, decimal=".")
    return [
        Column(
            name, kinds.get(name, options.other_kind), exact if name in source.exact else options
        )
        for name in source.names
    ]


def _read(source: Source, columns: list[Column]) -> Iterator[tuple[list[Readings], float]]:
    """Each block's readings, and the share of the file that is done."""
    with ThreadPoolExecutor(pl.thread_pool_size()) as pool:
        for cells, trimmed, share in ahead(source.rows(lambda: [c.native for c in columns])):
            apply: Any = pool.map if len(cells) >= THREADED_ROWS else map
            yield list(apply(Column.read, columns, cells, repeat(trimmed))), share


def _converted(source: Source, columns: list[Column]) -> Iterator[pl.DataFrame]:
    kept, known = _kept(source, columns), _measured(columns)
    for block, _ in _read(source, columns):
        table = pl.DataFrame([columns[place].convert(block[place]) for place in kept])
        known.update(warn_of_rounded_ids(table, known))
        yield table


def _measured(columns: list[Column]) -> set[str]:
    return {column.name for column in columns if column.kind == "number"}


def _kept(source: Source, columns: list[Column]) -> list[int]:
    """The places of the columns that have a name or a value."""
    return [place for place, column in enumerate(columns) if source.header[place] or column.used]


def _stored(blocks: Iterable[pl.DataFrame], options: ReadOptions) -> Iterator[pl.DataFrame]:
    """A Parquet file's blocks, checked and with the options applied."""
    done = 0
    for block in blocks:
        for column in block:
            check_years(column, done)
        done += len(block)
        yield _by_kinds(block, options)


def _by_kinds(frame: pl.DataFrame, options: ReadOptions) -> pl.DataFrame:
    """Apply the options to a frame that has types of its own."""
    kinds = _kinds(frame.columns, options)

    def apply(column: pl.Series) -> pl.Series:
        if column.name in kinds:
            return as_kind(column, kinds[column.name], options)
        return without(column, options.gaps)

    return pl.DataFrame([apply(column) for column in frame]) if kinds or options.gaps else frame


@contextmanager
def _shares(progress: Progress, path: Path) -> Iterator[Callable[[float], None]]:
    with track(progress, path.name, STEPS) as advance:
        done = 0

        def report(share: float) -> None:
            nonlocal done
            advance(round(share * STEPS) - done)
            done = round(share * STEPS)

        yield report


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    """Say which file a fault is in."""
    try:
        yield
    except UnicodeDecodeError as error:
        near = error.object[max(0, error.start - 20) : error.start + 20]
        raise ValueError(
            f"cannot read {path}: it is not {error.encoding} text throughout (near {near!r}). "
            "Name its encoding with --encoding (encoding= in Python)."
        ) from None
    except ValueError as error:
        raise ValueError(f"cannot read {path}: {error}") from None
    except pl.exceptions.PanicException as error:  # whose text is about Polars, not the file
        raise ValueError(f"cannot read {path}: it is damaged, and cannot be decoded") from error
    except pl.exceptions.PolarsError as error:
        raise ValueError(f"cannot read {path}: it is damaged ({error})") from error
