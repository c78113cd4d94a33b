"""Top 10 for 2,000 queries on wide vectors, beside the fastest exact peer on each case.

    python -m benchmarks.search [WORD ...] [--chart FILE.svg]

With words, only the cases whose names hold one are run.

Real vectors that are not at hand are left out; docs/speed.md says where they come from.
"""

import argparse
from functools import partial

import numpy as np

import lookalike as la
from benchmarks import data, race

QUERIES, K = 2000, 10


def normal(rows: int, width: int) -> np.ndarray:
    return np.random.default_rng(1).standard_normal((rows + QUERIES, width), np.float32)


def clustered(rows: int, width: int, clusters: int = 300) -> np.ndarray:
    """Gaussian clusters of uneven sizes, whose centres spread twice as far as their members."""
    random = np.random.default_rng(2)
    centres = 2 * random.standard_normal((clusters, width), np.float32)
    members = random.choice(clusters, rows + QUERIES, p=random.dirichlet([2] * clusters))
    return centres[members] + normal(rows, width)


REAL = {
    "Fashion-MNIST": lambda: data.fashion()[0],
    "MiniLM": data.minilm,
    "word2vec": lambda: np.random.default_rng(0).permutation(data.word2vec()),
}

CASES = [
    ("normal", partial(normal, 200_000, 32), "euclidean"),
    ("normal", partial(normal, 1_000_000, 64), "dot"),
    ("normal", partial(normal, 200_000, 128), "cosine"),
    ("normal", partial(normal, 25_000, 1024), "euclidean"),
    ("clustered", partial(clustered, 1_000_000, 32), "euclidean"),
    ("clustered", partial(clustered, 200_000, 128), "dot"),
    ("clustered", partial(clustered, 50_000, 768), "cosine"),
    ("Fashion-MNIST", REAL["Fashion-MNIST"], "euclidean"),
    ("MiniLM", REAL["MiniLM"], "cosine"),
    ("word2vec", REAL["word2vec"], "cosine"),
    ("normal", partial(normal, 50_000, 32), "manhattan"),
    ("word2vec", REAL["word2vec"], "manhattan"),
]


def draw(bars: dict[str, tuple[float, float]], path: str) -> None:
    import matplotlib.pyplot as plt

    plt.rcParams["svg.fonttype"] = "none"
    figure, axes = plt.subplots(figsize=(8, 0.5 * len(bars) + 1), layout="constrained")
    kinds = ("prepared index", "#2b6cb0", -0.2), ("first search", "#a3bfdf", 0.2)
    for values, (label, colour, shift) in zip(np.array([*bars.values()]).T, kinds, strict=True):
        drawn = axes.barh(np.arange(len(bars)) + shift, values, 0.38, color=colour, label=label)
        axes.bar_label(drawn, fmt="%.1f×", padding=3, fontsize=8)
    axes.axvline(1, color="#444", linewidth=0.8)
    axes.set(yticks=range(len(bars)), yticklabels=list(bars), xlabel="times the fastest exact peer")
    axes.invert_yaxis()
    axes.margins(x=0.08, y=0.02)
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, loc="upper right")
    figure.savefig(path, metadata={"Date": None})


def main(words: list[str], chart: str | None) -> None:
    race.introduce()
    race.heading(
        "Top 10 for 2,000 queries",
        *("Rows", "Metric", "Fastest peer", "Prepared index", "Ratio"),
        *("First search", "Build + search"),
    )
    ratios: dict[str, list[float]] = {}
    bars = {}
    for name, load, metric in CASES:
        if words and not any(word in f"{name} {metric}" for word in words):
            continue
        try:
            queries, rows = np.split(load(), [QUERIES])
        except FileNotFoundError:
            continue
        peer = race.fastest_peers(queries, rows, K, metric)
        index = race.checked_index(queries, rows, K, metric).prepare()
        race.check(index.search(queries, K)[1], queries, rows, metric)
        prepared = race.seconds(partial(index.search, queries, K))
        fresh = [la.Index(rows, metric) for _ in range(3)]
        first = min(race.seconds(partial(one.search, queries, K), 1) for one in fresh)
        del index, fresh
        whole = first + race.seconds(partial(la.Index, rows, metric))
        cold = peer.search.seconds / first, peer.whole.seconds / whole
        title = f"{name}, {len(rows):,} × {rows.shape[1]:,}"
        race.line(title, metric, *race.versus(prepared, peer.search), *(f"{x:.1f}×" for x in cold))
        groups = ["Manhattan"] if metric == "manhattan" else ["Euclidean, cosine and dot"]
        groups += ["real and clustered rows alone"] * (metric != "manhattan" and name != "normal")
        for group in groups:
            ratios.setdefault(group, []).append(peer.search.seconds / prepared)
        if metric != "manhattan":
            bars[f"{title}, {metric}"] = peer.search.seconds / prepared, cold[0]
            for group, ratio in zip(("first search", "build + search"), cold, strict=True):
                ratios.setdefault(group, []).append(ratio)
    print()
    for group, some in ratios.items():
        race.summary(group, some)
    if chart:
        draw(bars, chart)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*")
    parser.add_argument("--chart")
    main(**vars(parser.parse_args()))
