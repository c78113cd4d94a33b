"""Where results and remarks go: a file, a pipe or a terminal."""

import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import polars as pl

# Control characters, and those that reorder the text around them.
_ACTIVE = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def inert(text: object) -> str:
    """Text that a terminal shows and does not obey. Line breaks stay."""
    return _ACTIVE.sub(lambda match: repr(match[0])[1:-1], str(text))


def say(text: object) -> None:
    """Print a result that is text, on standard output."""
    print(inert(text))


def note(text: object) -> None:
    """Print a remark for the user, on standard error."""
    print(inert(text), file=sys.stderr)


def check_output(output: Path | None, *inputs: Path | None) -> None:
    """Refuse, before any work, an output that is one of the inputs or has no folder."""
    if output is None:
        return
    if not output.parent.is_dir():
        raise ValueError(f"cannot write {output}: the folder {output.parent} does not exist")
    if output.exists() and any(path and path.exists() and output.samefile(path) for path in inputs):
        raise ValueError(f"{output} is an input, and would be lost. Choose another output.")


def emit(frame: "pl.DataFrame", output: Path | None = None) -> None:
    """Give the user a table: in `output` if named, aligned on a terminal, as CSV to a pipe."""
    with emitter(output) as write:
        write(frame)


@contextmanager
def emitter(output: Path | None = None) -> Iterator[Callable[["pl.DataFrame"], None]]:
    """Like `emit`, for a table that comes in batches: call the function with each."""
    from lookalike.tables import table_writer

    if output is not None:
        with table_writer(output) as write:
            yield write
        return
    first = True

    def write_csv(frame: "pl.DataFrame") -> None:
        nonlocal first
        say(frame.write_csv(include_header=first).rstrip("\n"))
        first = False

    yield write_csv
