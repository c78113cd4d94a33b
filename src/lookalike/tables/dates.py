"""Dates and times as people write them. One value gives a format, which Polars applies to all."""

import re
from collections.abc import Callable, Sequence
from functools import partial

import polars as pl

ORDERS = {"day first": "dmy", "month first": "mdy", "year first": "ymd"}
DATETIME = pl.Datetime("us")
MOST_FORMATS = 8  # in one column
LAST_SHORT_YEAR = 2049  # as in Windows. Polars would have those born in 65 born in 2065
LAST_SHORT_BIRTH_YEAR = 2029  # nobody is born in 2045

_EXCEL_DAY_OF_1970 = 25_569
_DAY = 86_400_000_000  # microseconds
_YEAR_1000, _YEAR_10000 = -354_285 * _DAY, 2_932_897 * _DAY
_BIRTH_NAME = re.compile(r"(?i)birth|(^|[^a-z])(born|dob)($|[^a-z])|出生|生日")
_BY_ORDER = re.compile(r"%d.%m|%m|%y")  # the formats that an order gives

_CLOCK = (
    r"(?P<hour>\d{1,2})(?P<colon>[:.时])\d{1,2}(?P<minute>[:.分])?(?P<second>\d{1,2}(?:\.\d+)?)?"
    r"(?P<end>秒?)(?P<half> ?[AaPp][Mm])?"
)
_TIME_OF_DAY = re.compile(_CLOCK, re.ASCII)
_AFTER_DAY = re.compile(
    rf"(?P<join>T|,? +|){_CLOCK}(?P<zone> ?(?:Z|UTC|GMT|[-+]\d\d(?::?\d\d)?))?", re.ASCII
)
# In a format, {0} and so on stand for the pattern's groups, and {order} for the three fields.
_DAYS = [
    (re.compile(pattern, re.ASCII), template)
    for pattern, template in [
        (r"\d{4}([-/.])\d{1,2}\1\d{1,2}", "%Y{0}%m{0}%d"),
        (r"\d{4}年\d{1,2}月\d{1,2}([日号]?)", "%Y年%m月%d{0}"),
        (r"\d{1,2}([-/.])\d{1,2}\1\d{4}", "{order}"),
        (r"(?:\d{1,2}(?=[-/])|\d\d(?=\.\d\d))([-/.])\d{1,2}\1\d\d", "{order}"),
        (r"\d{1,2}([-/ ]|\. |)[A-Za-z]{3,9}([-/ ]|, |)(?:\d{4}|\d\d)", "%d{0}%B{1}{year}"),
        (r"[A-Za-z]{3,9}(\.?) \d{1,2}(,?) \d{4}", "%B{0} %d{1} %Y"),
        (r"(?:19|20)\d{6}(?=[ T])", "%Y%m%d"),
        (r"(?:19|20)\d\d-\d\d$", "%Y-%m"),
        (r"\d{4}年\d{1,2}月$", "%Y年%m月"),
    ]
]


def in_each_order(text: pl.Series, orders: Sequence[str]) -> dict[str, pl.Series]:
    """Dates as Datetime, with null for other text, for each key of `ORDERS` that is asked for.

    The order matters only to dates such as 01/02/2024. A time with an offset is given in UTC.
    """
    found: dict[str, pl.Series] = {}
    for order in orders:
        found[order], formats = _parse(text, DATETIME, partial(date_format, order=order))
        if found[order].count() == text.count() and not any(map(_BY_ORDER.match, formats)):
            return dict.fromkeys(orders, found[order])
    # 25/12/23 could be in 2025, but is taken so only if its first field varies less than its last.
    years = found.get("year first")
    rivals = any(found[order].count() == text.count() for order in found if order != "year first")
    if years is not None and rivals and years.dt.year().n_unique() >= years.dt.day().n_unique():
        del found["year first"]
    return found


def has_times(dates: pl.Series) -> bool:
    """Whether any of these Datetime values is not at midnight."""
    return (dates.to_physical() % _DAY != 0).any()


def times(text: pl.Series) -> pl.Series:
    """Times of day as Time, with null for other text."""
    return _parse(text, pl.Time(), time_format)[0]


