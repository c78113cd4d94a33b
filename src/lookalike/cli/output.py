"""Where results and remarks go: a file, a pipe or a terminal."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from lookalike.cli.terminal import inert, show

if TYPE_CHECKING:
    import polars as pl

Write = Callable[["pl.DataFrame"], None]

TABLE_ENDINGS = (".csv", ".tsv", ".xlsx", ".parquet")
TERMINAL_ROWS = 100  # of a longer table a terminal gets the start


def say(text: object) -> None:
    """Print a result that is text, on standard output."""
    print(inert(text))


def note(text: object) -> None:
    """Print a remark for the user, on standard error."""
    print(inert(text), file=sys.stderr)


def check_output(output: Path | None, *inputs: Path | None, endings: Sequence[str] = ()) -> None:
    """Refuse, before any work, an output that is an input, has no folder or is wrongly named."""
    if output is None:
        return
    if output.is_dir():
        raise ValueError(f"cannot write {output}: it is a folder")
    if not output.parent.is_dir():
        raise ValueError(f"cannot write {output}: the folder {output.parent} does not exist")
    if output.exists() and any(path and path.exists() and output.samefile(path) for path in inputs):
        raise ValueError(f"{output} is an input, and would be lost. Choose another output.")
    if endings and output.suffix.lower() not in endings:
        raise ValueError(f"cannot write {output}: the name must end in {', '.join(endings)}")


def emit(frame: "pl.DataFrame", output: Path | None = None) -> None:
    """Give the user a table: in `output` if named, aligned on a terminal, as CSV to a pipe."""
    with emitter(output) as write:
        write(frame)


@contextmanager
def emitter(output: Path | None = None) -> Iterator[Write]:
    """Like `emit`, for a table that comes in batches: call the function with each."""
    if output is not None:
        with _to_file(output) as write:
            yield write
    elif sys.stdout.isatty():
        with _to_terminal() as write:
            yield write
    else:
        yield _to_pipe()


@contextmanager
def _to_file(output: Path) -> Iterator[Write]:
    from lookalike.tables import table_writer

    rows = 0
    with table_writer(output, progress=True) as append:

        def write(batch: "pl.DataFrame") -> None:
            nonlocal rows
            append(batch)
            rows += len(batch)

        yield write
    note(f"Wrote {rows:,} row{'s' * (rows != 1)} to {output}.")


@contextmanager
def _to_terminal() -> Iterator[Write]:
    import polars as pl

    batches: list[pl.DataFrame] = []
    rows = 0

    def write(batch: pl.DataFrame) -> None:
        nonlocal rows
        if rows < TERMINAL_ROWS:
            batches.append(batch.head(TERMINAL_ROWS - rows))
        rows += len(batch)

    yield write
    if batches:
        show(pl.concat(batches, how="vertical_relaxed"))
    if rows > TERMINAL_ROWS:
        note(f"These are the first {TERMINAL_ROWS} of {rows:,} rows. Use -o FILE for all of them.")


def _to_pipe() -> Write:
    from lookalike.tables.writing import csv_text

    header = True

    def write(batch: "pl.DataFrame") -> None:
        nonlocal header
        sys.stdout.write(csv_text(batch, header=header))
        header = False

    return write
