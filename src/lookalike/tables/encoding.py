"""From a parsed table to coordinates in which Euclidean distance means likeness."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from lookalike.progress import Progress
from lookalike.storage import Record
from lookalike.tables.codes import Code, Curve, Lookup, Mixing
from lookalike.tables.scaling import scaled
from lookalike.tables.schema import Schema
from lookalike.tables.target import Target

BATCH_CELLS = 1 << 20  # the columns' numbers are held for about this many cells at a time


@dataclass(frozen=True, eq=False)
class Encoder:
    """Each code's numbers side by side, and mixed if the distance was learned."""

    codes: tuple[Code, ...]
    mixing: Mixing | None = None

    @staticmethod
    def fit(
        features: pl.DataFrame,
        schema: Schema,
        target: Target | None = None,
        y: np.ndarray | None = None,
        seed: int = 0,
        progress: Progress = False,
    ) -> "Encoder":
        """Scale the columns or, given a target and its codes `y`, learn a distance for it."""
        require_features(features, schema)
        if target is None or y is None:
            return Encoder(tuple(scaled(column) for column in features))
        from lookalike.tables.learning import learn_distance

        return learn_distance(features, target, y, seed=seed, progress=progress).encoder

    @property
    def learned(self) -> bool:
        return self.mixing is not None

    @property
    def columns(self) -> list[str]:
        """The columns that enter the coordinates."""
        return list(dict.fromkeys(code.column for code in self.codes))

    @property
    def width(self) -> int:
        """How many coordinates a row has."""
        return self.mixing.direct.shape[1] if self.mixing else _joint_width(self.codes)

    def transform(self, features: pl.DataFrame) -> np.ndarray:
        """The rows' coordinates: float32 if learned, else float64."""
        coordinates = np.empty((len(features), self.width), "f4" if self.mixing else "f8")
        step = max(BATCH_CELLS // _joint_width(self.codes), 1024)
        for start in range(0, len(features), step):
            batch = features.slice(start, step)
            z = np.hstack([code(batch[code.column]) for code in self.codes])
            coordinates[start : start + step] = self.mixing(z) if self.mixing else z
        return coordinates

    def to_record(self) -> Record:
        parts = {str(number): code.to_record() for number, code in enumerate(self.codes)}
        if self.mixing:
            parts["mixing"] = self.mixing.to_record()
        return Record("encoder", {"codes": len(self.codes)}, parts=parts)

    @classmethod
    def from_record(cls, record: Record, schema: Schema | None = None) -> Self:
        """Restore an encoder. With a `schema`, check that it reads those columns."""
        parts = [record.parts[str(number)] for number in range(record.meta["codes"])]
        codes = tuple((Curve if p.kind == "curve" else Lookup).from_record(p) for p in parts)
        if not codes or (schema and not all(_reads(code, schema) for code in codes)):
            raise ValueError("the encoder does not fit the columns")
        if "mixing" not in record.parts:
            return cls(codes)
        return cls(codes, Mixing.from_record(record.parts["mixing"], _joint_width(codes)))


def require_features(features: pl.DataFrame, schema: Schema) -> None:
    """Refuse a table in which there is nothing to compare."""
    if not schema.features:
        raise ValueError(
            "no column is left to compare rows by: each is the target, ignored or an identifier"
        )
    if features.is_empty():
        raise ValueError("the table has no rows")


def _joint_width(codes: tuple[Code, ...]) -> int:
    return sum(code.table.shape[1] for code in codes)


def _reads(code: Code, schema: Schema) -> bool:
    kinds = ("number", "date") if isinstance(code, Curve) else ("category",)
    return schema.kinds.get(code.column) in kinds