def date_format(value: str, order: str = "day first") -> str | None:
    """The strptime format that a value is written in, if it looks like a date."""
    for pattern, template in _DAYS:
        if not (day := pattern.match(value)):
            continue
        year = "%Y" if day[0][-4:].isdigit() else "%y"
        if template == "{order}" and order == "year first" and year == "%Y":
            return None
        fields = [year if field == "y" else f"%{field}" for field in ORDERS[order]]
        joint = day[1] if day.groups() else ""
        written = template.format(*day.groups(), order=joint.join(fields), year=year)
        if day.end() == len(value):
            return written
        if clock := _AFTER_DAY.fullmatch(value, day.end()):
            zone = re.sub(r"[-+].*", "%#z", clock["zone"] or "")
            return written + clock["join"] + _clock_format(clock) + zone
    return None


def time_format(value: str) -> str | None:
    """The strptime format that a value is written in, if it looks like a time of day."""
    clock = _TIME_OF_DAY.fullmatch(value)
    # 1.5 is a number and 1.2.3 a version, but 18.00.00 is a time.
    if not clock or (clock["colon"] == "." and not re.fullmatch(r"\d\d?\.\d\d\.\d\d", value)):
        return None
    return _clock_format(clock) if re.search(r"[:.]\d\d|时", value) else None


def _clock_format(clock: re.Match[str]) -> str:
    second = clock["second"] or ""
    digits = len(second.partition(".")[2])
    return "".join(
        [
            "%I" if clock["half"] else "%H",
            clock["colon"],
            "%M",
            clock["minute"] or "",
            "%S" if second else "",
            # Polars has a fast path for these widths alone.
            f"%.{digits}f" if digits in (3, 6, 9) else "%.f" if digits else "",
            clock["end"],
            re.sub(r"\w+", "%p", clock["half"] or ""),
        ]
    )


def _parse(
    text: pl.Series, dtype: pl.DataType, format_of: Callable[[str], str | None]
) -> tuple[pl.Series, list[str]]:
    """Apply the format of the first value left unread, until none is left or one is no date."""
    formats: list[str] = []
    parsed = None
    place = text.is_not_null().arg_max() if text.count() else None
    for _ in range(MOST_FORMATS):
        if place is None or (written := format_of(text[place])) is None:
            break
        found = _strptime(text, dtype, written)
        parsed = found if parsed is None else parsed.fill_null(found)
        formats.append(written)
        if found[place] is None or parsed.count() == text.count():
            break
        place = (parsed.is_null() & text.is_not_null()).arg_max()
    return _nothing(text, dtype) if parsed is None else parsed, formats


def _nothing(text: pl.Series, dtype: pl.DataType) -> pl.Series:
    return pl.Series(text.name, [], dtype).clear(len(text))


def _strptime(text: pl.Series, dtype: pl.DataType, written: str) -> pl.Series:
    try:
        if dtype == pl.Time:
            return text.str.to_time(written, strict=False, cache=False)
        found = text.str.to_datetime(written, time_unit="us", strict=False, cache=False)
    except pl.exceptions.PolarsError:  # the format is not one, such as an hour without minutes
        return _nothing(text, dtype)
    found = found.cast(DATETIME)
    if "%y" in written:
        last = LAST_SHORT_BIRTH_YEAR if _BIRTH_NAME.search(text.name) else LAST_SHORT_YEAR
        return found.dt.offset_by("-100y").zip_with(found.dt.year() > last, found)
    # %Y also takes the 24 of 1/2/24, and years past those that Python can hold.
    micros = found.to_physical()
    if not found.count() or _YEAR_1000 <= micros.min() <= micros.max() < _YEAR_10000:  # type: ignore[operator]
        return found
    whole_year = found.dt.year().is_between(1, 9999) & text.str.contains(r"\d{4}")
    return pl.select(pl.when(whole_year).then(found).alias(text.name)).to_series()


def from_numbers(values: pl.Series) -> pl.Series:
    """Numbers that stand for dates: 20240131, Excel's day 45322, or seconds since 1970."""
    value = pl.lit(values).cast(pl.Float64)
    compact = value.cast(pl.Int64, strict=False).cast(pl.String)
    seconds = (value - _EXCEL_DAY_OF_1970) * 86_400
    milliseconds = pl.when(value < 1e5).then(seconds * 1000).otherwise(value * 1000).round()
    return pl.select(
        pl.when(value.is_between(1900_01_01, 2199_12_31))
        .then(compact.str.to_datetime("%Y%m%d", time_unit="us", strict=False))
        .when(value.is_between(1e4, 1e5, "left") | value.is_between(1e8, 1e10))
        .then((milliseconds.cast(pl.Int64, strict=False) * 1000).cast(DATETIME))
        .alias(values.name)
    ).to_series()
