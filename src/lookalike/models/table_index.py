"""A table's rows, kept with their encoder, for finding the ones that look like a query."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import polars as pl

from lookalike import storage
from lookalike.models.neighbours import neighbour_lines, own_neighbours
from lookalike.progress import Progress
from lookalike.search import Index, metric_name
from lookalike.tables import Schema, Table, read_for_schema, require_columns
from lookalike.tables.encoding import Encoder, require_features
from lookalike.tables.labelled import read_labels
from lookalike.tables.names import as_names, column_names, listed
from lookalike.tables.rounded_ids import require_whole_ids
from lookalike.tables.stored import frame_from_record, frame_to_record
from lookalike.tables.values import as_text

RAW_METRICS = ("hamming", "haversine")  # which mean nothing on scaled columns


@dataclass(frozen=True, eq=False)
class TableIndex:
    """Similar rows of a table with numbers, categories, dates and gaps. Make one with `build`."""

    index: Index
    schema: Schema
    encoder: Encoder | None  # None if the numbers are taken as they are
    rows: pl.DataFrame  # the columns that are shown with a result
    id: str | None = None
    target: str | None = None

    @classmethod
    def build(
        cls,
        table: Table,
        metric: str = "euclidean",
        p: float | None = None,
        *,
        id: str | None = None,
        ignore: str | Iterable[str] = (),
        target: str | None = None,
        task: str = "auto",
        raw: bool = False,
        kinds: Mapping[str, str] | None = None,
        seed: int = 0,
        progress: Progress = False,
        **reading: Any,
    ) -> Self:
        """Put a table's columns on a common scale, or with `target` learn a distance for it.

        `id` names the rows in results. It, the target and the ignored columns are shown but not
        compared. `raw` compares the numbers as they are. `reading` is for `read_table`.
        """
        if raw and target is not None:
            raise ValueError("raw numbers are compared as they are, so a target has no use")
        if not raw and metric_name(metric) in RAW_METRICS:
            raise ValueError(f"{metric} needs the numbers as they are: use --raw (raw=True)")
        unused = [*as_names(id), *as_names(ignore)]
        frame = read_for_schema(table, unused, kinds, progress=progress, **reading)
        require_columns(frame.columns, as_names(target))
        schema = Schema.infer(frame, [*unused, *as_names(target)], kinds, reading.get("gaps", ()))
        if raw:
            schema = _all_numbers(schema, frame)
        features = schema.parse(frame)
        require_features(features, schema)
        encoder = None
        if target is not None:
            known, aim, y = read_labels(frame[target], task, gaps=schema.gaps)
            encoder = Encoder.fit(features.filter(known), schema, aim, y, seed, progress)
        elif not raw:
            encoder = Encoder.fit(features, schema)
        first = list(dict.fromkeys([*as_names(id), *as_names(target)]))
        rest = [name for name in frame.columns if name not in first]
        shown = [name for name in rest if not (raw and name in schema.features)]
        rows = pl.DataFrame([frame[name] for name in [*first, *shown]])
        return cls(
            Index(_coordinates(features, encoder), metric, p), schema, encoder, rows, id, target
        )

    def __len__(self) -> int:
        return len(self.index)

    def __str__(self) -> str:
        how = "taken as they are" if self.encoder is None else "put on a common scale"
        if self.target is not None:
            how = f"weighted by a distance learned for {self.target!r}"
        columns = f"{len(self.schema.features):,} columns {how}"
        return f"{len(self):,} rows; {columns}; {self.index.metric} distance\n{self.schema}"

    def search(
        self, queries: Table, k: int = 10, *, brief: bool = False, **reading: Any
    ) -> pl.DataFrame:
        """The k rows most like each row of a table, whose columns are matched by name.

        The result has the columns query, rank, row and distance, and then each column of the
        row after the query's own, as query_amount, amount. `brief` keeps only the id and target.
        """
        frame = self.schema.read(queries, self.read_as, **reading)
        features = self.schema.parse(frame, **reading)
        distances, rows = self.index.search(_coordinates(features, self.encoder), k)
        lines = neighbour_lines(np.arange(len(frame)), distances, rows)
        return self._side_by_side(lines, frame, brief)

    def search_rows(
        self, rows: Sequence[int] | np.ndarray | None = None, k: int = 10, *, brief: bool = False
    ) -> pl.DataFrame:
        """`search` for rows of the table itself, by default all, each among the others."""
        lines = own_neighbours(self.index, self.index.row_numbers if rows is None else rows, k)
        return self._side_by_side(lines, self.rows, brief)

    def rows_named(self, ids: Iterable[Any]) -> list[int]:
        """The numbers of the rows that have these ids."""
        if self.id is None:
            raise ValueError("the rows have no ids. Name their column with --id (id= in Python).")
        require_whole_ids(self.rows[self.id], "name a row")
        own, found = as_text(self.rows[self.id]), []
        for wanted in ids:
            if (rows := (own == str(wanted).strip()).arg_true()).is_empty():
                raise ValueError(f"no row has the {self.id} {wanted!r}")
            found += rows.to_list()
        return found

    @property
    def read_as(self) -> dict[str, str]:
        """Kinds for a file of queries, beside the schema's: these columns are only shown."""
        return dict.fromkeys(
            [n for n in self.rows.columns if n not in self.schema.kinds], "identifier"
        )

    def save(self, path: storage.StrPath) -> None:
        """Write one file, which contains the table's rows. `lookalike.load` opens it."""
        storage.save(path, self.to_record())

    def to_record(self) -> storage.Record:
        meta = {"schema": self.schema.to_json(), "id": self.id, "target": self.target}
        parts = {"index": self.index.to_record(), "rows": frame_to_record(self.rows)}
        if self.encoder is not None:
            parts["encoder"] = self.encoder.to_record()
        return storage.Record("table-index", meta, parts=parts)

    @classmethod
    def from_record(cls, record: storage.Record) -> Self:
        schema, parts = Schema.from_json(record.meta["schema"]), record.parts
        index, rows = Index.from_record(parts["index"]), frame_from_record(parts["rows"])
        encoder = Encoder.from_record(parts["encoder"], schema) if "encoder" in parts else None
        id, target = record.meta["id"], record.meta["target"]
        require_columns(rows.columns, [*as_names(id), *as_names(target)])
        width = len(schema.features) if encoder is None else encoder.width
        if index.width != width or (rows.width and len(rows) <= index.row_numbers[-1]):
            raise ValueError("the index does not fit the table")
        return cls(index, schema, encoder, rows, id, target)

    def _side_by_side(
        self, lines: pl.DataFrame, queries: pl.DataFrame, brief: bool
    ) -> pl.DataFrame:
        columns, asked = lines.get_columns(), set(queries.columns)
        for column in self.rows:
            if brief and column.name not in (self.id, self.target):
                continue
            if column.name in asked:
                own = _typed_like(queries[column.name], column).gather(lines["query"])
                columns.append(own.alias(f"query_{column.name}"))
            columns.append(column.gather(lines["row"]))
        return pl.DataFrame(dict(zip(column_names(c.name for c in columns), columns, strict=True)))


def _typed_like(column: pl.Series, model: pl.Series) -> pl.Series:
    """A column in another's type where that changes nothing, so that 40.0 is shown as 40."""
    with suppress(pl.exceptions.PolarsError):
        if (typed := column.cast(model.dtype)).cast(column.dtype).equals(column):
            return typed
    return column


def _all_numbers(schema: Schema, frame: pl.DataFrame) -> Schema:
    """The schema in which every column of numbers is one, whatever its name suggests."""
    if others := [
        n
        for n in schema.features
        if schema.kinds[n] != "number" and not frame[n].dtype.is_numeric()
    ]:
        raise ValueError(
            f"only numbers can be taken as they are, and {listed(others)} holds none. "
            "Leave it out with --ignore or --id, or do without --raw."
        )
    return Schema(schema.kinds | dict.fromkeys(schema.features, "number"), schema.gaps)


def _coordinates(features: pl.DataFrame, encoder: Encoder | None) -> np.ndarray | pl.DataFrame:
    if encoder is not None:
        return encoder.transform(features)
    for column in features:
        if column.has_nulls():
            raise ValueError(
                f"column {column.name!r} is empty in row {column.is_null().arg_max():,}, and "
                "numbers taken as they are can have no gaps"
            )
    return features
