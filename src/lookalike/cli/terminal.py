"""Aligned tables for a terminal, in which users' text is shown and never obeyed."""

import re
from collections.abc import Collection, Iterator
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import polars as pl

CELL_WIDTH = 32  # longer text is cut, except in the last column
GAP = "  "

# Control characters, and those that reorder the text around them.
_ACTIVE = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def inert(text: object) -> str:
    """Text with its control characters spelt out. Line breaks stay."""
    return _ACTIVE.sub(lambda match: repr(match[0])[1:-1], str(text))


def show(frame: "pl.DataFrame", keys: int = 1, marked: Collection[int] = ()) -> None:
    """Print a table. Columns that do not fit follow below, beside the first `keys` again.

    The `marked` rows stand out.
    """
    from rich.cells import cell_len
    from rich.console import Console
    from rich.text import Text

    console = Console()
    last = frame.width - 1
    widest = [CELL_WIDTH] * last + [max(CELL_WIDTH, console.width - 12 * keys)]
    columns = [_aligned(column, most) for column, most in zip(frame, widest, strict=False)]
    widths = [cell_len(column[0]) + len(GAP) for column in columns]
    for number, panel in enumerate(_panels(widths, keys, console.width + len(GAP))):
        if number:
            console.print()
        for row, cells in enumerate(zip(*(columns[place] for place in panel), strict=True), -1):
            style = "bold" if row < 0 else "cyan" if row in marked else ""
            console.print(Text(GAP.join(cells).rstrip(), style), soft_wrap=True)


def _panels(widths: list[int], keys: int, room: int) -> Iterator[list[int]]:
    fixed = list(range(min(keys, len(widths))))
    panel = list(fixed)
    for place in range(len(fixed), len(widths)):
        if len(panel) > keys and sum(widths[n] for n in panel) + widths[place] > room:
            yield panel
            panel = list(fixed)
        panel.append(place)
    yield panel


def _aligned(column: "pl.Series", most: int) -> list[str]:
    """A column's name and cells at one width. A Chinese character takes two places."""
    from rich.cells import cell_len, set_cell_size

    texts = _decimals(column.to_list()) if column.dtype.is_float() else column.to_list()
    cells = [
        inert("" if cell is None else cell).replace("\n", r"\n") for cell in [column.name, *texts]
    ]
    cells = [
        set_cell_size(cell, most - 1) + "…" if cell_len(cell) > most else cell for cell in cells
    ]
    width = max(map(cell_len, cells))
    pads = [" " * (width - cell_len(cell)) for cell in cells]
    right = column.dtype.is_numeric()
    return [pad + cell if right else cell + pad for pad, cell in zip(pads, cells, strict=True)]


def _decimals(values: list[Any]) -> list[str | None]:
    """Floats with as few decimals as show them all exactly, and at most four."""
    present = [value for value in values if value is not None]
    sizes = [abs(value) for value in present if value]
    if sizes and not 1e-3 <= max(sizes) < 1e15:
        style = ".4g"
    else:
        style = f".{next((n for n in range(4) if all(round(v, n) == v for v in present)), 4)}f"
    return [None if value is None else format(value, style) for value in values]
