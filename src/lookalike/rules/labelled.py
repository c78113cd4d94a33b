"""A table with a column of classes, read and parsed."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl

from lookalike.tables import Schema, Table, Target, read_for_schema, require_columns
from lookalike.tables.target import Label

MOST_CLASSES = 200


class Labelled(NamedTuple):
    frame: pl.DataFrame
    schema: Schema
    target: Target
    parsed: pl.DataFrame
    codes: np.ndarray

    @classmethod
    def read(
        cls,
        table: Table,
        target: str,
        positive: Label | None = None,
        ignore: str | Iterable[str] = (),
        kinds: Mapping[str, str] | None = None,
        **reading: Any,
    ) -> Self:
        ignore = [ignore] if isinstance(ignore, str) else list(ignore)
        frame = read_for_schema(
            table, [name for name in ignore if name != target], kinds, **reading
        )
        require_columns(frame.columns, [target])
        described = Target.infer(frame[target], "auto", positive)
        require_classes(described)
        schema = Schema.infer(frame, [*ignore, target], kinds, reading.get("gaps", ()))
        parsed = schema.parse(frame, **reading)
        return cls(frame, schema, described, parsed, described.encode(frame[target]))


def require_classes(target: Target) -> None:
    if target.is_regression:
        raise ValueError(
            f"rules pick out a class, and the target {target.name!r} is a quantity. Name one of "
            "its values as the positive class, or add a column that says which values count."
        )
    if len(target.classes) > MOST_CLASSES:
        raise ValueError(
            f"the target {target.name!r} has {len(target.classes):,} classes, and rules take up "
            f"to {MOST_CLASSES}"
        )
