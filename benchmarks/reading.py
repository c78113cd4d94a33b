"""`read_table` beside Polars's own `read_csv`, on clean generated files.

python -m benchmarks.reading [MEGABYTES] [CASE ...]
"""

import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

from benchmarks.payments import payments
from lookalike import read_table

ROWS = 200_000  # generated once, and repeated to fill the file
REPEATS = 2


def _payments() -> str:
    return payments(ROWS, 0).write_csv(datetime_format="%Y/%m/%d %H:%M")


def _floats() -> str:
    values = np.random.default_rng(0).normal(size=(ROWS // 4, 64))
    return pl.DataFrame(values).write_csv(float_precision=6)


def _integers() -> str:
    values = np.random.default_rng(0).lognormal(5, 3, size=(ROWS, 25)).astype(np.int64)
    return pl.DataFrame(values).write_csv()


def _quoted() -> str:
    return payments(ROWS, 0).write_csv(quote_style="non_numeric", line_terminator="\r\n")


CASES = {"payments": _payments, "floats": _floats, "integers": _integers, "quoted": _quoted}


def fill(path: Path, text: str, size: int) -> None:
    header, _, rows = text.encode().partition(b"\n")
    with path.open("wb") as file:
        file.write(header + b"\n")
        while file.tell() < size:
            file.write(rows)


def compare(path: Path) -> dict[str, float]:
    """Each reader's best time. The readers take turns, and their answers are compared."""
    readers = {
        "polars": lambda: pl.read_csv(path),
        "polars with dates": lambda: pl.read_csv(path, try_parse_dates=True),
        "lookalike": lambda: read_table(path),
    }
    seconds, digests = dict.fromkeys(readers, np.inf), {}
    for _ in range(REPEATS):
        for name, read in readers.items():
            start = time.perf_counter()
            frame = read()
            seconds[name] = min(seconds[name], time.perf_counter() - start)
            digests[name] = (frame.shape, frame.gather_every(997))
            del frame
    (shape, ours), (their_shape, theirs) = digests["lookalike"], digests["polars with dates"]
    # Polars drops the leading zeros of codes, which lookalike keeps as text.
    assert shape == their_shape
    assert ours.cast(theirs.schema).equals(theirs)
    return seconds


def main(megabytes: str = "1000", *cases: str) -> None:
    for case in cases or CASES:
        with TemporaryDirectory() as folder:
            path = Path(folder, f"{case}.csv")
            fill(path, CASES[case](), int(megabytes) * 10**6)
            seconds = compare(path)
        ours = seconds.pop("lookalike")
        peers = "; ".join(f"{name} {s:.2f} s ({ours / s:.2f}×)" for name, s in seconds.items())
        print(f"{case}: lookalike {ours:.2f} s; {peers}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
