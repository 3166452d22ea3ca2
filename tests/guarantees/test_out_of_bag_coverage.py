"""Coverage of out-of-bag certificates, for bagged members whose true risk is known."""

import numpy as np
import pytest

import costbound as cb
from tests.guarantees.coverage import assert_coverage

CONFIDENCE = 0.8
RUN_COUNT = 200
MEMBER_COUNT = 5
ROW_COUNT = 400

parametrize_weights = pytest.mark.parametrize(
    "weights", [None, "optimize"], ids=["fixed", "learned"]
)


def draw_bootstrap_counts(rng):
    return rng.poisson(1, (MEMBER_COUNT, ROW_COUNT))


def certify_out_of_bag(members, y, loss, counts, **options):
    return cb.certify_ensemble(
        members, y, loss, out_of_bag=counts == 0, confidence=CONFIDENCE, **options
    )


@parametrize_weights
def test_certify_ensemble_covers_true_cost_with_tight_unit_losses(weights):
    # Members give the true class probability 1, except in 10% of rows, where it is just below 0.5.
    rng = np.random.default_rng(0)
    costs = cb.Costs.from_matrix([[1, 4], [4, 1]], rows="action")
    y = [0] * ROW_COUNT
    true_cost = 1.3
    failure_count = 0
    for _ in range(RUN_COUNT):
        is_misclassified = rng.random(ROW_COUNT) < 0.1
        counts = draw_bootstrap_counts(rng)
        member_scores = 0.5001 + 1e-6 * (counts @ is_misclassified)
        members = is_misclassified * member_scores[:, None]
        certificate = certify_out_of_bag(members, y, costs, counts, weights=weights, positive=1)
        failure_count += certificate.upper < true_cost
    assert_coverage(failure_count, RUN_COUNT, CONFIDENCE)


@parametrize_weights
@pytest.mark.parametrize(("loss", "true_risk"), [("zero_one", 0.5), ("brier", 0.5)])
def test_certify_ensemble_covers_true_risk_with_overfitted_members(loss, true_risk, weights):
    # Labels are Bernoulli(0.5). Members predict the label on in-bag rows and 0.5 on other rows.
    rng = np.random.default_rng(1)
    failure_count = 0
    for _ in range(RUN_COUNT):
        y = rng.integers(2, size=ROW_COUNT)
        counts = draw_bootstrap_counts(rng)
        members = np.where(counts, y, 0.5)
        certificate = certify_out_of_bag(members, y, loss, counts, weights=weights, positive=1)
        failure_count += certificate.upper < true_risk
    assert_coverage(failure_count, RUN_COUNT, CONFIDENCE)


@pytest.mark.parametrize(
    ("loss", "weights"), [("squared", None), ("squared", "optimize"), ("absolute", None)]
)
@pytest.mark.parametrize("outlier_rate", [0.002, 0.1])
def test_certify_ensemble_covers_true_regression_risk(loss, weights, outlier_rate):
    # The outcome is 10 with probability `outlier_rate`, else 0. Members predict their in-bag mean.
    rng = np.random.default_rng(2)
    exponent = 2 if loss == "squared" else 1
    failure_count = 0
    for _ in range(RUN_COUNT):
        y = 10.0 * (rng.random(ROW_COUNT) < outlier_rate)
        counts = draw_bootstrap_counts(rng)
        in_bag_means = counts @ y / counts.sum(axis=1)
        members = np.tile(in_bag_means[:, None], ROW_COUNT)
        certificate = certify_out_of_bag(members, y, loss, counts, weights=weights, bounds=(0, 10))
        prediction = certificate.weights @ in_bag_means
        outcome_losses = abs(prediction - np.array([0, 10])) ** exponent
        true_risk = outcome_losses @ [1 - outlier_rate, outlier_rate]
        failure_count += certificate.upper < true_risk
    assert_coverage(failure_count, RUN_COUNT, CONFIDENCE)
