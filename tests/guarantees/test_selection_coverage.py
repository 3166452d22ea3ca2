"""Coverage of `select`, on equally good candidates whose errors are independent."""

import numpy as np

import costbound as cb
from costbound.constraints import min_recall
from tests.guarantees import rate_population as population
from tests.guarantees.coverage import assert_coverage
from tests.guarantees.rate_population import COSTS, LABELS, PROBABILITIES, SCORES


def run_selection(rng, candidate_count, confidence, shares_negatives=False, **options):
    labels = population.draw_sample(rng, 1000).labels.astype(int)
    scores = np.empty((candidate_count, len(labels)))
    for label in (0, 1):
        weights = PROBABILITIES * np.equal(LABELS, label)
        shape = (candidate_count, np.count_nonzero(labels == label))
        scores[:, labels == label] = rng.choice(SCORES, shape, p=weights / weights.sum())
    if shares_negatives:
        scores[:, labels == 0] = scores[0, labels == 0]
    return cb.select(
        dict(enumerate(scores)),
        labels,
        COSTS,
        calibration=None,
        confidence=confidence,
        duplicates="independent",
        **options,
    )


def is_cost_above_bound(policy):
    return population.compute_true_cost(policy.decide(SCORES).codes) > policy.certificate.upper


def test_select_covers_cost_of_best_of_20_candidates():
    rng = np.random.default_rng(0)
    run_count, confidence = 8, 0.9
    failure_count = sum(
        is_cost_above_bound(run_selection(rng, 20, confidence).policy) for _ in range(run_count)
    )
    assert_coverage(failure_count, run_count, confidence)


def test_select_controls_constraint_and_cost_of_best_candidate():
    rng = np.random.default_rng(0)
    # With the same scores for the negatives, the cheapest candidate has the lowest true recall.
    constraint = min_recall("block", 1, 0.9)
    run_count, confidence = 8, 0.8
    policies = [
        run_selection(rng, 20, confidence, shares_negatives=True, constraints=[constraint]).policy
        for _ in range(run_count)
    ]
    violation_count = sum(population.is_violated(constraint, policy) for policy in policies)
    assert_coverage(violation_count, run_count, confidence)
    assert_coverage(sum(map(is_cost_above_bound, policies)), run_count, confidence)


def test_failed_candidate_does_not_change_the_split():
    rng = np.random.default_rng(0)
    y = np.repeat([0, 1], 1000)  # Sorted, so the seed comes from the first candidate's scores.
    candidates = {"noise": rng.random(2000), "good": rng.beta(1 + 4 * y, 5 - 4 * y)}
    costs, constraints = cb.Costs.zero_one(2), [cb.constraints.min_precision(1, 1, 0.9)]
    selection = cb.select(candidates, y, costs, constraints=constraints)
    assert list(selection.failures) == ["noise"]
    assert selection.policy.seed == cb.fit(candidates["noise"], y, costs).seed
