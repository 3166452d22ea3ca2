"""Add one batch of rows to a monitor's state."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from costbound.api.monitor_format import BatchSampling, MonitorState
from costbound.core.errors import InputError
from costbound.data.batch import Role
from costbound.data.dataset import Dataset
from costbound.evaluation.checks import Checker, RepeatChecks
from costbound.evaluation.designs import SamplingDesign
from costbound.evaluation.drift import (
    DriftReference,
    describe_drift,
    make_signed_statistics,
    start_drift_tests,
)
from costbound.evaluation.estimates import Estimate, RatioEstimate
from costbound.evaluation.evaluate import measure_metrics
from costbound.evaluation.history import PrefixFilter
from costbound.evaluation.key_sample import KeySampler
from costbound.evaluation.metrics import Cost, Metric
from costbound.evaluation.missing_labels import LabelChecks, draw_tuning_rows, impute_metric
from costbound.evaluation.overlap import FittingRecord
from costbound.evaluation.pilot import Pilot
from costbound.evaluation.sampling_options import SamplingOptions
from costbound.evaluation.splitting import scan_dataset
from costbound.maths.hashing import derive_seeds
from costbound.rules.base import DecisionRule
from costbound.rules.costs import Costs
from costbound.rules.expected_cost import ExpectedCostRule

_PILOT_SEED = 0x6D0217


@dataclass(frozen=True)
class MonitorBatch:
    """Rows to count. ``drift`` is given if, and only if, they have no labels."""

    dataset: Dataset
    rule: DecisionRule
    costs: Costs
    sampling: SamplingOptions
    records: Mapping[str | None, FittingRecord] = frozendict()
    drift: DriftReference | None = None


def count_batch(state: MonitorState, batch: MonitorBatch) -> tuple[MonitorState, int]:
    """Return the new state, and the number of leading rows that had been counted before."""
    dataset, sampling = batch.dataset, batch.sampling
    design = sampling.make_design(batch.costs.class_names)
    batch_sampling = _check_same_sampling(state, design, has_labels=batch.drift is None)
    if batch.drift is not None:
        state = _start_drift_tests(state, batch)
    if dataset.row_count is None:
        dataset, _ = scan_dataset(dataset)
    if not dataset.row_count:
        return state, 0
    skipped_count, history = 0, state.history
    if sampling.checks_copies or sampling.row_id is not None:
        skipped_count, history = history.find_counted_prefix(dataset)
    row_count = dataset.row_count - skipped_count
    if not row_count:
        return state, skipped_count

    row_filter = PrefixFilter(skipped_count) if skipped_count else None
    metrics, pilot = _choose_metrics(replace(batch, dataset=dataset), design, row_filter, state)
    checkers: list[Checker] = [RepeatChecks(sampling, row_count, batch.records)]
    if design.has_propensities:
        checkers.append(LabelChecks(design))
    samplers = _make_history_samplers(sampling, row_count)
    accumulators = [*checker.accumulators for checker in checkers]
    accumulators += samplers.values()
    estimates, results = measure_metrics(dataset, metrics, design, row_filter, accumulators, pilot)
    for checker in checkers:
        checker.run_checks(results)
    history = history.add_samples(
        {kind: results.get_result(sampler).compact_blocks() for kind, sampler in samplers.items()}
    )
    if batch.drift is None:
        state, alarm_step = _test_cost(state, estimates[0], design)
    else:
        state, alarm_step = _test_drift(state, estimates, batch)
    alarm_at = state.alarm_at
    if alarm_step is not None:
        is_step_a_row = design.unit == "row" and design.priors is None and pilot is None
        alarm_at = state.row_count + (alarm_step if is_step_a_row else row_count)
    return replace(
        state,
        row_count=state.row_count + row_count,
        alarm_at=alarm_at,
        sampling=batch_sampling,
        history=history,
    ), skipped_count


def _check_same_sampling(
    state: MonitorState, design: SamplingDesign, *, has_labels: bool
) -> BatchSampling:
    priors = design.priors.by_name if design.priors else frozendict()
    sampling = BatchSampling(design.unit == "group", design.max_group_size, priors)
    earlier = state.sampling
    if earlier and (earlier != sampling or list(earlier.priors) != list(priors)):
        raise InputError(
            "`max_group_size`, `per` or `priors` differs from the earlier batches. Omit them "
            "to keep the earlier values, or start a new monitor."
        )
    if (earlier or state.drift_tests) and has_labels == bool(state.drift_tests):
        raise InputError(
            f"Earlier batches came {'without' if has_labels else 'with'} labels. Keep one monitor "
            "for the inputs and another for the cost, each with its own state file."
        )
    return sampling


def _choose_metrics(
    batch: MonitorBatch,
    design: SamplingDesign,
    row_filter: PrefixFilter | None,
    state: MonitorState,
) -> tuple[Sequence[Metric], Pilot | None]:
    if batch.drift is not None:
        assert isinstance(batch.rule, ExpectedCostRule)
        return make_signed_statistics(batch.rule, batch.drift), None
    cost = Cost(batch.rule, batch.costs, uses_full_range=True)
    if not design.has_missing_labels:
        return [cost], None
    tuning = None
    if design.has_propensities:
        # Leaving out the same positions of every sorted batch would bias the mean, and so in the
        # end raise a false alarm.
        (seed,) = derive_seeds(_PILOT_SEED, [state.row_count])
        tuning = draw_tuning_rows(batch.dataset, seed, row_filter)
    metric = impute_metric(cost, -1, design, tuning, state.test.alpha)
    return [metric], tuning.pilot if tuning else None


def _test_cost(
    state: MonitorState, estimate: Estimate, design: SamplingDesign
) -> tuple[MonitorState, int | None]:
    test, alarm_step = state.test.add_batch(estimate, is_stopped=state.alarm_at is not None)
    label_modes = tuple(dict.fromkeys([*state.label_modes, design.label_mode]))
    cost_totals = _add_cost_totals(state.cost_totals, estimate)
    return replace(state, test=test, cost_totals=cost_totals, label_modes=label_modes), alarm_step


def _start_drift_tests(state: MonitorState, batch: MonitorBatch) -> MonitorState:
    """Start the tests, or check that the running ones have this policy's thresholds."""
    assert isinstance(batch.rule, ExpectedCostRule)
    assert batch.drift is not None
    tests = start_drift_tests(batch.rule, batch.drift, state.test.alpha)
    if not state.drift_tests:
        return replace(state, drift_tests=tests)
    # Uncalibrated policies of different models have the same identity.
    if [test.max_cost for test in tests] != [test.max_cost for test in state.drift_tests]:
        raise InputError(
            "This monitor was started for a policy that was certified on other rows. Start a new "
            "one, with a new state file."
        )
    return state


