"""Transfer a policy's certificate, with both rules' predictions read from the same rows."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from costbound.api.certificate import Certificate
from costbound.api.certificate_transfer import (
    make_transfer_sampling,
    mark_untested,
    transfer_to_rule,
)
from costbound.api.policy_base import PolicyBase
from costbound.api.rule_pair import OTHER_PREDICTIONS, open_rule_pair
from costbound.api.types import Predictions
from costbound.core.errors import InputError
from costbound.evaluation.checks import RepeatChecks
from costbound.evaluation.metrics import CostDifference
from costbound.evaluation.sampling_options import Duplicates
from costbound.rules.costs import Costs

_SAME_MODEL = (
    "The original policy's columns hold the predictions of the model it was certified with."
)


@dataclass(frozen=True, kw_only=True)
class TransferRequest:
    groups: object
    confidence: float | None
    duplicates: Duplicates
    row_id: object


def transfer_policy(
    original: PolicyBase,
    new_rule: object,
    predictions: Predictions,
    request: TransferRequest,
    form: Mapping[str, Any],
    **keywords: Any,
) -> Certificate:
    """``form`` describes the new rule's predictions. ``keywords`` are for ``open_dataset``."""
    new_costs = new_rule if isinstance(new_rule, Costs) else original.costs
    if isinstance(new_rule, PolicyBase):
        new_costs = new_rule.costs
    groups = original.resolve_groups(request.groups)
    sampling = make_transfer_sampling(
        original.certificate, new_costs, groups, request.duplicates, request.row_id
    )
    costs = original.costs
    spec = costs.make_dataset_spec(
        original.prediction_format, sampling.make_columns(), enforce_ranges=True
    )
    dataset, difference, records, _ = open_rule_pair(
        original, new_rule, predictions, spec, form, **keywords
    )
    other_shape = dataset.alternative_shapes.get(OTHER_PREDICTIONS)
    if other_shape is not None and other_shape.column_names == dataset.shape.column_names:
        raise InputError(
            "Both rules would read the same predictions. Pass a table with both models' columns, "
            "with the original model's under the names that its policy was fitted on, and name the "
            "new model's with `columns`. If both rules do use one model, copy its columns under "
            "other names. For arrays, call transfer_certificate with both rules' actions.",
            parameters=("columns",),
        )
    metric = CostDifference(difference.baseline, difference.rule, costs)
    checks = RepeatChecks(sampling, dataset.row_count, records)
    certificate = transfer_to_rule(
        dataset, original.certificate, metric, checks, request.confidence
    )
    new_constraints = new_rule.certificate.constraints if isinstance(new_rule, PolicyBase) else ()
    return replace(
        certificate,
        assumptions=(*certificate.assumptions, _SAME_MODEL),
        constraints=mark_untested([*certificate.constraints, *new_constraints]),
    )
