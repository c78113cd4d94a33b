"""From a column of text to a typed one, without losing a value.

A *form* is one way to read a column, such as "numbers with a decimal comma". Each block of rows
rules out the forms that fail on one of its cells. What is left at the end decides the type, so
the result never depends on a sample, and two forms that are left and disagree are an ambiguity.
"""

import logging
from collections.abc import Sequence

import polars as pl

from lookalike.tables import dates, numbers
from lookalike.tables.cells import TRUTHS, VALUE_GAPS, as_written, without
from lookalike.tables.names import quoted
from lookalike.tables.options import ReadOptions

Readings = dict[str, pl.Series]  # a block of one column, as each possible form reads it

# The forms that each kind allows, in order of preference.
FORMS = {
    None: ("integer", *numbers.MARKS, "boolean", *dates.ORDERS, "time", "text"),
    "number": (*numbers.MARKS, "boolean", "time"),
    "date": tuple(dates.ORDERS),
    "category": ("text",),
    "identifier": ("text",),
}
GLANCE = 8  # cells on which a form is tried first, since most forms fail at once

_THREE_DECIMALS = r",[0-9]{3}[^0-9]*$"
_ROUND_THOUSAND = r"^[^0-9]*[1-9][0-9]{0,2},[0-9]{2}0[^0-9]*$"
_DTYPES = {
    "integer": pl.Int64,
    ".": pl.Float64,
    ",": pl.Float64,
    "boolean": pl.Boolean,
    "time": pl.Time,
}

log = logging.getLogger(__name__)


