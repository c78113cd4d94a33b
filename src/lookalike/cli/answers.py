"""The answers of `lookalike search`, a batch of queries at a time."""

from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from lookalike.cli.options import Reading
from lookalike.cli.output import TERMINAL_ROWS, note
from lookalike.cli.rows import Searchable, engine
from lookalike.cli.terminal import show
from lookalike.models import TableIndex
from lookalike.models.neighbours import neighbour_lines, own_neighbours
from lookalike.progress import track
from lookalike.search import files
from lookalike.tables import read_batches

USUAL_K = 10
BATCH_CELLS = 4_000_000  # of a batch's result
MOST_BATCH_QUERIES = 8_192  # enough for the engine's full speed, few enough for a lively bar
SHOWN_QUERIES = 5  # on a terminal, where a table's columns are shown too


class Question(NamedTuple):
    queries: Path | None
    rows: list[int]
    ids: list[str]
    k: int | None
    brief: bool
    reading: Reading
    columns: list[str] | None  # that hold the vectors in Parquet files

    def neighbours(self, index: Searchable) -> int:
        """Unless k was asked for, a table of few rows gives all that it has."""
        return self.k or max(1, min(USUAL_K, len(index) - (self.queries is None)))


def answers(
    index: Searchable, question: Question, batch: int | None = None
) -> Generator[pl.DataFrame, None, None]:
    """The result in pieces, each for `batch` queries, so that memory stays bounded."""
    k = question.neighbours(index)
    width = 4 + 2 * index.rows.width if isinstance(index, TableIndex) and not question.brief else 4
    batch = batch or max(1, min(MOST_BATCH_QUERIES, BATCH_CELLS // (k * width)))
    if question.queries is None:
        yield from _for_own_rows(index, question, k, batch)
        return
    start = 0
    for queries in _batches(index, question.queries, question, batch):
        with _counting_from(start):
            if isinstance(index, TableIndex):
                lines = index.search(queries, k, brief=question.brief)
            else:
                lines = neighbour_lines(np.arange(len(queries)), *index.search(queries, k))
        yield lines.with_columns(pl.col("query") + start)
        start += len(queries)


def show_answers(index: Searchable, question: Question) -> None:
    """Print the first queries' neighbours, each group below the query's own row."""
    k = question.neighbours(index)
    count = min(
        TERMINAL_ROWS // k, SHOWN_QUERIES if isinstance(index, TableIndex) else TERMINAL_ROWS
    )
    count = max(count, 1, len(question.rows) + len(question.ids))
    with closing(answers(index, question, count + 1)) as pieces:
        lines = next(pieces)
    shown = lines.head(count * k)
    if not isinstance(index, TableIndex) or lines.width == 4:
        show(shown)
    else:
        for group in shown.iter_slices(k):
            _show_group(group, index.rows.columns)
    if len(lines) > len(shown):
        note(f"These are the first {count} queries. Use -o FILE for all of them.")


def _show_group(lines: pl.DataFrame, names: list[str]) -> None:
    """One query as the first row, above its neighbours."""
    query = lines["query"][0]
    columns = [pl.Series("rank", ["query", *map(str, lines["rank"])])]
    columns.append(pl.Series("row", [query, *lines["row"]]))
    columns.append(pl.Series("distance", [None, *lines["distance"]], pl.Float64))
    own = None
    for column in lines[:, 4:]:
        if own is None and column.name.startswith("query_") and column.name[6:] in names:
            own = column.head(1)
            continue
        top = column.clear(1) if own is None else own.alias(column.name)
        columns.append(pl.concat([top.to_frame(), column.to_frame()], how="vertical_relaxed")[:, 0])
        own = None
    print()
    show(pl.DataFrame(columns), keys=2, marked=[0])


def _for_own_rows(
    index: Searchable, question: Question, k: int, batch: int
) -> Iterator[pl.DataFrame]:
    named: list[int] = []
    if question.ids:
        if not isinstance(index, TableIndex):
            raise ValueError("--like needs a table with an --id column. Vectors take --row.")
        named = index.rows_named(question.ids)
    rows = [*question.rows, *named] or engine(index).row_numbers
    with track(True, "Searching", len(rows)) as advance:
        for start in range(0, len(rows), batch):
            some = rows[start : start + batch]
            if isinstance(index, TableIndex):
                yield index.search_rows(some, k, brief=question.brief)
            else:
                yield own_neighbours(index, some, k)
            advance(len(some))


def _batches(
    index: Searchable, path: Path, question: Question, batch: int
) -> Iterator[np.ndarray | pl.DataFrame]:
    options = {**question.reading, "batch_rows": batch, "progress": True}
    vectors: np.ndarray | files.RowFiles
    if not path.is_dir() and files.is_array(path):
        vectors = np.atleast_2d(files.load_array(path))
    elif isinstance(index, TableIndex):
        yield from index.schema.read_batches(path, index.read_as, **options)
        return
    elif path.is_dir() or (path.suffix.lower() == ".parquet" and not question.reading):
        vectors = files.RowFiles(path, usual=question.columns or index.columns or ())
        vectors = vectors if len(vectors) else np.empty((0, index.width))
    else:
        yield from read_batches(path, **options)
        return
    if isinstance(index, TableIndex) and vectors.shape[1:] != (len(index.schema.features),):
        raise ValueError(
            f"{path} has the shape {vectors.shape}, and the rows have "
            f"{len(index.schema.features):,} columns"
        )
    with track(True, "Searching", len(vectors)) as advance:
        for start in range(0, max(len(vectors), 1), batch):
            some = np.asarray(vectors[start : start + batch])
            if isinstance(index, TableIndex):
                yield pl.DataFrame(dict(zip(index.schema.features, some.T, strict=True)))
            else:
                yield some
            advance(len(some))


@contextmanager
def _counting_from(start: int) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        if start:
            raise ValueError(f"{error} (counting from query {start:,})") from None
        raise
