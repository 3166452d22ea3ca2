"""The main rule: average the members, calibrate, and minimize the expected cost."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from costbound.data.batch import Batch
from costbound.data.execution import ChunkSlice
from costbound.maths.argmin import TIE_TOLERANCE, find_argmin, find_argmin_and_near_ties
from costbound.maths.arithmetic import FAST, ORDERED, Arithmetic
from costbound.maths.arrays import BoolArray, FloatArray, IntArray
from costbound.maths.averaging import add_weighted_members, compute_weighted_mean, normalize_members
from costbound.maths.calibration import Calibration
from costbound.maths.cost_matrix import CostMatrix
from costbound.maths.sensitivity import DecisionSensitivity
from costbound.rules.costs import Costs

# Far above the relative rounding error of a float64 risk, even through a steep calibration.
_MAX_ROUNDING_ERROR = 1e-7
_MAX_UNNORMALIZED_SUM_ERROR = 1e-4
# From these sizes, a float32 matrix product saves more than the conversion and near ties cost.
_MIN_FLOAT32_CLASSES = 6
_MIN_FLOAT32_CELLS = 2**15
_EPSILON_BY_ITEMSIZE = {4: 2.0**-23, 8: 2.0**-52}


@dataclass(frozen=True, eq=False)
class ExpectedCostRule:
    """Takes the action with the lowest expected cost.

    Attributes
    ----------
    weights : ndarray of shape (n_members,) or None
        None is the plain average.
    class_weights : ndarray of shape (n_classes,) or None
        Rescales each class's probability to the class priors.
    prices : ndarray of shape (n_actions,) or None
        Added to each action's cost when deciding, to meet a capacity.
    penalties : ndarray of shape (n_actions, n_classes) or None
        Added to each cell when deciding, to meet constraints.
    """

    costs: Costs
    weights: FloatArray | None = None
    calibration: Calibration | None = None
    class_weights: FloatArray | None = None
    prices: FloatArray | None = None
    penalties: FloatArray | None = None

    @cached_property
    def table(self) -> CostMatrix:
        """The costs that the rule minimizes, with its penalties and prices."""
        table = self.costs.table
        if self.penalties is not None:
            table = CostMatrix(table.constant + self.penalties, table.slopes)
        return table if self.prices is None else table.add_prices(self.prices)

    def get_reachable_actions(self) -> BoolArray:
        return self.table.find_reachable_actions(self.costs.require_ranges())

    def adjust_probabilities(
        self, average: FloatArray, arithmetic: Arithmetic = FAST
    ) -> FloatArray:
        """Apply the calibration and the shift to the members' average."""
        if self.calibration is not None:
            average = self.calibration(average, arithmetic)
        if self.class_weights is not None:
            average = average * self.class_weights[:, None]
            average /= arithmetic.sum(average)
        return average

    def compute_probabilities(self, batch: Batch, arithmetic: Arithmetic = FAST) -> FloatArray:
        """Return the probabilities that the rule acts on, with shape (n_classes, n_rows)."""
        return self.adjust_probabilities(
            batch.compute_average(self.weights, arithmetic), arithmetic
        )

    def get_cached_probabilities(self, batch: Batch) -> FloatArray:
        """Return ``compute_probabilities(batch)``, shared by rules that differ only in costs."""
        stages = (id(self.weights), id(self.calibration), id(self.class_weights))
        # Caching the rule keeps its stages alive, so their ids cannot be reused.
        _, probabilities = batch.memoize(
            stages,
            lambda: (self, self.adjust_probabilities(batch.get_cached_average(self.weights))),
        )
        return probabilities

    def choose_actions(self, batch: Batch) -> IntArray:
        """Return each row's action, which does not depend on the rest of the batch."""
        if not self._can_use_raw_predictions(batch):
            return self._choose_in_float64(batch)
        risks, relative_error = self._approximate_risks(batch)
        return self._select_actions(risks, relative_error, batch.take_rows)

    def choose_tiled_actions(self, rows: ChunkSlice) -> IntArray:
        """Return ``choose_actions(rows.make_batch())`` tile by tile, if ``is_linear``."""
        shape = rows.chunk.shape
        weights = np.ones(shape.member_count) if self.weights is None else self.weights
        total, sum_error, tile_error = None, 0.0, 0.0
        for members, tile in rows.iter_tiles():
            predictions = tile.raw_predictions
            if tile.max_sum_error < _MAX_UNNORMALIZED_SUM_ERROR:
                sum_error = max(sum_error, tile.max_sum_error)
            else:
                predictions = normalize_members(predictions)
            error = _bound_rounding_error(predictions.itemsize, shape.class_count, len(predictions))
            tile_error = max(tile_error, error)
            total = add_weighted_members(total, predictions, weights[members])
        assert total is not None
        risks = self._get_scaled_matrix(8, shape.class_order) @ total
        total_error = _bound_rounding_error(8, shape.class_count, shape.member_count)
        relative_error = sum_error + tile_error + total_error
        return self._select_actions(risks, relative_error, rows.take_predictions)

    def compute_sensitivity(self, batch: Batch) -> DecisionSensitivity:
        # The result outlives the call, so it must not be a view of the caller's arrays.
        probabilities = self.get_cached_probabilities(batch).copy()
        actions = self.choose_actions(batch)
        return DecisionSensitivity(self.table, probabilities, batch.cost_data.copy(), actions)

    def _select_actions(
        self, risks: FloatArray, relative_error: float, take_rows: Callable[[IntArray], Batch]
    ) -> IntArray:
        """Take the minimum, and recompute at the next precision where rounding could change it."""
        actions, near_tie_indices = find_argmin_and_near_ties(risks, relative_error)
        if near_tie_indices is not None:
            is_coarse = relative_error > _MAX_ROUNDING_ERROR
            choose_actions = self._choose_in_float64 if is_coarse else self._choose_in_fixed_order
            actions[near_tie_indices] = choose_actions(take_rows(near_tie_indices))
        return actions

    def _choose_in_float64(self, batch: Batch) -> IntArray:
        probabilities = self.get_cached_probabilities(batch)
        risks = self.table.compute_shifted_risks(probabilities, batch.cost_data, FAST)
        return self._select_actions(risks, _MAX_ROUNDING_ERROR, batch.take_rows)

    def _choose_in_fixed_order(self, batch: Batch) -> IntArray:
        """Unlike that of BLAS, this rounding does not depend on the batch."""
        probabilities = self.compute_probabilities(batch, ORDERED)
        risks = self.table.compute_shifted_risks(probabilities, batch.cost_data, ORDERED)
        return find_argmin(risks)

    @cached_property
    def is_linear(self) -> bool:
        """Whether the risks are one constant matrix times the members' average."""
        return self.calibration is None and self.class_weights is None and not self.costs.columns

    def _can_use_raw_predictions(self, batch: Batch) -> bool:
        if not self.is_linear:
            return False
        if len(batch.raw_predictions) == 1:
            return True
        is_nearly_normalized = batch.max_sum_error < _MAX_UNNORMALIZED_SUM_ERROR
        return is_nearly_normalized and not batch.has_cached_average(self.weights)

    @cached_property
    def _scaled_matrix_by_itemsize(self) -> dict[int, FloatArray]:
        scaled = self.table.excess_costs / (self.table.excess_costs.max() or 1.0)
        return {8: scaled, 4: scaled.astype(np.float32)}

    def _get_scaled_matrix(self, itemsize: int, class_order: IntArray | None) -> FloatArray:
        """Return the excess costs, scaled to at most 1, with the classes in the input's order."""
        matrix = self._scaled_matrix_by_itemsize[itemsize]
        return matrix if class_order is None else matrix.take(class_order.argsort(), axis=1)

    def _approximate_risks(self, batch: Batch) -> tuple[FloatArray, float]:
        """Return risks, up to scale, from the unnormalized input; and their relative error."""
        predictions = batch.raw_predictions
        member_count, class_count, _ = predictions.shape
        mean = compute_weighted_mean(predictions, self.weights)
        if class_count >= _MIN_FLOAT32_CLASSES and mean.size >= _MIN_FLOAT32_CELLS:
            mean = mean.astype(np.float32, copy=False)
        error = _bound_rounding_error(mean.itemsize, class_count, member_count)
        if member_count > 1:
            error += batch.max_sum_error
        return self._get_scaled_matrix(mean.itemsize, batch.class_order) @ mean, error


def _bound_rounding_error(itemsize: int, class_count: int, member_count: int) -> float:
    """Bound the relative error of a risk, including the tolerance for ties."""
    operation_count = 2 * class_count + member_count + 4
    return TIE_TOLERANCE + _EPSILON_BY_ITEMSIZE[itemsize] * operation_count
