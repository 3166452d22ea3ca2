"""Coverage of constraints, of rates, and of the cost of a rule that the certifying rows chose."""

from dataclasses import replace

import numpy as np
import pytest

import costbound as cb
from costbound.constraints import max_rate, min_precision, min_recall
from tests.guarantees import rate_population as population
from tests.guarantees.coverage import assert_coverage
from tests.guarantees.rate_population import COSTS, SCORES, draw_sample, is_violated

CONFIDENCE = 0.9
RECALL_FLOOR = min_recall("block", 1, 0.8)
REVIEW_MATRIX = np.array([[0.0, 2.0], [1.0, 0.0], [0.6, 0.6]])
REVIEW_COSTS = cb.Costs.from_matrix(
    REVIEW_MATRIX, rows="action", actions=["pass", "block", "review"]
)


def count_fit_failures(constraints, design, unit_count, run_count, matrix=population.COST_MATRIX):
    """Return how many runs broke a constraint, and how many exceeded the cost bound."""
    rng = np.random.default_rng(0)
    costs, weights = COSTS if len(matrix) == 2 else REVIEW_COSTS, population.compute_weights(design)
    outcomes = []
    for seed in range(run_count):
        sample = draw_sample(rng, unit_count, design)
        try:
            policy = cb.fit(
                sample.scores,
                sample.labels,
                costs,
                constraints=constraints,
                calibration=None,
                confidence=CONFIDENCE,
                seed=seed,
                **sample.options,
            )
        except cb.ConstraintError:
            continue
        true_cost = population.compute_true_cost(policy.decide(SCORES).codes, weights, matrix)
        is_broken = any(is_violated(constraint, policy, weights) for constraint in constraints)
        outcomes.append((is_broken, true_cost > policy.certificate.upper))
    assert len(outcomes) >= 0.8 * run_count, "Too few runs returned a policy to test anything."
    return np.sum(outcomes, axis=0)


@pytest.mark.parametrize(
    "constraint",
    [RECALL_FLOOR, min_precision("block", 1, 0.76), max_rate("block", 0, 0.15)],
    ids=lambda constraint: constraint.kind,
)
def test_fit_controls_each_constraint_and_the_cost(constraint):
    run_count = 40
    for failure_count in count_fit_failures([constraint], "rows", 2000, run_count):
        assert_coverage(failure_count, run_count, CONFIDENCE)


def test_fit_controls_several_constraints_together():
    constraints = [
        max_rate("pass", 1, 0.12),
        max_rate("block", 0, 0.08),
        min_precision("block", 1, 0.7),
    ]
    run_count = 20
    for failure_count in count_fit_failures(constraints, "rows", 3000, run_count, REVIEW_MATRIX):
        assert_coverage(failure_count, run_count, CONFIDENCE)


@pytest.mark.parametrize(
    ("design", "constraint", "unit_count", "run_count"),
    [
        ("groups", min_recall("block", 1, 0.7), 400, 8),
        ("group_means", RECALL_FLOOR, 400, 20),
        ("worst_case", min_recall("block", 1, 0.85), 2000, 20),
        ("propensity", RECALL_FLOOR, 2000, 20),
    ],
    ids=["groups", "group_means", "worst_case", "propensity"],
)
def test_fit_controls_recall_under_each_design(design, constraint, unit_count, run_count):
    for failure_count in count_fit_failures([constraint], design, unit_count, run_count):
        assert_coverage(failure_count, run_count, CONFIDENCE)


@pytest.mark.parametrize("design", ["rows", "group_means", "worst_case", "propensity"])
def test_policy_certify_controls_constraints_that_are_just_false(design):
    rng = np.random.default_rng(0)
    sample = draw_sample(rng, 2000)
    policy = cb.fit(sample.scores, sample.labels, COSTS, constraints=[RECALL_FLOOR])
    actions, weights = policy.decide(SCORES).codes, population.compute_weights(design)
    is_blocked = actions == population.BLOCK
    recall = population.compute_true_rate(actions, population.BLOCK, 1, weights)
    precision = np.average(population.LABELS, weights=weights * is_blocked)
    false_constraints = [
        min_recall("block", 1, recall + 1e-6),
        max_rate("block", 1, recall - 1e-6),
        min_precision("block", 1, precision + 1e-6),
    ]
    results = tuple(cb.ConstraintResult(each, None, True) for each in false_constraints)
    policy = replace(policy, certificate=replace(policy.certificate, constraints=results))
    run_count, failure_counts = 40, np.zeros(3)
    for _ in range(run_count):
        sample = draw_sample(rng, 300, design)
        certificate = policy.certify(
            sample.scores, sample.labels, confidence=CONFIDENCE, diagnostics=False, **sample.options
        )
        failure_counts += [result.is_met for result in certificate.constraints]
    for failure_count in failure_counts:
        assert_coverage(failure_count, run_count, CONFIDENCE)


@pytest.mark.parametrize(
    ("design", "run_count"),
    [
        ("rows", 100),
        ("groups", 15),
        ("group_means", 15),
        ("worst_case", 15),
        ("propensity", 15),
        ("group_means+propensity", 12),
    ],
)
def test_rate_interval_covers_true_rate(design, run_count):
    rng = np.random.default_rng(0)
    weights = population.compute_weights(design)
    recall = population.compute_true_rate(population.CHEAPEST_ACTIONS, population.BLOCK, 1, weights)
    failure_count, widths = 0, []
    for _ in range(run_count):
        sample = draw_sample(rng, 200 if "group" in design else 1000, design)
        certificate = cb.certify(
            sample.scores,
            sample.labels,
            COSTS,
            confidence=CONFIDENCE,
            diagnostics=False,
            **sample.options,
        )
        rate = certificate.rates[1]["block"]
        failure_count += not rate.lower <= recall <= rate.upper
        widths.append(rate.upper - rate.lower)
    assert_coverage(failure_count, run_count, CONFIDENCE)
    assert np.median(widths) < 0.3
