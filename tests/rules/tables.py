"""Generated tables with known rules in them."""

import numpy as np
import polars as pl


def payments(rows=3000, seed=0, noise=0.0):
    """Fraud is cash from 9000 up, or a new account without a country. `noise` flips labels."""
    rng = np.random.default_rng(seed)
    frame = pl.DataFrame(
        {
            "amount": rng.integers(1, 1200, rows) * 10.0,
            "channel": rng.choice(["card", "cash", "cheque", "wire"], rows),
            "account age": rng.integers(0, 100, rows),
            "country": rng.choice(["CN", "DE", "US", None], rows).tolist(),
            "noise": rng.normal(size=rows),
        }
    )
    planted = frame.select(
        ((pl.col("channel") == "cash") & (pl.col("amount") >= 9000))
        | (pl.col("country").is_null() & (pl.col("account age") < 20))
    ).to_series()
    return frame.with_columns(fraud=(planted.to_numpy() ^ (rng.random(rows) < noise)).astype(int))
