"""Long ids that a spreadsheet has saved as 6.22202E+18, and telling them from measurements.

Excel writes a number of 12 digits or more with its first six alone. A measurement is written in
the same way, so it takes more: the name of an id, or six digits that repeat beyond chance.
"""

import re
import warnings
from collections.abc import Collection, Iterable

import polars as pl

from lookalike.tables.kinds import is_id_name
from lookalike.tables.names import quoted

SHORTEST, LONGEST = 1e11, 1e32  # ids of 12 to 32 digits
SAMPLE = 1_000  # so few measurements of six digits hardly ever meet by chance
MOST = 0.8  # one Chinese identity number in eleven ends in X, and so is spared
REPEATS = 0.1

_SCIENTIFIC = r"^[1-9](?:[.,][0-9]{1,5})?[Ee]\+?(?:1[1-9]|2[0-9]|3[01])$"
_ZEROS = r"^[1-9][0-9]{5}0{6,26}$"  # the same cell, once it has been formatted as a number
# Names that say "id" only above such long numbers.
_LONG_ID_NAME = re.compile(
    r"(?i)(^|[^a-z])(card|pan|imei|iccid|barcode|order|ref|reference)$|([卡证證]|证件|流水|订单|条码)$"
)


def rounded_id(column: pl.Series) -> str | None:
    """A cell that shows the column to hold rounded ids, as Excel writes it, or None."""
    if column.dtype not in (pl.String, pl.Float64):
        return None
    if is_id_name(column.name) or _LONG_ID_NAME.search(column.name):
        rounded = _rounded(column)
        proven = len(rounded) > 0 and _beyond_chance(column, rounded)
    else:
        sample = column.drop_nulls().head(SAMPLE)
        rounded = _rounded(sample)
        proven = len(rounded) > MOST * len(sample) and _fine_and_repeated(rounded)
    return re.sub(r"\.?0*E", "E", f"{rounded[0]:.5E}") if proven else None


def warn_of_rounded_ids(columns: Iterable[pl.Series], known: Collection[str] = ()) -> list[str]:
    """Warn of each column of rounded ids, other than the `known`, and give their names."""
    names = []
    for column in columns:
        if column.name not in known and (cell := rounded_id(column)):
            names.append(column.name)
            # From this one line, Python shows it once for the file and the schema together.
            warnings.warn(
                f"{_cause(column.name, cell)} By default the column is not compared. Export it "
                "again as text or, if it holds measurements, say --kind "
                f"{column.name}=number (kinds= in Python).",
                stacklevel=1,
            )
    return names


def require_whole_ids(column: pl.Series, purpose: str) -> None:
    """Raise a `ValueError` if a column that must tell rows apart holds rounded ids."""
    if cell := rounded_id(column):
        raise ValueError(
            f"{_cause(column.name, cell)} They cannot {purpose}. Export the column again as text."
        )


def _cause(name: str, cell: str) -> str:
    return (
        f"column {quoted(name)} holds long ids that Excel has rounded, such as {cell}, "
        "so different ids look equal."
    )


def _rounded(column: pl.Series) -> pl.Series:
    """The values that are long and have at most six digits, as floats."""
    if column.dtype == pl.String:
        written = column.filter(column.str.contains(f"{_SCIENTIFIC}|{_ZEROS}"))
        return written.str.replace(",", ".", literal=True).cast(pl.Float64)
    long = column.filter((column >= SHORTEST) & (column < LONGEST))
    return long.filter(_has_digits(long, 6))


def _beyond_chance(column: pl.Series, rounded: pl.Series) -> bool:
    """A whole id may happen to end in zeros, but most do not, and none has an exponent."""
    if column.dtype != pl.String:
        return len(rounded) > (column >= SHORTEST).sum() / 2
    long = column.str.contains("^[0-9]{12}").sum()
    return len(rounded) > long / 2 or column.str.contains(_SCIENTIFIC).any()


def _fine_and_repeated(values: pl.Series) -> bool:
    """Settings such as a dose of 2.5E+12 repeat too, but have fewer digits."""
    distinct = values.unique()
    fine = (~_has_digits(distinct, 4)).sum() > len(distinct) / 2
    return fine and len(values) - len(distinct) >= max(2, REPEATS * len(values))


def _has_digits(values: pl.Series, most: int) -> pl.Series:
    """Whether each has at most this many significant digits, but for a float's last bits."""
    return (values.round_sig_figs(most) - values).abs() <= values * 2.0**-51
