"""Two one-thread Dask workers beside one two-thread process, on a large batch.

python -m benchmarks.cluster [ROWS] [QUERIES]
"""

import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import lookalike as la
from lookalike.distributed import ShardedIndex, connect

WIDTH, REPEATS = 128, 3


def main(rows: str = "400000", queries: str = "10000") -> None:
    values = np.random.default_rng(0).standard_normal((int(rows) + int(queries), WIDTH), np.float32)
    batch, values = values[: int(queries)], values[int(queries) :]
    la.set_threads(2)
    with TemporaryDirectory() as folder, connect(workers=2):
        np.save(Path(folder, "rows.npy"), values)
        indexes = {"process": la.Index(values).prepare(), "cluster": ShardedIndex(folder)}
        for some in (batch[:1], batch):
            seconds, answers = dict.fromkeys(indexes, np.inf), {}
            for _ in range(REPEATS):
                for name, index in indexes.items():
                    start = time.perf_counter()
                    answers[name] = index.search(some, 10)
                    seconds[name] = min(seconds[name], time.perf_counter() - start)
            np.testing.assert_equal(*answers.values())
            one, two = seconds.values()
            print(
                f"{len(some):,} queries: process {one:.3f} s, cluster {two:.3f} s ({one / two:.0%})"
            )


if __name__ == "__main__":
    main(*sys.argv[1:])
