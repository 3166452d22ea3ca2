"""Read predictions from an xarray, by the names of its dimensions."""

from collections.abc import Callable
from typing import Any

from costbound.core.errors import InputError
from costbound.core.formatting import format_values
from costbound.core.names import Names
from costbound.data.from_arrays import ArrayReader, PredictionBlocks
from costbound.data.predictions import get_positive_index, infer_binary_classes

MEMBER_DIMENSIONS = ("chain", "draw", "sample", "member")
_CLASS_DIMENSIONS = ("class", "classes", "category", "label")


def read_xarray(array: Any, reader: ArrayReader) -> PredictionBlocks:
    """Order the dimensions as members, rows, then classes, and read the values."""
    if not hasattr(array, "ndim"):
        raise InputError(
            "This is an xarray Dataset. Pass one of its variables, such as posterior['p']."
        )
    member_dimensions = [name for name in MEMBER_DIMENSIONS if name in array.dims]
    other_dimensions = [name for name in array.dims if name not in member_dimensions]
    if len(other_dimensions) == 1:
        if not reader.has_scalar_members and reader.kind != "numbers":
            _set_default_positive_class(reader)
    else:
        class_dimension = _find_class_dimension(array, other_dimensions, reader)
        if class_dimension in array.coords and reader.kind != "numbers":
            _set_classes(array.coords[class_dimension].values.tolist(), reader)
        other_dimensions.sort(key=lambda name: name == class_dimension)
    values = array.transpose(*member_dimensions, *other_dimensions).values
    return reader.read_arrays([reader.convert_array(values)], has_named_axes=True)


def _set_default_positive_class(reader: ArrayReader) -> None:
    reader.classes = reader.classes or infer_binary_classes(reader.find_labels(), None)
    positive = reader.classes.values[get_positive_index(reader.classes, None)]
    reader.prediction_format = reader.prediction_format._replace(positive=positive)


def _set_classes(coordinates: list[Any], reader: ArrayReader) -> None:
    if coordinates == list(range(len(coordinates))):  # Possibly just the default numbering.
        are_classes = reader.classes is None or all(
            value in reader.classes for value in coordinates
        )
        if not are_classes or reader.prediction_format.classes is not None:
            return
    reader.prediction_format = reader.prediction_format._replace(classes=coordinates)
    reader.classes = reader.classes or Names(coordinates)


def _find_class_dimension(array: Any, dimensions: list[Any], reader: ArrayReader) -> Any:
    classes, labels = reader.classes, reader.labels

    def has_class_coordinates(name: Any) -> bool:
        if classes is None or name not in array.coords:
            return False
        return all(value in classes for value in array.coords[name].values)

    criteria: tuple[Callable[[Any], bool], ...] = (
        lambda name: str(name).lower() in _CLASS_DIMENSIONS,
        lambda name: classes is not None and array.sizes[name] == len(classes),
        lambda name: labels is not None and array.sizes[name] != len(labels),
        has_class_coordinates,
    )
    if len(dimensions) == 2 and not reader.has_scalar_members:
        for criterion in criteria:
            matches = list(filter(criterion, dimensions))
            if len(matches) == 1:
                return matches[0]
    raise InputError(
        f"Cannot tell the rows from the classes among the dimensions {format_values(array.dims)}. "
        "Name the member dimensions 'chain' and 'draw' (or 'member'), and the class dimension "
        "'class'."
    )
