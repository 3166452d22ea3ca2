"""One pass over the rows, from metrics to estimates and confidence bounds."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import numpy as np

from costbound.data.batch import Batch, Role
from costbound.data.dataset import Dataset
from costbound.data.execution import Accumulator
from costbound.evaluation.accumulators import (
    AccumulatorFactory,
    AccumulatorTuple,
    ActionCache,
)
from costbound.evaluation.cells import CellCounter, CellTotals
from costbound.evaluation.designs import MetricValues, SamplingDesign
from costbound.evaluation.estimates import Estimate, MeanAccumulator, MeanEstimate, Stratum
from costbound.evaluation.metrics import Metric
from costbound.evaluation.options import BoundOptions
from costbound.maths.arrays import Array, BoolArray, IntArray
from costbound.maths.histogram import Histogram

type RowFilter = Callable[[Batch], BoolArray]


@dataclass(frozen=True)
class Claim:
    """A request to bound a metric's mean from above, from both sides, or only to estimate it.

    ``lower_metric`` replaces ``metric`` for the lower bound. ``value_range`` is a range that the
    true mean lies in, if it is narrower than the metrics'.
    """

    metric: Metric
    side: Literal["upper", "both", "none"] = "upper"
    lower_metric: Metric | None = None
    value_range: tuple[float, float] | None = None

    @property
    def bound_count(self) -> int:
        return {"none": 0, "upper": 1, "both": 2}[self.side]


@dataclass(frozen=True)
class MeanBound:
    """An estimate and its confidence bounds. A side that was not claimed is the range's end."""

    estimate: Estimate
    lower: float
    upper: float
    value_range: tuple[float, float]

    @property
    def mean(self) -> float:
        return _clip_value(self.estimate.mean, self.value_range)


def _clip_value(value: float, value_range: tuple[float, float]) -> float:
    return min(max(value, value_range[0]), value_range[1])


@dataclass(frozen=True)
class AccumulatorResults:
    """The merged result of each accumulator factory."""

    by_factory: Mapping[AccumulatorFactory[Any], Any]

    def get_result[A: Accumulator](self, factory: AccumulatorFactory[A]) -> A:
        result: A = self.by_factory[factory]
        return result


def evaluate_claims(
    dataset: Dataset,
    claims: Sequence[Claim],
    design: SamplingDesign,
    options: BoundOptions,
    *,
    row_filter: RowFilter | None = None,
    accumulators: Sequence[AccumulatorFactory[Any]] = (),
    pilot: RowFilter | None = None,
) -> tuple[list[MeanBound], AccumulatorResults]:
    """Bound each claim. Each holds separately, at the confidence of ``options``."""
    metrics = list_metrics(claims)
    estimates, results = measure_metrics(dataset, metrics, design, row_filter, accumulators, pilot)
    estimate_by_metric = dict(zip(metrics, estimates, strict=True))
    return [bound_claim(claim, estimate_by_metric, options) for claim in claims], results


def list_metrics(claims: Sequence[Claim]) -> tuple[Metric, ...]:
    lower_metrics = [claim.lower_metric for claim in claims if claim.lower_metric]
    return (*(claim.metric for claim in claims), *lower_metrics)


def bound_claim(
    claim: Claim, estimates: Mapping[Metric, Estimate], options: BoundOptions
) -> MeanBound:
    estimate = estimates[claim.metric]
    lower, upper = value_range = claim.value_range or estimate.value_range
    delta = options.failure_probability / max(claim.bound_count, 1)
    if claim.side != "none":
        upper = _clip_value(estimate.compute_upper_bound(delta, options.method), value_range)
    if claim.side == "both":
        lower_estimate = estimates[claim.lower_metric or claim.metric]
        lower = _clip_value(lower_estimate.compute_lower_bound(delta, options.method), value_range)
    # Bounds from two different metrics can cross. Widening them keeps each valid.
    return MeanBound(estimate, min(lower, upper), max(lower, upper), value_range)


