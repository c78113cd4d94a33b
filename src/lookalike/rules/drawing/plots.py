"""The small chart in a split: its rows along the column, with the threshold marked."""

from dataclasses import dataclass
from xml.etree.ElementTree import Element

import numpy as np
import polars as pl

from lookalike.rules.conditions import Condition
from lookalike.rules.drawing.colours import BLUE, INK, LINE, MUTED, ORANGE
from lookalike.rules.drawing.lettering import SMALL
from lookalike.rules.markup import tag
from lookalike.rules.thresholds import ordered_values
from lookalike.rules.wording import figure, value_text

BARS = 24
LANE_HEIGHT, LANE_GAP, MOST_LANES = 22, 3, 4
TALL = 56  # of a stacked histogram or a scatter
CAPTION = 16
GAP_WIDTH = 20  # of the place for missing values
MOST_POINTS = 250
SKEWED = 0.12  # with the median this close to the low end, the axis is logarithmic


@dataclass(frozen=True, eq=False)
class Axis:
    """Places from 0 to 1 along a column. Gaps are NaN, and outliers stand at the ends."""

    places: np.ndarray
    threshold: float | None
    marked: float | None  # the highlighted row's place
    bars: int
    captions: tuple[str, str, str]  # low end, threshold, high end

    @classmethod
    def of(cls, column: pl.Series, split: Condition, marked: float | None) -> "Axis":
        if split.kind == "category":
            return cls._of_levels(column, split)
        values = ordered_values(column)
        known = np.append(values[~np.isnan(values)], [] if split.value is None else split.value)
        if not len(known):
            return cls(values, None, None, 1, ("", "", ""))
        low, median, high = np.quantile(known, [0.004, 0.5, 0.996], method="nearest")
        if split.value is not None:  # the rows nearest to it on both sides stay in view
            low = min(low, known[known < split.value].max(initial=known.min()))
            high = max(high, known[known > split.value].min(initial=known.max()))
        stepped = split.kind == "number" and high - low < BARS and not np.any(values % 1 > 0)
        skewed = not stepped and 0 < median - low < SKEWED * (high - low)

        def place(value: np.ndarray | float) -> np.ndarray:
            value = np.clip(value, low, high) - low
            if stepped:
                return (value + 0.5) / (high - low + 1)
            share = value / ((high - low) or 1)
            if not skewed:
                return share
            knee = max(2 * (median - low) / (high - low), 1e-6) ** 2  # puts the median midway
            return np.log1p(share / knee) / np.log1p(1 / knee)

        threshold = split.value
        if stepped and threshold is not None:  # between two bars
            threshold = np.floor(threshold) + 0.5 if split.op == "<=" else np.ceil(threshold) - 0.5
        middle = "" if split.value is None else value_text(split.value, split.kind)
        ends = ["" if end == split.value else _end_text(end, split.kind) for end in (low, high)]
        return cls(
            place(values),
            None if threshold is None else float(place(threshold)),
            None if marked is None else float(place(marked)),
            int(high - low + 1) if stepped else BARS,
            (ends[0], middle, ends[1] + " (log)" * bool(skewed)),
        )

    @classmethod
    def _of_levels(cls, column: pl.Series, split: Condition) -> "Axis":
        """Each side's levels from the commonest. Its last bar also takes the rarest."""
        counts = column.drop_nulls().rename("level").value_counts()
        levels = counts.sort("count", "level", descending=[True, False])["level"]
        passes = split.test(levels)
        bars: dict[str, int] = {}
        ends = [0]
        for side in (levels.filter(passes), levels.filter(~passes)):
            bars |= {level: ends[-1] + min(n, BARS // 2 - 1) for n, level in enumerate(side)}
            ends.append(max(bars.values()) + 1)
        places = column.replace_strict(bars, default=None, return_dtype=pl.Float64).to_numpy()
        captions = (f"{len(levels):,} levels", "", "")
        return cls((places + 0.5) / ends[-1], ends[1] / ends[-1], None, ends[-1], captions)


def _end_text(value: float, kind: str) -> str:
    if kind in ("date", "time"):
        return value_text(value, kind)[: 10 if kind == "date" else 5]
    return f"{figure(value / 1e6)}M" if 1e6 <= abs(value) < 1e12 else figure(value)


class Plot:
    """Draws within `width`, from the origin down to `height`."""

    def __init__(self, axis: Axis, width: float) -> None:
        self._axis, self._gaps = axis, np.isnan(axis.places)
        self._width = width
        self._span = width
        self.height = 0.0

    def classes(self, codes: np.ndarray, colours: list[str]) -> list[Element]:
        """A histogram for each class, each to its own scale; many classes share a stacked one."""
        axis = self._axis
        bars = np.where(self._gaps, axis.bars, np.minimum(axis.places * axis.bars, axis.bars - 1))
        keys = codes * (axis.bars + 1) + bars.astype(int)
        counts = np.bincount(keys, minlength=len(colours) * (axis.bars + 1))
        counts = counts.reshape(len(colours), -1)
        present = np.flatnonzero(counts.any(1))
        apart = len(present) <= MOST_LANES
        totals = {code: SMALL.line(f"{counts[code].sum():,}") for code in present if apart}
        self._reserve(max((total.width + 5 for total in totals.values()), default=0))
        step = self._span / axis.bars
        width = min(step - 1, 22)
        lefts = [*(step * (np.arange(axis.bars) + 0.5) - width / 2), self._gap_centre - 4]
        widths = [width] * axis.bars + [8]

        shapes, floor = [], 0.0
        for lane in present[:, None] if apart else [present]:
            height = LANE_HEIGHT if apart else TALL
            floor += height + LANE_GAP
            heights = counts[lane] * height / counts[lane].sum(0).max()
            if apart:
                heights = np.where(heights > 0, np.maximum(heights, 1), 0)
                total = totals[lane[0]]
                shapes += total.draw(self._width, floor - 11, colours[lane[0]], "end")
            for code, tops, sizes in zip(lane, floor - heights.cumsum(0), heights, strict=True):
                outline = "".join(
                    f"M{x:.1f} {y:.1f}h{w:.1f}v{h:.1f}h{-w:.1f}z"
                    for x, y, w, h in zip(lefts, tops, widths, sizes, strict=True)
                    if h
                )
                shapes.append(tag("path", d=outline, fill=colours[code], fill_opacity=0.85))
            shapes.append(tag("path", d=f"M0 {floor}h{self._span:.1f}", stroke=LINE))
        return shapes + self._marks(floor)

    def quantities(self, y: np.ndarray, goes_left: np.ndarray, scale: np.ndarray) -> list[Element]:
        """Some of the rows as points, and each side's mean. `scale` is the range of y."""
        self._reserve(0)
        xs = np.where(self._gaps, self._gap_centre, self._axis.places * self._span)

        def down(value: np.ndarray) -> np.ndarray:
            return np.interp(value, scale, [TALL, LANE_GAP])

        some = slice(None, None, 1 + len(y) // MOST_POINTS)
        dots = "".join(f"M{x:.1f} {d:.1f}h0" for x, d in zip(xs[some], down(y[some]), strict=True))
        shapes = [
            tag("path", d=dots, stroke=BLUE, stroke_width=3, stroke_linecap="round", opacity=0.45),
            tag("path", d=f"M0 {TALL + LANE_GAP}h{self._span:.1f}", stroke=LINE),
        ]
        for side in (goes_left, ~goes_left):
            if side.any():
                mean = (
                    f"M{xs[side].min() - 2:.1f} {down(y[side].mean()):.1f}H{xs[side].max() + 2:.1f}"
                )
                shapes.append(tag("path", d=mean, stroke=ORANGE, stroke_width=2))
        return shapes + self._marks(TALL + LANE_GAP)

    def _reserve(self, margin: float) -> None:
        self._span = self._width - margin - GAP_WIDTH * self._gaps.any()

    @property
    def _gap_centre(self) -> float:
        return self._span + GAP_WIDTH / 2 + 2

    def _marks(self, floor: float) -> list[Element]:
        """The threshold, the highlighted row, and as many captions as have room."""
        axis, shapes = self._axis, []
        self.height = floor + CAPTION
        low, middle, high = map(SMALL.line, axis.captions)
        captions = [(low, 0.0, MUTED), (high, self._span - high.width, MUTED)]
        if self._gaps.any():
            gap = SMALL.line("gap")
            captions.insert(0, (gap, self._gap_centre - gap.width / 2 - 1, MUTED))
        x = self._span + 2 if axis.threshold is None else axis.threshold * self._span
        shapes.append(tag("path", d=f"M{x:.1f} 0V{floor + 3}", stroke=INK, stroke_dasharray="3 2"))
        start = np.clip(x - middle.width / 2, 0, self._width - middle.width)
        taken: list[tuple[float, float]] = []
        for text, left, colour in [(middle, float(start), INK), *captions]:
            if text.width and all(left > b + 2 or left + text.width < a - 2 for a, b in taken):
                taken.append((left, left + text.width))
                shapes += text.draw(left + text.width / 2, floor + 3, colour, "middle")
        if axis.marked is not None:
            x = self._gap_centre if np.isnan(axis.marked) else axis.marked * self._span
            shapes.append(tag("path", d=f"M{x:.1f} {floor}V0l-4 -5h8l-4 5", fill=INK, stroke=INK))
        return shapes