class Column:
    """What is known so far of one column. Call `read` on every block, then `decide`."""

    def __init__(self, name: str, kind: str | None, options: ReadOptions) -> None:
        self.name, self.kind = name, kind
        self.gaps, self.decimal = options.gaps, options.decimal
        self.forms = list(FORMS[kind])
        if options.decimal:
            self._keep_only(options.decimal, numbers.MARKS)
        if options.day_first is not None:
            self._keep_only("day first" if options.day_first else "month first", dates.ORDERS)
        self.rows = 0
        self.used = False  # whether any cell has text, if only the spelling of a gap
        self.filled = False  # whether any cell has a value
        self.timed = kind == "date"  # whether the dates are to keep a time of day
        self.native: pl.DataType | None = None  # in which Polars may read the next block
        self.doubt: str | None = None  # a cell on which the forms that are left disagree
        # Beside a decimal comma, 1,360 is 1.36 only where three decimals are the rule.
        self.thousand: str | None = None  # such a cell, whose last zero a fraction does not need
        self.uneven = False  # whether some number has not three decimals

    def read(self, cells: pl.Series, trimmed: bool = False) -> Readings:
        """Read a block in every form that is still possible, and rule out the others."""
        first_row, self.rows = self.rows, self.rows + len(cells)
        if cells.dtype != pl.String:
            self.uneven = True
            return dict.fromkeys(self.rivals, numbers.without_nan(cells))
        # Clean cells are the common case, and are spared the cleaning.
        values, readings = cells, {} if self.gaps else self._readings(cells)
        self.native = self._native(cells, readings)
        if not readings:
            text = as_written(cells, self.gaps, trimmed)
            self.used = self.used or text.count() > 0
            if self.forms == ["text"] or not (values := without(text, VALUE_GAPS)).count():
                return {"text": text}
            readings = self._readings(values)
            if not readings and "text" not in self.forms:
                raise ValueError(self._misfit(values, first_row))
            readings = readings or {"text": text}
        self.used = self.filled = True
        self.forms = [form for form in self.forms if form in readings or form == "text"]
        self._compare(values, list(readings.values()))
        if "," in readings and not self.decimal:
            self._note_commas(values, readings[","])
        return readings

    @property
    def rivals(self) -> list[str]:
        """The forms that are left, apart from reading the column as text."""
        return [form for form in self.forms if form != "text"] if self.filled else []

    def decide(self, preferred: Sequence[str]) -> None:
        """Keep one form. Between forms that disagree, take the first in `preferred`, or raise."""
        if not self.filled and not self.kind:
            self.forms = ["text"]
        elif self.doubt and len(self.rivals) > 1:
            settled = [form for form in preferred if form in self.rivals]
            if not settled:
                raise ValueError(self._ambiguity())
            self.forms, self.thousand = settled, self.doubt
            if settled == [","] and "," in self.doubt and not self.uneven:
                log.info(
                    "Column %s has a decimal comma, as others do: %s is a fraction.",
                    *map(quoted, (self.name, self.doubt)),
                )
        self.forms = self.forms[:1]
        if self.forms == [","] and self.uneven and "," in (self.thousand or ""):
            raise ValueError(
                f"column {quoted(self.name)} has {quoted(self.thousand)}, which looks like "
                "thousands, and the file has decimal commas too. Save it without thousands "
                "separators or, if that is a fraction, say --decimal , (decimal= in Python)."
            )

    def convert(self, readings: Readings) -> pl.Series | None:
        """A block in the decided form, or None if its text is gone and must be read again."""
        form = self.forms[0]
        if form == "text":
            return readings.get("text")
        dtype = _DTYPES.get(form) or (dates.DATETIME if self.timed else pl.Date)
        if form not in readings:
            return pl.Series(self.name, [], dtype).clear(len(readings["text"]))
        values = readings[form].cast(dtype)
        return without(values, self.gaps) if values.dtype.is_numeric() else values

    def _keep_only(self, kept: str, among: Sequence[str] | dict[str, str]) -> None:
        self.forms = [form for form in self.forms if form == kept or form not in among]

    def _native(self, cells: pl.Series, readings: Readings) -> pl.DataType | None:
        """The type of plain numbers that could rule out no form that these have not."""
        if not readings:
            return None
        dtype = next(iter(readings.values())).dtype
        if list(readings) == ["."] and numbers.plain_floats(cells).count() == cells.count():
            return dtype
        return dtype if dtype == pl.Int64 else None

    def _readings(self, values: pl.Series) -> Readings:
        """The forms, other than text, in which every value of a block can be read."""
        if self.forms == ["text"] or not values.count():
            return {}
        glance = (values.drop_nulls() if values.null_count() else values).head(GLANCE).to_list()
        if glance[0] in TRUTHS:
            readings = {"boolean": values.replace_strict(TRUTHS, default=None)}
        else:
            readings = self._complete(self._numbers(values, glance), values)
            parsed = next(iter(readings.values()), None)
            if parsed is not None and not self.kind and numbers.holds_codes(values, parsed):
                return {}
        return self._complete(readings or self._dates(values, glance[0]), values)

    def _complete(self, readings: Readings, values: pl.Series) -> Readings:
        return {
            form: parsed
            for form, parsed in readings.items()
            if form in self.forms and parsed.count() == values.count()
        }

    def _numbers(self, values: pl.Series, glance: list[str]) -> Readings:
        marks = [mark for mark in numbers.MARKS if mark in self.forms]
        if (marks or "integer" in self.forms) and all(
            cell.lstrip("+-").isdigit() for cell in glance
        ):
            integers = values.cast(pl.Int64, strict=False)
            if integers.count() == values.count():
                return dict.fromkeys(["integer", *marks], integers)
        units = self.kind == "number"
        return {
            mark: numbers.floats(values, mark, units)
            for mark in marks
            if all(numbers.looks_like_number(cell, mark, units) for cell in glance)
        }

    def _dates(self, values: pl.Series, first: str) -> Readings:
        orders = [order for order in dates.ORDERS if order in self.forms]
        readings = (
            dates.in_each_order(values, orders)
            if any(dates.date_format(first, o) for o in orders)
            else {}
        )
        if self.kind == "date" and numbers.looks_like_number(first, "."):
            readings = dict.fromkeys(orders, dates.from_numbers(numbers.floats(values, ".")))
        if "time" in self.forms and dates.time_format(first):
            readings["time"] = dates.times(values)
        return readings

    def _compare(self, values: pl.Series, readings: list[pl.Series]) -> None:
        first, *others = readings
        if first.dtype == dates.DATETIME and not self.timed:
            self.timed = dates.has_times(first)
        for other in others:
            if other is not first and self.doubt is None:
                differ = first.to_physical() != other.to_physical()
                self.doubt = values.filter(differ).first()  # type: ignore[assignment]

    def _note_commas(self, values: pl.Series, parsed: pl.Series) -> None:
        if parsed.dtype.is_integer():
            self.uneven = True
            return
        self.uneven = self.uneven or ((parsed != 0) & ~values.str.contains(_THREE_DECIMALS)).any()
        if self.thousand is None:
            self.thousand = values.filter(values.str.contains(_ROUND_THOUSAND)).first()  # type: ignore[assignment]

    def _misfit(self, values: pl.Series, first_row: int) -> str:
        """Name the first cell that the form which reads the most cells cannot read."""
        first = values.drop_nulls()[0]
        readings = self._numbers(values, []) | self._dates(values, first)
        kind = self.kind or "value"
        unread = [parsed.is_null() & values.is_not_null() for parsed in readings.values()]
        row = min(unread, key=pl.Series.sum, default=values.is_not_null()).arg_max() or 0
        return (
            f"column {quoted(self.name)} should hold {kind}s, written in one way, but row "
            f"{first_row + row:,} has {quoted(values[row])} (the first row of data is 0). "
            "Correct it, or name it as a gap with --gap (gaps= in Python)."
        )

    def _ambiguity(self) -> str:
        found = f"column {quoted(self.name)} has {quoted(self.doubt)}, which can be read"
        if self.rivals[0] in numbers.MARKS:
            return (
                f"{found} with a decimal point or a decimal comma. "
                "Say which with --decimal (decimal= in Python)."
            )
        return (
            f"{found} {' or '.join(self.rivals).replace('time', 'as a time')}. Say which with "
            "--day-first or --month-first (day_first= in Python), or write it as 2024-01-31."
        )


def decide_together(columns: Sequence[Column], separator: str) -> None:
    """Decide each column's form. What one column proves about a file holds for the others."""
    proven = {c.rivals[0] for c in columns if len(c.rivals) == 1 and c.rivals != [c.decimal]}
    families = (proven & {*numbers.MARKS}, proven & {*dates.ORDERS})
    preferred = [form for family in families if len(family) == 1 for form in family]
    for column in columns:
        # 1.234 is as programs write it, unless semicolons hint at a decimal comma. 1,234 is
        # a thousand where commas separate the cells, as they do not beside a decimal comma.
        usual = separator == "," or (separator != ";" and "," not in (column.doubt or ""))
        column.decide([*preferred, "."] if usual else preferred)


def typed(text: pl.Series, kind: str | None, options: ReadOptions) -> pl.Series:
    """One whole column of text, typed."""
    column = Column(text.name, kind, options)
    readings = column.read(text)
    decide_together([column], ",")
    converted = column.convert(readings)
    return text if converted is None else converted
