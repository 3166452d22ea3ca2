"""The one entry point for input rows."""

from collections.abc import Mapping
from concurrent.futures import Executor
from typing import Any

import numpy as np

from costbound.core.errors import InputError
from costbound.core.forking import check_polars_threads, is_forked_process
from costbound.data.containers import get_library_name, is_lazy_frame, is_path
from costbound.data.dataset import Dataset
from costbound.data.files.sources import Files
from costbound.data.from_memory import open_in_memory
from costbound.data.specification import DatasetSpec
lazy from costbound.data.cluster import ClusterExecutor
lazy from costbound.data.from_files import open_tables


def open_dataset(
    source: Any,
    spec: DatasetSpec,
    *,
    data: Any = None,
    executor: Any = None,
    multi_pass: bool = False,
) -> Dataset:
    """Open ``source`` for reading. ``multi_pass`` declares that it will be read more than once.

    An executor is used for files and lazy frames. Arrays and eager frames are processed locally.
    """
    if executor is not None and not isinstance(executor, Executor):
        if not hasattr(executor, "get_executor"):
            raise InputError("`executor` must be a concurrent.futures.Executor or a Dask client.")
        executor = ClusterExecutor(executor)
    if source is None and to_table_source(data) is not None:  # Actions and labels in a file.
        source, data = data, None
    table_source = to_table_source(source)
    if is_forked_process() and (table_source is not None or _has_polars_input(source, spec, data)):
        check_polars_threads()
    if table_source is None:
        return open_in_memory(source, spec, data)
    if data is not None:
        raise InputError(
            "With a file or a lazy frame, the costs read their columns from it. Omit data=. A "
            "string is read as a path: for a frame's columns, pass the frame and `columns`."
        )
    return open_tables(table_source, spec, executor, multi_pass=multi_pass)


def _has_polars_input(source: Any, spec: DatasetSpec, data: Any) -> bool:
    inputs = [source, data, *(column.source for column in spec.columns.values())]
    if isinstance(source, list | tuple):
        inputs += source
    if isinstance(data, Mapping):
        inputs += data.values()
    return any(get_library_name(value) == "polars" for value in inputs)


def to_table_source(source: Any) -> Any:
    """Return ``Files`` or a polars lazy frame, or None if ``source`` is in memory."""
    if type(source) is np.ndarray:
        return None
    is_path_list = isinstance(source, list | tuple) and source and all(map(is_path, source))
    if is_path(source) or is_path_list:
        return Files(source)
    is_polars_query = get_library_name(source) == "polars" and is_lazy_frame(source)
    return source if is_polars_query or isinstance(source, Files) else None
