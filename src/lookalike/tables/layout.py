"""Where the table lies among a file's rows: titles and a header above it, notes below it."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress, pairwise

from lookalike.tables import dates, numbers
from lookalike.tables.cells import TEXT_GAPS, VALUE_GAPS
from lookalike.tables.names import listed
from lookalike.tables.options import MOST_COLUMNS

Row = Sequence[str]  # cells without padding; an empty cell is ""

SAMPLE_ROWS = 200  # the header is looked for among this many
SAMPLE_CELLS = 10_000  # a wide table is judged on fewer rows
FOOTER_ROWS = 30

_GAPS = {*TEXT_GAPS, *VALUE_GAPS}
_TOTAL = re.compile(r"(?i)(grand )?(totals?|sum|summe|gesamt|[合总總小] *[计計]|汇总)\s*[:：]?")
_NOTE = re.compile(r"[-=*#`_]{3}|共.*[笔条行]|(?i:end of)|\D[^:：]*[:：](?!//)")


@dataclass(frozen=True)
class Layout:
    """Places among the sampled rows, from 0."""

    header: int | None
    start: int  # of the data
    skipped: Sequence[int] = ()  # rows of labels between the two, such as units


def find_layout(rows: Sequence[Row], lines: Sequence[int], header: int | None) -> Layout:
    """Find the header, unless `header` gives its line. `lines` are the rows' line numbers."""
    filled = [sum(map(bool, row)) for row in rows]
    if not any(filled):
        raise ValueError("it is empty")
    if (width := max(map(len, rows))) > MOST_COLUMNS:
        raise ValueError(f"it has {width:,} columns, and the limit is {MOST_COLUMNS:,}")
    if header == 0:
        return Layout(None, next(place for place, count in enumerate(filled) if count))
    if header is not None:
        if header not in lines[: len(rows)] or not filled[lines.index(header)]:
            raise ValueError(f"no row starts on line {header}, so it cannot be the header")
        place = lines.index(header)
        return _below(place, _Shapes(rows, place))
    # Details such as "Made by:, Finance" may be as wide as a narrow table.
    first = next((p for p, row in enumerate(rows) if filled[p] > 1 and not _is_detail(row)), 0)
    filled[:first] = [min(count, 1) for count in filled[:first]]
    usual = _usual_count(filled)
    full = [place for place, count in enumerate(filled) if _is_full(rows[place], count, usual)]
    shapes = _Shapes(rows, full[0])
    if _counts_columns(rows[full[0]], rows[full[0] + 1 :]):
        return Layout(full[0], full[0] + 1)
    if not any(filled[full[0] + 1 :]) and 2 * shapes.values(full[0]) > usual:
        return Layout(None, full[0])
    if not shapes.typed:
        return Layout(full[0], full[0] + 1)
    data = next(place for place in range(full[0], len(rows) + 1) if shapes.is_data(place, full[0]))
    labels = [
        p for p in range(data) if (p in full or 2 * filled[p] > usual) and not shapes.is_data(p, p)
    ]
    if not labels:
        while data and filled[data - 1] and shapes.is_data(data - 1, data - 1):
            data -= 1
        return Layout(None, data)
    return _below(_header_among(labels, shapes, lines), shapes)


