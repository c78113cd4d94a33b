"""`lookalike info`."""

from lookalike import __version__
from lookalike.cli.output import say


def info() -> None:
    """Show the version."""
    say(f"lookalike {__version__}")
