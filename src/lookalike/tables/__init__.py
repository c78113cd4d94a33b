"""Tables as people keep them: reading, writing, column kinds and encoding."""

from lookalike.tables.frames import Table, as_frame
from lookalike.tables.names import require_columns
from lookalike.tables.reading import read_batches, read_table
from lookalike.tables.schema import Schema, read_for_schema
from lookalike.tables.target import Target
from lookalike.tables.writing import table_writer, write_table

__all__ = [
    "Schema",
    "Table",
    "Target",
    "as_frame",
    "read_batches",
    "read_for_schema",
    "read_table",
    "require_columns",
    "table_writer",
    "write_table",
]
