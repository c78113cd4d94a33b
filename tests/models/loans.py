"""A generated table with a known rule, and models of it that many tests share."""

from functools import cache

import numpy as np
import polars as pl

import lookalike as la

CITIES = ["北京", "上海", "Köln", "Lyon"]


def loans(rows, seed=0):
    """`risk` depends on 收入, city and the hour of `when`. `noise` and `case_id` say nothing."""
    rng = np.random.default_rng(seed)
    income, city = rng.lognormal(10, 1, rows), rng.integers(4, size=rows)
    minutes = rng.integers(60 * 24 * 60, size=rows)
    risk = -2.5 * (np.log(income) - 10) + 3 * (city == 0) + 2 * (minutes % 1440 < 360) - 2
    return pl.DataFrame(
        {
            "case_id": [f"C{seed}-{row:06}" for row in range(rows)],
            "收入": pl.Series(income.round(2)).scatter(np.arange(7, rows, 50), None),
            "city": [CITIES[number] for number in city],
            "when": np.datetime64("2024-01-01", "us") + minutes.astype("m8[m]"),
            "noise": rng.normal(size=rows),
            "risk": risk,
            "late": np.where(risk + rng.logistic(size=rows) > 0, "yes", "no"),
            "grade": np.array(["A", "B", "C"])[np.digitize(risk, [-2, 1])],
        }
    )


def others(target):
    return [name for name in ("risk", "late", "grade") if name != target]


@cache
def fitted(target):
    return la.fit(loans(2000), target, ignore=others(target))
