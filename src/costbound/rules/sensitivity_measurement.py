"""Measure a rule's ``Sensitivity`` on a sample, anchored to the totals of all the rows."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np

from costbound.data.batch import MISSING_LABEL, Batch, Role
from costbound.maths.argmin import TIE_TOLERANCE, find_argmin
from costbound.maths.arithmetic import FAST
from costbound.maths.arrays import BoolArray, FloatArray, IntArray
from costbound.maths.cell_scaling import RowSwitches, compute_switch_savings, find_stable_range
from costbound.maths.cost_matrix import CostMatrix
from costbound.rules.cost_sensitivity import (
    FACTORS,
    MAX_CELLS,
    TOLERANCE,
    CellSensitivity,
    Sensitivity,
)
from costbound.rules.expected_cost import ExpectedCostRule

_SEARCH_FACTORS = np.arange(50, 201) / 100
_REPORTED_INDICES = np.searchsorted(_SEARCH_FACTORS, FACTORS)


class _CellCosts(NamedTuple):
    """Sorted indices into the flattened cost table, and each cell's part of the mean cost."""

    cells: IntArray
    costs: FloatArray

    def get_cost(self, cell: int) -> float:
        return float(self.costs[self.cells == cell].sum())

    def rank_cells(self) -> list[int]:
        """Return the ``MAX_CELLS`` cells with the largest nonzero magnitudes."""
        order = np.argsort(-np.abs(self.costs), kind="stable")[:MAX_CELLS]
        return [int(self.cells[index]) for index in order if self.costs[index]]


def measure_sensitivity(
    rule: ExpectedCostRule, sample: Batch, cells: Mapping[str, Sequence[Any]] | None, per: str
) -> Sensitivity:
    """``cells`` is ``Evidence.cells``, which is None with missing labels."""
    table = rule.costs.table
    is_nonzero = (table.constant != 0) | table.slopes.any(axis=0)
    measurer = _SensitivityMeasurer(rule, sample, cells, per)
    return Sensitivity(
        cells=tuple(map(measurer.measure_cell, measurer.select_cells(is_nonzero))),
        cell_count=int(np.count_nonzero(is_nonzero)),
        row_count=len(sample),
        basis="probabilities" if cells is None else "labels",
    )


