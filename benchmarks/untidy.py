"""Generated data that no default was chosen on, and what is fitted to it, each made on first use.

It has heavy tails, repeated rows, Chinese categories and gaps. Files go to the working folder.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from scipy import sparse
from sklearn.tree import DecisionTreeClassifier

import lookalike as la

WIDTH, TOPICS, WORDS, WORDS_A_TEXT = 96, 24, 50_000, 30
REPEATED = 0.05  # of the rows
TARGET = "欺诈"


def vectors(count: int, seed: int) -> np.ndarray:
    """Correlated float32 rows with the tails of Student's t, on unequal scales."""
    common, rng = np.random.default_rng(0), np.random.default_rng(seed)
    mixing = common.standard_normal((TOPICS, WIDTH), np.float32) / 3
    rows = rng.standard_t(3, (count, TOPICS)).astype(np.float32) @ mixing
    rows += rng.standard_normal(rows.shape, np.float32)
    rows *= common.lognormal(0, 0.5, WIDTH).astype(np.float32)
    return rows[_with_repeats(count, rng)]


def texts(count: int, seed: int) -> sparse.csr_array:
    """Word counts under Zipf's law."""
    rng = np.random.default_rng(seed)
    words = (WORDS ** rng.random(count * WORDS_A_TEXT)).astype(int)
    places = np.arange(len(words)) // WORDS_A_TEXT, words
    return sparse.csr_array((np.log1p(words), places), (count, WORDS))[_with_repeats(count, rng)]


def claims(count: int, seed: int) -> pl.DataFrame:
    """Insurance claims, about 6% of them fraud."""
    rng = np.random.default_rng(seed)
    amount, days = (500 * rng.pareto(1.3, count)).round(2), rng.geometric(1 / 400, count)
    city, garage = ((levels ** rng.random(count)).astype(int) for levels in (300, 20_000))
    channel, seconds = rng.integers(4, size=count), rng.integers(730 * 86_400, size=count)
    odds = 0.02 * np.where((amount > 900) & (days < 120), 30, 1) * np.where(garage % 50, 1, 20)
    odds *= np.where((channel == 1) & (seconds % 86_400 < 18_000), 10, 1)
    columns = {
        "单号": [f"LP{seed}{number:08}" for number in range(count)],
        "报案时间": np.datetime64("2023-01-01", "us") + seconds.astype("m8[s]"),
        "金额": amount,
        "投保天数": days,
        "年龄": np.where(rng.random(count) < 0.15, np.nan, rng.integers(18, 80, count)),
        "既往理赔": rng.poisson(0.3, count),
        "城市": [f"{chr(0x4E00 + 7 * number)}州市" for number in city],
        "修理厂": [f"第{number}修理厂" for number in garage],
        "渠道": pl.Series(["柜台", "网上", "电话", None]).gather(channel),
        TARGET: np.where(rng.random(count) < odds / (1 + odds), "是", "否"),
    }
    return pl.DataFrame(columns, nan_to_null=True)[_with_repeats(count, rng)]


def _with_repeats(count: int, rng: np.random.Generator) -> np.ndarray:
    """Positions, of which some repeat one of the first few."""
    repeats = rng.integers(count // 500 + 1, size=count)
    return np.where(rng.random(count) < REPEATED, repeats, np.arange(count))


@dataclass
class Vectors:
    count: int
    asked: int

    @cached_property
    def rows(self) -> np.ndarray:
        return vectors(self.count, 1)

    @cached_property
    def queries(self) -> np.ndarray:
        return vectors(self.asked, 2)

    @cached_property
    def texts(self) -> tuple[sparse.csr_array, sparse.csr_array]:
        return texts(self.asked, 2), texts(self.count, 1)

    @cached_property
    def labels(self) -> np.ndarray:
        return self.rows[:, :5].argmax(1)

    @cached_property
    def index(self) -> la.Index:
        return la.Index(self.rows).prepare()

    @cached_property
    def radius(self) -> float:
        """Most queries have a few rows within it among 30,000, whatever the count here."""
        return float(np.median(la.nearest(vectors(50, 2), vectors(30_000, 1), 1)[0]))

    def file(self, name: str) -> Path:
        """rows.npy, queries.npy or rows.index."""
        writers = {
            "rows.npy": lambda path: np.save(path, self.rows),
            "queries.npy": lambda path: np.save(path, self.queries),
            "rows.index": lambda path: self.index.save(path),
        }
        return _written(Path(f"{self.count}-{name}"), writers[name])


@dataclass
class Claims:
    count: int
    seed: int = 1
    models: dict[str, Any] = field(default_factory=dict)

    @cached_property
    def table(self) -> pl.DataFrame:
        return claims(self.count, self.seed)

    @cached_property
    def numbers(self) -> tuple[np.ndarray, np.ndarray]:
        """The columns of numbers, and the labels."""
        return self.table.select(pl.selectors.numeric()).to_numpy(), self.table[TARGET].to_numpy()

    @cached_property
    def tree(self) -> DecisionTreeClassifier:
        return DecisionTreeClassifier(max_depth=5, random_state=0).fit(*self.numbers)

    def fit(self, kind: str) -> None:
        self.models[kind] = la.fit(self.table, TARGET, kind)

    def model(self, kind: str) -> Any:
        if kind not in self.models:
            self.fit(kind)
        return self.models[kind]

    def file(self, name: str) -> Path:
        """The table in the format that the name ends in, or a model, as in knn.model."""
        path = Path(f"{self.count}-{self.seed}-{name}")
        if path.suffix == ".model":
            return _written(path, self.model(Path(name).stem).save)
        return _written(path, lambda path: la.write_table(self.table, path))


def _written(path: Path, write: Callable[[Path], object]) -> Path:
    if not path.exists():
        write(path)
    return path
