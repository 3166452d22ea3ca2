"""Mergeable summaries of rows that several evaluations share."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from costbound.data.batch import Batch
from costbound.data.execution import Accumulator
from costbound.maths.arrays import FloatArray, IntArray
from costbound.maths.hashing import HASH_MODULUS, compute_fingerprint
from costbound.rules.base import DecisionRule


class ActionCache:
    """Evaluates each rule at most once on a batch."""

    def __init__(self, batch: Batch) -> None:
        self.batch = batch
        self._actions_by_rule: dict[DecisionRule, IntArray] = {}

    def get_actions(self, rule: DecisionRule) -> IntArray:
        if rule not in self._actions_by_rule:
            self._actions_by_rule[rule] = rule.choose_actions(self.batch)
        return self._actions_by_rule[rule]

    def take_rows(self, indices: IntArray) -> ActionCache:
        """Return the cache for some of the batch's rows."""
        cache = ActionCache(self.batch.take_rows(indices))
        cache._actions_by_rule = {
            rule: actions[indices] for rule, actions in self._actions_by_rule.items()
        }
        return cache

    def set_actions(self, rule: DecisionRule, actions: IntArray) -> None:
        self._actions_by_rule[rule] = actions


# Summarizes one batch. It must be hashable, and picklable for a cluster.
type AccumulatorFactory[A: Accumulator] = Callable[[Batch, ActionCache], A]


@dataclass(frozen=True)
class AccumulatorTuple:
    items: tuple[Any, ...]

    def merge(self, other: AccumulatorTuple) -> AccumulatorTuple:
        pairs = zip(self.items, other.items, strict=True)
        return AccumulatorTuple(tuple(left.merge(right) for left, right in pairs))


@dataclass(frozen=True)
class RowSums:
    """A row count, and sums over those rows."""

    row_count: int
    totals: FloatArray

    def merge(self, other: RowSums) -> RowSums:
        return RowSums(self.row_count + other.row_count, self.totals + other.totals)

    def compute_means(self) -> FloatArray:
        return self.totals / self.row_count


def count_rows(batch: Batch, actions: ActionCache) -> RowSums:
    return RowSums(len(batch), np.zeros(0))


@dataclass(frozen=True)
class Fingerprint:
    """A checksum of predictions and labels that does not depend on the order of the rows."""

    value: int

    def merge(self, other: Fingerprint) -> Fingerprint:
        return Fingerprint((self.value + other.value) % HASH_MODULUS)

    def __str__(self) -> str:
        return f"{self.value:016x}"


@dataclass(frozen=True)
class FingerprintFactory:
    """Fingerprints the main predictions, or the prediction set named ``alternative``."""

    alternative: str | None = None

    def __call__(self, batch: Batch, actions: ActionCache) -> Fingerprint:
        rows = batch if self.alternative is None else batch.alternatives[self.alternative]
        return Fingerprint(compute_fingerprint(rows.hash_predictions(), rows.labels))
