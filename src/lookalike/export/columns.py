"""A table's columns as a graph's inputs, and the codes of `tables/codes.py` over them."""

import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from lookalike.export.graph import DOUBLE, INT, ML_DOMAIN, SINGLE, TEXT, Graph, Value, joined, where
from lookalike.export.outputs import BATCH, add_outputs
from lookalike.tables import Schema, Table
from lookalike.tables.cells import TEXT_GAPS, TRUTHS
from lookalike.tables.codes import Curve, Lookup, quantities
from lookalike.tables.encoding import Encoder
from lookalike.tables.numbers import plain_floats

DTYPES = {"number": DOUBLE, "category": TEXT, "date": INT}
NO_DATE = np.iinfo(np.int64).min  # NumPy's NaT
RESPELT_LEVELS = 10_000  # the commonest levels of a column are known by other spellings too
PROBES = 256
UNSEEN = "an unseen level"
PROBED_SECONDS = (-2e9, 4e9)


class Columns:
    """The inputs of a graph for a schema, and the values at which its answers change."""

    def __init__(self, schema: Schema, opset: int) -> None:
        self.schema, self.graph = schema, Graph(opset, schema.features)
        self.kinds = {name: schema.kinds[name] for name in schema.features}
        self.inputs = [self.graph.input(n, DTYPES[kind], [BATCH]) for n, kind in self.kinds.items()]
        self.landmarks: dict[str, list] = {name: [] for name in self.kinds}

    def answer(
        self, function: Callable[["Batch"], Sequence[Value]], most: int, tails: Mapping
    ) -> None:
        def on_batch(*values: Value) -> Sequence[Value]:
            return function(Batch(self, dict(zip(self.kinds, values, strict=True))))

        lengths = joined([value.shape for value in self.inputs], 0)
        faults = {"the columns must have one length": (~lengths.equals(lengths.take(0))).any()}
        if numbers := [value for value in self.inputs if value.dtype == DOUBLE]:
            infinite = joined([abs(value).equals(np.inf) for value in numbers], 0)
            faults["a number must be finite, or NaN for a gap"] = infinite.any()
        add_outputs(on_batch, self.inputs, most, tails, faults)

    def probes(self, example: Table | None, gaps: bool = True) -> pl.DataFrame:
        """Parsed rows of landmarks, values between them, gaps and unseen levels."""
        rng = np.random.default_rng(0)
        made = pl.DataFrame([self._probe(name, rng, gaps) for name in self.kinds])
        tables = [made] if example is None else [example, made]
        return pl.concat([self.schema.parse(table) for table in tables])

    def _probe(self, name: str, rng: np.random.Generator, gaps: bool) -> pl.Series:
        kind, landmarks = self.kinds[name], self.landmarks[name]
        if kind == "category":
            levels = [UNSEEN, *landmarks]
            places = (len(levels) * rng.random(PROBES) ** 2).astype(INT)
            column = pl.Series(name, levels).gather(places)
        else:
            a, b = rng.choice(np.array(landmarks or [0.0, 1.0], DOUBLE), (2, PROBES))
            shares = rng.choice([0, 0, 0.01, 0.4], PROBES)
            values = (1 - shares) * a + shares * b
            column = pl.Series(name, values)
            if kind == "date":
                seconds = np.clip(values, *PROBED_SECONDS).astype(INT) + rng.integers(-1, 2, PROBES)
                column = pl.Series(name, seconds.astype("M8[s]").astype("M8[us]"))
        return column.scatter(np.flatnonzero(rng.random(PROBES) < 0.05 * gaps), None)


