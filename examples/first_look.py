"""A first look at lookalike, on a real table: similar rows, a model, its scores and its reasons.

The table is the Wisconsin diagnostic breast cancer data (Wolberg, Street and Mangasarian), which
scikit-learn ships. Each step is a command that you could type.
"""

import contextlib
import shlex
import tempfile

import polars as pl
from sklearn.datasets import load_breast_cancer

import lookalike as la
from lookalike.cli import main

MEASUREMENTS = ["radius", "texture", "smoothness", "concavity", "symmetry"]


def run(command: str) -> None:
    print(f"\n$ lookalike {command}", flush=True)
    try:
        main(shlex.split(command))
    except SystemExit as end:
        if end.code:
            raise


cancer = load_breast_cancer()
columns = dict(zip(cancer.feature_names, cancer.data.T, strict=True))
table = pl.DataFrame({name: columns[f"worst {name}"] for name in MEASUREMENTS})
table = table.with_columns(diagnosis=cancer.target_names[cancer.target])
table = table.sample(fraction=1, shuffle=True, seed=0)

with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
    la.write_table(table[2:], "biopsies.csv")
    la.write_table(table[:2].drop("diagnosis"), "new.csv")
    run("search biopsies.csv --row 0 -k 3 --target diagnosis")
    run("fit biopsies.csv --target diagnosis -o biopsies.model")
    run("predict biopsies.model new.csv --explain")
