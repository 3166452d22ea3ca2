"""A certificate for each segment of the rows, all holding together."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from costbound.api.certificate import Certificate
from costbound.api.label_modes import summarize_missing_labels
from costbound.api.missing_summary import MissingLabels
from costbound.api.rate_evidence import RateEvidence
from costbound.core.errors import InputError
from costbound.core.names import Name
from costbound.data.batch import MISSING_LABEL, Role
from costbound.data.columns import Columns, ColumnSpec, SegmentEncoder
from costbound.evaluation.cells import CellTotals
from costbound.evaluation.designs import SEGMENT_CLAUSE, SamplingDesign
from costbound.evaluation.draw_counts import SEGMENT_DRAW_ASSUMPTION
from costbound.evaluation.evaluate import (
    AccumulatorResults,
    Claim,
    MeanBound,
    bound_claim,
    make_empty_estimate,
)
from costbound.evaluation.options import BoundOptions
from costbound.evaluation.rates import RuleRates
from costbound.evaluation.sampling_options import SamplingOptions
from costbound.evaluation.segments import SegmentEvaluator


def make_segment_columns(by: object, sampling: SamplingOptions) -> Columns:
    if by is None:
        return {}
    if sampling.priors:
        raise InputError(
            "`by` cannot be combined with `priors`: each segment has its own class frequencies. "
            "Pass rows with the real class frequencies, and priors={} for a policy that has priors."
        )
    return {Role.SEGMENT: ColumnSpec(by, SegmentEncoder())}


@dataclass(frozen=True)
class SegmentBounds:
    """One segment's bound on each claim. If not ``is_bounded``, they are the ranges' ends."""

    bounds: list[MeanBound]
    cells: CellTotals
    missing_labels: MissingLabels | None
    options: BoundOptions
    is_bounded: bool


def bound_segments(
    evaluator: SegmentEvaluator,
    results: AccumulatorResults,
    claims: Sequence[Claim],
    options: BoundOptions,
) -> dict[Name, SegmentBounds]:
    """The claims start with ``LabelledClaim.segment_claims``. All the bounds hold together."""
    summaries, segment_count = evaluator.summarize_segments(results)
    options = replace(options, comparison_count=options.comparison_count * segment_count)
    empty_estimates = {
        metric: make_empty_estimate(metric) for metric in evaluator.summarizer.metrics
    }
    segments = {}
    for name, (cells, estimates) in summaries.items():
        bounds = [bound_claim(claim, estimates or empty_estimates, options) for claim in claims]
        missing_labels = None
        if evaluator.counter.has_missing_labels and len(cells.cells):
            is_missing = evaluator.counter.decode_cells(cells.cells)[1] == MISSING_LABEL
            missing_labels = summarize_missing_labels(
                bounds[0], bounds[1].mean, int(cells.counts @ is_missing), int(cells.counts.sum())
            )
        segments[name] = SegmentBounds(
            bounds, cells, missing_labels, options, estimates is not None
        )
    return segments


def certify_segments(
    overall: Certificate,
    evaluator: SegmentEvaluator,
    evidence: RateEvidence,
    claims: Sequence[Claim],
    options: BoundOptions,
) -> Mapping[Name, Certificate]:
    """Half of the failure probability goes to the costs, and half to the rates."""
    halved = replace(options, comparison_count=2 * options.comparison_count)
    rate_rows = evidence.sample_rows(evaluator.pilot)
    costs, is_per_row = evaluator.counter.costs, overall.per == "row"
    certificates = {}
    for name, segment in bound_segments(evaluator, evidence.results, claims, halved).items():
        bound, cells = segment.bounds[0], segment.cells
        counts = np.bincount(
            evaluator.counter.decode_cells(cells.cells)[0], cells.counts, len(costs.actions)
        )
        shares = zip(costs.actions, (counts / max(counts.sum(), 1)).tolist(), strict=True)
        source = (
            RuleRates(rate_rows, rate_rows.rule, str(name))
            if rate_rows and segment.is_bounded
            else None
        )
        rate_delta = segment.options.failure_probability / (2 * costs.table.constant.size)
        certificates[name] = Certificate(
            upper=bound.upper,
            estimate=bound.mean,
            confidence=overall.confidence,
            n=bound.estimate.size,
            method=overall.method,
            bounds=overall.bounds,
            covers=describe_segment(overall.covers, name),
            assumptions=overall.assumptions,
            unit=overall.unit,
            per=overall.per,
            max_group_size=overall.max_group_size,
            action_shares=frozendict(shares if is_per_row and counts.any() else ()),
            missing_labels=segment.missing_labels,
            choice_count=segment.options.comparison_count,
            rates=evidence.make_rates(
                evidence.count_cells(cells) if is_per_row else None, source, rate_delta
            ),
        )
    return frozendict(certificates)


def list_segment_assumptions(design: SamplingDesign, *, has_segments: bool) -> list[str]:
    return [SEGMENT_DRAW_ASSUMPTION] if has_segments and design.has_propensities else []


def describe_segment(covers: str, name: Name) -> str:
    return (
        f"{covers.removesuffix('.')}, {SEGMENT_CLAUSE} {name}. All the segments' bounds hold "
        "together."
    )
