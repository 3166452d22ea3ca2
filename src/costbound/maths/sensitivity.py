"""The stability radius and worst-case regret of decisions, under total variation error."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from costbound.maths.arithmetic import FAST
from costbound.maths.arrays import FloatArray, IntArray
from costbound.maths.cost_matrix import CostMatrix


class _Alternative(NamedTuple):
    """One alternative action per row, compared with the chosen action.

    The advantage in a class is the chosen action's cost minus the alternative's. ``rates`` and
    ``masses`` are ``(rows, classes)``, in ascending order of advantage.
    """

    risk_gaps: FloatArray
    # The decrease in the risk gap per unit of mass moved from each class to the last.
    rates: FloatArray
    masses: FloatArray
    max_advantages: FloatArray

    def compute_radius(self) -> FloatArray:
        """Return the mass that must move to close the risk gap, or 1 if it cannot be negative."""
        reductions = self.rates * self.masses
        remaining_gaps = self.risk_gaps[:, None] - (reductions.cumsum(axis=1) - reductions)
        required_masses = remaining_gaps / np.where(self.rates > 0, self.rates, np.inf)
        moved_masses = np.clip(required_masses, 0, self.masses)
        return np.asarray(np.where(self.max_advantages > 0, moved_masses.sum(axis=1), 1.0))

    def compute_remaining_gaps(self, distance: float) -> FloatArray:
        """Return the minimum risk gaps after a total mass of ``distance`` has moved."""
        preceding_masses = self.masses.cumsum(axis=1) - self.masses
        moved_masses = np.clip(distance - preceding_masses, 0, self.masses)
        remaining_gaps: FloatArray = self.risk_gaps - (moved_masses * self.rates).sum(axis=1)
        return remaining_gaps


@dataclass(frozen=True)
class DecisionSensitivity:
    """Each row's chosen action compared with the alternatives, under perturbed probabilities.

    The worst perturbation moves mass to the class in which an alternative has its maximum
    advantage, from the other classes in ascending order of advantage.
    """

    table: CostMatrix
    probabilities: FloatArray
    cost_data: FloatArray
    actions: IntArray
    # Evaluating only the alternatives with the smallest lower bounds is faster, but may
    # overestimate the radius.
    max_alternatives: int | None = None

    def compute_risk_gaps(self) -> FloatArray:
        """Return each action's risk minus the chosen action's, as ``(actions, rows)``.

        The entry of the chosen action is infinite.
        """
        risks = self.table.compute_shifted_risks(self.probabilities, self.cost_data, FAST)
        chosen_cells = (self.actions, np.arange(len(self.actions)))
        risks -= risks[chosen_cells]
        risks[chosen_cells] = np.inf
        return risks

    def compute_radius(self) -> FloatArray:
        """Return the maximum total variation within which no alternative has a lower risk."""
        lower_bounds = self.compute_risk_gaps() / self._compute_max_rates()
        return self._minimize_over_alternatives(_Alternative.compute_radius, lower_bounds, 1.0)

    def compute_worst_regret(self, distance: float) -> FloatArray:
        """Return the maximum regret over distributions within total variation ``distance``."""
        lower_bounds = self.compute_risk_gaps() - distance * self._compute_max_rates()
        min_gaps = self._minimize_over_alternatives(
            lambda alternative: alternative.compute_remaining_gaps(distance), lower_bounds, 0.0
        )
        return 0.0 - min_gaps  # Unlike negation, this never returns -0.0.

    def _compute_max_rates(self) -> FloatArray:
        """Return an upper bound on the decrease in each risk gap per unit of moved mass."""
        spans = np.ptp(self.table.excess_costs, axis=1)[:, None]
        spans = spans + np.ptp(self.table.slopes, axis=2).T @ np.abs(self.cost_data)
        chosen_spans = spans[self.actions, np.arange(len(self.actions))]
        max_rates: FloatArray = spans + chosen_spans + 1e-150
        return max_rates

    def _minimize_over_alternatives(
        self,
        objective: Callable[[_Alternative], FloatArray],
        lower_bounds: FloatArray,
        initial: float,
    ) -> FloatArray:
        """Return each row's minimum of ``initial`` and ``objective``, by branch and bound.

        ``lower_bounds`` bounds ``objective`` for each action and row, and is overwritten.
        """
        minima = np.full(len(self.actions), initial)
        rows = np.arange(len(self.actions))
        for _ in range(self.max_alternatives or len(lower_bounds)):
            actions = lower_bounds[:, rows].argmin(axis=0)
            can_improve = lower_bounds[actions, rows] < minima[rows]
            rows, actions = rows[can_improve], actions[can_improve]
            if not len(rows):
                break
            lower_bounds[actions, rows] = np.inf
            values = objective(self._build_alternative(actions, rows))
            minima[rows] = np.minimum(minima[rows], values)
        return minima

    def _build_alternative(self, actions: IntArray, rows: IntArray) -> _Alternative:
        chosen = self.actions[rows]
        advantages = self.table.constant[chosen] - self.table.constant[actions]
        for slope, column in zip(self.table.slopes, self.cost_data, strict=True):
            advantages += (slope[chosen] - slope[actions]) * column[rows, None]
        order = advantages.argsort(axis=1)
        advantages = np.take_along_axis(advantages, order, axis=1)
        masses = self.probabilities[order, rows[:, None]]
        return _Alternative(
            risk_gaps=-np.einsum("nk,nk->n", advantages, masses),
            rates=advantages[:, -1:] - advantages,
            masses=masses,
            max_advantages=advantages[:, -1],
        )


def compute_pairwise_span(matrix: FloatArray) -> float:
    """Return the maximum of ``ptp(matrix[a] - matrix[b])`` over pairs of actions."""
    return max(
        float(np.ptp(matrix[action:] - costs, axis=1).max()) for action, costs in enumerate(matrix)
    )
