"""From the fitting rows alone, list rules from the safest to the cheapest."""

import math
from collections.abc import Sequence
from dataclasses import replace
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from costbound.evaluation.rates import RateRows
from costbound.maths.arithmetic import FAST
from costbound.maths.arrays import BoolArray, FloatArray
from costbound.maths.multipliers import LinearConstraint, MultiplierSearch
from costbound.rules.constraints import RateEvent
from costbound.rules.expected_cost import ExpectedCostRule

type Ceiling = tuple[RateEvent, float]

# More rules stop closer to the limit, but each one widens the cost bound and takes time to test.
_MAX_CENTRAL_LEVEL_COUNT = 36
_MIN_CENTRAL_LEVEL_COUNT = 9
# With more fitting rows of each constrained class, fewer levels give the same step in the rate.
_DENSE_ROW_COUNT = 1000
# The search visits one central level in this many, and the others are interpolated.
_SEARCH_STRIDE = 4
# Margins in standard errors, beyond the one that is expected to pass.
_SAFE_OFFSETS = (3.5, 4.5, 6.0, 9.0, 15.0)
# The model's weight beside the labels, which orders the rows beyond the last observed error.
# It falls with the standard error, so that a miscalibrated model cannot shift the margins.
_MAX_SMOOTHING = 0.1
_SMOOTHING_SCALE = 0.5
# Penalizes every class a little, so that a row with a probability of 0 can still change action.
_MIN_PENALTY = 1e-6


class _Levels(NamedTuple):
    """Increasing margins, in standard errors. The test is expected to stop within ``central``."""

    central: FloatArray
    safe: FloatArray


