"""Divide the rows into fitting rows and holdout rows."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from costbound.core.errors import InputError
from costbound.data.batch import PARTITION_STRIDE, Batch, Role
from costbound.data.dataset import Dataset
from costbound.evaluation.accumulators import AccumulatorFactory, ActionCache
from costbound.evaluation.evaluate import AccumulatorResults, run_accumulators
from costbound.evaluation.row_sample import RowSample, RowSampler
from costbound.maths.arrays import BoolArray, IntArray
from costbound.maths.hashing import (
    compute_hash_threshold,
    compute_split_hashes,
)


@dataclass(frozen=True)
class RowCounts:
    partition_sizes: Counter[int]
    masked_row_count: int

    @property
    def row_count(self) -> int:
        return self.partition_sizes.total()

    def merge(self, other: RowCounts) -> RowCounts:
        sizes = self.partition_sizes + other.partition_sizes
        return RowCounts(sizes, self.masked_row_count + other.masked_row_count)


def count_partition_rows(batch: Batch, actions: ActionCache) -> RowCounts:
    masked_row_count = int(np.count_nonzero(batch.columns.get(Role.HOLDOUT, 0)))
    return RowCounts(Counter({batch.start // PARTITION_STRIDE: len(batch)}), masked_row_count)


def scan_dataset(
    dataset: Dataset, accumulators: Sequence[AccumulatorFactory[Any]] = ()
) -> tuple[Dataset, AccumulatorResults]:
    """Run a first pass. Return the dataset with its rows counted, and the results."""
    results = run_accumulators(dataset, [count_partition_rows, *accumulators])
    if dataset.row_count is None:
        sizes = results.get_result(count_partition_rows).partition_sizes
        dataset = dataset.with_partition_sizes([sizes[i] for i in range(len(dataset.partitions))])
    return dataset, results


@dataclass(frozen=True, eq=False)
class HoldoutFilter:
    """Selects rows by the holdout mask if any, else by ``hash(group or index) >= threshold``."""

    seed: int
    threshold: int = 0
    fitting_groups: IntArray | None = None

    def __call__(self, batch: Batch) -> BoolArray:
        mask = batch.columns.get(Role.HOLDOUT)
        if mask is None:
            units = batch.columns.get(Role.GROUP, batch.row_indices)
            return compute_split_hashes(units, self.seed) >= np.uint64(self.threshold)
        if self.fitting_groups is not None:
            holdout_groups = batch.columns[Role.GROUP][mask]
            if np.isin(holdout_groups, self.fitting_groups).any():
                raise InputError(
                    "With both a holdout mask and groups, some group has rows on both sides, so "
                    "its certifying rows are not new to the policy. Keep each group on one side, "
                    "or pass `holdout` as a fraction."
                )
        return mask


@dataclass(frozen=True)
class SplitOptions:
    """``holdout_fraction`` is None if a mask selects the holdout rows."""

    holdout_fraction: float | None
    is_grouped: bool
    max_fitting_rows: int
    seed: int


@dataclass(frozen=True)
class Split:
    """A filter that selects at least ``min_holdout_rows`` rows."""

    holdout_filter: HoldoutFilter
    min_holdout_rows: int
    is_random: bool

    def make_empty_error(self) -> InputError:
        return InputError(
            "`holdout` selects 0 of the rows. Increase `holdout`, or pass a mask with at least "
            "one True value.",
            parameters=("holdout",),
        )


def split_dataset(
    dataset: Dataset, counts: RowCounts, options: SplitOptions
) -> tuple[Batch, Split]:
    """Return the fitting rows in random order, and the selection of the holdout rows."""
    if options.holdout_fraction is None:
        return _split_by_mask(dataset, counts, options)
    split_rows = _split_by_group if options.is_grouped else _split_by_row
    rows, holdout_filter = split_rows(
        dataset, counts.row_count, 1 - options.holdout_fraction, options
    )
    return rows, Split(holdout_filter, counts.row_count - len(rows), is_random=True)


def _split_by_mask(
    dataset: Dataset, counts: RowCounts, options: SplitOptions
) -> tuple[Batch, Split]:
    holdout_filter = HoldoutFilter(options.seed)
    population = counts.row_count - counts.masked_row_count
    sampler = RowSampler(options.seed, options.max_fitting_rows, population)
    rows = _sample_fitting_rows(dataset, sampler, holdout_filter)
    if options.is_grouped:
        holdout_filter = replace(holdout_filter, fitting_groups=np.unique(rows.columns[Role.GROUP]))
    return rows, Split(holdout_filter, counts.masked_row_count, is_random=False)


def _split_by_row(
    dataset: Dataset, row_count: int, fitting_fraction: float, options: SplitOptions
) -> tuple[Batch, HoldoutFilter]:
    size = min(options.max_fitting_rows, round(row_count * fitting_fraction), row_count - 1)
    sampler = RowSampler(options.seed, size, row_count)
    hashes, rows = dataset.reduce_batches(sampler.sample_rows).select_rows()
    return rows, HoldoutFilter(options.seed, int(hashes[-1]) + 1 if size else 0)


def _split_by_group(
    dataset: Dataset, row_count: int, fitting_fraction: float, options: SplitOptions
) -> tuple[Batch, HoldoutFilter]:
    # A different seed, so that a group's hash and a row's hash are independent.
    sampler = RowSampler(options.seed + 1, options.max_fitting_rows, 0)
    fraction = min(fitting_fraction, options.max_fitting_rows / row_count)
    while True:
        holdout_filter = HoldoutFilter(options.seed, int(compute_hash_threshold(fraction)))
        rows = _sample_fitting_rows(dataset, sampler, holdout_filter)
        if fraction >= fitting_fraction or 4 * len(rows) >= options.max_fitting_rows:
            return rows, holdout_filter
        # With a few very large groups, a small fraction may select none of them.
        fraction = min(fitting_fraction, 8 * fraction)


def _sample_fitting_rows(
    dataset: Dataset, sampler: RowSampler, holdout_filter: HoldoutFilter
) -> Batch:
    sample_batch = partial(_sample_outside_holdout, sampler, holdout_filter)
    return dataset.reduce_batches(sample_batch).select_rows()[1]


def _sample_outside_holdout(
    sampler: RowSampler, holdout_filter: HoldoutFilter, batch: Batch
) -> RowSample:
    return sampler.sample_rows(batch, ~holdout_filter(batch))
