"""Later tables that would get a misleading answer: unlike the training rows, or the very same."""

import warnings
from collections.abc import Mapping

import polars as pl

from lookalike.models.cases import Cases
from lookalike.tables import Schema
from lookalike.tables.names import listed, quoted

Levels = Mapping[str, list[str | None]]  # by column; None is the gap

MOST_LEVELS = 50  # longer lists tend to be of people, and to grow
ROWS_A_LEVEL = 10  # with fewer, new levels are no surprise
FEWEST_ROWS = 10
ALARMING_SHARE = 0.2


def settled_levels(features: pl.DataFrame) -> Levels:
    """The levels of each category that seems to have shown all that it has."""
    found = {column.name: column.unique() for column in features if column.dtype == pl.String}
    most = min(MOST_LEVELS, len(features) / ROWS_A_LEVEL)
    return {name: levels.sort().to_list() for name, levels in found.items() if len(levels) <= most}


def checked_levels(stored: Levels, schema: Schema) -> Levels:
    """Levels from a file, which may be damaged."""
    if not stored.keys() <= {*schema.of_kind("category")}:
        raise ValueError("a column with stored levels is not a category")
    return {name: pl.Series(levels, dtype=pl.String).to_list() for name, levels in stored.items()}


def warn_of_new_levels(features: pl.DataFrame, levels: Levels) -> None:
    """A few new levels are normal. Many mean that an export now spells them in another way."""
    if len(features) < FEWEST_ROWS:
        return
    for name, known in levels.items():
        new = features[name].filter(~features[name].is_in(known, nulls_equal=True))
        if len(new) >= ALARMING_SHARE * len(features):
            warnings.warn(
                f"column {quoted(name)} has {_listed(new.unique(maintain_order=True).to_list())} "
                f"in {len(new):,} of the first {len(features):,} rows, which the model never saw. "
                f"It knows {_listed(known)}.",
                stacklevel=4,
            )


def warn_of_seen_rows(features: pl.DataFrame, cases: Cases) -> None:
    """A past case finds itself. Where the cases repeat each other, a match proves nothing."""
    own = cases.features.unique()
    if len(features) < FEWEST_ROWS or len(own) < (1 - ALARMING_SHARE / 4) * len(cases):
        return
    seen = features.join(own, own.columns, "semi", nulls_equal=True)
    if len(seen) >= ALARMING_SHARE * len(features):
        warnings.warn(
            f"{len(seen):,} of the first {len(features):,} rows equal rows that the model was "
            "fitted on, so these scores flatter it. Score it on other rows.",
            stacklevel=3,
        )


def _listed(levels: list[str | None]) -> str:
    return listed(["" if level is None else level for level in levels], 4)
