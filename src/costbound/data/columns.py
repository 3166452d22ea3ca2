"""The columns that accompany predictions. A new one is a ``Role`` and an encoder."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Protocol

import numpy as np

from costbound.core import limits
from costbound.core.errors import InputError
from costbound.core.names import Name, Names, is_missing, make_comparison_key, to_python_scalar
from costbound.data.batch import Role
from costbound.data.encoding import (
    Interval,
    RowLocator,
    check_in_range,
    encode_categories,
    factorize_column,
    hash_key_column,
    to_floats,
)
from costbound.data.segment_column import MISSING_SEGMENT, SegmentColumn, concatenate_segments
from costbound.maths.arrays import Array

UNBOUNDED = (-limits.COST, limits.COST)
_BOOLEANS = Names([False, True], "flag")


class ColumnEncoder(Protocol):
    # Whether a file's cells are parsed as numbers before they are encoded.
    is_numeric: ClassVar[bool]

    def encode_column(self, column: Any, locate_row: RowLocator, classes: Names | None) -> Array:
        """Validate a column, and return it as an array with the rows on its last axis."""


class ColumnSpec(NamedTuple):
    """A column's name or its values, and how to encode it."""

    source: Any
    encoder: ColumnEncoder

    @property
    def name(self) -> str | None:
        return self.source if isinstance(self.source, str) else None


type Columns = dict[Role, ColumnSpec]


@dataclass(frozen=True)
class CategoryEncoder:
    """Encodes indices into ``names``, or into the dataset's classes if ``names`` is None."""

    noun: str
    names: Names | None = None
    allows_missing: bool = False
    is_numeric: ClassVar[bool] = False

    def encode_column(self, column: Any, locate_row: RowLocator, classes: Names | None) -> Array:
        names = self.names or classes
        assert names is not None
        return encode_categories(
            column, names, self.noun, locate_row, allows_missing=self.allows_missing
        )


@dataclass(frozen=True)
class OutcomeEncoder:
    """Encodes regression outcomes as floats of shape (n_dimensions, n_rows)."""

    bounds: Interval
    is_numeric: ClassVar[bool] = True

    def encode_column(self, column: Any, locate_row: RowLocator, classes: Names | None) -> Array:
        outcomes = np.atleast_2d(to_floats(column, "the outcomes").T)
        fix = "Declare `bounds` that hold for every possible outcome."
        return check_in_range(outcomes, self.bounds, "the outcome", locate_row, fix)


class PropensityEncoder:
    is_numeric: ClassVar[bool] = True

    def encode_column(self, column: Any, locate_row: RowLocator, classes: Names | None) -> Array:
        fix = "Pass the probability that the row's label would be collected, not a weight."
        propensities = to_floats(column, "the propensities")
        return check_in_range(propensities, (0.0, 1.0), "the propensity", locate_row, fix)


@dataclass(frozen=True)
class KeyEncoder:
    """Encodes identifiers as 64-bit integers."""

    noun: str
    is_numeric: ClassVar[bool] = False

    def encode_column(self, column: Any, locate_row: RowLocator, classes: Names | None) -> Array:
        return hash_key_column(column, self.noun, locate_row)


class SegmentEncoder:
    """Encodes any values as a ``SegmentColumn``. Missing values form one segment."""

    is_numeric: ClassVar[bool] = False

    def encode_column(self, column: Any, locate_row: RowLocator, classes: Names | None) -> Any:
        codes, values = factorize_column(column)
        codes = np.where(codes < 0, len(values) - 1, codes) if codes.min(initial=0) < 0 else codes
        occurring = np.flatnonzero(np.bincount(codes, minlength=len(values)))
        if len(occurring) > limits.SEGMENTS:
            raise InputError(
                f"`by` has at least {len(occurring):,} distinct values, and the limit is "
                f"{limits.SEGMENTS:,}. Combine them into bands, chosen without the labels.",
                parameters=("by",),
            )
        indices = np.zeros(len(values), dtype=np.int16)
        indices[occurring] = np.arange(len(occurring))
        value_type = _get_value_type(column)
        names = tuple(_make_segment_name(values[code], value_type) for code in occurring)
        merged = concatenate_segments([SegmentColumn(indices, names)])
        return SegmentColumn(merged.codes.take(codes), merged.names)


def _get_value_type(column: Any) -> object:
    """Return the Python type of a typed column's values, or None."""
    dtype = getattr(column, "dtype", None)
    if isinstance(dtype, np.dtype):
        return float if dtype.kind == "f" else None
    return dtype.to_python() if dtype is not None and hasattr(dtype, "to_python") else None


def _make_segment_name(value: object, value_type: object) -> Name:
    value = to_python_scalar(value)
    # Some batches are factorized as text, such as those with a null. The names must not differ.
    if isinstance(value, str) and value:
        if value_type is bool:
            value = value == "true"
        elif value_type is int:
            value = int(value)
        elif value_type is float:
            value = float(value)
    if is_missing(value):
        return MISSING_SEGMENT
    if isinstance(value, float) and value.is_integer():  # A missing value makes integers floats.
        return int(value)
    # JSON cannot store an infinite number, so it becomes text.
    if isinstance(value, int) or (isinstance(value, float) and math.isfinite(value)):
        return value
    return str(value).strip()


@dataclass(frozen=True)
class BooleanEncoder:
    noun: str
    is_numeric: ClassVar[bool] = False

    def encode_column(self, column: Any, locate_row: RowLocator, classes: Names | None) -> Array:
        return encode_categories(column, _BOOLEANS, self.noun, locate_row).astype(bool)


@dataclass(frozen=True)
class MembershipEncoder:
    """Encodes whether a row's value is one of ``values``."""

    values: tuple[object, ...]
    is_numeric: ClassVar[bool] = False

    def encode_column(self, column: Any, locate_row: RowLocator, classes: Names | None) -> Array:
        keys = set(map(make_comparison_key, self.values))
        codes, values = factorize_column(column)
        is_member = [make_comparison_key(to_python_scalar(value)) in keys for value in values]
        return np.asarray(np.array(is_member, dtype=bool)[codes])


def make_label_columns(
    y: object, outcome_bounds: Interval | None = None, *, allows_missing: bool = False
) -> Columns:
    """Describe class labels, or regression outcomes within ``outcome_bounds``."""
    if y is None:
        raise InputError("The labels are missing. Pass `y`: their values, or their column's name.")
    if outcome_bounds is not None:
        return {Role.LABEL: ColumnSpec(y, OutcomeEncoder(outcome_bounds))}
    return {Role.LABEL: ColumnSpec(y, CategoryEncoder("label", allows_missing=allows_missing))}
