"""From a file to the object that it holds."""

from pkgutil import resolve_name
from typing import Any

from lookalike import storage

# A file only picks one of these classes, each of which has `from_record`.
_CLASSES = {
    "index": "lookalike.search:Index",
    "table-index": "lookalike.models:TableIndex",
    "model": "lookalike.models:TableModel",
    "rules": "lookalike.rules:RuleSet",
}


def load(path: storage.StrPath) -> Any:
    """Open a saved index, table model or rule set. No code in the file is ever run.

    Arrays are memory-mapped, so a large index opens at once. A truncated, foreign or newer
    file raises a `ValueError` that says so.
    """
    record = storage.load(path)
    if record.kind not in _CLASSES:
        raise ValueError(f"{path} holds a {record.kind!r}, which `load` does not open")
    stored_class = resolve_name(_CLASSES[record.kind])
    with storage.reading(path):
        return stored_class.from_record(record)
