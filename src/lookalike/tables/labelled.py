"""A table with a target, read and parsed: where every model and rule set starts."""

import warnings
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl

from lookalike.tables.cells import without
from lookalike.tables.frames import Table
from lookalike.tables.names import as_names, listed, quoted, require_columns
from lookalike.tables.options import ReadOptions, gap_spellings
from lookalike.tables.schema import Schema, read_for_schema
from lookalike.tables.target import Label, Target
from lookalike.tables.values import as_text


class LabelledTable(NamedTuple):
    """The rows of a table that have a label."""

    frame: pl.DataFrame
    schema: Schema
    target: Target
    parsed: pl.DataFrame
    y: np.ndarray  # class codes, or quantities
    rows: np.ndarray  # each one's number in the whole table

    @classmethod
    def read(
        cls,
        table: Table,
        target: str,
        task: str = "auto",
        positive: Label | None = None,
        ignore: str | Iterable[str] = (),
        kinds: Mapping[str, str] | None = None,
        *,
        fewest_rows: int = 0,
        **reading: Any,
    ) -> Self:
        ignore = [name for name in as_names(ignore) if name != target]
        frame = read_for_schema(table, ignore, kinds, **reading)
        require_columns(frame.columns, [target])
        gaps = reading.get("gaps", ())
        if (count := _has_label(frame[target], gaps).sum()) < fewest_rows:
            raise ValueError(f"a model needs at least {fewest_rows} rows, and there are {count}")
        known, described, y = read_labels(frame[target], task, positive, gaps)
        schema = Schema.infer(frame, [*ignore, target], kinds, gaps)
        parsed = schema.parse(frame, **reading)  # whole, so that an error names the right row
        if not known.all():
            frame, parsed = frame.filter(known), parsed.filter(known) if parsed.width else parsed
        return cls(frame, schema, described, parsed, y, np.flatnonzero(known).astype(np.uint32))


def read_labels(
    column: pl.Series, task: str = "auto", positive: Label | None = None, gaps: Iterable[Any] = ()
) -> tuple[np.ndarray, Target, np.ndarray]:
    """Which rows have a label, the target that those describe, and their codes or quantities."""
    known = _has_label(column, gaps)
    labels = column.filter(known)
    if not known.all() and labels.n_unique() == 1:
        raise ValueError(
            f"the target {quoted(column.name)} is {listed(labels[:1])} in {len(labels):,} rows, "
            "and empty in the others. If empty means no, fill those in with a label of their own."
        )
    _warn_of_gaps(column.name, known)
    target = Target.infer(labels, task, positive)
    return known, target, target.encode(labels)


def read_truth(
    column: pl.Series, target: Target, gaps: Iterable[Any] = ()
) -> tuple[np.ndarray, np.ndarray]:
    """`read_labels` for a later table, whose target is known."""
    known = _has_label(column, gaps)
    _warn_of_gaps(column.name, known)
    return known, target.encode(column.filter(known))


def _has_label(column: pl.Series, gaps: Iterable[Any]) -> np.ndarray:
    options = ReadOptions(gaps=gap_spellings(gaps))
    column = (
        without(column, options.gaps) if column.dtype.is_numeric() else as_text(column, options)
    )
    known = (column.fill_nan(None) if column.dtype.is_float() else column).is_not_null()
    if len(known) and not known.any():
        raise ValueError(f"the target {quoted(column.name)} is empty in every row")
    return known.to_numpy()


def _warn_of_gaps(name: str, known: np.ndarray) -> None:
    if not known.all():
        warnings.warn(
            f"the target {quoted(name)} is empty in {np.sum(~known):,} of {len(known):,} rows, "
            f"first in row {known.argmin():,}. Those rows are neither learned from nor scored.",
            stacklevel=3,
        )
