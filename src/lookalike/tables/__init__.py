"""Tables as people keep them: reading, writing, column kinds and encoding."""

from typing import TYPE_CHECKING, Any

from lookalike.tables.frames import Table, as_frame
from lookalike.tables.names import require_columns
from lookalike.tables.reading import read_batches, read_table
from lookalike.tables.schema import Schema, read_for_schema
from lookalike.tables.target import Target
from lookalike.tables.writing import table_writer, write_table

if TYPE_CHECKING:
    from lookalike.tables.transformer import TableEncoder

__all__ = [
    "Schema",
    "Table",
    "TableEncoder",
    "Target",
    "as_frame",
    "read_batches",
    "read_for_schema",
    "read_table",
    "require_columns",
    "table_writer",
    "write_table",
]


def __getattr__(name: str) -> Any:
    if name != "TableEncoder":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from lookalike.tables.transformer import TableEncoder  # scikit-learn is slow to import

    return TableEncoder
