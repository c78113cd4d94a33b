"""The options that several commands share."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

Output = Annotated[
    Path | None,
    typer.Option("--output", "-o", help="Write to a .csv, .tsv, .xlsx or .parquet file."),
]
Ignore = Annotated[
    list[str] | None,
    typer.Option("--ignore", metavar="COL", help="Leave a column out. May be repeated."),
]
Threads = Annotated[
    int | None, typer.Option("--threads", min=1, help="How many cores to use. Default: all.")
]
Labelled = Annotated[Path, typer.Argument(help="Labelled rows: CSV, TSV, xlsx or Parquet.")]
Predicted = Annotated[str, typer.Option(metavar="COL", help="The column to predict.")]
Task = Annotated[
    str, typer.Option("--task", metavar="TASK", help="auto, classification or regression.")
]
Positive = Annotated[
    str | None, typer.Option(metavar="LABEL", help="The class to find. Default: the rarer.")
]
Time = Annotated[
    str | None, typer.Option(metavar="COL", help="Hold out the latest rows by this column.")
]
Group = Annotated[
    str | None, typer.Option(metavar="COL", help="Hold out whole groups, such as customers.")
]
Seed = Annotated[int, typer.Option(min=0, help="The same seed gives the same result.")]

# A command with a parameter `reading: Reading` gets every option of `_reading`, and receives
# those that were given as keyword arguments for `read_table`.
Reading = dict[str, Any]


def start_engine(threads: int | None) -> None:
    """Apply --threads, and have a first run say that it is compiling."""
    from lookalike import search

    search.announce_compiling()
    if threads:
        search.set_threads(threads)


def _option(*names: str, metavar: str | None = None, help: str) -> Any:
    panel = "Reading a table (found from the file unless given)"
    return typer.Option(*names, metavar=metavar, help=help, rich_help_panel=panel)


def _reading(
    kind: Annotated[
        list[str] | None,
        _option(metavar="COL=KIND", help="number, category, date or identifier. May be repeated."),
    ] = None,
    encoding: Annotated[str | None, _option(metavar="NAME", help="Such as gbk or big5.")] = None,
    separator: Annotated[str | None, _option(metavar="CHAR", help="Such as ';' or tab.")] = None,
    decimal: Annotated[str | None, _option(metavar="CHAR", help="'.' or ','.")] = None,
    header: Annotated[
        int | None, _option(metavar="LINE", help="The header's line, from 1, or 0 for none.")
    ] = None,
    sheet: Annotated[str | None, _option(metavar="NAME", help="A workbook's sheet.")] = None,
    day_first: Annotated[
        bool | None, _option("--day-first/--month-first", help="How to read 01/02/2024.")
    ] = None,
    gap: Annotated[
        list[str] | None,
        _option(metavar="TEXT", help="A further spelling of a missing value. May be repeated."),
    ] = None,
) -> Reading:
    pairs = [pair.rpartition("=") for pair in kind or ()]
    if not all(name for name, _, _ in pairs):
        raise ValueError("--kind takes a column and its kind, as in --kind zip=category")
    options = {
        "kinds": {name: its_kind for name, _, its_kind in pairs} or None,
        "encoding": encoding,
        "separator": "\t" if separator in ("tab", r"\t") else separator,
        "decimal": decimal,
        "header": header,
        "sheet": sheet,
        "day_first": day_first,
        "gaps": gap or None,
    }
    return {name: value for name, value in options.items() if value is not None}


def with_reading_options(command: Callable[..., None]) -> Callable[..., None]:
    """Put the reading options in place of a command's `reading` parameter, if it has one."""
    own = dict(inspect.signature(command).parameters)
    if own.pop("reading", None) is None:
        return command
    shared = inspect.signature(_reading).parameters

    @functools.wraps(command)
    def wrapped(**given: Any) -> None:
        reading = _reading(**{name: given.pop(name) for name in shared})
        command(**given, reading=reading)

    parameters = [p.replace(kind=p.KEYWORD_ONLY) for p in (*own.values(), *shared.values())]
    wrapped.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    wrapped.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return wrapped
