"""What every decision rule provides, and the rules that need no fitting."""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from costbound.data.batch import Batch, Role
from costbound.maths.argmin import find_argmax, find_argmin
from costbound.maths.arithmetic import FAST
from costbound.maths.arrays import BoolArray, FloatArray, IntArray
from costbound.rules.costs import Costs


class DecisionRule(Protocol):
    """Maps each row to an action, independently of the other rows."""

    def choose_actions(self, batch: Batch) -> IntArray:
        """Return each row's action, as an index into the cost table."""

    def get_reachable_actions(self) -> BoolArray:
        """Return a mask that includes every action that the rule can take."""


@dataclass(frozen=True, eq=False)
class _UnrestrictedRule:
    """A rule about which nothing is known in advance, so every action is reachable."""

    costs: Costs

    def get_reachable_actions(self) -> BoolArray:
        return np.ones(len(self.costs.actions), dtype=bool)


@dataclass(frozen=True, eq=False)
class ColumnRule(_UnrestrictedRule):
    """Reads actions that were chosen elsewhere from a column."""

    role: Role = Role.ACTION

    def choose_actions(self, batch: Batch) -> IntArray:
        return batch.columns[self.role]


@dataclass(frozen=True, eq=False)
class AlternativeRule(_UnrestrictedRule):
    """Applies ``rule`` to the prediction set ``name``, and maps its actions into ``costs``."""

    name: str
    rule: DecisionRule
    action_indices: IntArray

    def choose_actions(self, batch: Batch) -> IntArray:
        return self.action_indices.take(self.rule.choose_actions(batch.alternatives[self.name]))


@dataclass(frozen=True, eq=False)
class MostLikelyClassRule(_UnrestrictedRule):
    """Takes the cheapest action as if the most likely class were certain."""

    weights: FloatArray | None

    @cached_property
    def _action_by_class(self) -> IntArray:
        return np.asarray(self.costs.table.constant.argmin(axis=0))

    def choose_actions(self, batch: Batch) -> IntArray:
        average = batch.get_cached_average(self.weights)
        most_likely = find_argmax(average)
        if not self.costs.columns:
            return self._action_by_class.take(most_likely)
        one_hot = most_likely == np.arange(len(average))[:, None]
        return find_argmin(self.costs.table.compute_shifted_risks(one_hot, batch.cost_data, FAST))
