"""Evaluate a cost, or a difference in cost, under any way in which labels may be missing."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from costbound.api.missing_summary import MissingLabels
from costbound.data.dataset import Dataset
from costbound.evaluation.designs import SamplingDesign
from costbound.evaluation.evaluate import AccumulatorResults, Claim, MeanBound
from costbound.evaluation.imputed_metrics import ClassMetric, UnidentifiedPart
from costbound.evaluation.missing_labels import (
    LabelChecks,
    TuningRows,
    UnidentifiedSummer,
    count_labels,
    draw_tuning_rows,
    impute_metric,
)
from costbound.evaluation.options import BoundOptions
from costbound.evaluation.pilot import BOUND_PILOT_DOUBLINGS, Pilot
from costbound.evaluation.seeding import derive_pilot_seed


@dataclass(frozen=True)
class LabelledClaim:
    """The claims that stand for one, and what their evaluation needs. The first is the bound."""

    dataset: Dataset
    claims: Sequence[Claim]
    checkers: Sequence[LabelChecks] = ()
    tuning: TuningRows | None = None

    @property
    def pilot(self) -> Pilot | None:
        return self.tuning.pilot if self.tuning else None

    def summarize_labels(
        self, bounds: Sequence[MeanBound], results: AccumulatorResults
    ) -> MissingLabels | None:
        if not self.checkers:
            return None
        counts = results.get_result(count_labels)
        if summer := self.checkers[0].summer:
            width = float(results.get_result(summer).total / max(bounds[0].estimate.size, 1))
        else:
            width = bounds[1].mean
        return summarize_missing_labels(bounds[0], width, int(counts.totals[0]), counts.row_count)

    @cached_property
    def segment_claims(self) -> Sequence[Claim]:
        """The bound, and with missing labels the part of it that is due to them."""
        summer = self.checkers[0].summer if self.checkers else None
        return [*self.claims, Claim(summer.part, "none")] if summer else self.claims


def summarize_missing_labels(
    bound: MeanBound, width: float, missing_count: int, row_count: int
) -> MissingLabels:
    lowest_mean = max(bound.mean - max(width, 0.0), bound.value_range[0])
    return MissingLabels(missing_count, row_count, (lowest_mean, bound.mean))


def make_labelled_claim(
    dataset: Dataset,
    metric: ClassMetric,
    side: Literal["upper", "both"],
    design: SamplingDesign,
    options: BoundOptions,
    tuning: TuningRows | None = None,
) -> LabelledClaim:
    """With propensities and no ``tuning`` rows, this draws a pilot, which then does not certify."""
    claim = Claim(metric, side)
    if design.label_mode == "complete":
        return LabelledClaim(dataset, [claim])
    if design.has_propensities and tuning is None:
        # A fixed seed would leave out the same ranks of every sorted file, and bias the mean.
        dataset, seed = derive_pilot_seed(dataset)
        tuning = draw_tuning_rows(dataset, seed, early_doublings=BOUND_PILOT_DOUBLINGS)
    delta = options.failure_probability / claim.bound_count
    upper_metric = impute_metric(metric, 1, design, tuning, delta)
    lower_metric = impute_metric(metric, -1, design, tuning, delta) if side == "both" else None
    claims = [Claim(upper_metric, side, lower_metric, metric.ranges.get_envelope())]
    unidentified_part, summer = UnidentifiedPart(upper_metric), None
    if design.unit == "row" and unidentified_part.cell_counter is None:
        summer = UnidentifiedSummer(unidentified_part, tuning.pilot if tuning else None)
    else:  # The design weights the groups, or the cell counts give the mean at no cost.
        claims.append(Claim(unidentified_part, "none"))
    return LabelledClaim(dataset, claims, [LabelChecks(design, summer)], tuning)
