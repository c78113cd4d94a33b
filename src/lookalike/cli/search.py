"""`lookalike search`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from lookalike.cli.options import Ignore, Output, Reading, Threads, start_engine
from lookalike.cli.output import emitter, note
from lookalike.cli.places import Device, Place, Scheduler, Workers, check_output_apart
from lookalike.cli.rows import Column, Id, Metric, Power, Raw, Rows, Target, engine


def search(
    rows: Annotated[
        list[Path],
        typer.Argument(
            metavar="ROWS",
            help="A table; a saved index; or vectors in .npy or Parquet files, or a folder.",
        ),
    ],
    queries: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A table, or vectors, to look for.")
    ] = None,
    row: Annotated[
        list[int] | None,
        typer.Option(metavar="N", help="Look for this row of ROWS, from 0. May be repeated."),
    ] = None,
    like: Annotated[
        list[str] | None,
        typer.Option(metavar="ID", help="Look for the row with this --id. May be repeated."),
    ] = None,
    k: Annotated[
        int | None, typer.Option("-k", min=1, metavar="K", help="Neighbours a query. Default: 10.")
    ] = None,
    metric: Metric = None,
    p: Power = None,
    id: Id = None,
    ignore: Ignore = None,
    target: Target = None,
    raw: Raw = False,
    column: Column = None,
    brief: Annotated[
        bool, typer.Option("--brief", help="Of a table's columns, write only the id and target.")
    ] = False,
    plan: Annotated[bool, typer.Option("--plan", help="Say how the rows were searched.")] = False,
    threads: Threads = None,
    output: Output = None,
    device: Device = None,
    scheduler: Scheduler = None,
    workers: Workers = None,
    *,
    reading: Reading,
) -> None:
    """Find the rows that look most like a given one, exactly.

    Without --queries, --row or --like, it finds each row's neighbours among the others.
    A table's columns are put on a common scale; vectors are taken as they are. The result starts
    with the columns query, rank, row and distance. Rows count from 0, and ranks from 1.

    Example: `lookalike search payments.csv --row 17 --target fraud -k 5`
    """
    check_output_apart(output, *rows, queries)
    if queries and (row or like):
        raise ValueError("give either --queries, or --row and --like")
    if queries:
        queries.stat()  # a slip in the name should not cost the wait for an index
    from lookalike.cli.answers import Question, answers, show_answers

    question = Question(queries, row or [], like or [], k, brief, reading, column)
    settings = {"metric": metric, "p": p, "id": id, "ignore": ignore, "target": target, "raw": raw}
    source, place = Rows(rows, column, reading, settings), Place(device, scheduler, workers)
    start_engine(threads)
    with place.opened():
        if output is None and sys.stdout.isatty():
            index = source.open(place)
            show_answers(index, question)
        else:
            with emitter(output) as write:
                index = source.open(place)
                for lines in answers(index, question):
                    write(lines)
        if plan:
            note(engine(index).plan(question.neighbours(index)))
