"""Unvalidated rows in memory, and the checks that turn a slice of them into a batch."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn, Protocol

import numpy as np

from costbound.core.errors import InputError
from costbound.core.formatting import format_value
from costbound.data.batch import MISSING_LABEL, Batch, KeptColumns, Role, Tile
from costbound.data.encoding import RowLocator, format_row_location
from costbound.data.predictions import PredictionShape
from costbound.maths.arithmetic import ORDERED
from costbound.maths.arrays import Array, BoolArray, FloatArray, IntArray
from costbound.maths.averaging import apply_softmax
from costbound.maths.reductions import (
    find_max,
    find_min,
    is_row_major,
    sum_over_classes,
    sum_squares,
)

# The excess over 0.02 and 1.0001 admits those exact values in float32.
SUM_TOLERANCE = 0.020001
MAX_PROBABILITY = 1.0001001
_MAX_MAGNITUDE = 1e150
_UNSIGNED_TYPES = {4: np.uint32, 8: np.uint64}
_MAX_PROBABILITY_BITS = {
    4: np.float32(MAX_PROBABILITY).view(np.uint32).item(),
    8: np.float64(MAX_PROBABILITY).view(np.uint64).item(),
}
_LOGITS_ADVICE = "if the values are logits, pass logits=True"


class Partition(Protocol):
    """Consecutive rows that one worker can read independently."""

    def iter_chunks(self) -> Iterator[Chunk]: ...


@dataclass(slots=True)
class Chunk:
    """Rows in memory. ``prediction_blocks`` stack, in order, into (members, classes, rows)."""

    shape: PredictionShape
    prediction_blocks: Sequence[Array]
    columns: Mapping[Role, Any]
    row_count: int
    locate_row: RowLocator = format_row_location
    alternatives: Mapping[str, Chunk] = frozendict()
    kept_columns: KeptColumns = ()

    def iter_chunks(self) -> Iterator[Chunk]:
        """Yield this chunk, which makes it a ``Partition``."""
        yield self

    @property
    def has_interleaved_members(self) -> bool:
        """Whether each row's members are adjacent in memory, as in a Fortran-ordered array."""
        if len(self.prediction_blocks) != 1 or self.shape.member_count == 1:
            return False
        strides = self.prediction_blocks[0].strides
        return bool(strides[0] < strides[-1])

    def make_batch(self, start: int, stop: int, offset: int = 0) -> Batch:
        """Validate a slice. ``offset`` is the dataset index of the chunk's first row."""
        if not self.shape.member_count:
            return self._attach_columns(np.empty((0, 0, stop - start)), 0.0, start, offset)
        block = _stack_blocks(self.prediction_blocks, slice(start, stop), self.shape.member_count)
        self._check_not_probabilities(block, start)
        return self._attach_columns(*self._validate_predictions(block, start), start, offset)

    def iter_tiles(self, start: int, stop: int, offset: int, tile_size: int) -> Iterator[Tile]:
        """Validate and yield a slice, ``tile_size`` members at a time."""
        batch = None
        for members, block in self._iter_member_blocks(slice(start, stop), tile_size):
            if batch is None:
                self._check_not_probabilities(block, start)
            try:
                predictions, max_sum_error = self._validate_predictions(block, start)
            except InputError as tile_error:
                self._reject_slice(start, stop, tile_error)
            if batch is None:
                batch = self._attach_columns(predictions, max_sum_error, start, offset)
            else:
                order = self.shape.class_order
                batch = Batch(predictions, order, max_sum_error, batch.columns, batch.start)
            yield members, batch

    def take_predictions(self, indices: IntArray) -> Batch:
        """Return rows that have already passed validation, without the other columns."""
        block = _stack_blocks(self.prediction_blocks, indices, self.shape.member_count)
        predictions, max_sum_error = self._validate_predictions(block, 0)
        return Batch(predictions, self.shape.class_order, max_sum_error, {})

    def _iter_member_blocks(self, rows: slice, tile_size: int) -> Iterator[tuple[slice, Array]]:
        blocks, member_count = self.prediction_blocks, self.shape.member_count
        blocks_per_member = _count_blocks_per_member(blocks, member_count)
        all_members = None if blocks_per_member else _stack_blocks(blocks, rows, member_count)
        for first in range(0, member_count, tile_size):
            last = min(first + tile_size, member_count)
            if all_members is None:
                tile_blocks = blocks[first * blocks_per_member : last * blocks_per_member]
                yield slice(first, last), _stack_blocks(tile_blocks, rows, last - first)
            else:
                yield slice(first, last), all_members[first:last]

    def _reject_slice(self, start: int, stop: int, tile_error: InputError) -> NoReturn:
        """Raise for the first invalid row of any member, with the member's index in the chunk."""
        try:
            self.make_batch(start, stop)
        except InputError as error:
            raise error from None
        raise tile_error

    def _attach_columns(
        self, predictions: FloatArray, max_sum_error: float, start: int, offset: int
    ) -> Batch:
        stop = start + predictions.shape[2]
        alternatives = {
            name: chunk.make_batch(start, stop, offset) for name, chunk in self.alternatives.items()
        }
        columns = {role: values[..., start:stop] for role, values in self.columns.items()}
        if Role.SELECTED in columns:  # Other labels were not drawn at the stated propensities.
            columns[Role.LABEL] = np.where(
                columns[Role.SELECTED], columns[Role.LABEL], MISSING_LABEL
            )
        return Batch(
            predictions,
            self.shape.class_order,
            max_sum_error,
            columns,
            offset + start,
            alternatives,
            [column[start:stop] for column in self.kept_columns],
            segments=columns.pop(Role.SEGMENT, None),
        )

    def _validate_predictions(self, block: Array, start: int) -> tuple[FloatArray, float]:
        """Return the block as floats, and the largest error of a sum over classes."""
        kind = self.shape.kind
        if kind == "votes":
            one_hot = block == np.arange(self.shape.class_count)[:, None]
            return one_hot.astype(np.float64), 0.0
        if block.dtype != np.float64 and block.dtype != np.float32:
            block = block.astype(np.float64)
        if kind == "probabilities":
            return self._validate_probabilities(block, start)
        if kind == "logits":
            return self._convert_logits(block, start), 0.0
        self._check_numbers(block, start)
        return block, 0.0

    def _check_numbers(self, block: FloatArray, start: int) -> None:
        with np.errstate(over="ignore", invalid="ignore"):  # One pass finds NaN and infinity.
            if float(sum_squares(block).max()) < _MAX_MAGNITUDE**2:
                return
        is_valid = np.abs(block, dtype=np.float64) < _MAX_MAGNITUDE
        if not is_valid.all():
            self._reject_cell(block, ~is_valid, start, "is not a usable number")

    def _validate_probabilities(self, block: FloatArray, start: int) -> tuple[FloatArray, float]:
        # As unsigned integers, negative numbers and NaN are large, so one maximum finds them.
        bits: Array = block.view(_UNSIGNED_TYPES[block.itemsize])
        if find_max(bits) > _MAX_PROBABILITY_BITS[block.itemsize]:
            is_valid = (block >= 0) & (block <= block.dtype.type(MAX_PROBABILITY))
            if not is_valid.all():
                self._reject_cell(block, ~is_valid, start, "is not a probability")
        positive_index = self.shape.positive_index
        if positive_index is not None:
            both_classes = np.empty((len(block), 2, block.shape[2]))
            positive = np.minimum(block[:, 0], 1.0, out=both_classes[:, positive_index])
            np.subtract(1.0, positive, out=both_classes[:, 1 - positive_index])
            return both_classes, 0.0
        sums = sum_over_classes(block)
        max_sum_error = max(find_max(sums) - 1, 1 - find_min(sums))
        if max_sum_error > SUM_TOLERANCE:
            row, member = np.argwhere(np.abs(sums.T - 1) >= SUM_TOLERANCE)[0].tolist()
            raise InputError(
                f"{self._locate_cell(start + row, member)}: the probabilities sum to "
                f"{sums[member, row]:.6g}, not 1. Pass one for every class; {_LOGITS_ADVICE}.",
                parameters=("logits",),
            )
        return block, max_sum_error

    def _convert_logits(self, block: FloatArray, start: int) -> FloatArray:
        positive_index = self.shape.positive_index
        if positive_index is None:
            logits = block.astype(np.float64, order="C")
            has_finite_max = np.isfinite(logits.max(axis=1, keepdims=True))
            if not has_finite_max.all():
                is_invalid = ~has_finite_max & ~np.isfinite(block)
                self._reject_cell(block, is_invalid, start, "is not a usable logit")
        else:
            if (is_invalid := np.isnan(block)).any():
                self._reject_cell(block, is_invalid, start, "is not a usable logit")
            logits = np.zeros((len(block), 2, block.shape[2]))
            logits[:, positive_index] = block[:, 0].clip(-1e30, 1e30)
        apply_softmax(logits.swapaxes(0, 1), ORDERED)
        return logits

    def _check_not_probabilities(self, block: Array, start: int) -> None:
        if self.shape.kind != "logits" or self.shape.positive_index is not None:
            return
        first_rows = block[0, :, :64].astype(np.float64)
        if first_rows.shape[1] < 8 or not first_rows.min() >= 0:
            return
        sums_to_one = (abs(first_rows.sum(axis=0) - 1) < 1e-3).all()
        if sums_to_one and np.ptp(first_rows):
            raise InputError(
                f"{self.locate_row(start)}: logits are expected, but these rows are "
                "probabilities. Pass logits, or set logits=False."
            )

    def _locate_cell(self, row: int, member: int, column: int | None = None) -> str:
        location, names = self.locate_row(int(row)), self.shape.column_names
        if names is None:
            return f"{location} of member {member}" if self.shape.member_count > 1 else location
        width = len(names) // self.shape.member_count
        member_names = names[member * width : (member + 1) * width]
        if column is not None:
            return f"{location}, column {format_value(member_names[column])}"
        first, last = format_value(member_names[0]), format_value(member_names[-1])
        return f"{location}, columns {first} to {last}"

    def _reject_cell(
        self, block: FloatArray, is_invalid: BoolArray, start: int, cause: str
    ) -> NoReturn:
        row, member, column = np.argwhere(is_invalid.transpose(2, 0, 1))[0].tolist()
        value = block[member, column, row]
        text = "NaN" if np.isnan(value) else f"{value:.6g}"
        message = f"{self._locate_cell(start + row, member, column)}: {text} {cause}."
        if self.shape.kind == "probabilities" and np.isfinite(value):
            raise InputError(
                f"{message} Pass values from 0 to 1; {_LOGITS_ADVICE}.", parameters=("logits",)
            )
        raise InputError(f"{message} Replace it with the prediction that you would act on.")


def _stack_blocks(blocks: Sequence[Array], rows: slice | IntArray, member_count: int) -> Array:
    """Return ``rows`` of the blocks, with shape (n_members, n_values, n_rows)."""
    first = blocks[0][..., rows]
    row_count = first.shape[-1]
    if len(blocks) == 1:
        return first.reshape(member_count, -1, row_count)
    if first.ndim == 2 and is_row_major(first) and _count_blocks_per_member(blocks, member_count):
        # Keeping each member's layout makes this a contiguous copy, not a transposition.
        stacked = np.concatenate([block.T[rows] for block in blocks])
        by_block = stacked.reshape(len(blocks), row_count, -1).swapaxes(1, 2)
        return by_block.reshape(member_count, -1, row_count)
    slices = [block[..., rows].reshape(-1, row_count) for block in blocks]
    return np.concatenate(slices).reshape(member_count, -1, row_count)


def _count_blocks_per_member(blocks: Sequence[Array], member_count: int) -> int:
    """Return 0 unless every member has its own blocks, and all blocks have one shape."""
    if len(blocks) % member_count or len({block.shape for block in blocks}) > 1:
        return 0
    return len(blocks) // member_count
