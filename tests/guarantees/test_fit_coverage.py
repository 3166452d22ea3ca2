"""Coverage of the certificates from `fit`.

Each distribution has finite support, so a policy's true cost is an exact sum.
A low confidence makes coverage failures frequent enough to count in a short run.
"""

from dataclasses import dataclass, replace

import numpy as np
import pytest

import costbound as cb
from tests.guarantees.coverage import assert_coverage

CONFIDENCE = 0.8
RUN_COUNT = 300


@dataclass
class DiscreteDistribution:
    """Support points, each with a probability, a score, a label and an amount."""

    probabilities: np.ndarray
    scores: np.ndarray
    labels: np.ndarray
    amounts: np.ndarray
    by_row: bool

    @classmethod
    def from_grid(cls, by_row=False):
        grid = np.meshgrid(np.linspace(0.02, 0.9, 23), [0, 1], [2.0, 8.0, 20.0])
        scores, labels, amounts = (axis.ravel() for axis in grid)
        # The scores are miscalibrated, so that `fit` has a calibration to learn.
        weights = np.where(labels, scores**1.5, 1 - scores**1.5) / amounts**0.5
        return cls(weights / weights.sum(), scores, labels, amounts, by_row)

    @property
    def costs(self):
        return cb.Costs.from_matrix(
            [[0, "0.5*amount + 1" if self.by_row else 5], [1, 1], [4, 0]],
            rows="action",
            actions=["pass", "review", "block"],
            ranges={"amount": (0, 20)} if self.by_row else None,
        )

    def get_cost_columns(self, indices=slice(None)):
        return {"amount": self.amounts[indices]} if self.by_row else None

    def choose_actions(self, policy):
        """Return the action code of `policy` at each support point."""
        return policy.decide(self.scores, data=self.get_cost_columns()).codes

    def compute_true_cost(self, actions):
        false_negative_costs = 0.5 * self.amounts + 1 if self.by_row else 5
        costs_by_action = [self.labels * false_negative_costs, 1, 4 * (1 - self.labels)]
        return self.probabilities @ np.choose(actions, costs_by_action)

    def draw_indices(self, rng, row_count):
        return rng.choice(len(self.probabilities), row_count, p=self.probabilities)


@pytest.mark.parametrize("sampling", ["rows", "groups", "priors"])
@pytest.mark.parametrize("capacity", [None, {"review": 0.15}], ids=["unconstrained", "capacity"])
@pytest.mark.parametrize("by_row", [False, True], ids=["table", "by_row"])
def test_fit_covers_true_cost_for_every_option_combination(by_row, capacity, sampling):
    rng = np.random.default_rng(0)
    population = DiscreteDistribution.from_grid(by_row)
    costs = population.costs
    priors = np.bincount(population.labels, population.probabilities)
    sampled_distribution = population
    if sampling == "priors":
        # Undersample the costly class.
        class_ratios = [0.88, 0.12] / priors
        probabilities = population.probabilities * class_ratios[population.labels]
        sampled_distribution = replace(population, probabilities=probabilities)
    cost_failure_count = review_failure_count = 0
    for _ in range(RUN_COUNT):
        indices = sampled_distribution.draw_indices(rng, 300)
        options = {}
        if sampling == "groups":
            # Each group repeats one row, and the low-cost groups are larger.
            group_sizes = np.where(population.scores[indices] < 0.2, 12, 3)
            groups = np.arange(300).repeat(group_sizes)
            indices = indices[groups]
            options = {"groups": groups, "per": "group"}
        elif sampling == "priors":
            options = {"priors": {1: priors[1]}}
        policy = cb.fit(
            population.scores[indices],
            population.labels[indices],
            costs,
            data=population.get_cost_columns(indices),
            capacity=capacity,
            confidence=CONFIDENCE,
            **options,
        )
        actions = population.choose_actions(policy)
        cost_failure_count += policy.certificate.upper < population.compute_true_cost(actions)
        if capacity:
            true_review_rate = population.probabilities @ (actions == 1)
            review_failure_count += policy.certificate.share_bounds["review"] < true_review_rate
    assert_coverage(cost_failure_count, RUN_COUNT, CONFIDENCE)
    assert_coverage(review_failure_count, RUN_COUNT, CONFIDENCE)


@pytest.mark.parametrize(("row_count", "positive_rate"), [(20, 0.05), (400, 0.003)])
def test_fit_covers_true_cost_with_rare_large_costs(row_count, positive_rate):
    rng = np.random.default_rng(1)
    costs = cb.Costs.from_matrix([[0, 1000], [200, 0]], rows="action")
    expected_action_costs = [1000 * positive_rate, 200 * (1 - positive_rate)]
    failure_count = 0
    for _ in range(RUN_COUNT):
        scores = rng.uniform(0.001, 0.002, row_count)
        y = rng.random(row_count) < positive_rate
        policy = cb.fit(scores, y, costs, confidence=CONFIDENCE)
        block_rate = policy.decide(np.linspace(0.001, 0.002, 1001)).codes.mean()
        true_cost = np.dot([1 - block_rate, block_rate], expected_action_costs)
        failure_count += policy.certificate.upper < true_cost
    assert_coverage(failure_count, RUN_COUNT, CONFIDENCE)


