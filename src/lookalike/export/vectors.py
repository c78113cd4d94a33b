"""Graphs that take a matrix of queries, and the plainest of them: an `Index`."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from lookalike.export.checking import Draft, Trial, near_ties
from lookalike.export.graph import DOUBLE, SINGLE, Graph, Value
from lookalike.export.outputs import BATCH, add_outputs, looked_up
from lookalike.export.search import Search
from lookalike.progress import Progress
from lookalike.search import Index, inputs

if TYPE_CHECKING:
    from lookalike.export.scalers import Scalers

USUAL_K = 10
PROBES, FEWEST_PROBES = 64, 4  # of each kind
PROBED_CELLS = 2**28  # of a larger index, fewer probes are tried


class Queries:
    """The input of a search, and values to try it with: as `given`, and scaled as `probes`."""

    def __init__(
        self,
        search: Search,
        opset: int,
        name: str,
        dtype: Any,
        example: Any,
        scalers: "Scalers | None" = None,
    ) -> None:
        self.search, self.name, self.graph = search, name, Graph(opset, [name])
        self.dtype, self.scalers = search.dtype if dtype is None else float_type(dtype), scalers
        self.value = self.graph.input(name, self.dtype, [BATCH, search.width])
        made = _probes(search, self.dtype)
        self.given = scalers.undone(made) if scalers else made
        if example is not None:
            given = inputs.in_order_of(example, search.index.columns)
            given = inputs.as_batch(given, "example", search.width)
            self.given = np.vstack([given.astype(self.dtype), self.given])

    @property
    def probes(self) -> np.ndarray:
        return self.scalers(self.given) if self.scalers else self.given

    def answer(self, function: Callable[[Value], Sequence[Value]], most: int, tails: dict) -> None:
        def on_batch(batch: Value) -> Sequence[Value]:
            batch = finite(batch, self.name)
            return function(self.scalers.nodes(batch) if self.scalers else batch)

        add_outputs(on_batch, [self.value], most, tails)

    def draft(self, answers: Sequence[np.ndarray], unsure: np.ndarray, **metadata: Any) -> Draft:
        trial = Trial({self.name: self.given}, answers, unsure)
        return Draft(self.graph, trial.at_two_sizes(), metadata | described(self.search.index))


def index_draft(
    index: Index,
    opset: int,
    progress: Progress,
    example: Any = None,
    k: int | None = None,
    dtype: Any = None,
) -> Draft:
    search = Search(index, progress)
    return search_draft(Queries(search, opset, "queries", dtype, example), k)


def search_draft(queries: Queries, k: int | None) -> Draft:
    search, probes = queries.search, queries.probes
    k = chosen_k(k, search)
    queries.answer(
        lambda batch: neighbours(search, batch, k), search.batch_rows(k), neighbour_tails(k)
    )
    return queries.draft(search.index.search(probes, k), near_ties(search.index, probes, k), k=k)


def finite(queries: Value, name: str) -> Value:
    """The same queries, or a failed run, as the library refuses NaN and infinity."""
    fault = {f"{name} must be finite": (~queries.is_finite()).any()}
    return queries.slice(0, queries.graph.refusing(fault, queries.length))


def chosen_k(k: int | None, search: Search) -> int:
    return min(USUAL_K, len(search)) if k is None else inputs.checked_k(k, len(search))


def neighbours(search: Search, queries: Value, k: int) -> list[Value]:
    distances, places = search.nearest(queries, k)
    return [distances, looked_up(search.numbers, places)]


def neighbour_tails(k: int) -> dict[str, list[int]]:
    return {"distances": [k], "indices": [k]}


def described(index: Index) -> dict[str, Any]:
    facts = {"metric": index.metric, "p": index.p, "eps": index.eps, "columns": index.columns}
    return {name: value for name, value in facts.items() if value}


def float_type(dtype: Any) -> np.dtype:
    name = str(dtype).removeprefix("torch.") if "torch" in str(type(dtype)) else dtype
    if np.dtype(name) not in (SINGLE, DOUBLE):
        raise ValueError(f"dtype is float32 or float64, not {np.dtype(name)}")
    return np.dtype(name)


def _probes(search: Search, dtype: np.dtype) -> np.ndarray:
    """Rows themselves, rows with some columns of another, and points between two rows."""
    rng = np.random.default_rng(0)
    count = min(PROBES, max(PROBED_CELLS // (len(search) * search.width), FEWEST_PROBES))
    a, b = (search.index.take(rng.choice(search.numbers, count)).astype(DOUBLE) for _ in "ab")
    shares = rng.random(a.shape) / 4
    probes = np.vstack([(1 - shares) * a + shares * b, np.where(shares < 0.05, b, a), a])
    most = np.finfo(dtype).max
    return np.clip(probes, -most, most).astype(dtype)
