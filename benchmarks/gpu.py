"""Check the GPU's answers, and time them beside torch's own float32 search.

python -m benchmarks.gpu [DEVICE] [ROWS] [QUERIES]

Without a GPU, `python -m benchmarks.gpu torch-cpu 5000 64` runs the same code.
"""

import sys
import time
from collections.abc import Callable
from functools import partial

import numpy as np
import torch

import lookalike as la

K, CHECKED, REPEATS = 10, 64, 3
TIMED = [("euclidean", 128, 2), ("euclidean", 768, 2), ("manhattan", 128, 5), ("manhattan", 768, 5)]
OTHERS = {"sqeuclidean": None, "cosine": None, "dot": None, "chebyshev": None, "minkowski": 3}


def best_time(work: Callable[[], object], repeats: int) -> float:
    def once() -> float:
        start = time.perf_counter()
        work()
        if torch.cuda.is_available():
            torch.cuda.synchronize()
        return time.perf_counter() - start

    return min(once() for _ in range(repeats))


def torch_search(metric: str, queries: torch.Tensor, rows: torch.Tensor, chunk: int) -> None:
    halves = rows.square().sum(1) / 2
    for some in queries.split(chunk):
        if metric == "manhattan":
            costs = torch.cdist(some, rows, 1)
        else:
            costs = torch.addmm(halves, some, rows.T, alpha=-1)
        costs.topk(K, largest=False)


def torch_time(metric: str, queries: torch.Tensor, rows: torch.Tensor) -> float:
    """At torch's best chunk size. `cdist` is timed on 1,000 queries and scaled: it is slow."""
    some = queries[:1000] if metric == "manhattan" else queries
    searches = (
        partial(torch_search, metric, some, rows, chunk) for chunk in (250, 500, 1000, 2000)
    )
    return min(best_time(search, 2) for search in searches) * len(queries) / len(some)


def check(index: la.Index, queries: torch.Tensor) -> None:
    """Against the CPU's engine, which shares no arithmetic with the GPU's."""
    distances, numbers = (found[:CHECKED].cpu().numpy() for found in index.search(queries, K))
    expected = la.nearest(queries[:CHECKED].cpu().numpy(), index.rows, K, index.metric, index.p)
    np.testing.assert_array_equal(numbers, expected[1])
    np.testing.assert_allclose(distances, expected[0], 1e-12, 1e-12)


def main(device: str = "cuda", rows: str = "1000000", queries: str = "10000") -> None:
    name = la.Index([[0]], device=device).device
    place = name.removeprefix("torch-")
    if place != "cpu":
        torch.cuda.set_device(place)
    print(name if place == "cpu" else torch.cuda.get_device_name(), "torch", torch.__version__)
    torch.set_float32_matmul_precision("highest")
    torch.manual_seed(0)

    def normal(width: int) -> list[torch.Tensor]:
        return [torch.randn(int(count), width, device=place) for count in (queries, rows)]

    for metric, width, target in TIMED:
        batch, values = normal(width)
        index = la.Index(values, metric, device=device)
        check(index, batch)
        ours = best_time(partial(index.search, batch, K), REPEATS)
        del index
        one_off = best_time(partial(la.nearest, batch, values, K, metric, device=device), REPEATS)
        theirs = torch_time(metric, batch, values)
        print(
            f"{metric}, {width} columns: index {ours:.3f} s, nearest {one_off:.3f} s, "
            f"torch {theirs:.3f} s: {theirs / ours:.1f}× (the aim on an H100 is {target}×)"
        )
    batch, values = normal(128)
    for metric, p in OTHERS.items():
        index = la.Index(values, metric, p, device=device)
        check(index, batch[:1000])
        seconds = best_time(partial(index.search, batch[:1000], K), 1)
        print(f"{metric}, 128 columns, {len(batch[:1000]):,} queries: {seconds:.3f} s")


if __name__ == "__main__":
    main(*sys.argv[1:])
