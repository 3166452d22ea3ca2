"""Convert users' columns to arrays, category codes and key hashes."""

from collections import defaultdict
from collections.abc import Callable
from functools import partial
from itertools import count
from typing import Any

import numpy as np
lazy import polars as pl

from costbound.core.errors import InputError, make_missing_label_error
from costbound.core.forking import check_polars_threads
from costbound.core.formatting import format_value, summarize_error
from costbound.core.markers import is_missing_marker
from costbound.core.names import Names, is_missing, to_python_scalar
from costbound.data.containers import get_library_name, is_frame, is_lazy_frame
from costbound.maths.arrays import Array, FloatArray, IntArray
lazy from costbound.data.files.keys import hash_keys

# Maps a row's index in its chunk to its location in the user's input.
type RowLocator = Callable[[int], str]
type Interval = tuple[float, float]

_MAX_DENSE_RANGE = 2**13
_FLOAT_BLOCK_ROWS = 2**17


def format_row_location(row: int) -> str:
    return f"Row {row}"


def to_array(value: Any, description: str) -> Array:
    if type(value) is np.ndarray:
        return value
    if isinstance(value, np.ma.MaskedArray) and np.ma.is_masked(value):
        raise InputError(f"Some of {description} are masked. Pass a value for every row.")
    if is_lazy_frame(value):
        raise InputError(f"Cannot read {description} from a lazy frame. Collect it first.")
    try:
        if hasattr(type(value), "detach"):  # A tensor, which may carry gradients or be bfloat16.
            value = value.detach()
            if value.is_floating_point() and value.element_size() < 4:
                value = value.float()
        return np.asarray(value)
    except (ValueError, TypeError, RuntimeError) as error:
        raise InputError(
            f"Cannot read {description} as an array ({summarize_error(error)}). Give every row "
            "and member the same length."
        ) from None


def to_floats(value: Any, description: str) -> FloatArray:
    """Return a numeric array, with NaN for missing values. Numeric dtypes are not converted."""
    array = to_array(value, description)
    if array.dtype.kind in "fiub":
        return array
    if array.dtype.kind in "OUS":
        items = [np.nan if is_missing(item) else item for item in array.flat]
        try:
            return np.array(items, dtype=np.float64).reshape(array.shape)
        except ValueError, TypeError:
            pass
    raise InputError(f"Some of {description} are not numbers. Pass numbers only.")


def to_column(value: Any, description: str) -> Any:
    """Return a series unchanged, and anything else as a one-dimensional array."""
    # pandas series and `Decisions` have `factorize`.
    is_series = hasattr(value, "factorize") or get_library_name(value) == "polars"
    if is_series and not is_frame(value):
        return value
    if isinstance(value, list | tuple):
        array: Array = np.array(value, dtype=object)  # Otherwise [1, "a", nan] would become text.
    else:
        array = to_array(value, description)
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim != 1:
        raise InputError(f"{description} has shape {array.shape}. Pass one value for each row.")
    return array


def has_numpy_integers(column: Any) -> bool:
    dtype = getattr(column, "dtype", None)
    return isinstance(dtype, np.dtype) and dtype.kind in "iub"


def factorize_column(
    column: Any, expected_values: tuple[Any, ...] = ()
) -> tuple[IntArray, list[Any]]:
    """Return codes, and the value of each code. Some of the values may not occur."""
    if hasattr(column, "factorize") and not has_numpy_integers(column):
        codes, values = column.factorize()  # A missing value has code -1: the last entry.
        return codes, [*values, None]
    is_polars = get_library_name(column) == "polars"
    if is_polars and (column.has_nulls() or not column.dtype.is_numeric()):
        return _factorize_polars_text(column, expected_values)
    array = np.asarray(column)
    if not len(array):
        return np.zeros(0, dtype=np.intp), []
    if array.dtype.kind == "b":
        return array.view(np.uint8), [False, True]
    if array.dtype.kind in "iuf" and (dense := _factorize_small_integers(array)):
        return dense
    if array.dtype.kind == "f" and (dense := _factorize_with_nan(array)):
        return dense
    if array.dtype.kind == "U" and expected_values:
        candidates = np.array(sorted(map(str, expected_values)))
        codes = np.searchsorted(candidates, array).clip(max=len(candidates) - 1)
        if (candidates[codes] == array).all():
            return codes, candidates.tolist()
    code_by_value: dict[Any, int] = defaultdict(count().__next__)
    items = array.astype(str).tolist() if array.dtype == np.float32 else array.tolist()
    try:
        codes = np.fromiter(map(code_by_value.__getitem__, items), np.intp, len(items))
    except TypeError:
        raise InputError("Each row needs one scalar value, not a list.") from None
    return codes, list(code_by_value)


def _factorize_small_integers(array: Array) -> tuple[IntArray, list[int]] | None:
    low = array.min()
    if not low > -(2**31):
        return None
    high = array.max()
    if not high < min(float(low) + _MAX_DENSE_RANGE, 2**31):
        return None
    integers = array.astype(np.intp, copy=False)
    if array.dtype.kind == "f" and not (integers == array).all():
        return None
    codes = integers - int(low) if low else integers
    return codes, list(range(int(low), int(high) + 1))


