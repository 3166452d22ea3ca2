"""Decision regions: probability intervals for two classes, and polygons for three."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from costbound.maths.arrays import FloatArray
from costbound.rules.expected_cost import ExpectedCostRule

_BISECTION_STEP_COUNT = 50


class DecisionInterval(NamedTuple):
    """The probabilities of the focus class at which ``action`` has the minimum expected cost."""

    action: int
    start: float
    stop: float


def evaluate_cost_matrix(rule: ExpectedCostRule, column_values: Mapping[str, float]) -> FloatArray:
    """Return the costs plus prices and penalties, at a value of every cost column."""
    matrix = rule.table.constant
    for name, slope in zip(rule.costs.columns, rule.table.slopes, strict=True):
        matrix = matrix + slope * column_values[name]
    return matrix


def compute_decision_intervals(matrix: FloatArray, focus_class: int) -> list[DecisionInterval]:
    """Return the lower envelope of expected cost as P(``focus_class``) rises from 0 to 1."""
    costs_at_zero = matrix[:, 1 - focus_class]
    costs_at_one = matrix[:, focus_class]
    action = int(np.lexsort((costs_at_one, costs_at_zero))[0])
    start = 0.0
    intervals = []
    while len(candidates := np.flatnonzero(costs_at_one < costs_at_one[action])):
        excess_at_zero = np.maximum(costs_at_zero[candidates] - costs_at_zero[action], 0)
        saving_at_one = costs_at_one[action] - costs_at_one[candidates]
        crossings = excess_at_zero / (excess_at_zero + saving_at_one)
        first_index = np.lexsort((costs_at_one[candidates], crossings))[0]
        stop = float(crossings[first_index])
        intervals.append(DecisionInterval(action, start, stop))
        action, start = int(candidates[first_index]), stop
    intervals.append(DecisionInterval(action, start, 1.0))
    return [interval for interval in intervals if interval.stop > interval.start]


def get_thresholds(intervals: Sequence[DecisionInterval]) -> FloatArray:
    """Return the boundaries between consecutive intervals."""
    return np.array([interval.stop for interval in intervals[:-1]])


def compute_raw_score_intervals(
    rule: ExpectedCostRule, focus_class: int, adjusted_intervals: list[DecisionInterval]
) -> list[DecisionInterval] | None:
    """Map intervals of the adjusted probability to intervals of the model's raw score.

    Return None if the adjustment does not preserve the order of the intervals.
    """
    thresholds = get_thresholds(adjusted_intervals)
    if not len(thresholds):
        return adjusted_intervals
    score_grid = _make_score_grid()
    interval_indices = np.searchsorted(thresholds, _adjust_scores(rule, focus_class, score_grid))
    if (np.diff(interval_indices) < 0).any():
        return None

    # Bracket each threshold between adjacent grid points, then bisect.
    upper_indices = np.searchsorted(interval_indices, np.arange(len(thresholds)), side="right")
    low = score_grid[np.maximum(upper_indices - 1, 0)]
    high = score_grid[np.minimum(upper_indices, len(score_grid) - 1)]
    for _ in range(_BISECTION_STEP_COUNT):
        midpoints = (low + high) / 2
        is_above = _adjust_scores(rule, focus_class, midpoints) > thresholds
        low = np.where(is_above, low, midpoints)
        high = np.where(is_above, midpoints, high)
    edges = [0.0, *high.tolist(), 1.0]
    return [
        DecisionInterval(interval.action, edges[index], edges[index + 1])
        for index, interval in enumerate(adjusted_intervals)
    ]


def _make_score_grid() -> FloatArray:
    """Return scores from 0 to 1, uniform in log-odds except for a sparse lower tail."""
    lower_tail = np.geomspace(1e-300, 1e-16, 200)
    log_odds = np.linspace(-36, 36, 8001)
    return np.concatenate([[0], lower_tail, 1 / (1 + np.exp(-log_odds)), [1]])


def _adjust_scores(rule: ExpectedCostRule, focus_class: int, scores: FloatArray) -> FloatArray:
    probabilities = [1 - scores, scores] if focus_class else [scores, 1 - scores]
    adjusted: FloatArray = rule.adjust_probabilities(np.array(probabilities))[focus_class]
    return adjusted


def compute_decision_polygons(matrix: FloatArray) -> dict[int, FloatArray]:
    """Return the vertices of each action's region, as probabilities of the three classes."""
    # Of actions with identical costs, the rule takes the lowest index.
    _, distinct_actions = np.unique(matrix, axis=0, return_index=True)
    polygons = {}
    for action in sorted(distinct_actions.tolist()):
        vertices = _compute_action_polygon(matrix, action)
        if vertices is not None:
            polygons[action] = vertices
    return polygons


def _compute_action_polygon(matrix: FloatArray, action: int) -> FloatArray | None:
    """Clip the simplex by each cheaper alternative. Return None if no area remains."""
    vertices = np.eye(3)
    cost_differences = matrix[action] - matrix
    is_pending = np.ones(len(matrix), dtype=bool)
    while len(vertices) >= 3:
        max_excess = (cost_differences @ vertices.T).max(axis=1) * is_pending
        alternative = max_excess.argmax()
        if max_excess[alternative] <= 0:
            # An action that only ties, along a line or at a point, has no region.
            has_area = np.linalg.matrix_rank(vertices, tol=1e-14) == 3
            return vertices if has_area else None
        vertices = _clip_polygon(vertices, cost_differences[alternative])
        is_pending[alternative] = False
    return None


def _clip_polygon(vertices: FloatArray, cost_difference: FloatArray) -> FloatArray:
    """Return the part of a convex polygon where ``point @ cost_difference <= 0``."""
    excess = vertices @ cost_difference
    clipped_vertices = []
    for index, vertex in enumerate(vertices):
        previous_excess, current_excess = excess[index - 1], excess[index]
        if min(previous_excess, current_excess) < 0 < max(previous_excess, current_excess):
            weighted_sum = vertices[index - 1] * current_excess - vertex * previous_excess
            clipped_vertices.append(weighted_sum / (current_excess - previous_excess))
        if current_excess <= 0:
            clipped_vertices.append(vertex)
    return np.array(clipped_vertices).reshape(-1, 3)
