"""Ensembles, posteriors and the estimators."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np
from scipy.stats import mode
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.linear_model import LogisticRegression

import costbound as cb
from benchmarks.measurement import Measurement
from benchmarks.speed.timing import compare_timings, simulate_predictions, time_interleaved

MEMBER_LOOP_NAME = "NumPy, one member at a time"
# Against the unchecked script, and against the same script with checks.
DECOMPOSE_TARGETS = ("at least 1.2", "at least 4")


type Members = np.ndarray | Sequence[np.ndarray]


def check_probabilities(members: Members) -> None:
    for member in members:
        if not (member.min() >= 0 and np.abs(member.sum(1) - 1).max() <= 0.02):
            raise ValueError("`members` must hold probabilities that sum to 1 in each row.")


def check_numbers(members: Members) -> None:
    if not all(np.isfinite(member).all() for member in members):
        raise ValueError("`members` must be finite.")


def compute_mean(members: Members) -> np.ndarray:
    """A list is summed in place, which is faster than stacking it."""
    if isinstance(members, np.ndarray):
        return members.mean(0)
    total = members[0].copy()
    for member in members[1:]:
        total += member
    return total / len(members)


def compute_squared_risks(members: Members, outcomes: np.ndarray) -> list[float]:
    residuals = ((member - outcomes).ravel() for member in (*members, compute_mean(members)))
    return [residual @ residual / len(outcomes) for residual in residuals]


def compare_with_baselines(
    name: str,
    candidate: Callable[[], object],
    baseline: Callable[[], object],
    check_input: Callable[[], None],
    baseline_name: str,
    targets: tuple[str, str],
) -> Iterator[Measurement]:
    """Compare with ``baseline`` alone, and then with ``check_input`` followed by ``baseline``."""

    def run_checked_baseline() -> object:
        check_input()
        return baseline()

    candidate_ms, *baseline_times = time_interleaved(candidate, baseline, run_checked_baseline)
    names = (f"unchecked {baseline_name}", f"checked {baseline_name}")
    for baseline_ms, full_name, target in zip(baseline_times, names, targets, strict=True):
        yield Measurement(name, candidate_ms, baseline_ms, full_name, target, "ms", "peer/ours")


def measure_probabilistic_members(
    member_count: int, row_count: int, class_count: int, dtype: type, *, as_list: bool = False
) -> Iterator[Measurement]:
    probabilities, _, costs = simulate_predictions(member_count * row_count, class_count)
    stacked = probabilities.astype(dtype).reshape(member_count, row_count, class_count)
    members = [member.copy() for member in stacked] if as_list else stacked
    y = simulate_predictions(row_count, class_count)[1]
    shape = f"{member_count:,} x {row_count:,} x {class_count}, {dtype.__name__}"
    shape += ", list" if as_list else ""
    row_indices = np.arange(row_count)
    cost_matrix = costs.matrix.astype(dtype)
    check_input = partial(check_probabilities, members)

    def compute_brier_risks() -> list[float]:
        return compute_squared_risks(members, np.eye(class_count, dtype=dtype)[y])

    def compute_log_risks() -> list[float]:
        predictors = (*members, compute_mean(members))
        return [-np.log(predictor[row_indices, y]).mean() for predictor in predictors]

    for loss, baseline in (("brier", compute_brier_risks), ("log", compute_log_risks)):
        yield from compare_with_baselines(
            f"decompose {loss}, {shape}",
            partial(cb.decompose, members, y, loss),
            baseline,
            check_input,
            MEMBER_LOOP_NAME,
            DECOMPOSE_TARGETS,
        )
    yield from compare_with_baselines(
        f"average, {shape}",
        partial(cb.average, members),
        partial(compute_mean, members),
        check_input,
        "mean",
        ("at least 0.4", "at least 2"),
    )
    yield from compare_with_baselines(
        f"decide, {shape}",
        partial(cb.decide, members, costs),
        lambda: (compute_mean(members) @ cost_matrix.T).argmin(1),
        check_input,
        "mean, matmul, argmin",
        ("", "at least 2" if member_count >= 50 else ""),
    )


def measure_numeric_members(
    member_count: int, row_count: int, dtype: type
) -> Iterator[Measurement]:
    rng = np.random.default_rng(member_count)
    members = rng.normal(size=(member_count, row_count)).astype(dtype)
    y = rng.normal(size=row_count).astype(dtype)
    yield from compare_with_baselines(
        f"decompose squared, {member_count:,} x {row_count:,}, {dtype.__name__}",
        partial(cb.decompose, members, y, "squared"),
        partial(compute_squared_risks, members, y),
        partial(check_numbers, members),
        MEMBER_LOOP_NAME,
        DECOMPOSE_TARGETS,
    )


def measure_estimators() -> Iterator[Measurement]:
    X, y = make_classification(12_000, 20, n_informative=10, n_classes=4, random_state=0)
    for name, forest, make_wrapper, outcomes in (
        ("classifier", RandomForestClassifier(50), cb.CostClassifier, y),
        (
            "regressor",
            RandomForestRegressor(50, max_features=0.3),
            partial(cb.CertifiedRegressor, bounds=(0, 3)),
            y * 1.0,
        ),
    ):
        yield compare_timings(
            f"train and certify a forest {name} out of bag",
            partial(make_wrapper(forest, certify="out-of-bag").fit, X, outcomes),
            partial(forest.fit, X, outcomes),
            "training alone",
            "at least 0.67",
        )
    candidate = cb.CostClassifier(LogisticRegression())
    baseline = CalibratedClassifierCV(LogisticRegression(), method="temperature")
    yield compare_timings(
        "CostClassifier.fit, logistic, 12,000 rows",
        lambda: candidate.fit(X, y),
        lambda: baseline.fit(X, y),
        "CalibratedClassifierCV",
    )
    yield compare_timings(
        "CostClassifier.predict, 1 row",
        lambda: candidate.predict(X[:1]),
        lambda: baseline.predict(X[:1]),
        "CalibratedClassifierCV",
    )


def run_suite(_data_directory: Path) -> Iterator[Measurement]:
    yield from measure_probabilistic_members(50, 100_000, 10, np.float32)
    yield from measure_probabilistic_members(7, 800_000, 3, np.float64)
    yield from measure_probabilistic_members(1000, 15_000, 2, np.float32)
    yield from measure_probabilistic_members(120, 35_000, 6, np.float64)
    yield from measure_probabilistic_members(300, 25_000, 4, np.float32, as_list=True)
    yield from measure_probabilistic_members(12, 30_000, 60, np.float32)
    yield from measure_numeric_members(30, 1_000_000, np.float64)
    yield from measure_numeric_members(1000, 40_000, np.float64)
    yield from measure_numeric_members(100, 300_000, np.float32)
    votes = np.random.default_rng(0).integers(5, size=(25, 200_000))
    yield compare_timings(
        "majority_vote, 25 x 200,000",
        lambda: cb.majority_vote(votes),
        lambda: mode(votes),
        "SciPy's mode",
    )
    yield from measure_estimators()
