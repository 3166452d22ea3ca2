"""Open rows on which a policy and a second rule both act."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from costbound.api.inputs import make_action_columns
from costbound.api.policy_base import PolicyBase
from costbound.api.types import Predictions
from costbound.data.batch import Role
from costbound.data.dataset import Dataset
from costbound.data.predictions import make_prediction_format
from costbound.data.specification import DatasetSpec
from costbound.evaluation.metrics import CostDifference
from costbound.evaluation.overlap import FittingRecord
from costbound.rules.base import AlternativeRule, ColumnRule, DecisionRule
from costbound.rules.costs import Costs
from costbound.rules.expected_cost import ExpectedCostRule

OTHER_PREDICTIONS = "other"
# The checks of the other predictions read the labels.
_LABEL_ROLES = (Role.LABEL, Role.SELECTED)


class RulePair(NamedTuple):
    """``metric`` is the policy's cost minus the other rule's. ``records`` is as in the checks."""

    dataset: Dataset
    metric: CostDifference
    records: Mapping[str | None, FittingRecord]
    baseline_name: str


def open_rule_pair(
    policy: PolicyBase,
    other: object,
    predictions: Predictions,
    spec: DatasetSpec,
    other_form: Mapping[str, Any],
    **keywords: Any,
) -> RulePair:
    """``other`` is a policy, a cost table or actions. ``keywords`` are for ``open_dataset``."""
    costs = policy.costs
    records: dict[str | None, FittingRecord] = {None: policy.fitting_record}
    other_rule: DecisionRule
    if isinstance(other, PolicyBase | Costs):
        other_spec, rule = _describe_predictions(other, other_form)
        other_spec = other_spec.add_columns(
            {role: spec.columns[role] for role in _LABEL_ROLES if role in spec.columns}
        )
        spec = spec._replace(alternatives={OTHER_PREDICTIONS: other_spec})
        indices = [
            costs.action_names.get_index(action, "The other policy")
            for action in rule.costs.actions
        ]
        other_rule = AlternativeRule(costs, OTHER_PREDICTIONS, rule, np.array(indices))
        name = "the cheapest action"
    else:
        spec = spec.add_columns(make_action_columns(costs, other, Role.BASELINE_ACTION))
        other_rule = ColumnRule(costs, Role.BASELINE_ACTION)
        name = other if isinstance(other, str) else "given actions"
    dataset = policy.open_dataset(predictions, spec, **keywords)
    if isinstance(other, PolicyBase):
        other.check_shape(dataset.alternative_shapes[OTHER_PREDICTIONS])
        records[OTHER_PREDICTIONS], name = other.fitting_record, other.identity
    return RulePair(dataset, CostDifference(policy.rule, other_rule, costs), records, name)


def _describe_predictions(
    other: PolicyBase | Costs, form: Mapping[str, Any]
) -> tuple[DatasetSpec, ExpectedCostRule]:
    if isinstance(other, Costs):
        return other.make_dataset_spec(make_prediction_format("Policy", form)), ExpectedCostRule(
            other
        )
    spec = other.costs.make_dataset_spec(other.make_format("Policy", form))
    return spec._replace(member_count=other.member_count), other.rule
