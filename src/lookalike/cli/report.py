"""`lookalike report`."""

from pathlib import Path
from typing import Annotated

import typer

from lookalike.cli.options import (
    Group,
    Ignore,
    Labelled,
    Positive,
    Predicted,
    Reading,
    Seed,
    Task,
    Threads,
    Time,
    start_engine,
)
from lookalike.cli.output import check_output, note


def report(
    table: Labelled,
    target: Predicted,
    output: Annotated[Path, typer.Option("--output", "-o", help="The .html file to write.")],
    model: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="A model to compare. May be repeated. Default: all."),
    ] = None,
    ignore: Ignore = None,
    task: Task = "auto",
    positive: Positive = None,
    time: Time = None,
    group: Group = None,
    seed: Seed = 0,
    threads: Threads = None,
    *,
    reading: Reading,
) -> None:
    """Write one web page with the columns, the models' scores, rules, a tree and the top cases.

    The page works offline. It holds rows of the table, so share it as you would the table.

    Example: `lookalike report payments.xlsx --target fraud --time date -o report.html`
    """
    from lookalike.models.report import write_report

    check_output(output, table)
    start_engine(threads)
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
