import numpy as np
import pytest

from lookalike.kernels.ordering import Entries, sort, sorting_room


@pytest.mark.parametrize("count", [0, 1, 15, 16, 17, 33, 100, 1000])
@pytest.mark.parametrize("ordered_share", [0, 0.8, 1])
def test_sorting_agrees_with_numpy(count, ordered_share):
    random, ordered = np.random.default_rng(count), int(count * ordered_share)
    values = [-np.inf, -1e300, -2, -5e-324, 0, 5e-324, 1, np.nextafter(1, 2), np.inf]
    entries = Entries(random.choice(values, count + 6), random.permutation(count + 6))
    head, whole = slice(3, 3 + ordered), slice(3, 3 + count)

    def sorted_by_numpy(some):
        order = np.arange(count + 6)
        order[some] = 3 + np.lexsort((entries.rows[some], entries.distances[some]))
        return Entries(entries.distances[order], entries.rows[order])

    entries = sorted_by_numpy(head)
    expected = sorted_by_numpy(whole)
    sort(entries, 3, ordered, count, sorting_room(count))
    np.testing.assert_array_equal(entries, expected)
