"""Certify a fitted policy on new rows, under its own cost table or another."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from costbound.api.assumptions import NO_FITTING_ROWS
from costbound.api.certificate import Certificate
from costbound.api.cost_certificate import CertificateRequest, certify_rule
from costbound.api.inputs import make_evaluation_spec
from costbound.api.policy_base import PolicyBase
from costbound.api.segment_results import make_segment_columns
from costbound.api.types import Predictions
from costbound.data.predictions import PredictionFormat
from costbound.evaluation.checks import RepeatChecks
from costbound.evaluation.options import BoundOptions
from costbound.evaluation.sampling_options import SamplingOptions
from costbound.rules.base import AlternativeRule, DecisionRule
from costbound.rules.constraints import check_constraints
from costbound.rules.costs import Costs, check_costs

_POLICY_INPUT = "policy"


@dataclass(frozen=True, kw_only=True)
class RecertifyRequest:
    """The arguments of ``Policy.certify``."""

    y: object
    sampling: SamplingOptions
    options: BoundOptions
    costs: Costs | None
    by: object
    keeps_diagnostics: bool


def certify_policy(
    policy: PolicyBase,
    predictions: Predictions,
    prediction_format: PredictionFormat,
    request: RecertifyRequest,
    **keywords: Any,
) -> Certificate:
    """``keywords`` are for ``open_dataset``."""
    sampling = request.sampling
    costs = policy.costs if request.costs is None else _align_classes(request.costs, policy.costs)
    design = sampling.make_design(costs.class_names)
    constraints = [result.constraint for result in policy.certificate.constraints]
    spec = make_evaluation_spec(costs, prediction_format, request.y, sampling)
    spec = spec.add_columns(make_segment_columns(request.by, sampling))
    rule: DecisionRule = policy.rule
    subject, input_name = "this policy", None
    if request.costs is not None:
        # The policy still decides by its own table, which may read other columns.
        columns = sampling.make_label_columns(request.y) | sampling.make_columns()
        policy_spec = policy.costs.make_dataset_spec(prediction_format, columns)
        spec = spec._replace(
            alternatives={_POLICY_INPUT: policy_spec._replace(member_count=policy.member_count)}
        )
        indices = [
            costs.action_names.get_index(name, "The policy's action")
            for name in policy.costs.actions
        ]
        rule = AlternativeRule(costs, _POLICY_INPUT, policy.rule, np.array(indices))
        subject, input_name = "this policy's actions under the given cost table,", _POLICY_INPUT
    dataset = policy.open_dataset(
        predictions, spec, multi_pass=sampling.draws_pilot(request.by), **keywords
    )
    certificate_request = CertificateRequest(
        rule=rule,
        costs=costs,
        subject=subject,
        assumptions=[NO_FITTING_ROWS],
        provenance={"policy": policy.identity},
        limited_actions=[
            costs.action_names.get_index(name, "capacity") for name in policy.capacity
        ],
        keeps_diagnostics=request.keeps_diagnostics and request.costs is None,
        repeat_checks=RepeatChecks(
            sampling, dataset.row_count, {input_name: policy.fitting_record}
        ),
        constraints=check_constraints(constraints, costs, has_priors=design.priors is not None),
        has_segments=request.by is not None,
    )
    return certify_rule(dataset, certificate_request, design, request.options)


def _align_classes(costs: Costs, reference: Costs) -> Costs:
    """Return ``costs`` with its classes in the order of ``reference``."""
    order = reference.class_names.find_order_in(check_costs(costs).class_names, "`costs`")
    terms = {name: matrix[:, order] for name, matrix in costs.terms.items()}
    return Costs.from_terms(costs.actions, reference.classes, terms).with_ranges(costs.ranges)
