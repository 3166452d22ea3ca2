"""What deciding notices about its input: rows outside the declared ranges, and odd scores."""

from dataclasses import dataclass

import numpy as np

from costbound.core.formatting import format_count
from costbound.data.batch import Batch
from costbound.data.dataset import Dataset
from costbound.rules.costs import Costs

# In fewer rows, it is unremarkable that every score is high.
_MIN_SCORE_ROWS = 50
_HEAD_ROWS = 64


@dataclass(frozen=True)
class InputSummary:
    out_of_range_count: int = 0
    # The rows of the batches in which no score is below 0.5, and of the other batches.
    high_score_count: int = 0
    other_count: int = 0

    def merge(self, other: InputSummary) -> InputSummary:
        return InputSummary(
            self.out_of_range_count + other.out_of_range_count,
            self.high_score_count + other.high_score_count,
            self.other_count + other.other_count,
        )

    def format_notes(self) -> tuple[str, ...]:
        notes = []
        if self.out_of_range_count:
            notes.append(
                f"No certificate covers {format_count(self.out_of_range_count, 'row')} with a cost "
                "column outside its declared range."
            )
        if self.high_score_count >= _MIN_SCORE_ROWS and not self.other_count:
            notes.append(
                "No score is below 0.5. If the score is the probability of the predicted label, "
                "not of the positive class, these actions are wrong."
            )
        return tuple(notes)


@dataclass(frozen=True)
class InputInspector:
    """``ranges`` holds (index, low, high) for each cost column that has a range."""

    ranges: list[tuple[int, float, float]]
    positive_index: int | None

    def __call__(self, batch: Batch) -> InputSummary:
        out_of_range_count = self._count_out_of_range(batch)
        if self.positive_index is not None:
            scores = batch.raw_predictions[:, self.positive_index]
            if scores[:, :_HEAD_ROWS].min() >= 0.5 and scores.min() >= 0.5:
                return InputSummary(out_of_range_count, high_score_count=len(batch))
        return InputSummary(out_of_range_count, other_count=len(batch))

    def _count_out_of_range(self, batch: Batch) -> int:
        is_outside = np.False_
        for index, low, high in self.ranges:
            column = batch.cost_data[index]
            is_outside = is_outside | (column < low) | (column > high)
        return int(np.count_nonzero(is_outside))


def make_input_inspector(costs: Costs, dataset: Dataset) -> InputInspector | None:
    """Return None if there is nothing to look for, so that deciding pays nothing."""
    is_short = dataset.row_count is not None and dataset.row_count < _MIN_SCORE_ROWS
    positive_index = None if is_short else dataset.shape.positive_index
    if positive_index is None and not costs.columns:
        return None
    ranges = [(costs.columns.index(name), *bounds) for name, bounds in costs.ranges.items()]
    return InputInspector(ranges, positive_index)
