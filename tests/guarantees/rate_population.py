"""A distribution with finite support, on which a rule's cost and rates are exact sums."""

from typing import NamedTuple

import numpy as np

import costbound as cb

COST_MATRIX = np.array([[0.0, 2.0], [1.0, 0.0]])
COSTS = cb.Costs.from_matrix(COST_MATRIX, rows="action", actions=["pass", "block"])
PASS, BLOCK = 0, 1

_LEVELS = np.tile(np.linspace(0.005, 0.995, 200), 2)
LABELS = np.repeat([0, 1], 200)
# The scores understate the risk, so an estimate that trusts them is biased.
SCORES = _LEVELS**2
PROBABILITIES = np.where(LABELS, 0.1 + 0.8 * _LEVELS, 0.9 - 0.8 * _LEVELS) / 200
CHEAPEST_ACTIONS = (SCORES > 1 / 3).astype(int)
# A group is copies of one point. The largest groups are those that are easiest to miss.
MAX_GROUP_SIZE = 16
GROUP_SIZES = np.where((LABELS == 1) & (SCORES < 0.3), MAX_GROUP_SIZE, 10)
PROPENSITIES = np.where(SCORES < 0.5, 0.3, 1.0)


class Sample(NamedTuple):
    """Each row's support point and label, and the keywords that describe the sampling."""

    indices: np.ndarray
    labels: np.ndarray
    options: dict

    @property
    def scores(self):
        return SCORES[self.indices]


def draw_indices(rng, count):
    return rng.choice(len(PROBABILITIES), count, p=PROBABILITIES)


def draw_sample(rng, unit_count, design="rows"):
    """`design` joins "rows", "groups" or "group_means" and "worst_case" or "propensity" by "+"."""
    indices, options = draw_indices(rng, unit_count), {}
    if "group" in design:
        groups = np.repeat(np.arange(unit_count), GROUP_SIZES[indices])
        indices = indices[groups]
        options = {"groups": groups}
        options |= {"per": "group"} if "means" in design else {"max_group_size": MAX_GROUP_SIZE}
    labels, draws = LABELS[indices].astype(float), rng.random(len(indices))
    if "worst_case" in design:
        # Only missed positives lack a label, so the worst case is the truth and has no slack.
        labels[(labels == 1) & (SCORES[indices] < 0.1) & (draws < 0.7)] = np.nan
        options["missing_labels"] = "worst-case"
    if "propensity" in design:
        labels[draws >= PROPENSITIES[indices]] = np.nan
        options["propensity"] = PROPENSITIES[indices]
    return Sample(indices, labels, options | {"duplicates": "independent"})


def compute_weights(design="rows"):
    """Return each support point's weight in the mean that `design` bounds."""
    weights = PROBABILITIES * (GROUP_SIZES if "groups" in design else 1)
    return weights / weights.sum()


def compute_true_cost(actions, weights=PROBABILITIES, matrix=COST_MATRIX):
    return np.average(matrix[actions, LABELS], weights=weights)


def compute_true_rate(actions, action, label, weights=PROBABILITIES):
    return np.average(actions == action, weights=weights * np.equal(LABELS, label))


def is_violated(constraint, policy, weights=PROBABILITIES):
    has_action = policy.decide(SCORES).actions == constraint.action
    has_label = np.equal(LABELS, constraint.true_class)
    condition = has_action if constraint.kind == "min_precision" else has_label
    rate = (weights @ (has_action & has_label)) / (weights @ condition)
    return rate > constraint.rate if constraint.kind == "max_rate" else rate < constraint.rate
