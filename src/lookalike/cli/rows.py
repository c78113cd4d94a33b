"""The rows that `search` and `index` work on: vectors, a table or a saved index."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from lookalike.cli.options import Reading
from lookalike.cli.output import note

if TYPE_CHECKING:
    import numpy as np

    from lookalike.models import TableIndex
    from lookalike.search import Index

Metric = Annotated[
    str | None,
    typer.Option(
        metavar="NAME",
        help="euclidean (the default), sqeuclidean, manhattan, chebyshev, minkowski, cosine, dot, "
        "hamming or haversine.",
    ),
]
Power = Annotated[float | None, typer.Option("--p", help="The power of the minkowski metric.")]
Id = Annotated[
    str | None, typer.Option("--id", metavar="COL", help="The column that names each row.")
]
Target = Annotated[
    str | None,
    typer.Option(
        metavar="COL", help="Learn a distance under which near rows agree on this column."
    ),
]
Raw = Annotated[bool, typer.Option("--raw", help="Take a table's numbers as they are, unscaled.")]


def open_rows(
    path: Path, threads: int | None, reading: Reading, **settings: Any
) -> "Index | TableIndex":
    """Build or load an index. `settings` are for `TableIndex.build`, and None if not given."""
    from lookalike import storage
    from lookalike.search import Index, announce_compiling, set_threads

    announce_compiling()
    if threads is not None:
        set_threads(threads)
    given = {
        name: value for name, value in settings.items() if value is not None and value is not False
    }
    if "p" in given:
        given.setdefault("metric", "minkowski")
    if storage.is_stored(path):
        _refuse(
            [*given, *(["kind"] if "kinds" in reading else [])],
            f"was settled when {path} was built",
        )
        return _load(path)
    if is_array(path):
        _refuse(
            [name for name in given if name in ("id", "ignore", "target")],
            "needs a table's columns",
        )
        given.pop("raw", None)
        return Index(load_array(path), **given)
    from lookalike.models import TableIndex

    table = TableIndex.build(path, progress=True, **given, **reading)
    note(table)
    return table


def engine(rows: "Index | TableIndex") -> "Index":
    """The index of coordinates that does the searching."""
    return getattr(rows, "index", rows)  # type: ignore[arg-type]


def is_array(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(6) == b"\x93NUMPY" or path.suffix.lower() in (".npy", ".npz")


def load_array(path: Path) -> "np.ndarray":
    """The vectors in a .npy file, memory-mapped."""
    from tokenize import TokenError

    from numpy.lib.format import open_memmap

    try:
        return open_memmap(path, "r")
    except (ValueError, OverflowError, SyntaxError, TokenError) as error:
        raise ValueError(f"{path} is not a .npy file of numbers, or is damaged ({error})") from None


def _load(path: Path) -> "Index | TableIndex":
    from lookalike import storage
    from lookalike.loading import load

    if (kind := storage.load(path).kind) not in ("index", "table-index"):
        raise ValueError(f"{path} holds a {kind}, not an index. `lookalike index` makes one.")
    return load(path)


def _refuse(options: list[str], reason: str) -> None:
    if options:
        raise ValueError(f"--{options[0]} {reason}")