class _SensitivityMeasurer:
    """Holds the per-row values that every cell shares.

    ``class_weights[k, i]`` is the fraction of the population that row ``i`` represents in class
    ``k``. ``cost_ratios`` scales the cost of each row's own action, to match the exact totals.
    """

    def __init__(
        self,
        rule: ExpectedCostRule,
        sample: Batch,
        cells: Mapping[str, Sequence[Any]] | None,
        per: str,
    ) -> None:
        self.costs, self.table, self.data = rule.costs, rule.costs.table, sample.cost_data
        self.decision_table = rule.table
        self.class_count = len(rule.costs.classes)
        self.rows = np.arange(len(sample))
        self.probabilities = rule.get_cached_probabilities(sample)
        self.actions = rule.choose_actions(sample).astype(np.intp)
        self.risks = rule.table.compute_shifted_risks(self.probabilities, self.data, FAST)
        self.own_risks = self.risks[self.actions, self.rows]
        self.risks[self.actions, self.rows] = np.inf
        self.runners_up = find_argmin(self.risks).astype(np.intp)

        row_weights = _compute_row_weights(sample, per)
        self.cost_ratios = np.ones(len(sample))
        if cells is not None:
            row_weights = self._anchor_rows(row_weights, sample.labels, cells)
        is_class = sample.labels == np.arange(self.class_count)[:, None]
        is_missing = sample.labels == MISSING_LABEL
        self.class_weights = np.where(is_missing, self.probabilities, is_class) * row_weights
        if cells is None:
            self.cell_costs = self._total_cells(self.actions)
        # Savings count the prices and penalties. Otherwise, exceeding a capacity would be free,
        # and releasing a slot would be worthless.
        real_costs = self._compute_costs(self.table, self.actions).sum(axis=0)
        self.own_costs = self._compute_costs(rule.table, self.actions).sum(axis=0)
        self.own_costs += real_costs * (self.cost_ratios - 1)
        self.runner_up_costs = self._compute_costs(rule.table, self.runners_up).sum(axis=0)

    def _anchor_rows(
        self, row_weights: FloatArray, labels: IntArray, cells: Mapping[str, Sequence[Any]]
    ) -> FloatArray:
        """Post-stratify by action and class, which also applies the priors. Return the weights."""
        exact_cells = self.table.compute_cell_indices(
            np.array(cells["action"]), np.array(cells["class"])
        )
        self.cell_costs = _CellCosts(exact_cells, np.array(cells["cost"]))
        strata = np.searchsorted(exact_cells, self.table.compute_cell_indices(self.actions, labels))
        sampled_fractions = np.bincount(strata, row_weights)[strata]
        row_weights = row_weights * np.array(cells["share"])[strata] / sampled_fractions

        row_costs = row_weights * self.table.compute_realized_costs(self.actions, labels, self.data)
        sampled_costs = np.bincount(strata, row_costs)[strata]
        exact_costs = self.cell_costs.costs[strata]
        # A ratio of sums is unstable if gains and losses cancel within the cell.
        has_one_sign = np.bincount(strata, np.abs(row_costs))[strata] == np.abs(sampled_costs)
        is_scalable = has_one_sign & (np.sign(sampled_costs) * np.sign(exact_costs) > 0)
        np.divide(exact_costs, sampled_costs, out=self.cost_ratios, where=is_scalable)
        return np.asarray(row_weights)

    def _compute_costs(self, table: CostMatrix, actions: IntArray) -> FloatArray:
        """Return the weighted cost of ``actions``, with shape ``(classes, rows)``."""
        return np.asarray(table.compute_action_costs(actions, self.data) * self.class_weights)

    def _total_cells(self, actions: IntArray) -> _CellCosts:
        """Return the sample's cost by cell, if the rows took ``actions``."""
        costs = self._compute_costs(self.table, actions)
        labels, rows = np.nonzero(costs)
        cells, indices = np.unique(actions[rows] * self.class_count + labels, return_inverse=True)
        return _CellCosts(cells, np.bincount(indices, costs[labels, rows]))

    def select_cells(self, is_nonzero: BoolArray) -> list[int]:
        """Prefer cells that add to the cost, then those of the rows' runners-up, then any."""
        selected = self.cell_costs.rank_cells()
        if len(selected) < min(MAX_CELLS, int(np.count_nonzero(is_nonzero))):
            selected += self._total_cells(self.runners_up).rank_cells()
        candidates = chain(selected, islice(_iterate_true_cells(is_nonzero), MAX_CELLS))
        return list(dict.fromkeys(candidates))[:MAX_CELLS]

    def measure_cell(self, cell: int) -> CellSensitivity:
        action, label = divmod(cell, self.class_count)
        cell_cost = self.cell_costs.get_cost(cell)
        kept_costs = self.cell_costs.costs.sum() + (_SEARCH_FACTORS - 1) * cell_cost
        best_costs = kept_costs
        if len(self.costs.actions) > 1:
            switches = self._compute_switches(action, label)
            best_costs = kept_costs - compute_switch_savings(switches, _SEARCH_FACTORS)
        return CellSensitivity(
            action=self.costs.actions[action],
            true_class=self.costs.classes[label],
            costs=_round_reported_costs(kept_costs),
            best_costs=_round_reported_costs(best_costs),
            stable_range=find_stable_range(_SEARCH_FACTORS, kept_costs, best_costs, TOLERANCE),
        )

    def _compute_switches(self, action: int, label: int) -> RowSwitches:
        """A row that takes ``action`` can switch to its runner-up, and any other to ``action``."""
        takes_action = self.actions == action
        alternatives = np.where(takes_action, self.runners_up, action)
        slopes = self.table.slopes[:, action]
        cell_values = self.table.constant[action, label] + slopes[:, label] @ self.data

        risk_slopes = np.where(takes_action, -1, 1) * cell_values * self.probabilities[label]
        alternative_risks = self.risks[alternatives, self.rows]
        # A tie goes to the lower action index.
        tie_margins = TIE_TOLERANCE * np.sign(alternatives - self.actions) * alternative_risks
        action_costs = self.decision_table.constant[action] @ self.class_weights
        action_costs += (slopes @ self.class_weights * self.data).sum(axis=0)
        cell_weights = np.where(takes_action, self.cost_ratios, -1) * self.class_weights[label]
        return RowSwitches(
            risk_gaps=np.maximum(alternative_risks - self.own_risks + tie_margins, 0),
            risk_slopes=risk_slopes,
            savings=self.own_costs - np.where(takes_action, self.runner_up_costs, action_costs),
            saving_slopes=cell_weights * cell_values,
        )


def _compute_row_weights(sample: Batch, per: str) -> FloatArray:
    """Return weights that sum to 1, and with ``per="group"`` are equal for each sampled group."""
    if per != "group":
        return np.full(len(sample), 1 / len(sample))
    _, indices, sizes = np.unique(
        sample.columns[Role.GROUP], return_inverse=True, return_counts=True
    )
    return np.asarray(1 / (sizes[indices] * len(sizes)))


def _iterate_true_cells(mask: BoolArray) -> Iterator[int]:
    for action, row in enumerate(mask):
        yield from (action * len(row) + np.flatnonzero(row)).tolist()


def _round_reported_costs(costs: FloatArray) -> tuple[float, ...]:
    """Drop the last digits of a float sum, which depend on the batch boundaries."""
    return tuple(float(f"{cost:.10g}") for cost in costs[_REPORTED_INDICES])
