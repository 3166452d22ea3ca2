"""Read a cost table for files of predictions, which may supply its classes or orientation."""

from dataclasses import dataclass, field

from costbound.core.errors import InputError
from costbound.core.names import Names
from costbound.data.files.cost_file import CostGrid
from costbound.data.files.sources import Files
from costbound.data.opening import open_dataset
from costbound.data.predictions import PredictionFormat
from costbound.data.specification import DatasetSpec
from costbound.evaluation.sampling_options import SamplingOptions
from costbound.rules.cost_parsing import Orientation
from costbound.rules.costs import Costs


@dataclass(frozen=True)
class PredictionFiles:
    """Files, and the columns that reveal their classes."""

    files: Files
    prediction_format: PredictionFormat
    label_column: str | None = None
    action_column: str | None = None
    # Its columns must not be mistaken for predictions.
    sampling: SamplingOptions = field(default_factory=SamplingOptions)

    def _make_spec(self, classes: Names | None) -> DatasetSpec:
        columns = (
            {} if self.label_column is None else self.sampling.make_label_columns(self.label_column)
        )
        columns |= self.sampling.make_columns()
        if self.action_column is None:
            return DatasetSpec(self.prediction_format, classes, columns)
        if classes is not None:
            return DatasetSpec(None, classes, columns)
        # Under zero-one costs an action is a class, so the actions are one member's votes.
        return DatasetSpec(
            PredictionFormat(votes=True, columns=[self.action_column]), None, columns
        )

    def make_zero_one_costs(self) -> Costs:
        classes = open_dataset(self.files, self._make_spec(None)).classes
        assert classes is not None
        return Costs.zero_one(classes.values)

    def infer_orientation(self, grid: CostGrid) -> Orientation | None:
        """Return what the grid's rows are, if only one of its axes matches the files' classes."""
        row_error = self._try_read_first_batch(Names(grid.row_names))
        column_error = self._try_read_first_batch(Names(grid.column_names))
        if row_error and column_error and str(row_error) == str(column_error):
            raise row_error
        if (row_error is None) == (column_error is None):
            return None
        return "action" if row_error else "class"

    def _try_read_first_batch(self, classes: Names) -> InputError | None:
        try:
            next(open_dataset(self.files, self._make_spec(classes)).map_batches(len), None)
        except InputError as error:
            return error
        return None
