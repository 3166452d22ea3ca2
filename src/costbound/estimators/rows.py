"""The validated input of an estimator's ``fit``, and subsets of it to train on."""

from dataclasses import dataclass
from typing import Any

from costbound.estimators.inputs import select_rows
from costbound.estimators.routing import FitParameters
from costbound.evaluation.findings import Check
from costbound.evaluation.sampling_options import SamplingOptions
from costbound.maths.arrays import Array, BoolArray, IntArray


@dataclass(frozen=True)
class CheckedRows:
    """Validated input. ``groups`` holds encoded keys, and ``holdout_mask`` is the user's."""

    X: Any
    y: Array
    groups: IntArray | None
    holdout_mask: BoolArray | None
    parameters: FitParameters
    sampling: SamplingOptions
    copy_check: Check

    def make_sampling_keywords(self, ranks: IntArray) -> dict[str, Any]:
        """Return the keywords for ``fit`` or ``certify``, which need not check for copies again."""
        return {
            "groups": None if self.groups is None else ranks,
            "max_group_size": self.sampling.max_group_size,
            "per": self.sampling.per,
            "duplicates": "independent",
        }

    def make_training_rows(self, ranks: IntArray) -> TrainingRows:
        """Return every row, the certifying ones included."""
        return TrainingRows(self.X, self.y, ranks, self.groups is not None, self.parameters)


@dataclass(frozen=True)
class TrainingRows:
    """``ranks`` is a random order of the rows, or of their groups if ``is_grouped``."""

    X: Any
    y: Array
    ranks: IntArray
    is_grouped: bool
    parameters: FitParameters

    def select_rows(self, mask: BoolArray) -> TrainingRows:
        return TrainingRows(
            select_rows(self.X, mask),
            self.y[mask],
            self.ranks[mask],
            self.is_grouped,
            self.parameters.select_rows(mask),
        )


@dataclass(frozen=True)
class RowSplit:
    """Which rows certify. ``ranks`` is as in ``TrainingRows``, and was drawn with ``seed``."""

    is_holdout: BoolArray
    ranks: IntArray
    seed: int
