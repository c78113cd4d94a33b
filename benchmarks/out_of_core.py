"""Build and search an index that is four times the memory it may use. Linux only.

python -m benchmarks.out_of_core [MILLIONS_OF_ROWS] [FOLDER]

The folder needs 1.2 GB for each million rows. No privileges are needed: a thread stands in for a
memory limit, by dropping the files' pages from this process and from the system's cache.
"""

import mmap
import os
import resource
import sys
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import lookalike as la
from lookalike import storage
from lookalike.search.paging import Pages

WIDTH, K, CHECKED = 128, 10, 16
BATCHES = (1, 16, 100, 1000)
QUERIES = np.random.default_rng(1).standard_normal((max(BATCHES), WIDTH), np.float32)


def generate(path: Path, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Write normal rows, and give the first queries' nearest by plain float64 arithmetic."""
    random, queries, kept = np.random.default_rng(0), QUERIES[:CHECKED].astype(np.float64), []
    with path.open("wb") as file:
        header = {"descr": "<f4", "fortran_order": False, "shape": (count, WIDTH)}
        np.lib.format.write_array_header_1_0(file, header)
        for start in range(0, count, 50_000):
            rows = random.standard_normal((min(50_000, count - start), WIDTH), np.float32)
            rows.tofile(file)
            rows = rows.astype(np.float64)
            rough = np.einsum("ij,ij->i", rows, rows) - 2 * queries @ rows.T
            near = rough.argpartition(2 * K)[:, : 2 * K]
            kept.append((np.linalg.norm(rows[near] - queries[:, None], axis=2), near + start))
    distances, numbers = map(np.hstack, zip(*kept, strict=True))
    first = np.arange(CHECKED)[:, None], distances.argsort()[:, :K]
    return distances[first], numbers[first]


def counter(file: str, name: str) -> int:
    return int(Path("/proc/self", file).read_text().split(f"\n{name}:")[1].split()[0])


class Limit(threading.Thread):
    """Keeps this process's own memory, plus all the pages that it has read or written, in bounds.

    It drops all of those pages at once, which is harsher than a real limit.
    """

    def __init__(self, folder: Path, size: float) -> None:
        super().__init__(daemon=True)
        self.folder, self.size, self.mapped, self.peak = folder, size, None, 0
        self.drop()

    def drop(self) -> None:
        self.before = self._traffic()
        if self.mapped:
            self.mapped.madvise(mmap.MADV_DONTNEED)
        for path in [*self.folder.iterdir(), *Path("/proc/self/fd").iterdir()]:  # with the draft
            with suppress(FileNotFoundError):
                if path.resolve().parent == self.folder:
                    with path.open("rb") as file:
                        os.fdatasync(file)
                        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)

    def _traffic(self) -> int:
        return counter("io", "read_bytes") + counter("io", "write_bytes")

    def run(self) -> None:
        while True:
            used = 1024 * counter("status", "RssAnon") + self._traffic() - self.before
            self.peak = max(self.peak, used)
            if used > 0.85 * self.size:
                self.drop()
            time.sleep(0.01)


@contextmanager
def timed(title: str):
    start, read = time.perf_counter(), counter("io", "read_bytes")
    yield
    seconds, read = time.perf_counter() - start, counter("io", "read_bytes") - read
    print(f"{title}: {seconds:.2f} s, {read / 1e9:.2f} GB read from disk", flush=True)


def main(millions: str = "20", folder: str | None = None) -> None:
    count = int(float(millions) * 10**6)
    if count < 10**7:
        raise SystemExit("With under 10 million rows, the limit would be less than one part needs.")
    few = la.Index(np.random.default_rng(2).standard_normal((40_000, WIDTH), np.float32)).prepare()
    for size in BATCHES:  # so that compiling is not timed
        few.search(QUERIES[:size], K)
    with TemporaryDirectory(dir=folder) as name:
        place = Path(name).resolve()
        source, path = place / "rows.npy", place / "rows.index"
        with ProcessPoolExecutor(1) as apart:  # so that its memory does not count
            distances, numbers = apart.submit(generate, source, count).result()

        limit = Limit(place, count * WIDTH * 5 / 4)  # a quarter of the rows and their codes
        limit.start()
        with timed("build"):
            la.Index.build(source, path)
        limit.drop()
        with timed("open"):
            record = storage.load(path)
            index = la.Index.from_record(record)
        limit.mapped = Pages.of(record.parts["0"].arrays["rows"]).file
        for size in BATCHES:
            limit.drop()
            with timed(f"{size} queries, from disk"):
                found = index.search(QUERIES[:size], K)
            assert (found[1][:CHECKED] == numbers[:size]).all()
            np.testing.assert_allclose(found[0][:CHECKED], distances[:size], 1e-12)
        limit.drop()

        resident = 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        print(f"index {path.stat().st_size / 1e9:.2f} GB; limit {limit.size / 1e9:.2f} GB")
        print(f"peak resident {resident / 1e9:.2f} GB; with cached pages {limit.peak / 1e9:.2f} GB")

        limit.size = np.inf
        index.search(QUERIES[0], K)
        with timed("1 other query, with no limit and the codes in memory"):
            index.search(QUERIES[1], K)


if __name__ == "__main__":
    main(*sys.argv[1:])
