"""Interleaved timing, and the simulated data for the speed suites."""

import time
from collections.abc import Callable

import numpy as np

import costbound as cb
from benchmarks.measurement import Measurement


def measure_milliseconds(function: Callable[[], object]) -> float:
    """Return the median duration of repeated calls. The first is a warm-up, unless it is alone."""
    time.sleep(0.15)  # Idle BLAS threads busy-wait after the previous call.
    durations: list[float] = []
    while sum(durations) < 1.5 and (len(durations) < 4 or sum(durations) < 0.15):
        start = time.perf_counter()
        function()
        durations.append(time.perf_counter() - start)
    return 1000 * float(np.median(durations[1:] or durations))


def time_interleaved(*functions: Callable[[], object]) -> list[float]:
    """Return each function's median over three rounds, so that system load affects all equally."""
    rounds = [[measure_milliseconds(function) for function in functions] for _ in range(3)]
    return np.median(rounds, axis=0).tolist()


def compare_timings(
    name: str,
    candidate: Callable[[], object],
    baseline: Callable[[], object],
    baseline_name: str,
    target: str = "",
) -> Measurement:
    candidate_ms, baseline_ms = time_interleaved(candidate, baseline)
    return Measurement(name, candidate_ms, baseline_ms, baseline_name, target, "ms", "peer/ours")


def simulate_predictions(
    row_count: int, class_count: int, seed: int = 0
) -> tuple[np.ndarray, np.ndarray, cb.Costs]:
    """Return overconfident probabilities, labels, and asymmetric costs with a review action."""
    rng = np.random.default_rng([seed, row_count, class_count])
    logits = rng.normal(0, 2, (row_count, class_count))
    labels = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    probabilities = np.exp(1.5 * logits)
    probabilities /= probabilities.sum(axis=1, keepdims=True)
    error_costs = np.exp(np.random.default_rng(class_count).uniform(0, np.log(20), class_count))
    review_costs = np.full(class_count, 0.6 * error_costs.min())
    matrix = np.vstack([(1 - np.eye(class_count)) * error_costs, review_costs])
    return probabilities, labels, cb.Costs.from_matrix(matrix, rows="action")


def format_shape(row_count: int, class_count: int) -> str:
    return f"{row_count:,} x {class_count:,}"
