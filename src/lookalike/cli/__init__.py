"""The command line. Each command is a thin module that imports heavy libraries only when run."""

from lookalike.cli.app import main

__all__ = ["main"]
