"""The date columns that say when each row happened, so that new rows lie past all earlier ones."""

import numpy as np
import polars as pl

from lookalike.tables.codes import quantities

LONGEST_SPAN = 15 * 365 * 86_400  # seconds; birth dates span more
SAME_SPAN = 2  # a payment's other dates, such as its settlement, span at most this much more


def event_times(features: pl.DataFrame) -> list[str]:
    """Of parsed columns, the dates with about the shortest span.

    A date that describes a party, such as the day an account was opened, reaches further back.
    """
    spans = {
        column.name: np.ptp(np.quantile(quantities(column.drop_nulls()), [0.01, 0.99]))
        for column in features
        if column.dtype == pl.Datetime and column.count()
    }
    longest = min([LONGEST_SPAN, *(SAME_SPAN * span for span in spans.values() if span)])
    return [name for name, span in spans.items() if 0 < span <= longest]
