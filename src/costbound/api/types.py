"""The types of the public functions' parameters."""

from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from typing import Any, Protocol

lazy from narwhals.typing import IntoDataFrame, IntoFrame
lazy from numpy.typing import ArrayLike

lazy from costbound.core.filesystem import PathLike
lazy from costbound.data.files.sources import Files


class DaskClient(Protocol):
    def get_executor(self) -> Executor: ...


type FileInput = Files | PathLike | Sequence[PathLike]
type Records = (
    Mapping[str, Any] | Sequence[Mapping[str, Any]] | Sequence[Sequence[Mapping[str, Any]]]
)
# An array, a tensor, an xarray, a frame, a list of members, dicts, or files.
type Predictions = ArrayLike | Records | IntoFrame | Sequence[ArrayLike | IntoDataFrame] | FileInput
# One value for each row, or the name of a column.
type Column = ArrayLike | Sequence[object] | str
# The columns that costs by row depend on.
type CostData = Mapping[str, ArrayLike] | IntoFrame | FileInput
# Mapping is invariant in its key type, so a union of name types would reject a dict of str.
type ByName[T] = Mapping[Any, T]
type MemberWeights = ArrayLike | ByName[float]
type ExecutorLike = Executor | DaskClient
