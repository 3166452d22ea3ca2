"""Choose the cheapest action for each row."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Unpack

import numpy as np

from costbound.api.input_notes import InputSummary, make_input_inspector
from costbound.api.inputs import check_weights, make_weighted_spec
from costbound.api.result import Result
from costbound.api.types import ByName, CostData, MemberWeights, Predictions
from costbound.core.formatting import (
    SummaryLines,
    format_count,
    format_number,
    format_percent,
    join_truncated,
)
from costbound.core.names import Name, Names
from costbound.data.batch import Batch
from costbound.data.dataset import Dataset
from costbound.data.execution import TILE_CELLS, merge_accumulators
from costbound.data.opening import open_dataset
from costbound.data.predictions import FormOptions, make_prediction_format
from costbound.maths.arrays import Array, IntArray
from costbound.rules.capacity import allocate_limited_actions
from costbound.rules.costs import Costs
from costbound.rules.expected_cost import ExpectedCostRule

# With fewer members, a batch already holds a long run of rows for each.
_MIN_TILED_MEMBERS = 32


@dataclass(frozen=True, eq=False, repr=False)
class Decisions(Result):
    """One action for each row.

    Attributes
    ----------
    codes : ndarray of shape (n_rows,)
        Each action's index in the cost table.
    slot_values : mapping of action to float, or None
        Under a slot limit, the expected saving from one more slot of each limited action.
    out_of_range_count : int
        How many rows have a cost column outside its declared range. No certificate covers them.
    notes : tuple of str
        Anything about the input that may make the actions wrong or uncertified.
    """

    codes: IntArray
    names: Names
    slot_values: Mapping[Name, float] | None = None
    out_of_range_count: int = 0
    notes: tuple[str, ...] = ()

    _JSON_KEYS = ("codes", "slot_values", "out_of_range_count", "notes")

    @cached_property
    def actions(self) -> Array:
        """Each action's name, with shape (n_rows,)."""
        return np.asarray(self.names.array.take(self.codes))

    def factorize(self) -> tuple[IntArray, tuple[Name, ...]]:
        """Internal: as for a pandas series, so that decisions can be passed as a column."""
        return self.codes, self.names.values

    def __len__(self) -> int:
        return len(self.codes)

    def __iter__(self) -> Iterator[Name]:
        return map(self.names.values.__getitem__, self.codes.tolist())

    def __getitem__(self, rows: Any) -> Any:
        return self.actions[rows]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.actions, dtype=dtype, copy=copy)

    def format_lines(self) -> SummaryLines:
        counts = np.bincount(self.codes, minlength=len(self.names)).tolist()
        count_by_name = dict(zip(self.names.values, counts, strict=True))
        notes = [("Note", note) for note in self.notes]
        return format_action_counts(count_by_name, self.slot_values) + notes


def format_action_counts(
    counts: Mapping[Name, int], slot_values: Mapping[Name, float] | None
) -> SummaryLines:
    total = sum(counts.values())
    ranked = sorted(counts.items(), key=lambda item: -item[1])
    taken = [
        f"{name} {count:,} ({format_percent(count / total)})" for name, count in ranked if count
    ]
    lines = [("Decided", format_count(total, "row")), ("Actions", join_truncated(taken) or "none")]
    if slot_values:
        savings = [
            f"{name} would save {format_number(value)}" for name, value in slot_values.items()
        ]
        lines.append(
            ("One more slot", f"{join_truncated(savings)}. No certificate covers a slot limit.")
        )
    return lines


def decide_dataset(
    rule: ExpectedCostRule, dataset: Dataset, limit: ByName[int] | None
) -> Decisions:
    choose_actions, slot_values = rule.choose_actions, None
    if limit and dataset.row_count != 0:
        allocation = allocate_limited_actions(rule, dataset, limit)
        choose_actions, slot_values = allocation.assign_actions, allocation.slot_values
    names, inspect_input = rule.costs.action_names, make_input_inspector(rule.costs, dataset)
    if inspect_input is None:
        if rule.is_linear and not limit and _should_read_tiles(dataset):
            codes = dataset.collect_tiled_results(rule.choose_tiled_actions, np.int32)
        else:
            codes = dataset.collect_row_results(choose_actions, np.int32)
        return Decisions(codes, names, slot_values)
    summaries: list[InputSummary] = []

    def decide_batch(batch: Batch) -> IntArray:
        summaries.append(inspect_input(batch))
        return choose_actions(batch)

    codes = dataset.collect_row_results(decide_batch, np.int32)
    summary = merge_accumulators(summaries) or InputSummary()
    return Decisions(codes, names, slot_values, summary.out_of_range_count, summary.format_notes())


def _should_read_tiles(dataset: Dataset) -> bool:
    if dataset.shape.member_count < _MIN_TILED_MEMBERS:
        return False
    return dataset.row_count is None or dataset.row_count * dataset.shape.cell_count > TILE_CELLS


def decide(
    predictions: Predictions,
    costs: Costs,
    *,
    data: CostData | None = None,
    weights: MemberWeights | None = None,
    limit: ByName[int] | None = None,
    **form: Unpack[FormOptions],
) -> Decisions:
    """Take the action with the lowest expected cost, using the probabilities as given.

    Parameters
    ----------
    predictions : array-like, frame or path
        Shape (n_rows, n_classes) or (n_members, n_rows, n_classes), a list of members, a frame,
        an xarray or a path. ``**form`` describes them; see ``FormOptions``.
    costs : Costs
        The cost table.
    data : mapping or frame, optional
        The columns that costs by row depend on.
    weights : array-like of shape (n_members,) or mapping, optional
        The default is equal weights.
    limit : mapping of action to int, optional
        The maximum number of rows for each limited action, such as ``{"review": 200}``. The
        slots go to the rows that save most, so a row's action then depends on its batch.

    Returns
    -------
    Decisions
    """
    spec = make_weighted_spec(costs, make_prediction_format("decide", form), weights)
    dataset = open_dataset(predictions, spec, data=data, multi_pass=bool(limit))
    return decide_dataset(ExpectedCostRule(costs, check_weights(weights, dataset)), dataset, limit)