class ConstraintSearch:
    """``capacity`` maps an action's index to its maximum fraction of ``row_weights``."""

    def __init__(
        self,
        rule: ExpectedCostRule,
        rows: RateRows,
        ceilings: Sequence[Ceiling],
        capacity: dict[int, float],
        certifying_count: int,
    ) -> None:
        self._rule, self._rows, self._ceilings = replace(rule, prices=None), rows, ceilings
        self._capacity = capacity
        self._size_ratio = len(rows.rows) / max(certifying_count, 1)
        self._probabilities = rule.get_cached_probabilities(rows.rows)
        self._risks = self._rule.table.compute_shifted_risks(
            self._probabilities, rows.rows.cost_data, FAST
        )

    def list_penalties(self, delta: float) -> list[FloatArray | None]:
        """Return what to add to the cost table for each rule. None adds nothing."""
        levels = self._choose_levels(delta)
        penalties, best_score = self._trace_path(levels, rewards_hits=True)
        if best_score < levels.safe[0] and any(event.is_precision for event, _ in self._ceilings):
            # The Lagrangian cannot pass a threshold at the limit, which a biased model may need.
            other_penalties, other_score = self._trace_path(levels, rewards_hits=False)
            penalties = other_penalties if other_score > best_score else penalties
        return penalties[::-1]

    def _choose_levels(self, delta: float) -> _Levels:
        """Return increasing margins, densest where the test is expected to start passing."""
        normal = NormalDist()
        centre = -normal.inv_cdf(delta) * math.sqrt(self._size_ratio / (1 + self._size_ratio))
        level_count = self._count_central_levels()
        fractions = (np.arange(level_count) + 0.5) / level_count
        offsets = [math.sqrt(2) * normal.inv_cdf(fraction) for fraction in fractions]
        return _Levels(centre + np.array(offsets), centre + np.array(_SAFE_OFFSETS))

    def _count_central_levels(self) -> int:
        row_count = min(
            float(self._rows.get_membership(event.label).lower.sum()) for event, _ in self._ceilings
        )
        fraction = math.sqrt(_DENSE_ROW_COUNT / max(row_count, _DENSE_ROW_COUNT))
        return max(round(fraction * _MAX_CENTRAL_LEVEL_COUNT), _MIN_CENTRAL_LEVEL_COUNT)

    def _trace_path(
        self, levels: _Levels, *, rewards_hits: bool
    ) -> tuple[list[FloatArray | None], float]:
        pairs = [
            self._make_constraint(*ceiling, rewards_hits=rewards_hits) for ceiling in self._ceilings
        ]
        matrices = np.array([matrix for matrix, _ in pairs])
        constraints = [constraint for _, constraint in pairs]
        capacity = [self._make_capacity_constraint(*item) for item in self._capacity.items()]
        search = MultiplierSearch(self._risks, constraints + capacity)
        if self._rows.design.unit == "group" or self._rows.design.has_propensities:
            search.find_multipliers(0.0)
            inside_rows = search.find_inside_rows()[: len(constraints)]
            constraints = list(map(self._inflate_variance, constraints, inside_rows, strict=True))
            search = MultiplierSearch(self._risks, constraints + capacity)
        targets = [*levels.central[:-1:_SEARCH_STRIDE], levels.central[-1], *levels.safe]
        path = search.trace_path(targets, refines_below=levels.safe[0])
        penalties: list[FloatArray | None] = []
        for multipliers in search.interpolate_path(path, levels.central):
            rate_multipliers = multipliers[: len(matrices)]
            penalties.append(
                np.tensordot(rate_multipliers, matrices, 1) if rate_multipliers.any() else None
            )
        return penalties, path[-1].score

    def _make_constraint(
        self, event: RateEvent, limit: float, *, rewards_hits: bool
    ) -> tuple[FloatArray, LinearConstraint]:
        """Return the penalty on each cell for a unit multiplier, and the constraint on the rows."""
        action_count, class_count = self._rule.table.constant.shape
        is_action, is_label = (
            np.arange(action_count) == event.action,
            np.arange(class_count) == event.label,
        )
        predicted = self._predict_membership(event.label)
        outcomes = self._rows.describe_outcomes(event)
        with_action, without_action = (
            (1 - limit) * hits - limit * misses
            for hits, misses in zip(outcomes.hits, outcomes.misses, strict=True)
        )
        variance = limit * (1 - limit) * (1 + self._size_ratio)
        if event.is_precision:
            is_penalized, class_penalties = is_action, ~is_label - limit * rewards_hits
            observed, expected = (
                (with_action, without_action),
                (1 - predicted - limit, 0 * predicted),
            )
            variances = (variance, variance)
        else:
            is_penalized, class_penalties = (
                is_action != event.is_complement,
                is_label + _MIN_PENALTY,
            )
            observed = (
                (without_action, with_action)
                if event.is_complement
                else (with_action, without_action)
            )
            expected = ((1 - limit) * predicted, -limit * predicted)
            variances = (variance * float(predicted.sum()), 0.0)
        smoothing = min(_SMOOTHING_SCALE / math.sqrt(predicted.sum()), _MAX_SMOOTHING)
        inside, outside = (
            (1 - smoothing) * left + smoothing * right
            for left, right in zip(observed, expected, strict=True)
        )
        constraint = LinearConstraint(
            is_penalized, class_penalties @ self._probabilities, inside, outside, variances
        )
        return np.outer(is_penalized, class_penalties), constraint

    def _predict_membership(self, label: int) -> FloatArray:
        """Return the class's probabilities, scaled to its frequency in the fitting rows."""
        membership = self._rows.get_membership(label)
        count = max(float(membership.upper.sum() + membership.lower.sum()) / 2, 1.0)
        probabilities = self._probabilities[label] + _MIN_PENALTY
        return np.asarray((probabilities * (count / probabilities.sum())).clip(max=1))

    def _make_capacity_constraint(self, action: int, fraction: float) -> LinearConstraint:
        rows, class_weights = self._rows.rows, self._rule.class_weights
        ones = np.ones(len(rows))
        weights = ones if class_weights is None else class_weights[rows.labels]
        is_action = np.arange(len(self._risks)) == action
        return LinearConstraint(
            is_action, ones, weights * (1 - fraction), weights * -fraction, None
        )

    def _inflate_variance(
        self, constraint: LinearConstraint, is_inside: BoolArray
    ) -> LinearConstraint:
        """Allow for the noise that groups and propensities add."""
        assert constraint.variances is not None
        values = np.where(is_inside, constraint.inside, constraint.outside)
        units = self._rows.sum_by_unit(values - values.mean())
        scale = len(values) / len(units) if self._rows.design.per == "group" else 1.0
        constant, per_row = constraint.variances
        observed_variance = float(units @ units) * scale**2 * (1 + self._size_ratio)
        inflation = max(observed_variance / (constant + per_row * is_inside.sum()), 1.0)
        return replace(constraint, variances=(constant * inflation, per_row * inflation))
