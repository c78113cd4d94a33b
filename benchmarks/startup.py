"""How long a new process takes, and how much memory a search needs."""

import os
import subprocess
import sys
import tempfile
import time
import tracemalloc
from pathlib import Path

import numpy as np
from sklearn.datasets import load_breast_cancer, load_digits

import lookalike as la


def process_seconds(*arguments: str, cache: str) -> float:
    start = time.perf_counter()
    environment = os.environ | {"NUMBA_CACHE_DIR": cache}
    subprocess.run([sys.executable, *arguments], env=environment, check=True, capture_output=True)
    return time.perf_counter() - start


def processes(folder: Path) -> None:
    np.save(folder / "digits.npy", load_digits().data)
    la.write_table(load_breast_cancer().data, folder / "cancer.csv")
    commands = {
        "import lookalike": ["-c", "import lookalike"],
        "search cancer.csv --row 0": [
            "-m",
            "lookalike",
            "search",
            folder / "cancer.csv",
            "--row",
            "0",
        ],
        "search digits.npy --row 0": [
            "-m",
            "lookalike",
            "search",
            folder / "digits.npy",
            "--row",
            "0",
        ],
        "search digits.npy": ["-m", "lookalike", "search", folder / "digits.npy"],
    }
    print("| Command | First ever | After that |\n| --- | --- | --- |")
    for title, arguments in commands.items():
        with tempfile.TemporaryDirectory() as cache:
            first, *later = (process_seconds(*arguments, cache=cache) for _ in range(4))
        print(f"| `{title}` | {first:.2f} s | {min(later):.2f} s |", flush=True)


def memory(count: int, width: int) -> None:
    rows = np.random.default_rng(0).standard_normal((count, width), np.float32)
    la.nearest(rows[:100], rows)
    tracemalloc.start()
    index = la.Index(rows)
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.reset_peak()
    result = sum(array.nbytes for array in index.search(rows[:4000]))
    working = tracemalloc.get_traced_memory()[1] - held - result
    tracemalloc.stop()
    print(
        f"{count:,} × {width}: the rows, 1 byte a value and "
        f"{(held - rows.nbytes - rows.size) / count:.0f} a row; "
        f"{working / 1e6:.0f} MB to search for 4,000 queries"
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        processes(Path(scratch))
    memory(500_000, 64)
    memory(50_000, 1024)
