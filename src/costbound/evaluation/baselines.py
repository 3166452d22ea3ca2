"""Measured costs and action frequencies, from totals by action and class."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from costbound.data.batch import Batch
from costbound.evaluation.accumulators import ActionCache
from costbound.evaluation.cells import CellAccumulator, CellTotals, count_cells
from costbound.evaluation.designs import SamplingDesign
from costbound.evaluation.metrics import Cost, CostDifference
from costbound.maths.arrays import FloatArray, IntArray
from costbound.maths.hashing import HASH_MODULUS
from costbound.rules.costs import Costs


@dataclass(frozen=True)
class CostBreakdown:
    """A rule's totals by action and class, weighted to the population of ``design``."""

    totals: CellTotals
    costs: Costs
    design: SamplingDesign

    @property
    def actions(self) -> IntArray:
        return self.totals.cells // len(self.costs.classes)

    @property
    def labels(self) -> IntArray:
        return self.totals.cells % len(self.costs.classes)

    @cached_property
    def _totals_by_class(self) -> FloatArray:
        class_count = len(self.costs.classes)
        return np.array([np.bincount(self.labels, row, class_count) for row in self.totals.totals])

    @cached_property
    def _row_weight_by_class(self) -> FloatArray:
        class_counts = self._totals_by_class[0]
        return np.asarray(self.design.compute_class_weights(class_counts) / class_counts.sum())

    def compute_cell_fractions(self) -> FloatArray:
        return np.asarray(self.totals.counts * self._row_weight_by_class[self.labels])

    def compute_action_fractions(self) -> FloatArray:
        return np.bincount(self.actions, self.compute_cell_fractions(), len(self.costs.actions))

    def compute_cell_costs(self) -> FloatArray:
        """Return each cell's contribution to the mean cost."""
        terms = zip(self.costs.terms.values(), self.totals.totals, strict=True)
        term_costs = [matrix.take(self.totals.cells) * totals for matrix, totals in terms]
        return np.asarray(np.sum(term_costs, axis=0) * self._row_weight_by_class[self.labels])

    def compute_mean_cost(self) -> float:
        return float(self.compute_cell_costs().sum())

    def compute_constant_costs(self) -> FloatArray:
        """Return the mean cost of always taking each action."""
        terms = zip(self.costs.terms.values(), self._totals_by_class, strict=True)
        term_costs = [matrix @ (totals * self._row_weight_by_class) for matrix, totals in terms]
        return np.asarray(np.sum(term_costs, axis=0))


def find_best_constant(constant_costs: FloatArray, limited_actions: Collection[int]) -> int:
    """Return the cheapest action that may be taken on every row."""
    unlimited = [action for action in range(len(constant_costs)) if action not in limited_actions]
    return min(unlimited, key=constant_costs.__getitem__)


@dataclass(frozen=True)
class PairedBreakdown:
    """Means for two rules, over rows or over groups as the design has it.

    ``changes`` has, for each pair of different actions, the baseline's action, the candidate's,
    the row count and the contribution to the mean difference.
    """

    row_count: int
    cost: float
    baseline_cost: float
    disagreement: float
    changes: list[tuple[int, int, int, float]]


@dataclass(frozen=True)
class ActionPairCounter:
    """Counts rows, and sums both rules' costs, by the pair of actions."""

    metric: CostDifference
    design: SamplingDesign

    @property
    def _shape(self) -> tuple[int, int, int]:
        """Baseline actions, candidate actions, and classes if their weights differ."""
        action_count, class_count = self.metric.costs.table.constant.shape
        return action_count, action_count, class_count if self.design.priors else 1

    def __call__(self, batch: Batch, actions: ActionCache) -> CellAccumulator:
        metric = self.metric
        action_count, _, class_count = self._shape
        cells = actions.get_actions(metric.baseline).astype(np.intp) * action_count
        cells += actions.get_actions(metric.rule)
        if class_count > 1:
            cells = cells * class_count + batch.labels
        if self.design.has_missing_labels:  # Only the counts are then used.
            costs = baseline_costs = np.zeros(len(batch))
        else:
            costs = Cost(metric.rule, metric.costs).compute_values(batch, actions)
            baseline_costs = Cost(metric.baseline, metric.costs).compute_values(batch, actions)
        cell_count, per_group = action_count**2 * class_count, self.design.per == "group"
        return count_cells(batch, cells, cell_count, (costs, baseline_costs), per_group=per_group)

    def compute_breakdown(self, totals: CellTotals) -> PairedBreakdown:
        action_count, _, class_count = self._shape
        baseline_actions, actions, labels = np.unravel_index(totals.cells, self._shape)
        class_counts = np.bincount(labels, totals.counts, class_count)
        row_weights = self.design.compute_class_weights(class_counts) / class_counts.sum()
        fractions, costs, baseline_costs = totals.totals * row_weights[labels]
        differs = baseline_actions != actions
        pair_indices = baseline_actions * action_count + actions
        pairs = CellTotals.from_rows(
            pair_indices[differs],
            HASH_MODULUS,
            totals.row_counts[differs],
            (costs - baseline_costs)[differs],
        )
        changes = [
            (*divmod(int(pair_index), action_count), int(count), float(difference))
            for pair_index, count, difference in zip(pairs.cells, *pairs.totals, strict=True)
        ]
        return PairedBreakdown(
            row_count=int(totals.row_counts.sum()),
            cost=float(costs.sum()),
            baseline_cost=float(baseline_costs.sum()),
            disagreement=float(fractions[differs].sum()),
            changes=changes,
        )
