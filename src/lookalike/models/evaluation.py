"""How well a model did on labelled rows: scores beside the trivial baseline, and curves."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl
from rich.cells import cell_len

from lookalike import storage
from lookalike.models import measures
from lookalike.models.measures import Draws, Score
from lookalike.tables import Target
from lookalike.tables.codes import checked

TITLES = {
    "roc_auc": "ROC AUC",
    "average_precision": "average precision",
    "f1": "F1",
    "precision": "precision",
    "recall": "recall",
    "balanced_accuracy": "balanced accuracy",
    "accuracy": "accuracy",
    "r2": "R²",
    "rmse": "root mean squared error",
    "mae": "mean absolute error",
}
HEADLINES = {"binary": "roc_auc", "multiclass": "accuracy", "regression": "r2"}
SCATTER_POINTS = 1000
MOST_PRINTED_CLASSES = 12

Curves = dict[str, tuple[np.ndarray, np.ndarray]]


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation(Mapping[str, float]):
    """Scores by name, as in `evaluation["roc_auc"]`. `scores` adds intervals and baselines."""

    target: Target
    rows: int
    scores: dict[str, Score]
    curves: Curves  # "roc" and "precision_recall", or "predicted": (x, y) each
    confusion: np.ndarray | None = None  # rows are the true classes, columns the predicted

    @classmethod
    def of(
        cls, target: Target, y: np.ndarray, scores: np.ndarray, decided: np.ndarray, usual: float
    ) -> Self:
        """Compare scores and decisions with the truth `y`. The baseline always says `usual`."""
        if not len(y):
            raise ValueError("the table has no rows")
        rng = np.random.default_rng(0)
        trivial = np.full(len(y), usual, y.dtype)
        if target.is_regression:
            confusion = None
            draws, base = (measures.error_draws(y, said, rng) for said in (decided, trivial))
            shown = rng.permutation(len(y))[:SCATTER_POINTS]
            curves = {"predicted": (y[shown], decided[shown])}
        else:
            confusion, trivial = (_confusion(target, y, said) for said in (decided, trivial))
            draws, base, curves = _ranking(target, y, scores, rng)
            draws |= measures.decision_draws(confusion, target.positive_code, rng)
            base |= measures.decision_draws(trivial, target.positive_code, rng)
        named = {name: Score.of(draws[name], base[name][0]) for name in TITLES if name in draws}
        return cls(target, len(y), named, curves, confusion)

    @property
    def headline(self) -> str:
        """The name of the main score. Rows of one class alone have no ROC AUC."""
        name = HEADLINES[self.target.task]
        return name if name in self.scores else "accuracy"

    def to_frame(self) -> pl.DataFrame:
        """One row a score: its name, value, interval and baseline."""
        return pl.DataFrame([{"score": n, **score._asdict()} for n, score in self.scores.items()])

    def save(self, path: storage.StrPath) -> None:
        """Draw the curves in an SVG file."""
        if not str(path).lower().endswith(".svg"):
            raise ValueError(f"curves are drawn as SVG, so {path} should end in .svg")
        with storage.atomic_path(path) as draft:
            draft.write_text(self._repr_svg_(), "utf-8")

    def to_record(self) -> storage.Record:
        arrays = {name: np.array(curve) for name, curve in self.curves.items()}
        if self.confusion is not None:
            arrays["confusion"] = self.confusion
        return storage.Record("evaluation", {"rows": self.rows, "scores": self.scores}, arrays)

    @classmethod
    def from_record(cls, record: storage.Record, target: Target) -> Self:
        arrays, classes = dict(record.arrays), len(target.classes)
        confusion = checked(arrays.pop("confusion"), classes, classes) if classes else None
        curves = {name: (checked(xy, 2, None)[0], xy[1]) for name, xy in arrays.items()}
        stored = record.meta["scores"]
        scores = {name: Score(*map(float, stored[name])) for name in TITLES if name in stored}
        return cls(target, int(record.meta["rows"]), scores, curves, confusion)

    def __getitem__(self, name: str) -> float:
        return self.scores[name].value

    def __iter__(self) -> Iterator[str]:
        return iter(self.scores)

    def __len__(self) -> int:
        return len(self.scores)

    def __repr__(self) -> str:
        scores = [[f"{self.rows:,} rows", "score", "95% interval", "baseline"]]
        for name, score in self.scores.items():
            value, low, high, baseline = map(short, score)
            scores.append([TITLES[name], value, f"{low} to {high}", baseline])
        if self.confusion is None or len(self.confusion) > MOST_PRINTED_CLASSES:
            return _aligned(scores)
        counts = [["", *(f"said {label}" for label in self.target.classes)]]
        for label, row in zip(self.target.classes, self.confusion, strict=True):
            counts.append([f"truly {label}", *(f"{count:,}" for count in row)])
        return f"{_aligned(scores)}\n\n{_aligned(counts)}"

    def _repr_svg_(self) -> str:
        from lookalike.models.charts import draw_curves

        return draw_curves({self.target.name: self})


def short(number: float) -> str:
    """A score in three decimals, or an error of any size in four digits."""
    if abs(number) >= 1000:
        return f"{number:,.0f}"
    # Only R² is below zero, or is zero but for rounding.
    return f"{number:z.3f}" if -10 < number < 1e-15 or 0.01 <= number < 10 else f"{number:.4g}"


def _aligned(lines: list[list[str]]) -> str:
    """The first column to the left, the others to the right."""
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    text = []
    for line in lines:
        pads = [" " * (width - cell_len(cell)) for cell, width in zip(line, widths, strict=True)]
        text.append("  ".join([line[0] + pads[0], *map(str.__add__, pads[1:], line[1:])]))
    return "\n".join(text)


def _confusion(target: Target, y: np.ndarray, said: np.ndarray) -> np.ndarray:
    classes = len(target.classes)
    return np.bincount(y * classes + said, minlength=classes**2).reshape(classes, classes)


def _ranking(
    target: Target, y: np.ndarray, scores: np.ndarray, rng: np.random.Generator
) -> tuple[Draws, Draws, Curves]:
    """How well the positive class is ranked first or, without one, the mean over the classes."""
    shares = np.bincount(y, minlength=len(target.classes)) / len(y)
    wanted = range(len(shares)) if target.positive_code is None else [target.positive_code]
    codes = [code for code in wanted if 0 < shares[code] < 1]
    if not codes:
        return {}, {}, {}
    each, curves = [], []
    for code in codes:
        _, hits, misses = measures.ranked_counts(scores[:, code], y == code)
        each.append(measures.ranking_draws(hits, misses, rng))
        curves.append(_curves(hits, misses))
    draws = {name: np.mean([one[name] for one in each], 0) for name in each[0]}
    base = {"roc_auc": np.array([0.5]), "average_precision": shares[codes].mean(keepdims=True)}
    return draws, base, curves[0] if len(codes) == 1 else _mean_curves(curves)


def _curves(hits: np.ndarray, misses: np.ndarray) -> Curves:
    kept = np.union1d(measures.even_steps(hits), measures.even_steps(misses))
    found, alarms = hits.cumsum()[kept], misses.cumsum()[kept]
    recall, precision = np.r_[0, found / found[-1]], found / (found + alarms)
    return {
        "roc": (np.r_[0, alarms / alarms[-1]], recall),
        # Steps, since precision does not run straight between two thresholds.
        "precision_recall": (np.repeat(recall, 2)[1:-1], np.repeat(precision, 2)),
    }


def _mean_curves(curves: list[Curves]) -> Curves:
    x = np.linspace(0, 1, measures.CELLS)
    mean = {name: np.mean([np.interp(x, *one[name]) for one in curves], 0) for name in curves[0]}
    return {
        "roc": (np.r_[0, x], np.r_[0, mean["roc"]]),
        "precision_recall": (x, mean["precision_recall"]),
    }
