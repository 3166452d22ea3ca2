"""Per-row values whose range is known before the data are read. A new quantity goes here."""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from costbound.data.batch import Batch
from costbound.evaluation.accumulators import ActionCache
from costbound.evaluation.cells import CellCounter
from costbound.evaluation.estimates import ClassRanges
from costbound.maths.arrays import FloatArray
from costbound.maths.averaging import compute_weighted_mean
from costbound.rules.base import DecisionRule
from costbound.rules.costs import Costs
from costbound.rules.expected_cost import ExpectedCostRule
from costbound.rules.losses import Bounds, Loss


class Metric(Protocol):
    @property
    def ranges(self) -> ClassRanges:
        """The range of the value under each class. It must not depend on the data."""

    @property
    def cell_counter(self) -> CellCounter | None:
        """A counter whose cells determine the value, if any. It avoids computing it by row."""

    def compute_values(self, batch: Batch, actions: ActionCache) -> FloatArray: ...


@dataclass(frozen=True, eq=False)
class Cost:
    """The realized cost of a rule's action.

    Unless ``uses_full_range`` is set, the range omits the actions that the rule cannot take.
    """

    rule: DecisionRule
    costs: Costs
    uses_full_range: bool = False

    @cached_property
    def ranges(self) -> ClassRanges:
        table = self.costs.table
        if not self.uses_full_range:
            table = table.select_actions(self.rule.get_reachable_actions())
        low, high = table.compute_cell_ranges(self.costs.require_ranges())
        return ClassRanges(low.min(axis=0), high.max(axis=0))

    @property
    def cell_counter(self) -> CellCounter | None:
        return None if self.costs.columns else CellCounter(self.rule, self.costs)

    def compute_values(self, batch: Batch, actions: ActionCache) -> FloatArray:
        chosen = actions.get_actions(self.rule)
        return self.costs.table.compute_realized_costs(chosen, batch.labels, batch.cost_data)

    def compute_class_values(self, batch: Batch, actions: ActionCache) -> FloatArray:
        return self.costs.table.compute_action_costs(
            actions.get_actions(self.rule), batch.cost_data
        )


@dataclass(frozen=True, eq=False)
class CostDifference:
    """The cost of ``rule`` minus the cost of ``baseline``."""

    rule: DecisionRule
    baseline: DecisionRule
    costs: Costs
    cell_counter = None

    @cached_property
    def ranges(self) -> ClassRanges:
        max_difference = self.costs.table.compute_max_difference(self.costs.require_ranges())
        return ClassRanges.from_constant(-max_difference, max_difference, len(self.costs.classes))

    def compute_values(self, batch: Batch, actions: ActionCache) -> FloatArray:
        costs = Cost(self.rule, self.costs).compute_values(batch, actions)
        baseline_costs = Cost(self.baseline, self.costs).compute_values(batch, actions)
        # Only the rounding of costs by row can exceed the range.
        return np.asarray(np.clip(costs - baseline_costs, *self.ranges.get_envelope()))

    def compute_class_values(self, batch: Batch, actions: ActionCache) -> FloatArray:
        differences = Cost(self.rule, self.costs).compute_class_values(batch, actions)
        differences -= Cost(self.baseline, self.costs).compute_class_values(batch, actions)
        return differences


@dataclass(frozen=True, eq=False)
class PredictedCost:
    """The expected cost of a rule's action under the rule's own probabilities."""

    rule: ExpectedCostRule
    cell_counter = None

    @cached_property
    def ranges(self) -> ClassRanges:
        return ClassRanges.from_constant(*Cost(self.rule, self.rule.costs).ranges.get_envelope(), 1)

    def compute_values(self, batch: Batch, actions: ActionCache) -> FloatArray:
        costs = Cost(self.rule, self.rule.costs).compute_class_values(batch, actions)
        values = np.einsum("kn,kn->n", self.rule.get_cached_probabilities(batch), costs)
        return np.asarray(values.clip(*self.ranges.get_envelope()))


@dataclass(frozen=True, eq=False)
class Negated:
    metric: Metric
    cell_counter = None

    @property
    def ranges(self) -> ClassRanges:
        return ClassRanges(-self.metric.ranges.high, -self.metric.ranges.low)

    def compute_values(self, batch: Batch, actions: ActionCache) -> FloatArray:
        return -self.metric.compute_values(batch, actions)


@dataclass(frozen=True, eq=False)
class ActionRate:
    """1 where a rule takes ``action``, and otherwise 0."""

    rule: DecisionRule
    costs: Costs
    action: int

    @cached_property
    def ranges(self) -> ClassRanges:
        return ClassRanges.from_constant(0.0, 1.0, len(self.costs.classes))

    @property
    def cell_counter(self) -> CellCounter:
        return CellCounter(self.rule, self.costs)

    def compute_values(self, batch: Batch, actions: ActionCache) -> FloatArray:
        return np.asarray(actions.get_actions(self.rule) == self.action, dtype=np.float64)


@dataclass(frozen=True, eq=False)
class AverageLoss:
    """The loss of the members' average, after it is clipped to ``bounds``."""

    loss: Loss
    weights: FloatArray | None
    bounds: Bounds | None
    class_count: int
    cell_counter = None

    @cached_property
    def ranges(self) -> ClassRanges:
        low, high = self.loss.get_range(self.bounds, self.class_count)
        return ClassRanges.from_constant(low, high, self.class_count)

    def compute_values(self, batch: Batch, actions: ActionCache) -> FloatArray:
        low, high = self.ranges.get_envelope()
        mean = compute_weighted_mean(self.loss.transform_predictions(batch), self.weights)
        points = self.loss.clip_points(mean[None], batch, self.bounds)
        # Only rounding can exceed the range.
        return self.loss.compute_losses(points, batch).clip(low, high).ravel()


@dataclass(frozen=True, eq=False)
class Disagreement:
    """1 where the two rules of ``difference`` take different actions, and otherwise 0."""

    difference: CostDifference
    cell_counter = None
    ranges = ClassRanges.from_constant(0.0, 1.0, 1)

    def compute_values(self, batch: Batch, actions: ActionCache) -> FloatArray:
        rule, baseline = self.difference.rule, self.difference.baseline
        return np.asarray(
            actions.get_actions(rule) != actions.get_actions(baseline), dtype=np.float64
        )
