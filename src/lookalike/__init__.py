"""Find the rows that look like this one: exactly, fast, and with reasons.

Each name is imported on first use, so `import lookalike` loads none of Numba, scikit-learn,
Polars or torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

if TYPE_CHECKING:
    from lookalike.export import to_onnx as to_onnx
    from lookalike.loading import load as load
    from lookalike.models import fit as fit
    from lookalike.rules import draw_tree as draw_tree
    from lookalike.rules import mine_rules as mine_rules
    from lookalike.rules import tree_rules as tree_rules
    from lookalike.search import Index as Index
    from lookalike.search import distance as distance
    from lookalike.search import get_threads as get_threads
    from lookalike.search import max_similarity as max_similarity
    from lookalike.search import nearest as nearest
    from lookalike.search import pairwise_distances as pairwise_distances
    from lookalike.search import set_threads as set_threads
    from lookalike.search import similarity as similarity
    from lookalike.search import similarity_matrix as similarity_matrix
    from lookalike.search import top_similar as top_similar
    from lookalike.tables import read_table as read_table
    from lookalike.tables import write_table as write_table

_HOMES = {
    "Index": "search",
    "distance": "search",
    "draw_tree": "rules",
    "fit": "models",
    "get_threads": "search",
    "load": "loading",
    "max_similarity": "search",
    "mine_rules": "rules",
    "nearest": "search",
    "pairwise_distances": "search",
    "read_table": "tables",
    "set_threads": "search",
    "similarity": "search",
    "similarity_matrix": "search",
    "to_onnx": "export",
    "top_similar": "search",
    "tree_rules": "rules",
    "write_table": "tables",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'lookalike' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"lookalike.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
