"""Why each row got its action, and how close the decision was."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Unpack

import numpy as np

from costbound.api.decisions import Decisions
from costbound.api.inputs import check_weights, make_weighted_spec
from costbound.api.result import Result
from costbound.api.types import CostData, MemberWeights, Predictions
from costbound.core.formatting import SummaryLines, format_number
from costbound.core.threads import map_in_threads
from costbound.core.validation import check_number
from costbound.data.dataset import Dataset
from costbound.data.opening import open_dataset
from costbound.data.predictions import FormOptions, make_prediction_format
from costbound.maths.arithmetic import FAST
from costbound.maths.arrays import Array, FloatArray, IntArray
from costbound.maths.sensitivity import DecisionSensitivity
from costbound.rules.costs import Costs
from costbound.rules.expected_cost import ExpectedCostRule


@dataclass(frozen=True, eq=False, repr=False)
class Explanation(Result):
    """Each row's decision, and how close it was. Each array is computed on first use.

    All but ``risks`` include any capacity prices and constraint penalties, which set the action.
    """

    rule: ExpectedCostRule
    batches: list[DecisionSensitivity]

    _JSON_KEYS = ("actions", "risks", "margin", "radius")

    @cached_property
    def codes(self) -> IntArray:
        """Each action's index in the cost table, with shape (n_rows,)."""
        return np.concatenate([batch.actions for batch in self.batches], dtype=np.int32)

    @cached_property
    def actions(self) -> Array:
        """Each action's name, with shape (n_rows,)."""
        return np.asarray(self.rule.costs.action_names.array.take(self.codes))

    @cached_property
    def risks(self) -> FloatArray:
        """The expected cost of every action, with shape (n_rows, n_actions)."""
        table = self.rule.costs.table
        return self._map_batches(
            lambda batch: table.compute_risks(batch.probabilities, batch.cost_data, FAST).T
        )

    @cached_property
    def margin(self) -> FloatArray:
        """How much more the second-best action is expected to cost. Infinite if there is none."""
        return self._map_batches(lambda batch: batch.compute_risk_gaps().min(axis=0).clip(min=0))

    @cached_property
    def radius(self) -> FloatArray:
        """The largest probability error, in total variation, at which no other action wins."""
        return self._map_batches(DecisionSensitivity.compute_radius)

    def worst_regret(self, tv: float) -> FloatArray:
        """Return each decision's maximum regret if the truth is within total variation ``tv``."""
        distance = check_number("tv", tv, 0, 1, 0.05)
        return self._map_batches(lambda batch: batch.compute_worst_regret(distance))

    def format_lines(self) -> SummaryLines:
        return [
            *Decisions(self.codes, self.rule.costs.action_names).format_lines(),
            ("Median margin", format_number(float(np.median(self.margin)))),
            ("Median radius", format_number(float(np.median(self.radius)))),
        ]

    def _map_batches(self, function: Callable[[DecisionSensitivity], FloatArray]) -> FloatArray:
        return np.concatenate(list(map_in_threads(function, self.batches)))


def explain_dataset(rule: ExpectedCostRule, dataset: Dataset) -> Explanation:
    batches = list(dataset.map_batches(rule.compute_sensitivity))
    if not batches:
        raise dataset.make_empty_error()
    return Explanation(rule, batches)


def explain(
    predictions: Predictions,
    costs: Costs,
    *,
    data: CostData | None = None,
    weights: MemberWeights | None = None,
    **form: Unpack[FormOptions],
) -> Explanation:
    """Decide as ``decide`` does, and compute the risks, the margin and the radius of each row.

    Parameters
    ----------
    predictions, costs, data, weights
        As in ``decide``.

    Returns
    -------
    Explanation
    """
    spec = make_weighted_spec(costs, make_prediction_format("explain", form), weights)
    dataset = open_dataset(predictions, spec, data=data)
    return explain_dataset(ExpectedCostRule(costs, check_weights(weights, dataset)), dataset)
