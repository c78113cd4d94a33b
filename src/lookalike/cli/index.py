"""`lookalike index`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from lookalike.cli.options import Ignore, Reading, Threads, start_engine
from lookalike.cli.output import check_output, note
from lookalike.cli.places import Place
from lookalike.cli.rows import Column, Id, Metric, Power, Raw, Rows, Target, engine


def index(
    rows: Annotated[
        list[Path],
        typer.Argument(
            metavar="ROWS", help="A table; or vectors in .npy or Parquet files, or a folder."
        ),
    ],
    output: Annotated[Path, typer.Option("--output", "-o", help="The index file to write.")],
    metric: Metric = None,
    p: Power = None,
    id: Id = None,
    ignore: Ignore = None,
    target: Target = None,
    raw: Raw = False,
    column: Column = None,
    threads: Threads = None,
    *,
    reading: Reading,
) -> None:
    """Prepare rows once, for many searches.

    `lookalike search` takes the file as its ROWS. It contains the rows themselves and, for a
    table, the columns' kinds and scales, so share it only as you would share the data.
    Vectors are streamed, so their index may be far larger than memory.

    Example: `lookalike index payments.csv --id payment --target fraud -o payments.index`
    """
    check_output(output, *rows)
    start_engine(threads)
    settings = {"metric": metric, "p": p, "id": id, "ignore": ignore, "target": target, "raw": raw}
    source = Rows(rows, column, reading, settings)
    built: Any
    if source.are_vectors():
        built = source.stream_to(output)
    else:
        built = source.open(Place())
        vectors = engine(built).prepare()
        # Raw numbers with nothing to show beside them need no more than their columns' names.
        plain = built is vectors or built.rows.width == 0
        (vectors if plain else built).save(output)
    note(f"Wrote an index of {len(built):,} rows to {output}.")
