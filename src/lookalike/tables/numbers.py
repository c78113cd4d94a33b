"""Numbers as people write them: 1,234.5, 1.234,5, 1 234,5, ¥12, (12), 12%."""

import math
import re
from functools import cache

import polars as pl

MARKS = (".", ",")
EXACT_DIGITS = 15  # a float64, and Excel, change longer whole numbers

_CURRENCY = r"(?:US|HK|NT|[ACRS])?\$|[¥€£₹₩₽元]|RMB|CNY|USD|EUR"
_UNIT = r"°?[^\W\d_]{1,6}(?:/[^\W\d_]{1,6})?[23]?"
# Full-width characters and fixed spaces. Unicode's own folding would make 102 of 10².
_NARROW = {chr(code + 0xFEE0): chr(code) for code in range(0x21, 0x7F)}
_NARROW |= {"￥": "¥", "￡": "£"} | dict.fromkeys("\xa0\u2009\u202f\u3000", " ")
_TO_NARROW = str.maketrans(_NARROW)
_GROUP = {".": "[,'’ ]", ",": "[.'’ ]"}


def looks_like_number(value: str, mark: str, units: bool = False) -> bool:
    """A quick test of one cell, which every cell that `floats` reads will pass."""
    return bool(_pattern(mark, units).match(value.translate(_TO_NARROW)))


def plain_floats(text: pl.Series) -> pl.Series:
    """Numbers as programs write them, with null for all other text."""
    return without_nan(text.cast(pl.Float64, strict=False))


def without_nan(values: pl.Series) -> pl.Series:
    return values.fill_nan(None) if math.isnan(values.sum()) else values


def has_long(values: pl.Series) -> bool:
    """Whether any number has more digits before its point than a float64 is sure to keep."""
    return max(values.max() or 0, -(values.min() or 0)) >= 10**EXACT_DIGITS  # type: ignore[operator]


def floats(text: pl.Series, mark: str, units: bool = False) -> pl.Series:
    """Numbers with this decimal mark as Float64, with null for all other text.

    A currency, and with `units` any unit, is dropped if it is the first one in the column:
    amounts in different currencies are not on one scale.
    """
    if mark == ".":
        plain = plain_floats(text)
    else:
        plain = plain_floats(text.str.replace_many([",", "."], [".", "not plain"]))
    if plain.count() == text.count():
        return plain
    unread = (plain.is_null() & text.is_not_null()).arg_true()
    return plain.scatter(unread, _written_floats(text.gather(unread), mark, units))


def _written_floats(text: pl.Series, mark: str, units: bool) -> pl.Series:
    parts = text.str.replace_many(_NARROW).str.extract_groups(_pattern(mark, units).pattern)
    size = pl.col("size").str.replace_all(_GROUP[mark], "").str.replace(",", ".", literal=True)
    minuses = pl.sum_horizontal(pl.col("open", "minus", "inner_minus", "last_minus").is_not_null())
    unit = pl.coalesce("before", "after")
    well_formed = (
        (pl.col("open").is_null() == pl.col("close").is_null())
        & (minuses <= 1)
        & (unit.is_null() | (unit == unit.drop_nulls().first()))
    )
    # Shifting the exponent keeps 7% exactly the float that 0.07 is.
    size = pl.when(pl.col("percent").is_null()).then(size).otherwise(size + "e-2")
    value = size.cast(pl.Float64, strict=False)
    signed = pl.when(minuses == 1).then(-value).otherwise(value)
    return parts.struct.unnest().select(pl.when(well_formed).then(signed).alias(text.name))[:, 0]


def holds_codes(text: pl.Series, values: pl.Series) -> bool:
    """Whether a column has a cell that reading it as a number would spoil: 007, or a long id."""
    if has_long(values):
        long = text.filter(values.cast(pl.Float64).abs() >= 10**EXACT_DIGITS)
        if not long.str.contains("[eEiI]").all():  # 1e15 and inf are quantities
            return True
    not_zero = text.str.len_bytes() > 1 if values.dtype.is_integer() else values >= 1
    return (text.str.starts_with("0") & not_zero).any()


@cache
def _pattern(mark: str, units: bool) -> re.Pattern[str]:
    """The grammar, in the syntax that Python and Polars share."""
    point = re.escape(mark)
    digits = rf"[1-9][0-9]{{0,2}}(?:{_GROUP[mark]}[0-9]{{3}})+|[0-9]+"
    if mark == ".":
        digits += r"|[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}"  # India's 12,34,567
    size = (
        rf"(?:(?:{digits})(?:{point}[0-9]*)?|{point}[0-9]+)(?:[eE][-+]?[0-9]+)?|(?i:inf|infinity)"
    )
    after = f"{_CURRENCY}|{_UNIT}" if units else _CURRENCY
    return re.compile(
        r"^(?P<open>\()?(?:(?P<minus>[-−])|\+)?"
        rf"(?:(?P<before>{_CURRENCY}) ?(?P<inner_minus>[-−])?)?"
        rf"(?P<size>{size})(?P<last_minus>-)?"
        rf"(?: ?(?:(?P<percent>%)|(?P<after>{after})))?(?P<close>\))?$"
    )
