"""Run time of each public function on one model's predictions."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
from scipy.stats import beta
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.calibration import CalibratedClassifierCV
from sklearn.frozen import FrozenEstimator

import costbound as cb
from benchmarks.measurement import Measurement
from benchmarks.speed.timing import compare_timings, format_shape, simulate_predictions

LAYOUTS = frozendict(
    {
        "float64": np.asarray,
        "float32": partial(np.asarray, dtype=np.float32),
        "Fortran": np.asfortranarray,
    }
)


class PassthroughClassifier(ClassifierMixin, BaseEstimator):
    """A model whose features are its probabilities, so that only calibration is timed."""

    def fit(self, X: np.ndarray, y: np.ndarray) -> PassthroughClassifier:
        self.classes_ = np.arange(X.shape[1])
        return self

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        return X

    def predict(self, X: np.ndarray) -> np.ndarray:
        return X.argmax(axis=1)


def fit_temperature_scaling(probabilities: np.ndarray, y: np.ndarray) -> CalibratedClassifierCV:
    frozen = FrozenEstimator(PassthroughClassifier().fit(probabilities, y))
    # A frozen estimator needs only one fold, which is the fastest configuration.
    all_indices = np.arange(len(y))
    calibrator = CalibratedClassifierCV(
        frozen, method="temperature", cv=[(all_indices, all_indices)]
    )
    return calibrator.fit(probabilities, y)


def measure_decide(row_count: int, class_count: int, layout: str) -> Measurement:
    probabilities, _, costs = simulate_predictions(row_count, class_count)
    probabilities = LAYOUTS[layout](probabilities)
    cost_matrix = costs.matrix.astype(probabilities.dtype)
    if row_count < 10**5 or class_count > 100:
        target = ""
    elif class_count <= 10:
        target = "at least 2"
    else:
        target = "at least 1"
    return compare_timings(
        f"decide, {format_shape(row_count, class_count)}, {layout}",
        lambda: cb.decide(probabilities, costs),
        lambda: (probabilities @ cost_matrix.T).argmin(1),
        "unchecked matmul, argmin",
        target,
    )


def measure_fit(row_count: int, class_count: int, target: str) -> Iterator[Measurement]:
    probabilities, y, costs = simulate_predictions(row_count, class_count)
    cost_matrix = costs.matrix
    split_index = row_count // 2

    def run_baseline() -> float:
        calibrator = fit_temperature_scaling(probabilities[:split_index], y[:split_index])
        calibrated = calibrator.predict_proba(probabilities[split_index:])
        actions = (calibrated @ cost_matrix.T).argmin(1)
        return cost_matrix[actions, y[split_index:]].mean()

    yield compare_timings(
        f"fit, {format_shape(row_count, class_count)}",
        lambda: cb.fit(probabilities, y, costs),
        run_baseline,
        "temperature on half, decide and score half",
        target,
    )
    if row_count <= 1000:
        return
    policy = cb.fit(probabilities, y, costs)
    baseline = fit_temperature_scaling(probabilities[:split_index], y[:split_index])
    for batch in (probabilities[:1], probabilities):
        yield compare_timings(
            f"Policy.decide, {format_shape(len(batch), class_count)}",
            partial(policy.decide, batch),
            lambda batch=batch: (baseline.predict_proba(batch) @ cost_matrix.T).argmin(1),
            "calibrated predict_proba, argmin",
            "at least 5" if len(batch) == 1 else "",
        )


def measure_frames(row_count: int, class_count: int) -> Iterator[Measurement]:
    probabilities, y, integer_class_costs = simulate_predictions(row_count, class_count)
    class_names = [f"kind {index}" for index in range(class_count)]
    cost_matrix = integer_class_costs.matrix
    costs = cb.Costs.from_matrix(cost_matrix, rows="action", classes=class_names)
    frame = pd.DataFrame(probabilities, columns=class_names).assign(label=np.array(class_names)[y])
    class_indices = {name: index for index, name in enumerate(class_names)}

    def run_baseline() -> float:
        actions = (frame[class_names].to_numpy() @ cost_matrix.T).argmin(1)
        return cost_matrix[actions, frame["label"].map(class_indices)].mean()

    for library, library_frame in (("pandas", frame), ("polars", pl.from_pandas(frame))):
        yield compare_timings(
            f"certify, {format_shape(row_count, class_count)}, {library} with text labels",
            partial(cb.certify, library_frame, "label", costs),
            run_baseline,
            "pandas, mean cost only",
            "at least 1",
        )
    yield compare_timings(
        f"decide, {format_shape(row_count, class_count)}, pandas",
        lambda: cb.decide(frame, costs),
        lambda: (frame[class_names].to_numpy() @ cost_matrix.T).argmin(1),
        "unchecked matmul, argmin",
    )


def measure_text_labels(row_count: int, class_count: int) -> Iterator[Measurement]:
    probabilities, y, integer_class_costs = simulate_predictions(row_count, class_count)
    class_names = [f"kind {index}" for index in range(class_count)]
    cost_matrix = integer_class_costs.matrix
    costs = cb.Costs.from_matrix(cost_matrix, rows="action", classes=class_names)

    def run_baseline(frame: pd.DataFrame) -> float:
        labels = pd.Index(class_names, dtype=frame["label"].dtype).get_indexer(frame["label"])
        actions = (frame[class_names].to_numpy() @ cost_matrix.T).argmin(1)
        return cost_matrix[actions, labels].mean()

    for dtype in ("str", "object"):
        labels = pd.Series(np.array(class_names)[y], dtype=dtype)
        frame = pd.DataFrame(probabilities, columns=class_names).assign(label=labels)
        yield compare_timings(
            f"certify, {format_shape(row_count, class_count)}, pandas with {dtype} labels",
            partial(cb.certify, frame, "label", costs),
            partial(run_baseline, frame),
            "get_indexer, matmul, argmin, mean",
            "at least 1",
        )


def measure_other_functions(row_count: int, class_count: int) -> Iterator[Measurement]:
    probabilities, y, costs = simulate_predictions(row_count, class_count)
    true_probabilities = simulate_predictions(row_count, class_count, seed=1)[0]
    cost_matrix = costs.matrix
    shape = format_shape(row_count, class_count)
    is_error = probabilities.argmax(1) != y

    def compute_margins() -> np.ndarray:
        return np.diff(np.partition(probabilities @ cost_matrix.T, 1, axis=1)[:, :2])

    def compute_excess_cost() -> float:
        risks = true_probabilities @ cost_matrix.T
        actions = (probabilities @ cost_matrix.T).argmin(1)
        return (risks[np.arange(row_count), actions] - risks.min(1)).mean()

    def compute_error_bound() -> float:
        return beta.ppf(0.95, is_error.sum() + 1, row_count - is_error.sum())

    yield compare_timings(
        f"explain margins, {shape}",
        lambda: cb.explain(probabilities, costs).margin,
        compute_margins,
        "NumPy partition",
    )
    yield compare_timings(
        f"regret, {shape}",
        lambda: cb.regret(probabilities, true_probabilities, costs),
        compute_excess_cost,
        "NumPy, the excess only",
    )
    yield compare_timings(
        f"certify, {shape}, array",
        lambda: cb.certify(probabilities, y, costs),
        lambda: cost_matrix[(probabilities @ cost_matrix.T).argmin(1), y].mean(),
        "NumPy, mean cost only",
    )
    yield compare_timings(
        f"mean_bound, {row_count:,} errors",
        lambda: cb.mean_bound(is_error, bounds=(0, 1)),
        compute_error_bound,
        "SciPy's Clopper-Pearson",
    )


def run_suite(_data_directory: Path) -> Iterator[Measurement]:
    for shape in ((1, 3), (1000, 3), (20_000, 1000)):
        yield measure_decide(*shape, "float64")
    for shape in ((5_000_000, 2), (3_000_000, 4), (2_000_000, 10), (200_000, 100)):
        yield from (measure_decide(*shape, layout) for layout in LAYOUTS)
    for shape in ((3_000_000, 3), (1_500_000, 7), (150_000, 80)):
        yield from (measure_decide(*shape, layout) for layout in ("float64", "float32"))
    yield from measure_fit(1000, 3, "")
    yield from measure_fit(500_000, 2, "at least 2")
    yield from measure_fit(500_000, 7, "at least 2")
    yield from measure_fit(25_000, 1000, "at least 1")
    for shape in ((1000, 3), (2_000_000, 2), (1_000_000, 8)):
        yield from measure_frames(*shape)
    yield from measure_text_labels(600_000, 6)
    yield from measure_other_functions(1_500_000, 5)
