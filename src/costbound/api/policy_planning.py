"""Open the rows that a policy's labels are to be planned for."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from costbound.api.label_planning import LabelPlanner, make_planner
from costbound.api.policy_base import PolicyBase
from costbound.api.rule_pair import open_rule_pair
from costbound.api.types import Predictions
from costbound.core.validation import check_count
from costbound.data.dataset import Dataset
from costbound.evaluation.checks import RepeatChecks
from costbound.evaluation.imputed_metrics import ClassMetric
from costbound.evaluation.metrics import Cost
from costbound.evaluation.options import BoundOptions
from costbound.evaluation.overlap import FittingRecord


@dataclass(frozen=True, kw_only=True)
class PlanRequest:
    """The arguments of ``Policy.plan_labels``, and the file columns to copy to the plan."""

    budget: int
    against: object
    groups: object
    confidence: float | None
    seed: int | None
    kept_columns: Sequence[str] = ()


def start_plan(
    policy: PolicyBase,
    predictions: Predictions,
    request: PlanRequest,
    form: Mapping[str, Any],
    **keywords: Any,
) -> tuple[Dataset, LabelPlanner]:
    """``keywords`` are for ``open_dataset``."""
    budget = check_count("budget", request.budget, 1)
    seed = None if request.seed is None else check_count("seed", request.seed)
    options = BoundOptions(
        policy.certificate.confidence if request.confidence is None else request.confidence
    )
    # The unit only scales the predicted margin, so a policy without groups needs no choice of one.
    is_new_grouping = policy.resolve_groups(request.groups) is not None and not policy.group
    sampling = policy.make_sampling_options(
        predictions,
        None,
        groups=request.groups,
        max_group_size=None,
        per="group" if is_new_grouping else None,
        priors={},
        row_id=False,
        duplicates="independent",  # Without labels, ties cannot be told from copies.
    )
    costs = policy.costs
    spec = costs.make_dataset_spec(
        policy.make_format("Policy.plan_labels", form), sampling.make_columns(), enforce_ranges=True
    )
    spec = spec._replace(kept_columns=request.kept_columns)
    metric: ClassMetric
    records: Mapping[str | None, FittingRecord] = {None: policy.fitting_record}
    if request.against is None:
        dataset = policy.open_dataset(predictions, spec, multi_pass=True, **keywords)
        metric = Cost(policy.rule, costs)
    else:
        dataset, metric, records, _ = open_rule_pair(
            policy, request.against, predictions, spec, form, multi_pass=True, **keywords
        )
    signs = (1,) if request.against is None else (1, -1)
    design = sampling.make_design(costs.class_names)
    # Fitting rows could not certify, so they are rejected before any label is bought.
    checks = RepeatChecks(sampling, dataset.row_count, records)
    return make_planner(
        dataset,
        metric,
        design,
        options,
        signs=signs,
        budget=budget,
        seed=seed,
        repeat_checks=checks,
    )
