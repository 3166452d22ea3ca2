"""Carry a certificate over to another rule, from both rules' actions on unlabelled rows."""

from collections.abc import Iterable

from costbound.api.assumptions import describe_cost_ranges, list_range_checks
from costbound.api.certificate import Certificate
from costbound.api.evidence import Evidence
from costbound.api.inputs import make_action_columns
from costbound.api.provenance import build_provenance
from costbound.api.rates import ConstraintResult
from costbound.api.types import Column, CostData, ExecutorLike
from costbound.core.errors import InputError
from costbound.core.formatting import format_confidence, format_value
from costbound.core.validation import check_confidence
from costbound.data.batch import Role
from costbound.data.dataset import Dataset
from costbound.data.opening import open_dataset
from costbound.evaluation.checks import RepeatChecks, evaluate_with_checks
from costbound.evaluation.designs import PRIORS_CLAUSE, SEGMENT_CLAUSE
from costbound.evaluation.evaluate import Claim
from costbound.evaluation.imputed_metrics import Imputed
from costbound.evaluation.metrics import Cost, CostDifference
from costbound.evaluation.options import BoundOptions
from costbound.evaluation.sampling_options import Duplicates, SamplingOptions
from costbound.rules.base import ColumnRule
from costbound.rules.costs import Costs, check_costs

_ASSUMPTIONS = (
    "The unlabelled rows are independent, and like those of the original certificate.",
    "Neither rule was fitted or chosen on the unlabelled rows, and each decides a row by itself.",
)


def transfer_certificate(
    certificate: Certificate,
    actions: Column,
    certified_actions: Column,
    costs: Costs,
    *,
    data: CostData | None = None,
    groups: Column | None = None,
    confidence: float | None = None,
    duplicates: Duplicates = "reject",
    row_id: Column | None = None,
    executor: ExecutorLike | None = None,
) -> Certificate:
    """Bound a new rule's cost by a certified rule's, plus the most that their differences can cost.

    It needs no labels. After Bazinet et al. (2026), "Bound to Disagree".

    Parameters
    ----------
    certificate : Certificate
        A bound on the certified rule's cost. It must not itself be a transferred one.
    actions, certified_actions : array-like of shape (n_rows,), Decisions or str
        The actions of the new rule and of the certified one, on rows that neither was fitted on.
    costs : Costs
        The cost table of ``certificate``.
    groups : array-like of shape (n_rows,) or str, optional
        Required if the certificate has groups. Its ``max_group_size`` or ``per`` applies.
    confidence : float, optional
        The confidence of the result, below that of ``certificate``. By default the probability of
        failure doubles, so 97.5% becomes 95%.
    data, duplicates, row_id, executor
        As in ``compare``.

    Returns
    -------
    Certificate
        Only the cost transfers: the original's ``constraints`` are listed as not met.
    """
    sampling = make_transfer_sampling(certificate, check_costs(costs), groups, duplicates, row_id)
    columns = make_action_columns(costs, actions) | sampling.make_columns()
    columns |= make_action_columns(costs, certified_actions, Role.BASELINE_ACTION)
    spec = costs.make_dataset_spec(None, columns, enforce_ranges=True)
    dataset = open_dataset(None, spec, data=data, executor=executor)
    metric = CostDifference(ColumnRule(costs), ColumnRule(costs, Role.BASELINE_ACTION), costs)
    return transfer_to_rule(
        dataset, certificate, metric, RepeatChecks(sampling, dataset.row_count), confidence
    )


def make_transfer_sampling(
    certificate: Certificate, costs: Costs, groups: object, duplicates: Duplicates, row_id: object
) -> SamplingOptions:
    """Check that the certificate can be transferred, and sample the new rows as it did."""
    if not isinstance(certificate, Certificate):
        raise InputError(
            f"certificate is {format_value(certificate)}. Pass a Certificate, such as "
            "policy.certificate."
        )
    evidence = certificate.evidence
    if certificate.quantity != "cost" or (evidence is not None and evidence.costs != costs):
        raise InputError(
            "Only a bound on the cost transfers, under the same cost table and ranges. Pass the "
            "table that the certificate was made for."
        )
    if certificate.is_transferred:
        raise InputError(
            "This certificate was itself transferred. Transfer the original, which loses less "
            "confidence."
        )
    if SEGMENT_CLAUSE in certificate.covers:
        raise InputError(
            "A segment's certificate cannot be transferred. Certify the rule on that segment's "
            "rows alone, and transfer that certificate."
        )
    if PRIORS_CLAUSE in certificate.covers:
        raise InputError(
            "A certificate with priors cannot be transferred: unlabelled rows cannot be weighted "
            "by class. Certify on rows with the real class frequencies."
        )
    if (groups is not None) != (certificate.unit == "group"):
        raise InputError(
            "Pass `groups` if, and only if, the certificate has groups, so that both bounds are "
            "for the same mean.",
            parameters=("groups",),
        )
    return SamplingOptions(
        groups=groups,
        max_group_size=certificate.max_group_size,
        per="group" if certificate.per == "group" else None,
        duplicates=duplicates,
        row_id=row_id,
    )


def transfer_to_rule(
    dataset: Dataset,
    certificate: Certificate,
    metric: CostDifference,
    repeat_checks: RepeatChecks,
    confidence: float | None,
) -> Certificate:
    """``metric`` is the new rule's cost minus the certified rule's."""
    original_delta = 1 - certificate.confidence
    confidence = round(1 - 2 * original_delta, 12) if confidence is None else confidence
    remaining_delta = check_confidence(confidence) - original_delta
    if remaining_delta <= 1e-12:
        raise InputError(
            f"`confidence` must be below the certificate's {certificate.confidence:g}, since the "
            "transfer can fail too. Lower it, or certify the original at a higher confidence.",
            parameters=("confidence",),
        )
    costs = metric.costs
    design = repeat_checks.sampling.make_design(costs.class_names)
    options = BoundOptions(
        1 - remaining_delta, "gaffke" if certificate.out_of_bag else certificate.method
    )
    (excess,), _, checks = evaluate_with_checks(
        dataset, [Claim(Imputed(metric))], design, options, [repeat_checks]
    )
    low, high = Cost(metric.rule, costs, uses_full_range=True).ranges.get_envelope()
    settings = {
        "confidence": float(confidence),
        "method": options.method,
        "original bound": f"{certificate.upper_text}, at "
        f"{format_confidence(certificate.confidence)}",
        "unlabelled rows": dataset.row_count,
    }
    assumptions = [*certificate.assumptions, *_ASSUMPTIONS, *describe_cost_ranges(costs)]
    return Certificate(
        upper=min(max(certificate.upper + excess.upper, low), high),
        estimate=min(certificate.estimate + excess.estimate.mean, high),
        confidence=float(confidence),
        n=excess.estimate.size,
        method=f"transfer, {options.method}",
        bounds=(low, high),
        covers=f"{design.describe_population('The expected cost of the new rule')}.",
        assumptions=tuple(dict.fromkeys(assumptions)),
        unit=design.unit,
        per=design.per,
        max_group_size=design.max_group_size,
        checks=tuple(dict.fromkeys([*certificate.checks, *checks, *list_range_checks(costs)])),
        constraints=mark_untested(certificate.constraints),
        evidence=Evidence(build_provenance(dataset, settings), costs=costs),
    )


def mark_untested(results: Iterable[ConstraintResult]) -> tuple[ConstraintResult, ...]:
    """Only the cost transfers, so each constraint is reported as not shown."""
    untested = (ConstraintResult(result.constraint, None, False, result.per) for result in results)
    return tuple(dict.fromkeys(untested))