@pytest.mark.parametrize("method", ["gaffke", "hoeffding"])
@pytest.mark.parametrize("row_count", [20, 200])
def test_fit_covers_true_cost_with_rows_sorted_by_label(row_count, method):
    rng = np.random.default_rng(2)
    population = DiscreteDistribution.from_grid()
    failure_count = 0
    for _ in range(RUN_COUNT):
        indices = population.draw_indices(rng, row_count)
        indices = indices[np.argsort(-population.labels[indices])]
        scores, y = population.scores[indices], population.labels[indices]
        policy = cb.fit(scores, y, population.costs, confidence=CONFIDENCE, method=method)
        true_cost = population.compute_true_cost(population.choose_actions(policy))
        failure_count += policy.certificate.upper < true_cost
    assert_coverage(failure_count, RUN_COUNT, CONFIDENCE)


def test_fit_covers_true_cost_with_overfitted_member():
    # Labels are independent Bernoulli(0.5) draws, so every policy has an error rate of 0.5.
    rng = np.random.default_rng(3)
    holdout = np.arange(120) >= 60
    failure_count = 0
    for _ in range(RUN_COUNT):
        y = rng.integers(2, size=120)
        members = rng.random((30, 120))
        # Member 0 reproduces the labels of the fitting rows.
        members[0, ~holdout] = y[~holdout]
        policy = cb.fit(
            members, y, cb.Costs.zero_one(2), positive=1, holdout=holdout, confidence=CONFIDENCE
        )
        assert policy.weights[0] > 0.5
        failure_count += policy.certificate.upper < 0.5
    assert_coverage(failure_count, RUN_COUNT, CONFIDENCE)


def test_policy_certify_covers_true_cost_on_new_rows():
    rng = np.random.default_rng(4)
    population = DiscreteDistribution.from_grid(by_row=True)

    def draw_sample():
        indices = population.draw_indices(rng, 200)
        data = population.get_cost_columns(indices)
        return population.scores[indices], population.labels[indices], data

    fit_scores, fit_y, fit_data = draw_sample()
    policy = cb.fit(fit_scores, fit_y, population.costs, data=fit_data, confidence=CONFIDENCE)
    true_cost = population.compute_true_cost(population.choose_actions(policy))
    failure_count = 0
    for _ in range(RUN_COUNT):
        scores, y, data = draw_sample()
        failure_count += policy.certify(scores, y, data=data).upper < true_cost
    assert_coverage(failure_count, RUN_COUNT, CONFIDENCE)
    with pytest.raises(cb.InputError, match="same rows"):
        policy.certify(fit_scores[::-1], fit_y[::-1], data=fit_data)


@pytest.mark.parametrize("grouped", [False, True])
def test_fit_uses_each_label_for_either_rule_or_certificate(grouped):
    rng = np.random.default_rng(5)
    y = rng.integers(2, size=200)
    options = {"groups": np.arange(200) // 2, "per": "group"} if grouped else {}
    informative_member = 0.45 + 0.06 * y + 0.04 * rng.random(200)
    members = np.array([informative_member, rng.random(200)])

    def fit_policy(labels):
        return cb.fit(members, labels, cb.Costs.zero_one(2), positive=1, seed=7, **options)

    baseline = fit_policy(y)
    # Policy i is fitted with the label of row i flipped.
    flipped_policies = [fit_policy(y ^ (np.arange(200) == row)) for row in range(200)]
    is_holdout = np.array([policy.identity == baseline.identity for policy in flipped_policies])
    assert is_holdout.sum() == baseline.certificate.n * (2 if grouped else 1)
    if grouped:
        assert (is_holdout[::2] == is_holdout[1::2]).all()
    for row in np.flatnonzero(is_holdout):
        assert flipped_policies[row].certificate.estimate != baseline.certificate.estimate


def test_fit_derives_default_seed_from_sorted_data():
    scores = np.linspace(0.1, 0.9, 30)
    costs = cb.Costs.zero_one(2)
    policies = [cb.fit(scores, scores > threshold, costs) for threshold in (0.3, 0.3, 0.6)]
    seeds = [policy.certificate.evidence.provenance["seed"] for policy in policies]
    assert seeds[0] == seeds[1] != seeds[2]


def test_fit_rejects_priors_with_groups():
    with pytest.raises(cb.InputError, match="priors and groups"):
        cb.fit([0.1, 0.9], [0, 1], cb.Costs.zero_one(2), groups=[0, 1], priors={1: 0.1})
