"""`lookalike fit`."""

from pathlib import Path
from typing import Annotated, Any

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
from lookalike.cli.output import TABLE_ENDINGS, check_output, note, say


def fit(
    table: Labelled,
    target: Predicted,
    output: Annotated[
        Path, typer.Option("--output", "-o", help="The model file to write.", metavar="FILE")
    ],
    model: Annotated[str, typer.Option(metavar="NAME", help="knn, net, seqone or rules.")] = "knn",
    ignore: Ignore = None,
    task: Task = "auto",
    positive: Positive = None,
    time: Time = None,
    group: Group = None,
    k: Annotated[
        int | None, typer.Option("-k", min=1, help="How many cases vote in knn. Default: chosen.")
    ] = None,
    seed: Seed = 0,
    threads: Threads = None,
    *,
    reading: Reading,
) -> None:
    """Learn to predict a column, and score the model on rows that it has not seen.

    Models other than rules contain training rows, so guard the file as you do the table.

    Example: `lookalike fit payments.xlsx --target fraud --time date -o fraud.model`
    """
    from lookalike import models

    check_output(output, table)
    if output.suffix.lower() in TABLE_ENDINGS:
        raise ValueError(f"{output} is named like a table. Name the model file *.model instead.")
    start_engine(threads)
    options: dict[str, Any] = {"time": time, "group": group, "reading": reading}
    if k:
        options["k"] = k
    fitted = models.fit(
        table, target, model, ignore or (), task, positive, seed, progress=True, **options
    )
    fitted.save(output)
    say(f"{fitted}\n\n{fitted.held_out}")
    note(f"Saved {output}.")
