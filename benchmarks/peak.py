"""How near the plain scan comes to the processor's peak rate of 8-bit products."""

from functools import partial

import numpy as np

import lookalike as la
from benchmarks import race
from benchmarks.search import QUERIES, normal
from lookalike.kernels import isa, vectors
from lookalike.kernels.product_screen import ProductScreen
from lookalike.kernels.routines import Bytes, Int, Routine

MACHINE = isa.current()
SUMS = MACHINE.registers * 3 // 4


def products_alone(memory: Bytes, turns: Int) -> None:
    """The tile's arithmetic and nothing else, on operands that stay in registers."""
    lane = vectors.I16 if MACHINE.products == "pairs" else vectors.I32
    size, screen = MACHINE.vector_bytes, ProductScreen(dot=False)
    query = memory.load(size)
    sums = [vectors.Variable((memory + at).load(size).view(lane)) for at in range(SUMS)]
    for _ in vectors.loop(0, turns):
        for at, total in enumerate(sums):
            rows = sums[(at + 1) % SUMS].value.view(vectors.I8)
            total.value = screen.step(MACHINE, None, total.value, rows, query)
    for at, total in enumerate(sums):
        (memory + at * size).store(total.value)


def main() -> None:
    race.introduce()
    turns, memory = 10**7, np.ones(4096, np.uint8)
    peak = turns * SUMS * MACHINE.vector_bytes
    peak /= race.seconds(partial(Routine(MACHINE, products_alone), memory, turns))
    title = f"One core, whose peak is {peak / 1e9:.0f} billion products a second"
    race.heading(title, "Normal rows", "The screen alone", "Top 10")
    la.set_threads(1)
    for count, width in ((200_000, 32), (200_000, 128), (50_000, 768)):
        values = normal(count, width)
        queries, index = values[:500], la.Index(values[QUERIES:])
        works = partial(index.within_flat, queries, 0), partial(index.search, queries)
        shares = (500 * count * width / race.seconds(work) / peak for work in works)
        assert index.plan().startswith("scan")
        race.line(f"{count:,} × {width}", *(f"{share:.0%}" for share in shares))


if __name__ == "__main__":
    main()
