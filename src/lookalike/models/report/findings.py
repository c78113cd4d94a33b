"""Everything that a report shows, from one split of the rows."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from lookalike import extras
from lookalike.models.backend import BACKENDS, Training, backend_named
from lookalike.models.decision import Decision
from lookalike.models.evaluation import Evaluation
from lookalike.models.fitting import Trial, judge, prepare, try_on
from lookalike.models.leaks import Leak, warn_of_leaks
from lookalike.models.rules import RulesBackend
from lookalike.models.splits import other_rows
from lookalike.progress import Progress
from lookalike.rules import RuleSet
from lookalike.rules.growing import grow_tree
from lookalike.rules.trees import Tree
from lookalike.rules.wording import counted
from lookalike.tables import Table, Target
from lookalike.tables.names import as_names

NEED_TORCH = ("net", "seqone")
TOP_CASES, LOOKALIKES = 10, 5


@dataclass(frozen=True, eq=False)
class TopCases:
    """The held-out rows that one model scores highest."""

    model: str
    rows: np.ndarray  # places among the labelled rows
    scores: np.ndarray
    said: np.ndarray | None  # the class that each score is the probability of
    lookalikes: pl.DataFrame  # as `explain` gives them
    columns: list[str]  # the most important first


@dataclass(frozen=True, eq=False)
class Findings:
    training: Training
    held_out: np.ndarray
    how: str  # the held-out rows were chosen
    leaks: list[Leak]
    evaluations: dict[str, Evaluation]
    descriptions: dict[str, str]
    rules: RuleSet | None
    tree: Tree
    top: TopCases | None


def investigate(
    table: Table,
    target: str,
    models: Iterable[str] | None,
    seed: int,
    progress: Progress,
    **options: Any,
) -> Findings:
    asked = as_names(models)
    for name in asked:
        backend_named(name)  # refuses an unknown one before the work
    training, folds, how = prepare(table, target, seed=seed, progress=progress, **options)
    held = folds[0]
    leaks = warn_of_leaks(training, seed)

    evaluations, descriptions, rules, top = {}, {}, None, None
    for name in asked or suitable_models(training.target):
        trial = try_on(backend_named(name), training, held, seed=seed, progress=progress)
        decision, evaluations[name] = judge(training, held, [trial], seed)
        descriptions[name] = trial.backend.describe()
        if isinstance(trial.backend, RulesBackend):
            rules = trial.backend.refit(training).rules
            descriptions[name] = counted(len(rules), "rule")
        if top is None:
            top = _top_cases(name, trial, decision, training, held)
    seen = training.take(other_rows(len(training), held))
    tree = grow_tree(seen.features, seen.y, seen.schema, seen.target, seed=seed)
    return Findings(training, held, how, leaks, evaluations, descriptions, rules, tree, top)


def suitable_models(target: Target) -> list[str]:
    names = [name for name in BACKENDS if name not in NEED_TORCH or extras.installed("torch")]
    return [name for name in names if name != "rules" or not target.is_regression]


def _top_cases(
    name: str, trial: Trial, decision: Decision | None, training: Training, held: np.ndarray
) -> TopCases | None:
    """Without a positive class, a row's score is the probability of its likeliest one."""
    if trial.backend.cases is None:
        return None
    scores, said = trial.scores, None
    if decision:
        chances, positive = decision.probabilities(scores), training.target.positive_code
        said = chances.argmax(1) if positive is None else np.full(len(held), positive)
        scores = chances[np.arange(len(held)), said]
    top = np.argsort(-scores, kind="stable")[:TOP_CASES]
    lookalikes = trial.backend.explain(training.features[held[top]], LOOKALIKES)
    columns = trial.backend.cases.features.columns
    return TopCases(
        name, held[top], scores[top], None if said is None else said[top], lookalikes, columns
    )
