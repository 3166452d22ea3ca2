"""Identify the container that a user passed, without importing its library."""

import os
from collections.abc import Mapping
from typing import Any

lazy from narwhals import dependencies

# These need no narwhals, whose import and checks would dominate a one-row call.
_NON_FRAME_LIBRARIES = ("builtins", "numpy", "costbound", "pathlib")


class RecordFrame:
    """Named columns of equal length, with the part of a data frame's interface that is used."""

    __slots__ = ("row_count", "values_by_name")

    def __init__(self, values_by_name: Mapping[Any, Any], row_count: int) -> None:
        self.values_by_name, self.row_count = values_by_name, row_count

    @property
    def columns(self) -> list[Any]:
        return list(self.values_by_name)

    def __getitem__(self, name: Any) -> Any:
        return self.values_by_name[name]

    def __len__(self) -> int:
        return self.row_count


_is_frame_by_type: dict[type, bool] = {RecordFrame: True}
_is_lazy_by_type: dict[type, bool] = {}


def get_library_name(value: object) -> str:
    return type(value).__module__.partition(".")[0]


def is_frame(value: object) -> bool:
    """Return whether ``value`` is an eager data frame."""
    value_type = type(value)
    if value_type not in _is_frame_by_type:
        _is_frame_by_type[value_type] = get_library_name(value) not in _NON_FRAME_LIBRARIES and (
            # narwhals does not cover Arrow's record batches.
            dependencies.is_into_dataframe(value) or value_type.__name__ == "RecordBatch"
        )
    return _is_frame_by_type[value_type]


def is_lazy_frame(value: object) -> bool:
    if get_library_name(value) in _NON_FRAME_LIBRARIES or is_frame(value):
        return False
    value_type = type(value)
    if value_type not in _is_lazy_by_type:
        _is_lazy_by_type[value_type] = dependencies.is_into_lazyframe(value)
    return _is_lazy_by_type[value_type]


def is_xarray(value: object) -> bool:
    return hasattr(value, "dims") and not is_frame(value)


def is_path(value: object) -> bool:
    return isinstance(value, str | os.PathLike)


def get_column_names(frame: Any) -> list[Any]:
    return list(frame.column_names if get_library_name(frame) == "pyarrow" else frame.columns)
