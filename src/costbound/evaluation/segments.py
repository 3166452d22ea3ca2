"""Summarize the same claims within each segment of the rows, in one pass."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from costbound.core import limits
from costbound.core.names import Name
from costbound.data.batch import Batch, Role
from costbound.data.dataset import Dataset
from costbound.data.segment_column import SegmentColumn, concatenate_segments, sort_segment_names
from costbound.evaluation.accumulators import AccumulatorFactory, ActionCache
from costbound.evaluation.cells import CellCounter, CellTotals
from costbound.evaluation.designs import MetricValues
from costbound.evaluation.estimates import Estimate, MeanAccumulator
from costbound.evaluation.evaluate import (
    AccumulatorResults,
    MetricSummarizer,
    RowFilter,
    make_unit_batch,
)
from costbound.evaluation.metrics import Metric
from costbound.evaluation.pilot import PILOT_STRIDE, Pilot
from costbound.evaluation.seeding import derive_pilot_seed
from costbound.maths.arrays import FloatArray, IntArray

# Many segments make a batch's parts small, so rows are summarized this many at a time.
_BUFFER_ROWS = 2**20


@dataclass(frozen=True)
class SegmentCells:
    """Row counts by segment and cell. ``totals`` indexes a table of ``names`` by ``cell_count``."""

    names: tuple[Name, ...]
    cell_count: int
    totals: CellTotals

    def merge(self, other: SegmentCells) -> SegmentCells:
        if other.names == self.names:
            return SegmentCells(self.names, self.cell_count, self.totals.merge(other.totals))
        segments, cells = np.divmod(other.totals.cells, self.cell_count)
        merged = concatenate_segments(
            [SegmentColumn(segments[:0], self.names), SegmentColumn(segments, other.names)]
        )
        totals = CellTotals(
            merged.codes.astype(np.intp) * self.cell_count + cells, other.totals.totals
        )
        return SegmentCells(merged.names, self.cell_count, self.totals.merge(totals))

    def split_segments(self) -> dict[str, CellTotals]:
        segments, cells = np.divmod(self.totals.cells, self.cell_count)
        return {
            str(self.names[index]): CellTotals(
                cells[segments == index], self.totals.totals[:, segments == index]
            )
            for index in range(len(self.names))
        }


@dataclass(frozen=True)
class _SegmentCellCounter:
    counter: CellCounter

    def __call__(self, batch: Batch, actions: ActionCache) -> SegmentCells:
        assert batch.segments is not None
        names, cell_count = batch.segments.names, self.counter.cell_count
        cells = np.multiply(batch.segments.codes, cell_count, dtype=np.intp)
        cells += self.counter.compute_cells(batch, actions)
        return SegmentCells(
            names, cell_count, CellTotals.from_rows(cells, len(names) * cell_count, None)
        )


class _Block(NamedTuple):
    segments: SegmentColumn
    values: FloatArray
    groups: IntArray | None


@dataclass(frozen=True)
class SegmentMeans:
    """A summary of each segment, and rows yet to be summarized. ``pilot_names`` met the pilot."""

    summarizer: MetricSummarizer
    means: Mapping[str, MeanAccumulator]
    blocks: tuple[_Block, ...]
    pilot_names: frozenset[str]

    def merge(self, other: SegmentMeans) -> SegmentMeans:
        means = _merge_by_name(self.means, other.means)
        merged = SegmentMeans(
            self.summarizer, means, self.blocks + other.blocks, self.pilot_names | other.pilot_names
        )
        buffered_count = sum(block.values.size for block in merged.blocks)
        return (
            merged.compact_blocks()
            if buffered_count > _BUFFER_ROWS or len(merged.blocks) > 512
            else merged
        )

    def compact_blocks(self) -> SegmentMeans:
        if not self.blocks:
            return self
        segments = concatenate_segments([block.segments for block in self.blocks])
        values = np.hstack([block.values for block in self.blocks])
        group_parts = [block.groups for block in self.blocks if block.groups is not None]
        groups = np.concatenate(group_parts) if group_parts else None
        order = np.argsort(segments.codes, kind="stable")
        sizes = np.bincount(segments.codes, minlength=len(segments.names))
        means = {}
        for name, rows in zip(segments.names, np.split(order, sizes.cumsum()[:-1]), strict=False):
            if len(rows):
                pairs = zip(values.take(rows, axis=1), self.summarizer.metrics, strict=True)
                metric_values = [MetricValues(each, metric.ranges) for each, metric in pairs]
                batch = make_unit_batch(len(rows), None if groups is None else groups[rows])
                means[str(name)] = self.summarizer.design.accumulate_values(metric_values, batch)
        means = _merge_by_name(self.means, means)
        limits.check_size("segments", len(means), limits.SEGMENTS)
        return SegmentMeans(self.summarizer, means, (), self.pilot_names)


def _merge_by_name(left: Mapping[str, Any], right: Mapping[str, Any]) -> dict[str, Any]:
    return {
        **left,
        **{name: left[name].merge(each) if name in left else each for name, each in right.items()},
    }


class SegmentSummary(NamedTuple):
    """``estimates`` is None for a segment that no bound is claimed for."""

    cells: CellTotals
    estimates: Mapping[Metric, Estimate] | None


@dataclass(frozen=True, eq=False)
class SegmentEvaluator:
    """With groups, the segments must be listed without the certifying rows.

    They are then ``known_names``, from the fitting rows, or else those that a pilot meets.
    """

    summarizer: MetricSummarizer
    counter: CellCounter
    known_names: frozenset[str] | None
    # Selects the rows that are left out of the segments' bounds.
    pilot: RowFilter | None

    @classmethod
    def from_dataset(
        cls,
        dataset: Dataset,
        summarizer: MetricSummarizer,
        counter: CellCounter,
        known_names: frozenset[str] | None = None,
    ) -> SegmentEvaluator:
        pilot = summarizer.pilot
        if pilot is None and summarizer.design.unit == "group" and known_names is None:
            _, seed = derive_pilot_seed(dataset)
            pilot = Pilot(PILOT_STRIDE, seed)
        return cls(summarizer, counter, known_names, pilot)

    @cached_property
    def _uses_cells(self) -> bool:
        return self.summarizer.find_cell_counter() == self.counter

    @property
    def accumulators(self) -> list[AccumulatorFactory[Any]]:
        return [_SegmentCellCounter(self.counter), *([] if self._uses_cells else [self])]

    def __call__(self, batch: Batch, actions: ActionCache) -> SegmentMeans:
        assert batch.segments is not None
        segments, groups = batch.segments, batch.columns.get(Role.GROUP)
        values = np.array([each.values for each in self.summarizer.compute_values(batch, actions)])
        pilot_names: frozenset[str] = frozenset()
        if self.pilot is not None:
            is_pilot = self.pilot(batch)
            pilot_names = segments[..., is_pilot].list_keys()
            segments, values = segments[..., ~is_pilot], values[:, ~is_pilot]
            groups = None if groups is None else groups[~is_pilot]
        return SegmentMeans(self.summarizer, {}, (_Block(segments, values, groups),), pilot_names)

    def summarize_segments(
        self, results: AccumulatorResults
    ) -> tuple[dict[Name, SegmentSummary], int]:
        """Return each segment's summary, and how many must share the failure probability."""
        cells = results.get_result(_SegmentCellCounter(self.counter))
        cells_by_key = cells.split_segments()
        listed = frozenset(key for key, totals in cells_by_key.items() if len(totals.cells))
        means: Mapping[str, MeanAccumulator]
        if self._uses_cells:
            means = {
                key: self.summarizer.summarize_cells(self.counter, totals)
                for key, totals in cells_by_key.items()
            }
        else:
            segment_means = results.get_result(self).compact_blocks()
            means = segment_means.means
            if self.summarizer.design.unit == "group":
                listed = segment_means.pilot_names if self.known_names is None else self.known_names
        summaries = {}
        for name in sort_segment_names(cells.names):
            key, estimates = str(name), None
            if key in listed and key in means:
                estimates = _name_estimates(self.summarizer.metrics, means[key])
            summaries[name] = SegmentSummary(cells_by_key[key], estimates)
        return summaries, max(len(listed), 1)


def _name_estimates(metrics: Sequence[Metric], means: MeanAccumulator) -> dict[Metric, Estimate]:
    return dict(zip(metrics, means.compute_estimates(), strict=True))
