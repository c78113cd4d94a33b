"""Seeded rows and queries of the kinds that break searches."""

import numpy as np


def _outliers(random, values):
    hit = random.random(values.shape) < 0.01
    return np.where(hit, values * 10.0 ** random.integers(1, 30, values.shape), values)


def _one_column(random, values):
    return values * np.where(np.arange(values.shape[1]) == 0, 1e6, 1)


def _far_groups(random, values):
    return values + random.choice([0, 0, 1e4, -1e8], (len(values), 1))


def _flat(random, values):
    return values[:, :2] @ random.standard_normal((min(2, values.shape[1]), values.shape[1]))


KINDS = {
    "normal": lambda random, values: values,
    "offset": lambda random, values: values + 1.7e9,
    "tiny": lambda random, values: values * 1e-305,
    "subnormal": lambda random, values: values * 1e-321,
    "huge": lambda random, values: values * 1e305,
    "all scales": lambda random, values: (
        values * 10.0 ** random.uniform(-300, 300, (len(values), 1))
    ),
    "outliers": _outliers,
    "heavy tails": lambda random, values: values / random.standard_normal(values.shape),
    "ties": lambda random, values: np.round(values),
    "signs": lambda random, values: np.sign(values),
    "duplicates": lambda random, values: values[random.integers(0, 5, len(values)) % len(values)],
    "near duplicates": lambda random, values: values[np.arange(len(values)) // 9] + 1e-9 * values,
    "mostly zero": lambda random, values: values * (values > 1.5),
    "constant": lambda random, values: values * 0 + 3,
    "one column": _one_column,
    "far groups": _far_groups,
    "flat": _flat,
}


def case(kind, seed, rows, width, queries):
    """Queries and rows. The last query is a row, and the one before lies far outside them."""
    random = np.random.default_rng(seed)
    values = random.permutation(
        KINDS[kind](random, random.standard_normal((rows + queries, width)))
    )
    values[queries - 1] = values[-1]
    if queries > 2:
        values[queries - 2] = np.clip(values[queries - 2], -1e300, 1e300) * 300
    return values[:queries], values[queries:]
