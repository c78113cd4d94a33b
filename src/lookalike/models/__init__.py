"""A table's encoder with an estimator: scores, reasons and reports."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from lookalike.models.fitting import fit as fit
    from lookalike.models.model import TableModel as TableModel
    from lookalike.models.table_index import TableIndex as TableIndex

_HOMES = {"TableIndex": "table_index", "TableModel": "model", "fit": "fitting"}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
