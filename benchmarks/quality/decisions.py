"""The cost of `fit`'s decisions at its default settings, against scikit-learn's calibrators."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from sklearn.calibration import CalibratedClassifierCV
from sklearn.frozen import FrozenEstimator

import costbound as cb
from benchmarks.measurement import Measurement
from benchmarks.quality.tables import (
    choose_min_cost_actions,
    compute_geometric_mean,
    compute_mean_cost,
    make_review_tables,
)
from benchmarks.quality.trials import Trial, run_trials

CALIBRATORS = ("sigmoid", "isotonic", "temperature")
RAW_BASELINE = "raw probabilities"
TARGETS = frozendict(
    {"model.predict": "at most 0.47", RAW_BASELINE: ""}
    | {f"{method} calibration": "at most 0.85" for method in CALIBRATORS}
)
MODEL_NAMES = frozendict(
    RandomForestClassifier="forest", GaussianNB="naive Bayes", Pipeline="logistic regression"
)


class TableResult(NamedTuple):
    """The mean test costs for one data set, model and cost table."""

    model_name: str
    cost: float
    upper_bound: float
    baseline_costs: dict[str, float]


def evaluate_trial(trial: Trial) -> Iterator[TableResult]:
    """Yield a result for each table. The calibrators fit on every row, and `fit` on half."""
    X, y = trial.test_set
    raw_probabilities = trial.model.predict_proba(X)
    baseline_probabilities = {RAW_BASELINE: raw_probabilities}
    for method in CALIBRATORS:
        calibrator = CalibratedClassifierCV(FrozenEstimator(trial.model), method=method)
        calibrator.fit(*trial.fit_set)
        baseline_probabilities[f"{method} calibration"] = calibrator.predict_proba(X)
    predicted_classes = trial.model.predict(X)
    fit_probabilities = trial.model.predict_proba(trial.fit_set.X)
    for costs in make_review_tables(len(trial.model.classes_)):
        policy = cb.fit(fit_probabilities, trial.fit_set.y, costs, duplicates="independent")
        baseline_costs = {"model.predict": compute_mean_cost(costs, predicted_classes, y)}
        for name, probabilities in baseline_probabilities.items():
            actions = choose_min_cost_actions(costs, probabilities)
            baseline_costs[name] = compute_mean_cost(costs, actions, y)
        yield TableResult(
            model_name=MODEL_NAMES[type(trial.model).__name__],
            cost=compute_mean_cost(costs, policy.decide(raw_probabilities).codes, y),
            upper_bound=policy.certificate.upper,
            baseline_costs=baseline_costs,
        )


def compare_costs(
    name: str, results: list[TableResult], baseline_name: str, target: str
) -> Measurement:
    cost = compute_geometric_mean([result.cost for result in results])
    baseline_costs = [result.baseline_costs[baseline_name] for result in results]
    return Measurement(name, cost, compute_geometric_mean(baseline_costs), baseline_name, target)


def run_suite(data_directory: Path) -> Iterator[Measurement]:
    """Yield geometric means over the data sets and tables, for all models and for each."""
    results = [result for trial in run_trials(data_directory) for result in evaluate_trial(trial)]
    for baseline_name, target in TARGETS.items():
        yield compare_costs("Cost of the decisions", results, baseline_name, target)
    for model_name in MODEL_NAMES.values():
        model_results = [result for result in results if result.model_name == model_name]
        for baseline_name in TARGETS:
            yield compare_costs(f"Cost, {model_name}", model_results, baseline_name, "at most 1")

    upper_bound = compute_geometric_mean([result.upper_bound for result in results])
    cost = compute_geometric_mean([result.cost for result in results])
    yield Measurement("Certified bound", upper_bound, cost, "our cost on the test rows")
    costlier_count = sum(result.cost > result.baseline_costs[RAW_BASELINE] for result in results)
    yield Measurement(
        f"Trials that cost more than the {RAW_BASELINE}", costlier_count, len(results), "all trials"
    )
