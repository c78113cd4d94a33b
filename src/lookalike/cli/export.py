"""`lookalike export`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from lookalike.cli.options import Reading, Threads, start_engine
from lookalike.cli.output import check_output, note, say
from lookalike.cli.predict import Threshold, open_model


def export(
    model: Annotated[Path, typer.Argument(help="A saved model, index or rule set.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The .onnx file to write.")],
    k: Annotated[
        int | None,
        typer.Option("-k", min=1, help="Neighbours to return. Default: 10, or 5 from a model."),
    ] = None,
    threshold: Threshold = None,
    example: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Also compare the answers on this table or .npy file."),
    ] = None,
    dtype: Annotated[
        str | None,
        typer.Option(
            metavar="TYPE", help="Of vector queries: float32 or float64. Default: the rows'."
        ),
    ] = None,
    opset: Annotated[int, typer.Option(help="The ONNX operator set, from 11.")] = 17,
    threads: Threads = None,
    *,
    reading: Reading,
) -> None:
    """Write an ONNX file that gives the same answers, and list its inputs and outputs.

    The file is run in onnxruntime and compared with the model before it is put in place. That of
    an index or a knn model holds the rows' coordinates, so share it only as you would the data.

    Example: `lookalike export fraud.model -o fraud.onnx`
    """
    check_output(output, model, example)
    import lookalike as la
    from lookalike.export import to_onnx
    from lookalike.search.files import load_array

    start_engine(threads)
    saved = la.load(model) if threshold is None else open_model(model, threshold, threads)
    rows: Any = None
    if example is not None:
        if example.suffix.lower() == ".npy":
            rows = load_array(example)
        else:
            read = saved.schema.read if hasattr(saved, "schema") else la.read_table
            rows = read(example, **reading)
    exported = to_onnx(saved, output, rows, k=k, dtype=dtype, opset=opset, progress=True)
    say(exported)
    note("Its answers in onnxruntime match the library's.")