def _test_drift(
    state: MonitorState, estimates: Sequence[Estimate], batch: MonitorBatch
) -> tuple[MonitorState, int | None]:
    rule, reference = batch.rule, batch.drift
    assert isinstance(rule, ExpectedCostRule)
    assert reference is not None
    outcomes = [
        test.add_batch(estimate, is_stopped=state.alarm_at is not None)
        for test, estimate in zip(state.drift_tests, estimates, strict=True)
    ]
    alarm_steps = {index: step for index, (_, step) in enumerate(outcomes) if step is not None}
    changes = tuple(describe_drift(rule, reference, index) for index in alarm_steps)
    state = replace(
        state, drift_tests=tuple(test for test, _ in outcomes), changes=state.changes + changes
    )
    return state, min(alarm_steps.values(), default=None)


def _make_history_samplers(sampling: SamplingOptions, row_count: int) -> dict[str, KeySampler]:
    samplers = {}
    if sampling.checks_copies:
        samplers["contents"] = KeySampler(None, None, row_count)
    if sampling.row_id is not None:
        samplers["row_ids"] = KeySampler(Role.ROW_ID, None, row_count)
    if sampling.groups is not None:
        samplers["groups"] = KeySampler(Role.GROUP, None, row_count)
    return samplers


def _add_cost_totals(
    totals: tuple[tuple[float, float, float], ...], estimate: Estimate
) -> tuple[tuple[float, float, float], ...]:
    if isinstance(estimate, RatioEstimate):
        added = [(1.0, float(estimate.groups.sizes.sum()), float(estimate.groups.totals.sum()))]
    else:
        added = [(fraction, each.size, float(each.total)) for fraction, each in estimate.strata]
    earlier = totals or [(0.0, 0, 0.0)] * len(added)
    return tuple(
        (fraction, count + earlier_count, total + earlier_total)
        for (fraction, count, total), (_, earlier_count, earlier_total) in zip(
            added, earlier, strict=True
        )
    )
