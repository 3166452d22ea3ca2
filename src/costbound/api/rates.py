"""How often each action is taken in each true class, and whether constraints are met."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
lazy from scipy.special import betaincinv

from costbound.core.formatting import format_percent, join_truncated
from costbound.core.names import Name
from costbound.rules.constraints import Constraint, RateEvent
from costbound.rules.costs import Costs
lazy from costbound.evaluation.rates import CellCounts, RateSource

# Past this many cells, only the actions that were taken in a class are listed.
_MAX_DENSE_CELLS = 10_000
_MAX_SUMMARY_CLASSES = 6
_MAX_SUMMARY_ACTIONS = 4


class Rate(NamedTuple):
    """A measured fraction, or None if no row shows it, and a confidence interval."""

    estimate: float | None
    lower: float
    upper: float

    def to_dict(self) -> dict[str, float | None]:
        """Return the attributes as plain JSON values."""
        return {"estimate": self.estimate, "lower": self.lower, "upper": self.upper}


class Rates(Mapping[Name, Mapping[Name, Rate]]):
    """``rates[true_class][action]`` is a ``Rate``: the fraction of the class that gets the action.

    Each interval holds separately, at the certificate's confidence. With ``per="group"``, each row
    is weighted by one over its group's size.
    """

    def __init__(
        self,
        costs: Costs,
        cells: CellCounts | None = None,
        source: RateSource | None = None,
        delta: float = 0.0,
    ) -> None:
        """``cells`` gives the estimates, and ``source`` each end of an interval at ``delta``."""
        self._costs, self._cells, self._source, self._delta = costs, cells, source, delta
        # The intervals are computed on first use.
        self._rates_by_label: dict[int, dict[int, Rate]] = {}
        self._upper_bounds: dict[RateEvent, tuple[float | None, float]] = {}

    @classmethod
    def from_entries(cls, costs: Costs, entries: Sequence[Sequence[Any]]) -> Rates:
        """Internal: the inverse of ``list_entries``."""
        rates = cls(costs)
        rates._rates_by_label = {label: {} for label in range(len(costs.classes))}
        for label, action, *values in entries:
            rates._rates_by_label[label][action] = Rate(*values)
        return rates

    def list_entries(self) -> list[list[Any]]:
        """Internal: return each cell's class index, action index, estimate and interval."""
        return [
            [label, action, *rate]
            for label in range(len(self))
            for action, rate in self._get_rates(label).items()
        ]

    def __getitem__(self, true_class: Name) -> Mapping[Name, Rate]:
        label = self._costs.class_names.find_index(true_class)
        if label is None:
            raise KeyError(true_class)
        return frozendict(
            {self._costs.actions[action]: rate for action, rate in self._get_rates(label).items()}
        )

    def __iter__(self) -> Iterator[Name]:
        return iter(self._costs.classes)

    def __len__(self) -> int:
        return len(self._costs.classes)

    def __repr__(self) -> str:
        return repr({name: dict(rates) for name, rates in self.items()})

    def __reduce__(self) -> tuple[Any, ...]:
        return Rates.from_entries, (self._costs, self.list_entries())

    def _get_rates(self, label: int) -> dict[int, Rate]:
        if label not in self._rates_by_label:
            self._rates_by_label[label] = self._compute_rates(label)
        return self._rates_by_label[label]

    def _count_actions(self, label: int) -> np.ndarray[Any, Any]:
        assert self._cells is not None
        in_class = self._cells.labels == label
        return np.bincount(
            self._cells.actions[in_class], self._cells.counts[in_class], len(self._costs.actions)
        )

    def _compute_rates(self, label: int) -> dict[int, Rate]:
        if self._cells is None:
            return {
                action: self._bound_rate(action, label, None)
                for action in range(len(self._costs.actions))
            }
        counts = self._count_actions(label)
        total = float(counts.sum())
        is_dense = len(counts) * len(self) <= _MAX_DENSE_CELLS
        rates = {}
        for action in range(len(counts)) if is_dense else np.flatnonzero(counts).tolist():
            count = float(counts[action])
            estimate = count / total if total else None
            if self._source is self._cells:
                rates[action] = Rate(
                    estimate,
                    1 - self._bound_count(total - count, count),
                    self._bound_count(count, total - count),
                )
            else:
                rates[action] = self._bound_rate(action, label, estimate)
        return rates

    def _bound_count(self, hit_count: float, miss_count: float) -> float:
        """Return Clopper and Pearson's upper limit."""
        return 1 - float(betaincinv(miss_count, hit_count + 1, self._delta)) if miss_count else 1.0

    def _bound_rate(self, action: int, label: int, estimate: float | None) -> Rate:
        if self._source is None:
            return Rate(estimate, 0.0, 1.0)
        high_mean, upper = self._bound_event(RateEvent(action, label))
        complement_mean, complement_upper = self._bound_event(
            RateEvent(action, label, is_complement=True)
        )
        if estimate is None and high_mean is not None and complement_mean is not None:
            estimate = (high_mean + 1 - complement_mean) / 2
        ends = [1 - complement_upper, upper, *([] if estimate is None else [estimate])]
        return Rate(estimate, min(ends), max(ends))

    def _bound_event(self, event: RateEvent) -> tuple[float | None, float]:
        if len(self._costs.actions) == 2 and event.action == 1:
            event = RateEvent(0, event.label, is_complement=not event.is_complement)
        if event not in self._upper_bounds:
            assert self._source is not None
            totals = self._source.collect_totals(event)
            self._upper_bounds[event] = totals.mean, totals.compute_upper_bound(self._delta)
        return self._upper_bounds[event]

    def format_classes(self, *, shows_intervals: bool) -> list[str]:
        """Internal: return a line for each of the first classes."""
        lines, max_count = [], _MAX_SUMMARY_CLASSES
        for label, name in enumerate(self._costs.classes[:max_count]):
            if self._cells is not None and not shows_intervals:
                counts = self._count_actions(label)
                rates = {
                    int(action): Rate(counts[action] / counts.sum(), 0, 1)
                    for action in np.flatnonzero(counts)
                }
            else:
                rates = self._get_rates(label)
            parts = [
                f"{self._costs.actions[action]} "
                f"{_format_rate(rate, shows_intervals=shows_intervals)}"
                for action, rate in sorted(rates.items(), key=lambda item: -(item[1].estimate or 0))
                if rate.estimate or shows_intervals
            ]
            lines.append(
                f"{name} rows: {join_truncated(parts, _MAX_SUMMARY_ACTIONS) or 'none measured'}"
            )
        return lines + [f"and {len(self) - max_count:,} more classes"] * (len(self) > max_count)


