"""Hash feature rows so that equal rows match across containers and dtypes."""

from collections.abc import Iterator
from numbers import Real
from typing import Any

import numpy as np

from costbound.core.names import is_missing
from costbound.data.containers import get_column_names, get_library_name, is_frame
from costbound.estimators.inputs import count_rows, is_sparse
from costbound.maths.arrays import Array, IntArray
from costbound.maths.hashing import mix_bits


def convert_to_table(X: Any) -> Any:
    """Return a frame or a sparse matrix unchanged, and anything else as a 2-D array."""
    if is_frame(X) or is_sparse(X):
        return X
    array = np.array(X, dtype=object) if isinstance(X, list | tuple) else np.asarray(X)
    return array.reshape(len(array), int(np.prod(array.shape[1:])))


def hash_table_rows(table: Any, reference: Any) -> IntArray:
    """Return a hash of each row, which is valid only within this process.

    A frame with the same column names as ``reference`` is hashed in the order of ``reference``.
    """
    hashes = np.zeros(count_rows(table), dtype=np.uint64)
    if is_sparse(table):
        entries = table.tocoo()
        np.add.at(hashes, entries.row, _hash_cells(entries.col, entries.data))
        return hashes
    for index, column in enumerate(_iter_columns(table, reference)):
        hashes += _hash_cells(np.array([index]), column)
    return hashes


def _iter_columns(table: Any, reference: Any) -> Iterator[Array]:
    if not is_frame(table):
        yield from table.T
        return
    names = get_column_names(table)
    indices = list(range(len(names)))
    if is_frame(reference):
        reference_names = get_column_names(reference)
        if names != reference_names and set(names) == set(reference_names):
            indices = [names.index(name) for name in reference_names]
    is_pandas = get_library_name(table) == "pandas"
    for index in indices:
        yield np.asarray(table.iloc[:, index] if is_pandas else table[names[index]])


def _hash_cells(column_indices: IntArray, values: Array) -> IntArray:
    """A zero hashes to zero, so that sparse and dense rows have the same sum."""
    words = _encode_values(values)
    return np.asarray(mix_bits(mix_bits(column_indices) + words) * (words != 0))


def _encode_values(values: Array) -> IntArray:
    if values.dtype.kind in "fiub":
        # Single precision also matches rows that were converted to float32.
        with np.errstate(over="ignore"):
            numbers = values.astype(np.float32) + np.float32(0)  # Converts -0.0 to 0.0.
        numbers[np.isnan(numbers)] = np.nan
        return numbers.view(np.uint32).astype(np.uint64)
    if values.dtype.kind == "M":
        values = values.astype("datetime64[us]")  # Converts to `datetime`, as in an object array.
    items = [np.nan if is_missing(item) else item for item in values.tolist()]
    is_number = np.array([isinstance(item, Real) for item in items], dtype=bool)
    words = np.array([hash(str(item)) for item in items], dtype=np.int64).view(np.uint64)
    numeric_items = [item for item in items if isinstance(item, Real)]
    words[is_number] = _encode_values(np.array(numeric_items, dtype=np.float64))
    return words
