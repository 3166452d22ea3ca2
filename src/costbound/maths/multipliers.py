"""Find the multipliers at which the cheapest actions meet linear constraints on some rows.

This only proposes rules, by coordinate ascent on the Lagrangian. No guarantee depends on it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from costbound.maths.argmin import find_argmin
from costbound.maths.arrays import BoolArray, FloatArray, IntArray

_MAX_SWEEPS = 60
# Conflicting constraints alternate without end, so a search stops when its score stops rising.
_MAX_STALLED_SWEEPS = 4
_MIN_SCORE_GAIN = 0.02
_SCORE_TOLERANCE = 0.1
# The highest attainable score is bracketed to within this many standard errors.
_BRACKET_WIDTH = 0.3
_MAX_BISECTION_STEPS = 4
# Breakpoints this close are one tied score, apart from rounding.
_MIN_RELATIVE_GAP = 1e-6


@dataclass(frozen=True, eq=False)
class LinearConstraint:
    """The sum over rows of ``inside`` or ``outside``, by the row's action, must be negative.

    Attributes
    ----------
    is_penalized : bool ndarray of shape (n_actions,)
        The actions that count ``inside``.
    slopes : ndarray of shape (n_rows,)
        What a unit of the multiplier adds to those actions' risks.
    variances : (float, float) or None
        The sum's variance: a constant, and a term for each row inside. None needs no margin.
    """

    is_penalized: BoolArray
    slopes: FloatArray
    inside: FloatArray
    outside: FloatArray
    variances: tuple[float, float] | None

    def compute_scores(self, totals: FloatArray, inside_counts: FloatArray) -> FloatArray:
        """Return by how many standard errors the constraint is met."""
        if self.variances is None:
            return np.where(totals <= 0, np.inf, -totals - 1e9)
        constant, per_row = self.variances
        return np.asarray(-totals / np.sqrt(constant + per_row * inside_counts + 1e-12))


class _ScoreCurve(NamedTuple):
    """A constraint's score at increasing multipliers, with the other multipliers fixed."""

    multipliers: FloatArray
    scores: FloatArray

    def find_multiplier(self, target: float) -> float:
        """Return the least multiplier that reaches ``target``, or else comes closest."""
        return float(self.multipliers[np.argmax(self.scores >= min(target, self.scores.max()))])


class PathPoint(NamedTuple):
    """Multipliers, and the lowest of the constraints' scores there."""

    multipliers: FloatArray
    score: float


