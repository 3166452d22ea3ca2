"""Metrics for rows that may have no label, built on a row's value under every class."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np

from costbound.data.batch import Batch, Role
from costbound.evaluation.accumulators import ActionCache
from costbound.evaluation.cells import CellCounter
from costbound.evaluation.estimates import ClassRanges
from costbound.evaluation.metrics import Metric
from costbound.maths.arrays import BoolArray, FloatArray, IntArray
from costbound.maths.imputation import (
    Clipping,
    Forecast,
    compute_weights,
    impute_values,
    round_means,
)
from costbound.rules.base import DecisionRule
from costbound.rules.expected_cost import ExpectedCostRule


class ClassMetric(Metric, Protocol):
    """A metric whose value under each class is known before the label."""

    @property
    def rule(self) -> DecisionRule:
        """The rule whose probabilities predict the class."""

    def compute_class_values(self, batch: Batch, actions: ActionCache) -> FloatArray:
        """Return shape (n_classes, n_rows)."""


class _ClassValues(NamedTuple):
    by_class: FloatArray
    low: FloatArray
    high: FloatArray


def _get_class_values(metric: ClassMetric, batch: Batch, actions: ActionCache) -> _ClassValues:
    def compute_values() -> _ClassValues:
        by_class = metric.compute_class_values(batch, actions)
        return _ClassValues(by_class, by_class.min(axis=0), by_class.max(axis=0))

    return batch.memoize(metric, compute_values)


def find_drawn_rows(batch: Batch) -> BoolArray:
    """Return which rows were drawn for labelling."""
    selected = batch.columns.get(Role.SELECTED)
    return np.asarray(batch.labels >= 0) if selected is None else selected


def _get_cell_counter(metric: ClassMetric) -> CellCounter | None:
    counter = metric.cell_counter
    return counter and CellCounter(counter.rule, counter.costs, has_missing_labels=True)


@dataclass(frozen=True, eq=False)
class Imputed:
    """A value whose mean is at least that of ``metric``, or with ``sign=-1`` at most.

    Without ``clipping``, a missing label is charged the extreme. With it, the rows have
    propensities. ``class_fractions`` predicts the class by action, if there are no probabilities.
    """

    metric: ClassMetric
    sign: int = 1
    clipping: Clipping | None = None
    class_fractions: FloatArray | None = None

    @cached_property
    def ranges(self) -> ClassRanges:
        low, high = self.get_signed_range()
        if self.clipping is not None:
            low, high = low - (self.clipping.max_weight - 1) * (high - low), self.clipping.cap
        return ClassRanges.from_constant(*((low, high) if self.sign > 0 else (-high, -low)), 1)

    @property
    def cell_counter(self) -> CellCounter | None:
        return None if self.clipping else _get_cell_counter(self.metric)

    def get_signed_range(self) -> tuple[float, float]:
        low, high = self.metric.ranges.get_envelope()
        return (low, high) if self.sign > 0 else (-high, -low)

    def compute_values(self, batch: Batch, actions: ActionCache) -> FloatArray:
        by_class, low, high = _get_class_values(self.metric, batch, actions)
        extreme, labels = high if self.sign > 0 else low, batch.labels
        if len(by_class) == 2:
            observed = np.where(labels == 1, by_class[1], by_class[0])
        else:
            cells = labels.astype(np.intp) * len(batch) + np.arange(len(batch))
            observed = by_class.take(cells, mode="clip")
        values = np.where(labels >= 0, observed, extreme)
        if self.clipping is not None:
            self._impute_sampled_rows(values, batch, actions, self.clipping)
        # Only rounding can exceed the range.
        return np.asarray(values.clip(*self.ranges.get_envelope(), out=values))

    def _impute_sampled_rows(
        self, values: FloatArray, batch: Batch, actions: ActionCache, clipping: Clipping
    ) -> None:
        """Overwrite ``values`` where the propensity is below 1. Elsewhere they are final."""
        by_class, low, high = _get_class_values(self.metric, batch, actions)
        is_drawn, propensities = find_drawn_rows(batch), batch.columns[Role.PROPENSITY]
        is_sampled = propensities < 1
        rows = np.s_[:] if is_sampled.all() else np.flatnonzero(is_sampled)
        low, high = low[rows], high[rows]
        mean = np.einsum("kn,kn->n", self._predict_classes(batch, actions), by_class)
        mean = round_means(mean[rows], low, high)
        signed = (values[rows], high, mean) if self.sign > 0 else (-values[rows], -low, -mean)
        values[rows] = self.sign * impute_values(
            signed[0], is_drawn[rows], *signed[1:], propensities[rows], clipping
        )

    def compute_forecast(self, batch: Batch, actions: ActionCache) -> Forecast:
        by_class, low, high = _get_class_values(self.metric, batch, actions)
        probabilities = self._predict_classes(batch, actions)
        mean = np.einsum("kn,kn->n", probabilities, by_class).clip(low, high)
        variance = np.einsum("kn,kn->n", probabilities, np.square(by_class - mean))
        return Forecast(high, mean, variance) if self.sign > 0 else Forecast(-low, -mean, variance)

    def _predict_classes(self, batch: Batch, actions: ActionCache) -> FloatArray:
        rule = self.metric.rule
        if isinstance(rule, ExpectedCostRule):
            return rule.get_cached_probabilities(batch)
        assert self.class_fractions is not None
        return self.class_fractions.take(actions.get_actions(rule), axis=1)


@dataclass(frozen=True, eq=False)
class UnidentifiedPart:
    """How much of ``imputed`` comes from charging the extreme, where no weight makes up for it."""

    imputed: Imputed

    @cached_property
    def ranges(self) -> ClassRanges:
        low, high = self.imputed.get_signed_range()
        max_weight = self.imputed.clipping.max_weight if self.imputed.clipping else 1.0
        return ClassRanges.from_constant(0.0, (high - low) * (max_weight + 1), 1)

    @property
    def cell_counter(self) -> CellCounter | None:
        return self.imputed.cell_counter

    def compute_values(self, batch: Batch, actions: ActionCache) -> FloatArray:
        indices, affected_values = self.compute_affected_values(batch, actions)
        values = np.zeros(len(batch))
        values[indices] = affected_values
        return values

    def compute_affected_values(
        self, batch: Batch, actions: ActionCache
    ) -> tuple[IntArray, FloatArray]:
        """Return the indices of the rows whose value can be positive, and their values."""
        _, low, high = _get_class_values(self.imputed.metric, batch, actions)
        is_missing = batch.labels < 0
        if self.imputed.clipping is None:
            indices = np.flatnonzero(is_missing)
            return indices, high[indices] - low[indices]
        max_weight, propensities = self.imputed.clipping.max_weight, batch.columns[Role.PROPENSITY]
        is_awaited = is_missing & (find_drawn_rows(batch) | (propensities == 1))
        indices = np.flatnonzero(is_awaited | (propensities < 1 / max_weight))
        propensities = propensities[indices]
        fractions = (1 - propensities * max_weight).clip(min=0)
        fractions += compute_weights(propensities, max_weight) * is_awaited[indices]
        return indices, (high[indices] - low[indices]) * fractions
