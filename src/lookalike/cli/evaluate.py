"""`lookalike evaluate`."""

from pathlib import Path
from typing import Annotated

import typer

from lookalike.cli.options import Output, Reading, Threads
from lookalike.cli.output import TABLE_ENDINGS, check_output, emit, note, say
from lookalike.cli.predict import Model, Threshold, open_model


def evaluate(
    model: Model,
    table: Annotated[Path, typer.Argument(help="Labelled rows that the model has not seen.")],
    svg: Annotated[Path | None, typer.Option(help="Draw the curves in this .svg file.")] = None,
    threshold: Threshold = None,
    output: Output = None,
    threads: Threads = None,
    *,
    reading: Reading,
) -> None:
    """Score a model on labelled rows, beside a baseline that always gives the usual answer.

    Example: `lookalike evaluate fraud.model last-month.csv --svg curves.svg`
    """
    check_output(output, model, table, endings=TABLE_ENDINGS)
    check_output(svg, model, table, endings=[".svg"])
    evaluation = open_model(model, threshold, threads).evaluate(table, progress=True, **reading)
    say(evaluation)
    if svg:
        evaluation.save(svg)
        note(f"Saved {svg}.")
    if output:
        emit(evaluation.to_frame(), output)
