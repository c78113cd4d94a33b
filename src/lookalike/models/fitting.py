"""From a labelled table to a model, and an honest score for it."""

import inspect
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from threadpoolctl import threadpool_limits

from lookalike.models.backend import Backend, Training, backend_named
from lookalike.models.decision import Decision
from lookalike.models.drift import settled_levels
from lookalike.models.evaluation import Evaluation
from lookalike.models.last_days import warn_of_jumps
from lookalike.models.leaks import warn_of_leaks
from lookalike.models.model import TableModel, answers
from lookalike.models.splits import enough_folds, held_out_rows, other_rows
from lookalike.progress import Progress, track
from lookalike.search import get_threads
from lookalike.tables import Table, require_columns
from lookalike.tables.columns import typed
from lookalike.tables.copies import copy_groups
from lookalike.tables.encoding import require_features
from lookalike.tables.labelled import LabelledTable
from lookalike.tables.names import listed
from lookalike.tables.options import ReadOptions
from lookalike.tables.rounded_ids import require_whole_ids
from lookalike.tables.target import Label
from lookalike.tables.values import as_dates, as_numbers, as_text

FEWEST_ROWS = 5
MOST_CLASSES = 1000
LARGEST_QUANTITY = 1e100  # squared errors must not overflow
THREADED_ROWS = 3000  # with fewer, steps are so short that threads lose more over the GIL
TICKS = 1000  # of the progress of one fit


class Trial(NamedTuple):
    """A back end fitted without some rows, and its answers for those rows."""

    backend: Backend
    scores: np.ndarray
    decided: np.ndarray


def fit(
    table: Table,
    target: str,
    model: str = "knn",
    ignore: str | Iterable[str] = (),
    task: str = "auto",
    positive: Label | None = None,
    seed: int = 0,
    *,
    kinds: dict[str, str] | None = None,
    time: str | None = None,
    group: str | None = None,
    progress: Progress = False,
    reading: dict[str, Any] | None = None,
    **options: Any,
) -> TableModel:
    """Learn to predict the column `target` from the others.

    The model is scored on rows that it has not seen, then fitted on all rows.

    Args:
        table: A pandas or Polars frame, or the path of a CSV, TSV, xlsx or Parquet file.
        model: "knn", "net", "seqone" or "rules".
        ignore: Columns to leave out. Identifiers are left out anyway.
        task: "auto", "classification" or "regression".
        positive: The class to look for. By default it is the rarer of two.
        kinds: Overrides of the inferred column kinds, such as {"zip": "category"}.
        time: A date or number column. The latest fifth of the rows is held out.
        group: A column such as a customer's id. Groups are held out whole.
        reading: Options of `read_table`, for a path.
        options: Options of the model, such as `k` for "knn".
    """
    method = backend_named(model)
    _check_options(model, method, options)
    reading = dict(reading or {})
    reading["kinds"] = {**reading.get("kinds", {}), **(kinds or {})}
    training, folds, which = prepare(
        table, target, ignore, task, positive, seed, time, group, progress=progress, **reading
    )
    folds = enough_folds(training, folds) if method.quick else folds[:1]
    leaks = warn_of_leaks(training, seed)
    if not method.decides:
        warn_of_jumps(training)

    run = _fit_side_by_side if method.quick else _fit_in_turn
    backend, trials = run(method, training, folds, progress, {"seed": seed, **options})
    decision, held_out = judge(training, np.concatenate(folds), trials, seed)
    how = f"on {held_out.rows:,} held-out rows{which}"
    schema, usual = training.schema, training.usual
    levels = settled_levels(training.features)
    return TableModel(
        model, schema, training.target, backend, decision, usual, held_out, how, leaks, levels
    )


def _check_options(model: str, method: type[Backend], options: dict[str, Any]) -> None:
    try:
        inspect.signature(method.fit).bind(None, seed=0, progress=False, **options)
    except TypeError:
        raise TypeError(f"the model {model!r} does not take {listed(options)}") from None


