"""Keeping each query's bar in step with its limit, as rows enter its list."""

from typing import NamedTuple

import numpy as np

from lookalike.kernels.collect import Sink
from lookalike.kernels.jit import call_int, step
from lookalike.kernels.screen import Header

BAR, EAGER, LEAD, NEED, REACH = (
    int(word) for word in (Header.BAR, Header.EAGER, Header.LEAD, Header.NEED, Header.REACH)
)


class Aims(NamedTuple):
    """Each query's record, with copies of two of its words side by side."""

    routine: int  # the address of `encoding.aimer`
    layout: np.ndarray
    terms: np.ndarray  # the rows'
    records: np.ndarray  # with a spare one at the end, to fill tiles up
    limits: np.ndarray  # that the bars were set for
    bars: np.ndarray
    reaches: np.ndarray


@step
def aim(sink: Sink, aims: Aims, query: int) -> None:
    if sink.limits[query] != aims.limits[query]:
        record, aims.limits[query] = aims.records[query], sink.limits[query]
        call_int(aims.routine, aims.layout, record, sink.limits[query])
        aims.bars[query], aims.reaches[query] = record[BAR], record[REACH]
