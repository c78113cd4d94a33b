"""Exact search and exact distances.

A search is four separate things. A **metric** (`metrics.py`) gives an exact score and the bounds
that may stand in for it. A **finder** (`finders/`) uses those bounds to rule rows out. A
**collector** (`collectors.py`) keeps what is left. The **planner** (`planner.py`) picks the finder.
Low precision only ever rules rows out, so whatever is picked, the answer has the same bits.
"""

from lookalike.kernels import isa
from lookalike.kernels.jit import announce_compiling
from lookalike.search.collectors import merge_nearest
from lookalike.search.distances import distance, pairwise_distances, similarity, similarity_matrix
from lookalike.search.index import Index
from lookalike.search.metrics import metric_name
from lookalike.search.one_off import max_similarity, nearest, top_similar
from lookalike.search.threads import get_threads, set_threads, using_threads

__all__ = [
    "Index",
    "announce_compiling",
    "describe_machine",
    "distance",
    "get_threads",
    "max_similarity",
    "merge_nearest",
    "metric_name",
    "nearest",
    "pairwise_distances",
    "set_threads",
    "similarity",
    "similarity_matrix",
    "top_similar",
    "using_threads",
]


def describe_machine() -> dict[str, str]:
    """What searches run on here."""
    return {
        "instruction set": isa.current().name,
        "instruction sets available": ", ".join(usable.name for usable in isa.available()),
        "threads": str(get_threads()),
    }
