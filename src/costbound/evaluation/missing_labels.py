"""Turn a claim about a metric into one that holds when some labels are missing."""

from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import pairwise
from typing import Any

import numpy as np

from costbound.core.errors import InputError
from costbound.data.batch import Batch, Role
from costbound.data.dataset import Dataset
from costbound.evaluation.accumulators import AccumulatorFactory, ActionCache, RowSums
from costbound.evaluation.designs import SamplingDesign
from costbound.evaluation.draw_counts import count_draws, is_count_implausible
from costbound.evaluation.evaluate import AccumulatorResults, RowFilter, run_accumulators
from costbound.evaluation.findings import Check
from costbound.evaluation.imputed_metrics import (
    ClassMetric,
    Imputed,
    UnidentifiedPart,
    find_drawn_rows,
)
from costbound.evaluation.pilot import MAX_PILOT_ROWS, PILOT_STRIDE, Pilot, PilotSampler
from costbound.maths.arithmetic import sum_exactly
from costbound.maths.arrays import FloatArray
from costbound.maths.imputation import BoundSetting, choose_clipping
from costbound.rules.expected_cost import ExpectedCostRule
from costbound.rules.row_weights import compute_fitting_weights

_PROPENSITY_EDGES = (0.0, 0.01, 0.1, 0.5, 1.0)


@dataclass(frozen=True)
class TuningRows:
    """Rows that do not certify, from which the limits of the imputation are chosen.

    ``pilot`` selects them among the dataset's rows, if they were drawn for this purpose.
    """

    rows: Batch
    certifying_count: int
    pilot: Pilot | None = None

    @classmethod
    def from_fitting_rows(cls, rows: Batch, certifying_count: int) -> TuningRows:
        return cls(rows.take_rows(np.arange(min(len(rows), MAX_PILOT_ROWS))), certifying_count)

    def make_setting(self, metric: Imputed, design: SamplingDesign, delta: float) -> BoundSetting:
        rows_per_unit = float(design.max_group_size or 1)
        if design.per == "group" and len(self.rows):
            rows_per_unit = len(self.rows) / len(np.unique(self.rows.columns[Role.GROUP]))
        return BoundSetting(
            *metric.get_signed_range(), max(self.certifying_count, 1), rows_per_unit, delta
        )


def draw_tuning_rows(
    dataset: Dataset, seed: int, row_filter: RowFilter | None = None, early_doublings: int = 0
) -> TuningRows:
    """Draw a pilot from a dataset whose rows have been counted."""
    sampler = PilotSampler.from_dataset(dataset, PILOT_STRIDE, MAX_PILOT_ROWS)
    sampler = replace(sampler, seed=seed, early_doublings=early_doublings)
    sample = run_accumulators(dataset, [sampler], row_filter).get_result(sampler)
    rows = sample.select_rows()
    return TuningRows(rows, sample.row_count - len(rows), sample.pilot)


def impute_metric(
    metric: ClassMetric, sign: int, design: SamplingDesign, tuning: TuningRows | None, delta: float
) -> Imputed:
    """Return the metric to bound in place of ``metric``. Propensities require ``tuning``."""
    if tuning is None:
        return Imputed(metric, sign)
    rows = tuning.rows
    actions = ActionCache(rows)
    imputed = Imputed(metric, sign, None, _estimate_class_fractions(metric, rows, actions))
    setting = tuning.make_setting(imputed, design, delta)
    clipping, _ = choose_clipping(
        imputed.compute_forecast(rows, actions), rows.columns[Role.PROPENSITY], setting
    )
    return replace(imputed, clipping=clipping)


def _estimate_class_fractions(
    metric: ClassMetric, rows: Batch, actions: ActionCache
) -> FloatArray | None:
    """Return each class's weighted frequency under each action, shrunk toward its overall one."""
    if isinstance(metric.rule, ExpectedCostRule):
        return None
    labelled = actions.take_rows(np.flatnonzero(rows.labels >= 0))
    weights = compute_fitting_weights(labelled.batch)
    assert weights is not None
    totals = np.zeros((len(metric.ranges.low), len(metric.rule.get_reachable_actions())))
    np.add.at(totals, (labelled.batch.labels, labelled.get_actions(metric.rule)), weights)
    overall = totals.sum(axis=1, keepdims=True) + 1 / len(totals)
    totals += overall / overall.sum()
    return np.asarray(totals / totals.sum(axis=0))


