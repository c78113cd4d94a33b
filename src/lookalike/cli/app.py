"""The commands, and the one place where an error becomes a message."""

import logging
import os
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from typing import Annotated, Any

import typer

from lookalike import __version__
from lookalike.cli.options import with_reading_options
from lookalike.cli.output import note

# Each is a function of that name in the module of that name.
COMMANDS = [
    "search",
    "index",
    "fit",
    "predict",
    "evaluate",
    "rules",
    "report",
    "export",
    "info",
]

MISTAKES = (ValueError, TypeError, OSError, ImportError, MemoryError)


def run(arguments: Sequence[str] | None) -> None:
    """Run a command, and exit."""
    app = typer.Typer(
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode="markdown",
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    app.callback()(_lookalike)
    for name in COMMANDS:
        command: Callable[..., Any] = getattr(import_module(f"lookalike.cli.{name}"), name)
        app.command(name)(_plain_messages()(with_reading_options(command)))
    app(arguments, prog_name="lookalike")


def _show_version(asked: bool) -> None:
    if asked:
        print(f"lookalike {__version__}")
        raise typer.Exit


def _lookalike(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Find the rows that look like this one: exactly, fast, and with reasons."""


@contextmanager
def _plain_messages() -> Iterator[None]:
    """Show warnings and mistakes as one line each. LOOKALIKE_DEBUG=1 keeps the traceback."""
    try:
        with _remarks_as_notes():
            yield
        sys.stdout.flush()
    except BrokenPipeError:
        # The reader has seen enough. Python would complain again on flushing at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except KeyboardInterrupt:
        note("Stopped.")
        raise
    except MISTAKES as error:
        if os.environ.get("LOOKALIKE_DEBUG"):
            raise
        note(f"Error: {_describe(error)}")
        raise typer.Exit(1) from None


@contextmanager
def _remarks_as_notes() -> Iterator[None]:
    """Pass on the library's warnings, and what it logs about how it read a file."""
    log = logging.getLogger("lookalike")
    level, handler = log.level, _Notes()
    log.setLevel(logging.INFO)
    log.addHandler(handler)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: note(f"Warning: {message}")
            yield
    finally:
        log.setLevel(level)
        log.removeHandler(handler)


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        note(record.getMessage())


def _describe(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    if isinstance(error, MemoryError):
        return f"not enough memory: {error}".removesuffix(": ")
    return str(error)
