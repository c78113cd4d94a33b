"""The tables that the models are measured on, and LightGBM as their baseline.

`MAIN` are six real tables of 13,000 to 49,000 rows. `OTHER` are small, wide and generated ones.
Every fifth row is a test row. With `validation=True` the test rows are put aside and the same
cut is made in the training rows: defaults are chosen on that split only.
"""

import json
import time
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from sklearn import datasets, metrics

from benchmarks import data

MAIN = ("ibm-aml", "adult", "bank", "credit", "letter", "housing")
REGRESSIONS = {"housing", "housing-1k", "diabetes", "air-quality", "friedman", "wide-linear"}


class Problem(NamedTuple):
    name: str
    train: pl.DataFrame
    test: pl.DataFrame
    target: str
    task: str  # "classification" or "regression"

    def score(self, answers: np.ndarray) -> float:
        """ROC AUC, accuracy or R², of predicted numbers or of the sorted classes' probabilities."""
        truth = self.test[self.target].to_numpy()
        if self.task == "regression":
            return float(metrics.r2_score(truth, answers))
        classes = np.unique(self.train[self.target].to_numpy())
        if len(classes) == 2:
            return float(metrics.roc_auc_score(truth == classes[1], answers[:, 1]))
        return float(np.mean(classes[answers.argmax(1)] == truth))

    def score_model(self, model: Any) -> float:
        """The score of a fitted table model, whatever the order of its classes."""
        if self.task == "regression":
            return self.score(model.predict(self.test))
        return self.score(model.predict_proba(self.test)[:, np.argsort(model.classes_)])


def problem(name: str, validation: bool = False) -> Problem:
    frame, target = OTHER[name]() if name in OTHER else data.table(name)
    train, test = data.split(frame)
    if validation:
        train, test = data.split(train)
    task = "regression" if name in REGRESSIONS else "classification"
    return Problem(name, train, test, target, task)


def lightgbm_answers(case: Problem, **settings: Any) -> np.ndarray:
    """What LightGBM says of the test rows, with text columns as its own categories."""
    import lightgbm

    features = pl.concat([case.train, case.test]).drop(case.target)
    text = [number for number, dtype in enumerate(features.dtypes) if dtype == pl.String]
    coded = features.with_columns(pl.col(pl.String).rank("dense"), pl.col(pl.Datetime).dt.epoch())
    rows = coded.cast(pl.Float64).to_numpy()
    train, test = rows[: len(case.train)], rows[len(case.train) :]
    regression = case.task == "regression"
    model = (lightgbm.LGBMRegressor if regression else lightgbm.LGBMClassifier)(
        verbose=-1, **settings
    )
    model.fit(train, case.train[case.target].to_numpy(), categorical_feature=text)
    return model.predict(test) if regression else model.predict_proba(test)


def lightgbm_score(case: Problem) -> tuple[float, float]:
    """The score of LightGBM's defaults, and its seconds. Cached after one run."""
    path = data.CACHE / f"lightgbm-{case.name}-{len(case.train)}.json"
    if not path.exists():
        start = time.perf_counter()
        answers = lightgbm_answers(case)
        seconds = time.perf_counter() - start
        data.CACHE.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps([case.score(answers), seconds]))
    score, seconds = json.loads(path.read_text())
    return score, seconds


def _generated(make: Callable[..., Any], **settings: Any) -> tuple[pl.DataFrame, str]:
    rows, labels = make(**settings)
    order = np.random.default_rng(0).permutation(len(rows))
    return pl.from_numpy(rows[order], orient="row").with_columns(y=labels[order]), "y"


def _sample(name: str, rows: int, noise: int = 0) -> tuple[pl.DataFrame, str]:
    """Some rows of a real table, with `noise` more columns that say nothing."""
    frame, target = data.table(name)
    rng = np.random.default_rng(0)
    extra = {f"noise {number}": rng.normal(size=rows) for number in range(noise)}
    return frame[rng.permutation(len(frame))[:rows]].with_columns(**extra), target


def _air_quality() -> tuple[pl.DataFrame, str]:
    path = data.DATA / "messy-airquality" / "AirQualityUCI.csv"
    frame = pl.read_csv(path, separator=";", decimal_comma=True, infer_schema_length=None)
    numbers = frame.select(pl.selectors.numeric().cast(pl.Float64).replace(-200, None))
    return numbers.drop_nulls("CO(GT)"), "CO(GT)"


_bundled = partial(_generated, return_X_y=True)
_seeded = partial(_generated, random_state=0)

OTHER: dict[str, Callable[[], tuple[pl.DataFrame, str]]] = {
    "iris": partial(_bundled, datasets.load_iris),
    "wine": partial(_bundled, datasets.load_wine),
    "breast-cancer": partial(_bundled, datasets.load_breast_cancer),
    "digits": partial(_bundled, datasets.load_digits),
    "diabetes": partial(_bundled, datasets.load_diabetes),
    "shuttle": partial(data.table, "shuttle"),
    "air-quality": _air_quality,
    "ibm-aml-1k": partial(_sample, "ibm-aml", 1000),
    "adult-1k": partial(_sample, "adult", 1000),
    "bank-2k": partial(_sample, "bank", 2000),
    "credit-1k": partial(_sample, "credit", 1000),
    "letter-2k": partial(_sample, "letter", 2000),
    "housing-1k": partial(_sample, "housing", 1000),
    "wide-adult": partial(_sample, "adult", 3000, noise=200),
    "wide-clusters": partial(
        _seeded,
        datasets.make_classification,
        n_samples=2000,
        n_features=300,
        n_informative=8,
        n_redundant=12,
        n_clusters_per_class=4,
    ),
    "wide-linear": partial(
        _seeded, datasets.make_regression, n_samples=600, n_features=200, n_informative=15, noise=60
    ),
    "friedman": partial(_seeded, datasets.make_friedman1, n_samples=2000, n_features=30, noise=1),
}
