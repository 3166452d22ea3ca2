"""Rows that are ready to be processed, wherever they are stored."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from functools import partial
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from costbound.core.errors import InputError
from costbound.core.forking import check_polars_threads
from costbound.core.names import Names
from costbound.data.batch import PARTITION_STRIDE, Batch
from costbound.data.chunk import Chunk, Partition
from costbound.data.execution import (
    Accumulator,
    ChunkSlice,
    WorkerTask,
    apply_to_batch,
    compute_batch_size,
    compute_tiled_batch_size,
    get_task_count,
    merge_accumulators,
)
from costbound.data.predictions import PredictionFormat, PredictionShape
from costbound.maths.arrays import Array


class Dataset(NamedTuple):
    """Partitions of rows, and what was detected when they were opened.

    Attributes
    ----------
    prediction_format : PredictionFormat
        Describes the predictions well enough to read more like them.
    row_count, partition_offsets
        None until the rows have been counted.
    check_unchanged : callable or None
        Raises if the files have changed. It also keeps their temporary copies alive.
    """

    partitions: Sequence[Partition]
    shape: PredictionShape
    classes: Names | None
    prediction_format: PredictionFormat
    row_count: int | None
    partition_offsets: Sequence[int] | None
    action_count: int = 0
    alternative_shapes: Mapping[str, PredictionShape] = frozendict()
    name: str = "The input"
    executor: Executor | None = None
    check_unchanged: Callable[[], object] | None = None

    @property
    def width(self) -> int:
        """The number of classes or actions, whichever is larger."""
        return max(self.shape.class_count, self.action_count)

    @property
    def cells_per_row(self) -> int:
        return max(self.shape.cell_count, self.width)

    def with_partition_sizes(self, sizes: Sequence[int]) -> Dataset:
        """Return the dataset with its rows indexed consecutively across the partitions."""
        return self._replace(row_count=sum(sizes), partition_offsets=[0, *accumulate(sizes[:-1])])

    def map_batches[R](self, function: Callable[[Batch], R]) -> Iterator[R]:
        """Yield the result for each batch, in order, on this machine."""
        yield from self._make_task().map_batches(function)
        self._check_source()

    def reduce_batches[A: Accumulator](
        self, function: Callable[[Batch], A], batch_size: int | None = None
    ) -> A:
        """Apply ``function`` to every batch, on the executor if any, and merge the results."""
        batch_size = batch_size or self._compute_batch_size()
        return self._reduce_slices(partial(apply_to_batch, function), batch_size)

    def reduce_tiled_slices[A: Accumulator](self, function: Callable[[ChunkSlice], A]) -> A:
        """As ``reduce_batches``, for a ``function`` that iterates over every tile of a slice."""
        return self._reduce_slices(function, self._compute_tiled_batch_size())

    def map_tasks[R](
        self, function: Callable[[WorkerTask], R], batch_size: int | None = None
    ) -> Iterator[R]:
        """Yield the result for each worker's partitions, in order."""
        whole_task = self._make_task(batch_size)
        if self.executor is None:
            yield function(whole_task)
        else:
            yield from _submit_tasks(self.executor, function, whole_task)
        self._check_source()

    def collect_row_results(
        self, function: Callable[[Batch], Array], dtype: type, width: int | None = None
    ) -> Array:
        """Gather results whose last axis is the rows into one array whose first axis is."""
        partition = self.partitions[0]
        if isinstance(partition, Chunk) and 0 < partition.row_count <= self._compute_batch_size():
            result = function(partition.make_batch(0, partition.row_count))
            return np.ascontiguousarray(result.T, dtype=dtype)
        slice_function = partial(apply_to_batch, function)
        return self._collect_slice_results(slice_function, dtype, width, self._compute_batch_size())

    def collect_tiled_results(
        self, function: Callable[[ChunkSlice], Array], dtype: type, width: int | None = None
    ) -> Array:
        """As ``collect_row_results``, for a ``function`` that iterates over every tile."""
        return self._collect_slice_results(function, dtype, width, self._compute_tiled_batch_size())

    def make_empty_error(self) -> InputError:
        return InputError(f"{self.name} has no rows. Pass at least one.")

    def _reduce_slices[A: Accumulator](
        self, function: Callable[[ChunkSlice], A], batch_size: int
    ) -> A:
        reduce_task = partial(WorkerTask.reduce_slices, function=function)
        total: A | None = merge_accumulators(self.map_tasks(reduce_task, batch_size))
        if total is None:
            raise self.make_empty_error()
        return total

    def _collect_slice_results(
        self,
        function: Callable[[ChunkSlice], Array],
        dtype: type,
        width: int | None,
        batch_size: int,
    ) -> Array:
        task = self._make_task(batch_size)
        row_shape = () if width is None else (width,)
        results: Array = np.empty((self.row_count or 0, *row_shape), dtype)

        def fill_rows(rows: ChunkSlice) -> None:
            results[rows.offset + rows.start : rows.offset + rows.stop] = function(rows).T

        if self.row_count is None:
            blocks: list[Array] = [block.T.astype(dtype) for block in task.map_slices(function)]
            results = np.concatenate([results, *blocks])
        else:
            for _ in task.map_slices(fill_rows):
                pass
        self._check_source()
        return results

    def _check_source(self) -> None:
        if self.check_unchanged:
            self.check_unchanged()

    def _compute_batch_size(self) -> int:
        return compute_batch_size(self.width, self.shape.cell_count)

    def _compute_tiled_batch_size(self) -> int:
        partition = self.partitions[0]
        if isinstance(partition, Chunk) and partition.has_interleaved_members:
            return self._compute_batch_size()
        return compute_tiled_batch_size(self.width, self.shape, self.row_count)

    def _make_task(self, batch_size: int | None = None) -> WorkerTask:
        strided_offsets = range(0, len(self.partitions) * PARTITION_STRIDE, PARTITION_STRIDE)
        offsets = self.partition_offsets or strided_offsets
        partitions = list(zip(self.partitions, offsets, strict=True))
        return WorkerTask(partitions, batch_size or self._compute_batch_size())


def _submit_tasks[R](
    executor: Executor, function: Callable[[WorkerTask], R], whole_task: WorkerTask
) -> Iterator[R]:
    partitions = whole_task.partitions
    task_count = min(get_task_count(executor), len(partitions))
    edges = [len(partitions) * index // task_count for index in range(task_count + 1)]
    tasks = [
        WorkerTask(partitions[start:stop], whole_task.batch_size) for start, stop in pairwise(edges)
    ]
    return executor.map(partial(_run_task, function), tasks)


def _run_task[R](function: Callable[[WorkerTask], R], task: WorkerTask) -> R:
    check_polars_threads()  # A process pool may have forked this worker.
    return function(task)