def measure_metrics(
    dataset: Dataset,
    metrics: Sequence[Metric],
    design: SamplingDesign,
    row_filter: RowFilter | None = None,
    accumulators: Sequence[AccumulatorFactory[Any]] = (),
    pilot: RowFilter | None = None,
) -> tuple[Sequence[Estimate], AccumulatorResults]:
    """Estimate each metric's mean, and run the accumulators, on the rows that pass the filter.

    The rows that ``pilot`` selects are left out of the estimates, but not of the accumulators.
    """
    summarizer = MetricSummarizer(tuple(metrics), design, pilot)
    counter = summarizer.find_cell_counter()
    results = run_accumulators(dataset, [*accumulators, counter or summarizer], row_filter)
    if counter is None:
        means = results.get_result(summarizer)
    else:
        means = summarizer.summarize_cells(counter, results.get_result(counter).compute_totals())
    return means.compute_estimates(), results


def run_accumulators(
    dataset: Dataset,
    accumulators: Sequence[AccumulatorFactory[Any]],
    row_filter: RowFilter | None = None,
) -> AccumulatorResults:
    """Run each distinct accumulator, in one pass over the rows that pass the filter.

    A factory whose ``ignores_filter`` is true sees every row.
    """
    factories = tuple(dict.fromkeys(accumulators))
    merged = dataset.reduce_batches(_BatchEvaluator(factories, row_filter))
    return AccumulatorResults(dict(zip(factories, merged.items, strict=True)))


@dataclass(frozen=True)
class _BatchEvaluator:
    factories: tuple[AccumulatorFactory[Any], ...]
    row_filter: RowFilter | None

    def __call__(self, batch: Batch) -> AccumulatorTuple:
        all_rows = selected = ActionCache(batch)
        if self.row_filter is not None:
            selected = all_rows.take_rows(np.flatnonzero(self.row_filter(batch)))
        results = []
        for factory in self.factories:
            actions = all_rows if getattr(factory, "ignores_filter", False) else selected
            results.append(factory(actions.batch, actions))
        return AccumulatorTuple(tuple(results))


def make_empty_estimate(metric: Metric) -> Estimate:
    """Return the estimate from no rows, whose bounds are the ends of the range."""
    histogram = Histogram.from_values(np.empty(0), *metric.ranges.get_envelope())
    return MeanEstimate([Stratum(1.0, histogram)])


def make_unit_batch(row_count: int, groups: IntArray | None) -> Batch:
    """Return rows that hold only what a design without priors reads."""
    columns: dict[Role, Array] = {} if groups is None else {Role.GROUP: groups}
    return Batch.from_predictions(np.empty((0, 0, row_count)), columns)


@dataclass(frozen=True, eq=False)
class MetricSummarizer:
    """Accumulates the metrics' values under a design, without the rows of ``pilot``."""

    metrics: tuple[Metric, ...]
    design: SamplingDesign
    pilot: RowFilter | None

    def __call__(
        self, batch: Batch, actions: ActionCache, counts: IntArray | None = None
    ) -> MeanAccumulator:
        values = self.compute_values(batch, actions)
        if self.pilot is not None:
            is_kept, groups = ~self.pilot(batch), batch.columns.get(Role.GROUP)
            values = [MetricValues(each.values[is_kept], each.ranges) for each in values]
            batch = make_unit_batch(
                len(values[0].values), None if groups is None else groups[is_kept]
            )
        return self.design.accumulate_values(values, batch, counts)

    def compute_values(self, batch: Batch, actions: ActionCache) -> list[MetricValues]:
        return [
            MetricValues(
                batch.memoize(("values", metric), partial(metric.compute_values, batch, actions)),
                metric.ranges,
            )
            for metric in self.metrics
        ]

    def find_cell_counter(self) -> CellCounter | None:
        """Return a counter whose cells determine every metric, if there is one."""
        counters = {metric.cell_counter for metric in self.metrics}
        has_equal_rows = self.design.unit == "row" and self.pilot is None
        return counters.pop() if len(counters) == 1 and has_equal_rows else None

    def summarize_cells(self, counter: CellCounter, totals: CellTotals) -> MeanAccumulator:
        """Evaluate the metrics on one representative row of each cell."""
        cell_actions, labels = counter.decode_cells(totals.cells)
        batch = Batch.from_predictions(np.empty((0, 0, len(labels))), {Role.LABEL: labels})
        actions = ActionCache(batch)
        actions.set_actions(counter.rule, cell_actions)
        return self(batch, actions, totals.counts.astype(np.int64))