class Batch:
    """Some rows of the inputs, read as `Schema.parse` reads a table."""

    def __init__(self, columns: Columns, values: dict[str, Value]) -> None:
        self.columns, self.values, self.graph = columns, values, columns.graph

    def quantity(self, name: str, period: int = 0, landmarks: Iterable[float] = ()) -> Value:
        """A number or a date as float64, with NaN for a gap."""
        value = self.values[name]
        if not period:
            self.columns.landmarks[name].extend(landmarks)
        if value.dtype == INT:
            seconds = value % period if period else value
            return where(value.equals(NO_DATE), np.nan, seconds.cast(DOUBLE))
        for gap in plain_floats(pl.Series(self.columns.schema.gaps, dtype=pl.String)).drop_nulls():
            value = where(value.equals(gap), np.nan, value)
        return value

    def rows(self, code: Lookup) -> Value:
        """Each text's row in the code's table.

        ONNX cannot edit text. So the spellings that are likely to come are parsed now, and listed.
        """
        schema, name, levels = self.columns.schema, code.column, code.levels.to_list()
        self.columns.landmarks[name] += levels
        others = _other_spellings(levels[:RESPELT_LEVELS], name in schema.numerals)
        keys = pl.Series(name, [*levels, *TEXT_GAPS, *schema.gaps, *others]).unique(
            maintain_order=True
        )
        alone = replace(schema, kinds={name: "category"})
        rows, unseen = code.rows(alone.parse(keys.to_frame())[name]), len(levels)
        known = rows != unseen
        return self.values[name].apply(
            "LabelEncoder",
            dtype=INT,
            domain=ML_DOMAIN,
            keys_strings=keys.filter(known).to_list(),
            values_int64s=rows[known].tolist(),
            default_int64=unseen,
        )

    def looked_up(self, code: Lookup) -> Value:
        return self.graph.constant(code.table.astype(DOUBLE)).take(self.rows(code))

    def curved(self, code: Curve) -> Value:
        """`interpolate(table, *locate(values, knots))`."""
        knots, constant = code.knots.astype(DOUBLE), self.graph.constant
        values = self.quantity(code.column, code.period, knots)
        is_known = values.equals(values)
        values = where(is_known, values, knots[0]).at_least(knots[0]).at_most(knots[-1])
        lower = (values.with_axis(1) < np.r_[knots[1:-1], np.inf]).cast(SINGLE).argmax()
        shares = (values - constant(knots).take(lower)) / constant(np.diff(knots)).take(lower)
        lower = where(is_known, lower, len(knots))
        steps = np.diff(code.table, axis=0, append=code.table[-1:])
        start, step = (constant(array.astype(DOUBLE)).take(lower) for array in (code.table, steps))
        return start + shares.with_axis(1) * step

    def encoded(self, encoder: Encoder) -> Value:
        """The (rows, width) coordinates: float32 if learned, else float64."""
        codes = (
            self.curved(c) if isinstance(c, Curve) else self.looked_up(c) for c in encoder.codes
        )
        z, mixing = joined(list(codes), 1), encoder.mixing
        if mixing is None:
            return z
        direct, inner, bias, outer = (
            array.astype(DOUBLE)
            for array in (mixing.direct, mixing.inner, mixing.bias, mixing.outer)
        )
        mixed = z @ direct + (z @ inner + bias).at_least(0) @ outer if len(bias) else z @ direct
        return mixed.cast(SINGLE)


def onnx_inputs(model: Any, table: Table, **reading: Any) -> dict[str, np.ndarray]:
    """A table as the inputs of an exported table model, table index or rule set.

    Text such as 1,234.5 or 2022/09/01 is parsed here, as the model itself parses it. `reading`
    are the options of `read_table`.
    """
    return as_inputs(model.schema.parse(table, **reading))


def as_inputs(parsed: pl.DataFrame) -> dict[str, np.ndarray]:
    def array(column: pl.Series) -> np.ndarray:
        if column.dtype == pl.String:
            return column.fill_null("").to_numpy()
        if column.dtype == pl.Datetime:
            return column.dt.epoch("s").fill_null(NO_DATE).to_numpy()
        return quantities(column)

    return {column.name: array(column) for column in parsed}


def _other_spellings(levels: list[str], are_numerals: bool) -> list[str]:
    """With a space before or after, with accents apart, and as other programs write numerals."""
    spellings = [unicodedata.normalize("NFD", level) for level in levels]
    spellings += [padded for level in levels for padded in (f" {level}", f"{level} ")]
    if are_numerals:
        plain = [level.removesuffix(".0").lstrip("0") or "0" for level in levels]
        longest = max(map(len, levels), default=0)
        spellings += [*TRUTHS, *(f"{numeral}.0" for numeral in plain)]
        spellings += [n.zfill(size) for n in plain for size in range(len(n), max(longest, 8) + 1)]
    return spellings
