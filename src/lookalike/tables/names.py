"""Column names: making them, matching them, and naming them in messages."""

import difflib
import re
import unicodedata
import warnings
from collections.abc import Iterable
from typing import Any


def as_names(names: str | Iterable[str] | None) -> list[str]:
    """One name, several or none, as a list."""
    if names is None:
        return []
    return [str(name) for name in ([names] if isinstance(names, str | int) else names)]


def column_names(header: Iterable[str]) -> list[str]:
    """Distinct names for a header's cells. Blanks and repeats are named as Polars names them."""
    cells = [unicodedata.normalize("NFC", re.sub(r"\s*[\r\n]\s*", " ", cell)) for cell in header]
    # Polars would take these two for a pattern over the other columns' names.
    cells = [f"{cell}_" if re.fullmatch(r"\*|\^.*\$", cell) else cell for cell in cells]
    taken, repeats = set(cells), dict.fromkeys(cells, -1)
    names = []
    for place, cell in enumerate(cells, 1):
        stem = name = cell or f"column_{place}"
        if cell and repeats[cell] < 0:
            repeats[cell] = 0
        else:
            while name in taken:
                name = f"{stem}_duplicated_{repeats.setdefault(stem, 0)}"
                repeats[stem] += 1
            taken.add(name)
        names.append(name)
    return names


def match_columns(columns: Iterable[str], wanted: Iterable[str]) -> dict[str, str]:
    """For each wanted name that a table has, the table's own spelling of it.

    Where there is no exact match, case, spaces, - and _ do not count, if one column fits.
    """
    present, wanted = dict.fromkeys(columns), dict.fromkeys(wanted)
    if all(name in present for name in wanted):
        return {name: name for name in wanted}
    spare: dict[str, list[str]] = {}
    for column in present:
        if column not in wanted:
            spare.setdefault(_folded(column), []).append(column)
    found = {name: [name] if name in present else spare.pop(_folded(name), []) for name in wanted}
    return {name: matches[0] for name, matches in found.items() if len(matches) == 1}


def require_columns(columns: Iterable[str], wanted: Iterable[str]) -> None:
    """Raise a `ValueError` that names the wanted columns that a table lacks."""
    present = dict.fromkeys(columns)
    missing = [name for name in wanted if name not in present]
    if not missing:
        return
    folded = {_folded(name): name for name in present}
    close = difflib.get_close_matches(_folded(missing[0]), folded, 1, 0.8)
    hint = f"Did you mean {folded[close[0]]!r}?" if close else f"It has {listed(present)}."
    raise ValueError(f"the table has no column {listed(missing)}. {hint}")


def warn_of_twins(name: str, levels: Iterable[str]) -> None:
    """Warn of two levels of a column that are probably one, typed in two ways."""
    seen: dict[str, str] = {}
    for level in levels:
        folded = unicodedata.normalize("NFKC", level).casefold().removesuffix(".")
        if len(level) > 1 and seen.setdefault(folded, level) != level:
            warnings.warn(
                f"column {quoted(name)} has both {quoted(seen[folded])} and {quoted(level)}, "
                "which count as different values",
                stacklevel=3,
            )
            return


def listed(values: Iterable[Any], most: int = 12) -> str:
    """Values for a message: quoted, and cut short if they are many."""
    values = list(values)
    rest = f" and {len(values) - most:,} more" if len(values) > most else ""
    return ", ".join(map(quoted, values[:most])) + rest


def quoted(value: Any, most: int = 60) -> str:
    """One value for a message."""
    return repr(value[:most] + "…" if isinstance(value, str) and len(value) > most else value)


def _folded(name: str) -> str:
    # pandas calls the second "Account" column "Account.1".
    name = re.sub(r"_duplicated_(\d+)$", lambda match: f".{int(match[1]) + 1}", str(name))
    return " ".join(re.findall(r"[^-_\s]+", unicodedata.normalize("NFKC", name).casefold()))