def prepare(
    table: Table,
    target: str,
    ignore: str | Iterable[str] = (),
    task: str = "auto",
    positive: Label | None = None,
    seed: int = 0,
    time: str | None = None,
    group: str | None = None,
    **reading: Any,
) -> tuple[Training, list[np.ndarray], str]:
    """A labelled table as parsed rows, its `held_out_rows`, and words for how those were cut."""
    if time is not None and group is not None:
        raise ValueError("rows are held out by time or by group, not by both")
    if target in (time, group):
        raise ValueError(f"rows cannot be held out by the target {target!r} itself")
    kinds = dict(reading.pop("kinds", None) or {})
    if group is not None:  # new rows come from new groups, so a group's name can teach nothing
        kinds.setdefault(group, "identifier")
    frame, schema, described, features, y, rows = LabelledTable.read(
        table, target, task, positive, ignore, kinds, fewest_rows=FEWEST_ROWS, **reading
    )
    if len(described.classes) > MOST_CLASSES:
        raise ValueError(
            f"the target {target!r} has {len(described.classes):,} classes, and the limit is "
            f"{MOST_CLASSES:,}. If it is a quantity, set the task to regression."
        )
    if np.abs(y).max() > LARGEST_QUANTITY:
        raise ValueError(
            f"the target {target!r} has values past ±{LARGEST_QUANTITY:g}. Rescale it."
        )
    require_features(features, schema)
    training = Training(
        schema,
        described,
        features,
        y,
        rows,
        pl.DataFrame([frame[name] for name in schema.of_kind("identifier")]),
        copy_groups(features, described, y) if group is None else _groups(frame[group]),
    )
    if time is not None:
        times = _times(frame, time, reading.get("day_first"))
        return training, held_out_rows(training, times), f", the latest by {time}"
    which = "" if training.groups is None else ", each with its copies"
    if group is not None:
        which = f", in whole groups of {group}"
    return training, held_out_rows(training, seed=seed), which


def _groups(column: pl.Series) -> np.ndarray:
    """A code for each group. A row without a group is one of its own."""
    require_whole_ids(column, "tell groups apart")
    codes = as_text(column).rank("dense").cast(pl.Int64) - 1
    return codes.fill_null(codes.is_null().cum_sum() + codes.n_unique() - 2).to_numpy()


def _times(frame: pl.DataFrame, name: str, day_first: bool | None) -> pl.Series:
    require_columns(frame.columns, [name])
    column, options = frame[name], ReadOptions(day_first=day_first)
    if column.dtype == pl.String:  # as a file's ignored columns are
        column = typed(column, None, options)
    return (as_numbers if column.dtype.is_numeric() else as_dates)(column, options)


def try_on(method: type[Backend], training: Training, held: np.ndarray, **options: Any) -> Trial:
    """Fit without the rows `held`, and answer for them."""
    backend = method.fit(training.take(other_rows(len(training), held)), **options)
    features = training.features[held]
    if method.decides:
        return Trial(backend, *answers(backend, None, features))
    scores = backend.scores(features)
    return Trial(backend, scores, scores)


def _fit_in_turn(
    method: type[Backend],
    training: Training,
    folds: list[np.ndarray],
    progress: Progress,
    options: dict[str, Any],
) -> tuple[Backend, list[Trial]]:
    trial = try_on(method, training, folds[0], progress=progress, **options)
    return trial.backend.refit(training, progress=progress, **options), [trial]


def _fit_side_by_side(
    method: type[Backend],
    training: Training,
    folds: list[np.ndarray],
    progress: Progress,
    options: dict[str, Any],
) -> tuple[Backend, list[Trial]]:
    """Run the final fit and the trials in threads, under one bar. A failure stops them all."""
    jobs: list[Callable[..., Any]] = [partial(method.fit, training)]
    jobs += [partial(try_on, method, training, held) for held in folds]
    ticks, lock, stopped = [0] * len(jobs), threading.Lock(), threading.Event()

    def report(job: int, done: int, total: int) -> None:
        if stopped.is_set():
            raise InterruptedError
        with lock:
            before, ticks[job] = ticks[job], done * TICKS // total
            advance(ticks[job] - before)

    with (
        track(progress, "Fitting", TICKS * len(jobs)) as advance,
        threadpool_limits(1, "blas"),
        ThreadPoolExecutor(get_threads() if len(training) >= THREADED_ROWS else 1) as pool,
    ):
        try:
            running = [
                pool.submit(job, progress=partial(report, number), **options)
                for number, job in enumerate(jobs)
            ]
            backend, *trials = (future.result() for future in running)
        finally:
            stopped.set()
    return backend, trials


def judge(
    training: Training, held: np.ndarray, trials: list[Trial], seed: int
) -> tuple[Decision | None, Evaluation]:
    """Calibrate on the held-out rows, and score them.

    Each half is decided by the other half's threshold, so that F1 is not flattered.
    """
    target, y, usual = training.target, training.y[held], training.usual
    scores = np.concatenate([trial.scores for trial in trials])
    decided = np.concatenate([trial.decided for trial in trials])
    if target.is_regression or trials[0].backend.decides:
        return None, Evaluation.of(target, y, scores, decided, usual)
    decided = np.empty_like(y)
    order = np.lexsort([np.random.default_rng(seed).random(len(y)), y])
    for half, other in ((order[::2], order[1::2]), (order[1::2], order[::2])):
        decision = Decision.fit(target, scores[other], y[other])
        decided[half] = decision.classes(decision.probabilities(scores[half]))
    return Decision.fit(target, scores, y), Evaluation.of(target, y, scores, decided, usual)
