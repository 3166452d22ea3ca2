"""Exact and simulated coverage of certificates for fixed predictors."""

import numpy as np
import pytest
from scipy import stats

import costbound as cb
from tests.guarantees.coverage import assert_coverage

CONFIDENCE = 0.8
RUN_COUNT = 400


def compute_clopper_pearson_bound(error_count, row_count, delta):
    return stats.beta.isf(delta, error_count + 1, row_count - error_count)


@pytest.mark.parametrize("method", ["gaffke", "hoeffding"])
@pytest.mark.parametrize("side", ["upper", "lower"])
def test_mean_bound_covers_mean_of_three_point_distributions(method, side):
    values = np.array([0, 0.1, 1])
    row_count = 12
    # Every possible sample, as the number of occurrences of each value.
    samples = [
        (first_count, second_count, row_count - first_count - second_count)
        for first_count in range(row_count + 1)
        for second_count in range(row_count + 1 - first_count)
    ]
    bounds = np.array(
        [
            cb.mean_bound(values, counts=counts, bounds=(0, 1), side=side, method=method)
            for counts in np.array(samples)
        ]
    )
    for probabilities in np.random.default_rng(0).dirichlet([0.5] * 3, 300):
        true_mean = probabilities @ values
        is_failure = bounds < true_mean if side == "upper" else bounds > true_mean
        sample_probabilities = stats.multinomial.pmf(samples, row_count, probabilities)
        assert sample_probabilities @ is_failure <= 0.05


# Four support points: (mean prediction, outcome) in {0.2, 7} x {0, 1}, with P(outcome = 1) = 0.3.
# The mean prediction 7 is clipped to 1.
RESIDUALS = np.array([0.2, -0.8, 1, 0])
POINT_PROBABILITIES = np.outer([0.5, 0.5], [0.7, 0.3]).ravel()
CUBIC_LOSS = cb.losses.custom(lambda prediction, y: abs(prediction - y) ** 3, range=(0, 1))


@pytest.mark.parametrize("grouped", [False, True], ids=["rows", "groups"])
@pytest.mark.parametrize(
    ("loss", "point_losses"),
    [
        ("squared", RESIDUALS**2),
        ("absolute", abs(RESIDUALS)),
        ("pinball:0.9", [0.02, 0.72, 0.1, 0]),
        ("huber:0.5", [0.02, 0.275, 0.375, 0]),
        ("hinge", [1.2, 0.8, 2, 0]),
        (CUBIC_LOSS, abs(RESIDUALS) ** 3),
    ],
    ids=["squared", "absolute", "pinball", "huber", "hinge", "custom"],
)
def test_certify_covers_true_risk_of_numeric_losses(loss, point_losses, grouped):
    rng = np.random.default_rng(1)
    groups = np.arange(60).repeat(10 if grouped else 1)
    options = {"confidence": CONFIDENCE} | ({"groups": groups, "per": "group"} if grouped else {})
    true_risk = POINT_PROBABILITIES @ point_losses
    failure_count = 0
    for _ in range(RUN_COUNT):
        point_indices = rng.choice(4, 60, p=POINT_PROBABILITIES)[groups]
        members = np.where(point_indices < 2, 0.2, 7) + np.array([[-3], [3]])
        outcomes = point_indices % 2
        y = 2 * outcomes - 1 if loss == "hinge" else outcomes
        certificate = cb.certify(members, y, loss, bounds=(0, 1), **options)
        failure_count += certificate.upper < true_risk
    assert certificate.estimate == pytest.approx(np.take(point_losses, point_indices).mean())
    assert_coverage(failure_count, RUN_COUNT, CONFIDENCE)


@pytest.mark.parametrize("priors", [None, {2: 0.5}], ids=["rows", "priors"])
@pytest.mark.parametrize("loss", ["brier", "zero_one", "actions"])
def test_certify_covers_true_risk_of_classification_losses(loss, priors):
    rng = np.random.default_rng(2)
    predictions = np.array([[0.7, 0.2, 0.1], [0.1, 0.8, 0.1]])
    sample_priors = np.array([0.6, 0.2, 0.2])
    population_priors = [0.375, 0.125, 0.5] if priors else sample_priors
    # The loss of each prediction under each class.
    if loss == "brier":
        loss_matrix = ((predictions[:, None] - np.eye(3)) ** 2).sum(axis=2)
    else:
        loss_matrix = 1 - np.eye(3)[:2]
    true_risk = loss_matrix.mean(axis=0) @ population_priors
    options = {"priors": priors, "confidence": CONFIDENCE}
    failure_count = 0
    for _ in range(RUN_COUNT):
        indices = rng.integers(2, size=150)
        y = rng.choice(3, 150, p=sample_priors)
        if loss == "actions":
            certificate = cb.certify(None, y, cb.Costs.zero_one(3), actions=indices, **options)
        else:
            certificate = cb.certify(predictions[indices], y, loss, **options)
        failure_count += certificate.upper < true_risk
    assert_coverage(failure_count, RUN_COUNT, CONFIDENCE)


