"""Telling a column's kind from its values and its name."""

import re
import warnings
from collections.abc import Iterable
from typing import Any

import polars as pl

from lookalike.tables import dates, numbers
from lookalike.tables.cells import VALUE_GAPS, without
from lookalike.tables.columns import typed
from lookalike.tables.names import listed
from lookalike.tables.options import ReadOptions
from lookalike.tables.values import as_text

SAMPLE = 200  # distinct values on which text is tried as numbers and as dates
NEARLY_ALL = 0.9
FEWEST_IDENTIFIERS = 10  # in fewer rows, values that do not repeat prove nothing

# Matched against the name in lower case, with one space between its words. Whole numbers under
# either kind of name are not quantities.
_ID_NAME = re.compile(
    r"""(^|\ )(id|uuid|guid|phone|iban|ssn)$ | ^id\  | \ (no|nr)$
    | (account|card|phone|order|invoice|policy|claim|case|serial|row)\ ?(number|num|id)$
    | ^(user|customer|cust|client|member|item|product|movie|transaction|txn)id$
    | ^((from|to|sender|receiver)\ )?(account|acct|customer|user)$
    | ^(index|idx|unnamed|index\ level)$
    | ([号號]|号码|號碼|[^a-z]id|身份证|账户|手机|电话)$""",
    re.VERBOSE,
)
_GROUP_NAME = re.compile(
    r"""(^|\ )(code|zip|zipcode|postcode|sku)$ | ([码碼]|邮编)$
    | ^((from|to|sender|receiver)\ )?(bank|branch|store|merchant)$""",
    re.VERBOSE,
)
_DATE_NAME = re.compile(r"(?i)(^|[^a-z])date|date$|^time$|datetime|timestamp|[ _]at$|日期|时间")


def infer_kind(column: pl.Series, options: ReadOptions, first: bool = False) -> str:
    """The kind of one column. `first` says that it leads a table, as a row counter would."""
    if column.dtype in (pl.Date, pl.Datetime):
        return "date"
    if column.dtype in (pl.Time, pl.Duration):
        return "number"
    words = _words(column.name)
    names_rows = bool(_ID_NAME.search(words))
    coded = names_rows or bool(_GROUP_NAME.search(words))
    if column.dtype.is_numeric():
        values = column.drop_nulls().drop_nans() if column.dtype.is_float() else column.drop_nulls()
        if not coded and _stands_for_dates(values):
            return "date"
        whole = values.cast(pl.Int64, strict=False)
        if values.is_empty() or not (whole == values).fill_null(False).all():
            return "number"
        if not coded and not (first and _counts_rows(whole)):
            return "number"
    else:
        values = as_text(column, options).drop_nulls()
        if (
            column.dtype == pl.String
            and not coded
            and (kind := _kind_of_text(column, values, options))
        ):
            return kind
    distinct = values.n_unique()
    if len(values) < FEWEST_IDENTIFIERS:
        return "identifier" if names_rows and distinct == len(values) > 1 else "category"
    return (
        "identifier" if distinct > (0.5 if names_rows else NEARLY_ALL) * len(values) else "category"
    )


def is_id_name(name: str) -> bool:
    return bool(_ID_NAME.search(_words(name)))


def warn_of_stand_ins(columns: Iterable[pl.Series]) -> None:
    """Warn of a number that seems to stand for gaps, as -200 or -999 do in many exports."""
    found: dict[int, list[str]] = {}
    for column in columns:
        if (value := _stand_in(column)) is not None:
            found.setdefault(value, []).append(column.name)
    for value, names in found.items():
        warnings.warn(
            f"{value} is common in {listed(names, 3)}, and far below all other values. If it "
            f"stands for a missing one, say --gap={value} (gaps= in Python).",
            stacklevel=3,
        )


def _stand_in(column: pl.Series) -> int | None:
    lowest: Any = column.min() if column.dtype.is_numeric() else None
    if lowest is None or not -1e15 < lowest <= -9 or lowest % 1:
        return None
    others = column.filter(column != lowest)
    common = column.count() - len(others) >= max(FEWEST_IDENTIFIERS, len(column) / 100)
    apart = common and others.n_unique() > FEWEST_IDENTIFIERS and (others > lowest / 2).all()
    return int(lowest) if apart else None


def _words(name: str) -> str:
    name = re.sub(r"(_duplicated)?[\W_]+\d+_*$", "", name)  # Account.1, Unnamed: 0
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]+", " ", name).lower().strip()


def _stands_for_dates(values: pl.Series) -> bool:
    """20240131 speaks for itself. Excel's day numbers and epoch seconds need a telling name."""
    ranges: list[tuple[float, float]] = [(1900_01_01, 2199_12_31)]
    if _DATE_NAME.search(values.name):
        ranges += [(25_569, 60_000), (9e8, 3e9)]
    low, high = values.min(), values.max()
    fits = len(values) > 1 and any(start <= low and high <= end for start, end in ranges)  # type: ignore[operator]
    return fits and not dates.from_numbers(values).has_nulls()


def _counts_rows(whole: pl.Series) -> bool:
    return len(whole) >= 5 * FEWEST_IDENTIFIERS and whole[0] in (0, 1) and (whole.diff() == 1).all()


def _kind_of_text(column: pl.Series, text: pl.Series, options: ReadOptions) -> str | None:
    """The kind of text that spells numbers or dates. A few stray cells in it are an error."""
    values = without(text, VALUE_GAPS).drop_nulls()
    sample = values.gather_every(max(1, len(values) // SAMPLE)).to_list()
    distinct = set(sample)
    tests = {"date": _looks_like_date, "number": _looks_like_number}
    for kind, looks_right in tests.items():
        right = {value for value in distinct if looks_right(value)}
        if not sample or sum(value in right for value in sample) < NEARLY_ALL * len(sample):
            continue
        digits = values.str.contains(r"^\+?[0-9]+$")
        if digits.any():
            whole = values.filter(digits)
            # Digits that were kept as text are codes, unless only the word for a gap kept them so.
            on_purpose = digits.all() and len(values) == len(text)
            if on_purpose or numbers.holds_codes(whole, numbers.plain_floats(whole)):
                return None
        try:
            typed(column, kind, options)
        except ValueError as error:
            # Few values, such as 1st and 2nd, do well as categories. Dates never do.
            few = len(right) < FEWEST_IDENTIFIERS and not any("." in value for value in right)
            if kind == "number" and few:
                return None
            raise ValueError(
                f"{error} If the column is not of {kind}s, give its kind with "
                "--kind COLUMN=category (kinds= in Python), or ignore it."
            ) from None
        return kind
    return None


def _looks_like_date(value: str) -> bool:
    return dates.date_format(value) is not None


def _looks_like_number(value: str) -> bool:
    written = any(numbers.looks_like_number(value, mark, units=True) for mark in numbers.MARKS)
    return written or dates.time_format(value) is not None
