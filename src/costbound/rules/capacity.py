"""Limited actions: what they save, and their allocation under a slot limit."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from costbound.core.errors import InputError
from costbound.core.formatting import format_value
from costbound.core.names import Name
from costbound.core.validation import check_count
from costbound.data.batch import Batch, Role
from costbound.data.dataset import Dataset
from costbound.maths.argmin import TIE_TOLERANCE
from costbound.maths.arithmetic import ORDERED
from costbound.maths.arrays import FloatArray, IntArray
from costbound.maths.capacity import assign_slots, compute_slot_values, select_top_rows
from costbound.maths.cost_matrix import CostMatrix
from costbound.rules.costs import Costs
from costbound.rules.expected_cost import ExpectedCostRule

_MAX_SLOTS = 2**50


def find_limited_actions(costs: Costs, limits: Mapping[Name, object], parameter: str) -> IntArray:
    """Return the index of each action that ``limits`` names."""
    if not isinstance(limits, Mapping):
        raise InputError(
            f"{parameter} is {format_value(limits)}. Pass a mapping from each limited action to "
            "its limit."
        )
    indices = np.array([costs.action_names.get_index(action, parameter) for action in limits])
    if len(set(indices)) < len(indices):
        raise InputError(f"{parameter} names an action twice. Name each one once.")
    if len(indices) == len(costs.actions):
        raise InputError(
            f"{parameter} limits every action. Leave at least one unlimited, for the remaining "
            "rows."
        )
    return indices


@dataclass(frozen=True, eq=False)
class LimitedActions:
    """A rule, and the indices of its limited actions."""

    rule: ExpectedCostRule
    indices: IntArray

    @classmethod
    def from_limits(
        cls, rule: ExpectedCostRule, limits: Mapping[Name, object], parameter: str
    ) -> LimitedActions:
        indices = find_limited_actions(rule.costs, limits, parameter)
        if rule.prices is not None:  # The limit replaces the action's price.
            prices = rule.prices.copy()
            prices[indices] = 0
            rule = replace(rule, prices=prices)
        return cls(rule, indices)

    @cached_property
    def unlimited_indices(self) -> IntArray:
        return np.delete(np.arange(len(self.rule.costs.actions)), self.indices)

    @cached_property
    def unlimited_rule(self) -> ExpectedCostRule:
        """The rule, restricted to the unlimited actions."""
        costs, prices, indices = self.rule.costs, self.rule.prices, self.unlimited_indices
        actions = [costs.actions[index] for index in indices]
        terms = {name: matrix[indices] for name, matrix in costs.terms.items()}
        return replace(
            self.rule,
            costs=Costs.from_terms(actions, costs.classes, terms),
            prices=None if prices is None else prices[indices],
            penalties=None if self.rule.penalties is None else self.rule.penalties[indices],
        )

    def compute_savings(
        self, probabilities: FloatArray, cost_data: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        """Return each limited action's saving over the best unlimited one, and that one's risk."""
        risks = self.rule.table.compute_shifted_risks(probabilities, cost_data, ORDERED)
        unlimited_risk = risks[self.unlimited_indices].min(axis=0)
        return unlimited_risk - risks[self.indices], unlimited_risk

    def compute_savings_and_scale(self, batch: Batch) -> tuple[FloatArray, FloatArray]:
        """Return the savings, and for each row the scale that the tie tolerance is relative to."""
        probabilities = self.rule.compute_probabilities(batch, ORDERED)
        savings, unlimited_risk = self.compute_savings(probabilities, batch.cost_data)
        # A price is added to the costs, so it must also exceed their rounding error.
        table = self.rule.table.select_actions(self.indices)
        absolute_table = CostMatrix(abs(table.constant), abs(table.slopes))
        magnitudes = absolute_table.compute_risks(probabilities, abs(batch.cost_data), ORDERED)
        return savings, unlimited_risk + magnitudes.max(axis=0) * (math.ulp(1.0) / TIE_TOLERANCE)


@dataclass(frozen=True)
class _TopRows:
    """The ``size`` rows with the largest savings per limited action. No other can get a slot."""

    size: int
    blocks: tuple[tuple[IntArray, FloatArray], ...]

    def select_rows(self) -> tuple[IntArray, FloatArray]:
        """Return the rows' indices and their savings."""
        row_indices = np.concatenate([indices for indices, _ in self.blocks])
        savings = np.concatenate([savings for _, savings in self.blocks], axis=-1)
        is_selected = np.zeros(len(row_indices), dtype=bool)
        for action_savings in savings:
            is_selected[select_top_rows(action_savings, self.size)] = True
        selected = np.flatnonzero(is_selected)
        return row_indices[selected], savings.take(selected, axis=1)

    def compact_blocks(self) -> _TopRows:
        return _TopRows(self.size, (self.select_rows(),))

    def merge(self, other: _TopRows) -> _TopRows:
        merged = _TopRows(self.size, self.blocks + other.blocks)
        pending_row_count = sum(len(indices) for indices, _ in merged.blocks[1:])
        return merged.compact_blocks() if pending_row_count > 8 * self.size + 2**16 else merged


def _find_top_rows(batch: Batch, limited: LimitedActions, size: int) -> _TopRows:
    probabilities = limited.rule.compute_probabilities(batch, ORDERED)
    savings, _ = limited.compute_savings(probabilities, batch.cost_data)
    if Role.UNSCORED in batch.columns:
        savings[:, batch.columns[Role.UNSCORED]] = 0
    return _TopRows(size, ((batch.row_indices, savings),)).compact_blocks()


@dataclass(frozen=True, eq=False)
class Allocation:
    """The rows that got slots. Every other row takes its cheapest unlimited action.

    A row's action depends on the other rows, so this is deliberately not a ``DecisionRule``,
    and cannot be certified.
    """

    limited: LimitedActions
    row_indices: IntArray
    actions: IntArray
    slot_values: frozendict[Name, float]

    def assign_actions(self, batch: Batch) -> IntArray:
        unlimited_actions = self.limited.unlimited_rule.choose_actions(batch)
        actions: IntArray = self.limited.unlimited_indices.take(unlimited_actions)
        start, stop = np.searchsorted(self.row_indices, [batch.start, batch.start + len(batch)])
        actions[self.row_indices[start:stop] - batch.start] = self.actions[start:stop]
        return actions


def allocate_limited_actions(
    rule: ExpectedCostRule, dataset: Dataset, limit: Mapping[Name, int]
) -> Allocation:
    """Assign the slots to the rows that save most, in one pass."""
    limited = LimitedActions.from_limits(rule, limit, "limit")
    slot_counts = np.array(
        [
            min(check_count(f"The limit on {format_value(action)}", count), _MAX_SLOTS)
            for action, count in limit.items()
        ]
    )
    find_top_rows = partial(_find_top_rows, limited=limited, size=int(slot_counts.sum()) + 1)
    row_indices, savings = dataset.reduce_batches(find_top_rows).select_rows()
    assignment = assign_slots(savings, slot_counts)
    has_slot = assignment >= 0
    names = [rule.costs.actions[index] for index in limited.indices]
    slot_values = compute_slot_values(savings, assignment).tolist()
    return Allocation(
        limited,
        row_indices[has_slot].astype(np.int64),
        limited.indices[assignment[has_slot]],
        frozendict(zip(names, slot_values, strict=True)),
    )
