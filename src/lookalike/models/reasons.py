"""In which columns two rows are alike or different, in the user's own values."""

from collections.abc import Callable

import numpy as np
import polars as pl

from lookalike.tables.codes import quantities
from lookalike.tables.scaling import scaled
from lookalike.tables.values import as_text

MOST_COLUMNS = 48  # only the most important columns are compared
SHOWN_COLUMNS = 3
NEGLIGIBLE = 0.05  # of the greatest importance
ALIKE_WITHIN = 0.25  # a gap is 0 for equal values and 1 for wholly different ones
PROBE_ROWS = 200
PROBE_CELLS = 2_000_000
REFERENCE_ROWS = 5000  # shuffled cases that stand for a column's distribution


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


def compare_columns(
    queries: pl.DataFrame,
    query: np.ndarray,
    cases: pl.DataFrame,
    found: np.ndarray,
    importance: np.ndarray,
) -> tuple[pl.Series, pl.Series]:
    """For each pair of a query and a case, the columns most alike and most different, as text.

    A column counts by its importance: times its gap if the values differ, and otherwise times
    their rarity, since sharing what nearly all rows share says little.
    """
    pairs = [(queries[column.name][query], column[found]) for column in cases]
    compared = [
        _gaps(*pair, column.head(REFERENCE_ROWS)) for pair, column in zip(pairs, cases, strict=True)
    ]
    gaps, rarity = np.moveaxis(np.array(compared), 0, 2)
    alike = gaps <= ALIKE_WITHIN
    return (
        _strongest(importance * rarity * alike, pairs, " ≈ "),
        _strongest(importance * gaps * ~alike, pairs, " vs "),
    )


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


def _gaps(ours: pl.Series, theirs: pl.Series, reference: pl.Series) -> np.ndarray:
    """Each pair's gap, and the share of the rows whose values lie outside the pair's."""
    same = ours.eq_missing(theirs).to_numpy()
    if ours.dtype == pl.String:
        shares = reference.rename("level").value_counts(normalize=True).get_columns()
        return np.array([~same, 1 - ours.replace_strict(*shares, default=0.0).to_numpy()])
    ladder, pair = (
        np.sort(quantities(reference)),
        np.sort([quantities(ours), quantities(theirs)], 0),
    )
    below, up_to = (np.searchsorted(ladder, pair, side) / len(ladder) for side in ("left", "right"))
    # Ranks tell common values apart, and the robust scale does so for the tails.
    scale = scaled(reference)
    by_scale = np.abs(scale(ours) - scale(theirs))[:, 0] / 2
    gaps = np.clip(np.maximum(np.diff(below + up_to, axis=0)[0], by_scale), 0, 1)
    return np.array([np.where(np.isnan(pair[1]), ~same, gaps), 1 - (up_to[1] - below[0])])


def _strongest(
    strengths: np.ndarray, pairs: list[tuple[pl.Series, pl.Series]], link: str
) -> pl.Series:
    order = np.argsort(-strengths, axis=1, kind="stable")[:, :SHOWN_COLUMNS]
    order[np.take_along_axis(strengths, order, 1) <= 0] = -1
    phrases, places = [pl.Series([None], dtype=pl.String)], np.zeros_like(order)
    for number, pair in enumerate(pairs):
        lines, slots = np.nonzero(order == number)
        places[lines, slots] = sum(map(len, phrases)) + np.arange(len(lines))
        ours, theirs = (_shown(side[lines]) for side in pair)
        both = (" = " + ours).zip_with(ours == theirs, " " + ours + link + theirs)
        phrases.append(pair[0].name + both)
    text = pl.concat(phrases)
    joined = pl.concat_str([text[slot] for slot in places.T], separator="; ", ignore_nulls=True)
    return pl.select(joined).to_series()


def _shown(values: pl.Series) -> pl.Series:
    if values.dtype == pl.Datetime:
        values = values.dt.to_string("%F %T").str.strip_suffix(" 00:00:00")
    elif values.dtype.is_float():  # cents stay, and so do four digits of a small number
        values = values.round(2).zip_with(values.abs().fill_null(0) >= 10, values.round_sig_figs(4))
    return as_text(values).fill_null("(missing)")
