"""Simultaneous coverage of the segments' bounds and rates, in `certify` and `compare`."""

import numpy as np
import pytest

import costbound as cb
from tests.guarantees import rate_population as population
from tests.guarantees.coverage import assert_coverage
from tests.guarantees.rate_population import BLOCK, CHEAPEST_ACTIONS, COSTS, SCORES

CONFIDENCE = 0.9
BASELINE_ACTIONS = (SCORES > 0.05).astype(int)
ACTION_NAMES = np.array(COSTS.actions)


def draw_segmented_sample(rng, design, unit_count, segment_count):
    """Return a sample, its rows' segments, and each segment's weights on the support.

    Even segments favour high scores and odd ones low scores, so their true values differ.
    """
    sample = population.draw_sample(rng, unit_count, design)
    odd_probabilities = np.where(SCORES > 0.25, 0.3, 0.7)
    units = sample.options.get("groups", np.arange(unit_count))
    is_odd = rng.random(unit_count)[units] < odd_probabilities[sample.indices]
    segments = 2 * rng.integers(segment_count // 2, size=unit_count)[units] + is_odd
    weights = population.compute_weights(design) * [1 - odd_probabilities, odd_probabilities]
    return sample, segments, np.tile(weights, (segment_count // 2, 1))


def has_false_rate(certificate, weights):
    for label in (0, 1):
        rate = certificate.rates[label]["block"]
        true_rate = population.compute_true_rate(CHEAPEST_ACTIONS, BLOCK, label, weights)
        if not rate.lower <= true_rate <= rate.upper:
            return True
    return False


@pytest.mark.parametrize(
    ("design", "unit_count", "segment_count", "run_count"),
    [
        ("rows", 8000, 20, 25),
        ("groups", 600, 4, 8),
        ("group_means", 600, 4, 8),
        ("propensity", 2000, 4, 6),
    ],
)
def test_certify_covers_all_segments_and_their_rates(design, unit_count, segment_count, run_count):
    rng = np.random.default_rng(0)
    failure_count, margins = 0, []
    for _ in range(run_count):
        sample, segments, weights = draw_segmented_sample(rng, design, unit_count, segment_count)
        certificate = cb.certify(
            sample.scores,
            sample.labels,
            COSTS,
            by=segments,
            confidence=CONFIDENCE,
            diagnostics=False,
            **sample.options,
        )
        assert list(certificate.segments) == list(range(segment_count))
        failure_count += any(
            population.compute_true_cost(CHEAPEST_ACTIONS, weights[name]) > segment.upper
            or has_false_rate(segment, weights[name])
            for name, segment in certificate.segments.items()
        )
        margins += [segment.upper - segment.estimate for segment in certificate.segments.values()]
    assert_coverage(failure_count, run_count, CONFIDENCE)
    assert 0 < np.median(margins) < 0.4


@pytest.mark.parametrize(
    ("design", "unit_count", "segment_count", "run_count"),
    [("rows", 8000, 20, 12), ("groups", 600, 4, 8), ("group_means", 600, 4, 12)],
)
def test_compare_covers_all_segments(design, unit_count, segment_count, run_count):
    rng = np.random.default_rng(0)
    failure_count, widths = 0, []
    for _ in range(run_count):
        sample, segments, weights = draw_segmented_sample(rng, design, unit_count, segment_count)
        comparison = cb.compare(
            ACTION_NAMES[CHEAPEST_ACTIONS[sample.indices]],
            ACTION_NAMES[BASELINE_ACTIONS[sample.indices]],
            sample.labels,
            COSTS,
            by=segments,
            confidence=CONFIDENCE,
            **sample.options,
        )
        differences = [
            population.compute_true_cost(CHEAPEST_ACTIONS, each)
            - population.compute_true_cost(BASELINE_ACTIONS, each)
            for each in weights
        ]
        failure_count += any(
            not segment.lower <= differences[name] <= segment.upper
            for name, segment in comparison.segments.items()
        )
        widths += [segment.upper - segment.lower for segment in comparison.segments.values()]
    assert_coverage(failure_count, run_count, CONFIDENCE)
    assert np.median(widths) < 0.7
