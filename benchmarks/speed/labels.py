"""Certifying with missing labels on ten million rows, against the same call with every label."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np

import costbound as cb
from benchmarks.measurement import Measurement
from benchmarks.speed.conditions import make_costs
from benchmarks.speed.growth import measure_peak_megabytes
from benchmarks.speed.timing import time_interleaved

ROW_COUNT = 10_000_000
EXPLORATION_RATE = 0.05
BASELINE_NAME = "every label"

type Workload = Callable[[], object]


def make_workloads() -> Iterator[tuple[str, Workload, Workload]]:
    """Yield a name, a call with missing labels, and the fully labelled call."""
    rng = np.random.default_rng(0)
    positive_rates = rng.beta(0.3, 4, ROW_COUNT)
    # Both calls take floats, the only NumPy type that can mark a label as missing.
    y = (rng.random(ROW_COUNT) < positive_rates).astype(np.float64)
    scores = positive_rates**1.3
    # The log reveals the label of about 70% of the rows, and explores the others.
    propensities = np.where(positive_rates < 0.07, 1.0, EXPLORATION_RATE)
    logged_y = np.where(rng.random(ROW_COUNT) < propensities, y, np.nan)
    amounts = {"amount": rng.uniform(0, 500, ROW_COUNT)}
    for table_name, costs, data in (
        ("fixed table", make_costs(100), None),
        ("costs by row", make_costs("0.75*amount + 5", amount=(0, 500)), amounts),
    ):
        certify = partial(cb.certify, scores, costs_or_loss=costs, data=data)
        for mode_name, keywords in (
            ("worst case", {"missing_labels": "worst-case"}),
            ("propensities", {"propensity": propensities}),
        ):
            name = f"certify, {mode_name}, {table_name}"
            yield name, partial(certify, logged_y, **keywords), partial(certify, y)


def measure_cpu_milliseconds(*functions: Workload) -> list[float]:
    """Return each function's minimum CPU time over three rounds. System load affects it little."""
    durations = np.zeros((3, len(functions)))
    for round_index, function_index in np.ndindex(durations.shape):
        start = time.process_time()
        functions[function_index]()
        durations[round_index, function_index] = 1000 * (time.process_time() - start)
    return durations.min(axis=0).tolist()


def run_suite(_data_directory: Path) -> Iterator[Measurement]:
    for name, *functions in make_workloads():
        yield Measurement(name, *time_interleaved(*functions), BASELINE_NAME, "at most 2", "ms")
        cpu_times = measure_cpu_milliseconds(*functions)
        yield Measurement(f"{name}, CPU time", *cpu_times, BASELINE_NAME, "at most 2", "ms")
        peaks = map(measure_peak_megabytes, functions)
        yield Measurement(f"{name}, extra memory", *peaks, BASELINE_NAME, "about 1", "MB")