def _factorize_with_nan(array: FloatArray) -> tuple[IntArray, list[Any]] | None:
    """Handle integer labels that became floats, because some are missing."""
    is_nan, low = np.isnan(array), np.fmin.reduce(array)
    if is_nan.all():
        return np.zeros(len(array), dtype=np.intp), [None]
    dense = _factorize_small_integers(np.fmax(array, low - 1)) if is_nan.any() else None
    return dense and (dense[0], [None, *dense[1][1:]])


def _factorize_polars_text(
    column: pl.Series, expected_values: tuple[Any, ...]
) -> tuple[IntArray, list[Any]]:
    if column.dtype.is_nested() or column.dtype == pl.Object:
        return factorize_column(np.fromiter(column, dtype=object))
    text = column.cast(pl.String)
    values = list(dict.fromkeys(map(str, expected_values)))
    codes = text.cast(pl.Enum(values), strict=False)
    if not codes.has_nulls():
        return codes.to_physical().to_numpy(), values
    if codes.null_count() > text.null_count():
        values = text.drop_nulls().unique(maintain_order=True).to_list()
        codes = text.cast(pl.Enum(values))
    return codes.to_physical().cast(pl.UInt32).fill_null(len(values)).to_numpy(), [*values, None]


def find_distinct_values(column: Any) -> list[Any]:
    codes, values = factorize_column(column)
    return [values[code] for code in np.unique(codes)]


def encode_categories(
    column: Any, names: Names, noun: str, locate_row: RowLocator, *, allows_missing: bool = False
) -> IntArray:
    """Return the index in ``names`` of each row's value, or -1 for an allowed missing value."""
    if not isinstance(column, np.ndarray) or column.dtype.kind != "f":
        return _encode_block(column, names, noun, locate_row, allows_missing)
    # Floats need several temporary copies, so they are encoded in blocks.
    encoded = np.empty(len(column), dtype=np.int16)
    for start in range(0, len(column), _FLOAT_BLOCK_ROWS):
        rows = slice(start, start + _FLOAT_BLOCK_ROWS)
        locate_block_row = partial(_locate_offset_row, locate_row, start)
        encoded[rows] = _encode_block(column[rows], names, noun, locate_block_row, allows_missing)
    return encoded


def _locate_offset_row(locate_row: RowLocator, offset: int, row: int) -> str:
    return locate_row(offset + row)


def _encode_block(
    column: Any, names: Names, noun: str, locate_row: RowLocator, allows_missing: bool
) -> IntArray:
    codes, values = factorize_column(column, names.values)
    if noun == "label":  # Text such as "NA" is a missing label, unless it names a class.
        values = [
            None if is_missing_marker(each) and each not in names else each for each in values
        ]
    missing_index = -1 if allows_missing else None
    indices = [
        missing_index if is_missing(value) else names.find_index(to_python_scalar(value))
        for value in values
    ]
    if indices == list(range(len(indices))):  # The codes are already the indices.
        return codes.astype(np.int16)
    index_by_code = np.array([-2 if index is None else index for index in indices], dtype=np.int16)
    encoded: IntArray = index_by_code.take(codes)
    if None in indices and encoded.min(initial=0) == -2:
        row = int(encoded.argmin())
        value = values[codes[row]]
        if is_missing(value) and noun == "label":
            raise make_missing_label_error(f"{locate_row(row)}: the label is missing.")
        if is_missing(value):
            raise InputError(f"{locate_row(row)}: the {noun} is missing. Pass one for every row.")
        names.get_index(value, f"{locate_row(row)}, {noun}")  # Raises, and lists the valid names.
    return encoded


def check_in_range(
    values: FloatArray, bounds: Interval, description: str, locate_row: RowLocator, fix: str
) -> FloatArray:
    """Return ``values`` as float64, if all of them lie within ``bounds``."""
    low, high = bounds
    values = values.astype(np.float64, copy=False)
    if not values.size or low <= values.min() <= values.max() <= high:
        return values
    by_row = values.T
    index = np.argwhere(~((low <= by_row) & (by_row <= high)))[0]
    value, location = by_row[tuple(index)], locate_row(int(index[0]))
    if not np.isfinite(value):
        raise InputError(
            f"{location}: {description} is {format_value(value)}. Pass a finite number."
        )
    raise InputError(
        f"{location}: {description} is {value:.15g}, outside its range of {low:g} to {high:g}. "
        f"{fix}"
    )


def hash_key_column(column: Any, noun: str, locate_row: RowLocator) -> IntArray:
    """Return a 64-bit integer for each key, equal for equal keys in any container."""
    if has_numpy_integers(column):
        return np.asarray(column).astype(np.uint64)
    check_polars_threads()
    if get_library_name(column) == "polars":
        return hash_keys(column, noun, locate_row)
    codes, values = factorize_column(column)
    texts = [None if is_missing(value) else str(to_python_scalar(value)) for value in values]
    non_negative_codes = np.asarray(codes) % max(len(values), 1)
    keys = pl.Series(texts, dtype=pl.String).gather(non_negative_codes)
    return hash_keys(keys, noun, locate_row)
