"""What a computation requires of its input."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from costbound.core.formatting import format_value
from costbound.core.names import Names
from costbound.data.batch import Role
from costbound.data.columns import ColumnSpec
from costbound.data.encoding import Interval, RowLocator, check_in_range
from costbound.data.predictions import PredictionFormat
from costbound.maths.arrays import Array, FloatArray


class DatasetSpec(NamedTuple):
    """The predictions and columns to read.

    Attributes
    ----------
    prediction_format : PredictionFormat or None
        None reads no predictions.
    classes : Names or None
        None infers them from the input.
    columns : mapping of Role to ColumnSpec
    cost_columns : mapping of str to (float, float)
        Each column that the costs depend on, and the range that it must lie in.
    action_count : int
        Determines the batch size, with the class count.
    has_numeric_predictions : bool
        Whether the predictions are plain numbers, not probabilities.
    kept_columns : sequence of str
        File columns to copy to the output.
    allows_unscored : bool
        Whether a file's row may have NA for every probability, as R writes for a missing score.
    member_count : int or None
        The number of members, if a policy or weights determine it. It settles ambiguous shapes.
    alternatives : mapping of str to DatasetSpec
        Other prediction sets to read from the same rows.
    """

    prediction_format: PredictionFormat | None
    classes: Names | None = None
    columns: Mapping[Role, ColumnSpec] = frozendict()
    cost_columns: Mapping[str, Interval] = frozendict()
    action_count: int = 0
    has_numeric_predictions: bool = False
    kept_columns: Sequence[str] = ()
    allows_unscored: bool = False
    alternatives: Mapping[str, DatasetSpec] = frozendict()
    member_count: int | None = None

    @property
    def column_names(self) -> dict[Role, str]:
        """The name of each column that is given by name."""
        return {role: spec.name for role, spec in self.columns.items() if spec.name is not None}

    @property
    def has_class_labels(self) -> bool:
        return Role.LABEL in self.columns and not self.columns[Role.LABEL].encoder.is_numeric

    @property
    def allows_missing_labels(self) -> bool:
        return bool(getattr(self.columns[Role.LABEL].encoder, "allows_missing", False))

    def add_columns(self, columns: Mapping[Role, ColumnSpec]) -> DatasetSpec:
        return self._replace(columns={**self.columns, **columns})

    def get_known_classes(self) -> Names | None:
        """Return the classes of the cost table, or else those that the user listed."""
        if self.classes is not None or self.prediction_format is None:
            return self.classes
        listed_classes = self.prediction_format.classes
        return None if listed_classes is None else Names(listed_classes)

    def read_cost_data(
        self, get_column: Callable[[str], Array], locate_row: RowLocator
    ) -> FloatArray:
        """Return the validated cost columns, with shape (n_columns, n_rows)."""
        fix = (
            "A value outside the range invalidates the certificate, so declare a range that "
            "holds for every possible row."
        )
        columns = [
            check_in_range(get_column(name), bounds, format_value(name), locate_row, fix)
            for name, bounds in self.cost_columns.items()
        ]
        return columns[0][None] if len(columns) == 1 else np.array(columns)
