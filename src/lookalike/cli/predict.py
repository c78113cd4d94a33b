"""`lookalike predict`."""

import sys
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from lookalike.cli.fit import start_engine
from lookalike.cli.options import Output, Reading, Threads
from lookalike.cli.output import TERMINAL_ROWS, check_output, emitter, note, say

if TYPE_CHECKING:
    import polars as pl

    from lookalike.models import TableModel

REASONS = ["cases", "alike", "different", "conditions"]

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
    batches = fitted.stream(table, k * explain, keep=keep, progress=True, **reading)
    if explain and output is None and sys.stdout.isatty():
        with closing(batches):
            lines = next(batches)
        _show_reasons(lines)
        return
    with emitter(output) as write:
        for lines in batches:
            write(lines)


def _show_reasons(lines: "pl.DataFrame") -> None:
    """A paragraph a row, since a terminal has no room for the reasons side by side."""
    for line in lines.head(TERMINAL_ROWS).iter_rows(named=True):
        reasons = {name: line.pop(name) for name in REASONS if name in line}
        say("  ".join(f"{name} {_short(name, value)}" for name, value in line.items()))
        for name, reason in reasons.items():
            if reason:
                say(f"  {name + ':':11}{reason}")
    if len(lines) > TERMINAL_ROWS:
        note(f"These are the first {TERMINAL_ROWS} rows. Use -o FILE for all of them.")


def _short(name: str, value: object) -> object:
    if not isinstance(value, float):
        return value
    return f"{value:.4f}" if name.startswith("probability") else f"{value:.7g}"


def open_model(path: Path, threshold: float | None, threads: int | None) -> "TableModel":
    from lookalike import loading, models

    model = loading.load(path)
    if not isinstance(model, models.TableModel):
        raise ValueError(f"{path} is not a model. `lookalike fit` makes one.")
    if threshold is not None:
        model.threshold = threshold
    start_engine(threads)
    return model
