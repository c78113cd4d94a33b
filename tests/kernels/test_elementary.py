import numpy as np
import pytest

from lookalike.kernels import isa
from lookalike.kernels.elementary import power
from lookalike.kernels.routines import Doubles, Float, Int, Routine
from lookalike.kernels.vectors import loop


@pytest.mark.parametrize("exponent", [0.01, 0.5, 1, 2.7, 100])
def test_powers_are_numpys(exponent):
    def raise_all(values: Doubles, count: Int, by: Float) -> None:
        for i in loop(0, count):
            values[i] = power(values[i], by)

    values = np.concatenate([[0, 1, 5e-324], np.linspace(0, 2, 999), np.logspace(-320, 3, 999)])
    expected = values**exponent
    Routine(isa.current(), raise_all)(values, len(values), exponent)
    usual = expected > 1e-10
    np.testing.assert_allclose(values[usual], expected[usual], 2e-13)
    np.testing.assert_allclose(values, expected, 1e-12, 1e-323)
    assert values[:2].tolist() == [0, 1]
