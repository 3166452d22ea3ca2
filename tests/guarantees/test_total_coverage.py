"""Coverage of `bound_total`, over both the certifying rows and the new ones."""

import numpy as np
import pytest
from scipy import stats

import costbound as cb
from tests.guarantees import rate_population as population
from tests.guarantees.coverage import assert_coverage
from tests.guarantees.rate_population import (
    CHEAPEST_ACTIONS,
    COST_MATRIX,
    COSTS,
    LABELS,
    PROBABILITIES,
)


@pytest.mark.parametrize("future_count", [100, 100_000])
def test_total_covers_every_error_rate_exactly(future_count):
    # With a cost of 0 or 1 both counts are binomial, so the failure probability is a finite sum.
    sample_size, confidence = 12, 0.8
    costs = cb.Costs.from_matrix([[0, 1], [1, 0]], rows="action", actions=["pass", "block"])
    error_counts = np.arange(sample_size + 1)
    bounds = [
        cb.certify(
            None,
            np.arange(sample_size) < error_count,
            costs,
            actions=["pass"] * sample_size,
            confidence=confidence,
        ).bound_total(future_count)
        for error_count in error_counts
    ]
    error_rates = np.linspace(0.001, 0.999, 500)[:, None]
    failure_probabilities = np.sum(
        stats.binom.pmf(error_counts, sample_size, error_rates)
        * stats.binom.sf(np.floor(bounds), future_count, error_rates),
        axis=1,
    )
    assert failure_probabilities.max() <= 1 - confidence


@pytest.mark.parametrize("design", ["rows", "worst_case", "propensity"])
@pytest.mark.parametrize(("sample_size", "future_count"), [(10_000, 100), (500, 100_000)])
def test_total_covers_new_rows(sample_size, future_count, design):
    rng = np.random.default_rng(0)
    run_count, confidence = 8, 0.99
    point_costs = COST_MATRIX[CHEAPEST_ACTIONS, LABELS]
    totals = rng.multinomial(future_count, PROBABILITIES, size=1000) @ point_costs
    # Each run adds its conditional failure probability, which varies less than one draw would.
    failure_count, bounds = 0.0, []
    for _ in range(run_count):
        sample = population.draw_sample(rng, sample_size, design)
        certificate = cb.certify(
            sample.scores,
            sample.labels,
            COSTS,
            confidence=confidence,
            diagnostics=False,
            **sample.options,
        )
        bounds.append(certificate.bound_total(future_count))
        failure_count += np.mean(totals > bounds[-1])
    assert_coverage(failure_count, run_count, confidence)
    assert np.median(bounds) < 0.75 * future_count * COST_MATRIX.max()
