"""The answers of `lookalike search`, a batch of queries at a time."""

from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import polars as pl

from lookalike.cli.options import Reading
from lookalike.cli.output import TERMINAL_ROWS, note
from lookalike.cli.rows import engine, is_array, load_array
from lookalike.cli.terminal import show
from lookalike.models.neighbours import neighbour_lines, own_neighbours
from lookalike.progress import track
from lookalike.search import Index
from lookalike.tables import read_batches

if TYPE_CHECKING:
    from lookalike.models import TableIndex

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

    def neighbours(self, index: "Index | TableIndex") -> int:
        """Unless k was asked for, a table of few rows gives all that it has."""
        return self.k or max(1, min(USUAL_K, len(index) - (self.queries is None)))


def answers(
    index: "Index | TableIndex", question: Question, batch: int | None = None
) -> Generator[pl.DataFrame, None, None]:
    """The result in pieces, each for `batch` queries, so that memory stays bounded."""
    k = question.neighbours(index)
    width = 4 if isinstance(index, Index) or question.brief else 4 + 2 * index.rows.width
    batch = batch or max(1, min(MOST_BATCH_QUERIES, BATCH_CELLS // (k * width)))
    if question.queries is None:
        yield from _for_own_rows(index, question, k, batch)
        return
    start = 0
    for queries in _batches(index, question.queries, question.reading, batch):
        with _counting_from(start):
            if isinstance(index, Index):
                lines = neighbour_lines(np.arange(len(queries)), *index.search(queries, k))
            else:
                lines = index.search(queries, k, brief=question.brief)
        yield lines.with_columns(pl.col("query") + start)
        start += len(queries)


def show_answers(index: "Index | TableIndex", question: Question) -> None:
    """Print the first queries' neighbours, each group below the query's own row."""
    k = question.neighbours(index)
    count = (
        TERMINAL_ROWS // k if isinstance(index, Index) else min(TERMINAL_ROWS // k, SHOWN_QUERIES)
    )
    count = max(count, 1, len(question.rows) + len(question.ids))
    with closing(answers(index, question, count + 1)) as pieces:
        lines = next(pieces)
    shown = lines.head(count * k)
    if isinstance(index, Index) or lines.width == 4:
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
    index: "Index | TableIndex", question: Question, k: int, batch: int
) -> Iterator[pl.DataFrame]:
    named: list[int] = []
    if question.ids:
        if isinstance(index, Index):
            raise ValueError("--like needs a table with an --id column. Vectors take --row.")
        named = index.rows_named(question.ids)
    rows = [*question.rows, *named] or engine(index).row_numbers
    with track(True, "Searching", len(rows)) as advance:
        for start in range(0, len(rows), batch):
            some = rows[start : start + batch]
            if isinstance(index, Index):
                yield own_neighbours(index, some, k)
            else:
                yield index.search_rows(some, k, brief=question.brief)
            advance(len(some))


def _batches(
    index: "Index | TableIndex", path: Path, reading: Reading, batch: int
) -> Iterator[np.ndarray | pl.DataFrame]:
    if not is_array(path):
        options = {**reading, "batch_rows": batch, "progress": True}
        if isinstance(index, Index):
            yield from read_batches(path, **options)
        else:
            yield from index.schema.read_batches(path, index.read_as, **options)
        return
    vectors = np.atleast_2d(load_array(path))
    if not isinstance(index, Index) and vectors.shape[1:] != (len(index.schema.features),):
        raise ValueError(
            f"{path} has the shape {vectors.shape}, and the rows have "
            f"{len(index.schema.features):,} columns"
        )
    with track(True, "Searching", len(vectors)) as advance:
        for start in range(0, max(len(vectors), 1), batch):
            some = np.asarray(vectors[start : start + batch])
            if isinstance(index, Index):
                yield some
            else:
                yield pl.DataFrame(dict(zip(index.schema.features, some.T, strict=True)))
            advance(len(some))


@contextmanager
def _counting_from(start: int) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        if start:
            raise ValueError(f"{error} (counting from query {start:,})") from None
        raise
