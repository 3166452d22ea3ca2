"""Interpret the axes of arrays and tensors of predictions."""

import math
from collections.abc import Sequence
from typing import Any

from costbound.core.errors import InputError
from costbound.core.formatting import format_value, format_values
from costbound.core.names import Names
from costbound.data.chunk import SUM_TOLERANCE
from costbound.data.encoding import (
    encode_categories,
    find_distinct_values,
    format_row_location,
    to_array,
    to_floats,
)
from costbound.data.predictions import (
    PredictionFormat,
    PredictionShape,
    get_class_order,
    infer_scalar_layout,
    make_shape,
)
from costbound.data.specification import DatasetSpec
from costbound.maths.arrays import Array, FloatArray

# A shape, and arrays that stack into (n_members, n_classes, n_rows).
type PredictionBlocks = tuple[PredictionShape, list[Array]]

_NAME_THE_COLUMNS = "Name the columns with classes=, such as classes=model.classes_."


class ArrayReader:
    """Reads in-memory predictions. It infers ``classes`` if no cost table names them."""

    __slots__ = ("classes", "kind", "labels", "prediction_format", "spec")

    def __init__(self, spec: DatasetSpec, prediction_format: PredictionFormat, labels: Any) -> None:
        self.spec, self.prediction_format, self.labels = spec, prediction_format, labels
        self.kind = prediction_format.get_kind(spec.has_numeric_predictions)
        self.classes = spec.get_known_classes()

    @property
    def has_scalar_members(self) -> bool:
        """Whether the format states that each member gives one value per row."""
        return self.prediction_format.positive is not None or self.prediction_format.votes

    def find_labels(self) -> list[Any]:
        return find_distinct_values(self.labels) if self.spec.has_class_labels else []

    def convert_array(self, value: Any) -> Array:
        if self.kind == "votes":
            return to_array(value, "the votes")
        return to_floats(value, "the predictions")

    def read_arrays(
        self, arrays: list[Array], *, is_member_list: bool = False, has_named_axes: bool = False
    ) -> PredictionBlocks:
        """Read one array, or with ``is_member_list`` one array for each member."""
        first = arrays[0]
        for index, array in enumerate(arrays):
            if array.shape != first.shape:
                raise InputError(
                    f"Member {index} has shape {array.shape}, but member 0 has {first.shape}. "
                    "Give every member the same rows and classes."
                )
        axis_count = first.ndim + is_member_list
        if not 1 <= axis_count <= 4:
            raise InputError(
                f"The predictions have shape {first.shape}. Pass (rows, classes) or (members, "
                "rows, classes)."
            )
        if self._has_class_axis(first, axis_count):
            return self._read_vector_members(arrays)
        if self.kind != "numbers" and not has_named_axes:
            if not is_member_list:
                arrays = [first := self._resolve_scalar_shape(first)]
            if self.prediction_format.positive is not None and self.kind == "probabilities":
                _check_not_two_columns(first)
        return self.read_scalar_members(arrays, len(arrays) * math.prod(first.shape[:-1]))

    def _has_class_axis(self, array: Array, axis_count: int) -> bool:
        if self.kind != "numbers":
            return axis_count > 1 and not self.has_scalar_members
        if self.labels is None:
            return axis_count == 3
        has_vector_outcomes = getattr(self.labels, "ndim", 1) == 2
        return has_vector_outcomes and (self.labels.shape[1] > 1 or array.shape[-1] == 1)

    def _resolve_scalar_shape(self, array: Array) -> Array:
        """Settle or reject the shapes that could stand for another number of rows."""
        member_count = self.spec.member_count
        if array.ndim == 2 and array.shape[1] == 1 and member_count == 1:
            return array[:, 0]
        # Labels reveal a misreading by their length, and a lone model needs no averaging.
        if self.labels is not None or not (member_count or self.spec.action_count):
            return array
        if array.ndim == 2 and array.shape[1] == 1 and len(array) > 1 and member_count is None:
            raise InputError(
                f"The predictions have shape {array.shape}, which could be {len(array):,} rows of "
                f"one model, or one row of {len(array):,} members. For rows, pass a flat array, "
                f"as with .ravel(). For one row, pass shape (1, {len(array)}, 1)."
            )
        if self.kind == "votes":
            return array
        if array.shape[-1] == 2 and array.ndim == 2 and (len(array) == 1 or member_count == 1):
            raise InputError(
                f"The predictions have shape {array.shape}, but one value per row is expected, for "
                f"the class {format_value(self.prediction_format.positive)}. If these are values "
                "for two classes, pass that class's column alone. For two rows, pass a flat array."
            )
        if array.shape == (2,) and member_count and self._could_be_one_row(array):
            raise InputError(
                "The predictions have shape (2,), which could be one row of two classes, or two "
                "rows of one score. For one row, pass [row]. For two rows, pass positive=."
            )
        return array

    def _could_be_one_row(self, values: FloatArray) -> bool:
        prediction_format = self.prediction_format
        if prediction_format.positive is not None or prediction_format.had_class_axis is False:
            return False
        return self.kind == "logits" or abs(float(values.sum()) - 1) <= SUM_TOLERANCE

    def _read_vector_members(self, arrays: list[Array]) -> PredictionBlocks:
        first = arrays[0]
        if first.ndim < 2:
            raise InputError(
                "Each member has one value per row. State which class it is for, with positive=."
            )
        member_count, width = len(arrays) * math.prod(first.shape[:-2]), first.shape[-1]
        class_order = None
        if self.kind != "numbers":
            self.classes = self.classes or Names(range(width), fix=_NAME_THE_COLUMNS)
            if width != len(self.classes):
                raise InputError(
                    f"The predictions have {width} columns, but there are {len(self.classes)} "
                    f"classes: {format_values(self.classes.values)}. Put the classes on the last "
                    "axis, with zeros for any that a model never saw; or pass positive= if there "
                    "is no class axis."
                )
            class_order = get_class_order(self.classes, self.prediction_format.classes)
        shape = make_shape(self.kind, member_count, width, class_order)
        return shape, [array.swapaxes(-1, -2) for array in arrays]

    def read_scalar_members(self, blocks: list[Any], member_count: int) -> PredictionBlocks:
        """Read members that each give one value per row: a number, a vote or a probability."""
        if self.kind == "votes":
            blocks = _split_members(blocks)
        shape, self.classes = infer_scalar_layout(
            self.kind,
            member_count,
            self.classes,
            self.prediction_format.positive,
            find_labels=self.find_labels if self.spec.has_class_labels else None,
            find_votes=lambda: [*find_distinct_values(votes) for votes in blocks],
        )
        if self.kind == "votes" and self.classes is not None:
            blocks = [
                encode_categories(
                    votes, self.classes, f"vote of member {index}", format_row_location
                )
                for index, votes in enumerate(blocks)
            ]
        return shape, blocks


def _split_members(blocks: Sequence[Any]) -> list[Any]:
    """Return one one-dimensional column for each member."""
    members: list[Any] = []
    for block in blocks:
        members.extend(block.reshape(-1, block.shape[-1]) if len(block.shape) > 1 else [block])
    return members


def _check_not_two_columns(array: FloatArray) -> None:
    has_two_columns = array.ndim > 1 and array.shape[-1] == 2 and array.size > 2
    if has_two_columns and (abs(array.sum(axis=-1) - 1) < 1e-4).all():
        raise InputError(
            "With positive= there is no class axis, but these look like the probabilities of two "
            "classes. Pass one column of them, or name both with classes= instead of positive=."
        )
