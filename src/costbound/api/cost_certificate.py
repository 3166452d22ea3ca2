"""Certify a decision rule's cost. ``fit``, ``certify`` and ``Policy.certify`` all end here."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from costbound.api.assumptions import (
    MODEL_NOT_TRAINED_HERE,
    describe_attempts,
    describe_cost_ranges,
    list_range_checks,
)
from costbound.api.certificate import Certificate
from costbound.api.evidence import Evidence
from costbound.api.label_modes import make_labelled_claim
from costbound.api.measurements import CostMeasurer, Measurements
from costbound.api.provenance import build_provenance, describe_settings
from costbound.api.rate_evidence import RateEvidence, make_row_sampler
from costbound.api.rates import ConstraintResult, evaluate_constraints
from costbound.api.segment_results import certify_segments, list_segment_assumptions
from costbound.data.dataset import Dataset
from costbound.evaluation.accumulators import AccumulatorFactory, FingerprintFactory
from costbound.evaluation.checks import CautionChecks, RepeatChecks, evaluate_with_checks
from costbound.evaluation.designs import SamplingDesign
from costbound.evaluation.drift import MAX_REFERENCE_ROWS, compute_drift_reference
from costbound.evaluation.evaluate import (
    AccumulatorResults,
    Claim,
    MeanBound,
    MetricSummarizer,
    list_metrics,
)
from costbound.evaluation.findings import Check
from costbound.evaluation.metrics import ActionRate, Cost
from costbound.evaluation.missing_labels import TuningRows, impute_metric
from costbound.evaluation.options import BoundOptions
from costbound.evaluation.projection import Projection
from costbound.evaluation.rates import MAX_CONSTRAINT_ROWS, MAX_RATE_ROWS, has_exact_counts
from costbound.evaluation.row_sample import RowSampler
from costbound.evaluation.segments import SegmentEvaluator
from costbound.evaluation.splitting import Split
from costbound.rules.base import DecisionRule
from costbound.rules.constraints import Constraint
from costbound.rules.costs import Costs
from costbound.rules.diagnostics import compute_sample_size
from costbound.rules.expected_cost import ExpectedCostRule

_DIAGNOSTICS_SEED = 0x5A3D1E


@dataclass(frozen=True, kw_only=True)
class CertificateRequest:
    """The rule to certify, and how to describe it.

    Attributes
    ----------
    subject : str
        Completes "The expected cost of".
    limited_actions : sequence of int
        The actions whose rates get bounds of their own.
    split : Split, optional
        Restricts the certificate to the holdout rows.
    repeat_checks : RepeatChecks, optional
        The checks to run in this pass. ``earlier_checks`` were run in another.
    tuning : TuningRows, optional
        With propensities, rows that do not certify. Without them a pilot is drawn.
    constraints : sequence of Constraint
        Those to test in this pass. ``constraint_results`` are of those that chose the rule.
    segment_names : set of str, optional
        The segments among the fitting rows.
    candidate_count : int
        How many models are being fitted on these rows.
    """

    rule: DecisionRule
    costs: Costs
    subject: str
    assumptions: Sequence[str] = ()
    provenance: Mapping[str, Any] = frozendict()
    limited_actions: Sequence[int] = ()
    split: Split | None = None
    keeps_diagnostics: bool = False
    repeat_checks: RepeatChecks | None = None
    earlier_checks: Sequence[Check] = ()
    tuning: TuningRows | None = None
    constraints: Sequence[Constraint] = ()
    constraint_results: Sequence[ConstraintResult] = ()
    unconstrained_rule: DecisionRule | None = None
    has_segments: bool = False
    segment_names: frozenset[str] | None = None
    candidate_count: int = 1


def certify_rule(
    dataset: Dataset, request: CertificateRequest, design: SamplingDesign, options: BoundOptions
) -> Certificate:
    return _Certifier(dataset, request, design, options).run_pass()


class _Certifier:
    """Sets up everything that the one pass over the certifying rows accumulates."""

    def __init__(
        self,
        dataset: Dataset,
        request: CertificateRequest,
        design: SamplingDesign,
        options: BoundOptions,
    ) -> None:
        self.request, self.design, self.options = request, design, options
        rule, costs, split = request.rule, request.costs, request.split
        self.metric = Cost(rule, costs)
        self.cost_claim = make_labelled_claim(
            dataset, self.metric, "upper", design, options, request.tuning
        )
        self.dataset = dataset = self.cost_claim.dataset
        self.measurer = CostMeasurer(
            rule, costs, design, request.limited_actions, request.unconstrained_rule
        )
        row_count = dataset.row_count if split is None else split.min_holdout_rows
        self.diagnostics_sampler = self.drift_sampler = self.rate_sampler = self.segments = None
        if request.keeps_diagnostics:
            self.diagnostics_sampler = RowSampler(
                _DIAGNOSTICS_SEED, compute_sample_size(dataset.cells_per_row), row_count
            )
        if split is not None and design.priors is None:
            self.drift_sampler = make_row_sampler(dataset, row_count, MAX_REFERENCE_ROWS)
        if not has_exact_counts(design):
            max_size = MAX_CONSTRAINT_ROWS if request.constraints else MAX_RATE_ROWS
            self.rate_sampler = make_row_sampler(dataset, row_count, max_size)
        if request.has_segments:
            summarizer = MetricSummarizer(
                list_metrics(self.cost_claim.segment_claims), design, self.cost_claim.pilot
            )
            self.segments = SegmentEvaluator.from_dataset(
                dataset, summarizer, self.measurer.counter, request.segment_names
            )

    def _list_accumulators(self) -> list[AccumulatorFactory[Any]]:
        samplers: tuple[AccumulatorFactory[Any] | None, ...] = (
            self.diagnostics_sampler,
            self.drift_sampler,
            self.rate_sampler,
        )
        accumulators: list[AccumulatorFactory[Any]] = [
            *self.measurer.accumulators,
            *(sampler for sampler in samplers if sampler is not None),
        ]
        if self.request.keeps_diagnostics and self.request.split is None:
            accumulators.append(FingerprintFactory())
        return accumulators + (self.segments.accumulators if self.segments else [])

    def _list_other_claims(self) -> list[Claim]:
        """Return a claim for each limited action, then for the unconstrained rule if needed."""
        request = self.request
        claims = [
            Claim(ActionRate(request.rule, request.costs, action))
            for action in request.limited_actions
        ]
        if request.unconstrained_rule is not None and self.design.has_missing_labels:
            metric = Cost(request.unconstrained_rule, request.costs)
            imputed = impute_metric(
                metric, 1, self.design, self.cost_claim.tuning, self.options.failure_probability
            )
            claims.append(Claim(imputed, "none", None, metric.ranges.get_envelope()))
        return claims

    def run_pass(self) -> Certificate:
        request, design, options, cost_claim = (
            self.request,
            self.design,
            self.options,
            self.cost_claim,
        )
        costs, split = request.costs, request.split
        # After a random split the fitting rows are like the others, so they add power to the tests.
        cautions = CautionChecks(
            self.metric,
            design,
            self.dataset.row_count,
            uses_all_rows=bool(split and split.is_random),
        )
        repeat_checks = [request.repeat_checks] if request.repeat_checks else []
        bounds, results, checks = evaluate_with_checks(
            self.dataset,
            [*cost_claim.claims, *self._list_other_claims()],
            design,
            options,
            [*repeat_checks, *cost_claim.checkers, cautions],
            row_filter=split.holdout_filter if split else None,
            accumulators=self._list_accumulators(),
            pilot=cost_claim.pilot,
        )
        cost_bound, other_bounds = bounds[0], bounds[len(cost_claim.claims) :]
        if split and not cost_bound.estimate.size:
            raise split.make_empty_error()
        measurements = self.measurer.summarize_results(results)
        limited_names = [costs.actions[action] for action in request.limited_actions]
        baselines = dict(measurements.baselines)
        if len(other_bounds) > len(limited_names):
            baselines["unconstrained"] = other_bounds[-1].mean
        rate_evidence = RateEvidence(
            results, self.measurer.counter, self.rate_sampler, design, cost_claim.tuning
        )
        delta = options.failure_probability
        constraint_results = evaluate_constraints(
            request.constraints, rate_evidence.source, costs, delta
        )
        certificate = build_certificate(
            cost_bound,
            design,
            options,
            covers=self._describe_claim(),
            assumptions=[
                *design.label_assumptions,
                *list_segment_assumptions(design, has_segments=request.has_segments),
                MODEL_NOT_TRAINED_HERE,
                *describe_cost_ranges(costs),
                *request.assumptions,
            ],
            candidate_count=request.candidate_count,
            best_constant=measurements.best_constant,
            baselines=frozendict(baselines),
            action_shares=measurements.action_shares,
            share_bounds=frozendict(
                zip(limited_names, [bound.upper for bound in other_bounds], strict=False)
            ),
            weights=request.rule.weights if isinstance(request.rule, ExpectedCostRule) else None,
            evidence=self._build_evidence(cost_bound, results, measurements),
            checks=(*request.earlier_checks, *checks, *list_range_checks(costs)),
            missing_labels=cost_claim.summarize_labels(bounds, results),
            rates=rate_evidence.make_overall_rates(delta / 2),
            constraints=(*request.constraint_results, *constraint_results),
        )
        if self.segments is None:
            return certificate
        return replace(
            certificate,
            segments=certify_segments(
                certificate, self.segments, rate_evidence, cost_claim.segment_claims, options
            ),
        )

    def _describe_claim(self) -> str:
        request = self.request
        population = self.design.describe_population(f"The expected cost of {request.subject}")
        price_clause = ", at the real costs, without the prices" if request.limited_actions else ""
        return f"{population}{price_clause}."

    def _build_evidence(
        self, bound: MeanBound, results: AccumulatorResults, measurements: Measurements
    ) -> Evidence:
        request = self.request
        provenance = describe_settings(self.design, self.options)
        if fingerprint := results.by_factory.get(FingerprintFactory()):
            provenance["fingerprint"] = str(fingerprint)
        rule = request.rule if isinstance(request.rule, ExpectedCostRule) else None
        drift, sampler = None, self.diagnostics_sampler
        if self.drift_sampler and rule:
            rows = results.get_result(self.drift_sampler).select_rows()
            drift = compute_drift_reference(rule, rows, self.design, self.options.comparison_count)
        return Evidence(
            provenance=build_provenance(self.dataset, provenance | dict(request.provenance)),
            projection=Projection.from_estimate(bound.estimate),
            costs=request.costs,
            rule=rule,
            members=self.dataset.prediction_format.members,
            cells=measurements.cells,
            constant_costs=measurements.constant_costs,
            diagnostics_source=results.get_result(sampler) if sampler else None,
            drift=drift,
            per=self.design.per,
        )


def build_certificate(
    bound: MeanBound,
    design: SamplingDesign,
    options: BoundOptions,
    *,
    covers: str,
    assumptions: Sequence[str],
    candidate_count: int = 1,
    **fields: Any,
) -> Certificate:
    """Return the certificate for a bound on a mean. ``fields`` are its optional attributes."""
    return Certificate(
        upper=bound.upper,
        estimate=bound.mean,
        confidence=options.confidence,
        n=bound.estimate.size,
        method=options.method,
        bounds=bound.value_range,
        covers=covers,
        assumptions=(*design.assumptions, *assumptions, describe_attempts(candidate_count)),
        choice_count=options.comparison_count,
        unit=design.unit,
        per=design.per,
        max_group_size=design.max_group_size,
        **fields,
    )
