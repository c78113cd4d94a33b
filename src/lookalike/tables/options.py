"""What a user can say about a file, and the limits past which a file is refused."""

import codecs
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

KINDS = ("number", "category", "date", "identifier")

MOST_COLUMNS = 20_000  # Excel holds 16,384
MOST_CELL_CHARACTERS = 131_072  # Excel holds 32,767; this is the `csv` module's own limit
MOST_LINE_BYTES = 32 << 20
MOST_WORKBOOK_BYTES = 2 << 30  # unpacked
MOST_SHEET_CELLS = 100_000_000  # in the rectangle around a sheet's filled cells


@dataclass(frozen=True)
class ReadOptions:
    """The keyword arguments of `read_table`, checked. None stands for "find it from the file"."""

    kinds: Mapping[str, str] | None = None
    other_kind: str | None = None
    encoding: str | None = None
    separator: str | None = None
    decimal: str | None = None
    header: int | None = None
    sheet: str | None = None
    day_first: bool | None = None
    gaps: Sequence[Any] = ()

    def __post_init__(self) -> None:
        check_kinds({"other columns": self.other_kind or "number", **(self.kinds or {})})
        if self.separator is not None and (len(self.separator) != 1 or self.separator in '"\r\n'):
            raise ValueError(f"the separator is one character, not {self.separator!r}")
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"the decimal mark is '.' or ',', not {self.decimal!r}")
        if self.header is not None and self.header < 0:
            raise ValueError(f"the header is a line from 1, or 0 for none, not {self.header}")
        if self.encoding is not None:
            try:
                codecs.getincrementaldecoder(self.encoding)
                "".encode(self.encoding)
            except LookupError:
                raise ValueError(f"there is no encoding named {self.encoding!r}") from None
        object.__setattr__(self, "gaps", gap_spellings(self.gaps))


def check_kinds(kinds: Mapping[str, str]) -> None:
    for name, kind in kinds.items():
        if kind not in KINDS:
            raise ValueError(f"the kind of {name!r} is one of {', '.join(KINDS)}, not {kind!r}")


def gap_spellings(gaps: Any) -> tuple[str, ...]:
    """One spelling of a gap, or several, as a tuple of text."""
    return tuple(map(str, [gaps] if isinstance(gaps, str | int | float) else gaps or ()))
