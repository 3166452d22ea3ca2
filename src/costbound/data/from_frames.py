"""Read predictions from the columns of eager data frames."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
lazy import polars as pl

from costbound.core.errors import InputError
from costbound.core.forking import check_polars_threads
from costbound.core.formatting import format_value, summarize_error
from costbound.core.names import Lookup
from costbound.data.column_detection import ColumnDetector, ColumnLayout
from costbound.data.containers import RecordFrame, get_column_names, get_library_name, is_frame
from costbound.data.encoding import format_row_location, to_column, to_floats
from costbound.data.from_arrays import ArrayReader, PredictionBlocks
from costbound.data.predictions import make_shape
from costbound.data.vector_layout import (
    check_no_vector_columns,
    make_vector_layout,
    select_vector_columns,
)
from costbound.maths.arrays import FloatArray
lazy from costbound.data.files.vectors import VectorColumn, detect_vector_column, split_vectors

_HEAD_ROWS = 200
# With more columns, one conversion of the whole frame is faster than one for each column.
_MAX_SEPARATE_COLUMNS = 64


def read_frames(frames: Sequence[Any], reader: ArrayReader) -> PredictionBlocks:
    """Read one frame, or a list of frames that each hold members."""
    owners = (
        [f"Member {index}" for index in range(len(frames))] if len(frames) > 1 else ["The frame"]
    )
    for owner, frame in zip(owners, frames, strict=True):
        if not is_frame(frame) or len(frame) != len(frames[0]):
            raise InputError(
                f"{owner} is not a frame with the same rows as member 0. Pass every member as a "
                "frame of the same length."
            )
    has_class_columns = reader.kind != "numbers" and not reader.has_scalar_members
    if reader.classes is None and len(frames) > 1 and has_class_columns:
        widest_frame = max(reversed(frames), key=lambda frame: len(frame.columns))
        reader.classes = _find_predictions(widest_frame, "The frame", reader)[1].classes

    blocks: list[Any] = []
    columns: list[Any] = []
    members: list[str] = []
    for owner, frame in zip(owners, frames, strict=True):
        source, layout = _find_predictions(frame, owner, reader)
        reader.classes = layout.classes
        columns += layout.columns
        members += layout.members
        blocks += _read_blocks(source, layout.columns, reader)

    if len(columns) == len(members):
        shape, blocks = reader.read_scalar_members(blocks, len(members))
    else:
        shape = make_shape(reader.kind, len(members), len(columns) // len(members))
    if len(frames) == 1:
        shape.column_names = columns
        reader.prediction_format = reader.prediction_format._replace(
            members=tuple(members), fitted_columns=tuple(map(str, columns))
        )
    return shape, blocks


def _read_blocks(frame: Any, columns: Sequence[Any], reader: ArrayReader) -> list[Any]:
    if reader.kind == "votes":
        return [to_column(frame[name], "the votes") for name in columns]
    if len(columns) > _MAX_SEPARATE_COLUMNS and hasattr(frame, "to_numpy"):
        return [to_floats(frame[list(columns)].to_numpy(), "the predictions").T]
    return [_read_numbers(frame[name], format_value(name)) for name in columns]


def _read_numbers(column: Any, quoted_name: str) -> FloatArray:
    numbers = to_floats(column, f"the values of {quoted_name}")
    if numbers.ndim != 1:
        raise InputError(f"The column {quoted_name} holds lists. Pass one number for each row.")
    return numbers


def _find_predictions(frame: Any, owner: str, reader: ArrayReader) -> tuple[Any, ColumnLayout]:
    """Return the layout, and a frame that has its columns."""
    names = get_column_names(frame)
    detect_vector = partial(_detect_vector, frame)
    vectors = select_vector_columns(reader.prediction_format, Lookup(names), detect_vector)
    if not vectors:
        try:
            return frame, _detect_layout(frame, owner, reader)
        except InputError as error:
            check_no_vector_columns(error, names, detect_vector, owner)
            raise
    layout = make_vector_layout(
        vectors,
        reader.prediction_format,
        reader.classes,
        owner,
        is_numeric=reader.kind == "numbers",
    )
    elements: dict[str, FloatArray] = {}
    for vector in vectors:
        matrix = split_vectors(vector, _to_polars(frame[vector.name]), format_row_location)
        elements |= zip(vector.element_names, matrix, strict=True)
    return RecordFrame(elements, len(frame)), layout


def _detect_vector(frame: Any, name: Any) -> VectorColumn | None:
    head = frame[name][:1]
    if get_library_name(head) != "polars":
        # Scalar cells must not import polars, which is slow and is not fork-safe.
        cells = [_to_python_value(cell) for cell in head]
        is_text_vector = cells and isinstance(cells[0], str) and cells[0].startswith(("[", "{"))
        if not is_text_vector and not any(isinstance(cell, list | dict) for cell in cells):
            return None
    return detect_vector_column(name, _to_polars(head))


def _to_polars(column: Any) -> pl.Series:
    check_polars_threads()
    if isinstance(column, pl.Series):
        return column
    if get_library_name(column) == "pyarrow" or getattr(column, "ndim", 1) == 2:
        return pl.Series(column)
    cells = [_to_python_value(cell) for cell in column]
    try:
        # A scalar, such as pandas' NaN for a missing cell, is reported as a missing vector.
        return pl.Series([cell if isinstance(cell, list | dict | str) else None for cell in cells])
    except (TypeError, ValueError, pl.exceptions.PolarsError) as error:
        raise InputError(
            f"Cannot read a column of vectors ({summarize_error(error)}). Give every row a list "
            "of numbers."
        ) from None


def _to_python_value(cell: Any) -> Any:
    """Convert arrays and Arrow scalars, at any depth, to lists and dicts of floats and strings."""
    if hasattr(cell, "as_py"):
        cell = cell.as_py()
    if hasattr(cell, "toArray"):  # A pyspark vector.
        cell = cell.toArray()
    if hasattr(cell, "tolist"):
        cell = cell.tolist()
    if isinstance(cell, Mapping):
        return {key: _to_python_value(value) for key, value in cell.items()}
    if isinstance(cell, list | tuple):
        return [item if type(item) is float else _to_python_value(item) for item in cell]
    # polars takes a list's type from its first element.
    return float(cell) if isinstance(cell, int) else cell


def _detect_layout(frame: Any, owner: str, reader: ArrayReader) -> ColumnLayout:
    def read_head_values(name: Any) -> list[Any]:
        return list(np.asarray(frame[name][:_HEAD_ROWS]))

    def read_head_numbers(name: Any) -> FloatArray:
        cells = frame[name][:_HEAD_ROWS]
        try:
            head = np.asarray(cells)
        except ValueError:  # Lists of different lengths.
            return np.full(len(cells), np.nan)
        is_numeric = head.dtype.kind in "fiub" and head.ndim == 1
        return head.astype(np.float64) if is_numeric else np.full(len(head), np.nan)

    spec = reader.spec
    reserved_names = Lookup([*spec.column_names.values(), *spec.cost_columns])
    candidates = [name for name in get_column_names(frame) if name not in reserved_names]
    detector = ColumnDetector(
        owner, candidates, read_head_values, read_head_numbers, reader.find_labels
    )
    return detector.detect_layout(
        reader.prediction_format, reader.classes, spec.has_numeric_predictions
    )
