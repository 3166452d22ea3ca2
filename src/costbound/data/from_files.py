"""Open files and lazy frames as a dataset that is read one chunk at a time."""

from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from costbound.core import limits
from costbound.core.errors import InputError
from costbound.core.filesystem import translate_read_errors
from costbound.core.formatting import format_values, join_truncated
from costbound.core.names import Lookup, Names, make_comparison_key
from costbound.data.batch import Role
from costbound.data.column_detection import ColumnDetector, ColumnLayout
from costbound.data.dataset import Dataset
from costbound.data.encoding import find_distinct_values
from costbound.data.execution import get_task_count
from costbound.data.files.columnar import POLARS_ERRORS, LazyFrameTable, ParquetTable
from costbound.data.files.label_join import join_labels
from costbound.data.files.label_map import MappedLabelTable
from costbound.data.files.label_position import pair_labels_by_position
from costbound.data.files.sources import Files, create_temporary_path
from costbound.data.files.table import FileSource, Table
from costbound.data.files.vectors import VectorColumn, VectorTable, detect_vector_column
from costbound.data.label_codes import check_not_label_codes
from costbound.data.predictions import (
    PredictionFormat,
    get_class_order,
    infer_scalar_layout,
    make_empty_shape,
    make_shape,
)
from costbound.data.read_plan import ReadPlan, TablePartition, find_role_column
from costbound.data.specification import DatasetSpec
from costbound.data.vector_layout import (
    check_no_vector_columns,
    make_vector_layout,
    select_vector_columns,
)
from costbound.maths.arrays import FloatArray

# Tables, and a function that raises if their source has changed.
type _OpenTables = tuple[list[Table], Callable[[], object] | None]