class MultiplierSearch:
    """``risks`` has shape (n_actions, n_rows). Each search starts from the previous result."""

    def __init__(self, risks: FloatArray, constraints: Sequence[LinearConstraint]) -> None:
        self._risks, self._constraints = risks, constraints
        self._multipliers = np.zeros(len(constraints))
        self._curves: dict[int, tuple[bytes, _ScoreCurve]] = {}

    def trace_path(self, targets: Sequence[float], refines_below: float) -> list[PathPoint]:
        """Return points of increasing score for increasing ``targets``, as far as they are met.

        If the last score is under ``refines_below``, it is raised by bisection.
        """
        path = [self.find_multipliers(targets[0])]
        high = targets[-1]
        for target in targets[1:]:
            if not self._extend_path(path, target) and path[-1].score < target - 1:
                high = target
                break
        for _ in range(_MAX_BISECTION_STEPS):
            low = path[-1].score
            if not targets[0] <= low < min(refines_below, high - _BRACKET_WIDTH):
                break
            middle = (low + high) / 2
            self._extend_path(path, middle)
            if path[-1].score < middle - _SCORE_TOLERANCE:
                high = middle
        return path

    def _extend_path(self, path: list[PathPoint], target: float) -> bool:
        """Search from the last point, and append the result if its score is higher."""
        if target <= path[-1].score:
            return False
        self._multipliers = path[-1].multipliers.copy()
        point = self.find_multipliers(target)
        if is_higher := point.score > path[-1].score:
            path.append(point)
        return is_higher

    def interpolate_path(self, path: Sequence[PathPoint], levels: FloatArray) -> list[FloatArray]:
        """Return the path's multipliers, and others between them at about each of ``levels``.

        A row's label makes a score jump, so these are more evenly spaced than searched points.
        """
        result = [path[0].multipliers]
        actions = self._choose_actions(path[0].multipliers)
        for start, end in pairwise(path):
            first, last = np.interp([start.score, end.score], levels, np.arange(len(levels)))
            step_count = max(round(last - first), 1)
            for multipliers in np.linspace(start.multipliers, end.multipliers, step_count + 1)[1:]:
                previous_actions, actions = actions, self._choose_actions(multipliers)
                if (actions != previous_actions).any():
                    result.append(multipliers)
            # Tied rows make several steps one rule. The searched point is furthest from the ties.
            result[-1] = end.multipliers
        return result

    def find_multipliers(self, target: float) -> PathPoint:
        """Return multipliers at which each score is about ``target`` or more, and the lowest."""
        best_multipliers, best_score = self._multipliers.copy(), -np.inf
        stalled_count = 0
        for _ in range(_MAX_SWEEPS):
            previous = self._multipliers.copy()
            for index in range(len(self._constraints)):
                self._multipliers[index] = self._get_curve(index).find_multiplier(target)
            score = self._compute_min_score()
            stalled_count = 0 if score > best_score + _MIN_SCORE_GAIN else stalled_count + 1
            if score > best_score:
                best_multipliers, best_score = self._multipliers.copy(), score
            is_stalled = (
                stalled_count >= _MAX_STALLED_SWEEPS or (previous == self._multipliers).all()
            )
            if score >= target - _SCORE_TOLERANCE or is_stalled:
                break
        self._multipliers = best_multipliers.copy()
        return PathPoint(best_multipliers, best_score)

    def find_inside_rows(self) -> list[BoolArray]:
        """Return, for each constraint, which rows now take a penalized action."""
        actions = self._choose_actions(self._multipliers)
        return [constraint.is_penalized.take(actions) for constraint in self._constraints]

    def _choose_actions(self, multipliers: FloatArray) -> IntArray:
        return find_argmin(self._add_penalties(multipliers))

    def _add_penalties(self, multipliers: FloatArray) -> FloatArray:
        risks = self._risks.copy()
        for multiplier, constraint in zip(multipliers, self._constraints, strict=True):
            if multiplier:
                risks[constraint.is_penalized] += multiplier * constraint.slopes
        return np.asarray(risks - risks.min(axis=0))

    def _compute_min_score(self) -> float:
        scores = []
        for constraint, is_inside in zip(self._constraints, self.find_inside_rows(), strict=True):
            total = constraint.inside @ is_inside + constraint.outside @ ~is_inside
            scores.append(float(constraint.compute_scores(total, is_inside.sum())))
        return min(scores)

    def _get_curve(self, index: int) -> _ScoreCurve:
        others = self._multipliers.copy()
        others[index] = 0
        if index not in self._curves or self._curves[index][0] != others.tobytes():
            curve = _trace_curve(self._add_penalties(others), self._constraints[index])
            self._curves[index] = others.tobytes(), curve
        return self._curves[index][1]


def _trace_curve(risks: FloatArray, constraint: LinearConstraint) -> _ScoreCurve:
    is_penalized, slopes = constraint.is_penalized, constraint.slopes
    advantages = risks[~is_penalized].min(axis=0) - risks[is_penalized].min(axis=0)
    is_inside = advantages >= 0
    rows = np.flatnonzero(np.where(is_inside, slopes > 0, slopes < 0))
    breakpoints = advantages[rows] / slopes[rows]
    order = np.argsort(breakpoints)
    rows, breakpoints = rows[order], breakpoints[order]
    directions = np.where(is_inside[rows], -1.0, 1.0)
    changes = directions * (constraint.inside[rows] - constraint.outside[rows])
    initial_total = constraint.inside @ is_inside + constraint.outside @ ~is_inside
    totals = np.cumsum(np.append(initial_total, changes))
    inside_counts = np.cumsum(np.append(is_inside.sum(), directions))
    # A multiplier lies between two breakpoints, so that no fitting row is tied.
    following = np.append(breakpoints[1:], 3 * breakpoints[-1:] + (risks.max() or 1.0) * 1e-3)
    multipliers = np.append(0.0, (breakpoints + following) / 2)
    is_distinct = np.append(True, following > breakpoints * (1 + _MIN_RELATIVE_GAP))
    scores = constraint.compute_scores(totals[is_distinct], inside_counts[is_distinct])
    return _ScoreCurve(multipliers[is_distinct], scores)
