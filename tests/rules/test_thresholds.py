from datetime import UTC, datetime
from decimal import Decimal

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from lookalike.rules.thresholds import shortest_number, split_between
from lookalike.rules.wording import conditions_text, percent


@pytest.mark.parametrize(
    ("low", "high", "text"),
    [
        (3, 4, "x <= 3"),
        (0, 1, "x <= 0"),
        (-1, 0, "x < 0"),
        (-7.5, 912, "x <= 0"),
        (9999.5, 10000, "x < 10000"),
        (0.1 + 0.2, 0.31, "x < 0.31"),
        (-0.003, -0.001, "x <= -0.002"),
        (6849, 7298, "x <= 7000"),
        (1.7e9 + 1, 1.7e9 + 3, "x <= 1,700,000,002"),
        (1e-300, 3e-300, "x <= 2e-300"),
    ],
)
def test_numbers_read_short(low, high, text):
    assert conditions_text([split_between("x", "number", low, high)]) == text


@pytest.mark.parametrize(
    ("low", "high", "text"),
    [
        ("2021-11-03", "2022-02-01", "2022-01-01"),
        ("2022-09-10 23:59", "2022-09-11 00:00", "2022-09-11"),
        ("2022-09-10", "2022-09-11", "2022-09-11"),
        ("2022-09-10 08:15", "2022-09-10 09:40", "2022-09-10 09:00"),
        ("2022-09-10 08:15:01", "2022-09-10 08:15:02", "2022-09-10 08:15:02"),
        ("1950-03-20", "1950-04-02", "1950-04-01"),
    ],
)
def test_dates_read_round(low, high, text):
    ends = (datetime.fromisoformat(end).replace(tzinfo=UTC).timestamp() for end in (low, high))
    assert conditions_text([split_between("t", "date", *ends)]) == f"t < {text}"


@given(st.floats(allow_nan=False, allow_infinity=False), st.integers(1, 2**40))
def test_a_threshold_parts_any_two_floats(low, steps):
    with np.errstate(over="ignore"):
        high = float(low + steps * abs(np.spacing(low)))
    assume(np.isfinite(high))
    assert low <= shortest_number(low, high) <= high


@given(st.integers(1, 10**5), st.integers(1, 3000))
def test_no_threshold_is_shorter(start, length):
    def digits(number):
        return len(Decimal(str(number)).normalize().as_tuple().digits)

    fewest = min(digits(number) for number in range(start, start + length + 1))
    assert digits(shortest_number(start / 1000, (start + length) / 1000)) == fewest


def test_only_all_and_none_read_as_such():
    shares = [0, 0.00004, 0.5, 0.99999, 1, float("nan")]
    assert list(map(percent, shares)) == ["0%", "0.004%", "50.0%", "99.9%", "100%", "–"]