def footer_start(rows: Sequence[Row]) -> int:
    """Where the totals and notes at the end of a table's last rows begin; their count if none."""
    start = len(rows)
    for place in range(len(rows) - 1, -1, -1):
        cells = [cell for cell in rows[place] if cell]
        words = [_shape(cell) == "word" for cell in cells]
        sparse = len(rows[place]) > 1 and len(cells) <= max(1, len(rows[place]) // 4)
        if not cells or (sparse and words[0] and _NOTE.match(cells[0])):
            start = place
        elif (
            _TOTAL.fullmatch(cells[0])
            and len(rows[place]) > 1
            and all(map(_NOTE.match, compress(cells[1:], words[1:])))
        ):
            column = rows[place].index(cells[0])
            if any(row[column] == cells[0] for row in rows[:place]):
                break
            start = place
        elif not (sparse and words[0] and len(rows[place]) > 3):
            break
    return start


class _Shapes:
    """Which columns hold numbers or dates below a row, and how well each row agrees with that."""

    def __init__(self, rows: Sequence[Row], above: int) -> None:
        end = above + max(8, SAMPLE_CELLS // len(rows[above]))
        self.rows = rows
        self.shapes = [[_shape(cell) for cell in row] for row in rows[:end]]
        seen: dict[int, Counter[str]] = {}
        for row in self.shapes[above + 1 :]:
            for column, shape in enumerate(row):
                if shape:
                    seen.setdefault(column, Counter())[shape] += 1
        commonest = {column: counts.most_common(1)[0] for column, counts in seen.items()}
        self.typed = {
            column: shape
            for column, (shape, count) in commonest.items()
            if shape != "word" and count > 0.6 * seen[column].total()
        }

    def agreement(self, place: int) -> tuple[int, int]:
        """How many of a row's cells fit their column's type, and how many do not."""
        row = self.shapes[place] if place < len(self.shapes) else ()
        fits = [shape == self.typed[n] for n, shape in enumerate(row) if shape and n in self.typed]
        return sum(fits), len(fits) - sum(fits)

    def values(self, place: int) -> int:
        return sum(shape in ("number", "date") for shape in self.shapes[place])

    def is_labels(self, place: int) -> bool:
        """Whether a row has no value, and only units or dashes where the values belong."""
        fits, misfits = self.agreement(place)
        cells = {*self.rows[place]} - {""} if place < len(self.shapes) else set()
        return not fits and (
            misfits > 1 or (bool(self.typed) and "-" in cells and len(cells) <= 1 + misfits)
        )

    def is_data(self, place: int, first: int) -> bool:
        """One misfit makes the `first` row a header, while a later row may have a stray cell."""
        fits, misfits = self.agreement(place)
        return place >= len(self.shapes) or fits > misfits * (
            len(self.typed) if place == first else 1
        )


def _shape(cell: str) -> str:
    if cell in _GAPS:
        return ""
    if any(numbers.looks_like_number(cell, mark) for mark in numbers.MARKS):
        return "number"
    return "date" if dates.date_format(cell) or dates.time_format(cell) else "word"


def _usual_count(filled: list[int]) -> int:
    """How many cells a row of the table fills. Many short titles do not outvote a few rows of
    the table, nor does one row that is too long outvote the rest."""
    last = max(place for place, count in enumerate(filled) if count)
    votes = Counter(filter(None, filled[:last] if last and filled[last - 1] else filled))
    return max(votes, key=lambda count: votes[count] * count**2)


def _is_detail(row: Row) -> bool:
    cells = [cell for cell in row if cell]
    return cells[0].endswith((":", "：")) and not cells[1].endswith((":", "："))


def _is_full(row: Row, filled: int, usual: int) -> bool:
    """Whether a row spans the table. pandas leaves the name of its index blank."""
    return filled >= 0.75 * usual or (0 < filled == usual - 1 and not row[0])


def _counts_columns(row: Row, below: Sequence[Row]) -> bool:
    """Whether a row of numbers names its columns, as 0, 1, 2 or 2021, 2022 do."""

    def counts(cells: Row) -> bool:
        values = [int(cell) for cell in cells if cell.isdecimal() and len(cell) < 6]
        in_turn = len(values) > 1 and all(b - a == 1 for a, b in pairwise(values))
        every = len(values) == sum(_shape(cell) == "number" for cell in cells)
        return in_turn and every and (values[0] == 0 or 1900 < values[0] < 2100)

    two_small = len(row) < 3 and all(cell.isdecimal() for cells in below[:1] for cell in cells)
    return counts(row) and not two_small and not any(map(counts, below[:8]))


def _header_among(labels: list[int], shapes: _Shapes, lines: Sequence[int]) -> int:
    """Of the rows of words above the data, the one that names the most columns."""
    rows = shapes.rows
    names = {place: len({*rows[place]} - {""}) for place in labels}
    best = [place for place in labels if names[place] == max(names.values())]
    apart = [b for a, b in pairwise(best) if not all(map(any, rows[a:b]))]
    best = [place for place in best if place >= max(apart, default=0)]
    # One word among numbers is more likely a stray value than a second header.
    if rivals := [p for p in best if rows[p] != rows[best[0]] and shapes.agreement(p)[1] > 1]:
        raise ValueError(
            f"lines {lines[best[0]]} and {lines[rivals[0]]} both look like the header "
            f"({listed(rows[best[0]], 3)}; {listed(rows[rivals[0]], 3)}). "
            "Name the right line with --header (header= in Python)."
        )
    return best[0]


def _below(header: int, shapes: _Shapes) -> Layout:
    """Start the data after any further rows of labels."""
    start = header + 1
    while shapes.is_labels(start):
        start += 1
    return Layout(header, start, range(header + 1, start))
