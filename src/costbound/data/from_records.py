"""Convert a dict, or a list of records, to named columns."""

from collections.abc import Mapping, Sequence
from typing import Any

from costbound.core.errors import InputError
from costbound.core.formatting import format_value, format_values
from costbound.core.names import Lookup
from costbound.data.containers import RecordFrame
from costbound.data.predictions import PredictionFormat

_TOP_K_ADVICE = "call a text-classification pipeline with top_k=None"


def convert_records(source: Any, prediction_format: PredictionFormat) -> Any:
    """Return a `RecordFrame` if `source` is a mapping or holds records, or else `source`."""
    if isinstance(source, list | tuple):
        first = source[0] if source else None
        if isinstance(first, list | tuple):
            return _pivot_label_scores(source) if first and _is_label_score(first[0]) else source
        return _convert_rows(source, prediction_format) if isinstance(first, Mapping) else source
    if not isinstance(source, Mapping):
        return source
    if _holds_columns(source, prediction_format):
        return _convert_columns(source)
    return _convert_rows([source], prediction_format)


def _is_label_score(value: object) -> bool:
    return isinstance(value, Mapping) and "label" in value and "score" in value


def _is_sequence(value: object) -> bool:
    return isinstance(value, list | tuple) or bool(getattr(value, "shape", ()))


def _holds_columns(source: Mapping[Any, Any], prediction_format: PredictionFormat) -> bool:
    """Return whether each value is a column, and not a cell of one row."""
    if not source or not all(map(_is_sequence, source.values())):
        return False
    key = _find_vector_key(source, prediction_format)
    if key is None or not len(source[key]):
        return True
    # A vector is expected under this key, so a flat list is one row.
    first_item = next(iter(source[key]))
    is_spark_vector = isinstance(first_item, Mapping) and not _is_label_score(first_item)
    return is_spark_vector or _is_sequence(first_item)


def _find_vector_key(source: Mapping[Any, Any], prediction_format: PredictionFormat) -> Any:
    """Return a key whose values must be vectors, because it alone holds a member's classes."""
    if prediction_format.fitted_columns:
        name = prediction_format.fitted_columns[0].rpartition("[")[0]
    elif prediction_format.classes is not None and prediction_format.positive is None:
        name = str(prediction_format.columns)
    else:
        return None
    keys = Lookup(list(source))
    index = keys.find_index(name)
    return None if index is None else keys.values[index]


def _convert_columns(columns: Mapping[Any, Any]) -> RecordFrame:
    lengths = {name: len(values) for name, values in columns.items()}
    if len(set(lengths.values())) > 1:
        sizes = ", ".join(f"{format_value(name)} has {size:,}" for name, size in lengths.items())
        raise InputError(f"The columns differ in length: {sizes}. Pass one value for each row.")
    return RecordFrame(columns, next(iter(lengths.values())))


def _convert_rows(rows: Sequence[Any], prediction_format: PredictionFormat) -> RecordFrame:
    for index, row in enumerate(rows):
        if not isinstance(row, Mapping):
            raise InputError(f"Row {index} is not a mapping, but row 0 is. Pass one for every row.")
    names = dict.fromkeys(name for row in rows for name in row)
    if names.keys() == {"label", "score"} and prediction_format.columns is None:
        raise InputError(
            "The records hold a label and a score, which could be the predicted class of each "
            f"row, or all the classes of one row. For rows, {_TOP_K_ADVICE}. For one row, pass "
            "[records]."
        )
    return RecordFrame({name: [row.get(name) for row in rows] for name in names}, len(rows))


def _pivot_label_scores(rows: Sequence[Any]) -> RecordFrame:
    """Return one column per label. A pipeline sorts each row by score, so the order varies."""
    scores: dict[str, list[Any]] = {}
    for index, records in enumerate(rows):
        is_valid = isinstance(records, list | tuple) and all(map(_is_label_score, records))
        row = {str(record["label"]): record["score"] for record in records} if is_valid else {}
        scores = scores or {label: [] for label in sorted(row)}
        if not row or row.keys() != scores.keys() or len(row) < len(records):
            raise InputError(
                f"Row {index}: expected one score for each of {format_values(scores)}, as in the "
                f"first row. Every row needs a score for every class; {_TOP_K_ADVICE}."
            )
        for label, score in row.items():
            scores[label].append(score)
    return RecordFrame(scores, len(rows))
