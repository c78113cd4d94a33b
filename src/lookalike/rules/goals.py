"""What a set of rules is mined for.

A goal values a set by the positives (`hits`) and negatives (`misses`) that it covers, and by its
`size` in conditions, each of which costs `price`. It takes numbers or arrays.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

# Standard errors of precision to keep in hand. Each condition was picked for looking good on
# these rows, so a larger set needs more. Chosen so that precision holds on validation rows.
MARGIN, MARGIN_A_CONDITION = 1.0, 0.2
# Among few rows, a condition can also dodge the odd negative by luck. So each one costs this many
# positives, times the share of negatives allowed, times the table's noise: 1 less its rules' F1.
# A table with many positives has no such luck, and needs its larger sets.
LUCK, FEW_POSITIVES = 16, 200
SHORTFALL = 6  # positives that each one short of the precision costs a lenient goal


@dataclass(frozen=True)
class BestF1:
    positives: float
    price: float

    def worth(self, hits: Any, misses: Any, size: Any) -> Any:
        return 2 * hits / (self.positives + hits + misses) - self.price * size

    def break_even(self, hits: float, misses: float) -> float:
        """The precision above which further rows improve a set."""
        return hits / (self.positives + hits + misses)

    def stages(self) -> list[Self]:
        return [self]


@dataclass(frozen=True)
class RecallAtPrecision:
    """Recall while precision holds. Once it fails the worth is below zero or, if lenient, fined."""

    positives: float
    price: float
    precision: float
    noise: float
    lenient: bool = False

    def worth(self, hits: Any, misses: Any, size: Any) -> Any:
        needed = self.precision * (hits + misses)
        error = np.sqrt(needed * (1 - self.precision))
        few = FEW_POSITIVES / (FEW_POSITIVES + self.positives)
        luck = LUCK * (1 - self.precision) * self.noise * few * size
        spare = hits - needed - error * (MARGIN + MARGIN_A_CONDITION * size) - luck
        kept = (
            hits + SHORTFALL * np.minimum(spare, 0)
            if self.lenient
            else np.where(spare < 0, spare, hits)
        )
        return kept / self.positives - self.price * size

    def break_even(self, hits: float, misses: float) -> float:
        """Rows a little under the bar still pay, as the set's best rows leave some to spare."""
        return self.precision * 0.9

    def stages(self) -> list[Self]:
        """A new rule cannot climb a wall, so it is first polished on a slope."""
        return [replace(self, lenient=True), self]


Goal = BestF1 | RecallAtPrecision
