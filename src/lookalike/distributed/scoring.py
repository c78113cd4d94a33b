"""Scoring Parquet files with a table model, across the workers."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from distributed import Client

from lookalike.distributed.cluster import (
    absolute,
    current,
    in_order,
    result,
    run,
    threads_by_worker,
)
from lookalike.progress import Progress, track
from lookalike.search import using_threads

if TYPE_CHECKING:
    import polars as pl

    from lookalike.models import TableModel
    from lookalike.models.folders import Piece


def score_files(
    model: "TableModel",
    files: Any,
    explain: int = 0,
    *,
    client: Client | None = None,
    progress: Progress = False,
    **options: Any,
) -> Iterator["pl.DataFrame"]:
    """`model.stream` for a folder or a list of Parquet files that every worker can read.

    Frames come in the order of the files' names. Their first column is the `file`, within which
    `row` counts. Large files are shared out in pieces, and only a few results are held at a time.
    """
    from lookalike.models import TableModel, folders  # not for those who only search

    client = current(client)
    pieces = result(run(client, folders.pieces, absolute(files)))
    loaded = run(client, TableModel.from_record, model.to_record())
    futures = (run(client, _score, loaded, piece, explain, options) for piece in pieces)
    ahead = 2 * sum(threads_by_worker(client).values()) + 2
    with track(progress, "Scoring", sum(piece.size for piece in pieces)) as advance:
        for lines in in_order(futures, ahead):
            yield lines
            advance(len(lines))


@using_threads(1)
def _score(model: "TableModel", piece: "Piece", explain: int, options: dict[str, Any]) -> Any:
    from lookalike.models.folders import score_piece

    return score_piece(model, piece, explain, **options)
