"""A cost matrix whose cells are affine functions of data columns."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from costbound.maths.arithmetic import Arithmetic
from costbound.maths.arrays import Array, BoolArray, FloatArray, IntArray


@dataclass(frozen=True, eq=False)
class CostMatrix:
    """``cost[a, y] = constant[a, y] + sum_c slopes[c, a, y] * data[c]``.

    ``data`` is ``(columns, rows)`` and ``ranges`` is ``(columns, 2)`` throughout.
    """

    constant: FloatArray
    slopes: FloatArray

    def add_prices(self, prices: FloatArray) -> CostMatrix:
        return CostMatrix(self.constant + prices[:, None], self.slopes)

    def select_actions(self, actions: Array) -> CostMatrix:
        return CostMatrix(self.constant[actions], self.slopes[:, actions])

    @cached_property
    def excess_costs(self) -> FloatArray:
        """``constant`` minus each class's minimum, so that risks are sums of non-negative terms."""
        shifted: FloatArray = self.constant - self.constant.min(axis=0)
        return shifted

    def compute_class_costs(self, label: int, data: FloatArray) -> FloatArray:
        """Return each action's cost for each row, if the true class is ``label``."""
        costs: FloatArray = self.constant[:, label, None]
        for slope, column in zip(self.slopes, data, strict=True):
            if slope[:, label].any():
                costs = costs + slope[:, label, None] * column
        return costs

    def compute_shifted_risks(
        self, probabilities: FloatArray, data: FloatArray, arithmetic: Arithmetic
    ) -> FloatArray:
        """Return each action's expected excess over the minimum cost of the true class."""
        if not len(self.slopes):
            return arithmetic.matmul(self.excess_costs, probabilities)
        risks = np.zeros((len(self.constant), probabilities.shape[1]))
        for label, class_probabilities in enumerate(probabilities):
            costs = self.compute_class_costs(label, data)
            risks += (costs - costs.min(axis=0)) * class_probabilities
        return risks

    def compute_risks(
        self, probabilities: FloatArray, data: FloatArray, arithmetic: Arithmetic
    ) -> FloatArray:
        """Return each action's expected cost, as ``(actions, rows)``."""
        risks = arithmetic.matmul(self.constant, probabilities)
        for slope, column in zip(self.slopes, data, strict=True):
            risks += arithmetic.matmul(slope, probabilities) * column
        return risks

    def compute_cell_indices(self, actions: IntArray, labels: IntArray) -> IntArray:
        """Return each row's index in the flattened ``(actions, classes)`` matrix."""
        cells = actions.astype(np.intp)
        cells *= self.constant.shape[1]
        cells += labels
        return cells

    def compute_realized_costs(
        self, actions: IntArray, labels: IntArray, data: FloatArray
    ) -> FloatArray:
        """Return the cost of each row's action under its label."""
        cells = self.compute_cell_indices(actions, labels)
        costs: FloatArray = self.constant.take(cells)
        for slope, column in zip(self.slopes, data, strict=True):
            costs += slope.take(cells) * column
        return costs

    def compute_action_costs(self, actions: IntArray, data: FloatArray) -> FloatArray:
        """Return the cost of each row's action under every class, as ``(classes, rows)``."""
        costs: FloatArray = self.constant.T.take(actions, axis=1)
        for slope, column in zip(self.slopes, data, strict=True):
            costs += slope.T.take(actions, axis=1) * column
        return costs

    def compute_cell_ranges(self, ranges: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return each cell's minimum and maximum, rounded as in ``compute_realized_costs``."""
        low = high = self.constant
        for slope, (column_low, column_high) in zip(self.slopes, ranges, strict=True):
            low = low + np.minimum(slope * column_low, slope * column_high)
            high = high + np.maximum(slope * column_low, slope * column_high)
        return low, high

    def subtract_action_costs(self, action: int) -> CostMatrix:
        """Return the matrix of each action's cost minus the cost of ``action``."""
        return CostMatrix(
            self.constant - self.constant[action], self.slopes - self.slopes[:, action, None]
        )

    def find_reachable_actions(self, ranges: FloatArray) -> BoolArray:
        """Return a mask of the actions that are not strictly dominated throughout ``ranges``."""
        low, high = self.compute_cell_ranges(ranges)
        # The margin is much larger than both the tie tolerance and the cells' rounding error.
        margin = 1e-6 * (high - low.min(axis=0)) + 1e-13 * np.maximum(abs(low), abs(high))
        reachable: BoolArray = (high == low.min(axis=0)).any(axis=1)
        for action in np.flatnonzero(~reachable):
            _, max_differences = self.subtract_action_costs(int(action)).compute_cell_ranges(ranges)
            dominates_action = (max_differences < -margin).all(axis=1)
            reachable[action] = not dominates_action.any()
        return reachable

    def compute_max_difference(self, ranges: FloatArray) -> float:
        """Return the maximum difference between two actions' costs on one row."""
        if not len(self.slopes):
            return float(self.excess_costs.max())
        maxima = []
        for action in range(len(self.constant)):
            _, max_differences = self.subtract_action_costs(action).compute_cell_ranges(ranges)
            maxima.append(float(max_differences.max()))
        return max(maxima)
