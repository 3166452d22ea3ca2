"""Open predictions and columns that are in memory as a dataset of one chunk."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from costbound.core.errors import InputError
from costbound.core.formatting import format_value
from costbound.core.names import Lookup, Names
from costbound.data.alignment import check_index_order
from costbound.data.batch import Role
from costbound.data.chunk import Chunk
from costbound.data.columns import ColumnEncoder, ColumnSpec
from costbound.data.containers import (
    RecordFrame,
    get_column_names,
    get_library_name,
    is_frame,
    is_xarray,
)
from costbound.data.dataset import Dataset
from costbound.data.encoding import (
    find_distinct_values,
    format_row_location,
    has_numpy_integers,
    to_column,
    to_floats,
)
from costbound.data.from_arrays import ArrayReader, PredictionBlocks
from costbound.data.from_records import convert_records
from costbound.data.label_codes import check_not_label_codes
from costbound.data.predictions import PredictionFormat, make_empty_shape
from costbound.data.specification import DatasetSpec
from costbound.maths.arrays import Array, FloatArray
lazy from costbound.data.from_frames import read_frames
lazy from costbound.data.from_xarray import read_xarray

_MIN_DEFERRED_ROWS = 2**20
# Deferred encoding looks up every class again for each batch.
_MAX_DEFERRED_CLASSES = 32
# Members with more rows than this are sliced in place, not stacked into a copy.
_MAX_STACKED_ROWS = 4096


def open_in_memory(source: Any, spec: DatasetSpec, data: Any) -> Dataset:
    if type(source) is not np.ndarray and spec.prediction_format is not None:
        source = convert_records(source, spec.prediction_format)
    columns = {
        role: _get_column(role, column, source, data) for role, column in spec.columns.items()
    }
    blocks: list[Array]
    if columns or data is not None or isinstance(source, list | tuple | RecordFrame):
        check_index_order(_iter_named_inputs(source, spec, columns, data))
    if spec.prediction_format is None:
        shape, classes, prediction_format = make_empty_shape(), spec.classes, PredictionFormat()
        blocks, row_count = [], len(next(iter(columns.values())))
    else:
        reader = ArrayReader(spec, spec.prediction_format, columns.get(Role.LABEL))
        shape, blocks = _read_predictions(source, reader)
        classes, prediction_format = reader.classes, reader.prediction_format
        row_count = blocks[0].shape[-1]

    may_defer = row_count > _MIN_DEFERRED_ROWS and shape.class_count <= _MAX_DEFERRED_CLASSES
    encoded: dict[Role, Array | _DeferredColumn] = {}
    for role, column in columns.items():
        _check_length(role, len(column), row_count, shape.member_count)
        encoder = spec.columns[role].encoder
        if may_defer and isinstance(column, np.ndarray) and has_numpy_integers(column):
            encoded[role] = _DeferredColumn(column, encoder, classes)
            continue
        try:
            encoded[role] = encoder.encode_column(column, format_row_location, classes)
        except InputError:
            if role is Role.LABEL and spec.has_class_labels and classes:
                check_not_label_codes(find_distinct_values(column), classes.values)
            raise
    if spec.cost_columns:
        cost_source = source if data is None and is_frame(source) else data
        encoded[Role.COST_DATA] = spec.read_cost_data(
            lambda name: _get_cost_column(cost_source, name, row_count), format_row_location
        )

    chunk = Chunk(shape, blocks, encoded, row_count)
    dataset = Dataset(
        (chunk,), shape, classes, prediction_format, row_count, (0,), spec.action_count
    )
    for name, alternative_spec in spec.alternatives.items():
        dataset = attach_alternative(dataset, name, open_in_memory(source, alternative_spec, data))
    return dataset


def _iter_named_inputs(
    source: Any, spec: DatasetSpec, columns: Mapping[Role, Any], data: Any
) -> Iterator[tuple[str, Any]]:
    if isinstance(source, RecordFrame):
        yield from source.values_by_name.items()
    elif not isinstance(source, list | tuple):
        yield "the predictions", source
    elif source and get_library_name(source[0]) == "pandas":
        yield from ((f"member {index}", member) for index, member in enumerate(source))
    yield from columns.items()
    if spec.cost_columns:
        yield "data", data


def attach_alternative(dataset: Dataset, name: str, alternative: Dataset) -> Dataset:
    """Return ``dataset`` with the predictions of ``alternative`` as a further prediction set."""
    chunk, alternative_chunk = dataset.partitions[0], alternative.partitions[0]
    is_same_length = dataset.row_count == alternative.row_count
    if not (isinstance(chunk, Chunk) and isinstance(alternative_chunk, Chunk) and is_same_length):
        raise InputError("Pass both sets of predictions as arrays or frames with the same rows.")
    chunk.alternatives = {**chunk.alternatives, name: alternative_chunk}
    shapes = {**dataset.alternative_shapes, name: alternative.shape}
    return dataset._replace(alternative_shapes=shapes)


def _read_predictions(source: Any, reader: ArrayReader) -> PredictionBlocks:
    if type(source) is not np.ndarray:
        if is_frame(source) and not _is_wrapped_array(source, reader.prediction_format):
            return read_frames([source], reader)
        if is_xarray(source):
            return read_xarray(source, reader)
        if isinstance(source, list | tuple) and source:
            if any(map(is_frame, source)):
                return read_frames(source, reader)
            if all(map(_is_large_array, source)):
                members = [reader.convert_array(member) for member in source]
                return reader.read_arrays(members, is_member_list=True)
    prediction_format = reader.prediction_format
    # A policy's own `columns` describe the table that it was fitted on, and not this array.
    if prediction_format.columns is not None and prediction_format.fitted_columns is None:
        raise InputError("columns= is for frames and files. Name an array's columns with classes=.")
    return reader.read_arrays([reader.convert_array(source)])


def _is_wrapped_array(frame: Any, prediction_format: PredictionFormat) -> bool:
    """pandas numbers the columns of a wrapped array, and ``classes`` then names them."""
    has_default_names = type(frame.columns).__name__ == "RangeIndex"
    is_positional = prediction_format.classes is not None and prediction_format.columns is None
    return has_default_names and is_positional


def _is_large_array(member: Any) -> bool:
    return bool(getattr(member, "ndim", 0)) and len(member) > _MAX_STACKED_ROWS


@dataclass(frozen=True)
class _DeferredColumn:
    """A long integer column that is encoded one slice at a time, so it is never copied whole."""

    column: Array
    encoder: ColumnEncoder
    classes: Names | None

    def __getitem__(self, key: tuple[object, slice]) -> Array:
        rows = key[1]
        return self.encoder.encode_column(
            self.column[rows], lambda row: format_row_location(rows.start + row), self.classes
        )


def _get_named_column(table: Any, name: str, owner: str) -> Any:
    if isinstance(table, Mapping):
        names = list(table)
    elif is_frame(table):
        names = get_column_names(table)
    else:
        raise InputError(
            f"{format_value(name)} names a column, but {owner} has no named columns. Pass the "
            "values themselves."
        )
    return table[names[Lookup(names).get_column_index(name, owner.capitalize())]]


def _get_column(role: Role, spec: ColumnSpec, source: Any, data: Any) -> Any:
    values = spec.source
    if spec.name is not None:
        if is_frame(source) and (data is None or spec.name in Lookup(get_column_names(source))):
            values = _get_named_column(source, spec.name, "the frame")
        else:
            values = _get_named_column(data, spec.name, "the input")
    if role is not Role.LABEL or not spec.encoder.is_numeric:
        return to_column(values, role)
    outcomes = to_floats(values, "the outcomes")
    if outcomes.ndim not in (1, 2):
        raise InputError(f"y has shape {outcomes.shape}. Pass (rows,), or (rows, d) for vectors.")
    return outcomes


def _get_cost_column(data: Any, name: str, row_count: int) -> FloatArray:
    quoted_name = format_value(name)
    if data is None:
        raise InputError(
            f"The costs depend on the column {quoted_name}. Pass it with "
            f"data={{{quoted_name}: values}}."
        )
    values = to_floats(_get_named_column(data, name, "data"), f"the values of {quoted_name}")
    column = to_column(np.atleast_1d(values), quoted_name)
    _check_length(quoted_name, len(column), row_count)
    return np.asarray(column)


def _check_length(name: str, length: int, row_count: int, member_count: int = 1) -> None:
    if length != row_count:
        interpretation = f", read as {member_count} members" if member_count > 1 else ""
        raise InputError(
            f"{name} has {length:,} rows, but the predictions have {row_count:,}{interpretation}. "
            "Pass one value for each row."
        )
