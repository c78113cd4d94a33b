"""Scoring many Parquet files in pieces, which may be taken in any order and anywhere."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from lookalike.models.model import BATCH_ROWS, TableModel
from lookalike.models.reasons import beside
from lookalike.progress import Progress, track
from lookalike.search import files

PIECE_ROWS = 4 * BATCH_ROWS


class Piece(NamedTuple):
    path: Path
    name: str  # within the folder that holds all the files
    stamp: tuple[int, int]
    start: int
    size: int


def pieces(source: Any) -> list[Piece]:
    """Of a folder or a list of files. Files without rows give one empty piece between them."""
    paths = [path.absolute() for path in files.list_files(source, [".parquet"])]
    folder, found = os.path.commonpath([path.parent for path in paths]), []
    for path in paths:
        name, stamp = path.relative_to(folder).as_posix(), files.stamp_of(path)
        with files.scanning(path) as frame:
            count = files.count_rows(frame)
        for start in range(0, count or 1, PIECE_ROWS):
            found.append(Piece(path, name, stamp, start, min(PIECE_ROWS, count - start)))
    return [piece for piece in found if piece.size] or found[:1]


def score_piece(model: TableModel, piece: Piece, explain: int, **options: Any) -> pl.DataFrame:
    """The lines of `model.stream`, after a column `file`. `row` counts within the file."""
    files.check_unchanged(piece.path, piece.stamp)
    with files.scanning(piece.path) as frame:
        rows = frame.slice(piece.start, piece.size).collect()
    try:
        lines = model.results(rows, explain, **options)
    except ValueError as error:
        counting = f" (counting from row {piece.start:,})" if piece.start else ""
        raise ValueError(f"{piece.path}: {error}{counting}") from None
    names = pl.repeat(piece.name, len(lines), eager=True).to_frame("file")
    return beside(names, lines.with_columns(pl.col("row") + piece.start))


def score_here(
    model: TableModel, source: Any, explain: int = 0, *, progress: Progress = False, **options: Any
) -> Iterator[pl.DataFrame]:
    """`lookalike.distributed.score_files`, in this process."""
    work = pieces(source)
    with track(progress, "Scoring", sum(piece.size for piece in work)) as advance:
        for piece in work:
            yield score_piece(model, piece, explain, **options)
            advance(piece.size)
