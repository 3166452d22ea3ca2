"""Type aliases for NumPy arrays."""

from typing import Any

from numpy.typing import NDArray

# The aliases only document the dtype: NumPy's stubs cannot infer dtypes in mixed arithmetic.
type Array = NDArray[Any]
type FloatArray = NDArray[Any]
type IntArray = NDArray[Any]
type BoolArray = NDArray[Any]
