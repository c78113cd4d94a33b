"""`lookalike report`."""

from pathlib import Path
from typing import Annotated

import typer

from lookalike.cli.options import Ignore, Reading, Threads
from lookalike.cli.output import check_output, note


def report(
    table: Annotated[Path, typer.Argument(help="Labelled rows: CSV, TSV, xlsx or Parquet.")],
    target: Annotated[str, typer.Option(metavar="COL", help="The column to predict.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The .html file to write.")],
    model: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="A model to compare. May be repeated. Default: all."),
    ] = None,
    ignore: Ignore = None,
    task: Annotated[
        str, typer.Option("--task", metavar="TASK", help="auto, classification or regression.")
    ] = "auto",
    positive: Annotated[
        str | None, typer.Option(metavar="LABEL", help="The class to find. Default: the rarer.")
    ] = None,
    time: Annotated[
        str | None, typer.Option(metavar="COL", help="Hold out the latest rows by this column.")
    ] = None,
    group: Annotated[
        str | None, typer.Option(metavar="COL", help="Hold out whole groups, such as customers.")
    ] = None,
    seed: Annotated[int, typer.Option(min=0, help="The same seed gives the same report.")] = 0,
    threads: Threads = None,
    *,
    reading: Reading,
) -> None:
    """Write one web page with the columns, the models' scores, rules, a tree and the top cases.

    The page works offline. It holds rows of the table, so share it as you would the table.

    Example: `lookalike report payments.xlsx --target fraud --time date -o report.html`
    """
    from lookalike import search
    from lookalike.models.report import write_report

    check_output(output, table)
    if threads:
        search.set_threads(threads)
    options = {"task": task, "positive": positive, "time": time, "group": group, **reading}
    write_report(
        table,
        target,
        output,
        models=model,
        ignore=ignore or (),
        seed=seed,
        progress=True,
        **options,
    )
    note(f"Saved {output}.")
