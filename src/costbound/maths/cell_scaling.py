"""The saving from deciding again, as one cell of a cost table is multiplied by a factor.

Scaling a cell moves one action's risk linearly. A row therefore changes its action at no more
than one factor, and the saving at every factor is a cumulative sum over those breakpoints.
"""

from typing import NamedTuple

import numpy as np

from costbound.maths.arrays import FloatArray


class RowSwitches(NamedTuple):
    """What each row would gain from its one alternative action. All have shape ``(rows,)``.

    At factor ``f``, a row switches if ``risk_gaps + (f - 1) * risk_slopes < 0``, and then saves
    ``savings + (f - 1) * saving_slopes``. ``risk_gaps`` is non-negative.
    """

    risk_gaps: FloatArray
    risk_slopes: FloatArray
    savings: FloatArray
    saving_slopes: FloatArray


def compute_switch_savings(switches: RowSwitches, factors: FloatArray) -> FloatArray:
    """Return the summed saving of the rows that switch, at each of the sorted ``factors``."""
    total_savings = np.zeros(len(factors))
    for direction in (1, -1):
        # The distance from factor 1 in this direction, in increasing order.
        distances = direction * (factors[::direction] - 1)
        closing_rates = -direction * switches.risk_slopes
        rows = np.flatnonzero(switches.risk_gaps < closing_rates * max(distances[-1], 0))
        breakpoints = switches.risk_gaps[rows] / closing_rates[rows]
        first_indices = np.searchsorted(distances, breakpoints, side="right")
        savings, slopes = (
            np.bincount(first_indices, values[rows], len(factors) + 1)[:-1].cumsum()[::direction]
            for values in (switches.savings, switches.saving_slopes)
        )
        total_savings += savings + (factors - 1) * slopes
    return total_savings


def find_stable_range(
    factors: FloatArray, kept_costs: FloatArray, best_costs: FloatArray, tolerance: float
) -> tuple[float, float]:
    """Return the run of factors around 1 with a relative excess cost below ``tolerance``."""
    excess_costs = kept_costs - best_costs
    unstable = factors[(excess_costs > 0) & (excess_costs >= tolerance * np.abs(best_costs))]
    is_above_low = factors > unstable[unstable < 1].max(initial=-np.inf)
    is_below_high = factors < unstable[unstable > 1].min(initial=np.inf)
    stable = factors[is_above_low & is_below_high]
    return float(stable[0]), float(stable[-1])
