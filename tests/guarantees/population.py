"""A finite population of loans with a wrong model, in which every rule's expected cost is exact."""

from dataclasses import dataclass
from itertools import product

import numpy as np

import costbound as cb

APPROVE, DECLINE = 0, 1
# One entry for each segment. The model is confidently wrong on the last three.
SEGMENT_FRACTIONS = np.array([0.55, 0.25, 0.05, 0.15])
SCORES = np.array([0.01, 0.02, 1e-6, 0.9])
POSITIVE_RATES = np.array([0.02, 0.3, 0.95, 0.2])
MAX_GROUP_SIZE = 4
# A support point is a segment, a label and an amount.
SEGMENTS, LABELS, AMOUNTS = np.array(list(product(range(4), (0, 1), (2, 18)))).T
POINT_PROBABILITIES = (
    SEGMENT_FRACTIONS[SEGMENTS]
    * np.where(LABELS, POSITIVE_RATES[SEGMENTS], 1 - POSITIVE_RATES[SEGMENTS])
    / 2
)
# The actions of a rule that ignores the amount, at each support point.
THRESHOLD_ACTIONS = np.where(SCORES[SEGMENTS] > 0.5, DECLINE, APPROVE)


@dataclass(frozen=True)
class Scenario:
    """How the rows are drawn, and how their labels are hidden.

    With ``per``, a unit is a group of equal rows, which is larger if its label is positive.
    ``hidden_label`` is the class whose labels go missing for no recorded reason.
    """

    mode: str = "complete"
    rare_propensity: float = 0.05
    per: str | None = None
    has_amounts: bool = False
    hidden_label: int = 1

    def __str__(self):
        parts = [self.mode, self.per and f"per_{self.per}", self.has_amounts and "amounts"]
        if self.mode in ("propensity", "selected"):
            parts.append(f"{self.rare_propensity:g}")
        return "-".join(filter(None, parts))

    @property
    def costs(self):
        if not self.has_amounts:
            return cb.Costs.from_matrix([[0, 10], [1, 0]], rows="action")
        matrix = [[0, "amount"], [1, 0]]
        return cb.Costs.from_matrix(matrix, rows="action", ranges={"amount": (0, 20)})

    @property
    def unit_sizes(self):
        return np.where((LABELS == 1) & (self.per is not None), MAX_GROUP_SIZE, 1)

    def compute_mean(self, point_values):
        weights = POINT_PROBABILITIES * (self.unit_sizes if self.per == "row" else 1)
        return np.average(point_values, weights=weights)

    def compute_true_cost(self, point_actions):
        approval_costs = LABELS * (AMOUNTS if self.has_amounts else 10)
        return self.compute_mean(np.where(point_actions == APPROVE, approval_costs, 1 - LABELS))

    def decide_points(self, policy):
        data = {"amount": AMOUNTS} if self.has_amounts else None
        return np.asarray(policy.decide(SCORES[SEGMENTS], data=data).actions, dtype=int)

    def draw_points(self, rng, unit_count):
        """Return each row's support point, and the keywords for its group and amount."""
        points = rng.choice(len(LABELS), unit_count, p=POINT_PROBABILITIES)
        units = np.arange(unit_count).repeat(self.unit_sizes[points])
        points = points[units]
        keywords = {"data": {"amount": AMOUNTS[points]}} if self.has_amounts else {}
        if self.per:
            keywords["groups"] = units + rng.integers(2**60)
            keywords |= (
                {"max_group_size": MAX_GROUP_SIZE} if self.per == "row" else {"per": "group"}
            )
        return points, keywords

    def draw_rows(self, rng, unit_count):
        """Return each row's support point, its label or NaN, and the sampling keywords."""
        points, keywords = self.draw_points(rng, unit_count)
        labels = LABELS[points]
        is_hidden = (labels == self.hidden_label) & (rng.random(len(points)) < 0.6)
        propensities = np.array([1, 0.2, self.rare_propensity, 0.4])[SEGMENTS[points]]
        is_drawn = rng.random(len(points)) < propensities
        if self.mode == "complete":
            is_known = np.ones(len(points), dtype=bool)
        elif self.mode == "worst-case":
            is_known = ~is_hidden
            keywords["missing_labels"] = "worst-case"
        elif self.mode == "propensity":
            is_known = is_drawn
            keywords["propensity"] = propensities
        else:
            # Rows that were not selected volunteer their labels, also according to the outcome.
            is_known = ~is_hidden
            keywords |= {"propensity": propensities, "selected": is_drawn}
        return points, np.where(is_known, labels, np.nan), keywords


def get_scores(points):
    return SCORES[SEGMENTS[points]]
