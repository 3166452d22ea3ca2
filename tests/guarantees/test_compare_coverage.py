"""The type I error rate and the confidence interval of `compare`."""

import numpy as np
import pytest
from scipy import stats

import costbound as cb
from tests.guarantees.coverage import assert_coverage

CONFIDENCE = 0.8
RUN_COUNT = 400


@pytest.mark.parametrize("sampling", ["rows", "groups", "priors"])
@pytest.mark.parametrize("by_row", [False, True], ids=["table", "by_row"])
def test_compare_controls_type_one_error(by_row, sampling):
    # Both actions have an expected cost of 0.75 when P(y = 1) = 0.25.
    ranges = {"x": (2, 4)} if by_row else None
    costs = cb.Costs.from_matrix([[0, "x" if by_row else 3], [1, 0]], rows="action", ranges=ranges)
    rng = np.random.default_rng(0)
    groups = np.arange(150).repeat(10 if sampling == "groups" else 1)
    options = {
        "rows": {},
        "groups": {"groups": groups, "max_group_size": 10},
        "priors": {"priors": {1: 0.25}},
    }[sampling]
    positive_rate = 0.5 if sampling == "priors" else 0.25
    failure_count = 0
    for _ in range(RUN_COUNT):
        y = (rng.random(150) < positive_rate)[groups]
        data = {"x": rng.uniform(2, 4, 150)[groups]} if by_row else None
        candidate_actions = rng.integers(2, size=150)[groups]
        baseline_actions = 1 - candidate_actions
        comparison = cb.compare(
            candidate_actions,
            baseline_actions,
            y,
            costs,
            data=data,
            confidence=CONFIDENCE,
            **options,
        )
        failure_count += comparison.verdict != "undecided"
    assert_coverage(failure_count, RUN_COUNT, CONFIDENCE)


def test_compare_reports_no_false_saving_with_rare_large_cost():
    costs = cb.Costs.from_matrix([[0, 1000], [1, 1]], rows="action")
    rng = np.random.default_rng(1)
    # Actions 0 and 1 have expected costs 2 and 1, but most samples contain no row of class 1.
    samples = rng.random((RUN_COUNT, 100)) < 0.002
    verdicts = [cb.compare([0] * 100, [1] * 100, y, costs).verdict for y in samples]
    assert "cheaper" not in verdicts


@pytest.mark.parametrize("rivals", [1, 5])
def test_compare_divides_failure_probability_among_sides_and_rivals(rivals):
    y = np.repeat([0, 1], [70, 30])
    comparison = cb.compare([0] * 100, [1] * 100, y, cb.Costs.zero_one(2), rivals=rivals)
    # The difference is -1 or 1, so the interval is Clopper-Pearson's, rescaled.
    low, high = stats.binomtest(30, 100).proportion_ci(1 - 0.05 / rivals)
    expected = (2 * low - 1, -0.4, 2 * high - 1)
    assert (comparison.lower, comparison.difference, comparison.upper) == pytest.approx(expected)
    assert comparison.verdict == "cheaper"


def test_compare_ranks_rules_by_cost_and_not_by_error_rate():
    costs = cb.Costs.from_matrix([[0, 10], [1, 0]], rows="action")
    y = np.repeat([0, 1], [800, 200])
    comparison = cb.compare([0] * 1000, [1] * 1000, y, costs)
    assert (comparison.verdict, comparison.difference) == ("dearer", pytest.approx(1.2))
