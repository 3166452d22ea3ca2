"""Which of two rules is cheaper, from the paired difference of their costs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from costbound.api.assumptions import (
    describe_cost_ranges,
    format_assumptions,
    format_cautions,
    list_range_checks,
)
from costbound.api.inputs import make_action_columns, make_evaluation_spec
from costbound.api.label_modes import make_labelled_claim
from costbound.api.missing_summary import MissingLabels, format_missing_labels
from costbound.api.provenance import build_provenance, describe_settings
from costbound.api.result import Result
from costbound.api.segment_results import (
    SegmentBounds,
    bound_segments,
    describe_segment,
    list_segment_assumptions,
    make_segment_columns,
)
from costbound.api.segment_summary import format_segments, rank_segments
from costbound.api.types import ByName, Column, CostData, ExecutorLike
from costbound.core.filesystem import PathLike
from costbound.core.formatting import (
    SummaryLines,
    format_confidence,
    format_count,
    format_number,
    format_percent,
    format_unit,
)
from costbound.core.names import Name
from costbound.data.batch import Role
from costbound.data.dataset import Dataset
from costbound.data.opening import open_dataset
from costbound.evaluation.accumulators import FingerprintFactory
from costbound.evaluation.baselines import ActionPairCounter
from costbound.evaluation.cells import CellCounter
from costbound.evaluation.checks import CautionChecks, RepeatChecks, evaluate_with_checks
from costbound.evaluation.designs import SamplingDesign
from costbound.evaluation.evaluate import Claim, MeanBound, MetricSummarizer, list_metrics
from costbound.evaluation.findings import Check
from costbound.evaluation.metrics import Cost, CostDifference, Disagreement
from costbound.evaluation.options import BoundOptions
from costbound.evaluation.sampling_options import (
    Duplicates,
    MissingLabelsOption,
    Per,
    SamplingOptions,
)
from costbound.evaluation.segments import SegmentEvaluator
from costbound.rules.base import ColumnRule
from costbound.rules.costs import Costs, check_costs
lazy from costbound.report.comparison_page import write_comparison_report
lazy from costbound.report.filing import Filing

type Verdict = Literal["cheaper", "dearer", "undecided"]


@dataclass(frozen=True, repr=False)
class Comparison(Result):
    """The expected cost of a rule, minus that of a baseline.

    Attributes
    ----------
    difference : float
        The mean difference. Negative means that the rule is cheaper. With missing labels, it is
        the middle of the means that the rows allow.
    lower, upper : float
        An interval for the expected difference, which holds with probability ``confidence``.
    verdict : {"cheaper", "dearer", "undecided"}
        Undecided if the interval contains zero.
    cost, baseline_cost : float or None
        What each rule cost on these rows. None with missing labels.
    disagreement : float
        The fraction of rows on which they took different actions.
    per, checks, missing_labels
        As in ``Certificate``.
    segments : mapping of value to Comparison
        With ``by``, each segment's comparison. They all hold together, as a separate claim. In
        a segment with ``n == 0`` nothing was measured, and only the interval has a meaning.
    """

    difference: float
    lower: float
    upper: float
    verdict: Verdict
    confidence: float
    n: int
    unit: str
    cost: float | None
    baseline_cost: float | None
    disagreement: float
    covers: str
    assumptions: tuple[str, ...]
    # As in `PairedBreakdown.changes`, with the actions' names.
    changes: list[tuple[Name, Name, int, float | None]] = field(compare=False)
    costs: Costs = field(compare=False)
    provenance: Mapping[str, Any] = field(compare=False)
    per: str
    checks: tuple[Check, ...] = field(compare=False)
    missing_labels: MissingLabels | None
    segments: Mapping[Name, Comparison] = frozendict()

    _JSON_KEYS = (
        "difference",
        "lower",
        "upper",
        "verdict",
        "confidence",
        "n",
        "unit",
        "cost",
        "baseline_cost",
        "disagreement",
        "covers",
        "assumptions",
        "saving",
        "per",
        "checks",
        "missing_labels",
        "segments",
    )

    @property
    def saving(self) -> float:
        """Minus the difference."""
        return 0.0 - self.difference

    @property
    def sentence(self) -> str:
        level = format_confidence(self.confidence)
        if self.verdict == "undecided":
            averaging = " on average within a group" if self.per == "group" else ""
            return (
                f"Undecided: at {level}, these {self.unit}s do not show which rule is "
                f"cheaper{averaging}."
            )
        min_gap = format_number(-self.upper if self.verdict == "cheaper" else self.lower, "down")
        verdict = f"The rule is {self.verdict} than the baseline"
        return f"{verdict} by at least {min_gap} {format_unit(self.per)}, at {level}."

    def report(
        self,
        path: PathLike,
        *,
        title: str | None = None,
        model_name: str | None = None,
        period: str | None = None,
        currency: str | None = None,
    ) -> None:
        """Write a report, as one HTML file. The keywords are as in ``Certificate.report``."""
        filing = Filing(title=title, model_name=model_name, period=period, currency=currency)
        write_comparison_report(self, path, filing)

    def _format_saving(self) -> str:
        interval = f"{format_number(-self.upper, 'down')} to {format_number(-self.lower, 'up')}"
        return (
            f"{format_number(self.saving)} {format_unit(self.per)} (interval {interval}) on "
            f"{format_count(self.n, self.unit)}"
        )

    def _format_segment(self) -> list[str]:
        saving = f"saving {self._format_saving()}" if self.n else f"with too few {self.unit}s"
        return [f"{self.verdict}, {saving}"]

    def format_lines(self) -> SummaryLines:
        unit = format_unit(self.per)
        details = format_missing_labels(self.missing_labels, "difference")
        if self.cost is not None and self.baseline_cost is not None:
            cost, baseline_cost = format_number(self.cost), format_number(self.baseline_cost)
            details.append(("Costs", f"{cost} {unit}, against the baseline's {baseline_cost}"))
        population = "a group's rows, on average" if self.per == "group" else "rows"
        return [
            ("Verdict", self.sentence),
            *format_cautions(self.checks),
            ("Saving", self._format_saving()),
            *details,
            (
                "Disagreement",
                f"different actions on {format_percent(self.disagreement)} of {population}",
            ),
            *format_segments(
                {name: each._format_segment() for name, each in rank_segments(self.segments)},
                len(self.segments),
            ),
            ("Covers", self.covers),
            *format_assumptions(self.assumptions),
        ]


@dataclass(frozen=True, kw_only=True)
class ComparisonRequest:
    """The rules to compare. ``repeat_checks`` rejects rows that must not be used."""

    metric: CostDifference
    assumptions: Sequence[str] = ()
    provenance: Mapping[str, Any] = frozendict()
    repeat_checks: RepeatChecks
    has_segments: bool = False


def compare_rules(
    dataset: Dataset, request: ComparisonRequest, design: SamplingDesign, options: BoundOptions
) -> Comparison:
    costs = request.metric.costs
    pair_counter = ActionPairCounter(request.metric, design)
    cautions = CautionChecks(request.metric, design, dataset.row_count, "difference in cost")
    claim = make_labelled_claim(dataset, request.metric, "both", design, options)
    segment_claims = [*claim.segment_claims, *_list_breakdown_claims(request.metric, design)]
    segments = None
    if request.has_segments:
        counter = CellCounter(
            request.metric.rule, costs, has_missing_labels=design.has_missing_labels
        )
        segments = SegmentEvaluator.from_dataset(
            claim.dataset,
            MetricSummarizer(list_metrics(segment_claims), design, claim.pilot),
            counter,
        )
    bounds, results, checks = evaluate_with_checks(
        claim.dataset,
        claim.claims,
        design,
        options,
        [request.repeat_checks, *claim.checkers, cautions],
        accumulators=[pair_counter, *(segments.accumulators if segments else ())],
        pilot=claim.pilot,
    )
    bound, missing_labels = bounds[0], claim.summarize_labels(bounds, results)
    fingerprint = results.by_factory.get(FingerprintFactory())
    breakdown = pair_counter.compute_breakdown(results.get_result(pair_counter).compute_totals())
    settings = describe_settings(design, options) | {
        "rivals": options.comparison_count,
        "rows": breakdown.row_count,
        "fingerprint": fingerprint and str(fingerprint),
    }
    rule_count = format_count(options.comparison_count, "rule")
    comparison = Comparison(
        difference=_estimate_difference(bound, missing_labels),
        lower=bound.lower,
        upper=bound.upper,
        verdict=_choose_verdict(bound),
        confidence=options.confidence,
        n=bound.estimate.size,
        unit=design.unit,
        cost=None if missing_labels else breakdown.cost,
        baseline_cost=None if missing_labels else breakdown.baseline_cost,
        disagreement=breakdown.disagreement,
        covers=f"{design.describe_population('The expected difference in cost')}.",
        assumptions=(
            *design.assumptions,
            *design.label_assumptions,
            *list_segment_assumptions(design, has_segments=request.has_segments),
            "Both rules were fixed without these rows, and decide each row by itself.",
            *describe_cost_ranges(costs),
            *request.assumptions,
            f"At most {rule_count} will be compared with this baseline on these rows.",
        ),
        changes=[
            (
                costs.actions[baseline_action],
                costs.actions[action],
                count,
                None if missing_labels else difference,
            )
            for baseline_action, action, count, difference in breakdown.changes
        ],
        costs=costs,
        per=design.per,
        missing_labels=missing_labels,
        checks=(*checks, *list_range_checks(costs)),
        provenance=build_provenance(dataset, settings) | dict(request.provenance),
    )
    if segments is None:
        return comparison
    by_name = bound_segments(segments, results, segment_claims, options)
    return replace(
        comparison,
        segments=frozendict(
            {name: _compare_segment(comparison, name, each) for name, each in by_name.items()}
        ),
    )


def _list_breakdown_claims(metric: CostDifference, design: SamplingDesign) -> list[Claim]:
    """Return the estimates that a segment shows. The disagreement is last."""
    costs = [] if design.has_missing_labels else [Claim(Cost(metric.rule, metric.costs), "none")]
    return [*costs, Claim(Disagreement(metric), "none")]


def _compare_segment(overall: Comparison, name: Name, segment: SegmentBounds) -> Comparison:
    bound, missing_labels = segment.bounds[0], segment.missing_labels
    cost = segment.bounds[1].mean if segment.is_bounded and not missing_labels else None
    return replace(
        overall,
        difference=_estimate_difference(bound, missing_labels) if segment.is_bounded else 0.0,
        lower=bound.lower,
        upper=bound.upper,
        verdict=_choose_verdict(bound),
        n=bound.estimate.size,
        cost=cost,
        baseline_cost=None if cost is None else cost - bound.mean,
        disagreement=segment.bounds[-1].mean,
        covers=describe_segment(overall.covers, name),
        changes=[],
        checks=(),
        missing_labels=missing_labels,
    )


def _estimate_difference(bound: MeanBound, missing_labels: MissingLabels | None) -> float:
    return bound.mean - (missing_labels.width / 2 if missing_labels else 0.0)


def _choose_verdict(bound: MeanBound) -> Verdict:
    if bound.upper < 0:
        return "cheaper"
    return "dearer" if bound.lower > 0 else "undecided"


def compare(
    actions: Column,
    baseline_actions: Column,
    y: Column,
    costs: Costs,
    *,
    data: CostData | None = None,
    groups: Column | None = None,
    max_group_size: int | None = None,
    per: Per | None = None,
    duplicates: Duplicates = "reject",
    row_id: Column | None = None,
    missing_labels: MissingLabelsOption = "reject",
    propensity: Column | None = None,
    selected: Column | None = None,
    priors: ByName[float] | None = None,
    by: Column | None = None,
    confidence: float = 0.95,
    rivals: int = 1,
    executor: ExecutorLike | None = None,
) -> Comparison:
    """Bound the difference between the costs of two rules' actions on the same rows.

    Parameters
    ----------
    actions, baseline_actions : array-like of shape (n_rows,), Decisions or str
        Each row's action, by name.
    y : array-like of shape (n_rows,) or str
        The true labels.
    costs : Costs
        The cost table that both rules are charged.
    data : mapping, frame or path, optional
        The columns that costs by row depend on. If it is a frame or a path, the other columns
        may be given by name.
    groups, max_group_size, per, duplicates, row_id, priors, by, confidence, executor
        As in ``certify``.
    missing_labels, propensity, selected
        As in ``certify``. Only the rows on which the actions differ need a label.
    rivals : int
        How many rules are being compared with this baseline. All the intervals then hold together.

    Returns
    -------
    Comparison
    """
    options = BoundOptions(confidence, comparison_count=rivals)
    sampling = SamplingOptions(
        groups=groups,
        max_group_size=max_group_size,
        per=per,
        priors=priors,
        duplicates=duplicates,
        row_id=row_id,
        missing_labels=missing_labels,
        propensity=propensity,
        selected=selected,
    )
    spec = make_evaluation_spec(check_costs(costs), None, y, sampling)
    spec = spec.add_columns(make_action_columns(costs, actions))
    spec = spec.add_columns(make_action_columns(costs, baseline_actions, Role.BASELINE_ACTION))
    spec = spec.add_columns(make_segment_columns(by, sampling))
    design = sampling.make_design(costs.class_names)
    dataset = open_dataset(
        None, spec, data=data, executor=executor, multi_pass=sampling.draws_pilot(by)
    )
    metric = CostDifference(ColumnRule(costs), ColumnRule(costs, Role.BASELINE_ACTION), costs)
    request = ComparisonRequest(
        metric=metric,
        has_segments=by is not None,
        repeat_checks=RepeatChecks(sampling, dataset.row_count),
    )
    return compare_rules(dataset, request, design, options)
