"""`lookalike predict`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from lookalike.cli.fit import start_engine
from lookalike.cli.options import Output, Reading, Threads
from lookalike.cli.output import check_output, emitter

if TYPE_CHECKING:
    import polars as pl

    from lookalike.models import TableModel

REASONS = ["cases", "alike", "different"]

Model = Annotated[Path, typer.Argument(help="A file from `lookalike fit`.")]
Threshold = Annotated[
    float | None,
    typer.Option(min=0, max=1, help="Predict the positive class from this probability."),
]


def predict(
    model: Model,
    table: Annotated[Path, typer.Argument(help="New rows, with the same column names.")],
    explain: Annotated[
        bool, typer.Option("--explain", help="Add the nearest past cases, and why they are near.")
    ] = False,
    k: Annotated[int, typer.Option("-k", min=1, help="How many past cases to show.")] = 3,
    keep: Annotated[
        list[str] | None,
        typer.Option(
            "--keep", "--id", metavar="COL", help="A column to copy. Default: the identifiers."
        ),
    ] = None,
    threshold: Threshold = None,
    output: Output = None,
    threads: Threads = None,
    *,
    reading: Reading,
) -> None:
    """Give each row a prediction and its probability. A file of any size is streamed.

    Example: `lookalike predict fraud.model today.csv --explain -o scores.xlsx`
    """
    check_output(output, model, table)
    fitted = open_model(model, threshold, threads)
    with emitter(output) as write:
        for lines in fitted.stream(table, k * explain, keep=keep, progress=True, **reading):
            write(_unfolded(lines) if explain and not output and sys.stdout.isatty() else lines)


def _unfolded(lines: "pl.DataFrame") -> "pl.DataFrame":
    """For a terminal: each of a row's reasons on a line of its own, in one last column."""
    import polars as pl

    if not set(REASONS) <= set(lines.columns):
        return lines
    reasons = [(f"{name}: " + pl.col(name).replace("", None)) for name in REASONS]
    lines = lines.select(pl.exclude(REASONS), reasons=pl.concat_list(reasons).list.drop_nulls())
    first = pl.col("row").is_first_distinct()
    return lines.explode("reasons").select(pl.when(first).then(pl.exclude("reasons")), "reasons")


def open_model(path: Path, threshold: float | None, threads: int | None) -> "TableModel":
    from lookalike import loading, models

    model = loading.load(path)
    if not isinstance(model, models.TableModel):
        raise ValueError(f"{path} is not a model. `lookalike fit` makes one.")
    if threshold is not None:
        model.threshold = threshold
    start_engine(threads)
    return model