def count_labels(batch: Batch, actions: ActionCache) -> RowSums:
    """Count the rows without a label. With propensities, also count the draws.

    The further totals are the contradictions, and each bin's rows, expected draws and draws.
    """
    missing_count = np.count_nonzero(batch.labels < 0)
    if Role.PROPENSITY not in batch.columns:
        return RowSums(len(batch), np.array([missing_count], dtype=np.float64))
    propensities, is_drawn = batch.columns[Role.PROPENSITY], find_drawn_rows(batch)
    is_contradiction = is_drawn & (propensities == 0)
    if Role.SELECTED in batch.columns:
        is_contradiction |= ~is_drawn & (propensities == 1)
    totals: list[Any] = [missing_count, np.count_nonzero(is_contradiction)]
    for low, high in pairwise(_PROPENSITY_EDGES):
        in_bin = (propensities >= low) & (propensities < high)
        if bin_size := np.count_nonzero(in_bin):
            totals += [
                bin_size,
                np.einsum("n,n", propensities, in_bin),
                np.count_nonzero(is_drawn & in_bin),
            ]
        else:
            totals += [0, 0, 0]
    return RowSums(len(batch), np.array(totals, dtype=np.float64))


@dataclass(frozen=True)
class ExactSum:
    total: Fraction

    def merge(self, other: ExactSum) -> ExactSum:
        return ExactSum(self.total + other.total)


@dataclass(frozen=True, eq=False)
class UnidentifiedSummer:
    """Sums ``part`` over the rows outside ``pilot``, which is cheaper than its histogram."""

    part: UnidentifiedPart
    pilot: Pilot | None

    def __call__(self, batch: Batch, actions: ActionCache) -> ExactSum:
        indices, values = self.part.compute_affected_values(batch, actions)
        if self.pilot is not None:
            values = values[~self.pilot(batch)[indices]]
        return ExactSum(sum_exactly(values, np.ones(len(values), dtype=np.int64)))


@dataclass(frozen=True)
class LabelChecks:
    """Rejects a column of propensities that the draws contradict.

    ``summer`` runs in the same pass.
    """

    design: SamplingDesign
    summer: UnidentifiedSummer | None = None

    @property
    def accumulators(self) -> list[AccumulatorFactory[Any]]:
        accumulators: list[AccumulatorFactory[Any]] = [count_labels]
        if self.design.has_propensities:
            accumulators.append(count_draws)
        return [*accumulators, self.summer] if self.summer else accumulators

    def run_checks(self, results: AccumulatorResults) -> list[Check]:
        if not self.design.has_propensities:
            return []
        totals = results.get_result(count_labels).totals
        has_selected = self.design.label_mode == "selected"
        advice = f"{_PROPENSITY_ADVICE} {_SELECTED_ADVICE if has_selected else _LATE_LABEL_ADVICE}"
        if contradiction_count := int(totals[1]):
            raise InputError(
                f"{contradiction_count:,} rows were drawn for labelling with a propensity of 0, or "
                f"not selected with a propensity of 1. {advice}",
                parameters=("propensity", "selected"),
            )
        bins = totals[2:].reshape(-1, 3)
        for bin_totals in (*bins, bins.sum(axis=0)):
            if is_count_implausible(bin_totals, self.design):
                size, expected, observed = bin_totals
                raise InputError(
                    f"Of {size:,.0f} rows, `propensity` implies that about {expected:,.0f} were "
                    f"drawn for labelling, but {observed:,.0f} were. {advice}",
                    parameters=("propensity", "selected"),
                )
        results.get_result(count_draws).check_propensities(self.design)
        return [
            Check("propensity", "passed", "The rows that were drawn agree with their propensities.")
        ]


_PROPENSITY_ADVICE = (
    "`propensity` must be the probability that the row's label would be collected, not that of the "
    "action taken, and no rows may be left out."
)
_LATE_LABEL_ADVICE = "If some labels have yet to arrive, pass `selected`."
_SELECTED_ADVICE = (
    "`selected` must be true for every row whose label is collected, including those with a "
    "propensity of 1. Omit it if every such label has arrived."
)
