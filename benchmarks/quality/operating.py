"""Per-row costs and limited reviews, on credit applications and a marketing campaign."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from empulse.models import CSThresholdClassifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import make_scorer
from sklearn.model_selection import TunedThresholdClassifierCV

import costbound as cb
from benchmarks.measurement import Measurement
from benchmarks.quality.scored_rows import COST_COLUMNS, MAX_COSTS
from benchmarks.quality.tables import encode_labels, extract_features, read_table, split_row_indices
from benchmarks.quality.trials import HOLDOUT, make_logistic_regression
from costbound.maths.arrays import FloatArray, IntArray

REVIEW_ACTION = 2
REVIEW_COST = 100
REVIEW_FRACTION = 0.05
SEED_COUNT = 5


class CostSubset(NamedTuple):
    X: FloatArray
    y: IntArray
    frame: pd.DataFrame

    def build_cost_array(self) -> FloatArray:
        """Return ``(actions, classes, rows)``, with a review as the last action."""
        class_action_costs = [
            [self.frame[column] for column in columns_by_class.values()]
            for columns_by_class in COST_COLUMNS.values()
        ]
        review_costs = np.full((1, 2, len(self.y)), float(REVIEW_COST))
        return np.concatenate([class_action_costs, review_costs])

    def compute_mean_cost(self, actions: IntArray) -> float:
        return float(self.build_cost_array()[actions, self.y, np.arange(len(self.y))].mean())


def fit_policy(model: Any, fit_set: CostSubset, max_cost: float, *, review: bool) -> cb.Policy:
    by_action: dict[Any, Any] = dict(COST_COLUMNS)
    if review:
        by_action[REVIEW_ACTION] = {0: REVIEW_COST, 1: REVIEW_COST}
    ranges = {
        column: (0, max_cost)
        for columns_by_class in COST_COLUMNS.values()
        for column in columns_by_class.values()
    }
    costs = cb.Costs(by_action=by_action, ranges=ranges)
    return cb.fit(
        model.predict_proba(fit_set.X),
        fit_set.y,
        costs,
        data=fit_set.frame,
        capacity={REVIEW_ACTION: REVIEW_FRACTION} if review else None,
        holdout=HOLDOUT,
    )


def evaluate_per_row_costs(
    model: Any, fit_set: CostSubset, test_set: CostSubset, max_cost: float
) -> dict[str, float]:
    """Return each rule's mean cost when the only actions are the two classes."""
    policy = fit_policy(model, fit_set, max_cost, review=False)
    probabilities = model.predict_proba(test_set.X)
    actions = {"costbound": policy.decide(probabilities, data=test_set.frame).codes}
    frozen = FrozenEstimator(model)
    empulse_costs = {
        f"{cell}_cost": test_set.frame[f"cost_{cell}"].to_numpy(dtype=np.float64)
        for cell in ("tn", "fn", "fp", "tp")
    }
    # Given costs only when it predicts, empulse skips its own calibrator.
    calibrated = CalibratedClassifierCV(frozen).fit(fit_set.X, fit_set.y)
    for name, estimator in (
        ("empulse", frozen),
        ("empulse, calibrated", FrozenEstimator(calibrated)),
    ):
        rule = CSThresholdClassifier(estimator, calibrator=None).fit(fit_set.X, fit_set.y)
        actions[name] = rule.predict(test_set.X, **empulse_costs)
    # A prefitted search scores all the fitting rows in order, so the per-row costs align.
    cost_scorer = make_scorer(lambda _, rule_actions: -fit_set.compute_mean_cost(rule_actions))
    tuned = TunedThresholdClassifierCV(model, scoring=cost_scorer, cv="prefit", refit=False)
    actions["TunedThresholdClassifierCV"] = tuned.fit(fit_set.X, fit_set.y).predict(test_set.X)
    return {
        name: test_set.compute_mean_cost(rule_actions) for name, rule_actions in actions.items()
    }


def evaluate_limited_reviews(
    model: Any, fit_set: CostSubset, test_set: CostSubset, max_cost: float
) -> dict[str, float]:
    """Return each rule's mean cost under a review capacity, and the policy's review fraction."""
    policy = fit_policy(model, fit_set, max_cost, review=True)
    probabilities = model.predict_proba(test_set.X)
    review_count = int(REVIEW_FRACTION * len(test_set.y))
    non_review_costs = test_set.build_cost_array()[:REVIEW_ACTION]
    expected_costs = np.einsum("akn,nk->an", non_review_costs, probabilities)
    baseline_actions = expected_costs.argmin(axis=0)
    top_score_indices = np.argsort(-probabilities[:, 1])[:review_count]
    baseline_actions[top_score_indices] = REVIEW_ACTION
    priced_actions = policy.decide(probabilities, data=test_set.frame).codes
    limited_actions = policy.decide(
        probabilities, data=test_set.frame, limit={REVIEW_ACTION: review_count}
    ).codes
    return {
        "priced": test_set.compute_mean_cost(priced_actions),
        "slot limit": test_set.compute_mean_cost(limited_actions),
        "by score": test_set.compute_mean_cost(baseline_actions),
        "review fraction": float(np.mean(priced_actions == REVIEW_ACTION)),
    }


def train_models(
    frame: pd.DataFrame, model_type: str
) -> Iterator[tuple[Any, CostSubset, CostSubset]]:
    """Yield, for each seed, the model with its fitting and test rows."""
    X, y = extract_features(frame), encode_labels(frame)
    for seed in range(SEED_COUNT):
        training_set, fit_set, test_set = (
            CostSubset(X[indices], y[indices], frame.iloc[indices])
            for indices in split_row_indices(len(y), seed)
        )
        boosting = HistGradientBoostingClassifier(random_state=seed)
        model = boosting if model_type == "boosting" else make_logistic_regression()
        yield model.fit(training_set.X, training_set.y), fit_set, test_set


def run_suite(data_directory: Path) -> Iterator[Measurement]:
    """Yield mean costs over the seeds."""
    for name, max_cost in MAX_COSTS.items():
        frame = read_table(data_directory, name)
        for model_type in ("logistic", "boosting"):
            trial_inputs = list(train_models(frame, model_type))
            seed_results = [evaluate_per_row_costs(*trial, max_cost) for trial in trial_inputs]
            mean_costs = pd.DataFrame(seed_results).mean()
            for baseline_name, target in (
                ("empulse", "at most 1.01"),
                ("empulse, calibrated", "at most 1.01"),
                ("TunedThresholdClassifierCV", "at most 0.9"),
            ):
                title = f"Costs by row on {name}, {model_type}"
                yield Measurement(
                    title, mean_costs["costbound"], mean_costs[baseline_name], baseline_name, target
                )
            if name != "credit_pakdd":
                continue
            seed_results = [evaluate_limited_reviews(*trial, max_cost) for trial in trial_inputs]
            mean_costs = pd.DataFrame(seed_results).mean()
            for rule in ("priced", "slot limit"):
                title = f"Cost with 5% reviews on {name}, {model_type}, {rule}"
                yield Measurement(
                    title,
                    mean_costs[rule],
                    mean_costs["by score"],
                    "top 5% by score",
                    "at most 0.85",
                )
            title = f"Share reviewed on {name}, {model_type}, priced"
            yield Measurement(title, mean_costs["review fraction"], REVIEW_FRACTION, "the capacity")
