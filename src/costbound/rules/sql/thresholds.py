"""Find the thresholds of a rule whose action depends on one score."""

import math
from typing import NamedTuple

import numpy as np

from costbound.core.names import Name
from costbound.data.chunk import Chunk
from costbound.data.predictions import PredictionShape
from costbound.maths.argmin import TIE_TOLERANCE, find_argmin
from costbound.maths.arithmetic import ORDERED
from costbound.maths.arrays import BoolArray, FloatArray, IntArray
from costbound.rules.expected_cost import ExpectedCostRule
from costbound.rules.sql.columns import ScoreColumns

# Nearer to 1, a ratio of two columns loses digits of the smaller one, which the rule uses.
_MAX_RATIO_THRESHOLD = 1 - 1e-3


class Thresholds(NamedTuple):
    """A row takes ``actions[i]`` for the first ``i`` with ``score <= upper_bounds[i]``.

    The score is for the class ``class_index``. The last bound is the maximum score.
    """

    class_index: int
    upper_bounds: tuple[float, ...]
    actions: tuple[Name, ...]


def find_thresholds(rule: ExpectedCostRule, columns: ScoreColumns) -> Thresholds | None:
    """Return the thresholds, or None if the rule is not only thresholds on one score.

    With a probability column for both classes, the score is one column divided by their sum.
    """
    if columns.member_count > 1 or len(rule.costs.classes) != 2 or rule.costs.columns:
        return None
    calibration = rule.calibration
    if calibration and (calibration.correction is not None or (calibration.curve < 0).any()):
        return None  # The calibrated probability might not be monotonic in the score.
    if columns.positive_index is not None:
        shape = PredictionShape(columns.kind, 1, 2, positive_index=columns.positive_index)
        return _search_thresholds(rule, shape, columns.positive_index)
    if columns.kind == "probabilities":
        for class_index in (1, 0):
            shape = PredictionShape(columns.kind, 1, 2, positive_index=class_index)
            thresholds = _search_thresholds(rule, shape, class_index)
            if all(bound <= _MAX_RATIO_THRESHOLD for bound in thresholds.upper_bounds[:-1]):
                return thresholds
    return None


def _search_thresholds(
    rule: ExpectedCostRule, shape: PredictionShape, class_index: int
) -> Thresholds:
    min_score, max_score = (-math.inf, math.inf) if shape.kind == "logits" else (0.0, 1.0)
    breakpoints = _find_breakpoints(rule, shape, min_score, max_score)
    upper_bounds = np.unique(np.append(breakpoints, max_score))
    actions = find_argmin(_compute_risks(rule, shape, upper_bounds))
    ends_interval = np.append(actions[:-1] != actions[1:], True)
    return Thresholds(
        class_index,
        tuple(upper_bounds[ends_interval].tolist()),
        tuple(rule.costs.actions[action] for action in actions[ends_interval]),
    )


def _find_breakpoints(
    rule: ExpectedCostRule, shape: PredictionShape, min_score: float, max_score: float
) -> FloatArray:
    """Return each score just above which one action starts or stops tying with another.

    Risks are linear in the adjusted probability, so each comparison of two actions changes at
    most once. A bisection on the action itself could miss the narrow interval of a tie.
    """
    first, second = np.nonzero(~np.eye(len(rule.costs.actions), dtype=bool))
    if not len(first):
        return np.empty(0)
    pair_indices = np.arange(len(first))

    def compare_risks(ranks: IntArray) -> BoolArray:
        risks = _compute_risks(rule, shape, _convert_to_floats(ranks))
        return risks[first, pair_indices] <= risks[second, pair_indices] * (1 + TIE_TOLERANCE)

    low = _convert_to_ranks(np.full(len(first), min_score))
    high = _convert_to_ranks(np.full(len(first), max_score))
    initial_results = compare_risks(low)
    has_breakpoint = compare_risks(high) != initial_results
    while (low + 1 < high).any():
        middle = (low >> 1) + (high >> 1) + (low & high & 1)  # low + high could overflow.
        is_unchanged = compare_risks(middle) == initial_results
        low, high = np.where(is_unchanged, middle, low), np.where(is_unchanged, high, middle)
    return _convert_to_floats(low[has_breakpoint])


def _compute_risks(
    rule: ExpectedCostRule, shape: PredictionShape, scores: FloatArray
) -> FloatArray:
    batch = Chunk(shape, [scores], {}, len(scores)).make_batch(0, len(scores))
    probabilities = rule.compute_probabilities(batch, ORDERED)
    return rule.table.compute_shifted_risks(probabilities, batch.cost_data, ORDERED)


def _convert_to_ranks(values: FloatArray) -> IntArray:
    """Map doubles to integers, so that adjacent doubles get consecutive integers."""
    magnitudes = np.abs(values).view(np.int64)
    return np.where(values < 0, -magnitudes, magnitudes)


def _convert_to_floats(ranks: IntArray) -> FloatArray:
    values: FloatArray = np.copysign(np.abs(ranks).view(np.float64), ranks)
    return values
