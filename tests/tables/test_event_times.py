import numpy as np
import polars as pl

from lookalike.tables.event_times import event_times


def dates(**spans):
    days = {name: np.linspace(0, span, 200).astype("m8[D]") for name, span in spans.items()}
    return pl.DataFrame({name: np.datetime64("2024-01-01", "us") - n for name, n in days.items()})


def test_a_partys_dates_are_not_the_rows_own():
    assert event_times(dates(paid=90, settled=95, opened=2000, exported=0)) == ["paid", "settled"]
    assert event_times(dates(born=20_000)) == []


def test_gaps_and_a_stray_date_change_nothing():
    paid = dates(paid=90)["paid"].scatter(0, None).scatter(1, np.datetime64("1900", "us").item())
    assert event_times(pl.DataFrame([paid, paid.clear(200).alias("never")])) == ["paid"]
