"""Choose which rows to label, for the tightest bound that a budget allows."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from costbound.api.result import Result
from costbound.core.errors import InputError
from costbound.core.formatting import SummaryLines, format_confidence, format_count, format_number
from costbound.data.batch import Batch
from costbound.data.dataset import Dataset
from costbound.data.execution import WorkerTask
from costbound.evaluation.accumulators import ActionCache, FingerprintFactory
from costbound.evaluation.checks import RepeatChecks
from costbound.evaluation.designs import SamplingDesign
from costbound.evaluation.imputed_metrics import ClassMetric, Imputed
from costbound.evaluation.missing_labels import draw_tuning_rows
from costbound.evaluation.options import BoundOptions
from costbound.evaluation.pilot import PILOT_STRIDE, Pilot
from costbound.evaluation.splitting import scan_dataset
from costbound.maths.arrays import BoolArray, FloatArray, IntArray
from costbound.maths.hashing import compute_split_hashes, derive_seeds
from costbound.maths.imputation import (
    Allocation,
    choose_allocation,
    compute_forecast_ranges,
    predict_uniform_margin,
)

_MIN_PILOT_ROWS = 5


@dataclass(frozen=True, repr=False)
class PlanSummary(Result):
    row_count: int
    selected_count: int
    expected_margin: float
    uniform_margin: float
    budget: int
    confidence: float
    seed: int

    _JSON_KEYS = (
        "row_count",
        "selected_count",
        "expected_margin",
        "uniform_margin",
        "budget",
        "confidence",
    )

    def to_dict(self) -> dict[str, object]:
        """Return the summary as plain JSON values."""
        return super().to_dict() | {"seed": str(self.seed)}

    def format_lines(self) -> SummaryLines:
        margin = (
            f"about {format_number(self.expected_margin)} per row, at "
            f"{format_confidence(self.confidence)}"
        )
        uniform_margin = format_number(self.uniform_margin)
        return [
            ("To label", f"{self.selected_count:,} of {format_count(self.row_count, 'row')}"),
            ("Margin", f"{margin}, if the model's probabilities are right"),
            (
                "Uniform sample",
                f"about {uniform_margin}, with {format_count(self.budget, 'label')}",
            ),
        ]


@dataclass(frozen=True, eq=False, repr=False)
class LabelPlan(PlanSummary):
    """Which rows to label. Certify on all of ``indices``, with ``propensity`` and ``selected``.

    Attributes
    ----------
    indices : ndarray of shape (row_count,)
        The rows to certify on: all but a pilot, from which the plan was made.
    propensity : ndarray of shape (row_count,)
        The probability with which each of those rows was selected.
    selected : bool ndarray of shape (row_count,)
        Whether to label it. ``indices[selected]`` are the rows to send out.
    selected_count : int
        Their number, which is random, around the budget.
    expected_margin, uniform_margin : float
        The predicted distance of the bound from the mean, under this plan and for a uniform sample
        of the same budget. They rely on the model; the certificate will not.
    seed : int
        The seed of the draw.
    """

    indices: IntArray
    propensity: FloatArray
    selected: BoolArray


class PlannedRows(NamedTuple):
    """For one batch: the positions of the rows outside the pilot, and their draw."""

    positions: IntArray
    propensities: FloatArray
    is_selected: BoolArray


@dataclass(frozen=True)
class LabelPlanner:
    """A fixed function from a row to its propensity, so that the planned rows stay independent."""

    metrics: list[Imputed]
    allocation: Allocation
    pilot: Pilot
    draw_seed: int
    summary: PlanSummary

    def __call__(self, batch: Batch) -> PlannedRows:
        actions = ActionCache(batch)
        forecasts = [metric.compute_forecast(batch, actions) for metric in self.metrics]
        propensities = self.allocation.compute_propensities(
            compute_forecast_ranges(forecasts), forecasts[0].variance
        )
        positions = np.flatnonzero(~self.pilot(batch))
        hashes = compute_split_hashes(batch.row_indices[positions], self.draw_seed)
        uniforms = (hashes >> np.uint64(11)) * 2.0**-53
        return PlannedRows(positions, propensities[positions], uniforms < propensities[positions])


def make_planner(
    dataset: Dataset,
    metric: ClassMetric,
    design: SamplingDesign,
    options: BoundOptions,
    *,
    signs: tuple[int, ...],
    budget: int,
    seed: int | None,
    repeat_checks: RepeatChecks,
) -> tuple[Dataset, LabelPlanner]:
    """``signs`` holds 1 to plan for an upper bound, and -1 for a lower one."""
    dataset, results = scan_dataset(dataset, [FingerprintFactory(), *repeat_checks.accumulators])
    repeat_checks.run_checks(results)
    fingerprint = results.get_result(FingerprintFactory()).value
    seed = fingerprint if seed is None else seed
    # A seed that is reused, for a split or for next month's rows, must not repeat the draw.
    pilot_seed, draw_seed = derive_seeds(seed, [fingerprint, fingerprint ^ 1])
    tuning = draw_tuning_rows(dataset, pilot_seed)
    rows = tuning.rows
    if len(rows) < _MIN_PILOT_ROWS or not tuning.certifying_count:
        raise InputError(
            f"A plan needs at least about {_MIN_PILOT_ROWS * PILOT_STRIDE} rows, or groups, to "
            "choose from. With fewer, label them all."
        )
    metrics, actions = [Imputed(metric, sign) for sign in signs], ActionCache(rows)
    forecasts = [each.compute_forecast(rows, actions) for each in metrics]
    delta = options.failure_probability / len(signs)
    settings = [tuning.make_setting(each, design, delta) for each in metrics]
    # Certifying sets aside a pilot of its own.
    certifying_count = tuning.certifying_count * max(
        1 - 1 / PILOT_STRIDE, 1 - len(rows) / tuning.certifying_count
    )
    planned_settings = [setting._replace(row_count=certifying_count) for setting in settings]
    allocation, margin = choose_allocation(
        forecasts, budget / tuning.certifying_count, planned_settings
    )
    uniform_count = min(budget, tuning.certifying_count + len(rows))
    uniform_margins = [
        predict_uniform_margin(forecast, setting._replace(row_count=uniform_count))
        for forecast, setting in zip(forecasts, settings, strict=True)
    ]
    summary = PlanSummary(
        tuning.certifying_count,
        0,
        margin,
        float(np.mean(uniform_margins)),
        budget,
        options.confidence,
        seed,
    )
    assert tuning.pilot is not None
    return dataset, LabelPlanner(metrics, allocation, tuning.pilot, draw_seed, summary)


def _plan_task(planner: LabelPlanner, task: WorkerTask) -> list[PlannedRows]:
    def plan_batch(batch: Batch) -> PlannedRows:
        rows = planner(batch)
        return rows._replace(positions=rows.positions + batch.start)

    return list(task.map_batches(plan_batch))


def collect_plan(dataset: Dataset, planner: LabelPlanner) -> LabelPlan:
    batches = [*rows for rows in dataset.map_tasks(partial(_plan_task, planner))]
    indices, propensities, is_selected = map(np.concatenate, zip(*batches, strict=True))
    fields = vars(planner.summary) | {"selected_count": int(is_selected.sum())}
    return LabelPlan(**fields, indices=indices, propensity=propensities, selected=is_selected)
