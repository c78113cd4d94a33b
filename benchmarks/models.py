"""Table models against LightGBM's defaults.

python -m benchmarks.models main     # six real tables
python -m benchmarks.models other    # small, wide and generated tables
python -m benchmarks.models large    # 5,000,000 generated payments, through the commands
python -m benchmarks.models large-lightgbm
"""

import argparse
import time
import warnings
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.metrics import average_precision_score

import lookalike as la
from benchmarks import data, payments, tabular
from benchmarks.costs import command_cost

# name: (settings, columns left out). With positives this rare LightGBM's defaults do badly, so it
# also runs with a penalty on its leaves and without the 400,000 accounts.
LIGHTGBM_RUNS = {
    "regularised": ({"n_estimators": 150, "reg_lambda": 10}, ["Account", "Account_duplicated_0"]),
    "defaults": ({}, []),
}


def compare(names: list[str], model: str, validation: bool) -> None:
    warm = tabular.problem("iris")
    la.fit(warm.train, warm.target, model)
    print("| table | rows | columns | score | LightGBM | fit, s |\n|---|--:|--:|--:|--:|--:|")
    scores = []
    for name in names:
        case = tabular.problem(name, validation)
        start = time.perf_counter()
        fitted = la.fit(case.train, case.target, model, task=case.task)
        seconds = time.perf_counter() - start
        scores.append((case.score_model(fitted), tabular.lightgbm_score(case)[0]))
        shape = f"{len(case.train):,} | {case.train.width - 1}"
        print(f"| {name} | {shape} | {scores[-1][0]:.4f} | {scores[-1][1]:.4f} | {seconds:.1f} |")
    print("| mean | | | {:.4f} | {:.4f} | |".format(*np.mean(scores, 0)))


def large(rows: int, model: str) -> None:
    train, test = _payments_file(rows, seed=0), _payments_file(1_000_000, seed=1)
    fitted, scored = data.CACHE / "payments.model", data.CACHE / "payments-scores.parquet"
    seconds, memory = command_cost(
        "fit", train, "--target", payments.TARGET, "--model", model, "-o", fitted
    )
    print(f"fit: {seconds:.0f} s, {memory / 1e9:.2f} GB")
    seconds, memory = command_cost("predict", fitted, test, "-o", scored)
    chances = pl.read_parquet(scored)["probability_1"].to_numpy()
    truth = pl.read_csv(test, columns=[payments.TARGET]).to_series().to_numpy()
    print(f"predict: {len(truth) / seconds:,.0f} rows/s, {memory / 1e9:.2f} GB")
    print(f"average precision: {average_precision_score(truth, chances):.4f}")
    print(f"distinct scores: {len(np.unique(chances)):,} of {len(chances):,}")
    print(f"mean probability: {chances.mean():.5f}; share of positives: {truth.mean():.5f}")


def large_lightgbm(rows: int) -> None:
    """LightGBM also gets the hour of the day, which a pattern depends on."""
    frames = [
        payments.payments(count, seed).with_columns(hour=pl.col("Timestamp").dt.hour())
        for seed, count in enumerate([rows, 1_000_000])
    ]
    for name, (settings, left_out) in LIGHTGBM_RUNS.items():
        train, test = (frame.drop(left_out) for frame in frames)
        case = tabular.Problem("payments", train, test, payments.TARGET, "classification")
        chances = tabular.lightgbm_answers(case, **settings)[:, 1]
        precision = average_precision_score(test[payments.TARGET], chances)
        print(f"LightGBM, {name}: average precision {precision:.4f}", flush=True)


def _payments_file(rows: int, seed: int) -> Path:
    path = data.CACHE / f"payments-{rows}-{seed}.csv"
    if not path.exists():
        data.CACHE.mkdir(parents=True, exist_ok=True)
        payments.payments(rows, seed).write_csv(path, datetime_format="%Y/%m/%d %H:%M")
    return path


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("suite", choices=["main", "other", "large", "large-lightgbm"])
    parser.add_argument("tables", nargs="*", help="only these tables")
    parser.add_argument("--model", default="knn")
    parser.add_argument("--rows", type=int, default=5_000_000, help="of the large suites")
    parser.add_argument("--validation", action="store_true", help="leave the test rows aside")
    options = parser.parse_args()
    warnings.filterwarnings("ignore", ".* gives the target away")
    if options.suite == "large":
        large(options.rows, options.model)
    elif options.suite == "large-lightgbm":
        large_lightgbm(options.rows)
    else:
        names = tabular.MAIN if options.suite == "main" else tabular.OTHER
        compare(options.tables or list(names), options.model, options.validation)


if __name__ == "__main__":
    main()
