"""Stream decisions to a file, from one machine or from a cluster's workers."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from costbound.api.explanation import Explanation
from costbound.api.frame_stream import iter_frames
from costbound.api.input_notes import InputInspector, InputSummary, make_input_inspector
from costbound.core.errors import InputError
from costbound.core.formatting import format_value
from costbound.core.names import Name
from costbound.data.batch import Batch, Role
from costbound.data.dataset import Dataset
from costbound.data.files.writing import FrameWriter
from costbound.data.predictions import PredictionFormat
from costbound.data.specification import DatasetSpec
from costbound.rules.capacity import Allocation, allocate_limited_actions
from costbound.rules.costs import Costs
from costbound.rules.expected_cost import ExpectedCostRule

type DecisionFrame = tuple[pl.DataFrame, InputSummary]


def make_decision_spec(
    costs: Costs, prediction_format: PredictionFormat, kept_columns: Sequence[str]
) -> DatasetSpec:
    spec = costs.make_dataset_spec(prediction_format)
    return spec._replace(kept_columns=list(dict.fromkeys(kept_columns)), allows_unscored=True)


@dataclass(frozen=True)
class DecisionFrameBuilder:
    """Builds a batch's output: the kept columns, the action, and optionally its explanation."""

    rule: ExpectedCostRule
    allocation: Allocation | None
    explains: bool
    inspect_input: InputInspector | None

    @cached_property
    def _action_names(self) -> pl.Series:
        names = [str(name) for name in self.rule.costs.actions]
        return pl.Series("action", names, dtype=pl.Enum(names))

    def __call__(self, batch: Batch) -> DecisionFrame:
        summary = self.inspect_input(batch) if self.inspect_input else InputSummary()
        columns = self._explain_rows(batch) if self.explains else [self._decide_rows(batch)]
        if Role.UNSCORED in batch.columns:
            unscored_indices = np.flatnonzero(batch.columns[Role.UNSCORED])
            columns = [column.scatter(unscored_indices, None) for column in columns]
        output_names = {column.name for column in columns}
        for column in batch.kept_columns:
            if column.name in output_names:
                raise InputError(
                    f"The kept column {format_value(column.name)} has the name of an output "
                    "column. Rename it."
                )
        return pl.DataFrame([*batch.kept_columns, *columns]), summary

    def _decide_rows(self, batch: Batch) -> pl.Series:
        if self.allocation is None:
            codes = self.rule.choose_actions(batch)
        else:
            codes = self.allocation.assign_actions(batch)
        return self._action_names.gather(codes.astype(np.uint32))

    def _explain_rows(self, batch: Batch) -> list[pl.Series]:
        explanation = Explanation(self.rule, [self.rule.compute_sensitivity(batch)])
        risks = zip(self._action_names, explanation.risks.T, strict=True)
        return [
            self._action_names.gather(explanation.codes),
            *(pl.Series(f"risk_{name}", risk) for name, risk in risks),
            pl.Series("margin", explanation.margin),
            pl.Series("radius", explanation.radius),
        ]


class DecisionStream:
    """One output row for each input row, in order. It counts the actions as they are produced."""

    def __init__(
        self, dataset: Dataset, rule: ExpectedCostRule, limit: Mapping[Any, int], *, explains: bool
    ) -> None:
        allocation = allocate_limited_actions(rule, dataset, limit) if limit else None
        self.slot_values = allocation.slot_values if allocation else None
        self._dataset, self._actions = dataset, rule.costs.actions
        self._builder = DecisionFrameBuilder(
            rule, allocation, explains, make_input_inspector(rule.costs, dataset)
        )
        self.input_summary = InputSummary()
        # The last entry counts the rows that have no prediction.
        self._counts = np.zeros(len(self._actions) + 1, dtype=np.int64)

    @property
    def action_counts(self) -> dict[Name, int]:
        return dict(zip(self._actions, self._counts[:-1].tolist(), strict=True))

    @property
    def unscored_count(self) -> int:
        return int(self._counts[-1])

    def write_frames(self, writer: FrameWriter) -> None:
        writer.write(self._count_actions(iter_frames(self._dataset, self._builder, writer)))

    def collect_columns(self) -> dict[str, list[Any]]:
        columns: dict[str, list[Any]] = {}
        for frame in self._count_actions(self._dataset.map_batches(self._builder)):
            for column in frame:
                columns.setdefault(column.name, []).extend(column.to_list())
        return columns

    def _count_actions(self, frames: Iterator[DecisionFrame]) -> Iterator[pl.DataFrame]:
        for frame, summary in frames:
            self.input_summary = self.input_summary.merge(summary)
            codes = frame["action"].to_physical().fill_null(len(self._actions))
            self._counts += np.bincount(codes.to_numpy(), minlength=len(self._counts))
            yield frame
        if not self._counts.any():
            raise self._dataset.make_empty_error()
