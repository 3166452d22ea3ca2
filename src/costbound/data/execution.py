"""Run a function over the batches of some partitions, on threads."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor
from contextvars import ContextVar
from functools import partial
from itertools import pairwise
from typing import NamedTuple, Protocol, Self

from costbound.core.threads import map_in_threads
from costbound.data.batch import Batch, Tile
from costbound.data.chunk import Chunk, Partition
from costbound.data.predictions import PredictionShape
from costbound.maths.arrays import IntArray

# These keep a batch's working arrays near the cache size, and its predictions bounded.
BATCH_CELLS = 2**18
MEMBER_CELLS = 2**19
# A tile is a few members by a long run of rows. It is validated and reduced while in cache.
TILE_CELLS = 2**18
# Bounds the rounding error of a float32 sum over the members of one tile.
_MAX_TILE_MEMBERS = 64
# Shorter runs of one member's cells defeat the hardware prefetcher.
_MIN_RUN_CELLS = 2**13
_MAX_RUN_CELLS = 2**15
_MAX_TILED_CELLS = 2**23
_BATCHES_PER_SLICE = 4
_MIN_SLICES_PER_CHUNK = 4
_DEFAULT_TASK_COUNT = 8

# If set, it is called with the row count of each chunk that has been read.
progress_callback: ContextVar[Callable[[int], None] | None] = ContextVar(
    "progress_callback", default=None
)


class Accumulator(Protocol):
    """A summary of some rows. Merging two gives the summary of their union."""

    def merge(self, other: Self) -> Self: ...


def merge_accumulators[A: Accumulator](accumulators: Iterable[A | None]) -> A | None:
    total = None
    for accumulator in accumulators:
        if accumulator is not None:
            total = accumulator if total is None else total.merge(accumulator)
    return total


def compute_batch_size(width: int, cell_count: int) -> int:
    """Return the rows per batch, for ``width`` classes or actions and ``cell_count`` values."""
    max_rows_for_members = max(MEMBER_CELLS // (cell_count or 1), 16)
    return max(1, min(BATCH_CELLS // (width + 1), max_rows_for_members))


def compute_tiled_batch_size(width: int, shape: PredictionShape, row_count: int | None) -> int:
    """Return the rows per batch, if the members are read one tile at a time."""
    run_rows = _MAX_RUN_CELLS // shape.class_count
    if row_count is not None:  # Shorten the runs if that gives every thread a slice.
        slice_rows = -(-row_count // _MIN_SLICES_PER_CHUNK)
        run_rows = min(run_rows, max(slice_rows, _MIN_RUN_CELLS // shape.class_count))
    single_tile_rows = TILE_CELLS // shape.cell_count
    max_rows = min(BATCH_CELLS // (width + 1), _MAX_TILED_CELLS // shape.cell_count)
    return max(1, min(max(run_rows, single_tile_rows), max_rows))


def get_task_count(executor: Executor) -> int:
    """Return the number of tasks. It is independent of the row count, so the replies are too."""
    return int(getattr(executor, "task_count", _DEFAULT_TASK_COUNT))


class ChunkSlice(NamedTuple):
    """Unvalidated rows of a chunk. ``offset`` is the dataset index of the chunk's first row."""

    chunk: Chunk
    start: int
    stop: int
    offset: int

    def split_rows(self, batch_size: int) -> Iterator[ChunkSlice]:
        for start in range(self.start, self.stop, batch_size):
            yield ChunkSlice(self.chunk, start, min(start + batch_size, self.stop), self.offset)

    def make_batch(self) -> Batch:
        return self.chunk.make_batch(self.start, self.stop, self.offset)

    def iter_tiles(self) -> Iterator[Tile]:
        """Validate and yield the members, a few at a time."""
        shape = self.chunk.shape
        cell_count = shape.cell_count * (self.stop - self.start)
        tile_count = max(round(cell_count / TILE_CELLS), 1)
        tile_size = min(-(-shape.member_count // tile_count), _MAX_TILE_MEMBERS)
        if self.chunk.has_interleaved_members:  # Each tile would read every cache line.
            tile_size = shape.member_count
        return self.chunk.iter_tiles(self.start, self.stop, self.offset, tile_size)

    def take_predictions(self, indices: IntArray) -> Batch:
        """Return all members for the validated rows at ``indices``, counted from ``start``."""
        return self.chunk.take_predictions(self.start + indices)


def apply_to_batch[R](function: Callable[[Batch], R], rows: ChunkSlice) -> R:
    return function(rows.make_batch())


class WorkerTask(NamedTuple):
    """All that one worker needs: partitions, each with the index of its first row."""

    partitions: Sequence[tuple[Partition, int]]
    batch_size: int

    def map_batches[R](self, function: Callable[[Batch], R]) -> Iterator[R]:
        return self.map_slices(partial(apply_to_batch, function))

    def map_slices[R](self, function: Callable[[ChunkSlice], R]) -> Iterator[R]:
        """Yield the result for each slice of ``batch_size`` rows, which ``function`` validates."""

        def map_rows(rows: ChunkSlice) -> list[R]:
            return list(map(function, rows.split_rows(self.batch_size)))

        for results in map_in_threads(map_rows, self._iter_slices()):
            yield from results

    def reduce_slices[A: Accumulator](self, function: Callable[[ChunkSlice], A]) -> A | None:
        def reduce_rows(rows: ChunkSlice) -> A | None:
            return merge_accumulators(map(function, rows.split_rows(self.batch_size)))

        return merge_accumulators(map_in_threads(reduce_rows, self._iter_slices()))

    def _iter_slices(self) -> Iterator[ChunkSlice]:
        """Yield the rows that one thread processes at a time."""
        report_progress = progress_callback.get()
        for partition, offset in self.partitions:
            for chunk in partition.iter_chunks():
                for start, stop in pairwise(self._compute_slice_edges(chunk.row_count)):
                    yield ChunkSlice(chunk, start, stop, offset)
                offset += chunk.row_count
                if report_progress:
                    report_progress(chunk.row_count)

    def _compute_slice_edges(self, row_count: int) -> list[int]:
        """Divide a chunk into several equal slices, so that every thread has work."""
        batch_count = -(-row_count // self.batch_size)
        min_slice_count = min(batch_count, _MIN_SLICES_PER_CHUNK)
        slice_count = max(-(-batch_count // _BATCHES_PER_SLICE), min_slice_count)
        return [row_count * index // max(slice_count, 1) for index in range(slice_count + 1)]
