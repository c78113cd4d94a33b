"""Handing a collector the pairs that were scored elsewhere, as on a GPU."""

import numpy as np

from lookalike.kernels.collect import Sink, offer
from lookalike.kernels.jit import jit


@jit
def offer_all(sink: Sink, queries: np.ndarray, distances: np.ndarray, rows: np.ndarray) -> None:
    for entry, query in enumerate(queries):
        if distances[entry] <= sink.limits[query]:
            offer(sink, query, distances[entry], rows[entry])
