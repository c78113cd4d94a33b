"""The rows that `search` and `index` work on: vectors, a table or a saved index."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeAlias

import typer

from lookalike.cli.options import Reading
from lookalike.cli.output import note
from lookalike.cli.places import Place

if TYPE_CHECKING:
    from lookalike.distributed import ShardedIndex
    from lookalike.models import TableIndex
    from lookalike.search import Index

Searchable: TypeAlias = "Index | ShardedIndex | TableIndex"

Metric = Annotated[
    str | None,
    typer.Option(
        metavar="NAME",
        help="euclidean (the default), sqeuclidean, manhattan, chebyshev, minkowski, cosine, dot, "
        "hamming or haversine.",
    ),
]
Power = Annotated[float | None, typer.Option("--p", help="The power of the minkowski metric.")]
Id = Annotated[
    str | None, typer.Option("--id", metavar="COL", help="The column that names each row.")
]
Target = Annotated[
    str | None,
    typer.Option(
        metavar="COL", help="Learn a distance under which near rows agree on this column."
    ),
]
Raw = Annotated[bool, typer.Option("--raw", help="Take a table's numbers as they are, unscaled.")]
Column = Annotated[
    list[str] | None,
    typer.Option(
        metavar="COL", help="Take only this column of Parquet files, as it is. May be repeated."
    ),
]

_TABLE_ONLY = ("id", "ignore", "target")


@dataclass
class Rows:
    """ROWS, with the options that say how to take them."""

    paths: list[Path]
    columns: list[str] | None
    reading: Reading
    settings: dict[str, Any]  # for `TableIndex.build`; None or False where not given

    def __post_init__(self) -> None:
        given = self.settings.items()
        self.settings = {name: v for name, v in given if v is not None and v is not False}
        if "p" in self.settings:
            self.settings.setdefault("metric", "minkowski")

    def open(self, place: Place) -> Searchable:
        """Build or load an index."""
        from lookalike.search import Index, files

        if place.is_cluster:
            return self._sharded()
        if self._is_saved():
            settled = [*self.settings, *(["kind"] if "kinds" in self.reading else [])]
            _refuse(settled, f"was settled when {self.paths[0]} was built")
            rows = _load(self.paths[0])
        elif self.are_vectors():
            stored = self._files()
            # One .npy file is mapped, which saves a copy.
            mapped = len(stored.files) == 1 and stored.files[0].columns is None
            values = files.load_array(stored.files[0].path) if mapped else stored.whole()
            return Index(values, **self._metric(), device=place.device)
        else:
            from lookalike.models import TableIndex

            rows = TableIndex.build(self.paths[0], progress=True, **self.settings, **self.reading)
            note(rows)
        return on_device(rows, place.device)

    def stream_to(self, output: Path) -> "Index":
        from lookalike.search import Index

        return Index.build(self._files(), output, **self._metric(), progress=True)

    def are_vectors(self) -> bool:
        """Whether these are files of numbers to be taken as they are, rather than a table."""
        from lookalike.search import files

        path = self.paths[0]
        if len(self.paths) > 1 or path.is_dir() or files.is_array(path):
            return True
        if self._is_saved():
            return False
        if self.columns:
            return True
        if path.suffix.lower() != ".parquet" or self.reading or self._given(_TABLE_ONLY):
            return False
        with files.scanning(path) as frame:
            dtypes = frame.collect_schema().dtypes()
        # Whole numbers may be identifiers, which a table leaves out.
        plain = "raw" in self.settings and all(dtype.is_float() for dtype in dtypes)
        return plain or any(files.holds_lists(dtype) and dtype.inner.is_float() for dtype in dtypes)

    def _is_saved(self) -> bool:
        from lookalike import storage

        return len(self.paths) == 1 and self.paths[0].is_file() and storage.is_stored(self.paths[0])

    def _given(self, names: tuple[str, ...]) -> dict[str, Any]:
        return {name: value for name, value in self.settings.items() if name in names}

    def _metric(self) -> dict[str, Any]:
        _refuse([*self._given(_TABLE_ONLY)], "needs a table's columns, in one file")
        return self._given(("metric", "p"))

    def _files(self) -> Any:
        from lookalike.search.files import RowFiles

        stored = RowFiles(self.paths, self.columns)
        self._check_raw(stored.columns)
        return stored

    def _sharded(self) -> "ShardedIndex":
        from lookalike.distributed import ShardedIndex

        index = ShardedIndex(self.paths, **self._metric(), columns=self.columns, progress=True)
        if not index.is_mapped:
            self._check_raw(index.columns)
        return index

    def _check_raw(self, columns: list[str] | None) -> None:
        """A table's columns are scaled by default, so leaving them unscaled must be asked for."""
        if columns and not self.columns and "raw" not in self.settings:
            raise ValueError(
                "only one table, searched on this machine, can be put on a common scale. "
                "To take the numbers as they are, add --raw, or name them with --column."
            )


def on_device(rows: Any, device: str | None) -> Any:
    """An index, or a frozen holder of one, that searches on the device."""
    if device is None:
        return rows
    return replace(rows, index=rows.index.to(device)) if hasattr(rows, "index") else rows.to(device)


def engine(rows: Searchable) -> "Index":
    """The index of coordinates that does the searching."""
    return getattr(rows, "index", rows)  # type: ignore[arg-type]


def _load(path: Path) -> "Index | TableIndex":
    from lookalike import storage
    from lookalike.loading import load

    if (kind := storage.load(path).kind) not in ("index", "table-index"):
        raise ValueError(f"{path} holds a {kind}, not an index. `lookalike index` makes one.")
    return load(path)


def _refuse(options: list[str], reason: str) -> None:
    if options:
        raise ValueError(f"--{options[0]} {reason}")
