"""Produce an output frame for each batch, in order, on this machine or on a cluster's workers."""

import tempfile
import uuid
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import polars as pl

from costbound.data.batch import Batch
from costbound.data.dataset import Dataset
from costbound.data.execution import WorkerTask
from costbound.data.files.writing import FrameWriter

# Returns a batch's output rows, and a small summary of them.
type FrameBuilder[S] = Callable[[Batch], tuple[pl.DataFrame, S]]


def iter_frames[S](
    dataset: Dataset, builder: FrameBuilder[S], writer: FrameWriter
) -> Iterator[tuple[pl.DataFrame, S]]:
    """Workers write beside the writer's output, so that no rows pass through the scheduler."""
    if dataset.executor is None:
        yield from dataset.map_batches(builder)
        return
    output_directory = Path(writer.path or "output").resolve().parent
    with tempfile.TemporaryDirectory(
        prefix=".costbound-", dir=output_directory, ignore_cleanup_errors=True
    ) as directory:
        for parts in dataset.map_tasks(partial(_write_parts, builder, Path(directory))):
            for path, summary in parts:
                yield pl.read_ipc(path.read_bytes()), summary
                path.unlink()


def _write_parts[S](
    builder: FrameBuilder[S], directory: Path, task: WorkerTask
) -> list[tuple[Path, S]]:
    # A task that is rerun after a worker dies must not reuse the first run's names.
    run_id = uuid.uuid4().hex
    parts = []
    for index, (frame, summary) in enumerate(task.map_batches(builder)):
        path = directory / f"{run_id}-{index}"
        frame.write_ipc(path, compression="lz4")
        parts.append((path, summary))
    return parts
