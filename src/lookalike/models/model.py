"""A fitted table model: predictions, reasons and scores for any table with the same columns."""

import operator
import os
from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import asdict, dataclass
from typing import Any, Self

import numpy as np
import polars as pl

from lookalike import storage
from lookalike.models.backend import Backend, backend_named
from lookalike.models.decision import Decision
from lookalike.models.drift import Levels, checked_levels, warn_of_new_levels, warn_of_seen_rows
from lookalike.models.evaluation import TITLES, Evaluation, short
from lookalike.models.leaks import Leak
from lookalike.models.reasons import beside, summarise
from lookalike.progress import Progress, track
from lookalike.tables import Schema, Table, Target, require_columns
from lookalike.tables.labelled import read_truth

BATCH_ROWS = 32_768
EXPLAINED_ROWS, EXPLAINED_CASES = 4096, 32_768  # at a time
MOST_PROBABILITY_COLUMNS = 30  # with more classes, `results` gives only the predicted one's


@dataclass(eq=False, repr=False)
class TableModel:
    """What `lookalike.fit` returns.

    Every method takes a frame or a path. Columns are matched by name and parsed by the kinds in
    `schema`; others are left aside. `**reading` are the options of `read_table`.
    """

    name: str
    schema: Schema
    target: Target
    backend: Backend
    decision: Decision | None  # none for regression, and for a back end that decides by itself
    usual: float  # the training rows' commonest class code, or their mean
    held_out: Evaluation
    held_out_how: str
    leaks: list[Leak]
    levels: Levels  # of the categories that have few

    @property
    def classes_(self) -> np.ndarray:
        """The labels, in the order of `predict_proba`'s columns."""
        if self.target.is_regression:
            raise AttributeError("a regression has no classes")
        return np.array(self.target.classes)

    @property
    def threshold(self) -> float | None:
        """The probability from which the positive class is predicted. It can be set."""
        return self.decision.threshold if self.decision else None

    @threshold.setter
    def threshold(self, threshold: float) -> None:
        if self.decision is None:
            raise ValueError(f"a {self.target.task} model {self.name!r} has no threshold")
        self.decision = self.decision.with_threshold(threshold)

    def predict(self, table: Table, *, progress: Progress = False, **reading: Any) -> np.ndarray:
        """Each row's label or quantity."""
        decided = [self._answers(rows)[1] for _, rows in self._batches(table, progress, reading)]
        return self.target.decode(np.concatenate(decided))

    def predict_proba(
        self, table: Table, *, progress: Progress = False, **reading: Any
    ) -> np.ndarray:
        """Calibrated probabilities of shape (rows, classes), in the order of `classes_`."""
        if self.target.is_regression:
            raise ValueError("a regression has no probabilities: use `predict`")
        batches = self._batches(table, progress, reading)
        return np.concatenate([self._answers(rows)[0] for _, rows in batches])

    def explain(
        self, table: Table, k: int = 5, *, progress: Progress = False, **reading: Any
    ) -> pl.DataFrame:
        """Each row's `k` nearest past cases, with the columns in which they are alike or differ."""
        parts: list[pl.DataFrame] = []
        start = 0
        for _, rows in self._batches(table, progress, reading):
            parts += self._reasons(rows, k, start)
            start += len(rows)
        return pl.concat(parts)

    def evaluate(self, table: Table, *, progress: Progress = False, **reading: Any) -> Evaluation:
        """Score the model on a table that has the target column."""
        truth: list[pl.Series] = []
        parts = []
        for batch, rows in self._batches(table, progress, reading, self.target.kinds):
            if not truth and self.backend.cases is not None:
                warn_of_seen_rows(rows, self.backend.cases)
            truth.append(batch[self.target.name])
            parts.append(self._answers(rows))
        scores, decided = map(np.concatenate, zip(*parts, strict=True))
        known, y = read_truth(pl.concat(truth), self.target, self.schema.gaps)
        return Evaluation.of(self.target, y, scores[known], decided[known], self.usual)

    def results(self, table: Table, explain: int = 0, **options: Any) -> pl.DataFrame:
        """All of `stream`, as one frame."""
        return pl.concat(self.stream(table, explain, **options))

    def stream(
        self,
        table: Table,
        explain: int = 0,
        *,
        keep: list[str] | None = None,
        progress: Progress = False,
        **reading: Any,
    ) -> Generator[pl.DataFrame, None, None]:
        """Frames with a line for each row, a batch at a time. A file is never held whole.

        A line has the row's number, the prediction and probabilities, the columns to `keep` (by
        default the identifiers) and, with `explain`, that many past cases.
        """
        start = 0
        kept = {name: self.schema.kinds.get(name, "identifier") for name in keep or ()}
        for batch, rows in self._batches(table, progress, reading, kept):
            identifiers = [name for name in self.schema.of_kind("identifier") if name in batch]
            scores, decided = self._answers(rows)
            lines = pl.DataFrame(
                {
                    "row": np.arange(start, start + len(batch)),
                    "prediction": self.target.decode(decided),
                    **self._probability_columns(scores, decided),
                }
            )
            if explain:
                lines = beside(lines, pl.concat(map(summarise, self._reasons(rows, explain))))
            yield beside(lines, pl.DataFrame([batch[name] for name in kept or identifiers]))
            start += len(batch)

    def save(self, path: storage.StrPath) -> None:
        """Write the model to one file, which `lookalike.load` opens."""
        storage.save(path, self.to_record())

    def to_record(self) -> storage.Record:
        meta = {
            "name": self.name,
            "schema": self.schema.to_json(),
            "target": self.target.to_json(),
            "usual": self.usual,
            "held_out_how": self.held_out_how,
            "leaks": [asdict(leak) for leak in self.leaks],
            "levels": self.levels,
        }
        parts = {"backend": self.backend.to_record(), "held_out": self.held_out.to_record()}
        if self.decision:
            parts["decision"] = self.decision.to_record()
        return storage.Record("model", meta, parts=parts)

    @classmethod
    def from_record(cls, record: storage.Record) -> Self:
        meta, parts = record.meta, record.parts
        schema, target = Schema.from_json(meta["schema"]), Target.from_json(meta["target"])
        return cls(
            meta["name"],
            schema,
            target,
            backend_named(meta["name"]).from_record(parts["backend"], schema, target),
            Decision.from_record(parts["decision"], target) if "decision" in parts else None,
            float(meta["usual"]),
            Evaluation.from_record(parts["held_out"], target),
            str(meta["held_out_how"]),
            [Leak(**leak) for leak in meta["leaks"]],
            checked_levels(meta.get("levels", {}), schema),
        )

    def __repr__(self) -> str:
        name = self.held_out.headline
        value, low, high, baseline = map(short, self.held_out.scores[name])
        lines = [
            f"target {self.target}",
            str(self.schema),
            f"model {self.name}: {self.backend.describe()}".removesuffix(": "),
            f"{TITLES[name]} {value} ({low} to {high}; baseline {baseline}) {self.held_out_how}",
        ]
        if self.threshold not in (None, 0.5):
            lines.append(f"predicts {self.target.positive!r} from probability {self.threshold:.3g}")
        return "\n".join(lines)

    def _batches(
        self,
        table: Table,
        progress: Progress,
        reading: dict[str, Any],
        needed: dict[str, str] | None = None,
    ) -> Iterator[tuple[pl.DataFrame, pl.DataFrame]]:
        """Batches as read, with the `needed` columns, and their features. There is at least one."""
        with closing(self._read(table, progress, reading, needed)) as batches:
            for number, (batch, features) in enumerate(batches):
                if number == 0:
                    warn_of_new_levels(features, self.levels)
                yield batch, features

    def _read(
        self,
        table: Table,
        progress: Progress,
        reading: dict[str, Any],
        needed: dict[str, str] | None,
    ) -> Generator[tuple[pl.DataFrame, pl.DataFrame], None, None]:
        if isinstance(table, str | os.PathLike):
            options = {**reading, "batch_rows": BATCH_ROWS, "progress": progress}
            for batch in self.schema.read_batches(table, needed, **options):
                require_columns(batch.columns, needed or ())
                yield batch, self.schema.parse(batch)
            return
        frame = self.schema.read(table, needed, **reading)
        require_columns(frame.columns, needed or ())
        features = self.schema.parse(frame, **reading)
        with track(progress, "Scoring", len(frame)) as advance:
            for start in range(0, len(frame) or 1, BATCH_ROWS):
                yield frame.slice(start, BATCH_ROWS), features.slice(start, BATCH_ROWS)
                advance(min(BATCH_ROWS, len(frame) - start))

    def _answers(self, features: pl.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        return answers(self.backend, self.decision, features)

    def _reasons(self, features: pl.DataFrame, k: int, start: int = 0) -> Iterator[pl.DataFrame]:
        """In pieces, since every case shown is compared in every column. There is at least one."""
        if operator.index(k) < 1:
            raise ValueError(f"the number of cases to show must be at least 1, not {k}")
        step = max(min(EXPLAINED_ROWS, EXPLAINED_CASES // k), 1)
        for first in range(0, len(features) or 1, step):
            lines = self.backend.explain(features.slice(first, step), k)
            yield lines.with_columns(pl.col("query") + start + first)

    def _probability_columns(self, scores: np.ndarray, decided: np.ndarray) -> dict[str, Any]:
        classes = self.target.classes
        if self.target.task == "binary":
            return {f"probability_{self.target.positive}": scores[:, self.target.positive_code]}
        if len(classes) > MOST_PROBABILITY_COLUMNS:
            return {"probability": scores[np.arange(len(scores)), decided]}
        return {f"probability_{label}": scores[:, code] for code, label in enumerate(classes)}


def answers(
    backend: Backend, decision: Decision | None, features: pl.DataFrame
) -> tuple[np.ndarray, np.ndarray]:
    """Probabilities and class codes or, for a regression, the quantities twice."""
    scores = backend.scores(features)
    if decision:
        scores = decision.probabilities(scores)
        return scores, decision.classes(scores)
    return scores, scores if scores.ndim == 1 else backend.decide(features)
