"""In which columns two rows are alike or different, in the user's own values."""

from collections.abc import Callable

import numpy as np
import polars as pl

from lookalike.tables import Schema
from lookalike.tables.codes import Lookup, levels_by_count, quantities
from lookalike.tables.scaling import scaled
from lookalike.tables.values import as_text

MOST_COLUMNS = 48  # only the most important columns are compared
SHOWN_COLUMNS = 3
NEGLIGIBLE = 0.05  # of the greatest importance
ALIKE_WITHIN = 0.25  # a gap is 0 for equal values and 1 for wholly different ones
PROBE_ROWS = 200
PROBE_CELLS = 2_000_000
REFERENCE_ROWS = 5000  # shuffled cases that stand for a column's distribution
PARTS = ("column", "ours", "link", "theirs")  # of a phrase
LINKS = pl.Series(["≈", "vs"])


def column_importance(
    features: pl.DataFrame, embed: Callable[[pl.DataFrame], np.ndarray]
) -> dict[str, float]:
    """How far a row moves, as a root mean square, when one column takes another row's value.

    The rows must be shuffled. Only the columns that matter are given, the most important first.
    """
    width = features.width
    probes = int(np.clip(PROBE_CELLS // width**2, 4, PROBE_ROWS))
    own, other = np.arange(2 * probes).reshape(2, -1) % len(features)
    other = np.where(other == own, own - 1, other) % len(features)
    start, moves = embed(features[own]), []
    for changed in np.array_split(np.arange(width), -(-probes * width**2 // PROBE_CELLS)):
        columns = [
            column[np.where(changed[:, None] == number, other, own).ravel()]
            for number, column in enumerate(features)
        ]
        moved = embed(pl.DataFrame(columns)).reshape(len(changed), *start.shape) - start
        moves += np.sqrt((moved**2).sum(2).mean(1)).tolist()
    order = np.argsort(moves, kind="stable")[::-1][:MOST_COLUMNS]
    return {features.columns[n]: moves[n] for n in order if moves[n] >= NEGLIGIBLE * max(moves)}


class Comparer:
    """Says in which columns a row and a past case are most alike and most different.

    A column counts by its importance: times its gap if the values differ, and otherwise times
    their rarity, since sharing what nearly all rows share says little.
    """

    def __init__(self, cases: pl.DataFrame, importance: np.ndarray, schema: Schema) -> None:
        self._cases, self._importance, self._schema = cases, importance, schema
        self._rulers = [
            _LevelRuler(column) if column.dtype == pl.String else _QuantityRuler(column)
            for column in cases.head(REFERENCE_ROWS)
        ]

    def __call__(self, queries: pl.DataFrame, query: np.ndarray, found: np.ndarray) -> pl.DataFrame:
        """The texts `alike` and `different`, for each pair of a query and a case."""
        pairs = [(queries[column.name][query], column[found]) for column in self._cases]
        measured = [ruler(*pair) for ruler, pair in zip(self._rulers, pairs, strict=True)]
        gaps, rarity = np.moveaxis(np.array(measured), 0, 2)
        alike = gaps <= ALIKE_WITHIN
        strengths = self._importance * np.array([rarity * alike, gaps * ~alike])
        chosen = np.argsort(-strengths, axis=2, kind="stable")[:, :, :SHOWN_COLUMNS]
        chosen[np.take_along_axis(strengths, chosen, 2) <= 0] = -1
        phrases, places = self._phrases(pairs, chosen)
        alike_text, different_text = (
            pl.concat_str([phrases[slot] for slot in side.T], separator="; ", ignore_nulls=True)
            for side in places
        )
        return pl.select(alike=alike_text, different=different_text)

    def _phrases(
        self, pairs: list[tuple[pl.Series, pl.Series]], chosen: np.ndarray
    ) -> tuple[pl.Series, np.ndarray]:
        """Only the chosen values in words, after a null for no choice; and each choice's place."""
        parts = [pl.DataFrame([[None] * len(PARTS)], dict.fromkeys(PARTS, pl.String), orient="row")]
        places = np.zeros_like(chosen)
        for number in np.flatnonzero(np.bincount(chosen.ravel() + 1)[1:]):
            sides, lines, slots = np.nonzero(chosen == number)
            places[sides, lines, slots] = sum(map(len, parts)) + np.arange(len(lines))
            both = pl.concat([values[lines] for values in pairs[number]])
            text = _shown(self._schema.as_shown(both))
            cells = both.name, text[: len(lines)], LINKS[sides], text[len(lines) :]
            parts.append(pl.DataFrame(dict(zip(PARTS, cells, strict=True))))
        column, ours, link, theirs = map(pl.col, PARTS)
        middle = (
            pl.when(ours == theirs).then(pl.lit(" = ")).otherwise(pl.format(" {} {} ", ours, link))
        )
        return pl.concat(parts).select(pl.concat_str(column, middle, theirs)).to_series(), places


def summarise(reasons: pl.DataFrame) -> pl.DataFrame:
    """`explain`'s lines as one a row: its cases, and how it compares with the nearest."""
    if "rank" not in reasons.columns:
        return reasons.drop("query")
    percent = (pl.col("weight") * 100).round(1)
    identifiers = reasons.columns[reasons.columns.index("different") + 1 :]
    name = pl.coalesce(*(as_text(reasons[n]) for n in identifiers[:1]), pl.format("row {}", "row"))
    case = pl.format("{}: {} ({}%)", name, _shown(reasons["label"]), percent)
    nearest = pl.col("alike", "different").first()
    rows = reasons.with_columns(cases=case).group_by("query", maintain_order=True)
    return rows.agg(pl.col("cases").str.join("; "), nearest).drop("query")


def beside(ours: pl.DataFrame, theirs: pl.DataFrame) -> pl.DataFrame:
    """Two frames side by side. A name of theirs that is taken gets an underscore."""
    for column in theirs:
        name = column.name
        while name in ours.columns:
            name += "_"
        ours = ours.with_columns(column.alias(name))
    return ours


class _LevelRuler:
    """For pairs of a column's values: their gaps, and the shares of the rows outside them."""

    def __init__(self, reference: pl.Series) -> None:
        levels, counts = levels_by_count(reference)
        shares = np.r_[counts, 0, reference.null_count()] / len(reference)
        self._shares = Lookup(reference.name, levels, shares)

    def __call__(self, ours: pl.Series, theirs: pl.Series) -> np.ndarray:
        return np.array([ours.ne_missing(theirs).to_numpy(), 1 - self._shares(ours)])


class _QuantityRuler:
    """The same for numbers and dates."""

    def __init__(self, reference: pl.Series) -> None:
        self._ladder, self._scale = np.sort(quantities(reference)), scaled(reference)

    def __call__(self, ours: pl.Series, theirs: pl.Series) -> np.ndarray:
        both, ladder = pl.concat([ours, theirs]), self._ladder
        pair = np.sort(quantities(both).reshape(2, -1), 0)  # NaN comes last
        below, up_to = (ladder.searchsorted(pair, side) / len(ladder) for side in ("left", "right"))
        # Ranks tell common values apart, and the robust scale does so for the tails.
        by_scale = np.ptp(self._scale(both)[:, 0].reshape(2, -1), axis=0) / 2
        gaps = np.clip(np.maximum(np.ptp(below + up_to, axis=0), by_scale), 0, 1)
        gaps = np.where(np.isnan(pair[1]), ~np.isnan(pair[0]), gaps)
        return np.array([gaps, 1 - (up_to[1] - below[0])])


def _shown(values: pl.Series) -> pl.Series:
    if values.dtype == pl.Datetime:
        values = values.dt.to_string("%F %T").str.strip_suffix(" 00:00:00")
    elif values.dtype == pl.Time:
        values = values.dt.to_string("%T").str.strip_suffix(":00")
    elif values.dtype.is_float():  # cents stay, and so do four digits of a small number
        values = values.round(2).zip_with(values.abs().fill_null(0) >= 10, values.round_sig_figs(4))
    return as_text(values).fill_null("(missing)")
