"""Slice and validate rows without converting the features, and align classes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import issparse, sparray, spmatrix
from sklearn.utils import column_or_1d
lazy from narwhals.typing import IntoDataFrame

from costbound.core.errors import InputError
from costbound.core.forking import check_polars_threads
from costbound.core.formatting import summarize_error
from costbound.core.names import is_missing
from costbound.data.containers import get_library_name, is_frame
from costbound.data.encoding import factorize_column, to_column
from costbound.maths.arrays import Array, BoolArray, FloatArray, IntArray

type Features = ArrayLike | IntoDataFrame | sparray | spmatrix | Sequence[object]

_MISSING_TARGET_ADVICE = (
    "Dropping such rows, or guessing y, gives an invalid bound unless they are missing completely "
    "at random. Train the model yourself, and pass its predictions for all rows to `fit`, with "
    "missing_labels='worst-case' or `propensity`."
)


def is_sparse(X: Any) -> bool:
    """Like ``issparse``, without narrowing the type to one that has no ``tocsr``."""
    return issparse(X)


def make_indexable(X: Any) -> Any:
    """Return X unchanged if rows can be selected from it, and otherwise converted."""
    if get_library_name(X) == "polars":
        check_polars_threads()
    if is_sparse(X):
        return X if X.format in ("csr", "csc") else X.tocsr()
    if hasattr(X, "shape") or isinstance(X, list | tuple):
        return X
    return np.asarray(X)


def count_rows(X: Any) -> int:
    return len(X) if isinstance(X, list | tuple) else int(X.shape[0])


def get_cost_data(X: Any, data: Any) -> Any:
    """Return the source of the cost columns, which defaults to X if that is a frame."""
    return X if data is None and is_frame(X) else data


def select_rows(X: Any, mask: BoolArray) -> Any:
    """Return the masked rows, in the same kind of container."""
    indices = np.flatnonzero(mask)
    if hasattr(X, "iloc") or get_library_name(X) == "pyarrow":
        return X.take(indices)
    return [X[index] for index in indices] if isinstance(X, list | tuple) else X[indices]


def pad_classes(probabilities: FloatArray, class_indices: IntArray, class_count: int) -> FloatArray:
    """Move a model's columns to ``class_indices``, with zeros for the other classes."""
    if np.array_equal(class_indices, np.arange(class_count)):
        return probabilities
    padded = np.zeros((len(probabilities), class_count))
    padded[:, class_indices] = probabilities
    return padded


def check_length(name: str, length: int, X: Any) -> None:
    shape = (len(X),) if isinstance(X, list | tuple) else X.shape
    if not shape:
        raise InputError("X has no rows. Pass an array, a frame, a sparse matrix or a list.")
    if shape[0] != length:
        raise InputError(
            f"{name} has {length:,} rows, but X has {shape[0]:,}. Pass one value for each row."
        )


def check_target(y: Any, X: Any) -> Array:
    """Return one outcome for each row of X."""
    if y is None:
        raise InputError("This estimator requires y to be passed, but the target y is None.")
    # This must precede the conversion, which would turn a NaN among text into the label "nan".
    codes, values = factorize_column(to_column(y, "y"))
    is_absent = np.array([is_missing(value) for value in values], dtype=bool)[codes]
    if is_absent.any():
        raise InputError(f"Row {is_absent.argmax()}: y is missing. {_MISSING_TARGET_ADVICE}")
    try:
        target: Array = column_or_1d(y, warn=True)
    except ValueError as error:
        raise InputError(f"{summarize_error(error)}. Pass one scalar y for each row.") from None
    check_length("y", len(target), X)
    if not len(target):
        raise InputError("X has no rows. Pass at least two.")
    return target
