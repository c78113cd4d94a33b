"""Timing lookalike beside its peers, checking the answers, and printing a Markdown table."""

import statistics
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist
from threadpoolctl import threadpool_info

import lookalike as la
from benchmarks.peers import PEERS
from lookalike.search import describe_machine

SETTLE_SECONDS = 0.15  # for a peer's spinning threads to sleep


def seconds(work: Callable[[], object], runs: int = 3) -> float:
    """The best of a few runs, and of many if they are short."""
    time.sleep(SETTLE_SECONDS)
    times: list[float] = []
    while len(times) < runs or (runs > 1 and sum(times) < 0.15):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def check(found: np.ndarray, queries, rows, metric="euclidean", p=None, tolerance=1e-12) -> None:
    """For a few queries, the rows found must be as near as float64 SciPy says that the best are."""
    some = np.linspace(0, len(queries) - 1, min(len(queries), 12)).astype(int)
    chosen, blocks = queries[some].astype(np.float64), []
    for start in range(0, len(rows), 2**13):
        block = rows[start : start + 2**13].astype(np.float64)
        name, options = metric.replace("manhattan", "cityblock"), {"p": p} if p else {}
        blocks.append(
            -chosen @ block.T if metric == "dot" else cdist(chosen, block, name, **options)
        )
    exact = np.hstack(blocks)
    theirs = np.take_along_axis(exact, found[some].astype(np.int64), 1)
    margin = tolerance * abs(exact).mean()
    np.testing.assert_allclose(theirs, np.sort(exact)[:, : found.shape[1]], 0, margin)


class Time(NamedTuple):
    name: str
    seconds: float


class Result(NamedTuple):
    search: Time  # the fastest peer's, built beforehand
    whole: Time  # the fastest peer's, built and searched


def fastest_peers(queries, rows, k, metric="euclidean", p=None, only=None) -> Result:
    """Every peer is tried on a few queries. Those within reach of the best are timed on all."""
    trial, entries = queries[: max(len(queries) // 16, min(len(queries), 4))], []
    for name, peer in PEERS.items():
        start = time.perf_counter()
        search = peer(rows, metric, p) if only is None or name in only else None
        build = time.perf_counter() - start
        if search:
            search(trial[:1], k)
            each = seconds(partial(search, trial, k), 1) / len(trial)
            entries.append((name, build, each * len(queries)))
        del search
    searches, wholes = [], []
    for name, build, estimate in sorted(entries, key=lambda entry: entry[2]):
        best_search, best_whole = (
            min((x.seconds for x in xs), default=np.inf) for xs in (searches, wholes)
        )
        if estimate < 1.8 * best_search or build + estimate < 1.5 * best_whole:
            search = PEERS[name](rows, metric, p)
            try:
                check(search(queries, k), queries, rows, metric, p, tolerance=1e-3)
            except AssertionError:
                print(f"{name} is left out: its answer is wrong", file=sys.stderr)
                continue
            taken = seconds(partial(search, queries, k))
            del search
            build = min(build, seconds(partial(PEERS[name], rows, metric, p), 1))
            searches.append(Time(name, taken))
            wholes.append(Time(name, build + taken))
    return Result(*(min(times, key=lambda one: one.seconds) for times in (searches, wholes)))


def checked_index(queries, rows, k, metric="euclidean", p=None) -> la.Index:
    index = la.Index(rows, metric, p)
    check(index.search(queries, k)[1], queries, rows, metric, p)
    return index


def duration(taken: float) -> str:
    return f"{taken * 1e6:.0f} µs" if taken < 1e-3 else f"{taken * 1e3:,.{int(taken < 0.1)}f} ms"


def versus(ours: float, peer: Time) -> list[str]:
    return [
        f"{peer.name} {duration(peer.seconds)}",
        duration(ours),
        f"**{peer.seconds / ours:.1f}×**",
    ]


def heading(title: str, *columns: str) -> None:
    print(f"\n### {title}\n")
    line(*columns)
    line(*["---"] * len(columns))


def line(*cells: str) -> None:
    print("| " + " | ".join(cells) + " |", flush=True)


def summary(title: str, ratios: list[float]) -> None:
    if ratios:
        mean = statistics.geometric_mean(ratios)
        print(f"{title}: geometric mean {mean:.1f}×, least {min(ratios):.1f}×")


def introduce() -> None:
    print(", ".join(f"{name}: {value}" for name, value in describe_machine().items()))
    kernels = {info.get("architecture") for info in threadpool_info()} - {None}
    print("the peers' BLAS kernels:", ", ".join(sorted(kernels)))
