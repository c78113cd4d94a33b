"""`lookalike index`."""

from pathlib import Path
from typing import Annotated

import typer

from lookalike.cli.options import Ignore, Reading, Threads
from lookalike.cli.output import check_output, note
from lookalike.cli.rows import Id, Metric, Power, Raw, Target, engine, open_rows


def index(
    rows: Annotated[
        Path, typer.Argument(metavar="ROWS", help="A table, or vectors in a .npy file.")
    ],
    output: Annotated[Path, typer.Option("--output", "-o", help="The index file to write.")],
    metric: Metric = None,
    p: Power = None,
    id: Id = None,
    ignore: Ignore = None,
    target: Target = None,
    raw: Raw = False,
    threads: Threads = None,
    *,
    reading: Reading,
) -> None:
    """Prepare rows once, for many searches.

    `lookalike search` takes the file as its ROWS. It contains the rows themselves and, for a
    table, the columns' kinds and scales, so share it only as you would share the data.

    Example: `lookalike index payments.csv --id payment --target fraud -o payments.index`
    """
    check_output(output, rows)
    settings = {"metric": metric, "p": p, "id": id, "ignore": ignore, "target": target, "raw": raw}
    built = open_rows(rows, threads, reading, **settings)
    vectors = engine(built).prepare()
    # Raw numbers with nothing to show beside them need no more than their columns' names.
    plain = built is vectors or built.rows.width == 0
    (vectors if plain else built).save(output)
    note(f"Wrote an index of {len(built):,} rows to {output}.")