def open_tables(
    source: Files | pl.LazyFrame, spec: DatasetSpec, executor: Executor | None, *, multi_pass: bool
) -> Dataset:
    for role, column in spec.columns.items():
        if column.name is None:
            raise InputError(f"With a file or a lazy frame, pass {role} as the name of a column.")
    if isinstance(source, Files):
        tables, check_unchanged = _open_files(source, spec)
    else:
        tables, check_unchanged = _open_lazy_frame(source, multi_pass=multi_pass)
    tables = _expand_vector_columns(tables, spec)
    try:
        plan = _make_read_plan(tables, spec)
    except InputError as error:
        # A malformed row raises here, and is the more likely cause.
        next(tables[0].iter_raw_chunks([], [0]), None)
        detect_vector = partial(_detect_vector, tables[0])
        check_no_vector_columns(error, tables[0].columns, detect_vector, tables[0].name)
        raise
    for table in tables:
        plan.find_column_indices(table)  # Reports a missing column before any rows are read.
    if isinstance(source, Files):
        plans = (plan, *plan.alternatives.values())
        names = (name for each in plans for name in each.shape.column_names or ())
        source.prediction_columns[:] = dict.fromkeys(names)
    if executor is not None:
        splits_per_table = -(-get_task_count(executor) // len(tables))
        tables = [*table.split_rows(splits_per_table) for table in tables]
    dataset = Dataset(
        [TablePartition(table, plan) for table in tables],
        plan.shape,
        plan.classes,
        plan.prediction_format,
        row_count=None,
        partition_offsets=None,
        action_count=spec.action_count,
        alternative_shapes={name: other.shape for name, other in plan.alternatives.items()},
        name=tables[0].name,
        executor=executor,
        check_unchanged=check_unchanged,
    )
    sizes = [table.row_count for table in tables if table.row_count is not None]
    return dataset.with_partition_sizes(sizes) if len(sizes) == len(tables) else dataset


def _open_lazy_frame(frame: pl.LazyFrame, *, multi_pass: bool) -> _OpenTables:
    table = LazyFrameTable(frame)
    if not multi_pass:
        return [table], None
    # A query may return its rows in a different order on each run, which would corrupt the split.
    path = create_temporary_path(table)
    with translate_read_errors(table.name, *POLARS_ERRORS):
        frame.sink_parquet(path)
    # The callback references `table`, and the temporary file lasts as long as `table` does.
    return [ParquetTable(FileSource(path, table.name))], lambda: table


def _open_files(files: Files, spec: DatasetSpec) -> _OpenTables:
    signatures = files.get_file_signatures()
    column_names = spec.column_names
    header_hints = [*column_names.values(), *spec.cost_columns, *spec.kept_columns]
    if spec.prediction_format and spec.prediction_format.fitted_columns:
        header_hints.append(spec.prediction_format.fitted_columns[0])
    if files.on:
        header_hints.append(files.on)
    tables = files.open_tables(header_hints, classes=spec.get_known_classes() or Lookup(()))
    _add_header_notes(files, tables)
    if files.by_position and Role.LABEL in column_names:
        tables = pair_labels_by_position(tables, files, column_names[Role.LABEL])
    elif files.labels is not None and Role.LABEL in column_names:
        tables = join_labels(
            tables, files, column_names[Role.LABEL], allows_missing=spec.allows_missing_labels
        )
    tables = _map_labels(tables, files, spec)

    def check_unchanged() -> None:
        if files.get_file_signatures() != signatures:
            raise InputError(
                f"{tables[0].name} changed while it was being read. Run again once it is complete."
            )

    return tables, check_unchanged


def _map_labels(tables: list[Table], files: Files, spec: DatasetSpec) -> list[Table]:
    if files.label_map is None or Role.LABEL not in spec.columns:
        return tables
    label = spec.column_names[Role.LABEL]
    return [MappedLabelTable(table, label, files.label_map) for table in tables]


def _detect_vector(table: Table, name: str) -> VectorColumn | None:
    return detect_vector_column(name, table.read_head(table.columns.index(name)))


def _select_vectors(table: Table, spec: DatasetSpec) -> list[VectorColumn]:
    if isinstance(table, VectorTable):  # A pattern must not match the elements' names.
        table = table.table
    detect_vector = partial(_detect_vector, table)
    return select_vector_columns(spec.prediction_format, table.lookup, detect_vector)


def _expand_vector_columns(tables: list[Table], spec: DatasetSpec) -> list[Table]:
    specs = [spec, *spec.alternatives.values()]
    vectors = list(dict.fromkeys([*_select_vectors(tables[0], each) for each in specs]))
    return [VectorTable(table, vectors) for table in tables] if vectors else tables


def _add_header_notes(files: Files, tables: list[Table]) -> None:
    if names := [table.name for table in tables if not table.has_header]:
        files.add_note(f"No header in {join_truncated(names)}: the first row is read as data.")
    if names := [table.name for table in tables if _has_ambiguous_header(table)]:
        files.add_note(
            f"The first row of {join_truncated(names)} holds 0 and 1, and is read as column "
            "names. If it is data, add a header."
        )


def _has_ambiguous_header(table: Table) -> bool:
    return len(table.columns) == 2 and set(map(make_comparison_key, table.columns)) == {0, 1}


def _scan_distinct_values(tables: Sequence[Table], names: Sequence[str]) -> list[Any]:
    values: dict[Any, None] = {}
    for table in tables if names else ():
        for chunk in table.iter_chunks([], [table.get_column_index(name) for name in names]):
            for column in chunk.values:
                values |= dict.fromkeys(find_distinct_values(column))
            limits.check_size("classes", len(values), limits.CLASSES)
    return list(values)


def _make_read_plan(tables: list[Table], spec: DatasetSpec) -> ReadPlan:
    table = tables[0]
    for role, name in spec.column_names.items():
        find_role_column(table, role, name)
    alternatives = {
        name: _make_read_plan(tables, other) for name, other in spec.alternatives.items()
    }
    classes, prediction_format = spec.get_known_classes(), spec.prediction_format
    if prediction_format is None:
        return ReadPlan(spec, make_empty_shape(), classes, PredictionFormat(), alternatives)

    kind = prediction_format.get_kind(spec.has_numeric_predictions)
    label_names = [spec.column_names[Role.LABEL]] if spec.has_class_labels else []
    detector = _make_detector(tables, spec, label_names, scan_all_labels=kind == "votes")
    has_class_columns = kind != "votes" and prediction_format.positive is None
    if prediction_format.columns is None and table.column_pattern and has_class_columns:
        prediction_format = prediction_format._replace(columns=table.column_pattern)
    has_selected_columns = prediction_format.columns or prediction_format.fitted_columns
    if not table.has_header and kind == "numbers" and not has_selected_columns:
        raise InputError(
            f"{table.name} has no header. Add one, or set `columns` to the members among "
            f"{format_values(detector.columns)}.",
            parameters=("columns",),
        )
    if vectors := _select_vectors(table, spec):
        layout = make_vector_layout(
            vectors, prediction_format, classes, table.name, is_numeric=kind == "numbers"
        )
    elif not table.has_header and has_class_columns and kind != "numbers":
        layout = _select_unnamed_columns(detector, prediction_format, classes)
    elif table.has_positional_columns and classes and has_class_columns and kind != "numbers":
        layout = _detect_numbered_columns(detector, prediction_format, classes)
    else:
        layout = detector.detect_layout(prediction_format, classes, spec.has_numeric_predictions)

    classes, member_count = layout.classes, len(layout.members)
    if len(layout.columns) == member_count:
        shape, classes = infer_scalar_layout(
            kind,
            member_count,
            classes,
            prediction_format.positive,
            find_labels=partial(_scan_distinct_values, tables, label_names)
            if label_names
            else None,
            find_votes=partial(_scan_distinct_values, tables, layout.columns),
        )
    else:
        shape = make_shape(kind, member_count, len(layout.columns) // member_count)
    if label_names and classes:
        label_head = table.read_head(table.get_column_index(label_names[0]))
        check_not_label_codes(label_head, classes.values)
    shape.column_names = layout.columns
    detected_format = prediction_format._replace(
        members=layout.members, fitted_columns=layout.columns
    )
    return ReadPlan(spec, shape, classes, detected_format, alternatives)


def _make_detector(
    tables: list[Table], spec: DatasetSpec, label_names: list[str], *, scan_all_labels: bool
) -> ColumnDetector:
    table = tables[0]

    def read_head_values(name: str) -> list[Any]:
        return table.read_head(table.columns.index(name)).to_list()

    def read_head_numbers(name: str) -> FloatArray:
        return table.read_head_numbers(table.lookup.find_index(name) or table.columns.index(name))

    def find_labels() -> list[Any]:
        if scan_all_labels:
            return _scan_distinct_values(tables, label_names)
        heads = [table.read_head(table.get_column_index(name)) for name in label_names]
        return [*find_distinct_values(head) for head in heads]

    reserved_names = Lookup([*spec.column_names.values(), *spec.cost_columns])
    candidates = [name for name in table.columns if name not in reserved_names]
    return ColumnDetector(table.name, candidates, read_head_values, read_head_numbers, find_labels)


def _select_unnamed_columns(
    detector: ColumnDetector, prediction_format: PredictionFormat, classes: Names | None
) -> ColumnLayout:
    """Assign the columns of a file with no header to `prediction_format.classes`, in order."""
    columns = prediction_format.columns
    fitted_columns = prediction_format.fitted_columns
    if fitted_columns and all(name in detector.lookup for name in fitted_columns):
        return detector.detect_layout(prediction_format, classes, False)
    if columns is None and classes and len(detector.columns) == len(classes):
        columns = detector.columns
    # A generated name such as "column_2" must not be matched to a class by its number.
    is_pattern = isinstance(columns, str) and "{" in columns
    if columns is None or is_pattern or prediction_format.classes is None:
        raise InputError(
            f"{detector.table_name} has no header, so its columns are named "
            f"{format_values(detector.columns)}. Add a header, or set `classes` to the class of "
            "each probability column, and `columns` to those columns if there are others. For "
            "a single probability, set `columns` and `positive`.",
            parameters=("classes", "columns", "positive"),
        )
    return detector.detect_layout(prediction_format._replace(columns=columns), classes, False)


def _detect_numbered_columns(
    detector: ColumnDetector, prediction_format: PredictionFormat, classes: Names
) -> ColumnLayout:
    """Read numbered columns as an array's are read, unless the columns have class names."""
    numbered_format = prediction_format._replace(classes=None, fitted_columns=None)
    try:
        layout = detector.detect_layout(numbered_format, Names(range(len(classes))), False)
    except InputError:
        return detector.detect_layout(prediction_format, classes, False)
    columns = np.array(layout.columns, dtype=object).reshape(len(layout.members), -1)
    class_order = get_class_order(classes, prediction_format.classes)
    if class_order is not None:
        columns = columns[:, class_order]
    return ColumnLayout(tuple(columns.ravel()), layout.members, classes)
