"""Time and memory of every public call and command: small, usual, and ten times the usual.

python -m benchmarks.growth [WORD ...]   # only the cases with a word in their name or heading
"""

import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, chdir
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
import torch

import lookalike as la
from benchmarks.costs import Cost, call_cost, command_cost
from benchmarks.untidy import TARGET, Claims, Vectors
from lookalike import neighbors, nn
from lookalike.distributed import ShardedIndex, connect
from lookalike.tables import TableEncoder

RUNS, ENOUGH_SECONDS = 3, 1.0  # a case is run again until it reaches either
LEAST_BYTES = 4e6  # smaller amounts are lost in the allocators' own
MODELS = ("knn", "net", "seqone", "rules")

resources = ExitStack()  # those of one group of cases


class Case(NamedTuple):
    """`job` does the untimed work on the data, and gives a call or a command's arguments."""

    name: str
    job: Callable[[Any], Callable[[], object] | list]
    needs: str = "10×, 10×"  # the most that time and memory need grow, for ten times the rows


def searches() -> Iterator[Case]:
    for call in (la.distance, la.similarity):
        yield Case(f"`{call.__name__}`", lambda v, f=call: partial(f, v.rows, v.rows[::-1]))
    for call in (la.pairwise_distances, la.similarity_matrix):
        name = f"`{call.__name__}`, 100 queries"
        yield Case(name, lambda v, f=call: partial(f, v.queries[:100], v.rows))
    for call in (la.nearest, la.top_similar, la.max_similarity):
        yield Case(f"`{call.__name__}`", lambda v, f=call: partial(f, v.queries, v.rows))
    yield Case(
        "`nearest`, Manhattan", lambda v: partial(la.nearest, v.queries, v.rows, metric="manhattan")
    )
    yield Case("`nearest`, sparse", lambda v: partial(la.nearest, *v.texts, metric="cosine"))
    yield Case(
        "`nearest`, a tenth of the rows among themselves",
        lambda v: partial(la.nearest, v.rows[: v.count // 10], k=5),
        "100×, 10×",
    )
    yield Case("`Index`", lambda v: partial(la.Index, v.rows))
    yield Case("`Index.search`", lambda v: partial(v.index.search, v.queries), "10×, 1×")
    yield Case("`Index.within`", lambda v: partial(v.index.within, v.queries, v.radius))
    yield Case("`Index.add`, the queries", lambda v: partial(opened(v).add, v.queries), "1×, 1×")
    yield Case(
        "`Index.remove`, as many", lambda v: partial(opened(v).remove, np.arange(v.asked)), "1×, 1×"
    )
    yield Case("`Index.save`", lambda v: partial(v.index.save, "saved"), "10×, 1×")
    yield Case("`load` an index", lambda v: partial(la.load, v.file("rows.index")), "1×, 1×")
    yield Case("`to_onnx` an index", lambda v: partial(la.to_onnx, v.index, "a.onnx"))
    for name in filter(lambda name: name[0].isupper(), neighbors.__all__):
        yield Case(f"`{name}`, fit and answer", partial(estimator, name))
    yield Case(
        "`kneighbors_graph`, a tenth of the rows",
        lambda v: partial(neighbors.kneighbors_graph, v.rows[: v.count // 10], 5),
        "100×, 10×",
    )
    for module in (nn.TopSim(n=10), nn.MaxSimilarity()):
        name = f"`{type(module).__name__}`"
        yield Case(name, lambda v, m=module: partial(m, *map(torch.tensor, (v.queries, v.rows))))
    yield Case("`NearestToFirst`", lambda v: partial(nn.NearestToFirst(), torch.tensor(v.rows)))
    yield Case("`lookalike index`", lambda v: ["index", v.file("rows.npy"), "-o", "out"])
    yield Case(
        "`lookalike search` an index",
        lambda v: ["search", v.file("rows.index"), "--queries", v.file("queries.npy")],
    )
    yield Case("`ShardedIndex`, build and search", sharded)


def opened(v: Vectors) -> la.Index:
    return la.load(v.file("rows.index"))


def sharded(v: Vectors) -> Callable[[], object]:
    """The workers' memory is not counted."""
    path, _ = v.file("rows.npy"), cluster()
    return lambda: ShardedIndex(path).search(v.queries)


@cache
def cluster() -> object:
    return resources.enter_context(connect(workers=2))


def estimator(name: str, v: Vectors) -> Callable[[], object]:
    model = getattr(neighbors, name)()
    settings = {"radius": v.radius, "outlier_label": "most_frequent"}
    model.set_params(**{key: settings[key] for key in settings.keys() & model.get_params()})
    answer = next(call for call in ("predict", "transform", "kneighbors") if hasattr(model, call))
    rows, labels, queries = v.rows, v.labels, v.queries
    return lambda: getattr(model.fit(rows, labels), answer)(queries)


def learning() -> Iterator[Case]:
    for name in ("claims.csv", "claims.parquet"):
        kind = Path(name).suffix
        yield Case(f"`read_table`, {kind}", lambda c, n=name: partial(la.read_table, c.file(n)))
    yield Case("`write_table`, .csv", lambda c: partial(la.write_table, c.table, "a.csv"))
    yield Case("`TableEncoder`", lambda c: partial(TableEncoder().fit_transform, c.table))
    for kind in MODELS:
        yield Case(f"`fit` {kind}", lambda c, kind=kind: partial(c.fit, kind))
    for kind in MODELS:
        name = f"`to_onnx` {kind}"
        yield Case(name, lambda c, k=kind: partial(la.to_onnx, c.model(k), "a.onnx"))
    yield Case("`save` knn", lambda c: partial(c.model("knn").save, "saved"))
    yield Case("`load` knn", lambda c: partial(la.load, c.file("knn.model")))
    yield Case("`mine_rules`", lambda c: partial(la.mine_rules, c.table, TARGET))
    for call in (la.tree_rules, la.draw_tree):
        yield Case(f"`{call.__name__}`", lambda c, f=call: partial(f, c.tree, *c.numbers))
    for net in (nn.TableNet, nn.SeqOne):
        name = f"`train` a `{net.__name__}`, one epoch"
        yield Case(name, lambda c, net=net: partial(nn.train, net(4), *c.numbers, epochs=1))
    commands = {
        "search": ["--row", 0],
        "fit": ["--target", TARGET, "-o", "out.model"],
        "rules": ["--target", TARGET],
        "report": ["--target", TARGET, "--model", "knn", "--model", "rules", "-o", "out.html"],
    }
    for name, options in commands.items():
        yield Case(
            f"`lookalike {name}`" + ", knn and rules" * (name == "report"),
            lambda c, n=name, o=options: [n, c.file("claims.csv"), *o],
        )
    yield Case("`lookalike export`", lambda c: ["export", c.file("knn.model"), "-o", "out.onnx"])
    yield Case("`lookalike info`", lambda c: ["info"], "1×, 1×")


def applying(past: Claims) -> Iterator[Case]:
    for method in ("predict", "explain", "evaluate"):
        for kind in MODELS:
            yield Case(
                f"`{method}` {kind}",
                lambda c, m=method, k=kind: partial(getattr(past.model(k), m), c.table),
            )
    yield Case("`matches`", lambda c: partial(past.model("rules").backend.rules.matches, c.table))
    yield Case(
        "`nn.predict_proba`", lambda c: partial(nn.predict_proba, nn.TableNet(4), c.numbers[0])
    )
    for name in ("predict", "evaluate"):
        yield Case(
            f"`lookalike {name}`",
            lambda c, n=name: [n, past.file("knn.model"), c.file("claims.csv")],
            "10×, 1×" if name == "predict" else "10×, 10×",
        )


def groups() -> Iterator[tuple[str, Iterator[Case], list]]:
    """A title, cases, and the data at each of the three sizes."""
    sizes = [Vectors(*size) for size in ((100, 1), (30_000, 1000), (300_000, 1000))]
    yield "Vectors: 100, 30,000 and 300,000 × 96; 1, 1,000 and 1,000 queries", searches(), sizes
    sizes = [Claims(count) for count in (200, 10_000, 100_000)]
    yield "A table of 200, 10,000 and 100,000 × 10", learning(), sizes
    later = [Claims(count, seed=2) for count in (1, 10_000, 100_000)]
    yield "1, 10,000 and 100,000 new rows, for models of 10,000", applying(sizes[1]), later


def measure(case: Case, data: object) -> Cost:
    """The least time, and the first run's memory: Polars keeps what it frees for a while."""
    costs: list[Cost] = []
    while len(costs) < RUNS and sum(cost.seconds for cost in costs) < ENOUGH_SECONDS:
        job = case.job(data)
        costs.append(call_cost(job) if callable(job) else command_cost(*job))
    return Cost(min(costs).seconds, costs[0].bytes)


def line(case: Case, small: Cost, usual: Cost, tenfold: Cost) -> str:
    times = [duration(cost.seconds) for cost in (small, usual, tenfold)]
    memory = f"{tenfold.bytes / 1e6:,.0f} MB"
    more = max(tenfold.bytes, LEAST_BYTES) / max(usual.bytes, LEAST_BYTES)
    growth = f"{tenfold.seconds / usual.seconds:.1f}×, {more:.1f}×"
    return f"| {' | '.join([case.name, *times, memory, growth, case.needs])} |"


def duration(seconds: float) -> str:
    if seconds >= 1:
        return f"{seconds:.1f} s"
    return f"{seconds * 1e3:.{(seconds < 1e-2) + (seconds < 1e-3)}f} ms"


def main(words: list[str]) -> None:
    warnings.simplefilter("ignore")  # of small samples and unseen levels
    print("| Case | Small | Usual | Tenfold | Its memory | Growth: time, memory | The job needs |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    with TemporaryDirectory() as scratch, chdir(scratch):
        for title, cases, sizes in groups():
            chosen = [c for c in cases if any(word in title + c.name for word in words or [""])]
            if chosen:
                print(f"| **{title}** | | | | | | |")
            with resources:
                for case in chosen:
                    print(line(case, *(measure(case, data) for data in sizes)), flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
