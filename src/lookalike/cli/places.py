"""Where a command works: here, on a GPU, or on a Dask cluster."""

from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import typer

from lookalike.cli.output import TABLE_ENDINGS, check_output


def _option(metavar: str, help: str, **checks: Any) -> Any:
    return typer.Option(metavar=metavar, help=help, rich_help_panel="Where to work", **checks)


Device = Annotated[str | None, _option("NAME", "Search on a GPU: cuda, or one such as cuda:1.")]
Scheduler = Annotated[
    str | None, _option("ADDRESS", "Use this Dask cluster. Its workers must see the files.")
]
Workers = Annotated[int | None, _option("N", "Start a Dask cluster on this machine.", min=1)]


def check_output_apart(output: Path | None, *inputs: Path | None) -> None:
    """`check_output` for a table. Inputs may be folders, whose Parquet files are inputs too."""
    check_output(output, *inputs, endings=TABLE_ENDINGS)
    if output and output.suffix.lower() == ".parquet":
        for folder in filter(None, inputs):
            if folder.resolve() in output.resolve().parents:
                raise ValueError(
                    f"{output} would lie among the inputs in {folder}. Choose another output."
                )


class Place(NamedTuple):
    device: str | None = None
    scheduler: str | None = None
    workers: int | None = None

    @property
    def is_cluster(self) -> bool:
        return self.scheduler is not None or self.workers is not None

    def opened(self) -> AbstractContextManager[Any]:
        """Check the choice before any long work, and keep a cluster's client for the block."""
        if len(given := [name for name, value in self._asdict().items() if value is not None]) > 1:
            raise ValueError(f"give either --{given[0]} or --{given[1]}")
        if self.is_cluster:
            from lookalike.distributed import connect

            return connect(self.scheduler, self.workers)
        from lookalike.search.devices import device_name

        device_name(self.device)
        return nullcontext()