def test_certify_with_priors_divides_failure_probability_among_classes():
    costs = cb.Costs.from_matrix([[0, 10, 3], [1, 0, 7]], rows="action")
    cell_counts = [45, 5, 2, 18]
    y = np.repeat([0, 0, 1, 1], cell_counts)
    actions = np.repeat([0, 1, 0, 1], cell_counts)
    certificate = cb.certify(None, y, costs, actions=actions, priors={0: 0.9, 1: 0.08, 2: 0.02})
    # Class 2 has no rows, so its bound is its maximum cost.
    class_bounds = [
        compute_clopper_pearson_bound(5, 50, 0.05 / 3),
        10 * compute_clopper_pearson_bound(2, 20, 0.05 / 3),
        7,
    ]
    assert certificate.upper == pytest.approx(np.dot([0.9, 0.08, 0.02], class_bounds))


def test_certify_assumes_sample_proportions_for_classes_without_prior():
    def get_assumptions(priors):
        certificate = cb.certify(np.eye(3), [0, 1, 2], "zero_one", priors=priors)
        return " ".join(certificate.assumptions)

    assert "proportions" in get_assumptions({0: 0.5})
    assert "proportions" not in get_assumptions({0: 0.5, 1: 0.2})


def test_certify_excludes_only_unreachable_actions_from_cost_range():
    costs = cb.Costs.from_matrix([[0, 1], [1, 0], [1e12, 1e12]], rows="action")
    scores, y = np.full(50, 0.1), np.zeros(50, int)
    expected_upper = compute_clopper_pearson_bound(0, 50, 0.05)
    assert cb.certify(scores, y, costs).upper == pytest.approx(expected_upper)
    assert cb.certify(None, y, costs, actions=y).bounds == (0, 1e12)
    # Action 2 is optimal only for uncertain predictions, and it has the maximum cost.
    abstention_costs = cb.Costs.from_matrix([[0, 10, 10], [10, 0, 10], [1, 1, 11]], rows="action")
    assert cb.certify(np.eye(3), [0, 1, 2], abstention_costs).bounds == (0, 11)


def test_fit_with_capacity_includes_dominated_action_in_cost_range():
    costs = cb.Costs.from_matrix([[0, 0], [5, 9]], rows="action")
    policy = cb.fit(np.linspace(0.1, 0.9, 100), np.arange(100) % 2, costs, capacity={0: 0.5})
    assert policy.certificate.bounds == (0, 9)


def test_certify_uses_declared_ranges_for_per_row_costs():
    costs = cb.Costs.from_matrix([[0, "5 - 2*x"], [1, 0]], rows="action", ranges={"x": (-10, 4)})
    assert cb.certify([0.1, 0.9], [0, 1], costs, data={"x": [0, 1]}).bounds == (-3, 25)
    with pytest.raises(cb.InputError, match="outside its range"):
        cb.certify([0.1, 0.9], [0, 1], costs, data={"x": [0, 5]})


@pytest.mark.parametrize(
    ("loss", "max_loss"),
    [("squared", 16), ("absolute", 4), ("pinball:0.25", 3), ("huber:1", 3.5), ("hinge", 4)],
)
def test_certify_uses_maximum_loss_as_upper_limit(loss, max_loss):
    assert cb.certify([[0.0, 0.0]], [-1, 1], loss, bounds=(-3, 1)).bounds == (0, max_loss)


def test_certify_bounds_brier_loss_by_two_and_rejects_log_loss():
    assert cb.certify(np.eye(2), [1, 0], "brier").upper == 2
    with pytest.raises(cb.InputError, match="no maximum"):
        cb.certify(np.eye(2), [0, 1], "log")
