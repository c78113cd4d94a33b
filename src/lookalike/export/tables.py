"""Whole table models, from raw columns to decisions, and the search of a table's rows."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pkgutil import resolve_name
from typing import Any

import numpy as np
import polars as pl

from lookalike.export import rules
from lookalike.export.checking import FLOAT64_SLACK, RELATIVE, Draft, Trial, near_ties
from lookalike.export.columns import Batch, Columns, as_inputs
from lookalike.export.graph import DOUBLE, Value, joined, softmax, where
from lookalike.export.outputs import label_array, looked_up
from lookalike.export.search import Search
from lookalike.export.vectors import chosen_k, described, finite, neighbour_tails, neighbours
from lookalike.export.votes import by_class
from lookalike.models import TableIndex, TableModel
from lookalike.models.decision import FLOOR, Decision
from lookalike.models.table_index import _coordinates
from lookalike.progress import Progress
from lookalike.tables import Table

SHOWN_CASES = 5

# For each back end, what makes its `Scorer`. Only the nets' module imports torch.
SCORERS = {
    "knn": "lookalike.export.tables:knn_scorer",
    "rules": "lookalike.export.tables:rules_scorer",
    "net": "lookalike.export.modules:net_scorer",
    "seqone": "lookalike.export.modules:net_scorer",
}


@dataclass(frozen=True)
class Scorer:
    """A back end in a graph."""

    # The scores, the class codes if the back end decides, and then its reasons.
    nodes: Callable[[Batch], list[Value]]
    batch_rows: int
    # The reasons' shapes by name. From parsed rows, the library's reasons and the unsure rows.
    tails: dict[str, list[int]] = field(default_factory=dict)
    reasons: Callable[[pl.DataFrame], tuple[list, Any]] = lambda probes: ([], False)
    metadata: dict[str, Any] = field(default_factory=dict)
    slack: float = FLOAT64_SLACK


def model_draft(
    model: TableModel,
    opset: int,
    progress: Progress,
    example: Table | None = None,
    k: int | None = None,
) -> Draft:
    if k is not None and model.name != "knn":
        raise ValueError(f'only a "knn" model returns neighbours, and this one is {model.name!r}')
    target, decision, options = model.target, model.decision, {} if k is None else {"k": k}
    scorer = resolve_name(SCORERS[model.name])(model.backend, opset, progress, **options)
    columns = Columns(model.schema, opset)

    def predict(batch: Batch) -> list[Value]:
        scores, *reasons = scorer.nodes(batch)
        if target.is_regression:
            return [scores, *reasons]
        scores, codes = _decided(scores, decision) if decision else (scores, reasons.pop(0))
        return [looked_up(label_array(target.classes), codes), scores, *reasons]

    shares = {} if target.is_regression else {"probabilities": [len(target.classes)]}
    columns.answer(predict, scorer.batch_rows, {"prediction": [], **shares, **scorer.tails})
    probes = columns.probes(example)
    answers, (reasons, unsure) = [model.predict(probes)], scorer.reasons(probes)
    unsure = np.broadcast_to(unsure, len(probes))
    metadata: dict = {"columns": columns.kinds, "target": target.name, "task": target.task}
    if shares:
        answers.append(model.predict_proba(probes))
        unsure = unsure | _close_calls(answers[1], decision)
        metadata |= {"classes": target.classes, "positive": target.positive}
        metadata |= {"threshold": model.threshold}
    trial = Trial(as_inputs(probes), [*answers, *reasons], unsure, scorer.slack)
    return Draft(columns.graph, trial.at_two_sizes(), metadata | scorer.metadata)


def table_index_draft(
    rows: TableIndex,
    opset: int,
    progress: Progress,
    example: Table | None = None,
    k: int | None = None,
) -> Draft:
    search, columns = Search(rows.index, progress), Columns(rows.schema, opset)
    k = chosen_k(k, search)

    def find(batch: Batch) -> list[Value]:
        if rows.encoder is not None:
            return neighbours(search, batch.encoded(rows.encoder), k)
        some = rows.index.take(search.numbers[:100]).T
        named = zip(columns.kinds, some, strict=True)
        raw = joined([batch.quantity(name, 0, seen).with_axis(1) for name, seen in named], 1)
        return neighbours(search, finite(raw, "a number taken as it is"), k)

    columns.answer(find, search.batch_rows(k), neighbour_tails(k))
    probes = columns.probes(example, gaps=rows.encoder is not None)
    queries = np.asarray(_coordinates(probes, rows.encoder))
    trial = Trial(
        as_inputs(probes), rows.index.search(queries, k), near_ties(rows.index, queries, k)
    )
    metadata = described(rows.index) | {"columns": columns.kinds, "k": k}
    return Draft(columns.graph, trial.at_two_sizes(), metadata)


def knn_scorer(backend: Any, opset: int, progress: Progress, k: int | None = None) -> Scorer:
    """`KnnBackend.scores`, and the `k` nearest cases by their rows in the training table."""
    cases, vote, trend = backend.cases, backend.vote, backend.trend
    search, classes = Search(cases.index, progress), len(cases.target.classes)
    shown = chosen_k(min(SHOWN_CASES, len(cases)) if k is None else k, search)
    voters = min(vote.k, len(cases))
    depth = max(shown, voters)

    def nodes(batch: Batch) -> list[Value]:
        coordinates = batch.encoded(backend.encoder)
        distances, places = search.nearest(coordinates, depth)
        voting = places.slice(0, voters, 1)
        logs = looked_up(np.log(backend.stands_for).astype(DOUBLE), voting)
        weights = softmax(logs - distances.slice(0, voters, 1) / vote.bandwidth)
        line = coordinates.cast(DOUBLE) @ trend.slopes.astype(DOUBLE) + trend.intercepts.astype(
            DOUBLE
        )
        if classes:
            line, voted = softmax(line), by_class(looked_up(cases.y, voting), weights, classes)
        else:
            line, voted = line.reshape(-1), (weights * looked_up(cases.y, voting)).sum()
        scores = vote.trend_share * line + (1 - vote.trend_share) * voted
        rows = looked_up(cases.rows.astype(np.int64), places.slice(0, shown, 1))
        return [scores, distances.slice(0, shown, 1), rows]

    def reasons(probes: pl.DataFrame) -> tuple[list, np.ndarray]:
        coordinates = backend.encoder.transform(probes)
        distances, places = cases.index.search(coordinates, shown)
        return [distances, cases.rows[places]], near_ties(cases.index, coordinates, depth)

    return Scorer(nodes, search.batch_rows(depth), neighbour_tails(shown), reasons)


def rules_scorer(backend: Any, opset: int, progress: Progress) -> Scorer:
    found = backend.rules

    def nodes(batch: Batch) -> list[Value]:
        first = rules.first_fired(found.rules, batch)
        outcomes = [looked_up(table, first) for table in (backend.shares, backend.codes)]
        return [*outcomes, where(first < len(found), first, -1)]

    def reasons(probes: pl.DataFrame) -> tuple[list, bool]:
        return [found.first_match(probes)], False

    return Scorer(nodes, rules.BATCH_ROWS, {"rule": []}, reasons, {"rules": rules.listed(found)})


def _decided(scores: Value, decision: Decision) -> tuple[Value, Value]:
    """`Decision.probabilities` and `Decision.classes`."""
    shares = ranks = softmax(decision.power * scores.at_least(FLOOR).log() + decision.shifts)
    if decision.threshold is not None:
        is_positive = scores.graph.constant(np.arange(len(decision.shifts)) == decision.positive)
        ranks = where(is_positive, where(shares < decision.threshold, -1, 2), shares)
    return shares, ranks.argmax()


def _close_calls(shares: np.ndarray, decision: Decision | None) -> np.ndarray:
    """The rows whose class a difference within the tolerance could change."""
    if decision is None:
        return np.zeros(len(shares), bool)
    classes = decision.classes(shares)
    is_chosen = np.arange(shares.shape[1]) == classes[:, None]
    nudged = shares + np.where(is_chosen, -1, 1) * 10 * RELATIVE * shares
    return decision.classes(nudged) != classes
