"""The evidence on a rule's rates by class, under each sampling design."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np

from costbound.data.batch import Batch, Role
from costbound.evaluation.accumulators import ActionCache
from costbound.evaluation.designs import SamplingDesign
from costbound.evaluation.estimates import ClassRanges
from costbound.evaluation.missing_labels import TuningRows, impute_metric
from costbound.maths.arrays import BoolArray, FloatArray, IntArray
from costbound.maths.rates import RateTotals
from costbound.rules.base import DecisionRule
from costbound.rules.constraints import RateEvent

# With groups or missing labels, rates are bounded from a sample of at most about this many rows.
MAX_RATE_ROWS = 2**17
MAX_CONSTRAINT_ROWS = 2**19
_TUNING_DELTA = 0.05


class RateSource(Protocol):
    @property
    def per(self) -> str:
        """With ``"group"``, each row is weighted by one over its group's size."""

    def collect_totals(self, event: RateEvent) -> RateTotals:
        """Return the totals from which to bound the event's rate from above."""


def has_exact_counts(design: SamplingDesign) -> bool:
    """Return whether counts by action and class are all that a rate's bound needs."""
    return design.unit == "row" and not design.has_missing_labels


@dataclass(frozen=True)
class CellCounts:
    """The occupied cells of a table of actions by classes."""

    actions: IntArray
    labels: IntArray
    counts: FloatArray
    per = "row"

    def collect_totals(self, event: RateEvent) -> RateTotals:
        has_action, has_label = self.actions == event.action, self.labels == event.label
        condition, outcome = (
            (has_action, has_label) if event.is_precision else (has_label, has_action)
        )
        is_hit = outcome != event.is_complement
        return RateTotals.from_counts(
            self.counts @ (condition & is_hit), self.counts @ (condition & ~is_hit)
        )


@dataclass(frozen=True, eq=False)
class ClassIndicator:
    """1 where the true class is ``label``, and otherwise 0. ``rule`` predicts the class."""

    rule: DecisionRule
    label: int
    class_count: int
    cell_counter = None

    @cached_property
    def ranges(self) -> ClassRanges:
        return ClassRanges.from_constant(0.0, 1.0, self.class_count)

    def compute_values(self, batch: Batch, actions: ActionCache) -> FloatArray:
        return np.asarray(batch.labels == self.label, dtype=np.float64)

    def compute_class_values(self, batch: Batch, actions: ActionCache) -> FloatArray:
        values = np.zeros((self.class_count, len(batch)))
        values[self.label] = 1
        return values


class Membership(NamedTuple):
    """An over- and an underestimate of whether each row is of a class, and their limits."""

    upper: FloatArray
    lower: FloatArray
    cap: float
    floor: float


class RowOutcomes(NamedTuple):
    """Each row's hit and miss if it takes the event's action, and if it does not."""

    hits: tuple[FloatArray, FloatArray]
    misses: tuple[FloatArray, FloatArray]
    extremes: Sequence[tuple[float, float]]


@dataclass(frozen=True, eq=False)
class RateRows:
    """Rows in memory, on which any rule's rates can be bounded. ``rule`` predicts the class."""

    rows: Batch
    rule: DecisionRule
    class_count: int
    design: SamplingDesign
    tuning: TuningRows | None
    _memberships: dict[int, Membership] = field(default_factory=dict)

    @cached_property
    def actions(self) -> ActionCache:
        return ActionCache(self.rows)

    @cached_property
    def _group_indices(self) -> IntArray:
        return np.unique(self.rows.columns[Role.GROUP], return_inverse=True)[1]

    def count_units(self) -> int:
        """Return the number of rows, or of groups."""
        return len(self.sum_by_unit(np.ones(len(self.rows))))

    def get_membership(self, label: int) -> Membership:
        if label not in self._memberships:
            self._memberships[label] = self._estimate_membership(label)
        return self._memberships[label]

    def _estimate_membership(self, label: int) -> Membership:
        indicator = ClassIndicator(self.rule, label, self.class_count)
        if not self.design.has_missing_labels:
            values = indicator.compute_values(self.rows, self.actions)
            return Membership(values, values, 1.0, 0.0)
        upper, lower = (
            impute_metric(indicator, sign, self.design, self.tuning, _TUNING_DELTA)
            for sign in (1, -1)
        )
        # A fresh batch, so that the values by class are not cached for every class.
        actions = self.actions.take_rows(np.arange(len(self.rows)))
        return Membership(
            upper.compute_values(actions.batch, actions),
            lower.compute_values(actions.batch, actions),
            upper.ranges.get_envelope()[1],
            lower.ranges.get_envelope()[0],
        )

    def describe_outcomes(self, event: RateEvent) -> RowOutcomes:
        upper, lower, cap, floor = self.get_membership(event.label)
        zeros = np.zeros(len(upper))
        if event.is_precision:
            hits, max_hit = (1 - lower, 1 - floor) if event.is_complement else (upper, cap)
            return RowOutcomes((hits, zeros), (1 - hits, zeros), [(max_hit, 1 - max_hit)])
        extremes = [(cap, 0.0), (0.0, floor)]
        if self.design.has_propensities:  # An estimated hit can be negative.
            extremes.append((-1.0, 0.0))
        if event.is_complement:
            return RowOutcomes((zeros, upper), (lower, zeros), extremes)
        return RowOutcomes((upper, zeros), (zeros, lower), extremes)

    def sum_by_unit(self, values: FloatArray, is_counted: BoolArray | None = None) -> FloatArray:
        """Return each row's value, or each group's total, or under ``per="group"`` its mean."""
        if self.design.unit == "row":
            return values if is_counted is None else values[is_counted]
        indices = self._group_indices
        if is_counted is not None:
            indices, values = indices[is_counted], values[is_counted]
        totals = np.bincount(indices, values)
        if self.design.per == "group":
            totals /= np.bincount(indices).clip(min=1)
        return np.asarray(totals, dtype=np.float64)


@dataclass(frozen=True, eq=False)
class RuleRates:
    """One rule's actions on some rows. ``segment`` restricts them to the rows with that name."""

    rows: RateRows
    rule: DecisionRule
    segment: str | None = None

    @property
    def per(self) -> str:
        return self.rows.design.per

    def collect_totals(self, event: RateEvent) -> RateTotals:
        rows = self.rows
        has_action = rows.actions.get_actions(self.rule) == event.action
        outcomes = rows.describe_outcomes(event)
        is_counted = None
        if self.segment is not None and (segments := rows.rows.segments):
            is_counted = np.array(
                [str(name) == self.segment for name in segments.names], dtype=bool
            )[segments.codes]
        hits, misses = (
            rows.sum_by_unit(np.where(has_action, *pair), is_counted)
            for pair in (outcomes.hits, outcomes.misses)
        )
        return RateTotals.from_units(
            hits, misses, np.array(outcomes.extremes) * (rows.design.max_group_size or 1)
        )
