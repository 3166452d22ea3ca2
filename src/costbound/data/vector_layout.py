"""Select the vector columns that `columns` names, and assign their elements to the classes."""

from collections.abc import Callable, Sequence
from typing import Any

from costbound.core.errors import InputError
from costbound.core.formatting import format_value, format_values
from costbound.core.names import Lookup, Names, make_comparison_key
from costbound.data.column_detection import ColumnLayout, match_member_pattern, reorder_members
from costbound.data.predictions import PredictionFormat
lazy from costbound.data.files.vectors import VectorColumn

# Describes the column with a given name, or returns None if it holds no vectors.
type DetectVector = Callable[[Any], VectorColumn | None]

_MAX_INSPECTED_COLUMNS = 200


def select_vector_columns(
    prediction_format: PredictionFormat | None, lookup: Lookup, detect_vector: DetectVector
) -> list[VectorColumn]:
    """Return one vector column per member, or an empty list if `columns` names other columns."""
    if prediction_format is None or prediction_format.votes or prediction_format.columns is None:
        return []
    names = prediction_format.columns
    if isinstance(names, str):
        if "{class}" in names:
            return []
        if "{" in names:
            names = match_member_pattern(names, lookup.values)
        else:
            names = [names] if names in lookup else names.split(",")
    vectors = []
    for name in names:
        index = lookup.find_index(name)
        vector = None if index is None else detect_vector(lookup.values[index])
        if vector is None:
            return []
        vectors.append(vector)
    return vectors


def make_vector_layout(
    vectors: Sequence[VectorColumn],
    prediction_format: PredictionFormat,
    classes: Names | None,
    table_name: str,
    *,
    is_numeric: bool,
) -> ColumnLayout:
    members = tuple(vector.name for vector in vectors)
    if len(set(members)) < len(members):
        raise InputError("`columns` names a column twice. Name each once.", parameters=("columns",))
    is_scalar = (
        is_numeric
        or prediction_format.positive is not None
        or prediction_format.had_class_axis is False
    )
    columns: list[str] = []
    for vector in vectors:
        subject = f"The column {format_value(vector.name)} of {table_name}"
        names = vector.element_names
        if vector.length == 1 and not vector.labels and vectors[0].length == 1:
            columns += names
            continue
        if is_scalar:
            raise InputError(
                f"{subject} holds {vector.length} values per row, but one is expected. For class "
                "probabilities, set `classes` to the class of each element, and omit `positive`.",
                parameters=("classes",),
            )
        element_classes = _get_element_classes(vector, prediction_format, classes, subject)
        classes = classes or element_classes
        columns += [names[index] for index in classes.find_order_in(element_classes, subject)]
    if len({len(vector.element_names) for vector in vectors}) > 1:
        raise InputError(f"The vectors in {format_values(members)} must have the same length.")
    layout = ColumnLayout(tuple(columns), members if len(members) > 1 else ("",), classes)
    return reorder_members(layout, prediction_format.members, table_name)


def check_no_vector_columns(
    error: InputError, names: Sequence[Any], detect_vector: DetectVector, table_name: str
) -> None:
    """If `error` is a failure to find the predictions, name any vector columns in its place."""
    if "positive" not in error.parameters or "columns" not in error.parameters:
        return
    if vectors := [name for name in names[:_MAX_INSPECTED_COLUMNS] if detect_vector(name)]:
        raise InputError(
            f"{error} A vector per row is in {format_values(vectors)}: to use one, set `columns` "
            "to its name, and `classes` to the class of each element.",
            parameters=(*dict.fromkeys(("columns", "classes", *error.parameters)),),
        ) from None


def _get_element_classes(
    vector: VectorColumn, prediction_format: PredictionFormat, classes: Names | None, subject: str
) -> Names:
    if vector.labels:
        return Names(vector.labels)
    indices = range(vector.length)
    if prediction_format.classes is not None:
        element_classes = Names(prediction_format.classes)
    elif classes is None or set(map(make_comparison_key, classes.values)) == {*range(len(classes))}:
        element_classes = Names(range(len(classes)) if classes else indices)
    else:
        # Spark's StringIndexer orders the classes by frequency, so no order can be assumed.
        raise InputError(
            f"{subject} holds a vector per row, which does not name its classes. Set `classes` to "
            "the class of each element, in order.",
            parameters=("classes",),
        )
    if len(element_classes) != vector.length:
        raise InputError(
            f"{subject} holds {vector.length} values per row, but there are "
            f"{len(element_classes)} classes: {format_values(element_classes.values)}. Set "
            "`columns` to the column of probabilities, and `classes` to the class of each element.",
            parameters=("columns", "classes"),
        )
    return element_classes
