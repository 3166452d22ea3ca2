"""Statistics of a rule that need no labels, and their bounds on the certified rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from costbound.core.errors import InputError
from costbound.core.threads import limit_blas_threads
from costbound.data.batch import Batch
from costbound.evaluation.accumulators import ActionCache
from costbound.evaluation.designs import MetricValues, SamplingDesign
from costbound.evaluation.estimates import Estimate
from costbound.evaluation.metrics import ActionRate, Metric, Negated, PredictedCost
from costbound.evaluation.sequential import SequentialTest
from costbound.rules.expected_cost import ExpectedCostRule

MAX_REFERENCE_ROWS = 2**15
_MAX_ACTIONS = 10
# A monitor uses the largest of these failure probabilities that is at most half of its alpha.
_LEVELS = (0.025, 0.0005)


# A failure probability, and a (lower, upper) pair for each statistic.
type DriftBounds = list[tuple[float, list[tuple[float, float]]]]


@dataclass(frozen=True)
class DriftEstimates:
    """The statistics on the certified rows. ``bound_count`` bounds share each level."""

    estimates: Sequence[Estimate]
    bound_count: int

    def compute_bounds(self) -> DriftBounds:
        bounds = []
        for level in _LEVELS:
            delta = level / self.bound_count
            with limit_blas_threads():
                lowers = [each.compute_lower_bound(delta, "gaffke") for each in self.estimates]
                uppers = [each.compute_upper_bound(delta, "gaffke") for each in self.estimates]
            bounds.append((level, list(zip(lowers, uppers, strict=True))))
        return bounds


@dataclass(frozen=True)
class DriftReference:
    """Bounds on the predicted cost and on the rate of each of ``actions``."""

    actions: list[int]
    source: DriftBounds | DriftEstimates

    @cached_property
    def bounds(self) -> DriftBounds:
        source = self.source
        return source.compute_bounds() if isinstance(source, DriftEstimates) else source


def make_statistics(rule: ExpectedCostRule, actions: Sequence[int]) -> list[Metric]:
    return [PredictedCost(rule), *(ActionRate(rule, rule.costs, action) for action in actions)]


def compute_drift_reference(
    rule: ExpectedCostRule, rows: Batch, design: SamplingDesign, choice_count: int
) -> DriftReference:
    """Bound the statistics from certified rows, which chose one of ``choice_count`` rules."""
    cache, action_count = ActionCache(rows), len(rule.costs.actions)
    counts = np.bincount(cache.get_actions(rule), minlength=action_count)
    actions = sorted(np.argsort(-counts, kind="stable")[:_MAX_ACTIONS].tolist())
    values = [
        MetricValues(metric.compute_values(rows, cache), metric.ranges)
        for metric in make_statistics(rule, actions)
    ]
    estimates = design.accumulate_values(values, rows).compute_estimates()
    # The rows chose which actions to keep, so the union is over all of them.
    return DriftReference(actions, DriftEstimates(estimates, 2 * (1 + action_count) * choice_count))


def make_signed_statistics(rule: ExpectedCostRule, reference: DriftReference) -> list[Metric]:
    """Return each statistic followed by its negation, so that every test is of an upper bound."""
    return [*(metric, Negated(metric)) for metric in make_statistics(rule, reference.actions)]


def start_drift_tests(
    rule: ExpectedCostRule, reference: DriftReference, alpha: float
) -> tuple[SequentialTest, ...]:
    """Return a test for each signed statistic. With the reference's level, they share ``alpha``."""
    usable = [(level, pairs) for level, pairs in reference.bounds if level <= alpha / 2]
    if not usable:
        min_alpha = 2 * min(level for level, _ in reference.bounds)
        raise InputError(
            f"Without labels, `alpha` must be at least {min_alpha:g}.", parameters=("alpha",)
        )
    level, pairs = max(usable)
    thresholds = [*(upper, -lower) for lower, upper in pairs]
    test_alpha = (alpha - level) / len(thresholds)
    return tuple(
        SequentialTest(threshold, metric.ranges.get_envelope()[0], test_alpha)
        for threshold, metric in zip(
            thresholds, make_signed_statistics(rule, reference), strict=True
        )
    )


def describe_drift(rule: ExpectedCostRule, reference: DriftReference, test_index: int) -> str:
    statistic_index, is_negated = divmod(test_index, 2)
    names = [
        "the predicted cost",
        *(f"the rate of {rule.costs.actions[i]}" for i in reference.actions),
    ]
    return f"{names[statistic_index]} is {'lower' if is_negated else 'higher'}"