def _format_rate(rate: Rate, *, shows_intervals: bool) -> str:
    if shows_intervals:
        return f"{format_percent(rate.lower, 'down')} to {format_percent(rate.upper, 'up')}"
    return format_percent(rate.estimate or 0.0)


@dataclass(frozen=True)
class ConstraintResult:
    """Whether a constraint was shown to hold, at the certificate's confidence.

    Attributes
    ----------
    estimate : float or None
        The measured rate, with missing labels at their worst. None if no row shows it.
    per : {"row", "group"}
        With ``"group"``, the rate weights each row by one over its group's size.
    """

    constraint: Constraint
    estimate: float | None
    is_met: bool
    per: str = "row"

    def to_dict(self) -> dict[str, Any]:
        """Return the constraint's attributes and the result, as plain JSON values."""
        return self.constraint.to_dict() | {"estimate": self.estimate, "is_met": self.is_met}

    def __str__(self) -> str:
        status = "Guaranteed" if self.is_met else "NOT SHOWN"
        measured = (
            "no labelled row measures it"
            if self.estimate is None
            else f"measured {format_percent(self.estimate)}"
        )
        weighting = ", with each group counting once whatever its size" * (self.per == "group")
        return f"{status}: {self.constraint}{weighting} ({measured})."


def evaluate_constraints(
    constraints: Sequence[Constraint], source: RateSource, costs: Costs, delta: float
) -> tuple[ConstraintResult, ...]:
    results = []
    for constraint in constraints:
        event, limit = constraint.to_ceiling(costs)
        totals = source.collect_totals(event)
        estimate = totals.mean
        is_met = estimate is not None and totals.bound_residual_mean(limit, delta) <= 0
        if estimate is not None and event.is_complement:
            estimate = 1 - estimate
        results.append(ConstraintResult(constraint, estimate, is_met, source.per))
    return tuple(results)
