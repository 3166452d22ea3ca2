"""Split a column that holds a vector in each cell into one column per element.

A cell is a list of numbers, a Spark ML vector, or a list of ``{"label", "score"}`` records. A
text format may hold any of these as a string.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from costbound.core import limits
from costbound.core.errors import InputError
from costbound.core.formatting import format_value, format_values
from costbound.data.files.derived import DerivedTable
from costbound.data.files.table import Locate, RawChunk, Table
from costbound.maths.arrays import FloatArray, IntArray

_SPARK_VECTOR = pl.Struct(
    {
        "type": pl.Int64,
        "size": pl.Int64,
        "indices": pl.List(pl.Int64),
        "values": pl.List(pl.Float64),
    }
)
_LABEL_SCORES = pl.List(pl.Struct({"label": pl.String, "score": pl.Float64}))
_SPARSE_TYPE = 0
_MAX_INSPECTED_CELLS = 5
# JSON, NumPy's repr and PostgreSQL's arrays.
_BRACKETED_LIST = r"^\s*[\[{]([^\[\]{}]*)[\]}]\s*$"


class VectorColumn(NamedTuple):
    name: str
    length: int
    # The class of each element, if the cells name them.
    labels: tuple[str, ...] | None = None

    @property
    def element_names(self) -> list[str]:
        return [f"{self.name}[{key}]" for key in self.labels or range(self.length)]


def detect_vector_column(name: str, head: pl.Series) -> VectorColumn | None:
    """Describe the column from the first vector in `head`, or return None if there is none."""
    if head.dtype == pl.String:
        head = head.filter(head.str.contains(r"^\s*[\[{]"))
    elif not head.dtype.is_nested():
        return None
    candidates = head.drop_nulls().head(_MAX_INSPECTED_CELLS)
    vectors = (_describe_cell(name, candidates[row : row + 1]) for row in range(len(candidates)))
    return next(filter(None, vectors), None)


def _describe_cell(name: str, cell: pl.Series) -> VectorColumn | None:
    cells = _try_decode_cells(cell)
    if cells is None or cells.has_nulls():
        return None
    if cells.dtype == _LABEL_SCORES:
        labels = {record["label"] for record in cells[0].drop_nulls()} - {None}
        return VectorColumn(name, len(labels), tuple(sorted(labels))) if labels else None
    length = _count_elements(cells)[0]
    return VectorColumn(name, int(length)) if length > 0 else None


def split_vectors(vector: VectorColumn, cells: pl.Series, locate: Locate) -> FloatArray:
    """Return the elements, with shape (vector.length, n_rows)."""
    limits.check_size(f"elements in {format_value(vector.name)}", vector.length, limits.CLASSES)
    if cells.is_empty():
        return np.empty((vector.length, 0))
    decoded = _try_decode_cells(cells)
    if decoded is None:
        rows = range(len(cells))
        row = next((row for row in rows if _try_decode_cells(cells[row : row + 1]) is None), 0)
        raise _make_cell_error(vector, locate(row))
    is_valid = _count_elements(decoded) == vector.length
    is_valid &= (decoded.dtype == _LABEL_SCORES) == bool(vector.labels)
    _check_rows(vector, np.flatnonzero(~is_valid), locate)
    if vector.labels:
        return _split_label_scores(vector, decoded, locate)
    if decoded.dtype == _SPARK_VECTOR:
        return _split_spark_vectors(vector, decoded, locate)
    return decoded.explode().to_numpy().reshape(-1, vector.length).T


def _split_label_scores(vector: VectorColumn, cells: pl.Series, locate: Locate) -> FloatArray:
    """A pipeline sorts each row by score, so the order of the labels varies."""
    records = cells.explode()
    labels = records.struct.field("label").cast(pl.Enum(vector.labels or ()), strict=False)
    codes = labels.to_physical().cast(pl.Int64).fill_null(-1).to_numpy().reshape(len(cells), -1)
    is_permutation = (np.sort(codes) == np.arange(vector.length)).all(axis=1)
    _check_rows(vector, np.flatnonzero(~is_permutation), locate)
    scores = records.struct.field("score").to_numpy().reshape(codes.shape)
    return np.take_along_axis(scores, codes.argsort(), axis=1).T


def _split_spark_vectors(vector: VectorColumn, cells: pl.Series, locate: Locate) -> FloatArray:
    matrix = np.zeros((vector.length, len(cells)))
    fields = cells.struct.unnest().with_row_index("row")
    is_sparse = pl.col("type").eq_missing(_SPARSE_TYPE)
    dense, sparse = fields.filter(~is_sparse), fields.filter(is_sparse)
    if dense.height:
        dense_values = dense["values"].explode().to_numpy().reshape(dense.height, -1)
        matrix[:, dense["row"].to_numpy()] = dense_values.T

    indices, value_count = pl.col("indices"), pl.col("values").list.len()
    is_in_range = pl.element().is_between(0, vector.length - 1)
    valid_index_count = indices.list.filter(is_in_range).list.unique().list.len()
    is_valid = (valid_index_count == value_count) & (indices.list.len() == value_count)
    _check_rows(vector, sparse.filter(~is_valid.fill_null(False))["row"].to_numpy(), locate)
    entries = sparse.filter(value_count > 0).explode("indices", "values")
    matrix[entries["indices"].to_numpy(), entries["row"].to_numpy()] = entries["values"].to_numpy()
    return matrix


class VectorTable(DerivedTable):
    """A table with the elements of `vectors` appended as columns."""

    def __init__(self, table: Table, vectors: Sequence[VectorColumn]) -> None:
        super().__init__(table, [*vector.element_names for vector in vectors])
        self.vectors = vectors
        self.vector_indices = [table.get_column_index(vector.name) for vector in vectors]

    @property
    def source_columns(self) -> Sequence[int]:
        return self.vector_indices

    def read_derived_head(self, index: int) -> pl.Series:
        return pl.Series(dtype=pl.Float64)  # The elements take no part in detection.

    def derive_columns(self, sources: list[pl.Series], chunk: RawChunk) -> list[pl.Series]:
        pairs = zip(self.vectors, sources, strict=True)
        matrices = [split_vectors(vector, cells, chunk.locate) for vector, cells in pairs]
        return [pl.Series(elements) for matrix in matrices for elements in matrix]


def _try_decode_cells(cells: pl.Series) -> pl.Series | None:
    """Return lists of floats, `_SPARK_VECTOR` or `_LABEL_SCORES`; or None for any other type."""
    cells = cells.alias("")
    dtype = cells.dtype
    try:
        if dtype == pl.String:
            return _decode_strings(cells)
        if isinstance(dtype, pl.Struct):
            return _try_decode_struct(cells.struct.unnest())
        if not isinstance(dtype, pl.List | pl.Array):
            return None
        lists = cells.arr.to_list() if isinstance(dtype, pl.Array) else cells
        if isinstance(dtype.inner, pl.Struct):
            label, score = (pl.element().struct.field(name) for name in ("label", "score"))
            return lists.list.eval(pl.struct(label, score)).cast(_LABEL_SCORES)
        if dtype.inner == pl.Float32:
            return lists
        is_scalar = dtype.inner.is_numeric() or dtype.inner == pl.String
        return lists.cast(pl.List(pl.Float64), strict=False) if is_scalar else None
    except pl.exceptions.PolarsError:
        return None


def _try_decode_struct(fields: pl.DataFrame) -> pl.Series | None:
    if not {"type", "values"} <= set(fields.columns):
        return None
    # Spark's JSON omits the fields that a dense vector does not use.
    columns = {
        name: pl.col(name) if name in fields.columns else pl.lit(None)
        for name in _SPARK_VECTOR.to_schema()
    }
    return fields.select(**columns).to_struct().cast(_SPARK_VECTOR)


def _decode_strings(cells: pl.Series) -> pl.Series:
    if cells.str.contains(r"^\s*\[\s*\{").any():
        return cells.str.json_decode(_LABEL_SCORES)
    if cells.str.contains(r'^\s*\{\s*"').any():
        return cells.str.json_decode(_SPARK_VECTOR)
    elements = cells.str.extract(_BRACKETED_LIST).str.extract_all(r"[^\s,]+")
    return elements.cast(pl.List(pl.Float64), strict=False)


def _count_elements(cells: pl.Series) -> IntArray:
    """Return the length of each decoded vector, which is 0 for a null."""
    if cells.dtype == _SPARK_VECTOR:
        length = pl.when(type=_SPARSE_TYPE).then("size").otherwise(pl.col("values").list.len())
        return cells.struct.unnest().select(length).to_series().fill_null(0).to_numpy()
    return cells.list.len().fill_null(0).to_numpy()


def _check_rows(vector: VectorColumn, invalid_rows: IntArray, locate: Locate) -> None:
    if len(invalid_rows):
        raise _make_cell_error(vector, locate(int(invalid_rows[0])))


def _make_cell_error(vector: VectorColumn, location: str) -> InputError:
    if vector.labels:
        return InputError(
            f"{location}: expected one score for each of {format_values(vector.labels)}, as in the "
            "first row. Every row needs a score for every class; call a text-classification "
            "pipeline with top_k=None."
        )
    return InputError(
        f"{location}, column {format_value(vector.name)}: expected a vector of {vector.length} "
        "numbers. Enter one value for each class."
    )
