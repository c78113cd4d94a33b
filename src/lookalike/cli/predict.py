"""`lookalike predict`."""

import sys
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from lookalike.cli.options import Output, Reading, Threads, start_engine
from lookalike.cli.output import TERMINAL_ROWS, emitter, note, say
from lookalike.cli.places import Device, Place, Scheduler, Workers, check_output_apart
from lookalike.cli.rows import on_device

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
    table: Annotated[
        Path,
        typer.Argument(
            help="New rows, with the same column names: a table, or a folder of Parquet files."
        ),
    ],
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
    device: Device = None,
    scheduler: Scheduler = None,
    workers: Workers = None,
    *,
    reading: Reading,
) -> None:
    """Give each row a prediction and its probability. A file of any size is streamed.

    From a folder, or on a cluster, each line starts with its file.

    Example: `lookalike predict fraud.model today.csv --explain -o scores.xlsx`
    """
    check_output_apart(output, model, table)
    fitted, place = open_model(model, threshold, threads), Place(device, scheduler, workers)
    options = {"keep": keep, "progress": True, **reading}
    with place.opened(), closing(_scored(fitted, table, place, k * explain, options)) as batches:
        if explain and output is None and sys.stdout.isatty():
            lines = next(batches)
            batches.close()
            _show_reasons(lines)
            return
        with emitter(output) as write:
            for lines in batches:
                write(lines)


def _scored(
    model: "TableModel", table: Path, place: Place, explain: int, options: dict[str, Any]
) -> Any:
    if place.is_cluster:
        from lookalike.distributed import score_files

        return score_files(model, table, explain, **options)
    if place.device:
        backend: Any = model.backend
        if backend.cases is None:
            raise ValueError(f"--device is for searching past cases, and {model.name!r} has none")
        model.backend = replace(backend, cases=on_device(backend.cases, place.device))
    if table.is_dir():
        from lookalike.models.folders import score_here

        return score_here(model, table, explain, **options)
    return model.stream(table, explain, **options)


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
